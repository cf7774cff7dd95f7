// Package outage waits for a service that has stopped answering, so that its
// restart fails no call and costs no Goal anything.
package outage

import (
	"context"
	"sync/atomic"
	"time"
)

// The pause between attempts doubles from firstPause to maxPause.
const (
	firstPause = 20 * time.Millisecond
	maxPause   = 500 * time.Millisecond
)

// A Service remembers since when one service has been down. Calls share that, so
// once an outage has outlasted their patience each fails at its first attempt.
type Service struct {
	Name string
	down atomic.Pointer[span]
}

// span runs from the first failed attempt of an outage to the latest.
type span struct{ first, latest time.Time }

// An Attempt tries a call. It returns 0 if the service answered, and otherwise how
// long an outage of this kind is worth waiting for.
type Attempt func() (patience time.Duration)

// An Observer is told that a call has begun to wait, and returns the function to
// call when it has stopped.
type Observer func(service string, since time.Time) (over func())

type observerKey struct{}

// Observed returns a context whose waits are reported to observer.
func Observed(ctx context.Context, observer Observer) context.Context {
	return context.WithValue(ctx, observerKey{}, observer)
}

// Ride repeats attempt until the service answers, ctx ends or the patience runs out.
func (s *Service) Ride(ctx context.Context, attempt Attempt) {
	began := time.Now()
	for pause := firstPause; ; pause = min(2*pause, maxPause) {
		patience := attempt()
		switch {
		case ctx.Err() != nil:
			return
		case patience == 0:
			if s.down.Load() != nil {
				s.down.Store(nil)
			}
			return
		case time.Since(s.failed(began, patience)) >= patience:
			return
		}
		if observer, ok := ctx.Value(observerKey{}).(Observer); ok && pause == firstPause {
			defer observer(s.Name, began)()
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// failed notes a failure of a call that began then, and returns when the outage did.
// An outage that nobody has met for a whole patience may have ended unseen.
func (s *Service) failed(began time.Time, patience time.Duration) time.Time {
	now := &span{first: began, latest: time.Now()}
	if known := s.down.Load(); known != nil && known.first.Before(began) && began.Sub(known.latest) < patience {
		now.first = known.first
	}
	s.down.Store(now)
	return now.first
}
