package telemetry

import (
	"context"
	"strings"

	"go.opentelemetry.io/otel/attribute"
)

// Tenant is the attribute by which every metric and span names a tenant.
func Tenant(name string) attribute.KeyValue {
	return attribute.String("reins.tenant", strings.ToValidUTF8(name, "?"))
}

type tenantKey struct{}

// WithTenant tells the instruments of code that serves all tenants alike whose work it is.
func WithTenant(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, tenantKey{}, name)
}

// TenantOf undoes WithTenant.
func TenantOf(ctx context.Context) attribute.KeyValue {
	name, _ := ctx.Value(tenantKey{}).(string)
	return Tenant(name)
}
