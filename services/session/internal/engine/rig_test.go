package engine_test

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/services/dispatch"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/config/configtest"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/internal/rpc"
	"github.com/reins/reins/services/policy"
	"github.com/reins/reins/services/session/internal/engine"
	"github.com/reins/reins/services/session/internal/store"
)

const patience = time.Minute

var overNetwork = flag.Bool("network", false, "reach policy and dispatch over TCP, and not in process")

// rig is an engine with the real store, policy and dispatch. The test plays the
// model, one reply at a time, and the network between session and the driver.
type rig struct {
	t         *testing.T
	options   engine.Options
	engine    *engine.Engine
	workspace string
	requests  chan chan providertest.Reply

	// latest is the last request that the model got.
	latest atomic.Pointer[providertest.Request]
	// script, once set, answers every request.
	script atomic.Pointer[func(*providertest.Request) providertest.Reply]

	mu        sync.Mutex
	published []*internalv1.IdleEvent
	news      chan struct{}
}

func newRig(t *testing.T, settings string) *rig {
	r := &rig{t: t, workspace: t.TempDir(), requests: make(chan chan providertest.Reply), news: make(chan struct{}, 1)}
	provider := providertest.NewFunc(t, func(request *providertest.Request) providertest.Reply {
		r.latest.Store(request)
		if script := r.script.Load(); script != nil {
			return (*script)(request)
		}
		reply := make(chan providertest.Reply, 1)
		select {
		case r.requests <- reply:
		case <-request.Gone:
		}
		select {
		case answer := <-reply:
			return answer
		case <-request.Gone:
			return providertest.Hang()
		}
	})
	source := configtest.Source(t, settings+"\n"+provider.Config(providertest.Chat)+"prompt_layout = \"narrow\"\n")
	log := slog.New(slog.DiscardHandler)
	connect := func(register func(grpc.ServiceRegistrar)) grpc.ClientConnInterface {
		server := rpc.NewServer(rpc.ServerOptions{Guard: identity.Services{Token: "token"}, Log: log})
		register(server)
		if *overNetwork {
			return r.listenAndDial(server, source.Current())
		}
		return server.Connect(identity.ServiceHeader, "token")
	}
	policies := internalv1.NewPolicyServiceClient(connect(func(server grpc.ServiceRegistrar) {
		internalv1.RegisterPolicyServiceServer(server, policy.New(policy.Options{Config: source, Key: []byte("key")}))
	}))
	tools := dispatch.New(dispatch.Options{Config: source, Policy: policies})
	t.Cleanup(tools.Close)
	events, err := store.Open(t.Context(), store.Options{Dir: t.TempDir()})
	r.must(err)
	t.Cleanup(func() { _ = events.Close() })
	r.options = engine.Options{
		Config: source, Store: events, Policy: policies, Dispatch: internalv1.NewDispatchServiceClient(connect(tools.Register)),
		Idle: r, Log: log, Republish: 5 * time.Millisecond, HandoverWindow: time.Hour,
	}
	r.engine = engine.New(r.options)
	t.Cleanup(func() { r.engine.Close() })
	return r
}

func (r *rig) listenAndDial(server *rpc.Server, cfg *config.Config) *grpc.ClientConn {
	listener, err := (&net.ListenConfig{}).Listen(r.t.Context(), "tcp", "127.0.0.1:0")
	r.must(err)
	go func() { _ = server.Serve(listener, nil) }()
	r.t.Cleanup(func() { server.Shutdown(r.t.Context()) })
	dialer, err := rpc.NewDialer(cfg, "token", false)
	r.must(err)
	conn, err := dialer.Dial("test", listener.Addr().String())
	r.must(err)
	r.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// crash replaces the engine without letting it store anything more.
func (r *rig) crash() {
	r.engine.Close()
	r.engine = engine.New(r.options)
}

// deploy hands all work over at once, to an engine that has the given handover window.
func (r *rig) deploy(window time.Duration) {
	over, cancel := context.WithCancel(r.t.Context())
	cancel()
	r.engine.Drain(over, true)
	r.engine.Close()
	options := r.options
	options.HandoverWindow = max(window, time.Nanosecond)
	r.engine = engine.New(options)
}

func (r *rig) newSession() engine.Call {
	call := engine.Call{Tenant: config.LocalTenant, Actor: "test"}
	session, err := r.engine.Create(r.t.Context(), call, &reinsv1.SessionOptions{Workspace: r.workspace})
	r.must(err)
	call.Session = session.Id
	return call
}

// PublishIdle implements engine.IdlePublisher.
func (r *rig) PublishIdle(_ context.Context, event *internalv1.IdleEvent) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.published = append(r.published, event)
	select {
	case r.news <- struct{}{}:
	default:
	}
	return nil
}

// awaitIdle returns the next idle event that matches, or nil if none comes.
func (r *rig) awaitIdle(match func(*internalv1.IdleEvent) bool) *internalv1.IdleEvent {
	for deadline := time.After(patience); ; {
		r.mu.Lock()
		events := r.published
		r.published = nil
		r.mu.Unlock()
		for _, event := range events {
			if match(event) {
				return event
			}
		}
		select {
		case <-r.news:
		case <-deadline:
			return nil
		}
	}
}

// awaitRequest returns where to put the reply to the next model request, or nil if none comes.
func (r *rig) awaitRequest() chan providertest.Reply {
	select {
	case reply := <-r.requests:
		return reply
	case <-time.After(patience):
		return nil
	}
}

// awaitTurnEnd waits for the first turn to end after a cursor.
func (r *rig) awaitTurnEnd(call engine.Call, cursor uint64) error {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	ended := errors.New("ended")
	err := r.engine.Watch(ctx, call, &reinsv1.WatchSessionRequest{Cursor: cursor}, func(event *reinsv1.Event) error {
		if event.GetTurnEnded() != nil {
			return ended
		}
		return nil
	})
	if errors.Is(err, ended) {
		return nil
	}
	return err
}

// hold waits for the next model request, and returns where to put its reply.
func (r *rig) hold() chan providertest.Reply {
	r.t.Helper()
	reply := r.awaitRequest()
	if reply == nil {
		r.t.Fatal("no model request came")
	}
	return reply
}

// play answers the next model requests, and returns the last of them.
func (r *rig) play(replies ...providertest.Reply) (last *providertest.Request) {
	r.t.Helper()
	for _, reply := range replies {
		to := r.hold()
		last = r.latest.Load()
		to <- reply
	}
	return last
}

// answerWith has the model answer by itself from now on.
func (r *rig) answerWith(script func(*providertest.Request) providertest.Reply) {
	r.script.Store(&script)
}

// events returns a session's log after a cursor.
func (r *rig) events(call engine.Call, cursor uint64) []*reinsv1.Event {
	r.t.Helper()
	page, err := r.engine.Events(r.t.Context(), call, cursor, 1000)
	r.must(err)
	return page.Events
}

func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("it never came to be that %s", what)
		}
	}
}

// done checks a call that returns a session.
func (r *rig) done(session *reinsv1.Session, err error) *reinsv1.Session {
	r.t.Helper()
	r.must(err)
	return session
}

// sent checks a call that sends input, and returns the input's id.
func (r *rig) sent(response *reinsv1.SendInputResponse, err error) string {
	r.t.Helper()
	r.must(err)
	return response.InputId
}

func (r *rig) send(call engine.Call, text string) string {
	r.t.Helper()
	return r.sent(r.engine.Send(r.t.Context(), call, &reinsv1.Input{Text: text}))
}

// startRound sets a Goal and does the driver's part.
func (r *rig) startRound(call engine.Call, budgets *reinsv1.GoalBudgets) {
	r.t.Helper()
	r.done(r.engine.SetGoal(r.t.Context(), call, "the objective", budgets))
	idle := r.awaitIdle(func(e *internalv1.IdleEvent) bool { return e.SessionId == call.Session })
	_, err := r.engine.Continue(r.t.Context(), &internalv1.ContinueGoalRequest{
		Tenant: call.Tenant, SessionId: call.Session, Revision: idle.GetGoal().GetRevision(), IdlePoint: idle.GetIdlePoint(),
	})
	r.must(err)
}

// follow starts to watch a session, and returns the function that waits for its result.
func (r *rig) follow(call engine.Call) func() *reinsv1.Result {
	var result *reinsv1.Result
	ended, watching := make(chan error, 1), make(chan struct{})
	go func() {
		ctx, cancel := context.WithTimeout(r.t.Context(), patience)
		defer cancel()
		started := sync.OnceFunc(func() { close(watching) })
		defer started()
		ended <- r.engine.Watch(ctx, call, &reinsv1.WatchSessionRequest{UntilSettled: true}, func(event *reinsv1.Event) error {
			started()
			result = event.GetResult()
			return nil
		})
	}()
	<-watching
	return func() *reinsv1.Result {
		r.t.Helper()
		r.must(<-ended)
		return result
	}
}

func (r *rig) result(call engine.Call) *reinsv1.Result {
	r.t.Helper()
	return r.follow(call)()
}
