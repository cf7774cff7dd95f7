// Package engine runs sessions: it applies what clients ask for, runs the turn
// loop, and stores every event before anyone hears of it.
//
// One mutex guards each session. Whoever holds it emits events, which are folded
// into the state at once, and flushes them to the store before letting go. So
// between holders, the state in memory is exactly the state on disk.
package engine

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/session/internal/model"
	"github.com/reins/reins/services/session/internal/store"
)

// serviceTimeout bounds a call to another service that runs no tool.
const serviceTimeout = 15 * time.Second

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
	Idle     IdlePublisher
	Log      *slog.Logger
	// Republish is the first wait before an unanswered idle event is published
	// again. It defaults to a quarter of a second.
	Republish time.Duration
}

// Engine holds the sessions that this replica owns.
type Engine struct {
	Options
	backends *model.Backends
	ownTools []ownTool
	catalog  catalog
	slots    slots
	meters   meters

	// ctx ends at Close, and background tracks what runs under it.
	ctx        context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
	draining   atomic.Bool

	mu       sync.Mutex
	sessions map[key]*session
	// unsaved are the sessions that a storage error evicted. Their logs still
	// show work in progress, which the sweeper ends once storage is back.
	unsaved map[key]bool
}

type key struct{ tenant, id string }

// New starts an engine.
func New(opts Options) *Engine {
	e := &Engine{Options: opts, backends: model.NewBackends(), ownTools: ownTools(), sessions: map[key]*session{}, unsaved: map[key]bool{}}
	e.ctx, e.stop = context.WithCancel(context.Background())
	e.meters = newMeters(e)
	e.background.Go(e.sweep)
	return e
}

// Close abandons whatever still runs, as a crash would. Call Drain first.
func (e *Engine) Close() {
	e.draining.Store(true)
	for _, s := range e.held() {
		s.mu.Lock()
		s.evict(errStopping())
		s.mu.Unlock()
	}
	e.stop()
	e.background.Wait()
	e.backends.Close()
	e.meters.close()
}

func errStopping() error {
	return fault.New(fault.ServiceUnavailable, "this session replica is stopping; try again")
}

func (e *Engine) held() []*session {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Collect(maps.Values(e.sessions))
}

// entry returns the one session object for a key, locked, and perhaps not loaded.
func (e *Engine) entry(k key) (*session, error) {
	for {
		e.mu.Lock()
		s := e.sessions[k]
		if s == nil && !e.draining.Load() {
			s = &session{e: e, key: k}
			e.sessions[k] = s
		}
		e.mu.Unlock()
		if s == nil {
			return nil, errStopping()
		}
		s.mu.Lock()
		if s.gone == nil {
			s.lastUse = time.Now()
			return s, nil
		}
		s.mu.Unlock()
	}
}

// lock returns a session locked, owned and loaded.
func (e *Engine) lock(ctx context.Context, tenant, id string) (*session, error) {
	if id == "" {
		return nil, fault.New(fault.InvalidArgument, "session_id is missing")
	}
	for {
		s, err := e.entry(key{tenant, id})
		if err != nil {
			return nil, err
		}
		if !s.stillOwned(ctx) {
			s.mu.Unlock()
			continue
		}
		if err := s.load(ctx); err != nil {
			s.evict(err)
			s.mu.Unlock()
			return nil, err
		}
		return s, nil
	}
}

func (e *Engine) tenant(name string) (*config.Tenant, error) {
	tenant, ok := e.Config.Current().Tenant(name)
	if !ok {
		return nil, fault.New(fault.Forbidden, "tenant %q is not in the server's config", name)
	}
	return tenant, nil
}

// ask makes a call to another service within serviceTimeout.
func ask[Req, Res any](ctx context.Context, rpc func(context.Context, *Req, ...grpc.CallOption) (*Res, error), req *Req) (*Res, error) {
	ctx, cancel := context.WithTimeout(ctx, serviceTimeout)
	defer cancel()
	return rpc(ctx, req)
}
