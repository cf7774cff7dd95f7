package engine

import (
	"context"
	"math"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/internal/label"
	"github.com/reins/reins/services/session/internal/state"
	"github.com/reins/reins/services/session/internal/store"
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

// Delete stops a session and removes its log. It stores no event first, so it
// works on a damaged session too.
func (e *Engine) Delete(ctx context.Context, call Call) error {
	if err := label.CheckRequestID(call.RequestID); err != nil {
		return err
	}
	_, err := with(ctx, e, call, changing, func(s *session) (none struct{}, err error) {
		order := purge(s.scope())
		// Of a session that made no call, dispatch has no more than a claim on its workspace.
		if !s.st.HasCalled {
			order.Seq = 0
		}
		if err := e.deleteLog(ctx, s.lease, order); err != nil {
			s.fail(err)
			return none, err
		}
		s.evict(fault.New(fault.NotFound, "session %s was deleted", s.id))
		return none, nil
	})
	switch fault.ReasonOf(err) {
	case fault.SessionDamaged:
		err = e.deleteDamaged(ctx, call)
	case fault.NotFound:
		err = e.deleteAgain(ctx, call, err)
	}
	if err != nil {
		return err
	}
	return e.awaitOrders(ctx, call, "the delete")
}

// purge is the order that leaves dispatch with nothing of a session.
func purge(scope *internalv1.Scope) *store.Order {
	const all = math.MaxUint32
	fence := &internalv1.Fence{CallsThrough: all, JobsThrough: all, Cause: "the session was deleted"}
	return &store.Order{Seq: all, Request: &internalv1.EnforceRequest{Scope: scope, Fence: fence, Purge: true}}
}

func (e *Engine) deleteLog(ctx context.Context, lease store.Lease, order *store.Order) error {
	err := e.Store.Delete(context.WithoutCancel(ctx), lease, order)
	if err == nil {
		e.enforcer.Deliver(order)
	}
	return err
}

func (e *Engine) deleteDamaged(ctx context.Context, call Call) error {
	lease, err := e.Store.Acquire(ctx, call.Tenant, call.Session)
	if err != nil {
		return err
	}
	// The first event names the workspace, unless that is the one that is damaged.
	scope := &internalv1.Scope{Tenant: call.Tenant, SessionId: call.Session}
	if first, _ := e.Store.Events(ctx, call.Session, 0, 1); len(first) > 0 {
		scope.WorkspacePath = first[0].GetSessionCreated().GetWorkspacePath()
	}
	return e.deleteLog(ctx, lease, purge(scope))
}

// deleteAgain answers for a session that is not there. Its request ids went with
// it, so any id counts as the one that deleted it.
func (e *Engine) deleteAgain(ctx context.Context, call Call, notFound error) error {
	deleted, err := e.Store.Deleted(ctx, call.Tenant, call.Session)
	if err == nil && deleted && call.RequestID == "" {
		// "Not found" would say that it is over while its processes may still run.
		err = e.awaitOrders(ctx, call, "the delete")
	}
	if err == nil && (!deleted || call.RequestID == "") {
		return notFound
	}
	return err
}

// awaitOrders returns once dispatch has carried out all that the session has ordered.
func (e *Engine) awaitOrders(ctx context.Context, call Call, what string) error {
	ctx, cancel := answerWithin(ctx, enforceWait)
	defer cancel()
	err := e.enforcer.Await(ctx, call.Session, true)
	if err != nil && ctx.Err() != nil {
		return errNotEnforced(what)
	}
	return err
}
