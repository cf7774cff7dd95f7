package tests

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

// awaitFile is a command that waits for the test to make a file.
func awaitFile(name string) string { return fmt.Sprintf("until [ -e %s ]; do sleep 0.02; done", name) }

func startJob(line string) pt.Reply {
	return pt.Use("run_command", pt.Args{"command": line, "background": true})
}

// timesTold counts a text in the last request.
func timesTold(env *harness.Env, text string) (n int) {
	for _, m := range env.Model.Last().Messages {
		n += strings.Count(m.Text, text)
	}
	return n
}

func TestTheModelHearsOnceOfEachJobThatEnds(t *testing.T) {
	onEachModelAPI(t, func() func(*pt.Request) pt.Reply { return modelSaysDone }, func(t *testing.T, env *harness.Env, _ pt.API) {
		env.Workspace.Fill(map[string]string{".gitignore": "go?\n", "Makefile": "test:\n\t@" + awaitFile("/tmp/go1") + "; echo broken; exit 1\n"})
		srv := env.Serve()
		s := srv.NewSession(nil)
		env.Model.Enqueue(startJob("make test"), startJob(awaitFile("go2")), startJob("sleep 600"))
		s.Send("start them")
		s.Send("wait")
		harness.Contains(t, env.Model.Last().LastUser(), `Job 1 is running: "make test"`, "Job 2 is running", `Job 3 is running: "sleep 600"`)

		// One ends within a turn, and the model itself stops another.
		env.Model.Enqueue(pt.Run("touch /tmp/go1"), pt.Use("job", pt.Args{"id": 3, "action": "stop"}))
		testkit.Eventually(t, "word of the first job", func() bool { s.Send("go on"); return timesTold(env, "has ended") > 0 })
		if n := timesTold(env, `job 1, "make test", has ended: exit code 2. It has output that you have not read.]`+"\n"+`[Recorded check "make test": failed]`); n != 1 {
			t.Fatalf("it was told %d times: %v", n, env.Model.Last().Messages)
		}

		// One ends between turns, which starts no work.
		requests := env.Model.Count()
		env.Workspace.Write("go2", "")
		turns := 0
		testkit.Eventually(t, "word of the second job", func() bool { s.Send("and now?"); turns++; return timesTold(env, "has ended: exit code 0") > 0 })
		srv.Restart()
		s.Send("anything else?")
		if n := timesTold(env, "has ended"); n != 2 || env.Model.Count() != requests+turns+1 || strings.Contains(env.Model.Last().LastUser(), "is running") {
			t.Errorf("%d ends were told, in %d requests for %d turns: %v", n, env.Model.Count()-requests, turns+1, env.Model.Last().Messages)
		}
		if breaks := modelBreaks(env.Model); len(breaks) > 0 {
			t.Errorf("breaks: %q", breaks)
		}
	})
}

func TestACrewHearsOfItsOwnJobAndTakesNoNewsFromItsParent(t *testing.T) {
	t.Parallel()
	wait := func(id int) pt.Reply { return pt.Use("job", pt.Args{"id": id, "wait_seconds": 600}) }
	env := harness.New(t, crewOn(""), startJob(awaitFile("/tmp/second")+"; sleep .3"), crewCall("help"),
		startJob(awaitFile("/tmp/first")+"; touch /tmp/second; exit 3"), pt.Run("touch /tmp/first"), wait(1), pt.Say("Helped."), pt.Say("Done."))
	env.Serve().NewSession(nil).Send("go")
	var crew string
	for _, m := range env.Model.Requests()[5].Messages {
		crew += m.Text
	}
	if strings.Count(crew, "[Host: job") != 1 || !strings.Contains(crew, "has ended: exit code 3") {
		t.Errorf("the crew was told %q", crew)
	}
	if timesTold(env, "[Host: job 1") != 1 || timesTold(env, "[Host: job 2") != 0 {
		t.Errorf("its parent was told %v", env.Model.Last().Messages)
	}
}

func TestTheModelIsToldHowEachCheckWasRecordedAndSeesTheFactsAtAGoalsEnd(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "",
		pt.Run("make test | tail -1"), pt.Run("make -i lint"), pt.Run("make build"),
		pt.Use("update_plan", pt.Args{"plan": []pt.Args{{"step": "Write the docs", "status": "pending"}}}),
		pt.Use("update_goal", pt.Args{"status": "complete"}), pt.Say("Done."))
	env.Workspace.Write("Makefile", "test:\n\t@false\nlint:\n\t@false\nbuild:\n\t@echo 1 >out\n")
	s := env.Serve().NewSession(nil)
	s.SetGoal("finish", nil)
	s.Settle().WantOutcome(t, modelCompleted)
	for i, texts := range [][]string{
		{"[exit code 0]\n" + `[Recorded check "make test": failed]`},
		{`"make -i lint": unknown (a flag or variable may have told it to skip work or ignore errors)`},
		{`"make build": stale (it was passed`},
		nil,
		{"The Goal is complete.", `"make test": stale (it was failed`, `Changed files: "out"`, "[pending] Write the docs"},
	} {
		harness.Contains(t, env.Model.Requests()[i+1].LastResult(), texts...)
	}
}

func TestAJobCanBeWaitedForUntilItPrintsAPattern(t *testing.T) {
	t.Parallel()
	until := func(pattern string, seconds int) pt.Reply {
		return pt.Use("job", pt.Args{"id": 1, "until": pattern, "wait_seconds": seconds})
	}
	env := harness.New(t, "",
		startJob("echo starting; sleep 0.1; printf 'listening on '; sleep 0.1; printf 8080; "+awaitFile("quit")),
		until(`listening on \d+`, 0), until("starting", 1), until("(", 1), pt.Run("touch quit"), until("never", 600), pt.Say("Done."))
	results := env.Serve().NewSession(nil).Send("go").WantCalls(t, harness.OK, harness.OK, harness.OK, harness.Failed, harness.OK, harness.OK)
	harness.Contains(t, results[1].GetOutput(), "starting\n", `[until matched: "listening on 8080"]`, "still running")
	harness.Contains(t, results[2].GetOutput(), "did not match within 1s, but it does match output that you have already been given")
	harness.Contains(t, results[3].GetOutput(), "until is not a regular expression")
	harness.Contains(t, results[5].GetOutput(), "did not match before the job ended", "exit code 0")
}

func TestLongTestOutputCanBeSearchedForItsOneFailure(t *testing.T) {
	t.Parallel()
	grep := func(pattern string) pt.Reply { return pt.Use("job", pt.Args{"id": 1, "grep": pattern}) }
	env := harness.New(t, "",
		pt.Run(`seq -f '--- PASS: TestNumber%g' 2500; printf -- '--- FAIL: TestOdd\n    odd_test.go:7: got 3, want 4\n'; seq -f '--- PASS: TestOther%g' 2500; exit 1`),
		grep("FAIL"), grep("PASS"), grep("panic"), pt.Say("Done."))
	results := env.Serve().NewSession(nil).Send("go").WantCalls(t, harness.Failed, harness.OK, harness.OK, harness.OK)
	if cut := results[0].GetOutput(); strings.Contains(cut, "FAIL") || !strings.Contains(cut, "job(id=1, grep=PATTERN)") {
		t.Errorf("the cut result has the failure, or does not say how to find it")
	}
	if found := results[1].GetOutput(); len(found) > 1000 || !strings.Contains(found, "TestNumber2500\n--- FAIL: TestOdd\n    odd_test.go:7: got 3, want 4\n") {
		t.Errorf("the search gave %q", found)
	}
	harness.Contains(t, results[2].GetOutput(), "more lines match")
	harness.Contains(t, results[3].GetOutput(), "no line matches")
}

func TestAWaitForAJobTellsOfItsCheckOnceThatHasAnOutcome(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", startJob("make test"), pt.Use("job", pt.Args{"id": 1, "until": "begun"}),
		pt.Calls(pt.Tool("write_file", pt.Args{"path": "/tmp/go", "content": ""}), pt.Tool("job", pt.Args{"id": 1, "wait_seconds": 600})), pt.Say("Done."))
	env.Workspace.Write("Makefile", "test:\n\t@echo begun; "+awaitFile("/tmp/go")+"; sleep 0.2\n")
	env.Serve().NewSession(nil).Send("go").WantCalls(t, harness.OK, harness.OK, harness.OK, harness.OK)
	if harness.Contains(t, env.Model.Last().LastResult(), `[Recorded check "make test": passed]`); timesTold(env, "Recorded")+timesTold(env, "has ended") != 1 {
		t.Errorf("the model was told more: %v", env.Model.Last().Messages)
	}
}

func TestTheOutputThatIsKeptIsOfTheCommandsThatEndedLast(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "limits.tool_output_bytes = 4096")
	s := env.Serve().NewSession(nil)
	long := pt.Command("seq 2000; touch ran") // It writes, so these run one after another.
	calls := []pt.Call{backgroundCall("echo served; " + awaitFile("go") + "; exit 3"), backgroundCall("sleep 600")}
	for range 16 {
		calls = append(calls, long)
	}
	callTools(env, s, calls...)
	env.Workspace.Write("go", "")
	read := func(id int) *reinsv1.ToolResult {
		return callTools(env, s, jobCall(pt.Args{"id": id, "offset": 0})).Results()[0]
	}
	testkit.Eventually(t, "the job's end", func() bool { return strings.Contains(read(1).GetOutput(), "exit code 3") })
	callTools(env, s, long)
	harness.Contains(t, read(1).GetOutput(), "served", "exit code 3")
	harness.Contains(t, read(2).GetOutput(), "still running")
	if dropped, kept := read(4), read(5); dropped.GetStatus() != harness.Failed || kept.GetStatus() != harness.OK {
		t.Errorf("the 17th and 16th latest to end give %v and %v", dropped.GetStatus(), kept.GetStatus())
	}
}

func TestTheLatestWordOnAJobsCheckHoldsInWhateverOrderResultsAreRecorded(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ beside, exit, want string }{{"command", "1", "failed"}, {"command", "0", "passed"}, {"crew", "1", "failed"}} {
		t.Run(tc.beside+" "+tc.want, func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, crewOn(""))
			env.Workspace.Fill(map[string]string{".gitignore": "out/\n", "out/x": "", "Makefile": "test:\n\t@" + awaitFile("out/end") + "; exit " + tc.exit + "\n"})
			s := env.Serve().NewSession(nil)
			// The files that pace the job make its check stale, which keeps its last status.
			statusIn := func(facts *reinsv1.Facts) (status string) {
				for _, check := range facts.GetChecks() {
					status += factsWord(cmp.Or(check.GetLastStatus(), check.GetStatus()))
				}
				return status
			}
			// GetFacts shows what is in the log, and what dispatch has yet to tell.
			step := func(file, status string) {
				env.Workspace.Write(file, "")
				testkit.Eventually(t, "the check to be "+status, func() bool { return statusIn(s.Facts()) == status })
			}
			slow, quick := pt.Tool("run_command", pt.Args{"command": awaitFile("out/return"), "read_only": true}), pt.Tool("read_file", pt.Args{"path": "Makefile"})
			replies, hold := []pt.Reply{pt.Calls(slow, quick)}, make(chan struct{})
			if tc.beside == "crew" {
				replies = []pt.Reply{pt.Calls(pt.Tool("crew", pt.Args{"prompt": "Wait.", "read_only": true}), quick), pt.Calls(slow), pt.Say("Waited.")}
			}
			replies[0].Hold = hold
			env.Model.Enqueue(startJob(awaitFile("out/begin") + "; make test"))
			env.Model.Enqueue(append(replies, pt.Say("Done."))...)
			s.Start("go")
			env.Model.Wait(2)
			step("out/begin", "unknown")
			close(hold)
			testkit.Eventually(t, "the quick call to take that news", func() bool { return len(s.Facts().GetChecks()) == 0 })
			step("out/end", tc.want)
			env.Workspace.Write("out/return", "")
			if got := statusIn(s.Settle().Result().GetFacts()); got != tc.want {
				t.Errorf("at the turn's end the check is %q", got)
			}
		})
	}
}
