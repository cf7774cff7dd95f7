package tests

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

const (
	outcomeFailed    = reinsv1.Outcome_OUTCOME_FAILED
	outcomeCancelled = reinsv1.Outcome_OUTCOME_CANCELLED
)

// held returns a reply that is sent only once release is called.
func held(reply pt.Reply) (_ pt.Reply, release func()) {
	hold := make(chan struct{})
	reply.Hold = hold
	return reply, func() { close(hold) }
}

// ownWork is a request to watch one input or Goal, and the result that it must end with.
type ownWork struct {
	watch   *reinsv1.WatchSessionRequest
	outcome reinsv1.Outcome
	text    string
	// live was opened while the work was unfinished.
	live grpc.ServerStreamingClient[reinsv1.WatchSessionResponse]
}

func watchWork(t *testing.T, c *harness.Client, watch *reinsv1.WatchSessionRequest, outcome reinsv1.Outcome, text string) ownWork {
	t.Helper()
	live := harness.Call(t, c.Sessions.WatchSession, watch)
	harness.Must(t, errorOf(live.Recv()))
	return ownWork{watch, outcome, text, live}
}

// wantOwnResults checks each work's result as it came, when all is over, and after other work and a restart.
func wantOwnResults(t *testing.T, env *harness.Env, srv *harness.Server, s *harness.Session, works map[string]ownWork) {
	t.Helper()
	turns := map[string]string{}
	want := func(when, name string, events harness.Events) {
		t.Helper()
		got := events.Result()
		if when == "live" {
			turns[name] = got.GetTurnId()
		}
		if work := works[name]; got.GetOutcome() != work.outcome || got.GetFinalText() != work.text || got.GetTurnId() != turns[name] {
			t.Errorf("%s, %s: want %v, %q and the turn %q; got %v", name, when, work.outcome, work.text, turns[name], got)
		}
	}
	again := func(when string) {
		t.Helper()
		for name, work := range works {
			want(when, name, harness.ToResult(t, harness.Call(t, srv.Sessions.WatchSession, work.watch)))
		}
	}
	for name, work := range works {
		want("live", name, harness.ToResult(t, work.live))
	}
	s.Settle()
	again("once settled")
	env.Model.Enqueue(pt.Say("Much later."))
	s.Send("Something else.")
	harness.Call(t, srv.Sessions.NewConversation, &reinsv1.NewConversationRequest{SessionId: s.ID})
	srv.Restart()
	again("long after")
}

func TestARepeatedRunGivesItsOwnResultAndRunsNothing(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", pt.Say("First."), pt.Fail(401, "the key is wrong"), pt.Say("Round one."), goalDeclare("complete"), pt.Say("Reached."), pt.Say("Last."))
	srv := env.Serve()
	run := func(req *reinsv1.RunRequest) harness.Events {
		return harness.ToResult(t, harness.Call(t, srv.Sessions.Run, req))
	}
	creating := &reinsv1.RunRequest{RequestId: "r1", Prompt: "One.", Session: &reinsv1.SessionOptions{Workspace: env.Workspace.Path}}
	id := run(creating)[0].GetSessionId()
	runs := []struct {
		request *reinsv1.RunRequest
		outcome reinsv1.Outcome
		text    string
	}{
		{creating, goalCompleted, "First."},
		{&reinsv1.RunRequest{RequestId: "r2", SessionId: id, Prompt: "Two."}, outcomeFailed, ""},
		{&reinsv1.RunRequest{RequestId: "r3", SessionId: id, Prompt: "Three.", Goal: &reinsv1.GoalBudgets{}}, goalCompleted, "Reached."},
		{&reinsv1.RunRequest{RequestId: "r4", SessionId: id, Prompt: "Four."}, goalCompleted, "Last."},
	}
	for pass := range 3 {
		if pass == 2 {
			srv.Restart()
		}
		for _, r := range runs {
			events := run(r.request)
			if got := events.WantOutcome(t, r.outcome).GetFinalText(); got != r.text || r.text != "Last." && strings.Contains(events.String(), "Last.") {
				t.Errorf("pass %d: %s streamed:\n%s", pass, r.request.GetRequestId(), events)
			}
		}
	}
	if n := env.Model.Count(); n != 6 {
		t.Errorf("%d model requests", n)
	}
}

func TestAWatchOfAnInputEndsWithThatInputsResult(t *testing.T) {
	t.Parallel()
	first, release := held(pt.Run("true"))
	env := harness.New(t, "", pt.Hang(), first, pt.Say("Steered."), pt.Fail(401, "the key is wrong"),
		pt.Use("create_goal", pt.Args{"objective": "Go far."}), pt.Say("The Goal is set."), pt.Say("Behind."), goalDeclare("complete"), pt.Say("Reached."))
	srv := env.Serve()
	s, works := srv.NewSession(nil), map[string]ownWork{}
	watch := func(name, input string, outcome reinsv1.Outcome, text string) {
		works[name] = watchWork(t, srv.Client, &reinsv1.WatchSessionRequest{SessionId: s.ID, InputId: input}, outcome, text)
	}
	watch("cancelled", s.Start("Hang."), outcomeCancelled, "")
	watch("handed back", s.Start("Never."), outcomeCancelled, "")
	env.Model.Wait(1)
	s.Cancel()

	watch("steered", s.Start("Start."), goalCompleted, "Steered.")
	env.Model.Wait(2)
	watch("steering", harness.Call(t, srv.Sessions.SteerTurn, &reinsv1.SteerTurnRequest{SessionId: s.ID, Text: "Left."}).GetInputId(), goalCompleted, "Steered.")
	watch("failed", s.Start("Fail."), outcomeFailed, "")
	watch("with the model's own Goal", s.Start("Set a Goal."), goalCompleted, "Reached.")
	watch("between that and its round", s.Start("Be quick."), goalCompleted, "Behind.")
	release()
	wantOwnResults(t, env, srv, s, works)

	for reason, watch := range map[string]*reinsv1.WatchSessionRequest{
		"NOT_FOUND":        {SessionId: s.ID, InputId: "no-such-input"},
		"INVALID_ARGUMENT": {SessionId: s.ID, InputId: works["failed"].watch.GetInputId(), GoalRevision: 1},
	} {
		harness.WantReason(t, errorOf(harness.Call(t, srv.Sessions.WatchSession, watch).Recv()), reason)
	}
}

func TestAWatchOfAGoalEndsWithThatGoalsResult(t *testing.T) {
	t.Parallel()
	replacedRound, endReplaced := held(pt.Say("Of the old Goal."))
	editedRound, endEdited := held(pt.Say("Round one."))
	blockedRound, endBlocked := held(pt.Say("My only round."))
	env := harness.New(t, "", pt.Hang(), replacedRound, editedRound, pt.Say("Aside."), goalDeclare("complete"), pt.Say("Reached."), blockedRound)
	srv := env.Serve()
	s, works := srv.NewSession(nil), map[string]ownWork{}
	watch := func(name string, revision uint64, outcome reinsv1.Outcome, text string) {
		works[name] = watchWork(t, srv.Client, &reinsv1.WatchSessionRequest{SessionId: s.ID, GoalRevision: revision}, outcome, text)
	}
	watch("cleared", s.SetGoal("Be cleared.", nil), outcomeCancelled, "")
	env.Model.Wait(1)
	harness.Call(t, srv.Sessions.ClearGoal, &reinsv1.ClearGoalRequest{SessionId: s.ID})

	watch("replaced", s.SetGoal("Be replaced.", nil), outcomeCancelled, "")
	env.Model.Wait(2)
	watch("before its edit", s.SetGoal("Be edited.", nil), goalCompleted, "Reached.")
	endReplaced()
	env.Model.Wait(3)
	edited := harness.Call(t, srv.Sessions.SetGoal, &reinsv1.SetGoalRequest{SessionId: s.ID, Objective: "Be done.", Edit: true})
	watch("after its edit", edited.GetSession().GetGoal().GetRevision(), goalCompleted, "Reached.")
	s.Start("A word between rounds.")
	endEdited()
	s.Settle()

	watch("blocked", s.SetGoal("Run out.", &reinsv1.GoalBudgets{MaxRounds: new(uint32(1))}), goalStopped, "My only round.")
	endBlocked()
	wantOwnResults(t, env, srv, s, works)

	unknown := harness.Call(t, srv.Sessions.WatchSession, &reinsv1.WatchSessionRequest{SessionId: s.ID, GoalRevision: 1000})
	harness.WantReason(t, errorOf(unknown.Recv()), "NOT_FOUND")
}

func TestARepeatedInputIsToldItsOwnID(t *testing.T) {
	t.Parallel()
	first, release := held(pt.Run("true"))
	env := harness.New(t, "", first, pt.Say("One."), pt.Say("Two."))
	srv := env.Serve()
	s := srv.NewSession(nil)
	send := func() []string {
		started := harness.Call(t, srv.Sessions.SendInput, &reinsv1.SendInputRequest{RequestId: "a", SessionId: s.ID, Text: "Same."})
		env.Model.Wait(1)
		queued := harness.Call(t, srv.Sessions.SendInput, &reinsv1.SendInputRequest{RequestId: "b", SessionId: s.ID, Text: "Same."})
		steering := harness.Call(t, srv.Sessions.SteerTurn, &reinsv1.SteerTurnRequest{RequestId: "c", SessionId: s.ID, Text: "Same."})
		return []string{started.GetInputId(), queued.GetInputId(), steering.GetInputId()}
	}
	ids, whileRunning := send(), send()
	release()
	s.Settle()
	srv.Restart()
	turns := s.Turns()
	if later := send(); len(turns) != 2 || !slices.Equal(ids, whileRunning) || !slices.Equal(ids, later) ||
		!slices.Equal(ids, append([]string{turns[0].GetInput().GetId(), turns[1].GetInput().GetId()}, turns[0].GetSteeringInputIds()...)) {
		t.Errorf("the ids were %v, %v and %v, for the turns %v", ids, whileRunning, later, turns)
	}
}

func TestListsShowAndFilterByHowTheLastWorkEnded(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	srv := env.Serve()
	session := func(replies ...pt.Reply) *harness.Session {
		env.Model.Enqueue(replies...)
		s := srv.NewSession(nil)
		s.Send("Confidential.")
		return s
	}
	srv.NewSession(nil)
	refused := pt.Fail(401, "the key is wrong")
	failed, waiting, recovered := session(refused), session(askColour()), session(refused, pt.Say("Done."))
	recovered.Send("Again.")
	stalled, disarmed := session(pt.Say("Done.")), session(pt.Say("Done."))
	env.Model.Enqueue(pt.Say("Hm."), pt.Say("Hm."), pt.Say("Hm."), refused)
	for _, s := range []*harness.Session{stalled, disarmed} {
		s.SetGoal("Confidential.", nil)
		s.Settle()
	}
	requests := env.Model.Count()
	env.Model.Enqueue(pt.Hang())
	cancelled := srv.NewSession(nil)
	cancelled.Start("Hang.")
	env.Model.Wait(requests + 1)
	cancelled.Cancel()

	for range 2 {
		for filter, want := range map[*reinsv1.SessionFilter][]string{
			{LastOutcome: outcomeFailed}:                            {disarmed.ID, failed.ID},
			{LastOutcome: goalCompleted}:                            {recovered.ID},
			{LastOutcome: reinsv1.Outcome_OUTCOME_NEEDS_HUMAN}:      {waiting.ID},
			{LastOutcome: outcomeCancelled}:                         {cancelled.ID},
			{LastOutcome: goalStopped}:                              {stalled.ID},
			{GoalReason: "no_progress"}:                             {stalled.ID},
			{LastOutcome: outcomeFailed, GoalReason: "turn_failed"}: {disarmed.ID},
			{LastOutcome: goalCompleted, GoalReason: "no_progress"}: nil,
		} {
			own := summaryIDs(harness.Call(t, srv.Sessions.ListSessions, &reinsv1.ListSessionsRequest{Filter: filter}).GetSessions())
			all := summaryIDs(harness.Call(t, srv.Admin.ListAllSessions, &reinsv1.ListAllSessionsRequest{Filter: filter}).GetSessions())
			if !slices.Equal(own, want) || !slices.Equal(all, want) {
				t.Errorf("%v: want %v, got %v and for an operator %v", filter, want, own, all)
			}
		}
		srv.Restart()
	}

	var lines []string
	for line := range strings.Lines(srv.Log()) {
		if strings.Contains(line, "a turn failed") {
			lines = append(lines, line)
		}
	}
	if len(lines) != 3 || strings.Contains(srv.Log(), "Confidential") {
		t.Fatalf("three turns failed, and the log has:\n%s", srv.Log())
	}
	harness.Contains(t, lines[0], failed.ID, failed.Turns()[0].GetId())
}

func TestRoundsThatOnlyRepeatCallsAreBlockedLaterThanThoseWithEqualResults(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		command, reason string
		rounds          uint32
	}{
		"equal results":             {"echo same", "no_progress", 1 + 3},
		"new results":               {"date +%s%N", "no_progress", 1 + 12},
		"new results, and a change": {"date +%s%N | tee -a log", "max_rounds", 14},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := harness.NewFunc(t, "goal = { max_rounds = 14 }", func(r *pt.Request) pt.Reply {
				if r.Step() == 0 {
					return pt.Run(test.command)
				}
				return pt.Say(fmt.Sprint("Looked ", r.N, " times."))
			})
			s := env.Serve().NewSession(nil)
			s.SetGoal("Wait for it.", nil)
			goalWant(t, s.Settle().WantOutcome(t, goalStopped).GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_BLOCKED, test.reason, test.rounds)
		})
	}
}
