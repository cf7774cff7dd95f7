package rpc

import (
	"context"

	"google.golang.org/grpc"

	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/internal/redirect"
)

// Loaded turns away the calls for a tenant whose file this replica could not load. The other
// services may have its last good one, and so go on asking. They wait as in an outage, or reach another replica.
type Loaded struct{ Config *config.Source }

func (l Loaded) check(ctx context.Context, request any) error {
	if cfg := l.Config.Current(); len(cfg.Faults) > 0 {
		if err := cfg.CheckLoaded(identity.TenantOfCall(ctx, request)); err != nil {
			return redirect.NotStarted(err)
		}
	}
	return nil
}

// Unary is the interceptor for unary calls.
func (l Loaded) Unary(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if err := l.check(ctx, req); err != nil {
		return nil, err
	}
	return handler(ctx, req)
}

// Stream is the interceptor for streams. It checks each message, since that is where the tenant is named.
func (l Loaded) Stream(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	return handler(srv, loadedStream{stream, l})
}

type loadedStream struct {
	grpc.ServerStream
	loaded Loaded
}

func (s loadedStream) RecvMsg(m any) error {
	if err := s.ServerStream.RecvMsg(m); err != nil {
		return err
	}
	return s.loaded.check(s.Context(), m)
}
