package state

import (
	"cmp"
	"slices"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/goal"
)

// A Follower picks out, among all that a session does, the work that one request
// asked for: an input's turn, or a Goal. An input in whose turn the model sets a
// Goal has asked for that too. The zero Follower follows the whole session.
//
// It must see the state after every commit, since the state remembers only the
// latest work.
type Follower struct {
	InputID string
	// GoalRevision is any revision that the Goal has had.
	GoalRevision uint64
}

// ownsGoal reports whether the session's present Goal is the one that is followed.
func (f *Follower) ownsGoal(s State) bool {
	c := s.Conversation
	if f.InputID != "" && f.InputID == c.GoalInputId {
		f.GoalRevision = c.GoalFirstRevision
	}
	return c.Goal != nil && c.GoalFirstRevision <= f.GoalRevision && f.GoalRevision <= c.Goal.Revision
}

func (f *Follower) ownsTurn(input *reinsv1.Input, steering []string) bool {
	return f.InputID != "" && (input.GetId() == f.InputID || slices.Contains(steering, f.InputID))
}

func (f *Follower) inOwnTurn(s State) bool {
	return f.ownsTurn(s.Turn.GetStarted().GetInput(), s.Turn.GetSteeringInputIds())
}

func (f *Follower) ownsLastTurn(s State) bool {
	last := s.Conversation.LastTurn
	return f.ownsTurn(last.GetInput(), last.GetSteeringInputIds())
}

// TurnOwners returns the ids of the inputs whose work the running turn is: its own,
// the steering that it has taken in, and the one whose turn set the Goal that it works on.
func (s State) TurnOwners() (ids []string) {
	if id := s.Turn.GetStarted().GetInput().GetId(); id != "" {
		ids = append(ids, id)
	}
	if id := s.Conversation.GoalInputId; id != "" && s.Turn.GetOnGoal() {
		ids = append(ids, id)
	}
	return append(ids, s.Turn.GetSteeringInputIds()...)
}

// Unfinished reports whether the work is queued, runs or waits.
func (f *Follower) Unfinished(s State) bool {
	ownsGoal, c := f.ownsGoal(s), s.Conversation
	switch {
	case f.inOwnTurn(s), slices.ContainsFunc(s.Queue, func(input *reinsv1.Input) bool { return f.ownsTurn(input, nil) }):
		return true
	case ownsGoal:
		return goal.Runnable(c.Goal) || s.Turn.GetOnGoal()
	}
	// A Goal that was cleared or replaced may still have a round to end.
	return s.InRound() && s.Turn.GoalFirstRevision <= f.GoalRevision && f.GoalRevision <= s.GoalRevision &&
		(c.Goal == nil || f.GoalRevision < c.GoalFirstRevision)
}

// Current reports whether the state alone tells how the work stands. If not, the
// session has moved on to other work, and the log must be folded up to this one's end.
func (f *Follower) Current(s State) bool {
	return *f == Follower{} || f.Unfinished(s) || !s.Busy() && (f.ownsLastTurn(s) || f.ownsGoal(s) && s.Conversation.OnGoal)
}

// Result returns the work's result, or nil while it goes on with no need of a human.
func (f *Follower) Result(s State) *reinsv1.Result {
	c, unfinished := s.Conversation, f.Unfinished(s)
	switch {
	case *f == Follower{} && s.Settled():
		return s.result(cmp.Or(s.RunningTurn(), c.LastTurn), c.OnGoal)
	// A plan that waits does not hold up a command that was queued.
	case *f == Follower{}, unfinished && (s.Status != Waiting || s.Turn == nil && len(s.Queue) > 0):
		return nil
	case f.ownsGoal(s) && s.Turn.GetOnGoal():
		return s.result(s.RunningTurn(), true)
	case f.ownsGoal(s):
		return s.result(c.GoalTurn, true)
	case f.inOwnTurn(s):
		return s.result(s.RunningTurn(), false)
	case unfinished:
		// It is queued behind another's turn, which waits.
		return s.result(nil, false)
	case f.ownsLastTurn(s):
		return s.resultOfEnded(c.LastTurn)
	case f.GoalRevision != 0:
		return s.resultOfDroppedGoal()
	}
	return s.resultOfEnded(s.Returned)
}

// result reports a turn, which may be nil, and with onGoal the Goal that it worked on.
func (s State) result(turn *reinsv1.Turn, onGoal bool) *reinsv1.Result {
	result := &reinsv1.Result{
		Outcome: s.outcome(turn, onGoal), Goal: s.Goal(), Pending: s.Pending(), Usage: s.Usage, Cursor: s.Seq,
		TurnId: turn.GetId(), StopReason: turn.GetStopReason(), Detail: turn.GetDetail(), FinalText: turn.GetFinalText(),
		CommandResult: turn.GetCommandResult(),
	}
	if onGoal {
		result.Facts = s.Facts(s.Conversation.GoalTally)
		return result
	}
	// Its checks may have gone stale since the turn ended.
	facts, own := s.Facts(nil), turn.GetFacts()
	facts.FilesChanged, facts.FilesIncomplete, facts.Calls = own.GetFilesChanged(), own.GetFilesIncomplete(), own.GetCalls()
	result.Facts = facts
	return result
}

// resultOfEnded leaves out whatever waits now, unless that is the turn's own plan,
// or one that a client's command has left waiting.
func (s State) resultOfEnded(turn *reinsv1.Turn) *reinsv1.Result {
	result := s.result(turn, false)
	result.Outcome = turn.GetOutcome()
	if turn.GetCommandResult() == nil && result.Outcome != reinsv1.Outcome_OUTCOME_PLAN_READY && result.Outcome != reinsv1.Outcome_OUTCOME_NEEDS_HUMAN {
		result.Pending = nil
	}
	return result
}

func (s State) resultOfDroppedGoal() *reinsv1.Result {
	dropped := &reinsv1.Turn{
		Outcome: reinsv1.Outcome_OUTCOME_CANCELLED, StopReason: reinsv1.StopReason_STOP_REASON_CANCELLED, Detail: "the Goal was cleared or replaced",
	}
	if last := s.Conversation.LastTurn; last.GetRound() != 0 {
		dropped.Id, dropped.Facts = last.Id, last.Facts
	}
	result := s.resultOfEnded(dropped)
	result.Goal = nil
	return result
}

func outcomeOf(stop reinsv1.StopReason) reinsv1.Outcome {
	switch stop {
	case reinsv1.StopReason_STOP_REASON_COMPLETED, reinsv1.StopReason_STOP_REASON_UNSPECIFIED:
		return reinsv1.Outcome_OUTCOME_COMPLETED
	case reinsv1.StopReason_STOP_REASON_CANCELLED:
		return reinsv1.Outcome_OUTCOME_CANCELLED
	}
	return reinsv1.Outcome_OUTCOME_FAILED
}

// outcomeOfPlan tells a plan that was all there was to do from one that holds a Goal.
func (s State) outcomeOfPlan(onGoal bool) reinsv1.Outcome {
	if onGoal && goal.Open(s.Goal()) {
		return reinsv1.Outcome_OUTCOME_NEEDS_HUMAN
	}
	return reinsv1.Outcome_OUTCOME_PLAN_READY
}

func (s State) outcome(last *reinsv1.Turn, onGoal bool) reinsv1.Outcome {
	g, ofTurn := s.Goal(), outcomeOf(last.GetStopReason())
	unfinished := onGoal && goal.Open(g)
	switch {
	case s.Pending().GetPlan() != nil:
		return s.outcomeOfPlan(onGoal)
	case s.Pending() != nil:
		return reinsv1.Outcome_OUTCOME_NEEDS_HUMAN
	case ofTurn == reinsv1.Outcome_OUTCOME_CANCELLED, unfinished && g.Reason == goal.Cancelled:
		return reinsv1.Outcome_OUTCOME_CANCELLED
	case unfinished && g.Phase != goal.Active:
		return reinsv1.Outcome_OUTCOME_GOAL_STOPPED
	case unfinished && g.Reason == goal.TurnFailed:
		return reinsv1.Outcome_OUTCOME_FAILED
	case onGoal && !unfinished:
		// The declaration is committed, even if the closing reply never came.
		return reinsv1.Outcome_OUTCOME_COMPLETED
	case unfinished && ofTurn == reinsv1.Outcome_OUTCOME_COMPLETED:
		return reinsv1.Outcome_OUTCOME_GOAL_STOPPED
	}
	return ofTurn
}
