package rpc

import (
	"context"
	"sync/atomic"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc/filters"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/stats"

	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/internal/telemetry"
)

// observer gives each call a span and a measurement, both with its tenant. otelgrpc fixes a
// call's attributes before the caller is known, so the tenant is added as the duration is recorded.
type observer struct{ stats.Handler }

func newObserver() observer {
	return observer{otelgrpc.NewServerHandler(
		otelgrpc.WithFilter(filters.ServicePrefix("reins.")),
		otelgrpc.WithMeterProvider(tenantMeters{otel.GetMeterProvider()}),
	)}
}

type tenantKey struct{}

func (o observer) TagRPC(ctx context.Context, info *stats.RPCTagInfo) context.Context {
	return o.Handler.TagRPC(context.WithValue(ctx, tenantKey{}, new(atomic.Pointer[string])), info)
}

// noteTenant says whose call it is, given its caller and its first message, which may be nil.
func noteTenant(ctx context.Context, request any) {
	noted, _ := ctx.Value(tenantKey{}).(*atomic.Pointer[string])
	if noted == nil || noted.Load() != nil {
		return
	}
	if tenant := identity.TenantOfCall(ctx, request); tenant != "" {
		noted.Store(&tenant)
		trace.SpanFromContext(ctx).SetAttributes(telemetry.Tenant(tenant))
	}
}

// notedStream finds the tenant of a service's stream in its messages.
type notedStream struct{ grpc.ServerStream }

func (s notedStream) RecvMsg(m any) error {
	err := s.ServerStream.RecvMsg(m)
	if err == nil {
		noteTenant(s.Context(), m)
	}
	return err
}

type tenantMeters struct{ metric.MeterProvider }

func (p tenantMeters) Meter(name string, opts ...metric.MeterOption) metric.Meter {
	return tenantMeter{p.MeterProvider.Meter(name, opts...)}
}

type tenantMeter struct{ metric.Meter }

func (m tenantMeter) Float64Histogram(name string, opts ...metric.Float64HistogramOption) (metric.Float64Histogram, error) {
	histogram, err := m.Meter.Float64Histogram(name, opts...)
	return tenantHistogram{histogram}, err
}

type tenantHistogram struct{ metric.Float64Histogram }

func (h tenantHistogram) Record(ctx context.Context, value float64, opts ...metric.RecordOption) {
	if noted, _ := ctx.Value(tenantKey{}).(*atomic.Pointer[string]); noted != nil && noted.Load() != nil {
		opts = append(opts[:len(opts):len(opts)], metric.WithAttributes(telemetry.Tenant(*noted.Load())))
	}
	h.Float64Histogram.Record(ctx, value, opts...)
}
