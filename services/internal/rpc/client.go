package rpc

import (
	"context"
	"fmt"
	"strings"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/status"

	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/identity"
)

// reconnectWait is how long a call waits to see whether a service that was down is back.
const reconnectWait = 500 * time.Millisecond

// Only policy's calls are sent again, since they change nothing. That way a
// replica that dies in mid-call does not turn into a denial.
const serviceConfigJSON = `{
	"loadBalancingConfig": [{"round_robin": {}}],
	"methodConfig": [{
		"name": [{"service": "reins.internal.v1.PolicyService"}],
		"retryPolicy": {"maxAttempts": 3, "initialBackoff": "0.01s", "maxBackoff": "0.05s", "backoffMultiplier": 2, "retryableStatusCodes": ["UNAVAILABLE"]}
	}]
}`

// Dialer connects one service to the others.
type Dialer struct {
	cfg     *config.Config
	creds   credentials.TransportCredentials
	token   string
	observe bool
}

// NewDialer returns a dialer that proves itself with the given token, if any,
// and with the configured certificate.
func NewDialer(cfg *config.Config, token string, observe bool) (*Dialer, error) {
	creds, err := clientCredentials(cfg.Services.TLS)
	return &Dialer{cfg: cfg, creds: creds, token: token, observe: observe}, err
}

// Dial returns a connection that spreads calls over the replicas of the named
// service. It connects at the first call.
func (d *Dialer) Dial(service string, addresses ...string) (*grpc.ClientConn, error) {
	if len(addresses) == 0 {
		return nil, fmt.Errorf(`the %s service has no address; add %[1]s = ["HOST:PORT"] under [services]`, service)
	}
	var replicas resolver.State
	for _, address := range addresses {
		if d.cfg.Services.TLS.Cert == "" && !d.cfg.Server.Mesh && !IsLoopback(address) {
			return nil, fmt.Errorf("calls to the %s service at %s would leave this machine in plain text; set services.tls, or server.mesh = true if a mesh encrypts them", service, address)
		}
		replicas.Endpoints = append(replicas.Endpoints, resolver.Endpoint{Addresses: []resolver.Address{{Addr: address}}})
	}
	peer := remote{service: service, addresses: strings.Join(addresses, ", "), token: d.token}
	opts := append(clientOptions(d.observe),
		grpc.WithTransportCredentials(d.creds),
		grpc.WithNoProxy(),
		grpc.WithDefaultServiceConfig(serviceConfigJSON),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 5 * time.Second,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second, PermitWithoutStream: true}),
		grpc.WithUnaryInterceptor(peer.unary),
		grpc.WithStreamInterceptor(peer.stream),
	)
	// Names are looked up at each connection attempt. gRPC's DNS resolver would
	// back off for minutes from the name of a pod that is restarting.
	list := manual.NewBuilderWithScheme("replicas")
	list.InitialState(replicas)
	return grpc.NewClient("replicas:///"+service, append(opts, grpc.WithResolvers(list))...)
}

func clientOptions(observe bool) []grpc.DialOption {
	opts := []grpc.DialOption{
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxMessageBytes)),
		grpc.WithStaticStreamWindowSize(streamWindow),
		grpc.WithStaticConnWindowSize(connWindow),
	}
	if observe {
		opts = append(opts, grpc.WithStatsHandler(otelgrpc.NewClientHandler()))
	}
	return opts
}

// remote intercepts the calls to one service.
type remote struct{ service, addresses, token string }

func (r remote) unary(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	return r.explain(invoke(r.prepare(ctx, conn), method, req, reply, conn, opts...))
}

func (r remote) stream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	stream, err := open(r.prepare(ctx, conn), desc, conn, method, opts...)
	if err != nil {
		return nil, r.explain(err)
	}
	return explainedStream{stream, r}, nil
}

// prepare adds the token. If the service was down it also tries it again now,
// so that the call does not fail merely because a back-off has yet to end.
func (r remote) prepare(ctx context.Context, conn *grpc.ClientConn) context.Context {
	if conn.GetState() == connectivity.TransientFailure {
		conn.ResetConnectBackoff()
		wait, cancel := context.WithTimeout(ctx, reconnectWait)
		conn.WaitForStateChange(wait, connectivity.TransientFailure)
		cancel()
	}
	if r.token == "" {
		return ctx
	}
	// Set and not appended: a forwarded call may bring its sender's token along.
	md, ok := metadata.FromOutgoingContext(ctx)
	if !ok {
		md = metadata.MD{}
	}
	md.Set(identity.ServiceHeader, r.token)
	return metadata.NewOutgoingContext(ctx, md)
}

// explain names the service in an error that the transport made.
func (r remote) explain(err error) error {
	if status.Code(err) != codes.Unavailable || fault.ReasonOf(err) != 0 {
		return err
	}
	return fault.New(fault.ServiceUnavailable, "the %s service did not answer at %s; check that it is running, and try again: %s", r.service, r.addresses, fault.Message(err))
}

type explainedStream struct {
	grpc.ClientStream
	remote remote
}

func (s explainedStream) RecvMsg(m any) error { return s.remote.explain(s.ClientStream.RecvMsg(m)) }
