package cluster

import (
	"context"
	"log/slog"
	"net"
	"testing"

	"google.golang.org/grpc"

	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/rpc"
)

type admitAll struct{}

func (admitAll) Admit(ctx context.Context, _ string) (context.Context, error) { return ctx, nil }

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	return listener
}

// serve starts a server, and returns a function that ends it as a crash would.
func serve(t *testing.T, listener net.Listener, opts rpc.ServerOptions, register func(grpc.ServiceRegistrar)) (kill func()) {
	opts.Guard, opts.Log = admitAll{}, slog.New(slog.DiscardHandler)
	server, conns := rpc.NewServer(opts), &trackingListener{Listener: listener}
	conns.dead, kill = context.WithCancel(context.Background())
	register(server)
	go func() { _ = server.Serve(conns, nil) }()
	t.Cleanup(func() {
		kill()
		server.Shutdown(conns.dead)
	})
	return kill
}

// trackingListener keeps its port once it is dead, but drops every connection.
type trackingListener struct {
	net.Listener
	dead context.Context
}

func (l *trackingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	if context.AfterFunc(l.dead, func() { conn.Close() }); l.dead.Err() != nil {
		conn.Close()
	}
	return conn, nil
}

func dial(service string, addresses ...string) (*grpc.ClientConn, error) {
	dialer, err := rpc.NewDialer(&config.Config{}, "", false)
	if err != nil {
		return nil, err
	}
	return dialer.Dial(service, addresses...)
}

func connect(t *testing.T, address string) *grpc.ClientConn {
	t.Helper()
	conn, err := dial("test", address)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
