package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"syscall"
	"time"

	v1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/gittest"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

// The name "real" selects all of these. They work on clones of the repository that -repository names.
func realRows() []row {
	rows := []row{{"real-turns", realTurns}}
	for _, layout := range layouts {
		rows = append(rows, row{"real-" + layout, func(l *lab) ([]finding, error) {
			s := &stage{lab: l, layout: layout}
			err := s.perform(realWork)
			return s.findings, err
		}})
	}
	return rows
}

var errNoRepository = errors.New("name a git repository with -repository")

// realTurns sets turns of three shell steps against those of the peers.
func realTurns(l *lab) ([]finding, error) {
	if l.source == "" {
		return nil, errNoRepository
	}
	workspace, err := l.folder(nil)
	if err = cmp.Or(err, l.command(workspace, "git", "clone", "--quiet", "--no-local", l.source, ".").Run()); err != nil {
		return nil, err
	}
	syscall.Sync()
	first := figures{grokBuild: math.NaN(), codexServer: math.NaN()}
	later, err := l.on(func(a agent, c contender) (later float64, err error) {
		first[c], later, err = l.timeTurns(a, workspace, 0)
		return later, err
	}, reinsOnChat, grokBuild, reinsOnResponses, codexServer)
	return []finding{
		later.versus(grokBuild, "A later turn of 3 shell steps", "ms", atMost(1.0/3)),
		later.versus(codexServer, "A later turn of 3 shell steps", "ms", atMost(1.0/15)),
		first.versus(grokBuild, "The first such turn", "ms", target{}),
		first.versus(codexServer, "The first such turn", "ms", atMost(1)),
	}, err
}

// realWork times the calls whose cost depends on the repository. Each is set against the usual
// program for its job, which runs in a plain clone.
func realWork(s *stage) {
	if s.lab.source == "" {
		s.Fatal(errNoRepository)
	}
	remote := gittest.Start(s, nil)
	remote.Public.Store(true)
	remote.Git("fetch", "--quiet", s.lab.source, "HEAD")
	remote.Git("update-ref", "HEAD", "FETCH_HEAD")
	s.serve(`network.allow = ["127.0.0.1"]`)
	s.subject = s.layout
	plain := s.TempDir()
	shell := func(command string) time.Duration {
		syscall.Sync()
		cmd := s.lab.command(plain, "sh", "-c", command)
		return timed(func() { harness.Must(s, cmd.Run()) })
	}
	// against gives the last finding its yardstick. The preparation is not timed.
	against := func(name, prepare, command string) {
		f := &s.findings[len(s.findings)-1]
		f.against, f.target, f.other = "`"+name+"`", target{}, s.least(func() time.Duration {
			shell(prepare)
			return shell(cmp.Or(command, name))
		})
	}
	const git = "git -c user.name=Bench -c user.email=bench@example.com -c gc.auto=0 "

	api := s.Workspaces
	rpcAfter(s, 0, api.CreateWorkspace, func() *v1.CreateWorkspaceRequest {
		return &v1.CreateWorkspaceRequest{Source: &v1.CreateWorkspaceRequest_Git{Git: &v1.GitSource{Url: remote.URL}}}
	})
	against("git clone; sync", "find . -mindepth 1 -delete", "git clone --quiet "+remote.URL+" . && sync")
	id := harness.Call(s, api.ListWorkspaces, &v1.ListWorkspacesRequest{}).GetWorkspaces()[0].GetId()
	var copies []string
	s.time("CopyWorkspace", 0, func() {
		copies = append(copies, harness.Call(s, api.CopyWorkspace, &v1.CopyWorkspaceRequest{WorkspaceId: id}).GetWorkspace().GetId())
	})
	spare := s.TempDir() + "/copy"
	against("cp -a", "rm -rf "+spare, "cp -a . "+spare)
	inCopy := s.scripted(copies[0])
	s.tool(inCopy, 0, "read_git status in a copy", pt.Args{"operation": "status"})
	against("git status", "git status", "")
	harness.Call(s, s.Sessions.DeleteSession, &v1.DeleteSessionRequest{SessionId: inCopy.ID})
	rpcAfter(s, 0, api.DeleteWorkspace, func() *v1.DeleteWorkspaceRequest {
		defer func() { copies = copies[1:] }()
		return &v1.DeleteWorkspaceRequest{WorkspaceId: copies[0]}
	})
	against("rm -rf", "test -d "+spare+" || cp -a . "+spare, "rm -rf "+spare)

	session := s.scripted(id)
	turn := func(command string) time.Duration {
		s.env.Model.Enqueue(pt.Run(command), pt.Say("Done."))
		var events harness.Events
		took := timed(func() { events = session.Send("Go on.") })
		s.lastCall(session, events)
		return took
	}
	turn("true")
	s.tool(session, 0, "grep for a rare word", pt.Args{"pattern": "xyzzy_plugh"})
	against("rg", "", "rg xyzzy_plugh . || test $? = 1")
	s.tool(session, 0, "grep for a pattern", pt.Args{"pattern": `\w+_ab[a-z]\d{3}\(`})
	against("rg", "", `rg '\w+_ab[a-z]\d{3}\(' . || test $? = 1`)
	s.tool(session, 0, "find_files", pt.Args{"pattern": "**/README*"})
	against("rg --files", "", "rg --files --glob '**/README*' .")
	rpc(s, 0, s.Sessions.FindFiles, &v1.FindFilesRequest{SessionId: session.ID, Query: "readme"})
	against("rg --files", "", "rg --files .")
	s.tool(session, 0, "read_git status", pt.Args{"operation": "status"})
	against("git status", "git status", "")
	rpc(s, 0, s.Sessions.GetBranch, &v1.GetBranchRequest{SessionId: session.ID})
	against("git branch", "", "")
	s.best("A turn that runs git status", 0, func() time.Duration { return turn("git status") })
	against("git status", "", "")

	const edit = "git ls-files -s | awk '$1 == 100644 && NR % 7 == 0 && n++ < 100' | cut -f2 | while read -r f; do echo >> \"$f\"; done"
	s.best("A turn that changes 100 files", 0, func() time.Duration { return turn(edit) })
	against("its command", "", edit)
	rpc(s, 0, s.Sessions.GetTurnDiff, &v1.GetTurnDiffRequest{SessionId: session.ID})
	against("git diff", "", "")
	s.cli("sessions diff", 0, session.ID)
	against("git diff", "", "")
	rpc(s, 0, api.GetDiff, &v1.GetDiffRequest{WorkspaceId: id})
	against("git diff", "", "")
	var branches int
	rpcAfter(s, 0, api.PushBranch, func() *v1.PushBranchRequest {
		branches++
		turn(edit)
		return &v1.PushBranchRequest{WorkspaceId: id, Branch: fmt.Sprint("change", branches), Message: "Change files"}
	})
	against("git commit -a; git push", edit, git+"commit -qam Change && git push -q origin HEAD:plain")
	undo := func(command, note string) {
		rpcAfter(s, 0, s.Sessions.RestoreFiles, func() *v1.RestoreFilesRequest { turn(command); return &v1.RestoreFilesRequest{SessionId: session.ID} }, note)
		against("git checkout .", command, "git checkout -q .")
	}
	undo(edit, "of 100 files")
	const commit = edit + " && " + git + "commit -qam Change"
	s.best("A turn that commits them", 0, func() time.Duration { return turn(commit) })
	against("its command", "", commit)

	const remove = "git ls-files | awk 'NR % 10 == 0' | tr '\\n' '\\0' | xargs -0 rm -f"
	undo(remove, "after each tenth file was deleted")
	s.cli("workspaces files", 0, id, "--recursive")
	against("find", "", "find . -name .git -prune -o -print")
}
