package tests

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	metricspb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	tracepb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

// requestLog serves HTTP through next, which may be nil, and keeps each request's path, headers and body as one text.
func requestLog(t *testing.T, next http.Handler) (url string, requests func() []string) {
	var mu sync.Mutex
	var all []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		all = append(all, fmt.Sprintf("%s %v %s", r.URL.Path, r.Header, body))
		mu.Unlock()
		if r.Body = io.NopCloser(bytes.NewReader(body)); next != nil {
			next.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(all)
	}
}

func TestTheStandardVariablesChooseWhatIsExportedAndHow(t *testing.T) {
	t.Parallel()
	const endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT=URL"
	for _, c := range []struct{ config, vars, want, not string }{
		{vars: endpoint + " OTEL_SERVICE_NAME=agents-eu OTEL_RESOURCE_ATTRIBUTES=team=platform OTEL_EXPORTER_OTLP_HEADERS=x-key=dummy-key",
			want: "/v1/traces /v1/metrics agents-eu platform X-Key:[dummy-key] invoke_agent reins.turns", not: "confidential"},
		{vars: "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=URL/own/path", want: "/own/path invoke_agent", not: "reins.turns"},
		{vars: endpoint + " OTEL_METRICS_EXPORTER=none", want: "/v1/traces", not: "/v1/metrics"},
		{vars: endpoint + " OTEL_TRACES_SAMPLER=always_off", want: "/v1/metrics", not: "/v1/traces"},
		{vars: endpoint + " OTEL_SDK_DISABLED=TRUE", not: "/v1/"},
		{config: `telemetry.otlp_endpoint = "URL/otlp/"`, vars: endpoint + "/unused OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf", want: "/otlp/v1/traces /otlp/v1/metrics", not: "/unused"},
	} {
		t.Run(c.vars, func(t *testing.T) {
			t.Parallel()
			url, requests := requestLog(t, nil)
			env := harness.New(t, strings.ReplaceAll(c.config, "URL", url), providertest.Run("env"), providertest.Say("confidential"))
			env.Vars = append(env.Vars, strings.Fields(strings.ReplaceAll(c.vars, "URL", url))...)
			env.CLI("run", "--permission", "full-access", "confidential").Want(0)
			sent := strings.Join(requests(), "\n")
			if harness.Contains(t, sent, strings.Fields(c.want)...); strings.Contains(sent, c.not) {
				t.Errorf("%s was sent", c.not)
			}
			if seen := env.Model.Last().LastResult(); !strings.Contains(seen, "PATH=") || strings.Contains(seen, "dummy-key") {
				t.Errorf("a command saw: %s", seen)
			}
		})
	}
}

func TestModelAndMCPRequestsCarryTheCallersTrace(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	collector, otlp := &otlpCollector{}, grpc.NewServer()
	tracepb.RegisterTraceServiceServer(otlp, collector)
	metricspb.RegisterMetricsServiceServer(otlp, otlpMetrics{collector: collector})
	go func() { _ = otlp.Serve(listener) }()
	defer otlp.Stop()
	url, requests := requestLog(t, &mcpWire{quirk: mcpRefuses, unknownSession: http.NotFound})
	env := harness.New(t, fmt.Sprintf("[mcp.wire]\nurl = %q", url), providertest.Calls(mcpCall("wire.echo", "hello")), providertest.Say("Done."))
	env.Vars = append(env.Vars, fmt.Sprint("OTEL_EXPORTER_OTLP_ENDPOINT=http://", listener.Addr()), "OTEL_EXPORTER_OTLP_PROTOCOL=grpc")
	server := env.Serve()
	s := server.NewSession(nil)
	ctx := metadata.AppendToOutgoingContext(harness.Context(t), "traceparent", "00-"+callersTrace+"-0123456789abcdef-01", "baggage", "user=confidential")
	_, err = server.Sessions.SendInput(ctx, &reinsv1.SendInputRequest{SessionId: s.ID, Text: "Go on."})
	harness.Must(t, err)
	s.Settle().WantCalls(t, harness.OK)

	for _, r := range env.Model.Requests() {
		if !strings.HasPrefix(r.Header.Get("Traceparent"), "00-"+callersTrace) || r.Header.Get("Baggage") != "" {
			t.Errorf("the model got the headers %v", r.Header)
		}
	}
	calls := slices.DeleteFunc(requests(), func(r string) bool { return !strings.Contains(r, "tools/call") })
	harness.Contains(t, strings.Join(calls, "\n"), "Traceparent:[00-"+callersTrace, `"traceparent":"00-`+callersTrace)
	server.Stop()
	collector.mu.Lock()
	defer collector.mu.Unlock()
	harness.Contains(t, collector.spans.String(), "reins: chat ")
}

func TestEachFailedTurnRefusedCredentialAndHandoverIsOneLogLineWithNoContent(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "server.drain_timeout = \"1ms\"\n[tenants.a]", providertest.Fail(401, "confidential"), providertest.Hang(), providertest.Hang())
	server := env.Serve()
	once := func(texts ...string) {
		t.Helper()
		var found int
		for line := range strings.Lines(server.Log()) {
			if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line, text) }) {
				found++
			}
		}
		if found != 1 {
			t.Errorf("%d lines have %q", found, texts)
		}
	}
	issued := harness.Call(t, server.Admin.CreateKey, &reinsv1.CreateKeyRequest{Tenant: "a", Name: "leaver"})
	member := server.Dial(issued.GetSecret())
	s := member.NewSession(&reinsv1.SessionOptions{Workspace: member.NewWorkspace()})
	failed := s.Send("confidential").Result().GetTurnId()
	once("a turn failed", "tenant=a", "session="+s.ID, "turn="+failed, "stop_reason=failed")

	s.Start("confidential")
	env.Model.Wait(2)
	turn := s.Get().GetTurnId()
	server.Restart()
	env.Model.Wait(3)
	once("handed a session over", "tenant=a", "session="+s.ID, "turn="+turn)
	once("took a session over", "tenant=a", "session="+s.ID, "turn="+turn)
	server.Kill()
	server.Start()
	s.Settle()
	once("a turn failed", "turn="+turn, "stop_reason=interrupted")

	_, err := member.Admin.ListKeys(harness.Context(t), &reinsv1.ListKeysRequest{})
	harness.WantReason(t, err, "FORBIDDEN")
	once("a credential was refused", "AdminService/ListKeys", "tenant=a", "name=leaver", "needs the role admin")
	harness.Call(t, server.Admin.RevokeKey, &reinsv1.RevokeKeyRequest{Tenant: "a", KeyId: "leaver"})
	_, revoked := member.Sessions.ListSessions(harness.Context(t), &reinsv1.ListSessionsRequest{})
	once("a credential was refused", "ListSessions", "peer=127.0.0.1:", "tenant=a", "name=leaver", "the key is revoked")
	stream, err := server.Dial("reins_confidential").Sessions.WatchTenant(harness.Context(t), &reinsv1.WatchTenantRequest{})
	harness.Must(t, err)
	if _, unknown := stream.Recv(); fmt.Sprint(unknown) != fmt.Sprint(revoked) {
		t.Errorf("a caller can tell %v from %v", unknown, revoked)
	}
	once("a credential was refused", "WatchTenant", "the key is unknown")
	if log := server.Log(); strings.Contains(log, "confidential") || strings.Contains(log, issued.GetSecret()) {
		t.Errorf("the log says:\n%s", log)
	}
}
