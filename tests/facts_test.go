package tests

import (
	"fmt"
	"os"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

// factsProject has a test that passes while the file "value" says 1, and leaves output behind.
// It waits for the clock that stamps files to tick, as it would while a real model thinks: until
// then its output could be that of the next command.
func factsProject() map[string]string {
	return map[string]string{
		"Makefile":   "test:\n\t@mkdir -p out __pycache__; echo $$$$ > out/log; echo $$$$ > __pycache__/x; sleep 0.02; grep -q 1 value\n",
		".gitignore": "out/\n",
		"value":      "1\n",
		"notes":      "a\n",
	}
}

func factsWord(value fmt.Stringer) string {
	name := value.String()
	return strings.ToLower(name[strings.LastIndexByte(name, '_')+1:])
}

func factsWantChecks(t *testing.T, situation string, facts *reinsv1.Facts, want string) {
	t.Helper()
	var got []string
	for _, check := range facts.GetChecks() {
		got = append(got, check.GetCommand()+": "+factsWord(check.GetStatus()))
	}
	if strings.Join(got, ", ") != want {
		t.Errorf("%s: checks %q, want %q", situation, got, want)
	}
}

// factsTurn runs a turn of the given calls, and returns the facts of its result.
func factsTurn(env *harness.Env, s *harness.Session, calls ...providertest.Reply) *reinsv1.Facts {
	env.Model.Enqueue(append(calls, providertest.Say("Done."))...)
	return s.Send("go on").Result().GetFacts()
}

func TestACheckIsStaleOnceTheWorkspaceHasChanged(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	env.Workspace.Fill(factsProject())
	s, test := env.Serve().NewSession(nil), providertest.Run("make test")

	for i, c := range []struct {
		situation string
		call      func(n int) providertest.Reply
		want      string
	}{
		{"a read", func(int) providertest.Reply { return readFile("value") }, "passed"},
		{"a command that only reads", func(int) providertest.Reply { return providertest.Run("cat value; ls -lR") }, "passed"},
		{"an ignored file", func(n int) providertest.Reply { return providertest.Run(fmt.Sprint("touch out/", n)) }, "stale"},
		{"a file saved unchanged", func(int) providertest.Reply { return providertest.Run("echo 1 > value") }, "passed"},
		{"a commit", func(int) providertest.Reply {
			return providertest.Run("git init -q . && git add -A && git commit -q --allow-empty -m x")
		}, "passed"},
		{"a refused edit", func(int) providertest.Reply { return editFile("notes", "absent", "x") }, "passed"},
		{"a file tool", func(n int) providertest.Reply { return writeFile("new", fmt.Sprint(n)) }, "stale"},
		{"a command", func(n int) providertest.Reply { return providertest.Run(fmt.Sprint("echo ", n%10, " > notes")) }, "stale"},
		{"a failed command", func(int) providertest.Reply { return providertest.Run("echo x >> notes; false") }, "stale"},
		{"a rename", func(int) providertest.Reply { return providertest.Run("mv new newer || mv newer new") }, "stale"},
	} {
		factsWantChecks(t, c.situation, factsTurn(env, s, test, c.call(2*i)), "make test: "+c.want)
		factsWantChecks(t, "run again", factsTurn(env, s, test), "make test: passed")
		factsWantChecks(t, c.situation+" in a later turn", factsTurn(env, s, c.call(2*i+1)), "make test: "+c.want)
	}
	factsWantChecks(t, "a change on the check's own line", factsTurn(env, s, providertest.Run("make test && echo y >> notes")), "make test: stale")
}

func TestAnOutsideEditMakesACheckStaleButARestartDoesNot(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	env.Workspace.Fill(factsProject())
	srv := env.Serve()
	s := srv.NewSession(nil)
	factsTurn(env, s, providertest.Run("make test"))
	srv.Restart()
	factsWantChecks(t, "after a restart", factsTurn(env, s), "make test: passed")

	before, err := os.Stat(env.Workspace.Join("value"))
	harness.Must(t, err)
	env.Workspace.Write("value", "2\n")
	harness.Must(t, os.Chtimes(env.Workspace.Join("value"), before.ModTime(), before.ModTime()))
	facts := s.Facts()
	factsWantChecks(t, "after an edit of the same size and time", facts, "make test: stale")
	if last := facts.GetChecks()[0].GetLastStatus(); last != reinsv1.CheckStatus_CHECK_STATUS_PASSED {
		t.Errorf("its last status is %v", last)
	}
	if changed := factsTurn(env, s, providertest.Run("true")).GetFilesChanged(); len(changed) > 0 {
		t.Errorf("the edit is put down to the agent: %v", changed)
	}
}

func TestAFailureIsSeenInAPipeOrAJobAndNoVariantReplacesIt(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "[checks]\nlint = ['sh lint.sh']")
	env.Workspace.Fill(factsProject())
	env.Workspace.Fill(map[string]string{"value": "2\n", "lint.sh": "true\n"})
	srv := env.Serve()
	s := srv.NewSession(nil)
	for _, command := range []string{"make test | tail -1", "make test || true", "make test; echo $?", "make test > /dev/null & wait"} {
		factsWantChecks(t, command, factsTurn(env, s, providertest.Run(command)), "make test: failed")
	}
	factsWantChecks(t, "a variant", factsTurn(env, s, providertest.Run("SKIP=1 make -i test")), "make test: failed, SKIP=1 make -i test: unknown")

	s = srv.NewSession(nil)
	factsTurn(env, s, providertest.Use("run_command", providertest.Args{"command": "until test -e out/go; do sleep 0.01; done; make test", "background": true}))
	env.Workspace.Write("out/go", "")
	testkit.Eventually(t, "the job's check", func() bool {
		checks := s.Facts().GetChecks()
		return len(checks) == 1 && checks[0].GetStatus() == reinsv1.CheckStatus_CHECK_STATUS_FAILED
	})
	factsWantChecks(t, "at the next turn's end", factsTurn(env, s), "make test: failed")
	factsWantChecks(t, "seen", factsTurn(env, s, providertest.Run("make test 2>&1"), providertest.Run("sh lint.sh")), "make test: failed, sh lint.sh: passed")
}

func TestFactsListTheFilesThatToolsAndCommandsChanged(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	env.Workspace.Fill(factsProject())
	facts := factsTurn(env, env.Serve().NewSession(nil),
		writeFile("by-tool", "x"),
		providertest.Run("make test; echo 2 > value; rm notes; mkdir d; echo x > d/by-command; touch fleeting; rm fleeting"),
		editFile("d/by-command", "x", "y"),
		writeFile("scratch", "x"), writeFile("later", "x"), providertest.Run("rm scratch"))

	var got []string
	for _, change := range facts.GetFilesChanged() {
		got = append(got, change.GetPath()+" "+factsWord(change.GetKind()))
	}
	if want := "by-tool created, d/by-command created, later created, notes deleted, out/log created, value modified"; strings.Join(got, ", ") != want || facts.GetFilesIncomplete() {
		t.Errorf("changed: %q, incomplete: %v; want %q", got, facts.GetFilesIncomplete(), want)
	}
}

func TestFactsListNetChangesWhenToolsAndCommandsUndoEachOther(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	env.Workspace.Fill(factsProject())
	env.Workspace.Write("out/ignored", "x")
	remove := func(path string) providertest.Reply {
		return providertest.Use("delete_file", providertest.Args{"path": path})
	}
	facts := factsTurn(env, env.Serve().NewSession(nil),
		providertest.Run("mkdir d; touch d/a b; rm notes"), remove("d/a"), remove("b"), writeFile("notes", "x"),
		writeFile("c", "x"), remove("c"), remove("value"), providertest.Run("touch value"), remove("out/ignored"))

	var got []string
	for _, change := range facts.GetFilesChanged() {
		got = append(got, change.GetPath()+" "+factsWord(change.GetKind()))
	}
	if want := "notes modified, out/ignored deleted, value modified"; strings.Join(got, ", ") != want {
		t.Errorf("changed: %q, want %q", got, want)
	}
}

func TestALineOfSeveralStepsIsRecordedAsFarAsItIsKnown(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "[checks]\nlint = ['ls']")
	env.Workspace.Fill(factsProject())
	s := env.Serve().NewSession(nil)
	for _, c := range [][2]string{
		{"echo 2 > value; ls && make test", "ls: passed, make test: failed"},
		{"cp value notes && echo 1 > value && ls && make test", "ls: passed, make test: passed"},
		{"sed -i s/^/x/ note? && make test", "ls: stale, make test: stale"},
		{"cd none && make test", "ls: stale, make test: stale"},
	} {
		factsWantChecks(t, c[0], factsTurn(env, s, providertest.Run(c[0])), c[1])
	}
}

func TestAClaimOfSuccessIsShownBesideTheFailedCheck(t *testing.T) {
	t.Parallel()
	script := []providertest.Reply{
		providertest.Run("make test"), providertest.Use("update_goal", providertest.Args{"status": "complete"}), providertest.Say("All tests pass."),
	}
	env := harness.New(t, "", script...)
	env.Workspace.Fill(factsProject())
	env.Workspace.Write("value", "2\n")
	out := env.CLI("run", "--goal", "Make the tests pass").Want(0)
	harness.Contains(t, out.Stdout, "All tests pass.")
	harness.Contains(t, strings.ToLower(out.Stderr), "complete", "failed", "make test")

	env.Model.Enqueue(script...)
	result := env.CLI("run", "--json", "--goal", "Make the tests pass").Want(0).Events().Result()
	factsWantChecks(t, "at the Goal's end", result.GetFacts(), "make test: failed")
	if result.GetGoal().GetPhase() != reinsv1.GoalPhase_GOAL_PHASE_COMPLETE {
		t.Errorf("the Goal: %v", result.GetGoal())
	}
}

func TestReinsOwnWritesInsideTheWorkspaceAreNoChange(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Run("make test"), providertest.Say("Done."))
	env.Workspace = env.Home // It holds the database, which every step writes.
	env.Workspace.Fill(factsProject())
	events := env.CLI("run", "--json", "test").Want(0).Events()
	if strings.Contains(events.Results()[0].GetOutput(), "Landlock") {
		testkit.Missing(t, "user namespaces")
	}
	facts := events.Result().GetFacts()
	factsWantChecks(t, "at the turn's end", facts, "make test: passed")
	if changed := facts.GetFilesChanged(); len(changed) != 1 || changed[0].GetPath() != "out/log" || !changed[0].GetIgnored() {
		t.Errorf("changed: %v", changed)
	}
}
