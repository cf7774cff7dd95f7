// Package enforce carries stops, deletes and narrowings to dispatch, and keeps at
// it until dispatch confirms that they hold. The store keeps each order meanwhile,
// so another replica goes on with it if this one ends.
package enforce

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/session/internal/store"
)

const (
	// attemptTimeout outlasts dispatch's own wait for policy.
	attemptTimeout = 15 * time.Second
	// The pause between attempts doubles from firstPause to maxPause.
	firstPause = 20 * time.Millisecond
	maxPause   = time.Second
	// poll is how soon Await sees that another replica has delivered an order.
	poll = 100 * time.Millisecond
)

// Enforcer delivers orders. Set its exported fields before its first use.
type Enforcer struct {
	Store    *store.Store
	Dispatch internalv1.DispatchServiceClient
	Log      *slog.Logger
	// Spawn runs a function in the background, until its context ends.
	Spawn func(func(context.Context))
	// Report is told what dispatch did, before the order counts as carried out.
	Report func(context.Context, *internalv1.Scope, *internalv1.EnforceResponse)

	mu         sync.Mutex
	delivering map[orderKey]bool
	// closed is closed, and forgotten, whenever an order has been carried out.
	closed chan struct{}
}

type orderKey struct {
	session string
	seq     uint64
}

// Deliver sends an order until it is confirmed, unless it is already being sent.
// The channel is closed once this call's own delivery has been confirmed.
func (e *Enforcer) Deliver(order *store.Order) <-chan struct{} {
	confirmed, key := make(chan struct{}), orderKey{order.Session(), order.Seq}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.delivering[key] && order.Seq != 0 {
		return confirmed
	}
	if e.delivering == nil {
		e.delivering = map[orderKey]bool{}
	}
	e.delivering[key] = true
	e.Spawn(func(ctx context.Context) {
		defer e.finish(key)
		for pause := firstPause; ctx.Err() == nil; pause = min(2*pause, maxPause) {
			err := e.attempt(ctx, order)
			if err == nil {
				close(confirmed)
				return
			}
			if pause == firstPause && ctx.Err() == nil {
				e.Log.Warn("a stop or a narrowing is not yet enforced, and will be retried", "session", key.session, "error", fault.Message(err))
			}
			select {
			case <-ctx.Done():
			case <-time.After(pause):
			}
		}
	})
	return confirmed
}

func (e *Enforcer) attempt(ctx context.Context, order *store.Order) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	done, err := e.Dispatch.Enforce(ctx, order.Request)
	if err != nil || order.Seq == 0 {
		return err
	}
	e.Report(ctx, order.Request.Scope, done)
	return e.Store.CloseOrder(ctx, order)
}

func (e *Enforcer) finish(key orderKey) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.delivering, key)
	if e.closed != nil {
		close(e.closed)
		e.closed = nil
	}
}

// Adopt delivers the stored orders that nobody is delivering.
func (e *Enforcer) Adopt(ctx context.Context) error {
	orders, err := e.Store.Orders(ctx)
	for _, order := range orders {
		e.Deliver(order)
	}
	return err
}

// Await returns once a session has no open order, whichever replica has it. Without
// reviews it leaves out narrowings, which need policy as well as dispatch.
func (e *Enforcer) Await(ctx context.Context, session string, reviews bool) error {
	for {
		e.mu.Lock()
		if e.closed == nil {
			e.closed = make(chan struct{})
		}
		closed := e.closed
		e.mu.Unlock()
		if open, err := e.Store.HasOrders(ctx, session, reviews); err != nil || !open {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-closed:
		case <-time.After(poll):
		}
	}
}
