package engine

import (
	"context"
	"errors"
	"time"

	"github.com/reins/reins/services/internal/fault"
)

// mutex is a lock that is granted in order, and whose wait can be cancelled.
type mutex chan struct{}

func newMutex() mutex { return make(mutex, 1) }

func (m mutex) lock()   { m <- struct{}{} }
func (m mutex) unlock() { <-m }

func (m mutex) tryLock() bool {
	select {
	case m <- struct{}{}:
		return true
	default:
		return false
	}
}

func (m mutex) lockWithin(ctx context.Context) error {
	select {
	case m <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// errStale means that the session changed while its lock was let go, so the
// attempt has to be made again.
var errStale = errors.New("the session changed meanwhile")

// access is what a call needs of a session.
type access int

const (
	// reading takes no lease, unless the session has work that nobody is doing.
	reading access = iota
	// changing makes this replica the owner.
	changing
	// stopping is changing that does not wait for the last owner's turn to be ended.
	stopping
)

// with runs f with a session locked and loaded.
func with[T any](ctx context.Context, e *Engine, call Call, need access, f func(*session) (T, error)) (none T, err error) {
	if call.Session == "" {
		return none, fault.New(fault.InvalidArgument, "session_id is missing")
	}
	for {
		s, err := e.entry(ctx, key{call.Tenant, call.Session})
		if err != nil {
			return none, err
		}
		result, err := func() (T, error) {
			defer s.unlock()
			if err := s.load(ctx, need); err != nil {
				return none, err
			}
			return f(s)
		}()
		if !errors.Is(err, errStale) {
			return result, err
		}
	}
}

// do is with for an f that returns only an error. A nil f only loads the session.
func (e *Engine) do(ctx context.Context, call Call, need access, f func(*session) error) error {
	_, err := with(ctx, e, call, need, func(s *session) (none struct{}, err error) {
		if f != nil {
			err = f(s)
		}
		return none, err
	})
	return err
}

// entry returns the one session object for a key, locked, and perhaps not loaded.
func (e *Engine) entry(ctx context.Context, k key) (*session, error) {
	for {
		e.mu.Lock()
		s := e.sessions[k]
		if s == nil && !e.draining.Load() {
			s = e.newSession(k)
			s.mu.lock()
			e.sessions[k] = s
			e.mu.Unlock()
			return s, nil
		}
		e.mu.Unlock()
		if s == nil {
			return nil, errStopping()
		}
		if err := s.mu.lockWithin(ctx); err != nil {
			return nil, err
		}
		if s.gone == nil {
			s.lastUse = time.Now()
			return s, nil
		}
		s.mu.unlock()
	}
}

// unlock must be deferred. A panic may have left half a change in memory, so it
// evicts the session on its way up.
func (s *session) unlock() {
	defer s.mu.unlock()
	if cause := recover(); cause != nil {
		s.fail(errFault())
		panic(cause)
	}
}

// locked runs f, for work in the background, unless the session is gone or unloaded.
func (s *session) locked(f func()) {
	s.mu.lock()
	defer s.unlock()
	if s.gone == nil && s.loaded() {
		f()
		_ = s.flush() // a failure evicts, logs and tells the watchers
	}
}

// outside flushes, then runs something slow without the lock. An error means that
// the session is gone, before or meanwhile.
func (s *session) outside(slow func()) error {
	if s.insert != nil {
		// Nobody else can reach a session that is being created.
		slow()
		return nil
	}
	if err := s.flush(); err != nil {
		return err
	}
	actor := s.actor
	s.actor = ""
	s.away++
	func() {
		s.mu.unlock()
		defer func() {
			s.mu.lock()
			s.away--
			s.actor = actor
		}()
		slow()
	}()
	return s.gone
}

// await waits without the lock for a channel to close.
func (s *session) await(ctx context.Context, done <-chan struct{}) error {
	var late error
	gone := s.outside(func() {
		select {
		case <-done:
		case <-ctx.Done():
			late = ctx.Err()
		}
	})
	if gone != nil {
		return gone
	}
	return late
}
