package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/session/internal/prompt"
	"github.com/reins/reins/services/session/internal/state"
)

// maxQueueBytes keeps a session's view, which holds its queue, within the 4 MiB
// that a gRPC client accepts.
const maxQueueBytes = 2 << 20

// Send starts a turn with the input, or queues it.
func (e *Engine) Send(ctx context.Context, call Call, input *reinsv1.Input) (*reinsv1.Session, error) {
	return e.mutate(ctx, call, func(s *session) error { return s.send(ctx, input) })
}

func (s *session) send(ctx context.Context, input *reinsv1.Input) error {
	if err := s.e.checkInput(input); err != nil {
		return err
	}
	input.Id = newID("in")
	if s.st.Turn != nil {
		if limit := s.e.Config.Current().Limits.QueueLength; len(s.st.Queue) >= limit {
			return fault.New(fault.QuotaExceeded, "%d inputs are already queued, which is the limit; wait for the turn to end, or cancel it", limit)
		}
		size := len(input.Text) + len(input.OutputSchema)
		for _, queued := range s.st.Queue {
			size += len(queued.Text) + len(queued.OutputSchema)
		}
		if size > maxQueueBytes {
			return fault.New(fault.QuotaExceeded, "the queue would hold %d bytes, and its limit is %d; wait for the turn to end, or cancel it", size, maxQueueBytes)
		}
		s.emit(&reinsv1.Event{Kind: &reinsv1.Event_InputQueued{InputQueued: &reinsv1.InputQueued{Input: input}}})
		return nil
	}
	return s.startInput(ctx, input, false)
}

// startInput starts a human's turn. While a plan waits, any message asks for a revision.
func (s *session) startInput(ctx context.Context, input *reinsv1.Input, queued bool) error {
	turn := opening{origin: reinsv1.TurnOrigin_TURN_ORIGIN_INPUT, input: input, queued: queued}
	if plan := s.st.Conversation.Plan; plan != nil {
		answer := &reinsv1.PlanAnswer{Revision: plan.GetPlan().Revision, Decision: reinsv1.PlanDecision_PLAN_DECISION_REVISE, Feedback: input.Text}
		turn.request = prompt.Revise(answer.Revision)
		turn.before = func() { s.closeInteraction(plan, &reinsv1.Answer{Kind: &reinsv1.Answer_Plan{Plan: answer}}, nil) }
	}
	return s.startTurn(ctx, turn)
}

// advance starts whatever the state now calls for, except a Goal round, which is
// the driver's to ask for.
func (s *session) advance() {
	for s.run == nil && s.st.Turn == nil && len(s.st.Queue) > 0 && !s.e.draining.Load() {
		if err := s.startInput(s.context(), s.st.Queue[0], true); err != nil {
			s.returnQueue(failed(err))
			s.disarm(goal.TurnFailed)
		}
	}
	if s.run == nil && s.st.Turn != nil && s.st.Pending() == nil {
		s.launch()
	}
}

// deliverSteering gives the session's own agent the input that was meant for its turn.
func (s *session) deliverSteering() (delivered bool) {
	for _, input := range slices.Clone(s.st.Queue) {
		if input.Steer && s.st.Depth() == 0 {
			delivered = true
			s.emitWith(&reinsv1.Event{
				Kind: &reinsv1.Event_InputDelivered{InputDelivered: &reinsv1.InputDelivered{Input: input}},
			}, &internalv1.HostData{ModelText: prompt.Steer()})
		}
	}
	return delivered
}

// returnQueue uses an event for each input, so that none outgrows a message.
func (s *session) returnQueue(why *stop) {
	for _, input := range slices.Clone(s.st.Queue) {
		returned := &reinsv1.InputReturned{Inputs: []*reinsv1.Input{input}, Reason: why.reason, Detail: why.detail}
		s.emit(&reinsv1.Event{Kind: &reinsv1.Event_InputReturned{InputReturned: returned}})
	}
}

// Cancel ends the running turn, and returns the input that will now not run.
func (e *Engine) Cancel(ctx context.Context, call Call) (*reinsv1.CancelTurnResponse, error) {
	return read(ctx, e, call, func(s *session) (*reinsv1.CancelTurnResponse, error) {
		cursor, err := s.cancel(ctx, call)
		if err != nil {
			return nil, err
		}
		// From the log, so that a retry is told the same.
		response := &reinsv1.CancelTurnResponse{Session: s.st.View(s.id)}
		return response, e.replay(ctx, s.id, cursor, func(event state.Entry) bool {
			response.Returned = append(response.Returned, event.GetInputReturned().GetInputs()...)
			return event.GetInputReturned() != nil
		})
	})
}

func (s *session) cancel(ctx context.Context, call Call) (cursor uint64, err error) {
	var ending *run
	cursor, err = s.apply(ctx, call, func(s *session) error {
		s.returnQueue(cancelled())
		s.haltGoal(state.GoalPaused, goal.Pause, goal.Cancelled)
		ending = s.abort(ctx, cancelled())
		return nil
	})
	if err != nil || ending == nil {
		return cursor, err
	}
	// Waiting must not count as being idle, or the sweeper could unload the state.
	s.waiters++
	defer func() { s.waiters-- }()
	err = s.outside(func() {
		select {
		case <-ending.done:
		case <-ctx.Done():
		}
	})
	if err != nil {
		return cursor, err
	}
	return cursor, ctx.Err()
}

// abort ends the turn, if there is one. If a goroutine is running it, that ends
// it as soon as it can, and is returned.
func (s *session) abort(ctx context.Context, why *stop) *run {
	switch {
	case s.run != nil:
		s.run.cancel(why)
	case s.st.Turn != nil:
		s.endTurn(ctx, why)
	}
	return s.run
}

// Compact starts a turn that only summarizes.
func (e *Engine) Compact(ctx context.Context, call Call, instructions string) (*reinsv1.Session, error) {
	return e.mutate(ctx, call, func(s *session) error {
		if err := cmp.Or(e.checkSize("instructions", instructions), s.requireNoTurn()); err != nil {
			return err
		}
		if len(s.st.Thread().Items) == 0 {
			return fault.New(fault.InvalidArgument, "the conversation is empty, so there is nothing to compact")
		}
		return s.startTurn(ctx, opening{origin: reinsv1.TurnOrigin_TURN_ORIGIN_COMPACTION, input: &reinsv1.Input{Text: instructions}})
	})
}
