package rpc

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	middleware "github.com/grpc-ecosystem/go-grpc-middleware/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/identity"
)

// chain is grpc.ChainUnaryInterceptor for calls that have no grpc.Server.
func chain(interceptors []grpc.UnaryServerInterceptor) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		for _, interceptor := range slices.Backward(interceptors) {
			next := handler
			handler = func(ctx context.Context, req any) (any, error) { return interceptor(ctx, req, info, next) }
		}
		return handler(ctx, req)
	}
}

// chainStreams is grpc.ChainStreamInterceptor for calls that have no grpc.Server.
func chainStreams(interceptors []grpc.StreamServerInterceptor) grpc.StreamServerInterceptor {
	return func(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		for _, interceptor := range slices.Backward(interceptors) {
			next := handler
			handler = func(srv any, stream grpc.ServerStream) error { return interceptor(srv, stream, info, next) }
		}
		return handler(srv, stream)
	}
}

// errorInterceptor makes sure that every failure leaves as a status, and that
// the details of an unexpected one go to the log and not to the caller.
type errorInterceptor struct{ log *slog.Logger }

func (e errorInterceptor) around(ctx context.Context, method string, call func() error) (err error) {
	defer func() { err = e.translate(ctx, method, err, recover()) }()
	return call()
}

func (e errorInterceptor) stream(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	return e.around(stream.Context(), info.FullMethod, func() error { return handler(srv, stream) })
}

func (e errorInterceptor) translate(ctx context.Context, method string, err error, panicked any) error {
	switch st, isStatus := status.FromError(err); {
	case panicked != nil:
		e.log.ErrorContext(ctx, "handler panicked", "method", method, "panic", panicked, "stack", string(debug.Stack()))
	case err == nil:
		return nil
	case isStatus:
		level := slog.LevelDebug
		if reason := fault.ReasonOf(err); reason == fault.Internal || reason == fault.StorageFailed {
			level = slog.LevelError
		}
		e.log.Log(ctx, level, "call failed", "method", method, "code", st.Code(), "error", st.Message())
		return st.Err()
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return status.FromContextError(err).Err()
	default:
		e.log.ErrorContext(ctx, "call failed", "method", method, "error", err)
	}
	return fault.New(fault.Internal, "Reins failed in %s; its log has the details", method).GRPCStatus().Err()
}

// recheckInterval bounds how long a stream outlives its credential.
const recheckInterval = 5 * time.Second

// rechecker is a Guard whose credentials can lapse while a stream is open.
type rechecker interface {
	Recheck(ctx context.Context) error
}

type authInterceptor struct {
	guard Guard
	log   *slog.Logger
}

// refuse logs a credential that the guard did not take, and returns the error for the caller.
func (a authInterceptor) refuse(ctx context.Context, method string, err error) error {
	who, cause, err := identity.Refused(err)
	noteTenant(identity.With(ctx, who), nil)
	if cause != "" {
		var from string
		if p, ok := peer.FromContext(ctx); ok {
			from = p.Addr.String()
		}
		a.log.WarnContext(ctx, "a credential was refused", "method", method, "peer", from, "tenant", who.Tenant, "name", who.Name, "cause", cause)
	}
	return err
}

// isOpen is true of health and reflection, which say nothing about any tenant.
func isOpen(method string) bool {
	return strings.HasPrefix(method, "/grpc.health.") || strings.HasPrefix(method, "/grpc.reflection.")
}

// needsNoKey is true of those, and of the methods by which one signs in.
func needsNoKey(method string) bool {
	return isOpen(method) || slices.Contains(identity.RolesFor(method), identity.Anyone)
}

// admit returns a context that holds the caller.
func (a authInterceptor) admit(ctx context.Context, method string) (context.Context, error) {
	if isOpen(method) {
		return ctx, nil
	}
	admitted, err := a.guard.Admit(ctx, method)
	if err != nil {
		return nil, a.refuse(ctx, method, err)
	}
	noteTenant(admitted, nil)
	return admitted, nil
}

// noteRequest finds the tenant of a service's call in its request.
func noteRequest(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	noteTenant(ctx, req)
	return handler(ctx, req)
}

func (a authInterceptor) stream(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if isOpen(info.FullMethod) {
		return handler(srv, stream)
	}
	ctx, err := a.admit(stream.Context(), info.FullMethod)
	if err != nil {
		return err
	}
	admitted := notedStream{&middleware.WrappedServerStream{ServerStream: stream, WrappedContext: ctx}}
	guard, ok := a.guard.(rechecker)
	if !ok {
		return handler(srv, admitted)
	}
	return handler(srv, &recheckedStream{ServerStream: admitted, checked: time.Now(), check: func() error {
		// An outage of the store or the issuer is no reason to cut a watcher off.
		if err := guard.Recheck(ctx); fault.ReasonOf(err) == fault.Unauthenticated {
			return a.refuse(ctx, info.FullMethod, err)
		}
		return nil
	}})
}

// recheckedStream carries nothing more once its credential is revoked or has expired.
// It checks as messages pass, so an idle watcher costs nothing.
type recheckedStream struct {
	grpc.ServerStream
	check func() error

	mu      sync.Mutex
	checked time.Time
	refusal error
}

func (s *recheckedStream) SendMsg(m any) error {
	if err := s.recheck(); err != nil {
		return err
	}
	return s.ServerStream.SendMsg(m)
}

func (s *recheckedStream) RecvMsg(m any) error {
	if err := s.ServerStream.RecvMsg(m); err != nil {
		return err
	}
	return s.recheck()
}

func (s *recheckedStream) recheck() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.refusal == nil && time.Since(s.checked) > recheckInterval {
		s.refusal = s.check()
		s.checked = time.Now()
	}
	return s.refusal
}
