package telemetry

import (
	"cmp"
	"context"
	"log/slog"
	"net/url"
	"os"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/trace"
)

// grpcPort is the one on which collectors take gRPC.
const grpcPort = "4317"

// A route is how one signal is exported. The exporters read the rest of the
// standard variables themselves: headers, certificates, compression and time-outs.
type route struct {
	on, grpc bool
	// url is empty where the environment names the endpoint.
	url string
}

// routeOf chooses for the signal "TRACES" or "METRICS". An endpoint in the config beats the environment's.
func routeOf(signal, configured string, log *slog.Logger) route {
	otlp := func(setting string) string {
		return cmp.Or(variable("OTEL_EXPORTER_OTLP_"+signal+"_"+setting), variable("OTEL_EXPORTER_OTLP_"+setting))
	}
	endpoint, exporters := cmp.Or(configured, otlp("ENDPOINT")), words("OTEL_"+signal+"_EXPORTER", log, "otlp", "none")
	if variable("OTEL_SDK_DISABLED") == "true" || !slices.Contains(exporters, "otlp") && (endpoint == "" || len(exporters) > 0) {
		return route{}
	}
	r := route{on: true}
	switch protocol := otlp("PROTOCOL"); protocol {
	case "grpc":
		r.grpc = true
	case "http/protobuf":
	case "":
		u, err := url.Parse(endpoint)
		r.grpc = configured != "" || err == nil && u.Port() == grpcPort
	default:
		log.Warn("OTEL_EXPORTER_OTLP_PROTOCOL takes grpc or http/protobuf, and the latter is used", "value", protocol)
	}
	if r.url = configured; configured != "" && !r.grpc {
		r.url = strings.TrimRight(configured, "/") + "/v1/" + strings.ToLower(signal)
	}
	return r
}

func variable(name string) string { return strings.ToLower(strings.TrimSpace(os.Getenv(name))) }

// words reads a list, and says so if it has one that Reins does not know.
func words(name string, log *slog.Logger, known ...string) []string {
	list := strings.FieldsFunc(variable(name), func(r rune) bool { return r == ',' || r == ' ' })
	for _, word := range list {
		if !slices.Contains(known, word) {
			log.Warn(name+" takes only "+strings.Join(known, ", "), "ignored", word)
		}
	}
	return list
}

// endpoint gives an exporter the config's URL, if there is one.
func endpoint[Option any](r route, withURL func(string) Option) []Option {
	if r.url == "" {
		return nil
	}
	return []Option{withURL(r.url)}
}

func (r route) spans(ctx context.Context) (trace.SpanExporter, error) {
	if r.grpc {
		return otlptracegrpc.New(ctx, endpoint(r, otlptracegrpc.WithEndpointURL)...)
	}
	return otlptracehttp.New(ctx, endpoint(r, otlptracehttp.WithEndpointURL)...)
}

func (r route) metrics(ctx context.Context) (metric.Exporter, error) {
	if r.grpc {
		return otlpmetricgrpc.New(ctx, endpoint(r, otlpmetricgrpc.WithEndpointURL)...)
	}
	return otlpmetrichttp.New(ctx, endpoint(r, otlpmetrichttp.WithEndpointURL)...)
}
