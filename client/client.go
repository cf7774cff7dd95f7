// Package client connects a Go program to Reins.
//
// It adds to the generated stubs what every caller would otherwise write: the
// API key, TLS, request ids, retries that are safe, streams that go on from
// their cursor after a lost connection, and errors with a reason.
//
//	c, err := client.Dial("127.0.0.1:7070", client.Options{APIKey: key})
//	...
//	for event, err := range c.Run(ctx, &reinsv1.RunRequest{Session: options, Prompt: "Fix the tests."}) {
//		...
//	}
package client

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

const (
	defaultPatience = time.Minute
	connectTimeout  = 10 * time.Second
	// A session's state holds its whole queue of input, which can pass gRPC's default of 4 MiB.
	maxMessageBytes = 128 << 20
	// With a fixed window gRPC does not answer each burst of events with a ping to measure the link.
	windowBytes = 1 << 20
)

// Options configure a Client.
type Options struct {
	// APIKey is an API key or an OIDC token.
	APIKey string
	// TLS is used if set. Without it, Dial uses plain text for a loopback
	// address and TLS with the system's roots for any other.
	TLS *tls.Config
	// Plaintext turns TLS off for any address, for use inside a service mesh.
	Plaintext bool
	// Patience is how long a call or stream keeps trying once the server has
	// become unavailable. The default is a minute; a negative value never retries.
	Patience time.Duration
	// OnRetry, if set, is told of each failure that is about to be retried.
	OnRetry func(error)
}

// Client is safe for concurrent use. Its stubs send the key, fill in empty
// request ids, retry unary calls where that is safe, and fail with an *Error.
type Client struct {
	Sessions   reinsv1.SessionServiceClient
	Workspaces reinsv1.WorkspaceServiceClient
	Admin      reinsv1.AdminServiceClient
	Auth       reinsv1.AuthServiceClient

	conn  *conn
	owned *grpc.ClientConn
}

// Dial returns a Client for the server at HOST:PORT. It connects on the first call.
func Dial(address string, opts Options) (*Client, error) {
	if _, port, err := net.SplitHostPort(address); err != nil || port == "" || strings.Contains(address, "/") {
		return nil, fmt.Errorf("the server's address must be HOST:PORT, such as 127.0.0.1:7070, not %q", address)
	}
	transport := credentials.NewTLS(opts.TLS)
	if opts.Plaintext || opts.TLS == nil && IsLoopback(address) {
		transport = insecure.NewCredentials()
	}
	cc, err := grpc.NewClient("dns:///"+address,
		grpc.WithTransportCredentials(transport),
		grpc.WithDisableServiceConfig(),
		grpc.WithStaticStreamWindowSize(windowBytes),
		grpc.WithStaticConnWindowSize(windowBytes),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageBytes)),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 30 * time.Second}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: firstDelay, Multiplier: 2, Jitter: 0.2, MaxDelay: maxDelay},
			MinConnectTimeout: connectTimeout,
		}))
	if err != nil {
		return nil, err
	}
	c := New(cc, opts)
	c.owned = cc
	return c, nil
}

// New returns a Client over a connection that the caller made and will close.
// The options TLS and Plaintext play no part.
func New(cc grpc.ClientConnInterface, opts Options) *Client {
	opts.Patience = cmp.Or(opts.Patience, defaultPatience)
	wrapped := &conn{inner: cc, opts: opts}
	return &Client{
		Sessions:   reinsv1.NewSessionServiceClient(wrapped),
		Workspaces: reinsv1.NewWorkspaceServiceClient(wrapped),
		Admin:      reinsv1.NewAdminServiceClient(wrapped),
		Auth:       reinsv1.NewAuthServiceClient(wrapped),
		conn:       wrapped,
	}
}

// Close closes the connection that Dial made. Running turns go on.
func (c *Client) Close() error {
	if c.owned == nil {
		return nil
	}
	return c.owned.Close()
}

// IsLoopback reports whether a HOST:PORT address names this machine.
func IsLoopback(address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return false
	}
	ip, err := netip.ParseAddr(host)
	return host == "" || strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}
