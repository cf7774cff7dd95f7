package tests

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	metricspb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	tracepb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

const callersTrace = "0123456789abcdef0123456789abcdef"

// otlpCollector keeps all that it is sent, and the spans of the caller's trace.
type otlpCollector struct {
	tracepb.UnimplementedTraceServiceServer
	mu         sync.Mutex
	all, spans strings.Builder
}

func (c *otlpCollector) Export(_ context.Context, req *tracepb.ExportTraceServiceRequest) (*tracepb.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.all.WriteString(req.String())
	for _, resource := range req.GetResourceSpans() {
		var service string
		for _, attribute := range resource.GetResource().GetAttributes() {
			if attribute.GetKey() == "service.name" {
				service = attribute.GetValue().GetStringValue()
			}
		}
		for _, scope := range resource.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				if hex.EncodeToString(span.GetTraceId()) == callersTrace {
					fmt.Fprintf(&c.spans, "%s: %s\n", service, span.GetName())
				}
			}
		}
	}
	return &tracepb.ExportTraceServiceResponse{}, nil
}

type otlpMetrics struct {
	metricspb.UnimplementedMetricsServiceServer
	collector *otlpCollector
}

func (m otlpMetrics) Export(_ context.Context, req *metricspb.ExportMetricsServiceRequest) (*metricspb.ExportMetricsServiceResponse, error) {
	m.collector.mu.Lock()
	defer m.collector.mu.Unlock()
	m.collector.all.WriteString(req.String())
	return &metricspb.ExportMetricsServiceResponse{}, nil
}

func TestOneTraceFollowsAGoalThroughEveryServiceWithNoPromptText(t *testing.T) {
	t.Parallel()
	for _, split := range []bool{false, true} {
		t.Run(fmt.Sprint("split=", split), func(t *testing.T) {
			t.Parallel()
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			harness.Must(t, err)
			collector, otlp := &otlpCollector{}, grpc.NewServer()
			tracepb.RegisterTraceServiceServer(otlp, collector)
			metricspb.RegisterMetricsServiceServer(otlp, otlpMetrics{collector: collector})
			go func() { _ = otlp.Serve(listener) }()
			defer otlp.Stop()

			env := harness.New(t, fmt.Sprintf(`telemetry.otlp_endpoint = "http://%s"`, listener.Addr()),
				providertest.Run("echo confidential; false"), providertest.Use("confidential", providertest.Args{}), providertest.Say("confidential"),
				providertest.Use("update_goal", providertest.Args{"status": "complete"}), providertest.Say("confidential"))
			var server *harness.Server
			var processes []*harness.Process
			names := strings.NewReplacer()
			if split {
				c := env.Cluster(harness.Replicas{})
				server, processes = c.Session[0], []*harness.Process{c.Driver[0], c.Session[0].Process, c.Dispatch[0], c.Policy[0]}
			} else {
				server = env.Serve()
				processes, names = []*harness.Process{server.Process}, strings.NewReplacer("-session:", ":", "-policy:", ":", "-dispatch:", ":", "-driver:", ":")
			}

			session := server.NewSession(nil)
			ctx := metadata.AppendToOutgoingContext(harness.Context(t), "traceparent", "00-"+callersTrace+"-0123456789abcdef-01")
			_, err = server.Sessions.SetGoal(ctx, &reinsv1.SetGoalRequest{SessionId: session.ID, Objective: "confidential"})
			harness.Must(t, err)
			session.Settle().WantOutcome(t, reinsv1.Outcome_OUTCOME_COMPLETED)
			_, err = server.Sessions.SetPosture(ctx, &reinsv1.SetPostureRequest{SessionId: session.ID, Posture: "confidential"})
			harness.WantReason(t, err, "POSTURE_UNRESOLVED", "confidential")
			for _, p := range processes {
				p.Stop()
			}

			collector.mu.Lock()
			defer collector.mu.Unlock()
			for _, want := range []string{
				"reins-session: reins.v1.SessionService/SetGoal", "reins-session: send reins.idle", "reins-driver: process reins.idle",
				"reins-session: reins.internal.v1.GoalService/ContinueGoal", "reins-session: invoke_agent", "reins-policy: reins.internal.v1.PolicyService/Freeze",
				"reins-session: chat ", "reins-dispatch: reins.internal.v1.DispatchService/Execute", ": execute_tool run_command",
				"reins-policy: reins.internal.v1.PolicyService/Authorize",
			} {
				harness.Contains(t, collector.spans.String(), names.Replace(want))
			}
			if rounds := strings.Count(collector.spans.String(), "invoke_agent"); rounds != 2 {
				t.Errorf("the trace has %d of the 2 rounds", rounds)
			}
			sent := collector.all.String()
			harness.Contains(t, sent, "gen_ai.usage.input_tokens", "gen_ai.client.token.usage", "rpc.server.call.duration")
			if at := strings.Index(sent, "confidential"); at >= 0 {
				t.Errorf("the collector got: %s", sent[max(0, at-200):at+20])
			}
		})
	}
}

func TestTheMetricsListenerServesProbesMetricsAndProfiles(t *testing.T) {
	t.Parallel()
	address := harness.FreeAddr(t)
	harness.New(t, "", providertest.Say("Hello.")).Serve("--metrics-listen", address).NewSession(nil).Send("Hi.")
	for path, want := range map[string][]string{
		"/healthz":                       {"ok"},
		"/readyz":                        {"ok"},
		"/debug/pprof/goroutine?debug=1": {"goroutine profile"},
		"/metrics":                       {"go_goroutines", "go_memstats_heap_inuse_bytes", "rpc_server_call_duration_seconds", "PolicyService/Freeze", "gen_ai_client_token_usage"},
	} {
		harness.Contains(t, probePage(address+path), append(want, "200 OK")...)
	}
}

func TestDispatchIsReadyOnlyWhileItsWallsSuitTheConfig(t *testing.T) {
	t.Parallel()
	for config, want := range map[string][]string{
		"[tenants.a]": {"200 OK"},
		"sandbox.tier = \"landlock\"\n[tenants.a]": {"503", "tenant"},
	} {
		// Readiness asks nothing of policy, so none runs at that address.
		address := harness.FreeAddr(t)
		env := harness.New(t, fmt.Sprintf("services.policy = [%q]\n%s", harness.FreeAddr(t), config))
		env.Process("serve", "dispatch", "--metrics-listen", address).Launch()
		var page string
		testkit.Eventually(t, "dispatch to try its sandbox", func() bool {
			page = probePage(address + "/readyz")
			return page != "" && !strings.Contains(page, "\nstarting\n")
		})
		harness.Contains(t, page, want...)
	}
}

// probePage returns a page's status and body, or "" if it can't be had.
func probePage(address string) string {
	resp, err := http.Get("http://" + address)
	if err != nil {
		return ""
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return resp.Status + "\n" + string(body)
}
