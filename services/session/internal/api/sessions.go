// Package api holds the gRPC handlers of the session service. Each says who is
// calling, calls the engine, and wraps its answer; the protos document them.
package api

import (
	"context"
	"crypto/sha256"

	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/session/internal/cluster"
	"github.com/reins/reins/services/session/internal/engine"
	"github.com/reins/reins/services/session/internal/store"
)

// Sessions serves SessionService.
type Sessions struct {
	reinsv1.UnimplementedSessionServiceServer
	engine   *engine.Engine
	store    *store.Store
	dispatch *cluster.Router
}

// NewSessions returns the handlers of SessionService.
func NewSessions(e *engine.Engine, s *store.Store, dispatch *cluster.Router) *Sessions {
	return &Sessions{engine: e, store: s, dispatch: dispatch}
}

// caller takes the tenant from the credential, never from the request.
func caller(ctx context.Context, sessionID string) engine.Call {
	principal := identity.From(ctx)
	return engine.Call{Tenant: principal.Tenant, Session: sessionID, Actor: principal.Name, CallerID: principal.ID, Forwarded: cluster.Forwarded(ctx)}
}

type retryable interface {
	proto.Message
	GetRequestId() string
}

func mutation(ctx context.Context, req retryable) engine.Call {
	call := caller(ctx, "")
	if existing, ok := req.(interface{ GetSessionId() string }); ok {
		call.Session = existing.GetSessionId()
	}
	if call.RequestID = req.GetRequestId(); call.RequestID != "" {
		// A request that was decoded can be encoded.
		encoded, _ := proto.MarshalOptions{Deterministic: true}.MarshalAppend([]byte(proto.MessageName(req)), req)
		digest := sha256.Sum256(encoded)
		call.Digest = digest[:16]
	}
	return call
}
