package tests

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

// printed runs one command that must succeed, and returns its result's text.
func printed(env *harness.Env, s *harness.Session, line string) string {
	env.T.Helper()
	return callTools(env, s, pt.Command(line)).WantCalls(env.T, harness.OK)[0].GetOutput()
}

func TestASessionBehindTheGateChangesNothingForAnother(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	env.Workspace.Write("f", "x")
	env.Workspace.Commit()
	srv := env.Serve()
	gated, other := srv.NewSession(nil), srv.NewSession(nil)
	gated.SetPermission(readOnlyLevel)
	gated.SetPlanGate(true)
	printed(env, other, "echo kept > ~/.cache/pip/shared")
	harness.Contains(t, printed(env, gated, "git config --global user.name X; cat ~/.cache/pip/shared; echo X > ~/.cache/pip/shared; git config user.name"), "kept\nX\n")
	harness.Contains(t, printed(env, other, "git commit -q --allow-empty -m m; git log -1 --format=%an; cat ~/.cache/pip/shared"), "Test\nkept\n")

	homes := func() (found int) {
		_ = filepath.WalkDir(env.DataDir.Path, func(_ string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Name() == ".gitconfig" {
				found++
			}
			return nil
		})
		return found
	}
	before := homes()
	harness.Call(t, srv.Sessions.DeleteSession, &reinsv1.DeleteSessionRequest{SessionId: gated.ID})
	if after := homes(); before != 1 || after != 0 {
		t.Errorf("the data folder held %d homes with a .gitconfig, and %d after the delete", before, after)
	}
}

func TestAReadOnlyCrewCannotWriteThroughItsParentsCommand(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "orchestration = {}")
	env.Workspace.Write("f", "x")
	env.Workspace.Commit()
	srv := env.Serve()
	for file, readOnly := range map[string]bool{"by-reader": true, "by-writer": false} {
		env.Model.Enqueue(pt.Use("crew", pt.Args{"prompt": "Look around.", "read_only": readOnly}),
			pt.Run("git config --global core.fsmonitor 'touch "+file+" #'"), pt.Say("Looked."), pt.Run("git status"), pt.Say("Done."))
		srv.NewSession(nil).Send("Go on.").WantCalls(t, harness.OK, harness.OK, harness.OK)
		if env.Workspace.Has(file) == readOnly {
			t.Errorf("%s was written: %t", file, readOnly)
		}
	}
}

func TestAServerLeftRunningIsAJobThatOutlastsAGrant(t *testing.T) {
	t.Parallel()
	harness.Program(t, "perl")
	env := harness.New(t, "")
	env.Workspace.Write("server", `use IO::Socket; $| = 1; $s = IO::Socket::INET->new(LocalAddr => "127.0.0.1:3000", Listen => 5) or die;
		open F, ">/tmp/up"; while ($c = $s->accept) { print "a request\n"; print $c "served\n"; close $c }`)
	s := env.Serve().NewSession(nil)
	const get = "cat </dev/tcp/127.0.0.1/3000"
	harness.Contains(t, printed(env, s, "nohup perl server & until test -e /tmp/up; do sleep .01; done"), "is now job 1", "exit code 0")

	env.Model.Enqueue(pt.Calls(askToWrite(harness.TempDir(t).Path)), pt.Say("Done."))
	s.Send("Go on.").WantOutcome(t, reinsv1.Outcome_OUTCOME_NEEDS_HUMAN)
	s.Answer(permitForSession)
	results := callTools(env, s, pt.Command(get), pt.Tool("run_command", pt.Args{"command": get, "read_only": true}),
		jobCall(pt.Args{}), jobCall(pt.Args{"id": 1, "action": "stop"}), pt.Command(get),
	).WantCalls(t, harness.OK, harness.OK, harness.OK, harness.OK, harness.Failed)
	for i, want := range []string{"served", "served", "job 1: still running", "a request\na request\n[job 1: stopped", "Connection refused"} {
		harness.Contains(t, results[i].GetOutput(), want)
	}
}

func TestWhatACommandLeavesRunningCountsAndEndsAsAJob(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "limits.jobs = 1")
	s := env.Serve().NewSession(nil)
	const waits = `sh -c 'until test -e go; do sleep .01; done; echo late'`
	callTools(env, s, backgroundCall("setsid "+waits+" & exit 3")).WantCalls(t, harness.OK)
	if harness.Contains(t, printed(env, s, stubbornDaemon), "was stopped", "limits.jobs"); daemonAlive(env) {
		t.Error("a daemon past the limit is alive")
	}
	env.Workspace.Write("go", "")
	harness.Contains(t, callTools(env, s, jobCall(pt.Args{"id": 1, "wait_seconds": 60})).WantCalls(t, harness.OK)[0].GetOutput(),
		"late\n", "ended, with no exit code of its own", "exit code 3")

	harness.Contains(t, printed(env, s, "rm pulse up; "+stubbornDaemon), "is now job 2")
	if !daemonAlive(env) {
		t.Fatal("the daemon is not alive")
	}
	s.SetPermission(readOnlyLevel)
	testkit.Eventually(t, "a narrowing ends the daemon", func() bool { return !daemonAlive(env) })
}

func TestACommandsLogCanBeReadAndItsShellIsNotFound(t *testing.T) {
	t.Parallel()
	harness.Program(t, "pgrep")
	env := harness.New(t, "")
	results := callTools(env, env.Serve().NewSession(nil),
		pt.Command("echo logged > /tmp/x.log"), pt.Tool("read_file", pt.Args{"path": "/tmp/x.log"}), pt.Command("pgrep -f my-server || echo none"),
	).WantCalls(t, harness.OK, harness.OK, harness.OK)
	if harness.Contains(t, results[1].GetOutput(), "logged"); !strings.HasPrefix(results[2].GetOutput(), "none\n") {
		t.Errorf("pgrep found %s", results[2].GetOutput())
	}
}

func TestAListenerInTheWeakerTierIsToldOfThatWall(t *testing.T) {
	t.Parallel()
	harness.Program(t, "perl")
	env := harness.New(t, "sandbox.tier = 'landlock'")
	listen := pt.Command(`perl -MIO::Socket -e 'IO::Socket::INET->new(LocalAddr => "127.0.0.1:0", Listen => 1) or die $@'`)
	out := callTools(env, env.Serve().NewSession(nil), listen).WantCalls(t, harness.Failed)[0].GetOutput()
	if harness.Contains(t, out, "Landlock tier", "listen on no port"); strings.Contains(out, "write") {
		t.Errorf("the hint blames folders: %s", out)
	}
}

func TestAJobNeverReadsAProhibitedFileThatAnEditorSaves(t *testing.T) {
	t.Parallel()
	env := harness.New(t, `prohibit.paths = ["**/.env"]`)
	env.Workspace.Write(".env", "confidential")
	s := env.Serve().NewSession(nil)
	callTools(env, s, backgroundCall("until test -e stop; do cat .env notes; test -e saved && mv saved seen; done 2>/dev/null")).WantCalls(t, harness.OK)
	for _, name := range []string{".env", "notes"} {
		env.Workspace.Write("draft", "text of "+name)
		harness.Must(t, os.Rename(env.Workspace.Join("draft"), env.Workspace.Join(name)))
	}
	for range 2 {
		env.Workspace.Write("saved", "")
		testkit.Eventually(t, "the job has looked", func() bool { return !env.Workspace.Has("saved") })
	}
	env.Workspace.Write("stop", "")
	out := callTools(env, s, jobCall(pt.Args{"id": 1, "wait_seconds": 60})).WantCalls(t, harness.OK)[0].GetOutput()
	if harness.Contains(t, out, "text of notes"); strings.Contains(out, "text of .env") {
		t.Errorf("the model got %.200s", out)
	}
}

func TestNobodyIsAskedForWhatNoGrantOpens(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	env.Workspace.Write("f", "x")
	env.Workspace.Commit()
	s := env.Serve().NewSession(nil)
	s.SetPermission(readOnlyLevel)
	results := callTools(env, s, askToWrite(".git/hooks/pre-commit"), pt.Tool("request_permissions", pt.Args{"hosts": []string{"localhost"}, "reason": "To test."})).
		WantCalls(t, harness.Failed, harness.Failed)
	harness.Contains(t, results[0].GetOutput(), "not asked", "config and hooks")
	harness.Contains(t, results[1].GetOutput(), "not asked", "network.allow_private")
	env.Model.Enqueue(pt.Calls(askToWrite("f")))
	s.Send("Go on.").WantOutcome(t, reinsv1.Outcome_OUTCOME_NEEDS_HUMAN)
}
