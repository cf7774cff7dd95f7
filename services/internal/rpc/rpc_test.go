package rpc_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/services/internal/config/configtest"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/internal/rpc"
)

const token = "token"

// sessions answers GetSession with the id that get returns, and WatchSession
// with an event a second.
type sessions struct {
	reinsv1.UnimplementedSessionServiceServer
	get func(ctx context.Context, id string) (string, error)
}

func (s sessions) GetSession(ctx context.Context, req *reinsv1.GetSessionRequest) (*reinsv1.GetSessionResponse, error) {
	id, err := s.get(ctx, req.GetSessionId())
	req.SessionId = "changed by the handler"
	return &reinsv1.GetSessionResponse{Session: &reinsv1.Session{Id: id}}, err
}

func (sessions) WatchSession(_ *reinsv1.WatchSessionRequest, stream grpc.ServerStreamingServer[reinsv1.WatchSessionResponse]) error {
	for {
		if err := stream.Send(&reinsv1.WatchSessionResponse{}); err != nil {
			return err
		}
		select {
		case <-time.After(time.Second):
		case <-stream.Context().Done():
			return stream.Context().Err()
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newServer(t testing.TB, guard rpc.Guard, log *slog.Logger, get func(context.Context, string) (string, error)) *rpc.Server {
	server := rpc.NewServer(rpc.ServerOptions{Guard: guard, Log: log})
	reinsv1.RegisterSessionServiceServer(server, sessions{get: get})
	t.Cleanup(func() { server.Shutdown(t.Context()) })
	return server
}

func answering(t testing.TB, guard rpc.Guard, id string) *rpc.Server {
	return newServer(t, guard, slog.New(slog.DiscardHandler), func(context.Context, string) (string, error) { return id, nil })
}

func listen(t testing.TB, server *rpc.Server, address string, secure *tls.Config) string {
	listener, err := net.Listen("tcp", address)
	must(t, err)
	go func() { _ = server.Serve(listener, secure) }()
	return listener.Addr().String()
}

func dial(t testing.TB, config, token string, addresses ...string) *grpc.ClientConn {
	dialer, err := rpc.NewDialer(configtest.Parse(t, config), token, false)
	must(t, err)
	conn, err := dialer.Dial("policy", addresses...)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func get(ctx context.Context, conn grpc.ClientConnInterface, id string) (string, error) {
	resp, err := reinsv1.NewSessionServiceClient(conn).GetSession(ctx, &reinsv1.GetSessionRequest{SessionId: id})
	return resp.GetSession().GetId(), err
}

func connections(t testing.TB, server *rpc.Server, token string) map[string]grpc.ClientConnInterface {
	inProcess := server.Connect(identity.ServiceHeader, token)
	t.Cleanup(func() { inProcess.Close() })
	return map[string]grpc.ClientConnInterface{
		"in process": inProcess,
		"over TCP":   dial(t, "", token, listen(t, server, "127.0.0.1:0", nil)),
	}
}

type secretKey struct{}

func TestACallBehavesTheSameInProcessAndOverTCP(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	server := newServer(t, identity.Services{Token: token}, slog.New(slog.NewTextHandler(&log, nil)), func(ctx context.Context, id string) (string, error) {
		switch id {
		case "context":
			_, hasDeadline := ctx.Deadline()
			return fmt.Sprint(identity.From(ctx).Role, " ", metadata.ValueFromIncomingContext(ctx, "k"), hasDeadline, ctx.Value(secretKey{})), nil
		case "fault":
			return "", fmt.Errorf("wrapped: %w", fault.New(fault.NotFound, "gone"))
		case "plain":
			return "", errors.New("private detail")
		case "panic":
			panic("private detail")
		case "wait":
			<-ctx.Done()
			return "", ctx.Err()
		}
		return "\xff", nil
	})
	for name, conn := range connections(t, server, token) {
		ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(context.WithValue(t.Context(), secretKey{}, 1), "k", "v"), time.Minute)
		defer cancel()
		req := &reinsv1.GetSessionRequest{SessionId: "context"}
		resp, err := reinsv1.NewSessionServiceClient(conn).GetSession(ctx, req)
		if got := resp.GetSession().GetId(); got != "service [v] true <nil>" || req.SessionId != "context" {
			t.Errorf("%s: the handler saw %q (%v), and the request became %v", name, got, err, req)
		}
		for id, want := range map[string]codes.Code{
			"fault": codes.NotFound, "plain": codes.Internal, "panic": codes.Internal, "invalid UTF-8": codes.Internal,
			strings.Repeat("x", rpc.MaxMessageBytes): codes.ResourceExhausted,
		} {
			if _, err := get(ctx, conn, id); status.Code(err) != want || strings.Contains(err.Error(), "private") {
				t.Errorf("%s, %.20s: got %v, want %v", name, id, err, want)
			}
		}
		short, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
		defer cancel()
		if _, err := get(short, conn, "wait"); status.Code(err) != codes.DeadlineExceeded {
			t.Errorf("%s, past the deadline: got %v", name, err)
		}
	}
	server.Shutdown(t.Context())
	if n := strings.Count(log.String(), "private detail"); n != 4 {
		t.Errorf("the log has %d of the 4 hidden errors:\n%s", n, &log)
	}
}

func TestCallsAndStreamsNeedTheTokenAndHealthDoesNot(t *testing.T) {
	t.Parallel()
	server := answering(t, identity.Services{Token: token}, "id")
	for presented, want := range map[string]fault.Reason{token: 0, "wrong": fault.Unauthenticated, "": fault.Unauthenticated} {
		conns := connections(t, server, presented)
		for name, conn := range conns {
			_, unaryErr := get(t.Context(), conn, "")
			stream, err := reinsv1.NewSessionServiceClient(conn).WatchSession(t.Context(), &reinsv1.WatchSessionRequest{})
			must(t, err)
			if _, err := stream.Recv(); fault.ReasonOf(unaryErr) != want || fault.ReasonOf(err) != want || (err == nil) != (want == 0) {
				t.Errorf("%s with %q: got %v and %v", name, presented, unaryErr, err)
			}
		}
		_, err := healthpb.NewHealthClient(conns["over TCP"]).Check(t.Context(), &healthpb.HealthCheckRequest{})
		must(t, err)
	}
}

func TestAStreamEndsSoonAfterItsKeyIsRevoked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var key atomic.Pointer[reinsv1.ApiKey]
		key.Store(&reinsv1.ApiKey{Tenant: "local", Role: reinsv1.Role_ROLE_VIEWER})
		gate := identity.NewGate(configtest.Source(t, ""), "", func(context.Context, []byte) (*reinsv1.ApiKey, error) { return key.Load(), nil }, identity.Services{})
		conn := answering(t, gate, "").Connect("authorization", "Bearer key")
		defer conn.Close()
		stream, err := reinsv1.NewSessionServiceClient(conn).WatchSession(t.Context(), &reinsv1.WatchSessionRequest{})
		must(t, err)
		for range 20 {
			_, err = stream.Recv()
			must(t, err)
		}
		key.Store(nil)
		for i := 0; i < 7 && err == nil; i++ {
			_, err = stream.Recv()
		}
		if fault.ReasonOf(err) != fault.Unauthenticated {
			t.Errorf("got %v", err)
		}
	})
}

func TestShutdownWaitsForCallsAndThenCancelsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newServer(t, identity.Services{Token: token}, slog.New(slog.DiscardHandler), func(ctx context.Context, id string) (string, error) {
			takes, _ := time.ParseDuration(id)
			select {
			case <-time.After(takes):
				return id, nil
			case <-ctx.Done():
				return "", ctx.Err()
			}
		})
		conn := server.Connect(identity.ServiceHeader, token)
		var quick, slow error
		go func() { _, quick = get(t.Context(), conn, "1s") }()
		go func() { _, slow = get(t.Context(), conn, "1h") }()
		synctest.Wait()
		grace, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		server.Shutdown(grace)
		synctest.Wait()
		if _, late := get(t.Context(), conn, "1s"); quick != nil || status.Code(slow) != codes.Canceled || fault.ReasonOf(late) != fault.ServiceUnavailable {
			t.Errorf("got %v, %v and %v", quick, slow, late)
		}
	})
}

func TestCallsSpreadOverReplicasAndNameAServiceThatIsDown(t *testing.T) {
	t.Parallel()
	guard := identity.Services{Token: token}
	a, b := answering(t, guard, "a"), answering(t, guard, "b")
	addressOfA := listen(t, a, "127.0.0.1:0", nil)
	conn := dial(t, "", token, addressOfA, listen(t, b, "127.0.0.1:0", nil))
	answers := func(want string) func() bool {
		return func() bool {
			id, _ := get(t.Context(), conn, "")
			return id == want
		}
	}
	testkit.Eventually(t, "a answers", answers("a"))
	testkit.Eventually(t, "b answers", answers("b"))

	a.Shutdown(t.Context())
	b.Shutdown(t.Context())
	if _, err := get(t.Context(), conn, ""); fault.ReasonOf(err) != fault.ServiceUnavailable || !strings.Contains(err.Error(), "the policy service did not answer at "+addressOfA) {
		t.Fatalf("got %v", err)
	}
	listen(t, answering(t, guard, "back"), addressOfA, nil)
	testkit.Eventually(t, "it is back", answers("back"))
}

type flakyPolicy struct {
	internalv1.UnimplementedPolicyServiceServer
	failOnce func() error
}

func (p flakyPolicy) Authorize(context.Context, *internalv1.AuthorizeRequest) (*internalv1.AuthorizeResponse, error) {
	return &internalv1.AuthorizeResponse{}, p.failOnce()
}

func TestOnlyPolicysCallsAreSentAgain(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	failOnce := func() error {
		if calls.Add(1) == 1 {
			return status.Error(codes.Unavailable, "gone")
		}
		return nil
	}
	server := newServer(t, identity.Services{Token: token}, slog.New(slog.DiscardHandler), func(context.Context, string) (string, error) { return "", failOnce() })
	internalv1.RegisterPolicyServiceServer(server, flakyPolicy{failOnce: failOnce})
	conn := dial(t, "", token, listen(t, server, "127.0.0.1:0", nil))

	_, err := internalv1.NewPolicyServiceClient(conn).Authorize(t.Context(), &internalv1.AuthorizeRequest{})
	must(t, err)
	calls.Store(0)
	if _, err := get(t.Context(), conn, ""); err == nil || calls.Load() != 1 {
		t.Errorf("another service's call ran %d times, and ended with %v", calls.Load(), err)
	}
}

func BenchmarkUnaryCall(b *testing.B) {
	for name, conn := range connections(b, answering(b, identity.Services{Token: token}, "id"), token) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, err := get(b.Context(), conn, "")
				must(b, err)
			}
		})
	}
}
