package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/goal"
)

// drainGrace is how long a run that was told to stop gets before Drain gives up on it.
const drainGrace = interruptGrace + 2*time.Second

// Drain starts nothing new, lets running steps finish until ctx ends, and then
// gives up every lease. With handOver it leaves each session's turn, queue and
// armed Goal for the next server. Otherwise it ends them.
func (e *Engine) Drain(ctx context.Context, handOver bool) {
	e.handingOver.Store(handOver && e.HandoverWindow > 0)
	e.mu.Lock()
	e.draining.Store(true)
	e.mu.Unlock()
	var all sync.WaitGroup
	for _, s := range e.held() {
		all.Go(func() {
			defer e.survivePanic()
			s.mu.lock()
			defer s.unlock()
			if s.owned() && s.loaded() {
				s.drain(ctx)
			}
			s.leave(e.ctx)
		})
	}
	all.Wait()
}

func (s *session) drain(ctx context.Context) {
	if s.awaitRuns(ctx); s.gone != nil {
		return
	}
	handOver := s.e.handingOver.Load()
	if !handOver {
		s.windDown(goal.Shutdown, shutdown())
		s.advance()
	} else if s.run.Load() != nil {
		s.halt(outlasted(), false)
	}
	ctx, cancel := context.WithTimeout(s.e.ctx, drainGrace)
	defer cancel()
	// If a run is still at work, the next owner finds no handover, and restores.
	if s.awaitRuns(ctx); handOver && s.gone == nil && s.run.Load() == nil && s.st.NeedsOwner() {
		s.emit(&reinsv1.Event{Kind: &reinsv1.Event_HandedOver{HandedOver: &reinsv1.HandedOver{}}})
		s.e.Log.Info("handed a session over", "tenant", s.tenant, "session", s.id, "turn", s.st.Turn.GetId())
	}
	_ = s.flush() // a failure evicts and logs
}

// awaitRuns waits until nothing works on the session, or ctx ends.
func (s *session) awaitRuns(ctx context.Context) {
	for r := s.run.Load(); r != nil && s.await(ctx, r.done) == nil; r = s.run.Load() {
	}
}

// BusyForGuests reports whether a replica in a client works on an input or a Goal
// that another process sent.
func (e *Engine) BusyForGuests() bool {
	return slices.ContainsFunc(e.held(), func(s *session) bool {
		last := s.committed.Load()
		return last != nil && last.busyForGuests
	})
}
