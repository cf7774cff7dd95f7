package main

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"google.golang.org/grpc"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/dispatch"
	"github.com/reins/reins/services/driver"
	"github.com/reins/reins/services/internal/bus"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/internal/rpc"
	"github.com/reins/reins/services/policy"
	"github.com/reins/reins/services/session"
)

const (
	// watcherGrace is how long streams get to end once their sessions have drained.
	watcherGrace = time.Second
	// interruptGrace is how long calls get to return once dispatch has interrupted them.
	interruptGrace = 3 * time.Second
)

// forServices are the options of a server that only the other services call.
func (n *node) forServices(peers identity.Services) rpc.ServerOptions {
	loaded := rpc.Loaded{Config: n.source}
	return rpc.ServerOptions{Guard: peers, Unary: []grpc.UnaryServerInterceptor{loaded.Unary}, Stream: []grpc.StreamServerInterceptor{loaded.Stream}}
}

func (n *node) startPolicy(peers identity.Services) (*rpc.Server, error) {
	key, err := n.key("policy.key", n.cfg.Services.PolicyKeyFile, "services.policy_key_file")
	if err != nil {
		return nil, err
	}
	server := n.newServer(n.forServices(peers))
	internalv1.RegisterPolicyServiceServer(server, policy.New(policy.Options{Config: n.source, Key: []byte(key)}))
	n.onStop(server.Shutdown)
	return server, nil
}

func (n *node) startDispatch(peers identity.Services, policy grpc.ClientConnInterface, claims *dispatch.Claims) (*dispatch.Service, *rpc.Server) {
	service := dispatch.New(dispatch.Options{Config: n.source, Policy: internalv1.NewPolicyServiceClient(policy), Log: n.log})
	opts := n.forServices(peers)
	if claims != nil {
		opts.Unary, opts.Stream = append(opts.Unary, claims.UnaryInterceptor), append(opts.Stream, claims.StreamInterceptor)
	}
	server := n.newServer(opts)
	service.Register(server)
	n.onStop(func(drain context.Context) {
		service.ClosePorts()
		// A command that outlasts the drain is interrupted, and still gets to say so.
		last, cancel := context.WithCancel(context.Background())
		defer cancel()
		defer context.AfterFunc(drain, func() {
			service.InterruptCalls()
			time.AfterFunc(interruptGrace, cancel)
		})()
		server.Shutdown(last)
		service.Close()
	})
	return service, server
}

// sessionNeeds is what differs for session between running together and apart.
type sessionNeeds struct {
	localKey string
	// address is where other replicas reach this one.
	address  string
	inClient bool
	peers    identity.Services
	dialer   *rpc.Dialer
	policy   grpc.ClientConnInterface
	dispatch grpc.ClientConnInterface
	bus      *bus.Bus
}

func (n *node) startSession(ctx context.Context, needs sessionNeeds) (*session.Service, *rpc.Server, error) {
	service, err := session.New(ctx, session.Options{
		Config:   n.source,
		Address:  needs.address,
		InClient: needs.inClient,
		Policy:   needs.policy,
		Dispatch: needs.dispatch,
		Idle:     needs.bus,
		Dial:     needs.dialer.Dial,
		Log:      n.log,
	})
	if err != nil {
		return nil, nil, err
	}
	gate := identity.NewGate(n.source, needs.localKey, service.LookupKey, needs.peers)
	server := n.newServer(rpc.ServerOptions{
		Guard:  gate,
		Unary:  []grpc.UnaryServerInterceptor{service.UnaryInterceptor},
		Stream: []grpc.StreamServerInterceptor{service.StreamInterceptor},
	})
	service.Register(server)
	service.RegisterAuth(server, gate, n.log)
	n.onStop(func(drain context.Context) {
		service.Drain(drain, n.handOver)
		grace, cancel := context.WithTimeout(context.Background(), watcherGrace)
		defer cancel()
		server.Shutdown(grace)
		if err := service.Close(); err != nil {
			n.log.Error("the store did not close cleanly", "error", err)
		}
	})
	return service, server, nil
}

func (n *node) startDriver(events *bus.Bus, session grpc.ClientConnInterface) {
	n.spawn(func(ctx context.Context) { driver.Run(ctx, events, internalv1.NewGoalServiceClient(session), n.log) })
}

func (n *node) localKey() (string, error) {
	return n.key(identity.LocalKeyFile, n.cfg.Auth.LocalKeyFile, "auth.local_key_file")
}

// key reads the configured file, or else keeps one of the given name in the data
// folder. It never makes up a configured one, since each replica would make its own.
func (n *node) key(name, configured, setting string) (string, error) {
	if configured == "" {
		return identity.EnsureKeyFile(filepath.Join(n.cfg.DataDir, name))
	}
	key, err := identity.ReadKeyFile(configured)
	if err != nil {
		return "", config.Invalid(fmt.Errorf("%s: %w", setting, err))
	}
	return key, nil
}
