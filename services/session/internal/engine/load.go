package engine

import (
	"context"

	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/session/internal/state"
)

const replayPage = 1000

func (s *session) owned() bool  { return s.lease.Epoch != 0 }
func (s *session) loaded() bool { return s.st.SessionState != nil }

// stillOwned evicts a session whose lease has passed to another replica. The
// store would fence its writes anyway; this keeps its reads current too.
func (s *session) stillOwned(ctx context.Context) bool {
	lapses := s.e.Store.Lapses()
	if !s.owned() || lapses == s.lapses {
		return true
	}
	switch held, err := s.e.Store.Holds(ctx, s.lease); {
	case err != nil:
	case held:
		s.lapses = lapses
	default:
		s.evict(fault.New(fault.OwnerChanged, "another replica took the session over; try again"))
	}
	return s.gone == nil
}

// load takes the lease if need be, and folds the log from its snapshot.
func (s *session) load(ctx context.Context) (err error) {
	if s.loaded() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	if !s.owned() {
		s.lapses = s.e.Store.Lapses()
		if s.lease, err = s.e.Store.Acquire(ctx, s.tenant, s.id); err != nil {
			return err
		}
	}
	if err := s.restore(ctx); err != nil {
		s.abandon(ctx, err)
		return err
	}
	return s.recover(ctx)
}

func (s *session) restore(ctx context.Context) error {
	snapshot, _, err := s.e.Store.Snapshot(ctx, s.id)
	if err != nil {
		return err
	}
	st := state.New()
	// The log has all that a snapshot has, so a bad snapshot only costs time.
	if restored, err := state.Restore(snapshot); err == nil && snapshot != nil {
		st = restored
	}
	s.snapshotSeq = st.Seq
	err = s.e.replay(ctx, s.id, st.Seq, func(e state.Entry) bool {
		st.Apply(e)
		return true
	})
	if err == nil {
		s.st = st
	}
	return err
}

// abandon gives up the lease of a session that could not be read.
func (s *session) abandon(ctx context.Context, why error) {
	if fault.ReasonOf(why) == fault.SessionDamaged {
		if err := s.e.Store.MarkDamaged(ctx, s.lease); err != nil {
			s.e.Log.Warn("could not mark a session as damaged", "session", s.id, "error", err)
		}
	}
	s.releaseLease(ctx)
}

func (s *session) releaseLease(ctx context.Context) {
	if err := s.e.Store.Release(ctx, s.lease); err != nil && fault.ReasonOf(err) != fault.OwnerChanged {
		s.e.Log.Warn("could not release a session's lease", "session", s.id, "error", err)
	}
}

// replay visits the stored events after a cursor, until visit returns false.
func (e *Engine) replay(ctx context.Context, id string, after uint64, visit func(state.Entry) bool) error {
	for {
		events, err := e.Store.Events(ctx, id, after, replayPage)
		if err != nil || len(events) == 0 {
			return err
		}
		for _, event := range events {
			if !visit(event) {
				return nil
			}
			after = event.Seq
		}
	}
}

// recover ends what the last ownership left unfinished, and starts nothing. A
// turn that waits for an answer was not cut off, and stays as it is.
func (s *session) recover(ctx context.Context) error {
	s.e.mu.Lock()
	unsaved := s.e.unsaved[s.key]
	s.e.mu.Unlock()
	reason, why := goal.OwnerChanged, interrupted("the process that ran this turn ended or lost the session")
	if unsaved {
		reason, why = goal.StorageError, interrupted("the turn's events could not be stored")
	}
	if s.st.Turn != nil && s.st.Pending() == nil && s.st.Frame().CallStarted {
		// The call may still be running, with nobody left to hear its result.
		s.interruptCall(ctx, s.scope())
	}
	s.windDown(ctx, reason, why)
	if err := s.flush(); err != nil {
		return err
	}
	s.e.mu.Lock()
	defer s.e.mu.Unlock()
	delete(s.e.unsaved, s.key)
	return nil
}

// windDown leaves a session that no goroutine is running in a settled state.
func (s *session) windDown(ctx context.Context, goalReason string, why *stop) {
	s.disarm(goalReason)
	if s.st.Turn.GetPending() != nil {
		return
	}
	s.returnQueue(why)
	if s.st.Turn != nil {
		s.endTurn(ctx, why)
	}
}
