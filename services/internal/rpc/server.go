// Package rpc sets up the gRPC servers and clients of every service, so that
// all of them authenticate, trace and fail in the same way.
package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/stats"

	"github.com/reins/reins/services/internal/fault"
)

// MaxMessageBytes bounds one message, in either direction.
const MaxMessageBytes = 32 << 20

const maxHeaderBytes = 64 << 10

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
	errs     errorInterceptor
	auth     authInterceptor
	unary    grpc.UnaryServerInterceptor // runs after auth, once the request has been read
	stream   grpc.StreamServerInterceptor
	observer stats.Handler // nil when telemetry is off
	health   *healthServer
	services []service

	mu       sync.Mutex
	running  []transport
	stopping bool
	calls    sync.WaitGroup // those that bypass gRPC's transport
	// halted ends those calls, as Stop does the others.
	halted context.Context
	halt   context.CancelFunc
}

type transport interface {
	GracefulStop()
	Stop()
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
		errs:   errs,
		auth:   auth,
		unary:  chain(slices.Concat([]grpc.UnaryServerInterceptor{noteRequest}, opts.Unary)),
		stream: chainStreams(slices.Concat([]grpc.StreamServerInterceptor{errs.stream, auth.stream}, opts.Stream)),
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

// Serve takes gRPC calls from listener until Shutdown. With no TLS settings they come in plain text.
func (s *Server) Serve(listener net.Listener, secure *tls.Config) error {
	if secure == nil {
		return s.serve(listener, insecure.NewCredentials())
	}
	return s.serve(listener, credentials.NewTLS(secure))
}

// run has a transport stop with the server.
func (s *Server) run(t transport) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running = append(s.running, t); s.stopping {
		t.Stop()
	}
}

func (s *Server) serve(listener net.Listener, creds credentials.TransportCredentials) error {
	server := s.newTransport(creds)
	s.run(server)
	if err := server.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

func (s *Server) newTransport(creds credentials.TransportCredentials) *grpc.Server {
	opts := []grpc.ServerOption{
		grpc.Creds(creds),
		grpc.StreamInterceptor(s.stream),
		grpc.MaxRecvMsgSize(MaxMessageBytes),
		grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(connWindow),
		// Workers keep their grown stacks. When all are busy, calls get new goroutines.
		grpc.NumStreamWorkers(4),
		grpc.ConnectionTimeout(greetingTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: time.Minute}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	}
	if s.observer != nil {
		opts = append(opts, grpc.StatsHandler(s.observer))
	}
	server := grpc.NewServer(opts...)
	s.registerAll(guardedRoutes{server, s})
	return server
}

// guardedRoutes has a gRPC server leave its unary calls to Server.call.
type guardedRoutes struct {
	*grpc.Server
	owner *Server
}

// RegisterService implements grpc.ServiceRegistrar.
func (g guardedRoutes) RegisterService(desc *grpc.ServiceDesc, impl any) {
	guarded := *desc
	guarded.Methods = slices.Clone(desc.Methods)
	for i, m := range desc.Methods {
		path := "/" + desc.ServiceName + "/" + m.MethodName
		guarded.Methods[i].Handler = func(_ any, ctx context.Context, read func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
			return g.owner.call(ctx, path, method{impl, m.Handler}, read)
		}
	}
	g.Server.RegisterService(&guarded, impl)
}

// call runs a unary method. It admits the caller before it reads the request, which an interceptor
// can't do: otherwise anyone could have the server unpack and decode messages of the largest size.
func (s *Server) call(ctx context.Context, path string, m method, read func(any) error) (response any, err error) {
	err = s.errs.around(ctx, path, func() error {
		admitted, err := s.auth.admit(ctx, path)
		if err == nil {
			response, err = m.handle(m.impl, admitted, read, s.unary)
		}
		return err
	})
	return response, err
}

func (s *Server) registerAll(to reflection.GRPCServer) {
	for _, service := range s.services {
		to.RegisterService(service.desc, service.impl)
	}
	healthpb.RegisterHealthServer(to, s.health)
	reflection.Register(to)
}

// direct does for a call that bypasses gRPC's transport what that would: it counts
// the call in, observes it, and cancels it when the server halts.
func (s *Server) direct(ctx context.Context, method string, call func(context.Context) error) (err error) {
	if !s.enter() {
		return fault.New(fault.ServiceUnavailable, "Reins is stopping").GRPCStatus().Err()
	}
	defer s.calls.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.halted, cancel)()
	if s.observer != nil {
		ctx = s.observer.TagRPC(ctx, &stats.RPCTagInfo{FullMethodName: method})
		defer func(begin time.Time) {
			s.observer.HandleRPC(ctx, &stats.End{BeginTime: begin, EndTime: time.Now(), Error: err})
		}(time.Now())
	}
	return call(ctx)
}

func (s *Server) enter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.stopping {
		s.calls.Add(1)
	}
	return !s.stopping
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
	stopped.Go(s.calls.Wait)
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
