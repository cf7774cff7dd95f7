// Package telemetry sets up logs, traces and metrics.
//
// Other packages use OpenTelemetry's own entry points, otel.Tracer and
// otel.Meter, which do nothing until Start installs a provider.
package telemetry

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace"

	"github.com/reins/reins/services/internal/config"
)

const (
	// flushTimeout keeps a collector that is down from holding up an exit.
	flushTimeout = 3 * time.Second
	// maxSeries is for each metric. That of calls has one for each tenant, method and status.
	maxSeries = 50_000
)

// Telemetry holds a process's exporters.
type Telemetry struct {
	metrics   http.Handler // nil without Prometheus
	shutdowns []func(context.Context) error
}

// Start installs the providers that cfg and the OTEL_ variables ask for, which by default are none.
// The instance tells one replica of the service from another.
func Start(ctx context.Context, cfg config.Telemetry, service, instance string, log *slog.Logger) (*Telemetry, error) {
	t := &Telemetry{}
	spans, measures := routeOf("TRACES", cfg.OTLPEndpoint, log), routeOf("METRICS", cfg.OTLPEndpoint, log)
	if !spans.on && !measures.on && cfg.MetricsListen == "" {
		return t, nil
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("telemetry was not exported", "error", err) }))
	// No baggage, which would pass a client's words on to providers.
	if !slices.Contains(words("OTEL_PROPAGATORS", log, "tracecontext", "none"), "none") {
		otel.SetTextMapPropagator(propagation.TraceContext{})
	}
	about, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", service), attribute.String("service.instance.id", instance)), resource.WithFromEnv())
	if err != nil {
		log.Warn("part of OTEL_RESOURCE_ATTRIBUTES is ignored", "error", err)
	}
	metrics := []metric.Option{metric.WithResource(about), metric.WithCardinalityLimit(maxSeries)}

	if cfg.MetricsListen != "" {
		registry := prometheus.NewRegistry()
		registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		reader, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
		if err != nil {
			return nil, err
		}
		metrics = append(metrics, metric.WithReader(reader))
		t.metrics = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	}
	if measures.on {
		exporter, err := measures.metrics(ctx)
		if err != nil {
			return nil, err
		}
		metrics = append(metrics, metric.WithReader(metric.NewPeriodicReader(exporter)))
	}
	if spans.on {
		if err := t.startTraces(ctx, spans, cfg.SampleRatio, about); err != nil {
			return nil, err
		}
	}
	provider := metric.NewMeterProvider(metrics...)
	otel.SetMeterProvider(provider)
	t.shutdowns = append(t.shutdowns, provider.Shutdown)
	return t, nil
}

func (t *Telemetry) startTraces(ctx context.Context, to route, sampleRatio float64, about *resource.Resource) error {
	exporter, err := to.spans(ctx)
	if err != nil {
		return err
	}
	// An option would override its variable, which the SDK reads.
	var batching []trace.BatchSpanProcessorOption
	if variable("OTEL_BSP_SCHEDULE_DELAY") == "" {
		batching = append(batching, trace.WithBatchTimeout(time.Second))
	}
	opts := []trace.TracerProviderOption{trace.WithResource(about), trace.WithBatcher(withoutMessages{exporter}, batching...)}
	if sampleRatio != 1 {
		opts = append(opts, trace.WithSampler(trace.ParentBased(trace.TraceIDRatioBased(sampleRatio))))
	}
	provider := trace.NewTracerProvider(opts...)
	otel.SetTracerProvider(provider)
	t.shutdowns = append(t.shutdowns, provider.Shutdown)
	return nil
}

// Enabled reports whether anything is exported.
func (t *Telemetry) Enabled() bool { return len(t.shutdowns) > 0 }

// Shutdown sends what is still buffered.
func (t *Telemetry) Shutdown() error {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	var err error
	for _, shutdown := range t.shutdowns {
		err = errors.Join(err, shutdown(ctx))
	}
	return err
}

// withoutMessages drops the text of errors from spans, and keeps their codes.
// Such text can quote a prompt, a command or a provider's reply.
type withoutMessages struct{ trace.SpanExporter }

func (e withoutMessages) ExportSpans(ctx context.Context, spans []trace.ReadOnlySpan) error {
	quiet := make([]trace.ReadOnlySpan, len(spans))
	for i, span := range spans {
		quiet[i] = quietSpan{span}
	}
	return e.SpanExporter.ExportSpans(ctx, quiet)
}

type quietSpan struct{ trace.ReadOnlySpan }

func (s quietSpan) Status() trace.Status { return trace.Status{Code: s.ReadOnlySpan.Status().Code} }

func (quietSpan) Events() []trace.Event { return nil }
