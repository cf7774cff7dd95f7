package engine

import (
	"cmp"
	"context"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/internal/toolspec"
	"github.com/reins/reins/services/session/internal/prompt"
	"github.com/reins/reins/services/session/internal/state"
)

// Answer closes the interaction that waits, and lets the work go on.
func (e *Engine) Answer(ctx context.Context, call Call, id string, answer *reinsv1.Answer) (*reinsv1.Session, error) {
	return e.mutate(ctx, call, func(s *session) error {
		// A plan outlasts a client's command and a compaction, though it is not shown while they run.
		shown := s.st.Pending()
		pending := cmp.Or(shown, s.st.Conversation.Plan)
		switch {
		case e.draining.Load():
			return errStopping()
		case pending == nil:
			return fault.New(fault.NotPending, "nothing in this session waits for an answer; %q is unknown, withdrawn or already answered", id)
		case pending.Id != id:
			return fault.New(fault.NotPending, "%q is unknown, withdrawn or already answered; the interaction that waits is %s", id, pending.Id)
		case shown == nil:
			return fault.New(fault.SessionBusy, "the plan still waits, but a client's command or a compaction is running; answer again when that turn has ended")
		}
		if err := e.limit(call.Tenant).Size("the answer", answer.GetText()+answer.GetPlan().GetFeedback()+answer.GetClientTool().GetOutput()); err != nil {
			return err
		}
		if pending.GetPlan() != nil {
			return s.answerPlan(ctx, pending, answer)
		}
		result, grants, err := resultOf(pending, answer)
		if err != nil {
			return err
		}
		if pending.GetClientTool() != nil {
			result = s.clip(result)
		}
		s.closeQuestion(answer, grants, result)
		return nil
	})
}

// resultOf turns an answer into the result of the call that waited for it.
func resultOf(pending *reinsv1.Interaction, answer *reinsv1.Answer) (*reinsv1.ToolResult, []*reinsv1.HumanGrant, error) {
	switch kind := pending.Kind.(type) {
	case *reinsv1.Interaction_Question:
		if strings.TrimSpace(answer.GetText()) == "" {
			return nil, nil, fault.New(fault.InvalidArgument, "a question takes answer.text")
		}
		return toolspec.OK("The user answered: " + answer.GetText()), nil, nil
	case *reinsv1.Interaction_Permission:
		return resultOfPermission(kind.Permission, answer.GetPermission())
	}
	switch returned := answer.GetClientTool(); {
	case returned == nil:
		return nil, nil, fault.New(fault.InvalidArgument, "a client tool call takes answer.client_tool")
	case returned.IsError:
		return toolspec.Result(reinsv1.CallStatus_CALL_STATUS_FAILED, returned.Output), nil, nil
	default:
		return toolspec.OK(returned.Output), nil, nil
	}
}

func resultOfPermission(request *reinsv1.PermissionRequest, answer reinsv1.PermissionAnswer) (*reinsv1.ToolResult, []*reinsv1.HumanGrant, error) {
	text := "The user allowed it for the rest of the session."
	switch answer {
	case reinsv1.PermissionAnswer_PERMISSION_ANSWER_DENY:
		return toolspec.Result(reinsv1.CallStatus_CALL_STATUS_DENIED, "The user said no. Do without it, or say what you cannot do."), nil, nil
	case reinsv1.PermissionAnswer_PERMISSION_ANSWER_ONCE:
		text = "The user allowed it for one call."
	case reinsv1.PermissionAnswer_PERMISSION_ANSWER_SESSION:
	default:
		return nil, nil, fault.New(fault.InvalidArgument, "a permission request takes answer.permission: deny, once or session")
	}
	grants := make([]*reinsv1.HumanGrant, len(request.Actions))
	for i, action := range request.Actions {
		grants[i] = &reinsv1.HumanGrant{Id: newID("grant"), Action: action, Once: answer == reinsv1.PermissionAnswer_PERMISSION_ANSWER_ONCE}
	}
	return toolspec.OK(text), grants, nil
}

// answerPlan is the Plan gate's state machine. No answer touches the mode or the level.
func (s *session) answerPlan(ctx context.Context, pending *reinsv1.Interaction, answer *reinsv1.Answer) error {
	plan, revision := answer.GetPlan(), pending.GetPlan().Revision
	if plan.GetRevision() == 0 {
		return fault.New(fault.InvalidArgument, "a plan takes answer.plan, with its revision, which is %d, and a decision", revision)
	}
	if plan.Revision != revision {
		return fault.New(fault.NotPending, "the answer is for revision %d, but revision %d is the one that waits; read it and answer again", plan.Revision, revision)
	}
	feedback := &reinsv1.Input{Id: newID("in"), Text: plan.Feedback}
	switch plan.Decision {
	case reinsv1.PlanDecision_PLAN_DECISION_APPROVE:
		return s.startTurn(ctx, opening{
			origin: reinsv1.TurnOrigin_TURN_ORIGIN_PLAN_APPROVED, request: prompt.Approved(plan), input: feedback,
			before: func() {
				s.closeInteraction(state.Root, pending, answer, nil)
				controls := proto.CloneOf(s.st.Controls())
				controls.PlanGateClosed = false
				s.changeControls(&reinsv1.ControlsChanged{Controls: controls, Control: state.ControlPlanGate})
			},
		})
	case reinsv1.PlanDecision_PLAN_DECISION_REVISE:
		if err := s.limit().Text("feedback", plan.Feedback); err != nil {
			return err
		}
		return s.startInput(ctx, feedback)
	case reinsv1.PlanDecision_PLAN_DECISION_REJECT:
		s.closeInteraction(state.Root, pending, answer, nil)
		s.haltGoal(state.GoalPaused, goal.Pause, goal.PlanRejected)
		return nil
	default:
		return fault.New(fault.InvalidArgument, "answer.plan.decision must be approve, revise or reject")
	}
}

func (s *session) raise(agent string, interaction *reinsv1.Interaction, verdict *reinsv1.Verdict) {
	interaction.Id, interaction.RaisedAt = newID("ask"), timestamppb.Now()
	raised := &reinsv1.InteractionRaised{Interaction: interaction, Verdict: verdict}
	s.emit(&reinsv1.Event{AgentId: agent, Kind: &reinsv1.Event_InteractionRaised{InteractionRaised: raised}})
}

// withdrawPlan closes the plan that waits, if one does, without an answer.
func (s *session) withdrawPlan() {
	if plan := s.st.Conversation.Plan; plan != nil {
		s.closeInteraction(state.Root, plan, nil, nil)
	}
}

// withdrawQuestion does so for what a call waits for.
func (s *session) withdrawQuestion(why *stop) {
	if s.st.Question() != nil {
		s.closeQuestion(nil, nil, toolspec.Result(reinsv1.CallStatus_CALL_STATUS_INTERRUPTED, "No answer came: "+why.detail+"."))
	}
}

// closeQuestion also gives the call that waited its result.
func (s *session) closeQuestion(answer *reinsv1.Answer, grants []*reinsv1.HumanGrant, result *reinsv1.ToolResult) {
	q := s.st.Question()
	s.closeInteraction(q.AgentId, q.Interaction, answer, grants)
	s.finishCall(q.AgentId, s.st.Call(q.AgentId, q.Interaction.CallId).Call, result, q.Verdict)
}

func (s *session) closeInteraction(agent string, interaction *reinsv1.Interaction, answer *reinsv1.Answer, grants []*reinsv1.HumanGrant) {
	closed := &reinsv1.InteractionClosed{InteractionId: interaction.Id, Answer: answer, Grants: grants}
	s.emit(&reinsv1.Event{AgentId: agent, Kind: &reinsv1.Event_InteractionClosed{InteractionClosed: closed}})
}
