package tests

import (
	"fmt"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

// wantTurnsAsInTheLog compares what ListTurns and GetTurn say with the session's events.
func wantTurnsAsInTheLog(t *testing.T, c *harness.Client, id string) []*reinsv1.Turn {
	t.Helper()
	s := c.Session(id)
	var want []*reinsv1.Turn
	for _, event := range s.History() {
		if started := event.GetTurnStarted(); started != nil {
			want = append(want, &reinsv1.Turn{Id: event.GetTurnId(), Origin: started.GetOrigin(), Input: started.GetInput(), FirstSeq: event.GetSeq(), StartedAt: event.GetTime()})
		} else if ended := event.GetTurnEnded(); ended != nil {
			turn := want[len(want)-1]
			turn.StopReason, turn.Detail, turn.FinalText, turn.Facts, turn.Usage = ended.GetStopReason(), ended.GetDetail(), ended.GetFinalText(), ended.GetFacts(), ended.GetUsage()
			turn.LastSeq, turn.EndedAt, turn.Duration = event.GetSeq(), event.GetTime(), ended.GetDuration()
		} else if delivered := event.GetInputDelivered(); delivered != nil {
			want[len(want)-1].SteeringInputIds = append(want[len(want)-1].SteeringInputIds, delivered.GetInput().GetId())
		}
	}
	turns := s.Turns()
	if len(turns) != len(want) {
		t.Fatalf("the log has %d turns, and the list %d: %v", len(want), len(turns), turns)
	}
	for i, turn := range turns {
		// The log does not spell these out.
		if want[i].Outcome, want[i].Round = turn.GetOutcome(), turn.GetRound(); want[i].GetLastSeq() == 0 {
			want[i].Usage, want[i].Duration, want[i].FinalText, want[i].Facts = turn.GetUsage(), turn.GetDuration(), turn.GetFinalText(), turn.GetFacts()
		}
		if !proto.Equal(turn, want[i]) {
			t.Fatalf("turn %d is listed as\n%v\nand the log has\n%v", i, turn, want[i])
		}
		requests := []*reinsv1.GetTurnRequest{{SessionId: id, TurnId: turn.GetId()}}
		for _, input := range append([]string{turn.GetInput().GetId()}, turn.GetSteeringInputIds()...) {
			if input != "" {
				requests = append(requests, &reinsv1.GetTurnRequest{SessionId: id, InputId: input})
			}
		}
		if i == len(turns)-1 {
			requests = append(requests, &reinsv1.GetTurnRequest{SessionId: id})
		}
		for _, request := range requests {
			if got := harness.Call(t, c.Sessions.GetTurn, request).GetTurn(); !proto.Equal(got, turn) {
				t.Fatalf("%v gives\n%v\nand the list has\n%v", request, got, turn)
			}
		}
	}
	return turns
}

func wantTurnOutcomes(t *testing.T, turns []*reinsv1.Turn, want ...reinsv1.Outcome) {
	t.Helper()
	if !slices.EqualFunc(turns, want, func(turn *reinsv1.Turn, o reinsv1.Outcome) bool { return turn.GetOutcome() == o }) {
		t.Fatalf("want the outcomes %v, got %v", want, turns)
	}
}

func TestTurnsAreFoundByTheirIDsAndInputsWhileTheyRunAndAfterwards(t *testing.T) {
	t.Parallel()
	steered, release := held(askColour())
	env := harness.New(t, adminTenants, adminReply(writeFile("a", "x")), adminReply(pt.Say("Written.")), pt.Fail(401, "the key is wrong"),
		steered, pt.Say("Blue."), pt.Say("Queued."), pt.Say("Round one."), goalDeclare("complete"), pt.Say("Reached."))
	srv := env.Serve()
	s, other := srv.NewSession(nil), srv.NewSession(nil)
	getTurn := func(c *harness.Client, request *reinsv1.GetTurnRequest) error {
		return errorOf(c.Sessions.GetTurn(harness.Context(t), request))
	}
	harness.WantReason(t, getTurn(srv.Client, &reinsv1.GetTurnRequest{SessionId: s.ID}), "NOT_FOUND")
	s.Send("Write.")
	s.Send("Fail.")
	s.Start("Ask.")
	env.Model.Wait(4)
	steering := harness.Call(t, srv.Sessions.SteerTurn, &reinsv1.SteerTurnRequest{SessionId: s.ID, Text: "Left."}).GetInputId()
	queued := s.Start("Later.")
	wantTurnOutcomes(t, wantTurnsAsInTheLog(t, srv.Client, s.ID), goalCompleted, outcomeFailed, reinsv1.Outcome_OUTCOME_UNSPECIFIED)
	harness.WantReason(t, getTurn(srv.Client, &reinsv1.GetTurnRequest{SessionId: s.ID, InputId: queued}), "NOT_FOUND", "queued")

	release()
	s.Settle()
	wantTurnOutcomes(t, wantTurnsAsInTheLog(t, srv.Client, s.ID), goalCompleted, outcomeFailed, reinsv1.Outcome_OUTCOME_NEEDS_HUMAN)
	s.Answer(answerBlue)
	s.SetGoal("Finish.", nil)
	s.Settle()
	srv.Restart()
	turns := wantTurnsAsInTheLog(t, srv.Client, s.ID)
	wantTurnOutcomes(t, turns, goalCompleted, outcomeFailed, goalCompleted, goalCompleted, goalCompleted, goalCompleted)
	if first := turns[0]; first.GetUsage().GetInputTokens() != 200 || len(first.GetFacts().GetFilesChanged()) != 1 || len(turns[3].GetFacts().GetFilesChanged()) != 0 ||
		!slices.Equal(turns[2].GetSteeringInputIds(), []string{steering}) || turns[3].GetRound() != 0 || turns[5].GetRound() != 2 {
		t.Errorf("got %v", turns)
	}

	harness.WantReason(t, getTurn(srv.Client, &reinsv1.GetTurnRequest{SessionId: other.ID, InputId: queued}), "NOT_FOUND")
	harness.WantReason(t, getTurn(srv.As("acme", reinsv1.Role_ROLE_ADMIN), &reinsv1.GetTurnRequest{SessionId: s.ID}), "NOT_FOUND")
	harness.WantReason(t, getTurn(srv.Client, &reinsv1.GetTurnRequest{SessionId: s.ID, TurnId: turns[0].GetId(), InputId: queued}), "INVALID_ARGUMENT")

	fork := srv.Session(harness.Call(t, srv.Sessions.ForkSession, &reinsv1.ForkSessionRequest{SessionId: s.ID, TurnId: turns[1].GetId()}).GetSession().GetId())
	env.Model.Enqueue(pt.Say("Forked."))
	fork.Skip().Send("Another way.")
	wantTurnOutcomes(t, wantTurnsAsInTheLog(t, srv.Client, fork.ID), goalCompleted, outcomeFailed, goalCompleted)
	harness.WantReason(t, getTurn(srv.Client, &reinsv1.GetTurnRequest{SessionId: fork.ID, InputId: queued}), "NOT_FOUND")
	harness.Call(t, srv.Sessions.DeleteSession, &reinsv1.DeleteSessionRequest{SessionId: s.ID})
	wantTurnsAsInTheLog(t, srv.Client, fork.ID)
}

func TestPagesOfTurnsHoldEachOnceAndEndWithTheRunningOne(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	srv := env.Serve()
	s := srv.NewSession(nil)
	var want []string
	for i := range 5 {
		want = append(want, fmt.Sprint("Input ", i))
		if i < 4 {
			env.Model.Enqueue(pt.Say("Done."))
			s.Send(want[i])
		}
	}
	env.Model.Enqueue(pt.Hang())
	s.Start(want[4])
	env.Model.Wait(5)

	for _, lastTurn := range []string{"runs", "has ended"} {
		for size := 1; size <= 6; size++ {
			var got []string
			for request := (&reinsv1.ListTurnsRequest{SessionId: s.ID, PageSize: uint32(size)}); ; {
				page := harness.Call(t, srv.Sessions.ListTurns, request)
				if n := len(page.GetTurns()); n != min(size, len(want)-len(got)) || n == 0 {
					t.Fatalf("while the last turn %s, a page of %d after %d turns has %d", lastTurn, size, len(got), n)
				}
				for _, turn := range page.GetTurns() {
					got = append(got, turn.GetInput().GetText())
				}
				if request.PageToken = page.GetNextPageToken(); request.PageToken == "" {
					break
				}
			}
			if !slices.Equal(got, want) {
				t.Errorf("while the last turn %s, pages of %d hold %v", lastTurn, size, got)
			}
		}
		s.Cancel()
	}
	_, err := srv.Sessions.ListTurns(harness.Context(t), &reinsv1.ListTurnsRequest{SessionId: s.ID, PageToken: "nonsense"})
	harness.WantReason(t, err, "INVALID_ARGUMENT")
}

func TestEveryEventNamesItsCauseAndItsAgent(t *testing.T) {
	t.Parallel()
	env := harness.New(t, crewOn("max_depth = 2"),
		crewCall("Outer."), crewCall("Inner."), askColour(), pt.Say("Blue."), pt.Say("Blue."), crewCall("Second."), pt.Say("Yes."), pt.Say("Painted."),
		goalDeclare("complete"), pt.Say("Reached."))
	s := env.Serve().NewSession(nil)
	s.SetMode(reinsv1.Mode_MODE_DEV)
	s.Send("Paint it.")
	s.Answer(answerBlue)
	s.SetGoal("Finish.", nil)
	s.Settle().WantOutcome(t, goalCompleted)

	const human, model, host = reinsv1.Cause_CAUSE_HUMAN, reinsv1.Cause_CAUSE_MODEL, reinsv1.Cause_CAUSE_HOST
	causes := map[string][]reinsv1.Cause{}
	agents := []string{""}
	crews := map[string]bool{}
	for _, event := range s.History() {
		kind := string(event.ProtoReflect().WhichOneof(event.ProtoReflect().Descriptor().Oneofs().ByName("kind")).Name())
		causes[kind] = slices.Compact(append(causes[kind], event.GetCause()))
		if started := event.GetCrewStarted(); started != nil {
			if started.GetParentAgentId() != agents[len(agents)-1] || event.GetAgentId() == "" || crews[event.GetAgentId()] {
				t.Errorf("under the agents %q: %v", agents, event)
			}
			agents, crews[event.GetAgentId()] = append(agents, event.GetAgentId()), true
		}
		ofAnAgent := slices.Contains([]string{"model_replied", "tool_started", "tool_finished", "interaction_raised", "crew_started", "crew_ended"}, kind)
		if event.GetCause() == 0 || ofAnAgent && (event.GetAgentId() != agents[len(agents)-1] || int(event.GetDepth()) != len(agents)-1) {
			t.Errorf("under the agents %q: %v", agents, event)
		}
		if event.GetCrewEnded() != nil {
			agents = agents[:len(agents)-1]
		}
	}
	for kind, want := range map[string][]reinsv1.Cause{
		"session_created": {human}, "controls_changed": {human}, "interaction_closed": {human},
		"model_replied": {model}, "tool_started": {model}, "interaction_raised": {model}, "crew_started": {model},
		"turn_ended": {host}, "status_changed": {host},
		// A question's result is the human's answer.
		"tool_finished": {human, host},
		"turn_started":  {human, host}, "goal_changed": {human, model},
	} {
		if !slices.Equal(causes[kind], want) {
			t.Errorf("%s was caused by %v, want %v", kind, causes[kind], want)
		}
	}
}
