package cluster

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc"
	grpcpeer "google.golang.org/grpc/peer"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/internal/redirect"
)

const (
	// maxRoutes bounds the remembered routes. A forgotten one costs a redirect.
	maxRoutes = 1 << 16
	// redirectWait is enough to follow a few redirects.
	redirectWait = 250 * time.Millisecond
)

// Router is a connection to dispatch that takes each call to the replica that
// holds its workspace. It starts with any replica, and remembers redirects.
type Router struct {
	grpc.ClientConnInterface
	peers    *peers
	patience time.Duration

	mu     sync.Mutex
	routes map[string]string // from workspace to address
}

// NewRouter wraps a connection to any replica. A call waits for as long as
// patience for a holder that is stopping to let go of its workspace.
func NewRouter(anyReplica grpc.ClientConnInterface, dial Dial, patience time.Duration) *Router {
	return &Router{ClientConnInterface: anyReplica, peers: newPeers("dispatch", dial), patience: patience, routes: map[string]string{}}
}

// Invoke implements grpc.ClientConnInterface. It never sends Execute again unless
// it is certain that no replica began to run it, and then its error says so.
func (r *Router) Invoke(ctx context.Context, method string, req, reply any, opts ...grpc.CallOption) error {
	workspace := redirect.Scope(req).GetWorkspacePath()
	retry, isExecute := retrier{patience: r.patience}, method == internalv1.DispatchService_Execute_FullMethodName
	if isExecute {
		// Its caller does the waiting, since a cancel must not hang up on a call that runs.
		retry.patience = min(r.patience, redirectWait)
	}
	for {
		// gRPC names the peer only once it has a stream to send on.
		var sentTo grpcpeer.Peer
		invoke := func(conn grpc.ClientConnInterface) error {
			return conn.Invoke(ctx, method, req, reply, append(opts, grpc.Peer(&sentTo))...)
		}
		address := r.route(workspace)
		err := r.at(address, invoke)
		if err == nil {
			return nil
		}

		holder, redirected := redirect.Target(err)
		sent, answered := sentTo.Addr != nil, !redirected && !unanswered(err)
		if !answered || !sent && address != "" {
			r.setRoute(workspace, holder)
		}
		mayHaveRun := !redirected && sent && isExecute
		noneIsUp := !redirected && !sent && address == ""
		switch {
		case answered || mayHaveRun:
			return err
		case noneIsUp || !retry.again(ctx):
			return redirect.NotStarted(err)
		}
	}
}

// at makes a call to the replica at an address, or with none to any.
func (r *Router) at(address string, call func(grpc.ClientConnInterface) error) error {
	if address == "" {
		return call(r.ClientConnInterface)
	}
	return r.peers.use(address, call)
}

func (r *Router) route(workspace string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.routes[workspace]
}

func (r *Router) setRoute(workspace, address string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.routes) >= maxRoutes {
		clear(r.routes)
	}
	r.routes[workspace] = address
}

// Close closes the connections that the Router made.
func (r *Router) Close() { r.peers.close() }
