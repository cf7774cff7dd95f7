package harness

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	connectrpc "connectrpc.com/connect"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/anypb"
)

// A Wire is a way to call the public port with Connect's client. The zero Wire is gRPC's own client.
type Wire struct {
	// Protocol is "connect", "connect-json", "grpc-web" or "grpc".
	Protocol string
	// HTTP lists the versions that the client offers: "1", "2" or "12". A call that streams both ways gets 2.
	HTTP string
	// TLS is nil for plain text.
	TLS *tls.Config
}

func (w Wire) String() string {
	return fmt.Sprintf("%s http%s tls=%t", cmp.Or(w.Protocol, "native"), cmp.Or(w.HTTP, "2"), w.TLS != nil)
}

// Over returns the server with a client that uses the wire, as will those from Dial and As.
func (s *Server) Over(w Wire) *Server { return &Server{s.Process, s.dial(s.Key, w)} }

// Dial returns a client that sends key, on the wire that the server's own client uses.
func (s *Server) Dial(key string) *Client { return s.dial(key, s.wire) }

// diverted has a gRPC connection's calls made by Connect's client.
type diverted struct {
	wire          Wire
	address, key  string
	usual, duplex *http.Client
}

func (w Wire) divert(address, key string) (options []grpc.DialOption, closeIdle func()) {
	d := diverted{w, address, key, w.client(w.HTTP), w.client("2")}
	return []grpc.DialOption{grpc.WithUnaryInterceptor(d.unary), grpc.WithStreamInterceptor(d.stream)}, func() {
		d.usual.CloseIdleConnections()
		d.duplex.CloseIdleConnections()
	}
}

func (w Wire) client(versions string) *http.Client {
	protocols := &http.Protocols{}
	protocols.SetHTTP1(strings.Contains(versions, "1"))
	protocols.SetHTTP2(strings.Contains(versions, "2"))
	protocols.SetUnencryptedHTTP2(versions == "2")
	waitForServer := func(ctx context.Context, network, address string) (net.Conn, error) {
		for {
			if conn, err := (&net.Dialer{}).DialContext(ctx, network, address); err == nil || ctx.Err() != nil {
				return conn, err
			}
			time.Sleep(5 * time.Millisecond)
		}
	}
	return &http.Client{Transport: &http.Transport{Protocols: protocols, TLSClientConfig: w.TLS.Clone(), DialContext: waitForServer}}
}

func (d diverted) unary(ctx context.Context, method string, req, reply any, _ *grpc.ClientConn, _ grpc.UnaryInvoker, _ ...grpc.CallOption) error {
	stream, _ := d.stream(ctx, nil, nil, method, nil)
	_ = stream.SendMsg(req) // Receiving has the error.
	return stream.RecvMsg(reply)
}

// carried lets Connect's generic client take any type.
type carried struct{ proto.Message }

func (d diverted) stream(ctx context.Context, _ *grpc.StreamDesc, _ *grpc.ClientConn, method string, _ grpc.Streamer, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.ReplaceAll(method[1:], "/", ".")))
	if err != nil {
		return nil, err
	}
	schema, via, scheme := found.(protoreflect.MethodDescriptor), d.usual, "http://"
	if schema.IsStreamingClient() && schema.IsStreamingServer() {
		via = d.duplex
	}
	if d.wire.TLS != nil {
		scheme = "https://"
	}
	options := map[string][]connectrpc.ClientOption{
		"connect-json": {connectrpc.WithProtoJSON()}, "grpc-web": {connectrpc.WithGRPCWeb()}, "grpc": {connectrpc.WithGRPC()},
	}[d.wire.Protocol]
	options = append(options, connectrpc.WithResponseInitializer(func(_ connectrpc.Spec, message any) error {
		message.(*carried).Message = dynamicpb.NewMessage(schema.Output())
		return nil
	}))
	ctx, info := connectrpc.NewClientContext(ctx)
	if d.key != "" {
		info.RequestHeader().Set("Authorization", "Bearer "+d.key)
	}
	s := &wireStream{ctx: ctx, header: func() http.Header { return nil }, closeSend: func() error { return nil }}
	s.open(connectrpc.NewClient[carried, carried](via, scheme+d.address+method, options...), schema)
	return s, nil
}

// A wireStream shows any of Connect's four kinds of call as a gRPC stream.
type wireStream struct {
	grpc.ClientStream
	ctx       context.Context
	send      func(*carried) error
	receive   func() (*carried, error)
	closeSend func() error
	header    func() http.Header
}

func (s *wireStream) open(client *connectrpc.Client[carried, carried], schema protoreflect.MethodDescriptor) {
	once := func(call func() (*connectrpc.Response[carried], error)) {
		s.receive = func() (*carried, error) {
			s.receive = func() (*carried, error) { return nil, io.EOF }
			response, err := call()
			if err != nil {
				return nil, err
			}
			return response.Msg, nil
		}
	}
	switch {
	case schema.IsStreamingClient() && schema.IsStreamingServer():
		stream := client.CallBidiStream(s.ctx)
		s.send, s.receive, s.closeSend, s.header = stream.Send, stream.Receive, stream.CloseRequest, stream.ResponseHeader
	case schema.IsStreamingClient():
		stream := client.CallClientStream(s.ctx)
		s.send = stream.Send
		once(stream.CloseAndReceive)
	case schema.IsStreamingServer():
		s.send = func(request *carried) error {
			stream, err := client.CallServerStream(s.ctx, connectrpc.NewRequest(request))
			s.receive = func() (*carried, error) {
				switch {
				case err != nil:
					return nil, err
				case stream.Receive():
					return stream.Msg(), nil
				case stream.Err() != nil:
					return nil, stream.Err()
				}
				return nil, io.EOF
			}
			s.header = stream.ResponseHeader
			return nil
		}
	default:
		s.send = func(request *carried) error {
			once(func() (*connectrpc.Response[carried], error) {
				return client.CallUnary(s.ctx, connectrpc.NewRequest(request))
			})
			return nil
		}
	}
}

func (s *wireStream) Context() context.Context { return s.ctx }
func (s *wireStream) CloseSend() error         { return s.closeSend() }
func (s *wireStream) SendMsg(m any) error      { return asStatus(s.send(&carried{m.(proto.Message)})) }

func (s *wireStream) Header() (metadata.MD, error) {
	md := metadata.MD{}
	for name, values := range s.header() {
		md.Set(name, values...)
	}
	return md, nil
}

func (s *wireStream) RecvMsg(m any) error {
	response, err := s.receive()
	if err != nil {
		return asStatus(err)
	}
	wire, err := proto.Marshal(response.Message)
	return errors.Join(err, proto.Unmarshal(wire, m.(proto.Message)))
}

func asStatus(err error) error {
	failure, ok := errors.AsType[*connectrpc.Error](err)
	if errors.Is(err, io.EOF) {
		return io.EOF
	} else if !ok {
		return err
	}
	st := &statuspb.Status{Code: int32(failure.Code()), Message: failure.Message()}
	for _, detail := range failure.Details() {
		st.Details = append(st.Details, &anypb.Any{TypeUrl: "type.googleapis.com/" + detail.Type(), Value: detail.Bytes()})
	}
	return status.ErrorProto(st)
}
