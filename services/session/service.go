// Package session is the service that clients talk to. It keeps each session's
// log, runs its turns, and reaches policy and dispatch only through their contracts.
package session

import (
	"context"
	"errors"
	"log/slog"

	"google.golang.org/grpc"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/session/internal/access"
	"github.com/reins/reins/services/session/internal/admin"
	"github.com/reins/reins/services/session/internal/api"
	"github.com/reins/reins/services/session/internal/auth"
	"github.com/reins/reins/services/session/internal/cluster"
	"github.com/reins/reins/services/session/internal/engine"
	"github.com/reins/reins/services/session/internal/retention"
	"github.com/reins/reins/services/session/internal/store"
	"github.com/reins/reins/services/session/internal/webhook"
	"github.com/reins/reins/services/session/internal/workspaces"
)

// IdlePublisher tells the driver that an armed Goal can run.
type IdlePublisher = engine.IdlePublisher

// Options are what a replica needs from its surroundings.
type Options struct {
	Config *config.Source
	// Address is where other replicas reach this one.
	Address string
	// InClient says that the replica runs inside a command such as "reins run". It
	// then takes an idle session over before it changes it, so that the turn runs
	// with that command's flags and keys, and ends with it.
	InClient bool
	// Policy and Dispatch lead to any replica of those services.
	Policy, Dispatch grpc.ClientConnInterface
	// Dial connects to a particular replica of session or dispatch.
	Dial func(service string, addresses ...string) (*grpc.ClientConn, error)
	Idle IdlePublisher
	Log  *slog.Logger
}

// Service is one replica of session.
type Service struct {
	config     *config.Source
	store      *store.Store
	engine     *engine.Engine
	forwarder  *cluster.Forwarder
	dispatch   *cluster.Router
	workspaces *workspaces.Front
	guard      *access.Guard
	webhooks   *webhook.Deliverer
	inClient   bool
	// auth is nil until RegisterAuth.
	auth *auth.Server
	// stopExpiry ends retention's work, and waits for that.
	stopExpiry func()
}

// New opens the database and starts a replica.
func New(ctx context.Context, opts Options) (*Service, error) {
	cfg := opts.Config.Current()
	url, err := cfg.Storage.Postgres()
	if err != nil {
		return nil, config.Invalid(err)
	}
	db, err := store.Open(ctx, store.Options{
		PostgresURL: url,
		Dir:         cfg.DataDir,
		Address:     opts.Address,
		Lease:       cfg.Storage.Lease.Duration,
		SessionQuota: func(name string) int {
			if tenant, ok := opts.Config.Current().Tenant(name); ok {
				return tenant.Quotas.Sessions
			}
			return 0
		},
		Actor: func(ctx context.Context) string { return identity.From(ctx).Name },
		Log:   opts.Log,
	})
	if err != nil {
		return nil, err
	}
	s := &Service{
		config:   opts.Config,
		store:    db,
		inClient: opts.InClient,
		dispatch: cluster.NewRouter(opts.Dispatch, opts.Dial, cfg.Server.DrainTimeout.Duration+cfg.Storage.Lease.Duration),
	}
	s.workspaces = workspaces.New(reinsv1.NewWorkspaceServiceClient(s.dispatch), db)
	s.engine = engine.New(engine.Options{
		Config:   opts.Config,
		Store:    db,
		Policy:   internalv1.NewPolicyServiceClient(opts.Policy),
		Dispatch: internalv1.NewDispatchServiceClient(s.dispatch),
		Copies:   s.workspaces,
		Idle:     opts.Idle,
		Log:      opts.Log,

		HandoverWindow: cfg.Server.HandoverWindow.Duration,
		InClient:       opts.InClient,
	})
	s.guard = &access.Guard{Store: db, InMemory: s.engine.PrivateTo}
	s.stopExpiry = (&retention.Expirer{Config: opts.Config, Store: db, Engine: s.engine, Workspaces: s.workspaces, Log: opts.Log}).Start()
	s.forwarder = cluster.NewForwarder(cluster.ForwarderOptions{
		Store:    db,
		Dial:     opts.Dial,
		Lease:    cfg.Storage.Lease.Duration,
		Replicas: cfg.Services.Session,
		Takes:    opts.InClient,
		Yield: func(ctx context.Context, id string) bool {
			return s.guard.CheckSession(ctx, id) == nil && s.engine.Yield(ctx, engine.Call{Tenant: identity.From(ctx).Tenant, Session: id})
		},
	})
	s.webhooks = webhook.Start(webhook.Options{Config: opts.Config, Store: db, Log: opts.Log})
	return s, nil
}

// Register adds the public services, and the driver's, to a server.
func (s *Service) Register(r grpc.ServiceRegistrar) {
	reinsv1.RegisterSessionServiceServer(r, api.NewSessions(s.engine, s.store, s.dispatch))
	internalv1.RegisterGoalServiceServer(r, api.NewGoals(s.engine))
	reinsv1.RegisterWorkspaceServiceServer(r, s.workspaces)
	reinsv1.RegisterAdminServiceServer(r, admin.New(s.config, s.store, s.engine, s.forwarder))
}

// RegisterAuth adds the service that signs browsers in, and has gate accept them.
func (s *Service) RegisterAuth(r grpc.ServiceRegistrar, gate *identity.Gate, log *slog.Logger) {
	gate.AcceptSignIns(s.store.LookupSignIn)
	s.auth = auth.New(gate, s.store, log, s.inClient)
	reinsv1.RegisterAuthServiceServer(r, s.auth)
}

// UnaryInterceptor passes a call on to the replica that owns its session, and hides what is
// private from it. Like StreamInterceptor, it belongs after authentication.
func (s *Service) UnaryInterceptor(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	return s.forwarder.UnaryInterceptor(ctx, req, info, func(ctx context.Context, req any) (any, error) {
		return s.guard.UnaryInterceptor(ctx, req, info, handler)
	})
}

// StreamInterceptor is UnaryInterceptor for streams.
func (s *Service) StreamInterceptor(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	return s.forwarder.StreamInterceptor(srv, stream, info, func(srv any, stream grpc.ServerStream) error {
		return s.guard.StreamInterceptor(srv, stream, info, handler)
	})
}

// LookupKey returns the API key with this hash, or nil if none is in force. For
// one that has ended, the error tells the log whose it was.
func (s *Service) LookupKey(ctx context.Context, hash []byte) (*reinsv1.ApiKey, error) {
	key, err := s.store.LookupKey(ctx, hash)
	if key == nil && err == nil {
		if ended, _ := s.store.AnyKey(ctx, hash); ended != nil {
			return nil, identity.KeyEnded(ended)
		}
	}
	return key, err
}

// Ping reports whether the database answers.
func (s *Service) Ping(ctx context.Context) error { return s.store.Ping(ctx) }

// BusyForGuests reports whether a replica in a client works on what another process sent.
func (s *Service) BusyForGuests() bool { return s.engine.BusyForGuests() }

// Drain lets running steps finish until ctx ends, and then sends watchers to
// other replicas. With handOver the next server goes on with each session's work.
// The server can stop once it returns.
func (s *Service) Drain(ctx context.Context, handOver bool) {
	s.stopExpiry()
	s.forwarder.Drain()
	s.engine.Drain(ctx, handOver)
	s.forwarder.Close()
	s.store.EndFeeds()
}

// Close ends whatever still runs, and gives up every lease.
func (s *Service) Close() (err error) {
	if s.auth != nil {
		err = s.auth.Close()
	}
	s.stopExpiry()
	s.engine.Close()
	s.webhooks.Close()
	s.forwarder.Close()
	s.dispatch.Close()
	return errors.Join(err, s.store.Close())
}
