// Package rpc sets up the gRPC servers and clients of every service, so that
// all of them authenticate, trace and fail in the same way.
package rpc

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/stats"
)

// MaxMessageBytes bounds one message, in either direction.
const MaxMessageBytes = 32 << 20

// Fixed windows spare each call the pings by which gRPC would size them.
const (
	streamWindow = 256 << 10
	connWindow   = 16 << 20
)

// Guard decides who may call. The context that it returns holds the caller.
type Guard interface {
	Admit(ctx context.Context, method string) (context.Context, error)
}

// ServerOptions configure a Server.
type ServerOptions struct {
	Guard Guard
	Log   *slog.Logger
	// Observe turns on a span and a metric for each call.
	Observe bool
	// Unary and Stream run last, when the caller is known.
	Unary  []grpc.UnaryServerInterceptor
	Stream []grpc.StreamServerInterceptor
}

// Server serves one service's handlers, on a listener and within the process.
// Register them all before the first call of Serve or Connect.
type Server struct {
	log      *slog.Logger
	unary    grpc.UnaryServerInterceptor
	stream   []grpc.StreamServerInterceptor
	observer stats.Handler // nil when telemetry is off
	health   *healthServer
	services []service

	mu       sync.Mutex
	running  []*grpc.Server
	stopping bool
	direct   sync.WaitGroup // calls that bypass the transport
	// halted ends those calls, as Stop does the others.
	halted context.Context
	halt   context.CancelFunc
}

type service struct {
	desc *grpc.ServiceDesc
	impl any
}

// NewServer returns a server with no handlers.
func NewServer(opts ServerOptions) *Server {
	errs, auth := errorInterceptor{opts.Log}, authInterceptor{opts.Guard, opts.Log}
	s := &Server{
		log:    opts.Log,
		unary:  chain(slices.Concat([]grpc.UnaryServerInterceptor{errs.unary, auth.unary}, opts.Unary)),
		stream: slices.Concat([]grpc.StreamServerInterceptor{errs.stream, auth.stream}, opts.Stream),
		health: newHealthServer(),
	}
	s.halted, s.halt = context.WithCancel(context.Background())
	if opts.Observe {
		s.observer = newObserver()
	}
	return s
}

// RegisterService implements grpc.ServiceRegistrar.
func (s *Server) RegisterService(desc *grpc.ServiceDesc, impl any) {
	s.services = append(s.services, service{desc, impl})
	s.health.SetServingStatus(desc.ServiceName, healthpb.HealthCheckResponse_SERVING)
}

// SetReady sets what health checks answer.
func (s *Server) SetReady(ready bool) {
	status := healthpb.HealthCheckResponse_NOT_SERVING
	if ready {
		status = healthpb.HealthCheckResponse_SERVING
	}
	s.health.SetServingStatus("", status)
	for _, service := range s.services {
		s.health.SetServingStatus(service.desc.ServiceName, status)
	}
}

// Serve takes calls from listener until Shutdown.
func (s *Server) Serve(listener net.Listener, creds credentials.TransportCredentials) error {
	server := s.newTransport(creds)
	s.mu.Lock()
	s.running = append(s.running, server)
	if s.stopping {
		server.Stop()
	}
	s.mu.Unlock()
	if err := server.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

func (s *Server) newTransport(creds credentials.TransportCredentials) *grpc.Server {
	opts := []grpc.ServerOption{
		grpc.Creds(creds),
		grpc.UnaryInterceptor(s.unary),
		grpc.ChainStreamInterceptor(s.stream...),
		grpc.MaxRecvMsgSize(MaxMessageBytes),
		grpc.MaxHeaderListSize(64 << 10),
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(connWindow),
		// Workers keep their grown stacks. When all are busy, calls get new goroutines.
		grpc.NumStreamWorkers(4),
		grpc.ConnectionTimeout(10 * time.Second),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: time.Minute}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	}
	if s.observer != nil {
		opts = append(opts, grpc.StatsHandler(s.observer))
	}
	server := grpc.NewServer(opts...)
	for _, service := range s.services {
		server.RegisterService(service.desc, service.impl)
	}
	healthpb.RegisterHealthServer(server, s.health)
	reflection.Register(server)
	return server
}

// Shutdown takes no more calls, lets those in progress run until ctx ends, and
// then cancels them.
func (s *Server) Shutdown(ctx context.Context) {
	s.health.stop()
	s.mu.Lock()
	s.stopping = true
	running := s.running
	s.mu.Unlock()

	var stopped sync.WaitGroup
	for _, server := range running {
		stopped.Go(server.GracefulStop)
	}
	stopped.Go(s.direct.Wait)
	done := make(chan struct{})
	go func() {
		stopped.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-ctx.Done():
		for _, server := range running {
			// Not waited for: behind a GracefulStop, Stop would wait for the handlers.
			go server.Stop()
		}
	}
	s.halt()
}
