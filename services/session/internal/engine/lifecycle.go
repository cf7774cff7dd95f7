package engine

import (
	"context"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/session/internal/state"
)

// Resume takes a session up again.
func (e *Engine) Resume(ctx context.Context, call Call) (*reinsv1.Session, error) {
	return e.mutate(ctx, call, func(s *session) error {
		if s.st.Status == state.Running {
			return fault.New(fault.SessionBusy, "the session is running a turn for another client; watch it, or stop it first")
		}
		s.emit(&reinsv1.Event{Kind: &reinsv1.Event_ConversationRestored{ConversationRestored: &reinsv1.ConversationRestored{}}})
		s.disarm(goal.Resumed)
		return nil
	})
}

// NewConversation starts again, with the same controls.
func (e *Engine) NewConversation(ctx context.Context, call Call) (*reinsv1.Session, error) {
	return e.mutate(ctx, call, func(s *session) error {
		if err := s.requireNoTurn(); err != nil {
			return err
		}
		s.withdrawPlan()
		s.emit(&reinsv1.Event{Kind: &reinsv1.Event_ConversationStarted{ConversationStarted: &reinsv1.ConversationStarted{}}})
		s.window = nil
		return nil
	})
}

func (s *session) requireNoTurn() error {
	if s.st.Busy() {
		return fault.New(fault.SessionBusy, "a turn is in progress; wait for it to end, or cancel it")
	}
	return nil
}
