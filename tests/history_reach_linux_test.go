package tests

import (
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

func TestAMarkerHidesNoFolderFromTheNextProcess(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	env.Workspace.Fill(map[string]string{"notes/a": "mine\n", "app/b": "mine\n", "app/.gitignore": "*.log\n"})
	id := cliTurn(env, "", pt.Run("touch notes/CACHEDIR.TAG app/pyvenv.cfg"))
	cliTurn(env, id, pt.Run("rm notes/a app/b"))
	env.CLI("sessions", "undo", id).Want(0, "notes/a", "app/b")
	wantFile(t, env.Workspace, "notes/a", "mine\n")
	wantFile(t, env.Workspace, "app/b", "mine\n")
}

func TestAnEditOfAGrantedFolderStalesACheckInTheNextProcess(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	library := harness.TempDir(t)
	library.Write("a", "old\n")
	env.Workspace.Fill(factsProject())
	srv := env.Serve()
	s := srv.NewSession(nil)
	env.Model.Enqueue(pt.Run("make test"), pt.Calls(askToWrite(library.Path)), pt.Run("true"), pt.Say("Done."))
	s.Send("Go on.")
	factsWantChecks(t, "after the grant", s.Answer(permitForSession).Result().GetFacts(), "make test: passed")
	srv.Restart()
	factsWantChecks(t, "after a restart", s.Facts(), "make test: passed")
	srv.Stop()
	library.Write("a", "new\n")
	srv.Start()
	factsWantChecks(t, "after an edit", s.Facts(), "make test: stale")
}

func TestAnEditBesideAJobsCheckStalesIt(t *testing.T) {
	t.Parallel()
	for edit, want := range map[string]string{"read_file": "passed", "edit_file": "stale"} {
		env := harness.New(t, "")
		env.Workspace.Fill(map[string]string{
			"Makefile": "test:\n\t@grep -q good .env; touch /tmp/read; until test -e /tmp/go; do sleep 0.01; done\n", ".gitignore": ".env\nout\n", ".env": "good\n",
		})
		args := pt.Args{"path": ".env"}
		if edit == "edit_file" {
			args["old_text"], args["new_text"] = "good", "bad"
		}
		factsWantChecks(t, edit, factsTurn(env, env.Serve().NewSession(nil),
			pt.Use("run_command", pt.Args{"command": "cp Makefile out && make test", "background": true}),
			pt.Use("run_command", pt.Args{"command": "until test -e /tmp/read; do sleep 0.01; done", "read_only": true}),
			pt.Use(edit, args), writeFile("/tmp/go", ""), pt.Use("job", pt.Args{"id": 1, "wait_seconds": 60}),
		), "make test: "+want)
	}
}

func TestACommitInALinkedWorktreeIsUndoneAndTheOthersAreLeftAlone(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	main := env.Workspace
	main.Write("a", "old\n")
	main.Commit()
	env.Workspace = harness.TempDir(t)
	main.Git("worktree", "add", "-q", "-b", "side", env.Workspace.Path)
	before := env.Workspace.Git("rev-parse", "HEAD")
	srv := env.Serve()
	s := srv.NewSession(nil)
	factsTurn(env, s, pt.Run("echo new > a && git commit -qam new"))
	if env.Workspace.Git("rev-parse", "HEAD") == before {
		t.Fatalf("nothing was committed:\n%s", s.History())
	}
	main.Git("commit", "-q", "--allow-empty", "-m", "theirs")
	theirs := main.Git("rev-parse", "HEAD")

	kept := undo(t, srv, &reinsv1.RestoreFilesRequest{SessionId: s.ID}).GetKept()
	head, status := env.Workspace.Git("rev-parse", "HEAD"), env.Workspace.Git("status", "--porcelain")
	if head != before || status != "" || len(kept) > 0 || main.Git("rev-parse", "HEAD") != theirs {
		t.Errorf("HEAD is %s and was %s; the status is %q; kept %v", head, before, status, kept)
	}
}
