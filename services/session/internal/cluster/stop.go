package cluster

import (
	"context"
	"time"

	"google.golang.org/grpc"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/session/internal/store"
)

const (
	// cancelWait is a little more than the owner itself takes to answer CancelTurn.
	cancelWait = 950 * time.Millisecond
	// stopWait is more than it takes to answer any stop.
	stopWait = 10 * time.Second
)

var stopMethods = []string{
	reinsv1.SessionService_CancelTurn_FullMethodName,
	reinsv1.SessionService_StopSession_FullMethodName,
	reinsv1.AdminService_StopAnySession_FullMethodName,
}

var errOwnerSilent = fault.New(fault.OwnerChanged, "the replica that owns the session does not answer, so the cancel may not be stored; try again")

// stopEverywhere sends a stop to every replica, since without the database nobody
// knows which one owns the session. It returns the owner's answer, or else none.
func (f *Forwarder) stopEverywhere(ctx context.Context, method string, req any, none error) error {
	ctx, cancel := context.WithTimeout(f.outgoing(ctx), stopWait)
	defer cancel()
	answers := make(chan error, len(f.opts.Replicas))
	for _, address := range f.opts.Replicas {
		go func() {
			answers <- f.peers.use(address, func(conn grpc.ClientConnInterface) error {
				resp, err := newResponse(method)
				if err != nil {
					return err
				}
				return conn.Invoke(ctx, method, req, resp)
			})
		}()
	}
	for range f.opts.Replicas {
		if err := <-answers; fault.ReasonOf(err) == fault.StorageFailed && !store.IsElsewhere(err) {
			return err
		}
	}
	return none
}
