// Package engine runs sessions: it applies what clients ask for, runs the turn
// loop, and stores every event before anyone hears of it.
//
// One lock guards each session. Whoever holds it emits events, which are folded
// into the state at once, and flushes them to the store before letting go. So
// between holders, the state in memory is exactly the state on disk. Nothing waits
// for another service, a model or a tool while it holds the lock: it goes outside,
// and on its return checks what has changed.
package engine

import (
	"context"
	"log/slog"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/session/internal/admission"
	"github.com/reins/reins/services/session/internal/enforce"
	"github.com/reins/reins/services/session/internal/model"
	"github.com/reins/reins/services/session/internal/outage"
	"github.com/reins/reins/services/session/internal/store"
	"github.com/reins/reins/services/session/internal/valid"
)

// IdlePublisher carries idle events to the driver.
type IdlePublisher interface {
	PublishIdle(context.Context, *internalv1.IdleEvent) error
}

// Options are the engine's dependencies.
type Options struct {
	Config   *config.Source
	Store    *store.Store
	Policy   internalv1.PolicyServiceClient
	Dispatch internalv1.DispatchServiceClient
	Copies   Copies
	Idle     IdlePublisher
	Log      *slog.Logger
	// HandoverWindow is how old a handover may be for this replica to go on with its
	// work. With 0 it neither takes nor makes one.
	HandoverWindow time.Duration
	// InClient says that the replica runs inside a command such as "reins run". It
	// goes on with no work that was handed over, and leaves that for a server.
	InClient bool
	// Republish is the first wait before an unanswered idle event is published
	// again. It defaults to a quarter of a second.
	Republish time.Duration
}

// Engine holds the sessions that this replica owns, or has lately read.
type Engine struct {
	Options
	backends *model.Backends
	enforcer *enforce.Enforcer
	catalog  atomic.Pointer[catalog]
	slots    admission.Slots
	meters   meters
	pacer    *pacer

	policyOutage, dispatchOutage outage.Service

	// ctx ends at Close, and background tracks what runs under it.
	ctx        context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
	// draining is set from the start of a Drain, and handingOver before it if that is one.
	draining, handingOver atomic.Bool

	mu       sync.Mutex
	sessions map[key]*session
	// evicted are the sessions that left memory in mid-work, after a failed commit or a panic.
	// Their logs still show that work, which the sweeper ends as soon as it can.
	evicted map[key]*eviction
	// unstoredStops are the sessions that were stopped while the database could not record it.
	unstoredStops map[key]bool
	// tailed are the sessions that have watchers here and no lease.
	tailed map[*session]store.Tenure
}

type key struct{ tenant, id string }

// New starts an engine.
func New(opts Options) *Engine {
	e := &Engine{Options: opts, backends: model.NewBackends(), sessions: map[key]*session{}, evicted: map[key]*eviction{}, unstoredStops: map[key]bool{}}
	e.policyOutage.Name, e.dispatchOutage.Name = "policy", "dispatch"
	e.ctx, e.stop = context.WithCancel(context.Background())
	e.enforcer = &enforce.Enforcer{Store: opts.Store, Dispatch: opts.Dispatch, Log: opts.Log, Spawn: e.spawn, Report: e.enforced}
	e.meters, e.pacer = newMeters(e), newPacer()
	e.spawn(e.sweep)
	return e
}

// Close abandons whatever still runs, as a crash would. Call Drain first.
func (e *Engine) Close() {
	e.draining.Store(true)
	for _, s := range e.held() {
		s.mu.lock()
		s.evict(errStopping())
		s.mu.unlock()
	}
	e.mu.Lock()
	e.stop()
	e.mu.Unlock()
	e.background.Wait()
	e.backends.Close()
	e.meters.close()
}

// spawn runs work on a goroutine that Close waits for, and whose panic does not
// end the process. After Close the work finds its context ended.
func (e *Engine) spawn(work func(context.Context)) {
	guarded := func() {
		defer e.survivePanic()
		work(e.ctx)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ctx.Err() != nil {
		go guarded()
		return
	}
	e.background.Go(guarded)
}

// survivePanic must be deferred, on every goroutine of the engine's own.
func (e *Engine) survivePanic() {
	if cause := recover(); cause != nil {
		e.logPanic(cause)
	}
}

func (e *Engine) logPanic(cause any) {
	e.Log.Error("the engine panicked", "panic", cause, "stack", string(debug.Stack()))
}

func errStopping() error {
	return fault.New(fault.ServiceUnavailable, "this session replica is stopping; try again")
}

func (e *Engine) held() []*session {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Collect(maps.Values(e.sessions))
}

func (e *Engine) tenant(name string) (*config.Tenant, error) {
	tenant, ok := e.Config.Current().Tenant(name)
	if !ok {
		return nil, fault.New(fault.Forbidden, "tenant %q is not in the server's config", name)
	}
	return tenant, nil
}

func (e *Engine) limit(tenant string) valid.Limit {
	return valid.Limit(e.Config.Current().For(tenant).Limits.InputBytes)
}

func (s *session) limit() valid.Limit { return s.e.limit(s.tenant) }

func (s *session) limits() *config.Limits { return &s.e.Config.Current().For(s.tenant).Limits }
