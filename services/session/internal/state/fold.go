package state

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/goal"
)

// The controls and settings that events name.
const (
	ControlMode         = "mode"
	ControlPermission   = "permission"
	ControlPosture      = "posture"
	ControlPlanGate     = "plan_gate"
	ControlProhibitions = "prohibitions"

	SettingBackend     = "backend"
	SettingPersona     = "persona"
	SettingContract    = "contract"
	SettingClientTools = "client_tools"
)

// The changes that a GoalChanged event names.
const (
	GoalSet       = "set"
	GoalEdited    = "edited"
	GoalPaused    = "paused"
	GoalResumed   = "resumed"
	GoalCleared   = "cleared"
	GoalDisarmed  = "disarmed"
	GoalBlocked   = "blocked"
	GoalCompleted = "completed"
)

// Apply folds in the next event.
func (s State) Apply(e Entry) {
	s.Seq = e.Seq
	switch kind := e.Kind.(type) {
	case *reinsv1.Event_SessionCreated:
		s.Origin, s.CreatedAt, s.Settings = kind.SessionCreated, e.Time, kind.SessionCreated.Settings
		s.Conversation.ContractChanged = s.Settings.GetContract() != nil
		s.changeLive(func(live *internalv1.LiveControls) { live.Controls = kind.SessionCreated.Controls })
	case *reinsv1.Event_SessionForked:
		s.fork(e, kind.SessionForked)
	case *reinsv1.Event_ConversationStarted:
		s.Conversation = newConversation()
		s.Settings = proto.CloneOf(s.Settings)
		s.Settings.Contract = nil
		s.clearModelChoices()
	case *reinsv1.Event_ConversationRestored:
		s.clearModelChoices()
	case *reinsv1.Event_StatusChanged:
		s.Status, s.Since, s.IdlePoint = kind.StatusChanged.Status, e.Time, e.Seq
	case *reinsv1.Event_ControlsChanged:
		s.changeControls(kind.ControlsChanged)
	case *reinsv1.Event_SettingsChanged:
		s.Settings = kind.SettingsChanged.Settings
		if kind.SettingsChanged.Setting == SettingContract {
			s.Conversation.ContractChanged = true
		}
	case *reinsv1.Event_InputQueued:
		s.Queue = append(s.Queue, kind.InputQueued.Input)
	case *reinsv1.Event_InputDelivered:
		s.dequeue(kind.InputDelivered.Input)
		text := e.Host.GetModelText() + kind.InputDelivered.Input.GetText()
		s.tell(text)
		s.Frame().Brief += "\n\n" + text
	case *reinsv1.Event_InputReturned:
		s.returnInput(kind.InputReturned)
	case *reinsv1.Event_InteractionRaised:
		s.raise(e, kind.InteractionRaised)
	case *reinsv1.Event_InteractionClosed:
		s.closeInteraction(e, kind.InteractionClosed)
	case *reinsv1.Event_LedgerChanged:
		s.Thread().Ledger = kind.LedgerChanged.Steps
	case *reinsv1.Event_StyleSelected:
		s.Conversation.PickedStyle = kind.StyleSelected.Style
	case *reinsv1.Event_PlanPhaseChanged:
		s.Turn.LeavePlanPhase = false
		s.changeLive(func(live *internalv1.LiveControls) { live.PlanPhase = kind.PlanPhaseChanged.Active })
	case *reinsv1.Event_GoalChanged:
		s.changeGoal(e, kind.GoalChanged)
	case *reinsv1.Event_WorkspaceSurveyed:
		s.survey(kind.WorkspaceSurveyed)
	default:
		s.applyToTurn(e)
	}
}

// changeLive replaces the live controls, because calls in flight still read the old ones.
func (s State) changeLive(change func(*internalv1.LiveControls)) {
	next := proto.CloneOf(s.Live)
	next.Version = s.Seq
	change(next)
	s.Live = next
}

func (s State) dropGrants(drop func(*reinsv1.HumanGrant) bool) {
	if slices.ContainsFunc(s.Live.HumanGrants, drop) {
		s.changeLive(func(live *internalv1.LiveControls) { live.HumanGrants = slices.DeleteFunc(live.HumanGrants, drop) })
	}
}

// clearModelChoices forgets the model's pick and plan phase. Ending the phase
// widens, so a running turn keeps it to its end.
func (s State) clearModelChoices() {
	s.Conversation.PickedStyle = reinsv1.Mode_MODE_UNSPECIFIED
	if s.Turn != nil {
		s.Turn.LeavePlanPhase = true
		return
	}
	s.changeLive(func(live *internalv1.LiveControls) { live.PlanPhase = false })
}

func (s State) changeControls(changed *reinsv1.ControlsChanged) {
	s.changeLive(func(live *internalv1.LiveControls) {
		if changed.Controls.GetPermission() < live.Controls.GetPermission() {
			live.HumanGrants = nil
		}
		live.Controls = changed.Controls
	})
	if changed.Control == ControlMode {
		s.clearModelChoices()
	}
}

func (s State) fork(e Entry, forked *reinsv1.SessionForked) {
	s.Origin = proto.CloneOf(s.Origin)
	s.Origin.Labels = forked.Labels
	s.CreatedAt, s.ParentSessionId = e.Time, forked.ParentSessionId
	s.Queue, s.Usage, s.RunningJobs = nil, nil, 0
	s.Status = reinsv1.SessionStatus_SESSION_STATUS_UNSPECIFIED
	s.Live = &internalv1.LiveControls{Controls: forked.Controls}
	s.clearModelChoices()
	if !forked.Controls.GetPlanGateClosed() {
		s.Conversation.Plan = nil
	}
}

func (s State) dequeue(input *reinsv1.Input) {
	s.Queue = slices.DeleteFunc(s.Queue, func(queued *reinsv1.Input) bool { return queued.Id == input.GetId() })
}

func (s State) returnInput(returned *reinsv1.InputReturned) {
	for _, input := range returned.Inputs {
		s.dequeue(input)
	}
	// A client that follows this input must not be shown the turn before it as its result.
	if s.Turn == nil {
		s.Conversation.LastTurn = &reinsv1.TurnEnded{StopReason: returned.Reason, Detail: returned.Detail}
		s.Conversation.OnGoal = goal.Runnable(s.Goal())
	}
}

func (s State) raise(e Entry, raised *reinsv1.InteractionRaised) {
	if plan := raised.Interaction.GetPlan(); plan != nil {
		s.Conversation.Plan, s.PlanRevision = raised.Interaction, plan.Revision
		return
	}
	s.charge(e, nil)
	s.Turn.Pending, s.Turn.PendingVerdict = raised.Interaction, raised.Verdict
}

func (s State) closeInteraction(e Entry, closed *reinsv1.InteractionClosed) {
	if plan := s.Conversation.Plan; plan.GetId() == closed.InteractionId {
		if closed.Answer.GetPlan().GetDecision() == reinsv1.PlanDecision_PLAN_DECISION_APPROVE {
			s.Conversation.ApprovedPlan = plan.GetPlan()
		}
		s.Conversation.Plan = nil
		return
	}
	// Restarting the clock leaves the wait out of the turn's time.
	s.Turn.Pending, s.Turn.PendingVerdict, s.Turn.Clock = nil, nil, e.Time
	if len(closed.Grants) > 0 {
		s.changeLive(func(live *internalv1.LiveControls) { live.HumanGrants = append(live.HumanGrants, closed.Grants...) })
	}
}

func (s State) changeGoal(e Entry, changed *reinsv1.GoalChanged) {
	c := s.Conversation
	reworded := changed.Change == GoalSet || changed.Goal.GetObjective() != c.Goal.GetObjective()
	c.Goal = changed.Goal
	s.GoalRevision = max(s.GoalRevision, changed.Goal.GetRevision())
	fresh := changed.Change == GoalSet || changed.Change == GoalCleared
	if fresh {
		c.GoalCalls, c.GoalTally = nil, &internalv1.Tally{}
	}
	c.OnGoal = goal.Runnable(c.Goal) || c.OnGoal && c.Goal != nil
	if s.Turn == nil {
		if goal.Runnable(c.Goal) {
			c.LastTurn = nil
		}
		return
	}
	byModel := e.Actor == ""
	if reworded {
		// A turn whose Goal was cleared may not make itself another.
		s.Turn.KnowsGoal = byModel || c.Goal == nil
	}
	if fresh {
		s.Turn.OnGoal = byModel
	}
}
