package rpc

import (
	"context"
	"net"
	"sync"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/proto"
)

// InProcess is a connection to a Server in the same process.
//
// A unary call runs its handler on the caller's goroutine, which spares it the
// hand-offs of an HTTP/2 transport: in BenchmarkUnaryCall it takes 4 µs, against
// 66 µs over loopback TCP. All else is as over a network: the same
// interceptors run, messages are copied through their wire form, and of the
// caller's context only the deadline, the cancellation, the metadata and the
// trace get across. The one difference is that a cancelled call returns when
// its handler does. Streams use a real transport over memory.
type InProcess struct {
	server  *Server
	header  []string
	methods map[string]method

	streams sync.Once
	conn    *grpc.ClientConn
	err     error
}

type method struct {
	impl   any
	handle grpc.MethodHandler
}

// Connect returns a connection that sends the given header with every call.
func (s *Server) Connect(header, value string) *InProcess {
	c := &InProcess{server: s, header: []string{header, value}, methods: map[string]method{}}
	for _, service := range s.services {
		for _, m := range service.desc.Methods {
			c.methods["/"+service.desc.ServiceName+"/"+m.MethodName] = method{service.impl, m.Handler}
		}
	}
	return c
}

// Invoke implements grpc.ClientConnInterface.
func (c *InProcess) Invoke(ctx context.Context, name string, req, reply any, _ ...grpc.CallOption) error {
	m, ok := c.methods[name]
	if !ok {
		return status.Errorf(codes.Unimplemented, "unknown method %s", name)
	}
	if err := ctx.Err(); err != nil {
		return status.FromContextError(err).Err()
	}
	md, _ := metadata.FromOutgoingContext(metadata.AppendToOutgoingContext(ctx, c.header...))
	served := metadata.NewIncomingContext(valueless{ctx}, md)
	if c.server.observer != nil {
		served = trace.ContextWithSpanContext(served, trace.SpanContextFromContext(ctx))
	}
	return c.server.direct(served, name, func(ctx context.Context) error {
		response, err := c.server.call(ctx, name, m, func(into any) error { return transfer(req, into) })
		if err != nil {
			return err
		}
		return transfer(response, reply)
	})
}

func transfer(from, to any) error {
	wire, err := proto.Marshal(from.(proto.Message))
	if len(wire) > MaxMessageBytes {
		return status.Errorf(codes.ResourceExhausted, "a message of %d bytes is past the limit of %d", len(wire), MaxMessageBytes)
	}
	if err == nil {
		err = proto.Unmarshal(wire, to.(proto.Message))
	}
	if err != nil {
		return status.Error(codes.Internal, err.Error())
	}
	return nil
}

// valueless keeps a context's deadline and cancellation, and hides its values.
type valueless struct{ context.Context }

func (valueless) Value(any) any { return nil }

// AfterFunc lets package context follow the cancellation without a goroutine.
func (v valueless) AfterFunc(f func()) func() bool { return context.AfterFunc(v.Context, f) }

// NewStream implements grpc.ClientConnInterface.
func (c *InProcess) NewStream(ctx context.Context, desc *grpc.StreamDesc, name string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	c.streams.Do(c.openTransport)
	if c.err != nil {
		return nil, c.err
	}
	return c.conn.NewStream(metadata.AppendToOutgoingContext(ctx, c.header...), desc, name, opts...)
}

func (c *InProcess) openTransport() {
	listener := bufconn.Listen(64 << 10)
	go func() {
		if err := c.server.Serve(listener, nil); err != nil {
			c.server.log.Error("the in-process transport failed", "error", err)
		}
	}()
	c.conn, c.err = grpc.NewClient("passthrough:///in-process", append(clientOptions(c.server.observer != nil),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }),
	)...)
}

// Close ends the connection's streams.
func (c *InProcess) Close() error {
	c.streams.Do(func() { c.err = status.Error(codes.Canceled, "the connection is closed") })
	if c.conn == nil {
		return nil
	}
	return c.conn.Close()
}
