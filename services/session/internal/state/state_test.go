package state

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/changelist"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/internal/names"
)

type events = []*reinsv1.Event

func apply(s State, e *reinsv1.Event) {
	e.Seq, e.Cause = s.Seq+1, CauseOf(e)
	if err := s.Apply(Entry{Event: e}); err != nil {
		panic(err)
	}
}

func fold(log events) State {
	s := New()
	apply(s, &reinsv1.Event{Kind: &reinsv1.Event_SessionCreated{SessionCreated: &reinsv1.SessionCreated{}}})
	for _, e := range log {
		apply(s, e)
	}
	apply(s, &reinsv1.Event{Kind: &reinsv1.Event_StatusChanged{StatusChanged: &reinsv1.StatusChanged{Status: s.DueStatus()}}})
	return s
}

func started() *reinsv1.Event {
	return &reinsv1.Event{Kind: &reinsv1.Event_TurnStarted{TurnStarted: &reinsv1.TurnStarted{}}}
}

func ended(reason reinsv1.StopReason) *reinsv1.Event {
	return &reinsv1.Event{Kind: &reinsv1.Event_TurnEnded{TurnEnded: &reinsv1.TurnEnded{StopReason: reason}}}
}

func goalIs(change string, phase reinsv1.GoalPhase, reason string) *reinsv1.Event {
	g := &reinsv1.Goal{Objective: "work", Phase: phase, Armed: phase == goal.Active && reason == "", Reason: reason}
	return &reinsv1.Event{Kind: &reinsv1.Event_GoalChanged{GoalChanged: &reinsv1.GoalChanged{Goal: g, Change: change}}}
}

func raised(interaction *reinsv1.Interaction) *reinsv1.Event {
	return &reinsv1.Event{Kind: &reinsv1.Event_InteractionRaised{InteractionRaised: &reinsv1.InteractionRaised{Interaction: interaction}}}
}

func TestTheOutcomeIsThatOfTheLatestWork(t *testing.T) {
	var (
		done, failed = ended(reinsv1.StopReason_STOP_REASON_COMPLETED), ended(reinsv1.StopReason_STOP_REASON_FAILED)
		cancelled    = ended(reinsv1.StopReason_STOP_REASON_CANCELLED)
		set          = goalIs(GoalSet, goal.Active, "")
		declared     = goalIs(GoalCompleted, goal.Completed, "")
		blocked      = goalIs(GoalBlocked, goal.Blocked, goal.MaxRounds)
		plan         = raised(&reinsv1.Interaction{Kind: &reinsv1.Interaction_Plan{Plan: &reinsv1.PlanRevision{}}})
		question     = raised(&reinsv1.Interaction{Kind: &reinsv1.Interaction_Question{Question: &reinsv1.Question{}}})
		neverRan     = &reinsv1.Event{Kind: &reinsv1.Event_InputReturned{InputReturned: &reinsv1.InputReturned{Reason: reinsv1.StopReason_STOP_REASON_FAILED}}}
	)
	for _, tc := range []struct {
		name string
		log  events
		want string
	}{
		{"a turn ends", events{started(), done}, "completed"},
		{"a turn fails", events{started(), failed}, "failed"},
		{"a turn is cancelled", events{started(), cancelled}, "cancelled"},
		{"a question waits", events{started(), question}, "needs-human"},
		{"a plan waits", events{started(), plan, done}, "plan-ready"},
		{"a plan holds a Goal", events{set, started(), plan, done}, "needs-human"},
		{"a Goal is blocked", events{set, started(), done, blocked}, "goal-stopped"},
		{"a turn follows a blocked Goal", events{set, blocked, started(), done}, "completed"},
		{"a Goal is cancelled between rounds", events{set, started(), done, goalIs(GoalPaused, goal.Paused, goal.Cancelled)}, "cancelled"},
		{"a Goal follows a cancelled turn", events{started(), cancelled, set, blocked}, "goal-stopped"},
		{"a round cannot start", events{set, goalIs(GoalDisarmed, goal.Active, goal.TurnFailed)}, "failed"},
		{"the reply after the declaration fails", events{set, started(), declared, failed}, "completed"},
		{"input never runs after a turn", events{started(), done, neverRan}, "failed"},
		{"input never runs after a complete Goal", events{set, started(), declared, done, neverRan}, "failed"},
	} {
		if got := names.Of(new(Follower).Result(fold(tc.log)).Outcome); got != tc.want {
			t.Errorf("%s: the outcome is %s, want %s", tc.name, got, tc.want)
		}
	}
}

func TestATallySaysWhenItListsTooFewFiles(t *testing.T) {
	tally := &internalv1.Tally{}
	for i := range changelist.Most + 1 {
		addChanges(tally, []*reinsv1.FileChange{{Path: fmt.Sprint(i), Kind: changelist.Created}})
		if tally.FilesIncomplete != (i == changelist.Most) {
			t.Fatalf("after %d files, incomplete = %t", i+1, tally.FilesIncomplete)
		}
	}
}

func TestManyPassesCrowdNoFailureOutOfTheFacts(t *testing.T) {
	checks := []*reinsv1.Check{{Command: "bad", Status: reinsv1.CheckStatus_CHECK_STATUS_FAILED}}
	for i := range maxChecks {
		checks = addChecks(checks, &reinsv1.Check{Command: fmt.Sprint(i), Status: reinsv1.CheckStatus_CHECK_STATUS_PASSED})
	}
	if len(checks) != maxChecks || checks[0].Command != "bad" || checks[1].Command != "1" {
		t.Errorf("%d checks, which start with %v", len(checks), checks[:2])
	}
}

func TestAGoalIsNotChargedForTheTimeThatItsServerWasDown(t *testing.T) {
	for _, status := range []reinsv1.CallStatus{
		reinsv1.CallStatus_CALL_STATUS_UNKNOWN, reinsv1.CallStatus_CALL_STATUS_NOT_STARTED, reinsv1.CallStatus_CALL_STATUS_INTERRUPTED,
	} {
		reply := &reinsv1.ModelReplied{Reply: &reinsv1.Reply{Calls: []*reinsv1.ToolCall{{Name: "crew"}}}}
		log := events{
			goalIs(GoalSet, goal.Active, ""), started(),
			{Kind: &reinsv1.Event_ModelReplied{ModelReplied: reply}},
			{Kind: &reinsv1.Event_ToolFinished{ToolFinished: &reinsv1.ToolFinished{Result: &reinsv1.ToolResult{Status: status}}}},
			ended(reinsv1.StopReason_STOP_REASON_INTERRUPTED),
		}
		for i, seconds := range []int64{0, 0, 1, 3600, 3600} {
			log[i].Time = &timestamppb.Timestamp{Seconds: seconds}
		}
		if spent := fold(log).Goal().Spent.Time.AsDuration(); spent != time.Second {
			t.Errorf("with a call that ends as %v, the Goal has spent %v", status, spent)
		}
	}
}

func TestFactsWithTheLongestPathsFitInOneMessage(t *testing.T) {
	tally := &internalv1.Tally{}
	for i := range changelist.Most {
		addChanges(tally, []*reinsv1.FileChange{{Path: fmt.Sprintf("%04000d", i), Kind: changelist.Created}})
	}
	if facts := New().Facts(tally); proto.Size(facts) > 1<<20 || !facts.FilesIncomplete {
		t.Errorf("the facts take %d bytes, and incomplete = %t", proto.Size(facts), facts.FilesIncomplete)
	}
}

func TestAnEarlierReportOfACheckNeverReplacesALaterOne(t *testing.T) {
	for _, tc := range []struct {
		name          string
		first, second *reinsv1.Check
		replaces      bool
	}{
		{"in order", &reinsv1.Check{Series: 7, Serial: 1}, &reinsv1.Check{Series: 7, Serial: 2}, true},
		{"out of order", &reinsv1.Check{Series: 7, Serial: 2}, &reinsv1.Check{Series: 7, Serial: 1}, false},
		{"an earlier run, by another crew", &reinsv1.Check{CallId: "b", Series: 7, Serial: 2}, &reinsv1.Check{CallId: "a", Series: 7, Serial: 1}, false},
		{"after a restart of dispatch", &reinsv1.Check{Series: 7, Serial: 2}, &reinsv1.Check{Series: 3, Serial: 1}, true},
		{"in a log without serials", &reinsv1.Check{}, &reinsv1.Check{}, true},
	} {
		if got := addChecks(nil, tc.first, tc.second); len(got) != 1 || (got[0] == tc.second) != tc.replaces {
			t.Errorf("%s: the checks are %v", tc.name, got)
		}
	}
}
