package engine

import (
	"context"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/session/internal/state"
	"github.com/reins/reins/services/session/internal/store"
)

// StopUnstored ends a session's work while the database cannot record that, and
// returns the error that says so. It takes no lock, since a commit may be hanging
// under it. A call with no tenant is an operator's.
func (e *Engine) StopUnstored(ctx context.Context, call Call, jobs bool, cause error) error {
	return e.stopUnstored(ctx, call, stopScope{jobs: jobs}, cause)
}

func (e *Engine) stopUnstored(ctx context.Context, call Call, what stopScope, cause error) error {
	k, last, r := e.lastKnown(call)
	if last == nil {
		return store.Elsewhere(cause)
	}
	if r != nil {
		// Read after the run, so that the run is never that of a later turn.
		last = r.committed.Load()
	}
	if what.spares(last.turnOwners) {
		return fault.New(fault.StorageFailed, "no running turn is this input's, so none was ended, and the cancel is not stored; "+
			"repeat it when the database is back: %s", fault.Message(cause))
	}
	why := cancelled()
	if r != nil {
		r.cancel(why)
		// A call whose start is committed after this finds the run cancelled.
		last = r.committed.Load()
	}
	e.haltLater(k, why)
	fence := &internalv1.Fence{CallsThrough: last.seq, Cause: why.detail}
	if what.jobs {
		fence.JobsThrough = last.seq
	}
	scope := scopeOf(k, last.origin)
	outcome := "have ended"
	select {
	case <-e.enforcer.Deliver(&store.Order{Request: &internalv1.EnforceRequest{Scope: scope, Live: last.live, Fence: fence}}):
	case <-ctx.Done():
		outcome = "have been told to end"
	}
	return fault.New(fault.StorageFailed, "the session's commands %s, but the stop is not stored; repeat it when the database is back: %s", outcome, fault.Message(cause))
}

// haltLater keeps the queue and the Goal from going on when the database answers again.
func (e *Engine) haltLater(k key, why *stop) {
	e.mu.Lock()
	s := e.sessions[k]
	e.unstoredStops[k] = true
	e.mu.Unlock()
	if s == nil {
		return
	}
	e.spawn(func(context.Context) {
		s.locked(func() {
			if s.owned() {
				s.returnQueue(why)
				s.haltGoal(state.GoalPaused, goal.Pause, goal.Cancelled)
				if s.advance(); s.flush() == nil {
					e.forgetUnstored(k)
				}
			}
		})
	})
}

// forgetUnstored drops what the engine has noted of a session for the time when the database is back.
func (e *Engine) forgetUnstored(k key) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.evicted, k)
	delete(e.unstoredStops, k)
}

// lastKnown finds a session that this replica owns, or did until a commit failed.
func (e *Engine) lastKnown(call Call) (key, *committed, *run) {
	matches := func(k key) bool { return k.id == call.Session && (call.Tenant == "" || k.tenant == call.Tenant) }
	e.mu.Lock()
	defer e.mu.Unlock()
	for k, s := range e.sessions {
		if last := s.committed.Load(); matches(k) && last.isOwned() {
			return k, last, s.run.Load()
		}
	}
	for k, what := range e.evicted {
		if matches(k) {
			return k, what.committed, nil
		}
	}
	return key{}, nil, nil
}

// PrivateTo is Store.SessionPrivateTo for a session that this replica holds, or did
// until a commit failed. It takes no session's lock, and does no I/O.
func (e *Engine) PrivateTo(tenant, id string) (privateTo string, known bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	var last *committed
	if s := e.sessions[key{tenant, id}]; s != nil {
		last = s.committed.Load()
	}
	if what := e.evicted[key{tenant, id}]; last == nil && what != nil {
		last = what.committed
	}
	if last == nil || last.origin == nil {
		return "", false
	}
	return store.PrivateTo(&reinsv1.SessionSummary{Private: last.origin.Private, CreatorId: last.origin.CreatorId}), true
}
