package tests

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

func monitoringFiles(t *testing.T) harness.Dir {
	return harness.DirAt(t, harness.Root()+"/deploy/monitoring")
}

func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	harness.Must(t, json.Unmarshal([]byte(monitoringFiles(t).Read("dashboard.json")), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.ReplaceAll(target.Expr, "$__rate_interval", "5m"))
		}
	}
	return queries
}

func TestPromtoolAcceptsTheAlertsAndTheDashboardsQueries(t *testing.T) {
	t.Parallel()
	promtool, dir := harness.Program(t, "promtool"), harness.TempDir(t)
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, query := range dashboardQueries(t) {
		rules += fmt.Sprintf("  - {record: panel%d, expr: %q}\n", i, query)
	}
	dir.Write("dashboard.yaml", rules)
	for _, args := range [][]string{{"check", "rules", "alerts.yaml", dir.Join("dashboard.yaml")}, {"test", "rules", "alerts_test.yaml"}} {
		cmd := exec.Command(promtool, args...)
		cmd.Dir, cmd.Env = monitoringFiles(t).Path, []string{}
		harness.Run(t, cmd).Want(0, "SUCCESS")
	}
}

// unexported lists the metrics that a query names and a page of metrics lacks, and the labels that none of them has.
func unexported(query, page string) (missing []string) {
	var series string
	query = regexp.MustCompile(`"[^"]*"`).ReplaceAllString(query, `""`)
	labels := regexp.MustCompile(`(?:by|on) \([^)]*\)|\{[^}]*\}`)
	name := regexp.MustCompile(`\b[a-z]+_[a-z_]+\b\(?`)
	for _, metric := range name.FindAllString(labels.ReplaceAllString(query, ""), -1) {
		if strings.HasSuffix(metric, "(") {
			continue // a function
		}
		lines := regexp.MustCompile(`(?m)^`+metric+`[{ ].*`).FindAllString(page, -1)
		if series += strings.Join(lines, "\n"); len(lines) == 0 {
			missing = append(missing, metric)
		}
	}
	for _, label := range name.FindAllString(strings.Join(labels.FindAllString(query, -1), " "), -1) {
		if !strings.Contains(series, label+`="`) {
			missing = append(missing, label)
		}
	}
	return missing
}

func TestEveryMetricThatTheAlertsTheDashboardAndTheManualNameIsExported(t *testing.T) {
	t.Parallel()
	receiver, address := newHookReceiver(t).start(nil), harness.FreeAddr(t)
	env := hookEnv(t, "[tenants.a]\nquotas.disk_bytes = 2_000_000\nnetwork.allow_private = [\"127.0.0.1\"]\n"+receiver.table("tenants.a.webhooks.bot"))
	env.Model.Enqueue(providertest.Run("for i in $(seq 400); do head -c 100000 /dev/urandom >$i; sleep 0.05; done"), providertest.Fail(401, "no"))
	a := env.Serve("--metrics-listen", address).As("a", reinsv1.Role_ROLE_MEMBER)
	a.NewSession(&reinsv1.SessionOptions{Workspace: a.NewWorkspace()}).Send("Fill the disk.")
	var page string
	testkit.Eventually(t, "the webhook's post to be counted", func() bool {
		page = probePage(address + "/metrics")
		return strings.Contains(page, "reins_webhook_posts_total")
	})

	queries := dashboardQueries(t)
	for _, rule := range regexp.MustCompile(`(?s) expr:(.*?)\n +(?:for|labels):`).FindAllStringSubmatch(monitoringFiles(t).Read("alerts.yaml"), -1) {
		queries = append(queries, rule[1])
	}
	for _, row := range regexp.MustCompile("(?m)^\\| `(?:reins|rpc|gen_ai)_[^|]*").FindAllString(docsRead(t, "docs/operations.md"), -1) {
		queries = append(queries, regexp.MustCompile("(duration_seconds|token_usage)`").ReplaceAllString(row, "${1}_count`"))
	}
	for _, query := range queries {
		if missing := unexported(query, page); len(missing) > 0 {
			t.Errorf("%q is not exported, for: %s", missing, query)
		}
	}
	if got := unexported(`sum by (no_label) (rate(reins_turns_total{no_other="x"}[5m]) + no_metric)`, page); len(queries) < 40 || !slices.Equal(got, []string{"no_metric", "no_label", "no_other"}) {
		t.Errorf("%d queries were checked, and of a wrong one this was missing: %q", len(queries), got)
	}

	for _, series := range []string{
		`reins_turns_total{reins_stop_reason="failed",reins_tenant="a"} 1`, `reins_sessions_held{reins_tenant="a"} 1`, `reins_turns_running{reins_tenant="a"}`,
		`reins_tenant="a",rpc_method="reins.v1.SessionService/SendInput"`, `reins_tenant="a",rpc_method="reins.v1.SessionService/WatchSession"`,
		`reins_tenant="a",rpc_method="reins.internal.v1.DispatchService/Execute`, `reins_tenant="a",rpc_method="reins.internal.v1.PolicyService/Authorize"`,
		`gen_ai_token_type="input",reins_backend="main",reins_tenant="a"`,
	} {
		if !strings.Contains(page, series) {
			t.Errorf("no series has %s", series)
		}
	}
}
