// Package access hides private sessions and workspaces from those for whom they do not exist.
//
// It stands before every handler, and finds what a request names by the names of its
// fields, so a new RPC is covered without knowing of it. Lists are narrowed by the store.
package access

import (
	"context"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/internal/workspaceid"
	"github.com/reins/reins/services/session/internal/store"
)

// stopLookupWait is how long a stop waits for the database, before it is sent to every replica.
var stopLookupWait = map[string]time.Duration{
	reinsv1.SessionService_CancelTurn_FullMethodName:  800 * time.Millisecond,
	reinsv1.SessionService_StopSession_FullMethodName: 5 * time.Second,
}

// Guard checks the calls of the public API.
type Guard struct {
	Store *store.Store
	// InMemory is Store.SessionPrivateTo for the sessions that this replica holds. It does no I/O.
	InMemory func(tenant, id string) (privateTo string, known bool)
}

// UnaryInterceptor belongs after authentication and forwarding.
func (g *Guard) UnaryInterceptor(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	named := namedBy(req)
	if err := g.admit(ctx, info.FullMethod, named); err != nil {
		return nil, err
	}
	resp, err := handler(ctx, req)
	// A workspace may have become private, and been written to, while it was read.
	if !named.mutation {
		if hidden := g.checkWorkspaces(ctx, named); hidden != nil {
			return nil, hidden
		}
	}
	return resp, err
}

// StreamInterceptor checks each message that comes, and drops the summaries of hidden sessions from those that go.
func (g *Guard) StreamInterceptor(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	return handler(srv, guardedStream{stream, g, info.FullMethod})
}

type guardedStream struct {
	grpc.ServerStream
	guard  *Guard
	method string
}

func (s guardedStream) RecvMsg(m any) error {
	if err := s.ServerStream.RecvMsg(m); err != nil {
		return err
	}
	return s.guard.admit(s.Context(), s.method, namedBy(m))
}

func (s guardedStream) SendMsg(m any) error {
	if about, ok := m.(interface {
		GetSession() *reinsv1.SessionSummary
	}); ok && !Sees(s.Context(), about.GetSession()) {
		return nil
	}
	return s.ServerStream.SendMsg(m)
}

// Sees reports whether a session exists for the caller.
func Sees(ctx context.Context, summary *reinsv1.SessionSummary) bool {
	return identity.From(ctx).Sees(summary.GetTenant(), store.PrivateTo(summary))
}

func (g *Guard) admit(ctx context.Context, method string, named names) error {
	// An operator's calls reach across tenants, and show nothing of a private session.
	if !identity.From(ctx).Role.Includes(identity.Viewer) {
		return nil
	}
	for _, id := range named.sessions {
		if err := g.checkSession(ctx, method, id); err != nil {
			return err
		}
	}
	if err := g.checkWorkspaces(ctx, named); err != nil {
		return err
	}
	if named.mutation && named.subject != "" {
		return g.Store.UseWorkspace(ctx, named.subject)
	}
	return nil
}

func (g *Guard) checkSession(ctx context.Context, method, id string) error {
	wait, stops := stopLookupWait[method]
	if !stops {
		return g.CheckSession(ctx, id)
	}
	bounded, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	switch err := g.CheckSession(bounded, id); {
	case fault.ReasonOf(err) == fault.StorageFailed:
		return store.Elsewhere(err)
	case fault.ReasonOf(err) == 0 && err != nil && ctx.Err() == nil:
		return store.Elsewhere(fault.New(fault.StorageFailed, "the database is slow or does not answer"))
	default:
		return err
	}
}

// CheckSession fails in one way for a session that is hidden from the caller and for one
// that does not exist, which might be created private before the handler looks.
func (g *Guard) CheckSession(ctx context.Context, id string) (err error) {
	caller := identity.From(ctx)
	if caller.SeesAll(caller.Tenant) {
		return nil
	}
	privateTo, known := g.InMemory(caller.Tenant, id)
	if !known {
		privateTo, err = g.Store.SessionPrivateTo(ctx, caller.Tenant, id)
	}
	if err == nil && !caller.Sees(caller.Tenant, privateTo) {
		return store.NotFound(id)
	}
	return err
}

func (g *Guard) checkWorkspaces(ctx context.Context, named names) error {
	caller := identity.From(ctx)
	for i := 0; i < len(named.workspaces) && !caller.SeesAll(caller.Tenant); i++ {
		privateTo, err := g.Store.WorkspacePrivateTo(ctx, caller.Tenant, named.workspaces[i])
		if err != nil {
			return err
		} else if !caller.Sees(caller.Tenant, privateTo) {
			return workspaceid.NotFound(named.workspaces[i])
		}
	}
	return nil
}

// names are the sessions and the created workspaces that a request names.
type names struct {
	sessions, workspaces []string
	// subject is the workspace that the request is about, if it is not about a session.
	subject string
	// mutation says that the request takes a request id.
	mutation bool
}

func namedBy(req any) (n names) {
	if m, ok := req.(proto.Message); ok {
		n.mutation = m.ProtoReflect().Descriptor().Fields().ByName("request_id") != nil
		n.collect(m.ProtoReflect())
	}
	return n
}

func (n *names) collect(m protoreflect.Message) {
	// What a filter names only narrows a list.
	if _, filter := m.Interface().(*reinsv1.SessionFilter); filter {
		return
	}
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if field.IsList() {
			for i := range value.List().Len() {
				n.add(field, value.List().Get(i))
			}
		} else if !field.IsMap() {
			n.add(field, value)
		}
		return true
	})
}

func (n *names) add(field protoreflect.FieldDescriptor, value protoreflect.Value) {
	switch name := strings.TrimSuffix(string(field.Name()), "s"); {
	case field.Message() != nil:
		n.collect(value.Message())
	case field.Kind() != protoreflect.StringKind:
	case strings.HasSuffix(name, "session_id"):
		n.sessions = append(n.sessions, value.String())
	case strings.Contains(name, "workspace") && workspaceid.Is(value.String()):
		if n.workspaces = append(n.workspaces, value.String()); name == "workspace_id" {
			n.subject = value.String()
		}
	}
}
