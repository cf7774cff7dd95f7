package state

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/internal/usage"
)

func (s State) startTurn(e Entry, started *reinsv1.TurnStarted) {
	c, root := s.Conversation, &internalv1.Agent{Grant: e.Host.GetGrant()}
	s.dequeue(started.Input)
	s.Turn = &internalv1.TurnState{
		Id: e.TurnId, Started: started, StartedAt: e.Time, FirstSeq: e.Seq, Clock: e.Time,
		Agents: map[string]*internalv1.Agent{Root: root}, Tally: &internalv1.Tally{},
		OnGoal: goal.Runnable(c.Goal), KnowsGoal: goal.Open(c.Goal), GoalFirstRevision: c.GoalFirstRevision,
	}
	if s.InCommand() {
		root.Calls, s.Turn.OnGoal = []*internalv1.Call{{Call: e.Host.GetCall()}}, false
	}
	c.OnGoal = s.Turn.OnGoal
	if !s.asksForReply() {
		return
	}
	root.Brief = e.Host.GetRequest() + started.Input.GetText()
	c.ContractChanged = false
	if due := e.Host.GetInstructions(); due != nil {
		c.Thread.Instructions = due
	}
	if started.UsedPick {
		c.PickedStyle = reinsv1.Mode_MODE_UNSPECIFIED
	}
	if s.InRound() {
		c.Goal = goal.Spend(c.Goal, 1, nil, 0)
	}
	s.tell(Root, e.Host.GetModelText()+started.Input.GetText(), slices.Concat(c.GoalParts, started.Input.GetParts())...)
	c.GoalParts = nil
}

// asksForReply is false of a client's command and of a compaction, which put nothing to the model that it answers.
func (s State) asksForReply() bool {
	return !s.InCommand() && s.Turn.Started.Origin != reinsv1.TurnOrigin_TURN_ORIGIN_COMPACTION
}

func (s State) endTurn(e Entry, ended *reinsv1.TurnEnded) {
	// A stop has charged the time up to it, and a later owner may be the one to end the turn.
	if s.Turn.Stopping == nil && ended.StopReason != reinsv1.StopReason_STOP_REASON_INTERRUPTED {
		s.charge(e, nil)
	}
	turn, c, record := s.Turn, s.Conversation, s.turnSoFar()
	record.StopReason, record.Detail, record.FinalText, record.Facts = ended.StopReason, ended.Detail, ended.FinalText, ended.Facts
	record.EndedAt, record.Duration, record.LastSeq, record.Outcome = e.Time, ended.Duration, e.Seq, outcomeOf(ended.StopReason)
	if report := e.Host.GetModelText(); s.InCommand() && report != "" {
		s.tell(Root, report)
	}
	if s.asksForReply() {
		c.FinalText = ended.FinalText
	}
	if turn.RaisedPlan {
		record.Outcome = s.outcomeOfPlan(turn.OnGoal)
	}
	if turn.OnGoal {
		c.Goal, c.GoalTurn = goal.EndTurn(c.Goal, s.InRound(), progressOf(turn)), record
	}
	c.LastTurnId, c.ActiveAt = record.Id, e.Time
	s.Turn, c.LastTurn, s.LastOutcome = nil, record, record.Outcome
	s.dropGrants((*reinsv1.HumanGrant).GetOnce)
	if turn.LeavePlanPhase {
		s.changeLive(func(live *internalv1.LiveControls) { live.PlanPhase = false })
	}
}

func progressOf(turn *internalv1.TurnState) goal.Progress {
	switch {
	case !turn.NewResult:
		return goal.Stalled
	// Where the workspace cannot be surveyed, a file may have changed.
	case turn.NewCall || turn.Tally.FilesIncomplete,
		slices.ContainsFunc(slices.Collect(maps.Values(turn.Tally.Changes)), func(change *reinsv1.FileChange) bool { return !change.Ignored }):
		return goal.Advanced
	}
	return goal.Repeated
}

// turnSoFar is the running turn, without its facts.
func (s State) turnSoFar() *reinsv1.Turn {
	turn, root := s.Turn, s.Agent(Root)
	return &reinsv1.Turn{
		Id: turn.Id, Origin: turn.Started.Origin, Input: turn.Started.Input, Round: turn.Started.Round, SteeringInputIds: turn.SteeringInputIds,
		FinalText: root.FinalText, Usage: root.Usage, StartedAt: turn.StartedAt, Duration: turn.Elapsed, FirstSeq: turn.FirstSeq,
		CommandResult: turn.CommandResult,
	}
}

// RunningTurn returns the turn as it stands, or nil between turns.
func (s State) RunningTurn() *reinsv1.Turn {
	if s.Turn == nil {
		return nil
	}
	turn := s.turnSoFar()
	if turn.Facts = s.Facts(s.Turn.Tally); s.Pending() != nil {
		turn.Outcome = reinsv1.Outcome_OUTCOME_NEEDS_HUMAN
	}
	return turn
}

// charge adds a request's usage, and the time since the last charge, to
// everything that has a budget.
func (s State) charge(e Entry, used *reinsv1.Usage) {
	turn := s.Turn
	elapsed := max(e.Time.AsTime().Sub(turn.Clock.AsTime()), 0)
	turn.Clock, turn.Elapsed = e.Time, durationpb.New(turn.Elapsed.AsDuration()+elapsed)
	if turn.OnGoal {
		s.Conversation.Goal = goal.Spend(s.Goal(), 0, used, elapsed)
	}
	if used == nil {
		return
	}
	s.Usage = usage.Sum(s.Usage, used)
	for agent := range s.Lineage(e.AgentId) {
		agent.Usage = usage.Sum(agent.Usage, used)
	}
}

func (s State) chargeUnlessWaiting(e Entry) {
	if s.Turn != nil && s.Pending() == nil {
		s.charge(e, nil)
	}
}

// restartClock leaves the time since the last charge out of the turn's.
func (s State) restartClock(e Entry) {
	if s.Turn != nil {
		s.Turn.Clock = e.Time
	}
}

// discountOutage leaves that much of the time since the last charge out of the turn's.
func (s State) discountOutage(wait time.Duration) {
	if s.Turn != nil && wait > 0 {
		s.Turn.Clock = timestamppb.New(s.Turn.Clock.AsTime().Add(wait))
	}
}
