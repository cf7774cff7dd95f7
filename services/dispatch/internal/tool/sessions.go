package tool

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/redirect"
)

const (
	// sessionIdle outlasts a slow model's reply and a human's pause for thought.
	sessionIdle = 30 * time.Minute
	// purgedIdle keeps a deleted session's fence for the calls that are still on their way.
	purgedIdle = 10 * time.Second
	// reviewInterval bounds how long a process outlives a config that forbids it.
	// Policy reloads in its own time, so the reload here is not signal enough.
	reviewInterval = time.Second
	maxEpochs      = 1 << 16
)

type sessionKey struct{ tenant, id string }

func keyOf(scope *internalv1.Scope) sessionKey {
	return sessionKey{scope.GetTenant(), scope.GetSessionId()}
}

// Session returns the state of a scope's session, which stays until leave is called.
func (r *Runner) Session(scope *internalv1.Scope) (session *Session, leave func(), err error) {
	key := keyOf(scope)
	if key.tenant == "" || key.id == "" {
		return nil, nil, fault.New(fault.InvalidArgument, "the scope needs a tenant and a session id")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed.Err() != nil {
		return nil, nil, redirect.NotStarted(errStopping)
	}
	if session = r.sessions[key]; session == nil {
		session = &Session{scope: scope, epoch: r.epochs.get(key)}
		r.sessions[key] = session
	}
	if !r.tending {
		r.tending = true
		go r.tend()
	}
	session.users++
	return session, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		session.users--
		session.expires = time.Now().Add(sessionIdle)
	}, nil
}

func (r *Runner) expire(session *Session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	session.expires = time.Now().Add(purgedIdle)
}

// tend runs while there are sessions. It has policy review those with processes
// at work, and drops those that have long had nothing running.
func (r *Runner) tend() {
	for more := true; more; {
		select {
		case <-r.closed.Done():
			return
		case <-r.config.Changed():
		case <-time.After(reviewInterval):
		}
		r.mu.Lock()
		for key, session := range r.sessions {
			r.tendSession(key, session)
		}
		more = len(r.sessions) > 0
		r.tending = more
		r.mu.Unlock()
	}
}

// tendSession needs the Runner's lock.
func (r *Runner) tendSession(key sessionKey, session *Session) {
	session.mu.Lock()
	defer session.mu.Unlock()
	// A sandbox as such has no actions, and does nothing until a call is allowed.
	atWork := slices.ContainsFunc(session.running, func(entry *running) bool { return len(entry.standing.GetActions()) > 0 })
	switch {
	case atWork && session.reviewing.TryLock():
		go func() {
			defer session.reviewing.Unlock()
			_ = r.review(r.closed, session) // it is repeated
		}()
		fallthrough
	case session.users > 0 || len(session.running) > 0:
		session.expires = time.Now().Add(sessionIdle)
	case time.Now().After(session.expires):
		r.epochs.put(key, session.epoch)
		delete(r.sessions, key)
	}
}

func (r *Runner) held() []*Session {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.sessions))
}

// InterruptCalls ends every call that is running.
func (r *Runner) InterruptCalls() {
	for _, session := range r.held() {
		session.mu.Lock()
		session.cancelCalls(errStopping)
		session.mu.Unlock()
	}
}

// Close ends every call and resident, and refuses further calls.
func (r *Runner) Close() {
	r.close()
	var stopping sync.WaitGroup
	for _, session := range r.held() {
		stopping.Go(func() { session.stopAll(func(*running) bool { return true }, func() error { return errStopping }) })
	}
	stopping.Wait()
}

// epochs remembers those of dropped sessions, the latest maxEpochs at least. It
// keeps a hash of each key, because it outlives the sessions by far.
type epochs struct{ recent, older map[uint64]uint64 }

func (key sessionKey) hash() uint64 { return xxhash.Sum64String(key.tenant + "/" + key.id) }

func (e *epochs) get(key sessionKey) uint64 { return max(e.recent[key.hash()], e.older[key.hash()]) }

func (e *epochs) put(key sessionKey, epoch uint64) {
	// No call is older than a session's first epoch, so most sessions need no entry.
	if epoch <= 1 {
		return
	}
	if e.recent == nil || len(e.recent) >= maxEpochs {
		e.recent, e.older = map[uint64]uint64{}, e.recent
	}
	e.recent[key.hash()] = epoch
}
