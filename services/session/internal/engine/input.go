package engine

import (
	"cmp"
	"context"
	"slices"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/session/internal/prompt"
	"github.com/reins/reins/services/session/internal/state"
)

// maxQueueBytes keeps a session's view, which holds its queue, within the 4 MiB
// that a gRPC client accepts.
const maxQueueBytes = 2 << 20

// Send starts a turn with the input, or queues it. It also returns the input's id.
func (e *Engine) Send(ctx context.Context, call Call, input *reinsv1.Input, files ...*reinsv1.Attachment) (*reinsv1.SendInputResponse, error) {
	parts, err := e.attach(ctx, call, files)
	if err != nil {
		return nil, err
	}
	return with(ctx, e, call, changing, func(s *session) (*reinsv1.SendInputResponse, error) {
		cursor, err := s.apply(ctx, call, func(s *session) (err error) {
			if input.Parts, err = parts.copies(); err != nil {
				return err
			}
			return s.send(ctx, input)
		})
		if err != nil {
			return nil, err
		}
		work, err := s.workAfter(ctx, call, cursor)
		return &reinsv1.SendInputResponse{Session: s.st.View(s.id), InputId: work.InputID}, err
	})
}

func (s *session) send(ctx context.Context, input *reinsv1.Input) error {
	if err := s.limit().Input(input); err != nil {
		return err
	}
	input.Id = newID("in")
	if s.st.Busy() {
		if limit := s.limits().QueueLength; len(s.st.Queue) >= limit {
			return fault.New(fault.QuotaExceeded, "%d inputs are already queued, which is the limit; wait for the turn to end, or cancel it", limit)
		}
		size := queuedBytes(input)
		for _, queued := range s.st.Queue {
			size += queuedBytes(queued)
		}
		if size > maxQueueBytes {
			return fault.New(fault.QuotaExceeded, "the queue would hold %d bytes, and its limit is %d; wait for the turn to end, or cancel it", size, maxQueueBytes)
		}
		s.emit(&reinsv1.Event{Kind: &reinsv1.Event_InputQueued{InputQueued: &reinsv1.InputQueued{Input: input}}})
		return nil
	}
	return s.startInput(ctx, input)
}

// queuedBytes is about an input's size in a session's view.
func queuedBytes(input *reinsv1.Input) int {
	const partBytes = 128
	size := len(input.Text) + len(input.OutputSchema)
	for _, part := range input.Parts {
		size += partBytes + len(part.Name)
	}
	return size
}

// startInput starts a human's turn. While a plan waits, any message asks for a revision.
func (s *session) startInput(ctx context.Context, input *reinsv1.Input) error {
	if input.Command != nil {
		return s.startCommand(ctx, input)
	}
	turn := opening{origin: reinsv1.TurnOrigin_TURN_ORIGIN_INPUT, input: input}
	if plan := s.st.Conversation.Plan; plan != nil {
		answer := &reinsv1.PlanAnswer{Revision: plan.GetPlan().Revision, Decision: reinsv1.PlanDecision_PLAN_DECISION_REVISE, Feedback: input.Text}
		turn.request = prompt.Revise(answer.Revision)
		turn.before = func() {
			s.closeInteraction(state.Root, plan, &reinsv1.Answer{Kind: &reinsv1.Answer_Plan{Plan: answer}}, nil)
		}
	}
	return s.startTurn(ctx, turn)
}

// returnQueue uses an event for each input, so that none outgrows a message.
func (s *session) returnQueue(why *stop) {
	for _, input := range slices.Clone(s.st.Queue) {
		s.returnInput(input, why)
	}
}

func (s *session) returnInput(input *reinsv1.Input, why *stop) {
	returned := &reinsv1.InputReturned{Inputs: []*reinsv1.Input{input}, Reason: why.reason, Detail: why.detail}
	s.emit(&reinsv1.Event{Kind: &reinsv1.Event_InputReturned{InputReturned: returned}})
}

// Compact starts a turn that only summarizes.
func (e *Engine) Compact(ctx context.Context, call Call, instructions string) (*reinsv1.Session, error) {
	return e.mutate(ctx, call, func(s *session) error {
		if err := cmp.Or(e.limit(call.Tenant).Size("instructions", instructions), s.requireNoTurn()); err != nil {
			return err
		}
		if len(s.st.Thread(state.Root).Items) == 0 {
			return fault.New(fault.InvalidArgument, "the conversation is empty, so there is nothing to compact")
		}
		return s.startTurn(ctx, opening{origin: reinsv1.TurnOrigin_TURN_ORIGIN_COMPACTION, input: &reinsv1.Input{Text: instructions}})
	})
}
