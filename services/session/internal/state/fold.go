package state

import (
	"errors"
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

// ErrUnknownKind is the error for an event that only a newer version can fold.
var ErrUnknownKind = errors.New("an event is of a kind that this version does not know")

// Apply folds in the next event, or changes nothing if it does not know its kind.
func (s State) Apply(e Entry) error {
	seq, handedOver := s.Seq, s.HandedOverAt
	s.Seq, s.HandedOverAt = e.Seq, nil
	switch kind := e.Kind.(type) {
	case *reinsv1.Event_SessionCreated:
		s.Origin, s.CreatedAt, s.Settings = kind.SessionCreated, e.Time, kind.SessionCreated.Settings
		s.Conversation.Title = s.Origin.Title
		s.CreatedBy, s.Conversation.ContractChanged = e.Actor, s.Settings.GetContract() != nil
		s.changeLive(func(live *internalv1.LiveControls) { live.Controls = kind.SessionCreated.Controls })
	case *reinsv1.Event_SessionForked:
		s.fork(e, kind.SessionForked)
	case *reinsv1.Event_SessionUpdated:
		if title := kind.SessionUpdated.Title; title != s.Origin.Title {
			s.Conversation.Title = title
		}
		s.Origin = proto.CloneOf(s.Origin)
		s.Origin.Title, s.Origin.Labels = kind.SessionUpdated.Title, kind.SessionUpdated.Labels
	case *reinsv1.Event_ConversationStarted:
		s.EarlierConversations = s.conversations(false)
		s.Conversation, s.LostJobs, s.UntoldJobs, s.Files.Untold = newConversation(), nil, nil, ""
		s.Settings = proto.CloneOf(s.Settings)
		s.Settings.Contract = nil
		s.clearModelChoices()
	case *reinsv1.Event_ConversationRestored:
		s.clearModelChoices()
	case *reinsv1.Event_StatusChanged:
		s.changeStatus(e, kind.StatusChanged.Status)
	case *reinsv1.Event_ControlsChanged:
		s.changeControls(e, kind.ControlsChanged)
	case *reinsv1.Event_SettingsChanged:
		s.Settings = kind.SettingsChanged.Settings
		if kind.SettingsChanged.Setting == SettingContract {
			s.Conversation.ContractChanged = true
		}
	case *reinsv1.Event_InputQueued:
		s.Queue = append(s.Queue, kind.InputQueued.Input)
	case *reinsv1.Event_InputDelivered:
		s.steer(e, kind.InputDelivered.Input)
	case *reinsv1.Event_InputReturned:
		s.returnInput(kind.InputReturned)
	case *reinsv1.Event_InteractionRaised:
		s.raise(e, kind.InteractionRaised)
	case *reinsv1.Event_InteractionClosed:
		s.closeInteraction(e, kind.InteractionClosed)
	case *reinsv1.Event_LedgerChanged:
		s.Thread(e.AgentId).Ledger = kind.LedgerChanged.Steps
	case *reinsv1.Event_StyleSelected:
		s.Conversation.PickedStyle = kind.StyleSelected.Style
	case *reinsv1.Event_PlanPhaseChanged:
		s.Turn.LeavePlanPhase = false
		s.changeLive(func(live *internalv1.LiveControls) { live.PlanPhase = kind.PlanPhaseChanged.Active })
	case *reinsv1.Event_GoalChanged:
		s.changeGoal(e, kind.GoalChanged)
	case *reinsv1.Event_WorkspaceSurveyed:
		s.survey(e, kind.WorkspaceSurveyed)
	case *reinsv1.Event_FilesRestored:
		s.Files.Untold += e.Host.GetModelText()
	case *reinsv1.Event_StopRequested:
		s.requestStop(e, kind.StopRequested)
	case *reinsv1.Event_HandedOver:
		s.HandedOverAt = e.Time
		s.chargeUnlessWaiting(e)
	case *reinsv1.Event_TakenOver:
		s.restartClock(e)
	case *reinsv1.Event_Notice:
		s.discountOutage(e.Host.GetOutage().AsDuration())
	case *reinsv1.Event_TurnStarted:
		s.startTurn(e, kind.TurnStarted)
	case *reinsv1.Event_TurnEnded:
		s.endTurn(e, kind.TurnEnded)
	case *reinsv1.Event_PromptChanged:
		s.changePrompt(e)
	case *reinsv1.Event_ModelReplied:
		s.reply(e, kind.ModelReplied)
	case *reinsv1.Event_ReplyDiscarded:
		s.charge(e, kind.ReplyDiscarded.Usage)
	case *reinsv1.Event_HostMessage:
		s.hostMessage(e, kind.HostMessage.Text)
	case *reinsv1.Event_InstructionsRead:
		s.readInstructions(e)
	case *reinsv1.Event_Compacted:
		s.compact(e, kind.Compacted)
	case *reinsv1.Event_ToolStarted:
		s.startCall(e, kind.ToolStarted.Call)
	case *reinsv1.Event_ToolFinished:
		s.finishCall(e, kind.ToolFinished)
	case *reinsv1.Event_CrewStarted:
		s.startCrew(e, kind.CrewStarted)
	case *reinsv1.Event_CrewEnded:
		delete(s.Turn.Agents, e.AgentId)
	default:
		s.Seq, s.HandedOverAt = seq, handedOver
		return ErrUnknownKind
	}
	s.takeTitle(e)
	return nil
}

func (s State) changeStatus(e Entry, status reinsv1.SessionStatus) {
	s.Status, s.Since, s.IdlePoint = status, e.Time, e.Seq
	if c := s.Conversation; status == Idle && (c.LastTurn != nil || c.OnGoal) {
		s.LastOutcome = s.outcome(c.LastTurn, c.OnGoal)
	}
}

func (s State) requestStop(e Entry, stop *reinsv1.StopRequested) {
	fence := &internalv1.Fence{CallsThrough: s.Seq, Cause: stop.Detail, JobsThrough: s.Fence.GetJobsThrough()}
	if s.Fence = fence; stop.Jobs {
		fence.JobsThrough = s.Seq
	}
	if s.Turn != nil && s.Turn.Stopping == nil && stop.StopReason != reinsv1.StopReason_STOP_REASON_UNSPECIFIED {
		s.Turn.Stopping = stop
		// An interrupted turn may be stopped long after its last sign of life.
		if stop.StopReason != reinsv1.StopReason_STOP_REASON_INTERRUPTED {
			s.chargeUnlessWaiting(e)
		}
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

func (s State) changeControls(e Entry, changed *reinsv1.ControlsChanged) {
	s.changeLive(func(live *internalv1.LiveControls) {
		if s.clearsGrants(e, changed) {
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
	s.Origin.Labels, s.Origin.CreatorId, s.Origin.Private, s.CreatedBy = forked.Labels, forked.CreatorId, forked.Private, e.Actor
	if forked.Workspace != "" {
		s.Origin.Workspace, s.Origin.WorkspacePath, s.Origin.RepositoryPath = forked.Workspace, forked.WorkspacePath, ""
		s.Files = &internalv1.Files{UnrecordedAt: max(s.Files.UnrecordedAt, s.Files.CursorSeq), Untold: s.Files.Untold}
	}
	if e.Host.GetSharesWorkspace() {
		s.Files.UnrecordedAt = e.Seq
	}
	if text := e.Host.GetModelText(); text != "" {
		s.tell(Root, text)
	}
	s.CreatedAt, s.ParentSessionId, s.EarlierConversations = e.Time, forked.ParentSessionId, nil
	s.Queue, s.Usage, s.Fence, s.HasCalled = nil, nil, nil, false
	s.RunningJobs, s.Jobs, s.LostJobs, s.UntoldJobs = 0, nil, nil, nil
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

func (s State) steer(e Entry, input *reinsv1.Input) {
	s.dequeue(input)
	s.Turn.SteeringInputIds = append(s.Turn.SteeringInputIds, input.GetId())
	text := e.Host.GetModelText() + input.GetText()
	s.tell(Root, text, input.GetParts()...)
	s.Agent(Root).Brief += "\n\n" + text
}

func (s State) returnInput(returned *reinsv1.InputReturned) {
	for _, input := range returned.Inputs {
		s.dequeue(input)
	}
	s.Returned = &reinsv1.Turn{StopReason: returned.Reason, Detail: returned.Detail, Outcome: outcomeOf(returned.Reason)}
	// A client that follows the session must not be shown the turn before as this input's result.
	if s.Turn == nil {
		s.Conversation.LastTurn = s.Returned
		s.Conversation.OnGoal = goal.Runnable(s.Goal())
	}
}

func (s State) raise(e Entry, raised *reinsv1.InteractionRaised) {
	if plan := raised.Interaction.GetPlan(); plan != nil {
		s.Conversation.Plan, s.PlanRevision = raised.Interaction, plan.Revision
		s.Turn.RaisedPlan = true
		return
	}
	s.charge(e, nil)
	put(&s.Turn.Questions, raised.Interaction.Id, &internalv1.Question{AgentId: e.AgentId, Interaction: raised.Interaction, Verdict: raised.Verdict})
}

func (s State) closeInteraction(e Entry, closed *reinsv1.InteractionClosed) {
	if plan := s.Conversation.Plan; plan.GetId() == closed.InteractionId {
		if closed.Answer.GetPlan().GetDecision() == reinsv1.PlanDecision_PLAN_DECISION_APPROVE {
			s.Conversation.ApprovedPlan = plan.GetPlan()
		}
		s.Conversation.Plan = nil
		return
	}
	delete(s.Turn.Questions, closed.InteractionId)
	s.restartClock(e)
	if len(closed.Grants) > 0 {
		s.HasGranted = true
		s.changeLive(func(live *internalv1.LiveControls) { live.HumanGrants = append(live.HumanGrants, closed.Grants...) })
	}
}

func (s State) changeGoal(e Entry, changed *reinsv1.GoalChanged) {
	c := s.Conversation
	reworded := changed.Change == GoalSet || changed.Goal.GetObjective() != c.Goal.GetObjective()
	c.Goal = changed.Goal
	s.GoalRevision = max(s.GoalRevision, changed.Goal.GetRevision())
	fresh, byModel := changed.Change == GoalSet || changed.Change == GoalCleared, e.Cause == reinsv1.Cause_CAUSE_MODEL
	if fresh {
		c.GoalCalls, c.GoalTally, c.GoalTurn = nil, &internalv1.Tally{}, nil
		c.GoalFirstRevision, c.GoalInputId, c.GoalParts = changed.Goal.GetRevision(), "", changed.Parts
	}
	if changed.Change == GoalResumed {
		c.GoalTurn = nil
	}
	c.OnGoal = goal.Runnable(c.Goal) || c.OnGoal && c.Goal != nil
	if s.Turn == nil {
		if goal.Runnable(c.Goal) {
			c.LastTurn = nil
		}
		return
	}
	if reworded {
		// A turn whose Goal was cleared may not make itself another.
		s.Turn.KnowsGoal = byModel || c.Goal == nil
	}
	if fresh {
		s.Turn.OnGoal = byModel
	}
	if fresh && byModel {
		c.GoalInputId = s.Turn.Started.Input.GetId()
	}
}
