package identity

import (
	"context"

	"google.golang.org/grpc/metadata"
)

const (
	tenantHeader = "reins-tenant"
	callerHeader = "reins-caller"
)

// OnBehalf returns the context for passing a client's call on to another
// service. Of the client's credential and headers, only its tenant and its ID go along.
func OnBehalf(ctx context.Context) context.Context {
	return metadata.NewOutgoingContext(ctx, metadata.Pairs(tenantHeader, From(ctx).Tenant, callerHeader, From(ctx).ID))
}

// CallerOf returns the ID of the client that a service is calling for, and "" for any other caller.
func CallerOf(ctx context.Context) string {
	if From(ctx).Role != Service {
		return ""
	}
	return header(ctx, callerHeader)
}

// BehalfOf returns the tenant that a service is calling for, and "" for any other caller.
func BehalfOf(ctx context.Context) string {
	if From(ctx).Role != Service {
		return ""
	}
	return header(ctx, tenantHeader)
}
