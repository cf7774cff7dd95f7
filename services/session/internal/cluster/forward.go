package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/session/internal/store"
)

// hopHeader marks a forwarded call, which is never forwarded again. Its value is
// one of the two below. A client gains nothing by setting it.
const (
	hopHeader = "reins-forwarded"
	hopServe  = "serve"
	hopYield  = "yield"
)

// ForwarderOptions are what a Forwarder needs from its replica.
type ForwarderOptions struct {
	Store *store.Store
	Dial  Dial
	// Lease is how long a silent replica keeps its sessions.
	Lease time.Duration
	// Replicas are the addresses of all session replicas, where the config lists them.
	Replicas []string
	// Takes makes this replica ask for an idle session that it is told to change.
	Takes bool
	// Yield answers such a request: it gives the caller's session up, if it can.
	Yield func(ctx context.Context, session string) bool
}

// mutation is a request that changes a session.
type mutation interface {
	GetRequestId() string
	GetSessionId() string
}

// Forwarder passes a call to the replica that owns its session, when the handler
// answers with a *store.OwnedError. The caller's credential goes along, so the
// owner trusts the forwarder with nothing.
type Forwarder struct {
	opts  ForwarderOptions
	peers *peers

	draining atomic.Bool
	stopped  context.Context
	stop     context.CancelFunc

	mu     sync.Mutex
	owners map[string]*owner // by replica
}

// NewForwarder returns a Forwarder.
func NewForwarder(opts ForwarderOptions) *Forwarder {
	f := &Forwarder{opts: opts, peers: newPeers("session", opts.Dial), owners: map[string]*owner{}}
	f.stopped, f.stop = context.WithCancel(context.Background())
	return f
}

// call is one call of either kind.
type call struct {
	// serve tries the call here, and forward on the owner.
	serve   func() error
	forward func(context.Context, grpc.ClientConnInterface) error
	// begun reports whether the caller has been sent anything.
	begun func() bool
	// resume reports whether the call is a watch that can go on from where it is.
	resume func() bool
}

// UnaryInterceptor must come after authentication.
func (f *Forwarder) UnaryInterceptor(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (resp any, err error) {
	if err := f.yield(ctx, req); err != nil {
		return nil, err
	}
	stops := slices.Contains(stopMethods, info.FullMethod)
	bounded := ctx
	if info.FullMethod == reinsv1.SessionService_CancelTurn_FullMethodName {
		var cancel context.CancelFunc
		bounded, cancel = context.WithTimeoutCause(ctx, cancelWait, errOwnerSilent)
		defer cancel()
	}
	// The handler keeps to its own time.
	resp, err = f.Call(bounded, info.FullMethod, req, func(_ context.Context, req any) (any, error) { return handler(ctx, req) })
	switch {
	case stops && store.IsElsewhere(err) && !Forwarded(ctx):
		return nil, f.stopEverywhere(bounded, info.FullMethod, req, err)
	case err != nil && fault.ReasonOf(err) == 0 && errors.Is(context.Cause(bounded), errOwnerSilent):
		return nil, errOwnerSilent
	}
	return resp, err
}

// Call runs a handler, or has the replica that owns the call's session run its own.
func (f *Forwarder) Call(ctx context.Context, method string, req any, handler grpc.UnaryHandler) (resp any, err error) {
	err = f.run(ctx, call{
		serve: func() (err error) {
			resp, err = handler(ctx, req)
			return err
		},
		forward: func(ctx context.Context, owner grpc.ClientConnInterface) (err error) {
			if resp, err = newResponse(method); err != nil {
				return err
			}
			return owner.Invoke(ctx, method, repeatable(req.(proto.Message)), resp)
		},
		begun:  func() bool { return false },
		resume: func() bool { return false },
	})
	return resp, err
}

// Forwarded reports whether a call came through another replica.
func Forwarded(ctx context.Context) bool {
	return len(metadata.ValueFromIncomingContext(ctx, hopHeader)) > 0
}

// run tries a call here and on the owner in turn, until one of them takes it. An
// owner that is dead, paused or stopping loses the session within its lease.
func (f *Forwarder) run(ctx context.Context, c call) error {
	retry := retrier{patience: 2 * f.opts.Lease}
	for {
		began := time.Now()
		err := c.serve()
		if err == nil {
			return nil
		}
		if Forwarded(ctx) {
			if f.draining.Load() && fault.ReasonOf(err) == fault.ServiceUnavailable {
				return errMoving()
			}
			return err
		}
		owned, elsewhere := errors.AsType[*store.OwnedError](err)
		if elsewhere = elsewhere && owned.Address != "" && !c.begun(); elsewhere {
			err = f.forward(ctx, owned, c)
		}
		moved := elsewhere && unanswered(err) || fault.ReasonOf(err) == fault.OwnerChanged
		if !moved || c.begun() || f.stopped.Err() != nil || f.draining.Load() && !elsewhere {
			return err
		}
		watching := c.resume()
		// A watch that lasted has ended the last wait.
		if watching && time.Since(began) > f.opts.Lease {
			retry = retrier{patience: retry.patience}
		}
		if !watching && !elsewhere || !retry.again(ctx) {
			return err
		}
	}
}

// yield hands an idle session to the replica that asks for it, and then returns
// the error that makes that replica try the call itself.
func (f *Forwarder) yield(ctx context.Context, req any) error {
	change, ok := req.(mutation)
	if ok && slices.Contains(metadata.ValueFromIncomingContext(ctx, hopHeader), hopYield) && f.opts.Yield(ctx, change.GetSessionId()) {
		return errMoving()
	}
	return nil
}

func errMoving() error {
	return fault.New(fault.OwnerChanged, "the session is moving to another replica; try again")
}

func (f *Forwarder) forward(ctx context.Context, owned *store.OwnedError, c call) error {
	out, cancel := context.WithCancel(f.outgoing(ctx))
	defer cancel()
	alive, leave := f.watch(owned.Replica)
	defer leave()
	defer context.AfterFunc(alive, cancel)()

	err := f.peers.use(owned.Address, func(conn grpc.ClientConnInterface) error { return c.forward(out, conn) })
	if err != nil && alive.Err() != nil {
		if stopped, ok := errors.AsType[*store.StoppedError](context.Cause(alive)); ok {
			return stopped
		}
		return errMoving()
	}
	return err
}

// outgoing marks a call as forwarded, and gives it its caller's credential.
func (f *Forwarder) outgoing(ctx context.Context) context.Context {
	md := metadata.Pairs(hopHeader, hopServe)
	if f.opts.Takes {
		md.Set(hopHeader, hopYield)
	}
	md.Set("authorization", metadata.ValueFromIncomingContext(ctx, "authorization")...)
	return metadata.NewOutgoingContext(ctx, md)
}

// Drain tells other replicas to try again when this one turns their calls away.
func (f *Forwarder) Drain() { f.draining.Store(true) }

// Close ends the calls that are being forwarded, with the advice to try again.
func (f *Forwarder) Close() {
	f.stop()
	f.peers.close()
}

// repeatable gives a mutation a request id if it has none, so that it can be
// tried again after an owner died without answering.
func repeatable(req proto.Message) proto.Message {
	m := req.ProtoReflect()
	if id := m.Descriptor().Fields().ByName("request_id"); id != nil && !m.Has(id) {
		m.Set(id, protoreflect.ValueOfString(rand.Text()))
	}
	return req
}

// newResponse returns an empty response of a method named as "/SERVICE/METHOD".
func newResponse(method string) (proto.Message, error) {
	found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.Replace(method[1:], "/", ".", 1)))
	if err != nil {
		return nil, err
	}
	response, err := protoregistry.GlobalTypes.FindMessageByName(found.(protoreflect.MethodDescriptor).Output().FullName())
	if err != nil {
		return nil, err
	}
	return response.New().Interface(), nil
}
