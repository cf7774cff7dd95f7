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
}

// UnaryInterceptor must come after authentication.
func (f *Forwarder) UnaryInterceptor(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (resp any, err error) {
	if err := f.yield(ctx, req); err != nil {
		return nil, err
	}
	err = f.run(ctx, call{
		serve: func() (err error) {
			resp, err = handler(ctx, req)
			return err
		},
		forward: func(ctx context.Context, owner grpc.ClientConnInterface) (err error) {
			if resp, err = newResponse(info.FullMethod); err != nil {
				return err
			}
			return owner.Invoke(ctx, info.FullMethod, repeatable(req.(proto.Message)), resp)
		},
		begun: func() bool { return false },
	})
	return resp, err
}

// run tries a call here and on the owner in turn, until one of them takes it. An
// owner that is dead, paused or stopping loses the session within its lease.
func (f *Forwarder) run(ctx context.Context, c call) error {
	retry := retrier{patience: 2 * f.opts.Lease}
	for {
		err := c.serve()
		if err == nil {
			return nil
		}
		if len(metadata.ValueFromIncomingContext(ctx, hopHeader)) > 0 {
			if f.draining.Load() && fault.ReasonOf(err) == fault.ServiceUnavailable {
				return errMoving()
			}
			return err
		}
		owned, ok := errors.AsType[*store.OwnedError](err)
		if !ok || owned.Address == "" || c.begun() {
			return err
		}
		err = f.forward(ctx, owned, c)
		if moved := unanswered(err) || fault.ReasonOf(err) == fault.OwnerChanged; !moved || c.begun() || f.stopped.Err() != nil || !retry.again(ctx) {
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
	md := metadata.Pairs(hopHeader, hopServe)
	if f.opts.Takes {
		md.Set(hopHeader, hopYield)
	}
	md.Set("authorization", metadata.ValueFromIncomingContext(ctx, "authorization")...)
	out, cancel := context.WithCancel(metadata.NewOutgoingContext(ctx, md))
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
