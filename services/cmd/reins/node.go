package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/rpc"
	"github.com/reins/reins/services/internal/telemetry"
)

var (
	errStarting = errors.New("starting")
	errStopping = errors.New("stopping")
)

// node is one process's share of a deployment.
type node struct {
	source    *config.Source
	cfg       *config.Config // as it was at the start
	log       *slog.Logger
	telemetry *telemetry.Telemetry

	// endpoint is where the process takes calls. A driver need not have one.
	endpoint *endpoint
	// pages is the web console, or nil in a command whose port only other commands call.
	pages   http.Handler
	unready atomic.Pointer[error]
	// failed gets the error of a listener that stopped by itself.
	failed chan error
	// handOver says that the stop is a deploy's, after which another server goes on with the work.
	handOver bool
	// stops run last to first, so each part outlives those that use it.
	stops []func(drain context.Context)
}

type endpoint struct {
	listener net.Listener
	tls      *tls.Config // nil for plain text
	server   *rpc.Server
}

func newNode(ctx context.Context, source *config.Source, settings config.Telemetry, name string, logs io.Writer) (*node, error) {
	cfg := source.Current()
	if err := os.MkdirAll(cfg.DataDir, 0o700); err != nil {
		return nil, fmt.Errorf("make the data folder, or name another with --data-dir: %w", err)
	}
	n := &node{source: source, cfg: cfg, log: telemetry.NewLogger(settings, logs), failed: make(chan error, 2)}
	n.unready.Store(&errStarting)
	host, _ := os.Hostname()
	var err error
	if n.telemetry, err = telemetry.Start(ctx, settings, name, fmt.Sprint(host, "/", os.Getpid()), n.log); err != nil {
		return nil, err
	}
	n.onStop(func(context.Context) {
		if err := n.telemetry.Shutdown(); err != nil {
			n.log.Warn("the last telemetry was not exported", "error", err)
		}
	})
	return n, nil
}

func (n *node) onStop(stop func(drain context.Context)) { n.stops = append(n.stops, stop) }

func (n *node) closeOnStop(c io.Closer) { n.onStop(func(context.Context) { _ = c.Close() }) }

// stop lets work in progress go on for the drain time-out, in all.
func (n *node) stop() {
	n.setUnready(errStopping)
	drain, cancel := context.WithTimeout(context.Background(), n.cfg.Server.DrainTimeout.Duration)
	defer cancel()
	for _, stop := range slices.Backward(n.stops) {
		stop(drain)
	}
}

// spawn runs a loop until the node stops.
func (n *node) spawn(loop func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		loop(ctx)
	}()
	n.onStop(func(context.Context) {
		cancel()
		<-done
	})
}

func (n *node) newServer(opts rpc.ServerOptions) *rpc.Server {
	opts.Log, opts.Observe = n.log, n.telemetry.Enabled()
	return rpc.NewServer(opts)
}

// listen takes the address before the services start, so that a clash costs nothing.
func (n *node) listen(address string, public config.TLS) error {
	secure, err := rpc.ServerTLS(n.cfg, public, address)
	if err != nil {
		return config.Invalid(err)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	n.endpoint = &endpoint{listener: listener, tls: secure}
	n.closeOnStop(listener)
	return nil
}

// serve answers the other services' calls at the endpoint.
func (n *node) serve(server *rpc.Server) { n.answer(server, server.Serve) }

// servePublic answers clients there too, in every protocol.
func (n *node) servePublic(server *rpc.Server) {
	web := rpc.Web{Pages: n.pages, Origins: n.cfg.Server.CORSOrigins}
	n.answer(server, func(listener net.Listener, secure *tls.Config) error {
		return server.ServePublic(listener, secure, web)
	})
}

func (n *node) answer(server *rpc.Server, serve func(net.Listener, *tls.Config) error) {
	n.endpoint.server = server
	server.SetReady(false)
	go func() {
		if err := serve(n.endpoint.listener, n.endpoint.tls); err != nil {
			n.failed <- err
		}
	}()
}

// readiness says why the process should get no calls, or returns nil.
func (n *node) readiness() error { return *n.unready.Load() }

func (n *node) setUnready(reason error) {
	for {
		old := n.unready.Load()
		if errors.Is(*old, errStopping) {
			return
		}
		if n.unready.CompareAndSwap(old, &reason) {
			break
		}
	}
	if n.endpoint != nil && n.endpoint.server != nil {
		n.endpoint.server.SetReady(reason == nil)
	}
}

const probeTimeout = 30 * time.Second

// probe keeps readiness in step with check, and asks more often while it fails.
func (n *node) probe(failing, passing time.Duration, check func(context.Context) error) {
	n.spawn(func(ctx context.Context) {
		for ctx.Err() == nil {
			bounded, cancel := context.WithTimeout(ctx, probeTimeout)
			err, pause := check(bounded), passing
			cancel()
			if err != nil {
				pause = failing
				if ctx.Err() == nil && fmt.Sprint(n.readiness()) != err.Error() {
					n.log.Warn("not ready", "reason", err)
				}
			}
			n.setUnready(err)
			select {
			case <-time.After(pause):
			case <-ctx.Done():
			}
		}
	})
}
