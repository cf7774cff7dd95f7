package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"google.golang.org/grpc"

	"github.com/reins/reins/services/internal/bus"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/internal/rpc"
	"github.com/reins/reins/services/session"
)

// startTogether runs all four services, and returns the local user's connection.
func (n *node) startTogether(ctx context.Context, at addresses, public config.TLS, inClient bool) (*rpc.InProcess, *session.Service, error) {
	// Before the port opens, since a client looks for the key once it can connect.
	localKey, err := n.localKey()
	if err != nil {
		return nil, nil, err
	}
	if err := n.listen(at.listen, public); err != nil {
		return nil, nil, err
	}
	// The token never leaves this process, so nothing outside it is a service.
	peers := identity.Services{Token: rand.Text()}
	connect := func(server *rpc.Server) *rpc.InProcess {
		conn := server.Connect(identity.ServiceHeader, peers.Token)
		n.closeOnStop(conn)
		return conn
	}
	dialer, err := rpc.NewDialer(n.cfg, "", n.telemetry.Enabled())
	if err != nil {
		return nil, nil, config.Invalid(err)
	}
	events := bus.Embedded(n.cfg.DataDir, n.log)
	n.onStop(func(context.Context) { events.Close() })

	policyServer, err := n.startPolicy(peers)
	if err != nil {
		return nil, nil, err
	}
	policy := connect(policyServer)
	_, dispatchServer := n.startDispatch(peers, policy, nil)
	dispatch := connect(dispatchServer)
	service, server, err := n.startSession(ctx, sessionNeeds{
		localKey: localKey, address: n.advertised(at), inClient: inClient,
		peers: peers, dialer: dialer, policy: policy, dispatch: dispatch, bus: events,
	})
	if err != nil {
		return nil, nil, err
	}
	n.startDriver(events, connect(server))
	n.servePublic(server)
	n.setUnready(nil)

	user := server.Connect("authorization", "Bearer "+localKey)
	n.closeOnStop(user)
	return user, service, nil
}

// startForClient runs the services inside a command such as `reins run`. Its
// loopback port lets other processes on the data folder reach its sessions.
func startForClient(ctx context.Context, source *config.Source) (grpc.ClientConnInterface, func(), error) {
	_, conn, stop, err := startInClient(ctx, source, "127.0.0.1:0", nil)
	return conn, stop, err
}

func startInClient(ctx context.Context, source *config.Source, listen string, pages http.Handler) (*node, grpc.ClientConnInterface, func(), error) {
	logs, err := openLog(source.Current().DataDir)
	if err != nil {
		return nil, nil, nil, config.Invalid(fmt.Errorf("the data folder cannot be used (%w); name another with --data-dir", err))
	}
	settings := source.Current().Telemetry
	settings.MetricsListen = "" // that address is a server's
	n, err := newNode(ctx, source, settings, "reins", logs)
	if err != nil {
		logs.Close()
		return nil, nil, nil, err
	}
	n.pages = pages
	stop := func() {
		n.stop()
		logs.Close()
	}
	conn, sessions, err := n.startTogether(ctx, addresses{listen: listen}, config.TLS{}, true)
	if err != nil {
		stop()
		return nil, nil, nil, err
	}
	return n, conn, func() {
		finishForOthers(sessions)
		stop()
	}, nil
}

// finishForOthers keeps the services up while they work for another process, such
// as a `reins run --continue` whose prompt was queued behind this one's.
func finishForOthers(sessions *session.Service) {
	if !sessions.BusyForGuests() {
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	slow := time.AfterFunc(time.Second, func() {
		fmt.Fprintln(os.Stderr, "Another client's request is running in this process, which ends after it. Ctrl-C interrupts it.")
	})
	defer slow.Stop()
	for ctx.Err() == nil && sessions.BusyForGuests() {
		time.Sleep(10 * time.Millisecond)
	}
}

const maxLogBytes = 8 << 20

// openLog gives the services somewhere to write while the terminal is the client's.
func openLog(dataDir string) (*os.File, error) {
	if err := os.MkdirAll(dataDir, 0o700); err != nil {
		return nil, err
	}
	path := filepath.Join(dataDir, "reins.log")
	if info, err := os.Stat(path); err == nil && info.Size() > maxLogBytes {
		_ = os.Rename(path, path+".old") // another process may have been faster
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
}
