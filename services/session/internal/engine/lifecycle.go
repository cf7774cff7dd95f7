package engine

import (
	"context"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/internal/label"
)

// Resume takes a session up again.
func (e *Engine) Resume(ctx context.Context, call Call) (*reinsv1.Session, error) {
	return e.mutate(ctx, call, func(s *session) error {
		if s.run != nil {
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
		s.withdraw(s.st.Conversation.Plan)
		s.emit(&reinsv1.Event{Kind: &reinsv1.Event_ConversationStarted{ConversationStarted: &reinsv1.ConversationStarted{}}})
		s.windows = nil
		return nil
	})
}

func (s *session) requireNoTurn() error {
	if s.st.Turn != nil {
		return fault.New(fault.SessionBusy, "a turn is in progress; wait for it to end, or cancel it")
	}
	return nil
}

// Stop cancels the session's work and ends its background jobs.
func (e *Engine) Stop(ctx context.Context, call Call) (*reinsv1.Session, error) {
	return read(ctx, e, call, func(s *session) (*reinsv1.Session, error) {
		if _, err := s.cancel(ctx, call); err != nil {
			return nil, err
		}
		if _, err := ask(ctx, e.Dispatch.Release, &internalv1.ReleaseRequest{Scope: s.scope()}); err != nil {
			return nil, fault.New(fault.ServiceUnavailable, "the session is stopped, but its background jobs may not be: %s", fault.Message(err))
		}
		return s.st.View(s.id), nil
	})
}

// Delete stops a session and removes its log. It stores no event first, so it
// works on a damaged session too.
func (e *Engine) Delete(ctx context.Context, call Call) error {
	if err := label.CheckRequestID(call.RequestID); err != nil {
		return err
	}
	s, err := e.lock(ctx, call.Tenant, call.Session)
	if fault.ReasonOf(err) == fault.SessionDamaged {
		lease, err := e.Store.Acquire(ctx, call.Tenant, call.Session)
		if err != nil {
			return err
		}
		return e.Store.Delete(ctx, lease)
	}
	if err != nil {
		return err
	}
	defer s.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	if err := e.Store.Delete(ctx, s.lease); err != nil {
		s.fail(err)
		return err
	}
	s.evict(fault.New(fault.NotFound, "session %s was deleted", s.id))
	if _, err := ask(ctx, e.Dispatch.Release, &internalv1.ReleaseRequest{Scope: s.scope(), Purge: true}); err != nil {
		e.Log.Warn("could not end the processes of a deleted session", "session", s.id, "error", err)
	}
	return nil
}
