package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/session/internal/state"
	"github.com/reins/reins/services/session/internal/store"
)

const (
	sweepInterval = time.Second
	// tailInterval is how soon a watcher here learns that another replica took its session.
	tailInterval = 250 * time.Millisecond
	// adopters is how many sessions are taken over at once.
	adopters = 16
)

// sweep moves idle sessions out of memory, and picks up the work and the orders
// that other replicas left, without waiting for a client.
func (e *Engine) sweep(ctx context.Context) {
	for first := true; ; first = false {
		idle := e.Config.Current().Local().Limits.SessionIdle.Duration
		// A server looks at once, since it may be the restart that a handover waits for.
		if !first || e.InClient {
			select {
			case <-ctx.Done():
				return
			case <-time.After(min(idle, sweepInterval)):
			}
		}
		if e.draining.Load() {
			continue
		}
		for _, s := range e.held() {
			s.tryUnload(idle)
		}
		if err := cmp.Or(e.Adopt(ctx), e.enforcer.Adopt(ctx)); err != nil && ctx.Err() == nil {
			e.Log.Warn("could not look for work that has no owner", "error", err)
		}
	}
}

func (s *session) tryUnload(idle time.Duration) {
	defer s.e.survivePanic()
	if s.mu.tryLock() {
		defer s.unlock()
		s.unloadIfIdle(idle)
	}
}

// unloadIfIdle frees a session that has nothing to do. A watcher keeps the object here,
// where its events will be, but not the state.
func (s *session) unloadIfIdle(idle time.Duration) {
	switch {
	case s.gone != nil || s.owned() && !s.stillOwned(s.e.ctx):
	case s.run.Load() != nil || s.away > 0 || time.Since(s.lastUse) < idle:
	case s.owned() && s.loaded() && goal.Runnable(s.st.Goal()):
		// Being armed belongs to this ownership, and so would not survive.
	case s.owned() && s.loaded() && s.st.RunningJobs > 0:
		s.lastUse = time.Now()
		s.surveyBetweenTurns()
	case s.hub.Watched():
		s.st, s.window, s.flushed = state.State{}, nil, nil
	default:
		s.leave(s.e.ctx)
	}
}

// Yield gives up a session unless something of it lives only in this process, and
// reports whether it did.
func (e *Engine) Yield(ctx context.Context, call Call) bool {
	yielded, _ := with(ctx, e, call, reading, func(s *session) (bool, error) {
		if s.run.Load() != nil || s.away > 0 || s.st.Goal().GetArmed() || s.st.RunningJobs > 0 {
			return false, nil
		}
		s.leave(ctx)
		return true, nil
	})
	return yielded
}

func (s *session) leave(ctx context.Context) {
	if s.gone == nil && s.owned() {
		s.releaseLease(ctx)
	}
	s.evict(fault.New(fault.OwnerChanged, "this replica has let go of the session; try again"))
}

// Adopt takes over each session that has work and no owner. It goes on with work
// that was handed over, and ends any other.
func (e *Engine) Adopt(ctx context.Context) error {
	e.mu.Lock()
	keys := slices.Collect(maps.Keys(e.evicted))
	e.mu.Unlock()
	orphans, err := e.Store.Orphans(ctx)
	for _, lease := range orphans {
		// Without the tenant's config it could only fail the work, which another replica may be able to do.
		if !e.Config.Current().Unloaded(lease.Tenant) {
			keys = append(keys, key{lease.Tenant, lease.Session})
		}
	}
	var all errgroup.Group
	all.SetLimit(adopters)
	for _, k := range keys {
		all.Go(func() error {
			defer e.survivePanic()
			// Reading it is enough.
			err := e.do(ctx, Call{Tenant: k.tenant, Session: k.id}, reading, func(s *session) error {
				if s.owned() {
					s.unloadIfIdle(0)
				}
				return nil
			})
			if fault.ReasonOf(err) != fault.StorageFailed && ctx.Err() == nil {
				e.forgetUnstored(k)
			}
			return nil
		})
	}
	return cmp.Or(err, all.Wait())
}

// tail looks after a session that has watchers here and no lease. When another
// replica takes it, their streams end, to go on there from their cursors.
func (e *Engine) tail(s *session) {
	e.mu.Lock()
	first := e.tailed == nil
	if first {
		e.tailed = map[*session]store.Tenure{}
	}
	e.tailed[s] = s.tenure
	e.mu.Unlock()
	if !first {
		return
	}
	e.spawn(func(ctx context.Context) {
		for tailed := e.stillTailed(ctx); len(tailed) > 0; tailed = e.stillTailed(ctx) {
			var ids []string
			for s := range tailed {
				ids = append(ids, s.id)
			}
			tenures, err := e.Store.Tenures(ctx, ids)
			for s, was := range tailed {
				// An owner that is stopped or silent may come back, and write under the same epoch.
				if now := tenures[s.id]; err == nil && (now != was || now.Owner != "") {
					_ = e.do(ctx, Call{Tenant: s.tenant, Session: s.id}, reading, func(s *session) error {
						e.tail(s)
						return nil
					})
				}
			}
		}
	})
}

// stillTailed waits for the next look, and returns the sessions that need one.
func (e *Engine) stillTailed(ctx context.Context) map[*session]store.Tenure {
	select {
	case <-ctx.Done():
		return nil
	case <-time.After(tailInterval):
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	maps.DeleteFunc(e.tailed, func(s *session, _ store.Tenure) bool { return s.committed.Load().isOwned() || !s.hub.Watched() })
	if len(e.tailed) == 0 {
		e.tailed = nil
	}
	return maps.Clone(e.tailed)
}
