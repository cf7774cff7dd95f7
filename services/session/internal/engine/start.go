package engine

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/session/internal/prompt"
)

// opening is what a turn starts from.
type opening struct {
	origin reinsv1.TurnOrigin
	// request is the host's words, which come before the input's.
	request string
	input   *reinsv1.Input
	round   uint32
	// queued input was accepted earlier, so a busy server may not refuse it now.
	queued bool
	// before emits what must happen only if the turn does start.
	before func()
}

// startTurn freezes a grant and emits the turn's first events. If it fails it
// has emitted nothing.
func (s *session) startTurn(ctx context.Context, o opening) error {
	if s.e.draining.Load() {
		return errStopping()
	}
	tenant, err := s.e.tenant(s.tenant)
	if err != nil {
		return err
	}
	backend, err := openableBackend(tenant, s.st.Settings.Backend, s.st.Settings.Model)
	if err != nil {
		return err
	}
	if err := s.checkCaps(ctx, tenant); err != nil {
		return err
	}
	draft, err := s.draftPrompt(ctx, tenant)
	if err != nil {
		return err
	}
	live := s.st.Live
	if o.origin == reinsv1.TurnOrigin_TURN_ORIGIN_PLAN_APPROVED {
		live = proto.CloneOf(live)
		live.Controls.PlanGateClosed = false
	}
	intake, usedPick := readIntake(live.Controls.Mode, s.st.Conversation.PickedStyle, o.origin, o.input)
	intake = withPlanPhase(intake, live.PlanPhase)
	scope := s.scope()
	scope.TurnId = newID("turn")
	frozen, err := ask(ctx, s.e.Policy.Freeze, &internalv1.FreezeRequest{
		Scope: scope, Live: live, Intake: intake, Round: o.round != 0, Tools: refs(draft.tools),
	})
	if err != nil {
		return err
	}
	next, err := s.composePrompt(ctx, draft, backend, intake.Style, frozen, &internalv1.Authority{Scope: scope, Grant: frozen.Grant, Live: live})
	if err != nil {
		return err
	}
	if !o.queued {
		if err := s.takeSlot(tenant); err != nil {
			return err
		}
	}

	if o.before != nil {
		o.before()
	}
	s.changePrompt(scope.TurnId, next)
	started := &reinsv1.TurnStarted{
		Origin: o.origin, Input: o.input, Intake: intake, CallableTools: frozen.Callable,
		Round: o.round, UsedPick: usedPick, Controls: live.Controls, Backend: backend.Name, Model: s.st.Settings.Model,
	}
	header := s.header(intake, frozen.Callable, o.input.GetOutputSchema())
	if s.st.Conversation.ContractChanged {
		header.Contract, header.ContractLifted = s.st.Settings.Contract, true
	}
	s.emitWith(&reinsv1.Event{
		TurnId: scope.TurnId,
		Kind:   &reinsv1.Event_TurnStarted{TurnStarted: started},
	}, &internalv1.HostData{Grant: frozen.Grant, ModelText: header.String() + o.request, Request: o.request})
	return nil
}

// header gathers the facts that the model is told, all from host state.
func (s *session) header(intake *reinsv1.Intake, callable []string, outputSchema string) prompt.Header {
	header := prompt.Header{
		Date: time.Now().Format(time.DateOnly), Intake: intake, Controls: s.st.Controls(), Callable: callable, OutputSchema: outputSchema,
	}
	if ledger := s.st.Thread().Ledger; slices.ContainsFunc(ledger, func(step *reinsv1.PlanStep) bool { return step.Status != stepCompleted }) {
		header.Ledger = ledger
	}
	if goal.Open(s.st.Goal()) {
		header.Goal = s.st.Goal()
	}
	if slices.Contains(callable, useCapability) {
		for _, tool := range s.st.Settings.ClientTools {
			header.ClientTools = append(header.ClientTools, tool.Name)
		}
	}
	return header
}
