package engine

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/label"
	"github.com/reins/reins/services/internal/workspaceid"
	"github.com/reins/reins/services/session/internal/store"
	"github.com/reins/reins/services/session/internal/webhook"
)

// errInUse keeps a session from expiring.
var errInUse = errors.New("the session is in use")

// Delete stops a session and erases it. It stores no event first, so it
// works on a damaged session too.
func (e *Engine) Delete(ctx context.Context, call Call) error {
	if err := label.CheckRequestID(call.RequestID); err != nil {
		return err
	}
	err := e.remove(ctx, call, func(*session) error { return nil })
	if fault.ReasonOf(err) == fault.NotFound {
		err = e.deleteAgain(ctx, call, err)
	}
	if err != nil {
		return err
	}
	e.Store.Erase(ctx)
	return e.awaitOrders(ctx, call, "the delete")
}

// Expire deletes a session, unless it is in use or has been used since a time. One that
// another replica has is left to that replica. The caller has the store erase it.
func (e *Engine) Expire(ctx context.Context, call Call, unusedSince time.Time) (deleted bool, err error) {
	err = e.remove(ctx, call, func(s *session) error {
		if s != nil && s.inUse() {
			return errInUse
		}
		unused, err := e.Store.Unused(ctx, call.Session, unusedSince)
		if err == nil && !unused {
			return errInUse
		}
		return err
	})
	_, owned := errors.AsType[*store.OwnedError](err)
	switch reason := fault.ReasonOf(err); {
	case err == nil:
		return true, e.awaitOrders(ctx, call, "the delete")
	case owned, errors.Is(err, errInUse), reason == fault.NotFound, reason == fault.OwnerChanged, reason == fault.SessionBusy, reason == fault.UpgradeNeeded:
		return false, nil
	}
	return false, err
}

func (s *session) inUse() bool {
	if s.st.RunningJobs > 0 {
		// They may have ended, or died with their server, and nobody has asked since.
		s.surveyBetweenTurns()
		return true
	}
	return s.run.Load() != nil || s.away > 0 || s.hub.Watched()
}

// remove deletes a session's log, and orders dispatch to delete the rest, unless check fails.
// That runs under the session's lease, and gets nil for a session that is damaged.
func (e *Engine) remove(ctx context.Context, call Call, check func(*session) error) error {
	err := e.do(ctx, call, changing, func(s *session) error {
		if err := check(s); err != nil {
			return err
		}
		order := purge(s.scope())
		// Of a session that made no call and inherited no history, dispatch has nothing that was said or written in it.
		// So its order is sent but not stored, and the delete does not wait for it.
		if !s.st.HasCalled && s.st.ParentSessionId == "" {
			order.Seq = 0
		}
		if err := e.deleteLog(ctx, s.lease, order, webhook.Deleted(e.Config.Current().For(s.tenant), s.id, s.st)...); err != nil {
			s.fail(err)
			return err
		}
		s.evict(fault.New(fault.NotFound, "session %s was deleted", s.id))
		return nil
	})
	if fault.ReasonOf(err) != fault.SessionDamaged {
		return err
	}
	scope, err := e.scopeOfDamaged(ctx, call)
	if err != nil {
		return err
	}
	lease, err := e.Store.Acquire(ctx, call.Tenant, call.Session)
	if err != nil {
		return err
	}
	if err := check(nil); err != nil {
		return errors.Join(err, e.Store.Release(ctx, lease))
	}
	return e.deleteLog(ctx, lease, purge(scope))
}

// scopeOfDamaged finds a session's workspace without its log.
func (e *Engine) scopeOfDamaged(ctx context.Context, call Call) (*internalv1.Scope, error) {
	summary, err := e.Store.Summary(ctx, call.Session)
	scope := &internalv1.Scope{Tenant: call.Tenant, SessionId: call.Session, WorkspacePath: summary.GetWorkspace()}
	if workspaceid.Is(scope.WorkspacePath) {
		// If that fails, its history of the files goes with the workspace.
		opened, _ := askDispatch(ctx, e, e.Dispatch.OpenWorkspace, &internalv1.OpenWorkspaceRequest{Tenant: call.Tenant, Workspace: scope.WorkspacePath})
		scope.WorkspacePath = opened.GetPath()
	}
	return scope, err
}

// purge is the order that leaves dispatch with nothing of a session.
func purge(scope *internalv1.Scope) *store.Order {
	const all = math.MaxUint32
	fence := &internalv1.Fence{CallsThrough: all, JobsThrough: all, Cause: "the session was deleted"}
	return &store.Order{Seq: all, Request: &internalv1.EnforceRequest{Scope: scope, Fence: fence, Purge: true}}
}

func (e *Engine) deleteLog(ctx context.Context, lease store.Lease, order *store.Order, notices ...store.Notice) error {
	err := e.Store.Delete(context.WithoutCancel(ctx), lease, order, notices...)
	if err == nil {
		e.enforcer.Deliver(order)
	}
	return err
}

// deleteAgain answers a delete of a session that is not there. A repeat of the delete should succeed,
// but the session's request ids were deleted with it. So any call that has a request id counts
// as a repeat if it is from the caller who deleted the session.
func (e *Engine) deleteAgain(ctx context.Context, call Call, notFound error) error {
	deleted, by, err := e.Store.Deleted(ctx, call.Tenant, call.Session)
	repeat := deleted && call.RequestID != "" && (by == "" || by == call.CallerID)
	if err == nil && deleted && !repeat {
		// "Not found" would say that it is over while its processes may still run.
		err = e.awaitOrders(ctx, call, "the delete")
	}
	if err == nil && !repeat {
		return notFound
	}
	return err
}
