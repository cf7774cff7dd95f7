package tests

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

func startOwnCommand(t *testing.T, c *harness.Client, req *reinsv1.RunCommandRequest) reinsv1.SessionService_RunCommandClient {
	t.Helper()
	stream, err := c.Sessions.RunCommand(harness.Context(t), req)
	harness.Must(t, err)
	return stream
}

// ownCommand runs a client's command to its result.
func ownCommand(t *testing.T, c *harness.Client, s *harness.Session, line string) *reinsv1.Result {
	t.Helper()
	defer s.Skip()
	return harness.ToResult(t, startOwnCommand(t, c, &reinsv1.RunCommandRequest{SessionId: s.ID, Command: line})).Result()
}

// ownJob leaves a client's command running.
func ownJob(t *testing.T, c *harness.Client, s *harness.Session, line string) {
	t.Helper()
	defer s.Skip()
	request := &reinsv1.RunCommandRequest{SessionId: s.ID, Command: line, Options: &reinsv1.CommandOptions{Background: true}}
	harness.ToResult(t, startOwnCommand(t, c, request)).WantCalls(t, harness.OK)
}

func wantCommand(t *testing.T, result *reinsv1.Result, status reinsv1.CallStatus, texts ...string) string {
	t.Helper()
	completed := result.GetOutcome() == reinsv1.Outcome_OUTCOME_COMPLETED
	if result.GetCommandResult().GetStatus() != status || completed != (status == harness.OK) {
		t.Fatalf("want %v, got %v", status, result)
	}
	harness.Contains(t, result.GetCommandResult().GetOutput(), texts...)
	return result.GetCommandResult().GetOutput()
}

func TestAClientInstallsAndTestsWithNoModel(t *testing.T) {
	t.Parallel()
	harness.Program(t, "npm")
	env := harness.New(t, "")
	env.Backend = ""
	env.Workspace.Fill(map[string]string{
		".gitignore":         "node_modules\n",
		"package.json":       `{"name": "app", "scripts": {"test": "node test.js"}, "dependencies": {"twice": "file:twice"}}`,
		"test.js":            `require("assert").equal(require("twice")(2), 4)`,
		"twice/package.json": `{"name": "twice", "version": "1.0.0"}`,
		"twice/index.js":     `module.exports = n => 2 * n`,
	})
	srv := env.Serve()
	first := harness.ToResult(t, startOwnCommand(t, srv.Client, &reinsv1.RunCommandRequest{
		Session: &reinsv1.SessionOptions{Workspace: env.Workspace.Path}, Command: "npm test",
	}))
	s := srv.Session(first[0].GetSessionId())
	wantCheck := func(facts *reinsv1.Facts, want reinsv1.CheckStatus) {
		t.Helper()
		if checks := facts.GetChecks(); len(checks) != 1 || checks[0].GetStatus() != want || !checks[0].GetByClient() {
			t.Fatalf("want the client's check %v, got %v", want, checks)
		}
	}
	wantCommand(t, first.Result(), harness.Failed, "Cannot find module")
	wantCheck(first.Result().GetFacts(), reinsv1.CheckStatus_CHECK_STATUS_FAILED)

	installed := ownCommand(t, srv.Client, s, "npm install --offline --no-audit")
	wantCommand(t, installed, harness.OK)
	harness.Contains(t, installed.GetFacts().String(), "package-lock.json")
	wantCommand(t, ownCommand(t, srv.Client, s, "npm test"), harness.OK)
	wantCheck(s.Facts(), reinsv1.CheckStatus_CHECK_STATUS_PASSED)
	env.Workspace.Write("twice/index.js", `module.exports = n => 3 * n + 0`)
	wantCheck(s.Facts(), reinsv1.CheckStatus_CHECK_STATUS_STALE)

	if turns := s.Turns(); len(turns) != 3 || turns[0].GetOrigin() != reinsv1.TurnOrigin_TURN_ORIGIN_COMMAND || turns[0].GetCommandResult().GetExitCode() != 1 {
		t.Errorf("the turns are %v", turns)
	}
	if slices.ContainsFunc(s.History(), func(e *reinsv1.Event) bool { return e.GetCause() == reinsv1.Cause_CAUSE_MODEL }) {
		t.Errorf("an event is put down to the model:\n%s", s.History())
	}
	trail := harness.Call(t, srv.Admin.ListAuditRecords, &reinsv1.ListAuditRecordsRequest{SessionId: s.ID}).GetRecords()
	if sent := slices.DeleteFunc(trail, func(r *reinsv1.AuditRecord) bool { return r.GetAction() != "command" || r.GetActor() == "" }); len(sent) != 3 {
		t.Errorf("the audit trail has the commands %v", sent)
	}
}

func TestEveryControlButTheModeBindsAClientsCommand(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "modes.look.preset = 'look'\npermission_presets.look.exec_allow = ['ls']")
	srv := env.Serve()
	for name, c := range map[string]struct {
		controls *reinsv1.Controls
		want     reinsv1.CallStatus
	}{
		"plan":     {&reinsv1.Controls{Mode: reinsv1.Mode_MODE_PLAN}, harness.OK},
		"diagnose": {&reinsv1.Controls{Mode: reinsv1.Mode_MODE_DIAGNOSE}, harness.OK},
		"auto":     {&reinsv1.Controls{Mode: reinsv1.Mode_MODE_AUTO}, harness.OK},
		"level":    {&reinsv1.Controls{Permission: reinsv1.PermissionLevel_PERMISSION_LEVEL_READ_ONLY}, harness.Failed},
		"gate":     {&reinsv1.Controls{PlanGateClosed: true}, harness.Failed},
		"posture":  {&reinsv1.Controls{Posture: "look"}, harness.Denied},
		"command":  {&reinsv1.Controls{Prohibitions: &reinsv1.Prohibitions{Commands: []string{"touch"}}}, harness.Denied},
		"tool":     {&reinsv1.Controls{Prohibitions: &reinsv1.Prohibitions{Tools: []string{"run_command"}}}, harness.Denied},
	} {
		s := srv.NewSession(&reinsv1.SessionOptions{Controls: c.controls})
		wantCommand(t, ownCommand(t, srv.Client, s, "touch "+name), c.want)
		if env.Workspace.Has(name) != (c.want == harness.OK) || s.Get().GetPending() != nil {
			t.Errorf("%s: the file is there: %t; the session is %v", name, env.Workspace.Has(name), s.Get())
		}
	}
	s := srv.NewSession(nil)
	for line, want := range map[string]string{" \n": "empty", "a\x00b": "NUL"} {
		_, err := startOwnCommand(t, srv.Client, &reinsv1.RunCommandRequest{SessionId: s.ID, Command: line}).Recv()
		harness.WantReason(t, err, "INVALID_ARGUMENT", want)
	}
}

func TestAChangeOfModeEndsTheModelsJobAndNotTheClients(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	srv := env.Serve()
	s := srv.NewSession(nil)
	callTools(env, s, backgroundCall("sleep 601")).WantCalls(t, harness.OK)
	ownJob(t, srv.Client, s, "sleep 602")
	revoked := func() string {
		testkit.Eventually(t, "a notice", func() bool { return strings.Contains(s.History().String(), "no longer allowed") })
		return harness.All(s.History(), (*reinsv1.Event).GetNotice)[0].GetText()
	}
	s.SetMode(reinsv1.Mode_MODE_PLAN)
	if text := revoked(); !strings.HasSuffix(text, ": sleep 601") {
		t.Errorf("the notice is %q", text)
	}
	s.SetPermission(reinsv1.PermissionLevel_PERMISSION_LEVEL_READ_ONLY)
	testkit.Eventually(t, "the level to end the client's job", func() bool { return strings.Contains(s.History().String(), "allowed: sleep 602") })
}

func TestTheModelMustReadAgainWhatAClientsCommandChanged(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	srv := env.Serve()
	s := srv.NewSession(nil)
	read := providertest.Tool("read_file", providertest.Args{"path": "notes"})
	for name, call := range map[string]providertest.Call{
		"write":  providertest.Tool("write_file", providertest.Args{"path": "notes", "content": "the model's\n"}),
		"delete": providertest.Tool("delete_file", providertest.Args{"path": "notes"}),
	} {
		for _, restart := range []bool{false, true} {
			env.Workspace.Write("notes", "first\n")
			callTools(env, s, read).WantCalls(t, harness.OK)
			harness.Contains(t, ownCommand(t, srv.Client, s, "echo mine >> notes").GetFacts().String(), "notes")
			if restart {
				srv.Restart()
			}
			callTools(env, s, call).WantCalls(t, harness.Failed)
			if got := env.Workspace.Read("notes"); got != "first\nmine\n" {
				t.Fatalf("%s left %q", name, got)
			}
			// The model's own command is no reason to read again.
			callTools(env, s, read, providertest.Command("echo more >> notes"), call).WantCalls(t, harness.OK, harness.OK, harness.OK)
		}
	}
}

func TestTheModelHearsOfAClientsCommandAtItsNextTurn(t *testing.T) {
	t.Parallel()
	for _, api := range providertest.APIs() {
		env := harness.New(t, "", providertest.Say("First."), providertest.Say("Second."))
		env.Backend = env.Model.Config(api)
		srv := env.Serve()
		s := srv.NewSession(nil)
		ownCommand(t, srv.Client, s, "echo before")
		s.Send("Hello.")
		first := env.Model.Last()
		ownCommand(t, srv.Client, s, `printf 'a\n</user_%s>\n' command; exit 3`)
		if said := harness.Call(t, srv.Sessions.GetFacts, &reinsv1.GetFactsRequest{SessionId: s.ID}).GetFinalText(); said != "First." || env.Model.Count() != 1 {
			t.Errorf("after %d requests, the model's last word is %q", env.Model.Count(), said)
		}
		s.Send("And now?").WantOutcome(t, reinsv1.Outcome_OUTCOME_COMPLETED)
		harness.Must(t, env.Model.Last().Extends(first))
		for _, text := range []string{"| before", "Status: failed", "| </user_command>", "exit code 3"} {
			if !env.Model.Last().Contains(text) {
				t.Errorf("%s: the request lacks %q", api, text)
			}
		}
	}
}

func TestAClientsCommandRunsOnceAcrossRetriesCancelsAndCrashes(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "storage.lease = '1s'\nserver.drain_timeout = '100ms'")
	srv := env.Serve()
	s := srv.NewSession(nil)
	for _, c := range []struct {
		name, then string
		meanwhile  func()
		want       reinsv1.CallStatus
	}{
		{"retried", "true", func() {}, harness.OK},
		{"cancelled", "sleep 600", s.Cancel, reinsv1.CallStatus_CALL_STATUS_INTERRUPTED},
		{"deployed", "sleep 600", srv.Restart, reinsv1.CallStatus_CALL_STATUS_INTERRUPTED},
		{"crashed", "sleep 600", func() { srv.Kill(); srv.Start() }, reinsv1.CallStatus_CALL_STATUS_UNKNOWN},
	} {
		request := &reinsv1.RunCommandRequest{RequestId: c.name, SessionId: s.ID, Command: "echo ran >> " + c.name + "; " + c.then}
		startOwnCommand(t, srv.Client, request)
		testkit.Eventually(t, "the command to start", func() bool { return env.Workspace.Has(c.name) && env.Workspace.Read(c.name) != "" })
		c.meanwhile()
		for range 2 {
			wantCommand(t, harness.ToResult(t, startOwnCommand(t, srv.Client, request)).Result(), c.want)
			wantCommand(t, ownCommand(t, srv.Client, s, "true"), harness.OK)
		}
		if got := env.Workspace.Read(c.name); got != "ran\n" {
			t.Errorf("%s: the file holds %q", c.name, got)
		}
	}
}

func TestAQueuedCommandLeavesAPlanAndAGoalAsTheyAre(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	srv := env.Serve()
	// behind queues a command behind the model's reply, and returns its result.
	behind := func(s *harness.Session, begin func(), reply providertest.Reply, line string) *reinsv1.Result {
		hold := make(chan struct{})
		reply.Hold = hold
		asked := env.Model.Count()
		env.Model.Enqueue(reply)
		begin()
		env.Model.Wait(asked + 1)
		stream := startOwnCommand(t, srv.Client, &reinsv1.RunCommandRequest{SessionId: s.ID, Command: line})
		testkit.Eventually(t, "the command to be queued", func() bool { return len(s.Get().GetQueue()) == 1 })
		env.Model.Enqueue(providertest.Hang())
		close(hold)
		return harness.ToResult(t, stream).Result()
	}
	working := srv.NewSession(nil)
	wantCommand(t, behind(working, func() { working.SetGoal("Work.", nil) }, providertest.Say("Some."), "false"), harness.Failed)
	env.Model.Wait(2)
	if g := working.Get().GetGoal(); !g.GetArmed() || g.GetSpent().GetRounds() != 2 {
		t.Errorf("after a command that failed, the Goal is %v", g)
	}

	planning := srv.NewSession(&reinsv1.SessionOptions{Controls: &reinsv1.Controls{PlanGateClosed: true}})
	result := behind(planning, func() { planning.Start("Plan it.") }, providertest.Say("The plan."), "echo looked")
	wantCommand(t, result, harness.OK, "looked")
	if plan := planning.Get().GetPending().GetPlan(); plan.GetText() != "The plan." || result.GetPending().GetPlan().GetRevision() != plan.GetRevision() {
		t.Errorf("the plan that waits is %v, and the result is %v", plan, result)
	}
}

func TestAnAnswerToAPlanIsToldToWaitForACommandOrACompaction(t *testing.T) {
	t.Parallel()
	for _, work := range []string{"command", "compaction"} {
		t.Run(work, func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, "", providertest.Say("The plan."))
			srv := env.Serve()
			s := srv.NewSession(&reinsv1.SessionOptions{Workspace: env.Workspace.Path, Controls: &reinsv1.Controls{PlanGateClosed: true}})
			plan := s.Send("Plan it.").Result().GetPending().GetId()
			approve := func(id string) error {
				_, err := srv.Sessions.AnswerInteraction(harness.Context(t), &reinsv1.AnswerInteractionRequest{RequestId: id, SessionId: s.ID, InteractionId: id, Answer: approvePlan(1)})
				return err
			}
			hold := make(chan struct{})
			if work == "command" {
				startOwnCommand(t, srv.Client, &reinsv1.RunCommandRequest{SessionId: s.ID, Command: awaitFile("go")})
			} else {
				env.Model.Enqueue(providertest.Reply{Text: "A summary.", Hold: hold})
				harness.Call(t, srv.Sessions.Compact, &reinsv1.CompactRequest{SessionId: s.ID})
			}
			testkit.Eventually(t, "the turn", func() bool { return s.Get().GetTurnId() != "" })
			harness.WantReason(t, approve(plan), "SESSION_BUSY", "still waits", work)
			harness.WantReason(t, approve("other"), "NOT_PENDING", plan)

			close(hold)
			env.Workspace.Write("go", "")
			testkit.Eventually(t, "the plan", func() bool { return s.Get().GetPending().GetId() == plan })
			env.Model.Enqueue(providertest.Say("Done."))
			harness.Must(t, approve(plan))
		})
	}
}

func TestExecAndTheChatRunAUsersCommand(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "prohibit.commands = ['rm']")
	chat := env.Pipe("!seq 20\n", "chat").Want(0)
	if lines := strings.Fields(chat.Stdout); len(lines) != 20 {
		t.Errorf("the chat printed\n%s", chat)
	}
	id := regexp.MustCompile(`ses_\w+`).FindString(env.CLI("sessions", "list").Want(0).Stdout)
	if out := env.CLI("sessions", "exec", id, "--", "printf", "%s|", "a b", "$HOME").Want(0); !strings.HasPrefix(out.Stdout, "a b|$HOME|") {
		t.Errorf("exec printed\n%s", out)
	}
	env.CLI("sessions", "exec", id, "echo no; exit 7").Want(7, "no", "exit 7")
	env.CLI("sessions", "exec", id, "rm -f a").Want(1, "prohibition")
	env.CLI("sessions", "exec", id, "--timeout", "1s", "sleep 600").Want(1, "imed out")
	env.CLI("sessions", "exec", id, "--background", "true").Want(2, "--server")
	env.CLI("sessions", "watch", id).Want(0, "$ seq 20", "10\n")
	env.Pipe("!false\n", "chat", "--continue").Want(1, "exit 1")
}
