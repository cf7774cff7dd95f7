package tests

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

const (
	callInterrupted = reinsv1.CallStatus_CALL_STATUS_INTERRUPTED
	callNotStarted  = reinsv1.CallStatus_CALL_STATUS_NOT_STARTED
)

func TestSteeringJoinsTheRunningTurnAndQueuedInputWaitsForItsOwn(t *testing.T) {
	t.Parallel()
	hold, first := make(chan struct{}), providertest.Run("true")
	first.Hold = hold
	env := harness.New(t, "", first, providertest.Say("Steered."), providertest.Say("Queued."))
	srv := env.Serve()
	s := srv.NewSession(nil)
	s.Start("begin")
	env.Model.Wait(1)
	s.Start("afterwards, this")
	harness.Call(t, srv.Sessions.SteerTurn, &reinsv1.SteerTurnRequest{SessionId: s.ID, Text: "go left"})
	close(hold)
	turns := harness.All(s.Settle(), (*reinsv1.Event).GetTurnEnded)
	if second := env.Model.Wait(2); len(turns) != 2 || !second.Contains("go left") || second.Contains("afterwards, this") {
		t.Fatalf("%d turns; the second request was:\n%s", len(turns), second.Body)
	}
	harness.Contains(t, env.Model.Wait(3).LastUser(), "afterwards, this")
}

func TestCancelAnywhereGivesEveryCallAResultAndMakesNoFurtherRequest(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		reply providertest.Reply
		ready func(*harness.Env, *harness.Session)
		calls []reinsv1.CallStatus
	}{
		"mid-stream": {
			reply: providertest.Reply{Text: "Thinking", Calls: []providertest.Call{providertest.Command("touch late")}, Fault: providertest.Stall},
			ready: func(env *harness.Env, _ *harness.Session) { env.Model.Wait(1) },
		},
		"mid-batch": {
			reply: providertest.Calls(providertest.Command("true"), providertest.Command("echo partial; touch started; sleep 600"), providertest.Command("touch late")),
			ready: func(env *harness.Env, _ *harness.Session) {
				testkit.Eventually(env.T, "the second call to run", func() bool { return env.Workspace.Has("started") })
			},
			calls: []reinsv1.CallStatus{harness.OK, callInterrupted, callNotStarted},
		},
		"in back-off": {
			reply: providertest.RateLimited("50"),
			ready: func(_ *harness.Env, s *harness.Session) { s.Until(harness.Is((*reinsv1.Event).GetNotice)) },
		},
		"while a question waits": {
			reply: providertest.Calls(providertest.Tool("ask_user", `{"question":"Which?"}`), providertest.Command("touch late")),
			ready: func(_ *harness.Env, s *harness.Session) { s.Settle() },
			calls: []reinsv1.CallStatus{callInterrupted, callNotStarted},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, "", c.reply)
			srv := env.Serve()
			s := srv.NewSession(nil)
			s.SetGoal("work", nil)
			c.ready(env, s)
			s.Start("queued behind it")
			cancel := &reinsv1.CancelTurnRequest{SessionId: s.ID, RequestId: "once"}
			for range 2 {
				if returned := harness.Call(t, srv.Sessions.CancelTurn, cancel).GetReturned(); len(returned) != 1 || returned[0].GetText() != "queued behind it" {
					t.Fatalf("returned input = %v", returned)
				}
			}
			result := s.Settle().WantOutcome(t, reinsv1.Outcome_OUTCOME_CANCELLED)
			goalWant(t, result.GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_PAUSED, "cancelled", 1)
			if results := s.History().WantCalls(t, c.calls...); len(results) == 3 {
				harness.Contains(t, results[1].GetOutput(), "partial")
			}
			if env.Model.Count() != 1 || env.Workspace.Has("late") {
				t.Fatalf("%d requests; the late call ran: %t", env.Model.Count(), env.Workspace.Has("late"))
			}
			env.Model.Enqueue(providertest.Say("Back."))
			s.Send("again").WantOutcome(t, reinsv1.Outcome_OUTCOME_COMPLETED)
		})
	}
}

// cancelInput cancels one input, and requires exactly these to be handed back.
func cancelInput(t *testing.T, c *harness.Client, s *harness.Session, request, input string, want ...string) {
	t.Helper()
	var response *reinsv1.CancelTurnResponse
	testkit.Eventually(t, "the cancel to hold", func() bool {
		var err error
		response, err = c.Sessions.CancelTurn(harness.Context(t), &reinsv1.CancelTurnRequest{SessionId: s.ID, RequestId: request, InputId: input})
		if status.Code(err) != codes.Unavailable {
			harness.Must(t, err)
		}
		return err == nil
	})
	var got []string
	for _, returned := range response.GetReturned() {
		got = append(got, returned.GetId())
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the cancel %q handed back %v, want %v", request, got, want)
	}
}

func TestCancelOfAQueuedInputHandsBackOnlyThatAndARepeatIsToldTheSame(t *testing.T) {
	t.Parallel()
	reply, release := held(providertest.Say("A's answer."))
	env := harness.New(t, "", providertest.Say("Earlier."), reply, providertest.Say("D's answer."))
	srv := env.Serve()
	s := srv.NewSession(nil)
	ended := s.Start("Earlier")
	s.Settle()
	s.Start("A")
	env.Model.Wait(2)
	b, c := s.Start("B"), s.Start("C")
	steering := harness.Call(t, srv.Sessions.SteerTurn, &reinsv1.SteerTurnRequest{SessionId: s.ID, Text: "Left."}).GetInputId()
	s.Start("D")
	watch := &reinsv1.WatchSessionRequest{SessionId: s.ID, InputId: b}
	live := watchWork(t, srv.Client, watch, outcomeCancelled, "")

	for range 2 {
		cancelInput(t, srv.Client, s, "ended", ended)
		cancelInput(t, srv.Client, s, "unknown", "in_unknown")
		cancelInput(t, srv.Client, s, "b", b, b)
		cancelInput(t, srv.Client, s, "b anew", b)
		cancelInput(t, srv.Client, s, "c", c, c)
		cancelInput(t, srv.Client, s, "steering", steering, steering)
	}

	harness.ToResult(t, live.live).WantOutcome(t, outcomeCancelled)
	harness.ToResult(t, harness.Call(t, srv.Sessions.WatchSession, watch)).WantOutcome(t, outcomeCancelled)
	release()
	turns := harness.All(s.Settle(), (*reinsv1.Event).GetTurnEnded)
	if len(turns) != 2 || turns[0].GetFinalText() != "A's answer." || turns[1].GetFinalText() != "D's answer." {
		t.Fatalf("the turns ended as %v", turns)
	}
}

func TestCancelOfAnInputWhoseWorkIsRunningEndsTheTurn(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"its own turn", "steering", "its Goal"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			first, release := held(providertest.Use("create_goal", `{"objective":"Go far."}`))
			env := harness.New(t, "", first)
			requests := 2
			if name == "its Goal" {
				env.Model.Enqueue(providertest.Say("The Goal is set."))
				requests++
			}
			env.Model.Enqueue(providertest.Hang())
			srv := env.Serve()
			s := srv.NewSession(nil)
			input := s.Start("Set a Goal.")
			if env.Model.Wait(1); name == "steering" {
				input = harness.Call(t, srv.Sessions.SteerTurn, &reinsv1.SteerTurnRequest{SessionId: s.ID, Text: "Left."}).GetInputId()
			}
			release()
			env.Model.Wait(requests)
			withdrawn, behind := s.Start("Withdrawn"), s.Start("Behind")
			cancelInput(t, srv.Client, s, "queued", withdrawn, withdrawn)
			if g := s.Get().GetGoal(); g.GetPhase() != reinsv1.GoalPhase_GOAL_PHASE_ACTIVE {
				t.Fatalf("the Goal is %v", g)
			}

			for range 2 {
				cancelInput(t, srv.Client, s, "own", input, behind)
			}

			if g := s.Settle().WantOutcome(t, outcomeCancelled).GetGoal(); g.GetPhase() != reinsv1.GoalPhase_GOAL_PHASE_PAUSED {
				t.Fatalf("the Goal is %v", g)
			}
		})
	}
}

func TestCancelOfAnInputBetweenTheRoundsOfItsGoalPausesIt(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Use("create_goal", `{"objective":"Go far."}`), providertest.Say("The Goal is set."))
	c := env.Cluster(harness.Replicas{})
	c.Driver[0].Stop()
	s := c.Session[0].NewSession(nil)
	input := s.Start("Set a Goal.")
	s.Until(harness.Is((*reinsv1.Event).GetTurnEnded))

	cancelInput(t, c.Session[0].Client, s, "own", input)

	goalWant(t, s.Settle().WantOutcome(t, outcomeCancelled).GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_PAUSED, "cancelled", 0)
}

func TestCancelBetweenRoundsPausesTheGoal(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	c := env.Cluster(harness.Replicas{})
	c.Driver[0].Stop()
	s := c.Session[0].NewSession(nil)
	s.SetGoal("work", nil)
	s.Cancel()
	c.Driver[0].Start()
	goalWant(t, s.Settle().WantOutcome(t, reinsv1.Outcome_OUTCOME_CANCELLED).GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_PAUSED, "cancelled", 0)

	// Once another Goal has run, the driver has had its chance at the old event too.
	env.Model.Enqueue(goalDeclare("complete"), providertest.Say("Done."))
	other := c.Session[0].NewSession(nil)
	other.SetGoal("other work", nil)
	other.Settle().WantOutcome(t, goalCompleted)
	goalWant(t, s.Get().GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_PAUSED, "cancelled", 0)
}

func TestARetriedRequestHappensOnceEvenAcrossARestart(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Say("Once."), providertest.Say("Twice."))
	srv := env.Serve()
	create := &reinsv1.CreateSessionRequest{RequestId: "c", Session: &reinsv1.SessionOptions{Workspace: env.Workspace.Path}}
	s := srv.Session(harness.Call(t, srv.Sessions.CreateSession, create).GetSession().GetId())
	send := &reinsv1.SendInputRequest{RequestId: "s", SessionId: s.ID, Text: "hello"}
	harness.Call(t, srv.Sessions.SendInput, send)
	s.Settle()
	srv.Restart()

	if id := harness.Call(t, srv.Sessions.CreateSession, create).GetSession().GetId(); id != s.ID {
		t.Errorf("the retry made session %s beside %s", id, s.ID)
	}
	harness.Call(t, srv.Sessions.SendInput, send)
	if got := s.Settle().Result().GetFinalText(); got != "Once." {
		t.Errorf("after the retry the last answer is %q", got)
	}
	send.Text = "something else"
	_, err := srv.Sessions.SendInput(harness.Context(t), send)
	harness.WantReason(t, err, "REQUEST_ID_REUSED")
	send.RequestId = "fresh"
	harness.Call(t, srv.Sessions.SendInput, send)
	if got := s.Settle().Result().GetFinalText(); got != "Twice." {
		t.Errorf("with a new id the last answer is %q", got)
	}
}

func TestInputJustPastEachLimitIsRefusedAndTheSessionStaysUsable(t *testing.T) {
	t.Parallel()
	hold := make(chan struct{})
	env := harness.NewFunc(t, "[limits]\ninput_bytes = 100\nqueue_length = 2\nrunning_turns = 1", func(*providertest.Request) providertest.Reply {
		return providertest.Reply{Text: "Fine.", Hold: hold}
	})
	srv := env.Serve()
	s, other := srv.NewSession(nil), srv.NewSession(nil)
	refused := func(req *reinsv1.SendInputRequest, reason, text string) {
		t.Helper()
		_, err := srv.Sessions.SendInput(harness.Context(t), req)
		harness.WantReason(t, err, reason, text)
	}
	refused(&reinsv1.SendInputRequest{SessionId: s.ID, Text: " \n"}, "INVALID_ARGUMENT", "empty")
	refused(&reinsv1.SendInputRequest{SessionId: s.ID, Text: strings.Repeat("x", 101)}, "LIMIT_EXCEEDED", "100")
	refused(&reinsv1.SendInputRequest{SessionId: s.ID, Text: "x", RequestId: strings.Repeat("x", 129)}, "LIMIT_EXCEEDED", "128")
	refused(&reinsv1.SendInputRequest{SessionId: s.ID, Text: "x", OutputSchema: `{"$ref":"http://127.0.0.1:1/schema"}`}, "INVALID_ARGUMENT", "output_schema")
	for range 3 {
		s.Start(strings.Repeat("x", 100))
	}
	refused(&reinsv1.SendInputRequest{SessionId: s.ID, Text: "x"}, "QUOTA_EXCEEDED", "2 inputs")
	refused(&reinsv1.SendInputRequest{SessionId: other.ID, Text: "x"}, "RATE_LIMITED", "limit")
	close(hold)
	if turns := harness.All(s.Settle(), (*reinsv1.Event).GetTurnEnded); len(turns) != 3 {
		t.Errorf("%d turns ran, want 3", len(turns))
	}
	other.Send("now").WantOutcome(t, reinsv1.Outcome_OUTCOME_COMPLETED)
}

func TestAClientToolIsJudgedThenRunByTheClientEvenAfterARestart(t *testing.T) {
	t.Parallel()
	use := func(arguments string) providertest.Reply {
		return providertest.Use("use_capability", `{"name":"file_ticket","arguments":`+arguments+`}`)
	}
	env := harness.New(t, "", providertest.Use("use_capability", `{}`), use(`{"title":7}`), use(`{"title":"bug"}`), providertest.Say("Filed."),
		use(`{"title":"bug"}`), providertest.Say("I may not."))
	srv := env.Serve()
	s := srv.NewSession(&reinsv1.SessionOptions{Settings: &reinsv1.Settings{ClientTools: []*reinsv1.ToolSpec{{
		Name: "file_ticket", Description: "Files a ticket.", InputSchema: `{"type":"object","properties":{"title":{"type":"string"}}}`,
	}}}})
	events := s.Send("file it")
	harness.Contains(t, events.WantCalls(t, harness.OK, harness.Failed)[0].GetOutput(), "file_ticket", "Files a ticket.")
	if call := events.WantOutcome(t, reinsv1.Outcome_OUTCOME_NEEDS_HUMAN).GetPending().GetClientTool(); call.GetArguments() != `{"title":"bug"}` {
		t.Fatalf("pending call = %v", call)
	}
	srv.Kill()
	srv.Start()
	s.Answer(&reinsv1.Answer{Kind: &reinsv1.Answer_ClientTool{ClientTool: &reinsv1.ClientToolResult{Output: "ticket 12"}}}).WantCalls(t, harness.OK)
	harness.Contains(t, env.Model.Last().LastResult(), "ticket 12")

	s.SetPlanGate(true)
	s.Send("file another").WantCalls(t, harness.Denied)
}

func TestACancelledReplyCountsAgainstTheSessionsCap(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Reply{Text: "Thinking", Fault: providertest.Stall})
	srv := env.Serve()
	s := srv.NewSession(&reinsv1.SessionOptions{Caps: &reinsv1.SpendCaps{MaxTokens: 100}})
	stream, err := srv.Sessions.Run(harness.Context(t), &reinsv1.RunRequest{SessionId: s.ID, Prompt: "go", Deltas: true})
	harness.Must(t, err)
	for began := false; !began; {
		response, err := stream.Recv()
		harness.Must(t, err)
		began = response.GetEvent().GetDelta() != nil
	}
	s.Cancel()
	_, err = srv.Sessions.SendInput(harness.Context(t), &reinsv1.SendInputRequest{SessionId: s.ID, Text: "again"})
	harness.WantReason(t, err, "QUOTA_EXCEEDED", "cap of 100 tokens")
	harness.Contains(t, env.CLI("usage", "--json").Want(0).Stdout, `"requests"`)
}
