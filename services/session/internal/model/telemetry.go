package model

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/telemetry"
)

const scope = "github.com/reins/reins/services/session/internal/model"

// instruments follow OpenTelemetry's conventions for generative AI clients.
// They record no text from a prompt, a reply or a provider's error.
type instruments struct {
	tracer   trace.Tracer
	duration metric.Float64Histogram
	tokens   metric.Int64Histogram
}

func newInstruments(traces trace.TracerProvider, meters metric.MeterProvider) instruments {
	meter := meters.Meter(scope)
	duration, durationErr := meter.Float64Histogram("gen_ai.client.operation.duration",
		metric.WithUnit("s"), metric.WithDescription("Time to a model's whole reply, retries included."),
		metric.WithExplicitBucketBoundaries(0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92))
	tokens, tokensErr := meter.Int64Histogram("gen_ai.client.token.usage",
		metric.WithUnit("{token}"), metric.WithDescription("Input and output tokens of a model request."),
		metric.WithExplicitBucketBoundaries(1, 4, 16, 64, 256, 1024, 4096, 16384, 65536, 262144, 1048576))
	if err := errors.Join(durationErr, tokensErr); err != nil {
		otel.Handle(err)
	}
	return instruments{traces.Tracer(scope), duration, tokens}
}

// start opens the span of a request, and returns the function that ends it.
func (in *instruments) start(ctx context.Context, cfg *config.Backend) (context.Context, func(*Response, error)) {
	labels := []attribute.KeyValue{
		attribute.String("gen_ai.operation.name", "chat"),
		attribute.String("gen_ai.provider.name", providerName(cfg.API)),
		attribute.String("gen_ai.request.model", cfg.Model),
		attribute.String("reins.backend", cfg.Name),
		telemetry.TenantOf(ctx),
	}
	began := time.Now()
	ctx, span := in.tracer.Start(ctx, "chat "+cfg.Model, trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(labels...))
	return ctx, func(res *Response, err error) {
		defer span.End()
		if err != nil {
			kind := attribute.String("error.type", errorType(ctx, err))
			labels = append(labels, kind)
			span.SetAttributes(kind)
			span.SetStatus(codes.Error, kind.Value.AsString())
		} else if u := res.Usage; span.IsRecording() {
			span.SetAttributes(
				attribute.Int64("gen_ai.usage.input_tokens", int64(u.InputTokens)),
				attribute.Int64("gen_ai.usage.cache_read.input_tokens", int64(u.CachedTokens)),
				attribute.Int64("gen_ai.usage.cache_creation.input_tokens", int64(u.CacheWriteTokens)),
				attribute.Int64("gen_ai.usage.output_tokens", int64(u.OutputTokens)),
				attribute.StringSlice("gen_ai.response.finish_reasons", []string{finishName(res)}),
			)
		}
		if !in.duration.Enabled(ctx) {
			return
		}
		in.duration.Record(ctx, time.Since(began).Seconds(), metric.WithAttributes(labels...))
		if err == nil {
			count := func(kind string, n uint64) {
				in.tokens.Record(ctx, int64(n), metric.WithAttributes(append(labels, attribute.String("gen_ai.token.type", kind))...))
			}
			count("input", res.Usage.InputTokens)
			count("output", res.Usage.OutputTokens)
		}
	}
}

// providerName names the API's author, as the conventions ask of compatible servers.
func providerName(api config.API) string {
	if api == config.OpenAIChat || api == config.OpenAIResponses {
		return "openai"
	}
	return string(api)
}

func errorType(ctx context.Context, err error) string {
	if f, ok := errors.AsType[*failure](err); ok {
		return f.kind
	}
	if ctx.Err() != nil {
		return "cancelled"
	}
	return "_OTHER"
}

func finishName(res *Response) string {
	switch {
	case res.Reply.FinishReason == reinsv1.FinishReason_FINISH_REASON_LENGTH:
		return "length"
	case res.Reply.FinishReason == reinsv1.FinishReason_FINISH_REASON_REFUSAL:
		return "content_filter"
	case len(res.Reply.Calls) > 0:
		return "tool_call"
	}
	return "stop"
}
