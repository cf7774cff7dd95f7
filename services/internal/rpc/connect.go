package rpc

import (
	"bytes"
	"context"
	"mime"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/reins/reins/services/internal/fault"
)

// minCompressed spares a small answer the time that gzip takes to start.
const minCompressed = 16 << 10

// maxKeylessBytes bounds a request that anyone may send.
const maxKeylessBytes = 64 << 10

// webRoutes has a handler of HTTP for each gRPC handler that is registered with it.
type webRoutes struct {
	server   *Server
	handlers map[string]http.Handler // by path
	services map[string]grpc.ServiceInfo
}

// GetServiceInfo tells reflection which services there are.
func (w webRoutes) GetServiceInfo() map[string]grpc.ServiceInfo { return w.services }

// retriable has a call that the server cuts off fail as a lost connection does, so that its client tries again.
func (w webRoutes) retriable(err error) error {
	if status.Code(err) == codes.Canceled && w.server.halted.Err() != nil {
		return status.Error(codes.Unavailable, "Reins is stopping")
	}
	return err
}

// anyMessage lets one instance of Connect's generic handlers carry every type.
type anyMessage struct{ proto.Message }

// RegisterService implements grpc.ServiceRegistrar. It leaves out the services' own RPCs.
func (w webRoutes) RegisterService(desc *grpc.ServiceDesc, impl any) {
	found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(desc.ServiceName))
	if err != nil || strings.HasPrefix(desc.ServiceName, "reins.internal.") {
		return
	}
	w.services[desc.ServiceName] = grpc.ServiceInfo{}
	methods := found.(protoreflect.ServiceDescriptor).Methods()
	for _, m := range desc.Methods {
		path := "/" + desc.ServiceName + "/" + m.MethodName
		w.handlers[path] = withCaller(w.unary(path, methods.ByName(protoreflect.Name(m.MethodName)), method{impl, m.Handler}))
	}
	for _, m := range desc.Streams {
		path := "/" + desc.ServiceName + "/" + m.StreamName
		w.handlers[path] = withCaller(w.streaming(path, impl, m))
	}
}

// withCaller gives a request the context that gRPC's transport would.
func withCaller(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if kind := mediaType(r); r.Method == http.MethodPost && !slices.Contains(contentTypes, kind) {
			refuse(w, r, fault.New(fault.InvalidArgument, `the content type %q is not one of this API's; send "Content-Type: application/json", as curl --json does`, kind))
			return
		}
		md := make(metadata.MD, len(r.Header))
		for name, values := range r.Header {
			md.Set(name, values...)
		}
		from, _ := netip.ParseAddrPort(r.RemoteAddr)
		ctx := peer.NewContext(metadata.NewIncomingContext(r.Context(), md), &peer.Peer{Addr: net.TCPAddrFromAddrPort(from)})
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

const plainJSON = "application/json"

var contentTypes = []string{
	plainJSON, "application/proto", "application/connect+json", "application/connect+proto",
	"application/grpc", "application/grpc+proto", "application/grpc+json",
	"application/grpc-web", "application/grpc-web+proto", "application/grpc-web+json",
}

func mediaType(r *http.Request) string {
	kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	return kind
}

// requestLimit is the most that one request may hold, as sent and unpacked.
func requestLimit(path string) int {
	if needsNoKey(path) {
		return maxKeylessBytes
	}
	return MaxMessageBytes
}

func connectOptions(path string, more ...connect.HandlerOption) connect.HandlerOption {
	return connect.WithHandlerOptions(append(more,
		connect.WithCodec(jsonCodec("json")), connect.WithCodec(jsonCodec("json; charset=utf-8")),
		connect.WithReadMaxBytes(requestLimit(path)), connect.WithCompressMinBytes(minCompressed))...)
}

// outcomeKey holds an *error, by which a unary handler tells the observer what it answered.
type outcomeKey struct{}

// unary does what Server.call does, in two parts, because Connect reads the request between them.
func (w webRoutes) unary(path string, schema protoreflect.MethodDescriptor, m method) http.Handler {
	input, _ := protoregistry.GlobalTypes.FindMessageByName(schema.Input().FullName()) // It comes from the same generated file.
	call := func(ctx context.Context, req *connect.Request[anyMessage]) (*connect.Response[anyMessage], error) {
		var response any
		err := w.server.errs.around(ctx, path, func() (err error) {
			response, err = m.handle(m.impl, ctx, func(into any) error {
				proto.Merge(into.(proto.Message), req.Msg.Message)
				return nil
			}, w.server.unary)
			return err
		})
		if *ctx.Value(outcomeKey{}).(*error) = err; err != nil {
			return nil, connectError(w.retriable(err))
		}
		return connect.NewResponse(&anyMessage{response.(proto.Message)}), nil
	}
	handler, keyed := connect.NewUnaryHandler(path, call, connectOptions(path,
		connect.WithIdempotency(connect.IdempotencyLevel(schema.Options().(*descriptorpb.MethodOptions).GetIdempotencyLevel())),
		connect.WithRequestInitializer(func(_ connect.Spec, message any) error {
			if empty, ok := message.(*anyMessage); ok {
				empty.Message = input.New().Interface()
			}
			return nil
		}))), !needsNoKey(path)
	return http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		var admitted context.Context
		err := w.server.direct(r.Context(), path, func(ctx context.Context) error {
			if err := w.server.errs.around(ctx, path, func() (err error) {
				admitted, err = w.server.auth.admit(ctx, path)
				return err
			}); err != nil {
				return err
			}
			if keyed {
				awaitBody(out)
			}
			outcome := errUnread
			handler.ServeHTTP(out, r.WithContext(context.WithValue(admitted, outcomeKey{}, &outcome)))
			return outcome
		})
		if admitted == nil {
			refuse(out, r, w.retriable(err))
		}
	})
}

var errUnread = status.Error(codes.InvalidArgument, "the request could not be read")

// takeOver is an interceptor that handles every streaming call itself, since only an interceptor gets it untyped.
type takeOver struct {
	connect.UnaryInterceptorFunc
	handle connect.StreamingHandlerFunc
}

func (t takeOver) WrapStreamingHandler(connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return t.handle
}

type writerKey struct{}

func (w webRoutes) streaming(path string, impl any, desc grpc.StreamDesc) http.Handler {
	info := &grpc.StreamServerInfo{FullMethod: path, IsClientStream: desc.ClientStreams, IsServerStream: desc.ServerStreams}
	call := func(ctx context.Context, messages channel) error {
		return w.retriable(w.server.direct(ctx, path, func(ctx context.Context) error {
			stream := &webStream{ctx: ctx, channel: messages, out: ctx.Value(writerKey{}).(http.ResponseWriter)}
			defer stream.end()
			return w.server.stream(impl, stream, info, desc.Handler)
		}))
	}
	options := connectOptions(path, connect.WithInterceptors(takeOver{handle: func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		return connectError(call(ctx, conn))
	}}))
	framed := connect.NewBidiStreamHandler[anyMessage, anyMessage](path, nil, options)
	if !desc.ClientStreams {
		framed = connect.NewServerStreamHandler[anyMessage, anyMessage](path, nil, options)
	} else if !desc.ServerStreams {
		framed = connect.NewClientStreamHandler[anyMessage, anyMessage](path, nil, options)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r = r.WithContext(context.WithValue(r.Context(), writerKey{}, w)); r.Method == http.MethodPost && mediaType(r) == plainJSON {
			serveLines(w, r, desc, requestLimit(path), call)
		} else {
			framed.ServeHTTP(w, r)
		}
	})
}

// jsonCodec refuses an unknown field, which Connect's own drops: a misspelt control would then not hold.
type jsonCodec string

const byteOrderMark = "\ufeff"

func (c jsonCodec) Name() string { return string(c) }

func (jsonCodec) Marshal(message any) ([]byte, error) {
	return protojson.Marshal(message.(proto.Message))
}

func (jsonCodec) Unmarshal(data []byte, message any) error {
	if data = bytes.TrimPrefix(data, []byte(byteOrderMark)); len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	return protojson.Unmarshal(data, message.(proto.Message))
}
