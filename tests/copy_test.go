package tests

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/gittest"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

// A gitLab is a workspace that was cloned from origin, with a session on it.
type gitLab struct {
	*harness.Client
	t       *testing.T
	env     *harness.Env
	origin  *gittest.Server
	id      string
	session *harness.Session
	// server has the flags that take a command to the same services.
	server []string
}

// withGitLab runs a test with the services in one process, and with them apart.
func withGitLab(t *testing.T, files map[string]string, test func(*gitLab)) {
	t.Parallel()
	for _, layout := range []string{"embedded", "apart"} {
		t.Run(layout, func(t *testing.T) {
			t.Parallel()
			l := &gitLab{t: t, origin: gittest.Start(t, files), env: harness.New(t, "[tenants.acme]\nnetwork.allow_private = [\"127.0.0.1\"]")}
			var srv *harness.Server
			if layout == "apart" {
				srv = l.env.Cluster(harness.Replicas{Dispatch: 2}).Session[0]
			} else {
				srv = l.env.Serve()
			}
			l.Client, l.server = srv.As("acme", reinsv1.Role_ROLE_MEMBER), []string{"--server", srv.Addr}
			l.env.Vars = append(l.env.Vars, "REINS_API_KEY="+l.Key, "REINS_GIT_TOKEN="+gittest.Token)
			l.id = strings.TrimSpace(l.cli("workspaces", "create", "--git", l.origin.URL).Want(0).Stdout)
			l.session = l.NewSession(&reinsv1.SessionOptions{Workspace: l.id})
			test(l)
		})
	}
}

func (l *gitLab) cli(args ...string) harness.Output {
	l.t.Helper()
	return l.env.CLI(append(args, l.server...)...)
}

// agentRuns has the model run one command, which must succeed, and returns its output.
func agentRuns(env *harness.Env, s *harness.Session, command string) string {
	env.T.Helper()
	env.Model.Enqueue(pt.Run(command), pt.Say("Done."))
	return s.Send("Go on.").WantCalls(env.T, harness.OK)[0].GetOutput()
}

func TestACopyHasTheDependenciesAndGoesItsOwnWay(t *testing.T) {
	withGitLab(t, map[string]string{".gitignore": "deps\n", "answer": "base\n"}, func(l *gitLab) {
		agentRuns(l.env, l.session, `mkdir -p deps/bin && printf '#!/bin/sh\ncat %s/answer\n' "$PWD" > deps/bin/tool && chmod +x deps/bin/tool && echo prepared > note`)
		request := &reinsv1.CopyWorkspaceRequest{RequestId: "once", WorkspaceId: l.id}
		first := harness.Call(l.t, l.Workspaces.CopyWorkspace, request).GetWorkspace()
		if again := harness.Call(l.t, l.Workspaces.CopyWorkspace, request).GetWorkspace(); again.GetId() != first.GetId() || first.GetCopiedFrom() != l.id {
			l.t.Errorf("the first copy is %v, and its repeat %v", first, again)
		}
		second := strings.TrimSpace(l.cli("workspaces", "copy", l.id).Want(0).Stdout)

		for i, id := range []string{first.GetId(), second} {
			s, branch := l.NewSession(&reinsv1.SessionOptions{Workspace: id}), fmt.Sprint("try", i)
			harness.Contains(l.t, agentRuns(l.env, s, fmt.Sprintf("echo attempt-%d >> answer && git commit -qam Try && deps/bin/tool", i)), fmt.Sprintf("base\nattempt-%d", i))
			l.cli("workspaces", "push", id, branch, "-m", "Try").Want(0)
			if changed := l.origin.Git("diff", "--name-only", "trunk", branch); changed != "answer\nnote" {
				l.t.Errorf("%s changes %q", branch, changed)
			}
		}
		if seen := agentRuns(l.env, l.session, "deps/bin/tool; git log --oneline"); strings.Contains(seen, "attempt") || strings.Contains(seen, "Try") {
			l.t.Errorf("the source has changed:\n%s", seen)
		}
	})
}

func TestAForkOfAFolderGetsFilesOfItsOwnAndNothingThatWasClosed(t *testing.T) {
	t.Parallel()
	env := harness.New(t, `prohibit.paths = ["**/.env"]`)
	env.Workspace.Fill(map[string]string{"a.txt": "one\n", "sub/.env": "secret-1", "keys/k": "secret-2", "wild/w": "secret-3", "top": "secret-4"})
	env.WriteConfig()
	// The config file is private to Reins wherever it lies.
	harness.Must(t, os.Rename(env.ConfigPath, env.Workspace.Join("reins.toml")))
	harness.Must(t, os.Symlink(env.Workspace.Join("reins.toml"), env.ConfigPath))
	srv := env.Serve()
	parent := srv.NewSession(&reinsv1.SessionOptions{Workspace: env.Workspace.Path, Controls: &reinsv1.Controls{
		Permission:   reinsv1.PermissionLevel_PERMISSION_LEVEL_FULL_ACCESS,
		Prohibitions: &reinsv1.Prohibitions{Paths: []string{env.Workspace.Join("keys"), "/**/wild", "top"}},
	}})
	agentRuns(env, parent, "echo two >> a.txt")

	forked := env.CLI("sessions", "fork", "--copy", parent.ID, "--server", srv.Addr).Want(0)
	fork := srv.Session(strings.TrimSpace(forked.Stdout)).Skip()
	id, path := fork.Get().GetSummary().GetWorkspace(), fork.Get().GetWorkspacePath()
	harness.Contains(t, forked.Stderr, id, path)
	if files := harness.DirAt(t, path).Snapshot(); files["a.txt"] == "" || strings.Contains(fmt.Sprint(files), "secret-") || strings.Contains(fmt.Sprint(files), "prohibit") {
		t.Errorf("the copy has %v", files)
	}

	read := func(name string) pt.Call { return pt.Tool("read_file", pt.Args{"path": name}) }
	env.Model.Enqueue(pt.Calls(pt.Command("echo three >> a.txt"), read("a.txt"), read(env.Workspace.Join("a.txt")), read("top"), read("keys/k")), pt.Say("Done."))
	fork.Send("Go on.").WantCalls(t, harness.OK, harness.OK, harness.Denied, harness.Denied, harness.Denied)
	if last := env.Model.Last(); !strings.Contains(last.System, path) || strings.Contains(last.System, env.Workspace.Path) || !last.Contains("its workspace is now "+path) {
		t.Errorf("the model was sent:\n%s", last.Body)
	}
	harness.Contains(t, harness.Call(t, srv.Workspaces.GetDiff, &reinsv1.GetDiffRequest{WorkspaceId: id}).GetPatch(), " two\n+three\n")
	if got := env.Workspace.Read("a.txt"); got != "one\ntwo\n" {
		t.Errorf("the parent's file has %q", got)
	}

	srv.Restart()
	harness.Contains(t, agentRuns(env, fork.Skip(), "pwd"), path)
	_, err := srv.Workspaces.DeleteWorkspace(harness.Context(t), &reinsv1.DeleteWorkspaceRequest{WorkspaceId: id})
	harness.WantReason(t, err, "WORKSPACE_UNAVAILABLE", "sessions")
}

func TestAForkOfALinkedWorktreeCommitsToARepositoryOfItsOwn(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	main := gittest.Start(t, map[string]string{"f": "1"})
	main.Git("worktree", "add", "--quiet", "-b", "topic", env.Workspace.Path)
	srv := env.Serve()
	parent := srv.NewSession(&reinsv1.SessionOptions{Workspace: env.Workspace.Path})
	agentRuns(env, parent, "echo 2 > g && git add g")

	fork := srv.Session(harness.Call(t, srv.Sessions.ForkSession, &reinsv1.ForkSessionRequest{SessionId: parent.ID, CopyWorkspace: true}).GetSession().GetId()).Skip()
	harness.Contains(t, agentRuns(env, fork, "git commit -qm Forked && git status -sb && git log --stat"), "## topic\ncommit", "Forked", " g |", "Change the files")
	if log := main.Git("log", "--all", "--oneline"); strings.Contains(log, "Forked") || env.Workspace.Git("status", "--short") == "" {
		t.Errorf("the user's repository has:\n%s", log)
	}
}

func TestAForkThatIsRefusedLeavesNoCopyAndDeletesNoOther(t *testing.T) {
	t.Parallel()
	srv := harness.New(t, "quotas = { sessions = 2, workspaces = 3 }").Serve()
	parent := srv.NewSession(&reinsv1.SessionOptions{Workspace: srv.NewWorkspace()})
	var made *reinsv1.Session
	fork := func(request string) error {
		resp, err := srv.Sessions.ForkSession(harness.Context(t), &reinsv1.ForkSessionRequest{RequestId: request, SessionId: parent.ID, CopyWorkspace: true})
		made = cmp.Or(resp.GetSession(), made)
		return err
	}
	harness.Must(t, fork("one"))
	harness.Must(t, fork("one"))
	harness.WantReason(t, fork("two"), "QUOTA_EXCEEDED", "sessions")
	last := srv.NewWorkspace()
	_, err := srv.Workspaces.CopyWorkspace(harness.Context(t), &reinsv1.CopyWorkspaceRequest{WorkspaceId: last})
	harness.WantReason(t, err, "QUOTA_EXCEEDED", "workspaces")

	harness.Call(t, srv.Sessions.DeleteSession, &reinsv1.DeleteSessionRequest{SessionId: made.GetId()})
	harness.WantReason(t, fork("one"), "REQUEST_ID_REUSED")
	harness.Call(t, srv.Workspaces.GetWorkspace, &reinsv1.GetWorkspaceRequest{WorkspaceId: made.GetSummary().GetWorkspace()})
}

func TestAForkHasTheFilesAndTheBaseOfItsTurn(t *testing.T) {
	withGitLab(t, map[string]string{".gitignore": "node_modules\n", "f": "0\n"}, func(l *gitLab) {
		l.env.Model.Enqueue(pt.Say("Nothing yet."))
		l.session.Send("Look.")
		agentRuns(l.env, l.session, "echo 1 > f && git commit -qam One && mkdir node_modules && echo installed > node_modules/a")
		base := l.origin.Git("rev-parse", "trunk")
		l.origin.Commit(map[string]string{"upstream": "x"})
		l.cli("workspaces", "sync", l.id).Want(0)
		agentRuns(l.env, l.session, "echo 2 > f && echo later > g && git add g && git commit -qam Two")
		l.cli("workspaces", "push", l.id, "parent", "-m", "Both").Want(0)
		l.env.Pipe("human\n", append([]string{"workspaces", "write", l.id, "h"}, l.server...)...).Want(0)

		fork := func(flags ...string) (*harness.Session, string) {
			s := l.Session(strings.TrimSpace(l.cli(append([]string{"sessions", "fork", "--copy", l.session.ID}, flags...)...).Want(0).Stdout)).Skip()
			return s, s.Get().GetSummary().GetWorkspace()
		}
		const look = "echo $(ls) $(cat f node_modules/a) $(git log -1 --format=%s) $(git status --short) ."
		first, _ := fork("--turn", "1")
		harness.Contains(l.t, agentRuns(l.env, first, look), "f node_modules 0 installed Change the files .")
		present, _ := fork()
		harness.Contains(l.t, agentRuns(l.env, present, look), "f g h node_modules upstream 2 installed Two ?? h .")
		second, id := fork("--turn", "2")
		harness.Contains(l.t, agentRuns(l.env, second, look), "f node_modules 1 installed One .")

		// It must not undo what upstream, or its parent's push, has added since.
		l.cli("workspaces", "push", id, "parent", "-m", "Only one").Want(1, "sync")
		l.cli("workspaces", "push", id, "second", "-m", "Only one").Want(0)
		if got := l.origin.Git("rev-parse", "second^@"); got != base {
			l.t.Errorf("the fork's commit follows %s, not %s", got, base)
		}
	})
}

func TestAForkOfAnInheritedTurnStaysWithItsParentsFiles(t *testing.T) {
	withGitLab(t, map[string]string{"f": "0\n"}, func(l *gitLab) {
		fork := func(of *harness.Session, flags ...string) *harness.Session {
			return l.Session(strings.TrimSpace(l.cli(append([]string{"sessions", "fork", of.ID}, flags...)...).Want(0).Stdout)).Skip()
		}
		refused := func(of *harness.Session, turn string) {
			l.t.Helper()
			harness.Contains(l.t, l.cli("sessions", "fork", of.ID, "--copy", "--turn", turn).Want(1).Stderr, "no checkpoint of that turn")
		}
		const look = "echo $(ls) $(cat f) ."
		agentRuns(l.env, l.session, "echo 1 > f")
		agentRuns(l.env, l.session, "echo 2 > f")
		copied := fork(l.session, "--copy")
		agentRuns(l.env, l.session, "echo original > f; touch later")

		// The last inherited turn has the files that the copy began with, before and after the copy changes.
		harness.Contains(l.t, agentRuns(l.env, fork(copied, "--copy", "--turn", "2"), look), "f 2 .")
		agentRuns(l.env, copied, "echo 3 > f; touch own")
		second := fork(copied, "--copy", "--turn", "2")
		harness.Contains(l.t, agentRuns(l.env, second, look), "f 2 .")
		home := copied.Get()
		if from := harness.Call(l.t, l.Workspaces.GetWorkspace, &reinsv1.GetWorkspaceRequest{WorkspaceId: second.Get().GetSummary().GetWorkspace()}).GetWorkspace().GetCopiedFrom(); from != home.GetSummary().GetWorkspace() {
			l.t.Errorf("it is a copy of %s", from)
		}
		refused(copied, "1")

		for _, turn := range []string{"1", "2"} {
			shared := fork(copied, "--turn", turn)
			if got := shared.Get(); got.GetWorkspacePath() != home.GetWorkspacePath() || got.GetSummary().GetWorkspace() != home.GetSummary().GetWorkspace() {
				l.t.Fatalf("the fork of turn %s is on %s, and its parent on %s", turn, got.GetWorkspacePath(), home.GetWorkspacePath())
			}
			harness.Contains(l.t, agentRuns(l.env, shared, look+"; echo 4 > f"), "f own 3 .")
			if !l.env.Model.Last().Contains("its workspace is now " + home.GetWorkspacePath()) {
				l.t.Error("the model was not told of the move")
			}
			refused(shared, turn)
			harness.Call(l.t, l.Sessions.RestoreFiles, &reinsv1.RestoreFilesRequest{SessionId: shared.ID})
		}
		harness.Contains(l.t, agentRuns(l.env, copied, look), "f own 3 .")
		harness.Contains(l.t, agentRuns(l.env, l.session, look), "f later original .")
	})
}

func TestAForkOfACopyReadsNothingOfAnOriginalThatHasBecomePrivate(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "[tenants.acme]")
	srv := env.Serve()
	owner, other := srv.As("acme", reinsv1.Role_ROLE_MEMBER), srv.As("acme", reinsv1.Role_ROLE_MEMBER)
	original := owner.NewWorkspace()
	first := owner.NewSession(&reinsv1.SessionOptions{Workspace: original})
	env.Model.Enqueue(pt.Say("Hello."))
	turn := first.Send("Hello.").Result().GetTurnId()
	copied := harness.Call(t, owner.Sessions.ForkSession, &reinsv1.ForkSessionRequest{SessionId: first.ID, CopyWorkspace: true}).GetSession()
	harness.Call(t, owner.Sessions.DeleteSession, &reinsv1.DeleteSessionRequest{SessionId: first.ID})
	private := owner.NewSession(&reinsv1.SessionOptions{Workspace: original, Private: true})
	harness.Contains(t, agentRuns(env, private, "touch secret; ls"), "secret")

	for _, own := range []bool{true, false} {
		fork := harness.Call(t, other.Sessions.ForkSession, &reinsv1.ForkSessionRequest{SessionId: copied.GetId(), TurnId: turn, CopyWorkspace: own}).GetSession()
		if seen := agentRuns(env, other.Session(fork.GetId()).Skip(), "ls"); strings.Contains(seen, "secret") {
			t.Errorf("with copy_workspace %t, another member's fork has %q", own, seen)
		}
	}
}
