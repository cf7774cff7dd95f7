package harness

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"

	"google.golang.org/grpc"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/testkit"
)

// Server is a process with the public API, and the local user's client of it.
type Server struct {
	*Process
	*Client
}

// Serve starts all the services in one process.
func (e *Env) Serve(flags ...string) *Server {
	e.T.Helper()
	p := e.Process(append([]string{"serve"}, flags...)...)
	p.Start()
	return &Server{p, p.Dial(e.LocalKey())}
}

// As issues a key for a configured tenant and returns a client that uses it.
// Its sessions need a workspace of the tenant's own: see NewWorkspace.
func (s *Server) As(tenant string, role reinsv1.Role) *Client {
	s.t.Helper()
	issued := Call(s.t, s.Admin.CreateKey, &reinsv1.CreateKeyRequest{Tenant: tenant, Role: role, Name: "key-" + rand.Text()})
	return s.Dial(issued.GetSecret())
}

// LocalKey returns the key that a server generated for the local user.
func (e *Env) LocalKey() string {
	e.T.Helper()
	return strings.TrimSpace(e.DataDir.Read("local.key"))
}

// Client calls the public API with one key. While the server is down its calls
// wait, so it outlives a restart.
type Client struct {
	Key        string
	Conn       *grpc.ClientConn
	Sessions   reinsv1.SessionServiceClient
	Workspaces reinsv1.WorkspaceServiceClient
	Admin      reinsv1.AdminServiceClient

	t         testing.TB
	wire      Wire
	workspace string // of sessions that name none
}

// Dial returns a client that sends key, or no credential if that is empty.
func (p *Process) Dial(key string) *Client { return p.dial(key, Wire{}) }

func (p *Process) dial(key string, wire Wire) *Client {
	t := p.env.T
	t.Helper()
	options := []grpc.DialOption{grpc.WithPerRPCCredentials(bearer(key)), grpc.WithDefaultCallOptions(grpc.WaitForReady(true))}
	if wire.Protocol != "" {
		diversion, closeIdle := wire.divert(p.Addr, key)
		options = append(options, diversion...)
		t.Cleanup(closeIdle)
	}
	conn := connect(t, p.Addr, options...)
	t.Cleanup(func() { _ = conn.Close() })
	return &Client{
		Key:        key,
		Conn:       conn,
		Sessions:   reinsv1.NewSessionServiceClient(conn),
		Workspaces: reinsv1.NewWorkspaceServiceClient(conn),
		Admin:      reinsv1.NewAdminServiceClient(conn),
		t:          t,
		wire:       wire,
		workspace:  p.env.Workspace.Path,
	}
}

// Context is for one call or stream. It ends with the test, or after testkit.Patience.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	t.Cleanup(cancel)
	return ctx
}

// Call makes a unary call that has to succeed:
//
//	harness.Call(t, srv.Sessions.SetMode, &reinsv1.SetModeRequest{...})
func Call[Req, Resp any](t testing.TB, method func(context.Context, Req, ...grpc.CallOption) (Resp, error), req Req) Resp {
	t.Helper()
	resp, err := method(Context(t), req)
	if err != nil {
		t.Fatalf("%T: %v", req, err)
	}
	return resp
}

// NewWorkspace creates an empty workspace and returns its id.
func (c *Client) NewWorkspace() string {
	c.t.Helper()
	return Call(c.t, c.Workspaces.CreateWorkspace, &reinsv1.CreateWorkspaceRequest{}).GetWorkspace().GetId()
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	if b == "" {
		return nil, nil
	}
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

func (bearer) RequireTransportSecurity() bool { return false }
