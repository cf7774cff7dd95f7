package client

import (
	"context"
	"crypto/rand"
	mathrand "math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

const (
	firstDelay = 50 * time.Millisecond
	maxDelay   = 2 * time.Second
)

// conn is what the stubs call through.
type conn struct {
	inner grpc.ClientConnInterface
	opts  Options
	// reached is set once the server has been there. Until then a wrong address
	// is likelier than a restart, and waiting would only hide it.
	reached atomic.Bool
}

func (c *conn) Invoke(ctx context.Context, method string, request, reply any, opts ...grpc.CallOption) error {
	repeatable := isRepeatable(method)
	if m, ok := request.(proto.Message); ok && requestIDField(m) != nil {
		request, repeatable = withRequestID(m), true
	}
	ctx = c.authorize(ctx)
	retries := retrier{conn: c}
	for {
		err := c.observe(c.inner.Invoke(ctx, method, request, reply, opts...))
		if err == nil || !repeatable || !retries.wait(ctx, err) {
			return err
		}
	}
}

func (c *conn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	inner, err := c.inner.NewStream(c.authorize(ctx), desc, method, opts...)
	if err != nil {
		return nil, c.observe(err)
	}
	// A stream opens only on a live connection, and its request may take effect before any reply comes.
	c.reached.Store(true)
	return stream{inner, c}, nil
}

type stream struct {
	grpc.ClientStream
	conn *conn
}

func (s stream) RecvMsg(m any) error { return s.conn.observe(s.ClientStream.RecvMsg(m)) }

func (c *conn) authorize(ctx context.Context) context.Context {
	if c.opts.APIKey == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+c.opts.APIKey)
}

func (c *conn) observe(err error) error {
	err = translate(err)
	if err == nil || Reason(err) != reinsv1.ErrorReason_ERROR_REASON_UNSPECIFIED {
		c.reached.Store(true)
	}
	return err
}

// isRepeatable reports whether a method's contract says that a second call does no harm.
func isRepeatable(method string) bool {
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.ReplaceAll(strings.TrimPrefix(method, "/"), "/", ".")))
	if found == nil {
		return false
	}
	options, _ := found.Options().(*descriptorpb.MethodOptions)
	return options.GetIdempotencyLevel() != descriptorpb.MethodOptions_IDEMPOTENCY_UNKNOWN
}

func requestIDField(m proto.Message) protoreflect.FieldDescriptor {
	return m.ProtoReflect().Descriptor().Fields().ByName("request_id")
}

// withRequestID puts a new id in a copy, because a caller who sends the same
// message twice means two requests.
func withRequestID[M proto.Message](m M) M {
	field := requestIDField(m)
	if m.ProtoReflect().Has(field) {
		return m
	}
	m = proto.CloneOf(m)
	m.ProtoReflect().Set(field, protoreflect.ValueOfString(rand.Text()))
	return m
}

// retrier paces the attempts during one outage.
type retrier struct {
	conn  *conn
	since time.Time
	delay time.Duration
}

// wait reports whether to try again after err, and if so first backs off.
func (r *retrier) wait(ctx context.Context, err error) bool {
	if r.since.IsZero() {
		r.since, r.delay = time.Now(), firstDelay
	}
	if !r.conn.transient(err) || time.Since(r.since) > r.conn.opts.Patience {
		return false
	}
	if notify := r.conn.opts.OnRetry; notify != nil {
		notify(err)
	}
	pause := r.delay/2 + mathrand.N(r.delay/2)
	r.delay = min(2*r.delay, maxDelay)
	select {
	case <-time.After(pause):
		return true
	case <-ctx.Done():
		return false
	}
}

func (r *retrier) recovered() { r.since = time.Time{} }

func (c *conn) transient(err error) bool {
	switch Reason(err) {
	case reinsv1.ErrorReason_ERROR_REASON_SERVICE_UNAVAILABLE,
		reinsv1.ErrorReason_ERROR_REASON_OWNER_CHANGED,
		reinsv1.ErrorReason_ERROR_REASON_RATE_LIMITED,
		reinsv1.ErrorReason_ERROR_REASON_WATCHER_TOO_SLOW:
		return true
	default:
		return Unreachable(err) && c.reached.Load()
	}
}
