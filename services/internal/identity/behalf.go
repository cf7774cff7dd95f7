package identity

import (
	"context"

	"google.golang.org/grpc/metadata"

	"github.com/reins/reins/gen/reins/internalv1"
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

// ForwardedCaller returns the ID of the client that a service is calling for, and "" for any other caller.
func ForwardedCaller(ctx context.Context) string {
	if From(ctx).Role != Service {
		return ""
	}
	return header(ctx, callerHeader)
}

// ForwardedTenant returns the tenant that a service is calling for, and "" for any other caller.
func ForwardedTenant(ctx context.Context) string {
	if From(ctx).Role != Service {
		return ""
	}
	return header(ctx, tenantHeader)
}

// TenantOfCall returns whose work a call is, or "". Only a service is believed in what its request, which may be nil, says of that.
func TenantOfCall(ctx context.Context, request any) string {
	if caller := From(ctx); caller.Role != Service {
		return caller.Tenant
	}
	switch r := request.(type) {
	case interface{ GetAuthority() *internalv1.Authority }:
		return r.GetAuthority().GetScope().GetTenant()
	case interface{ GetScope() *internalv1.Scope }:
		return r.GetScope().GetTenant()
	case interface{ GetTenant() string }:
		return r.GetTenant()
	}
	return ForwardedTenant(ctx)
}
