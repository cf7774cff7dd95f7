package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/session/internal/state"
	"github.com/reins/reins/services/session/internal/store"
)

func (s *session) owned() bool  { return s.lease.Epoch != 0 }
func (s *session) loaded() bool { return s.st.SessionState != nil }

func errMoved() error {
	return fault.New(fault.OwnerChanged, "another replica has the session now; try again")
}

// load brings the state up to date, and takes the lease if that is needed.
func (s *session) load(ctx context.Context, need access) (err error) {
	switch {
	case !s.owned():
		err = s.loadUnowned(ctx, need)
	case !s.stillOwned(ctx):
		return errStale
	case !s.loaded():
		err = s.catchUp(ctx)
	}
	if err != nil {
		s.giveUp(ctx, err)
		return err
	}
	// The turn that the last owner left is ended before anyone is shown the session.
	if r := s.run.Load(); r != nil && r.restoring && need != stopping {
		return cmp.Or(s.await(ctx, r.done), errStale)
	}
	return nil
}

// stillOwned evicts a session whose lease has passed to another replica. The
// store would fence its writes anyway; this keeps its reads current too.
func (s *session) stillOwned(ctx context.Context) bool {
	lapses := s.e.Store.Lapses()
	if lapses == s.lapses {
		return true
	}
	switch held, err := s.e.Store.Holds(ctx, s.lease); {
	case err != nil:
	case held:
		s.lapses = lapses
	default:
		s.evict(errMoved())
	}
	return s.gone == nil
}

// loadUnowned reads the log before it takes the lease, so that a replica never owns
// a session which it cannot fold. If a live replica has the session, the error
// sends the call there.
func (s *session) loadUnowned(ctx context.Context, need access) error {
	tenure, err := s.e.Store.Tenure(ctx, s.tenant, s.id)
	_, ownerStopped := errors.AsType[*store.StoppedError](err)
	if err != nil && (need != reading || !ownerStopped) {
		return err
	}
	// If the session had no owner at the last read and its tenure is unchanged, nothing has been written since.
	if !s.loaded() || tenure != s.tenure || tenure.Owner != "" {
		if err := s.catchUp(ctx); err != nil {
			return err
		}
	}
	if s.tenure = tenure; need == reading && (ownerStopped || !s.orphaned()) {
		return nil
	}
	// Once the lease is taken, the caller's leaving must not interrupt the rest.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	s.lapses = s.e.Store.Lapses()
	if s.lease, err = s.e.Store.Acquire(ctx, s.tenant, s.id); err != nil {
		return err
	}
	if err := s.catchUp(ctx); err != nil {
		return err
	}
	return s.takeOver()
}

// catchUp folds in what the log has gained, from its snapshot if nothing is loaded.
func (s *session) catchUp(ctx context.Context) error {
	if !s.loaded() {
		snapshot, err := s.e.Store.Snapshot(ctx, s.id)
		if err != nil {
			return err
		}
		s.st = state.Restore(snapshot)
		s.snapshotSeq = s.st.Seq
	}
	if err := s.e.Store.Fold(ctx, s.id, s.st, nil); err != nil {
		s.st = state.State{}
		return err
	}
	// Watchers here have missed what another replica wrote. They go on from their cursors.
	if known := s.committed.Load(); known != nil && known.seq != s.st.Seq {
		s.hub.Close(errMoved())
	}
	s.noteCommitted()
	return nil
}

// orphaned reports whether the session has work that nobody is doing, and that
// this replica should go on with or end.
func (s *session) orphaned() bool {
	return s.st.NeedsOwner() && (!s.e.InClient || !s.justHandedOver())
}

func (s *session) justHandedOver() bool {
	return s.st.HandedOverAt != nil && time.Since(s.st.HandedOverAt.AsTime()).Abs() < s.e.HandoverWindow
}

// giveUp lets go of a session that could not be loaded.
func (s *session) giveUp(ctx context.Context, why error) {
	if ctx.Err() != nil && s.hub.Watched() && (!s.owned() || !s.loaded()) {
		return // only this caller has given up
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	if fault.ReasonOf(why) == fault.SessionDamaged {
		s.markDamaged(ctx)
	}
	if s.gone == nil && s.owned() {
		s.releaseLease(ctx)
	}
	s.evict(why)
}

func (s *session) markDamaged(ctx context.Context) {
	var err error
	if !s.owned() {
		s.lease, err = s.e.Store.Acquire(ctx, s.tenant, s.id)
	}
	if err == nil {
		err = s.e.Store.MarkDamaged(ctx, s.lease)
	}
	if err != nil {
		s.e.Log.Warn("could not mark a session as damaged", "session", s.id, "error", err)
	}
}

func (s *session) releaseLease(ctx context.Context) {
	if err := s.e.Store.Release(ctx, s.lease); err != nil && fault.ReasonOf(err) != fault.OwnerChanged {
		s.e.Log.Warn("could not release a session's lease", "session", s.id, "error", err)
	}
}

// takeOver deals with what the last owner left. A server goes on with work that
// was just handed over. Anything else is a restore, which starts nothing.
func (s *session) takeOver() error {
	s.e.mu.Lock()
	what, stopped := s.e.evicted[s.key], s.e.unstoredStops[s.key]
	s.e.mu.Unlock()
	if stopped {
		// Or it would count as interrupted, and an operator would arm it with the others.
		s.haltGoal(state.GoalPaused, goal.Pause, goal.Cancelled)
	}
	s.jobsInDoubt = s.st.RunningJobs > 0
	switch {
	case s.justHandedOver() && !s.e.InClient:
		s.emit(&reinsv1.Event{Kind: &reinsv1.Event_TakenOver{TakenOver: &reinsv1.TakenOver{}}})
		s.e.Log.Info("took a session over", "tenant", s.tenant, "session", s.id, "turn", s.st.Turn.GetId())
	case s.st.HandedOverAt != nil:
		s.windDown(goal.Shutdown, shutdown())
	case what != nil:
		s.windDown(what.goalReason, what.end)
	default:
		s.windDown(goal.OwnerChanged, interrupted("the process that ran this turn ended or lost the session"))
	}
	s.advance()
	if r := s.run.Load(); r != nil {
		r.restoring = s.st.Turn.GetStopping() != nil
	}
	if err := s.flush(); err != nil {
		return err
	}
	s.e.forgetUnstored(s.key)
	return nil
}

// windDown ends all work that would go on by itself. A turn that waits for an
// answer was not cut off, and stays as it is.
func (s *session) windDown(goalReason string, why *stop) {
	s.disarm(goalReason)
	if s.st.Question() == nil {
		s.returnQueue(why)
		s.halt(why, false)
	}
}
