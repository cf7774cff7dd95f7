package tool

import (
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/internal/fault"
)

const (
	// sessionIdle outlasts a slow model's reply and a human's pause for thought.
	sessionIdle   = 30 * time.Minute
	sweepInterval = time.Minute
	maxFences     = 1 << 16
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
	if r.closed {
		return nil, nil, fault.New(fault.ServiceUnavailable, "dispatch is stopping; try again")
	}
	if session = r.sessions[key]; session == nil {
		session = &Session{epoch: r.fences.get(key)}
		r.sessions[key] = session
	}
	if r.sweeper == nil {
		r.sweeper = time.AfterFunc(sweepInterval, r.sweep)
	}
	session.users++
	return session, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		session.users--
		session.used = time.Now()
	}, nil
}

// sweep drops the sessions that have long had nothing running.
func (r *Runner) sweep() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key := range r.sessions {
		r.dropIfIdle(key, sessionIdle)
	}
	if len(r.sessions) == 0 || r.closed {
		r.sweeper = nil
		return
	}
	r.sweeper.Reset(sweepInterval)
}

// dropIfIdle needs the Runner's lock.
func (r *Runner) dropIfIdle(key sessionKey, idle time.Duration) {
	session := r.sessions[key]
	if session == nil {
		return
	}
	session.mu.Lock()
	defer session.mu.Unlock()
	if session.users > 0 || len(session.running) > 0 {
		session.used = time.Now()
	} else if time.Since(session.used) >= idle {
		r.fences.put(key, session.epoch)
		delete(r.sessions, key)
	}
}

// Close ends every call and resident, and refuses further calls.
func (r *Runner) Close() {
	var stopping sync.WaitGroup
	r.mu.Lock()
	r.closed = true
	if r.sweeper != nil {
		r.sweeper.Stop()
	}
	for _, session := range r.sessions {
		stopping.Go(session.stopAll)
	}
	r.mu.Unlock()
	stopping.Wait()
}

// fences remembers the epochs of dropped sessions, the latest maxFences at least.
// It keeps a hash of each key, because it outlives the sessions by far.
type fences struct{ recent, older map[uint64]uint64 }

func (key sessionKey) hash() uint64 { return xxhash.Sum64String(key.tenant + "/" + key.id) }

func (f *fences) get(key sessionKey) uint64 { return max(f.recent[key.hash()], f.older[key.hash()]) }

func (f *fences) put(key sessionKey, epoch uint64) {
	// No call is older than a session's first epoch, so most sessions need no fence.
	if epoch <= 1 {
		return
	}
	if f.recent == nil || len(f.recent) >= maxFences {
		f.recent, f.older = map[uint64]uint64{}, f.recent
	}
	f.recent[key.hash()] = epoch
}
