package tests

import (
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

// tenantSession opens a session of a member of the tenant, in a new workspace.
func tenantSession(srv *harness.Server, tenant string) (*harness.Client, *harness.Session) {
	member := srv.As(tenant, reinsv1.Role_ROLE_MEMBER)
	return member, member.NewSession(&reinsv1.SessionOptions{Workspace: member.NewWorkspace()})
}

func TestEachTenantGetsOnlyItsOwnVariablesChecksAndLimits(t *testing.T) {
	t.Parallel()
	env := harness.New(t, `
sandbox.pass_env = ["TOP_TOKEN"]
[tenants.plain]
[tenants.red]
sandbox.pass_env = ["RED_TOKEN"]
checks.test = ["printenv"]
limits = { input_bytes = 1000, max_command_timeout = "5s" }`)
	env.Vars = append(env.Vars, "TOP_TOKEN=top-value", "RED_TOKEN=red-value")
	srv := env.Serve()
	_, plain := tenantSession(srv, "plain")
	redClient, red := tenantSession(srv, "red")
	for s, want := range map[*harness.Session]string{srv.NewSession(nil): "top-value", plain: "", red: "red-value"} {
		slow := harness.OK
		if s == red {
			slow = harness.Failed
		}
		results := callTools(env, s, providertest.Command("printenv"),
			providertest.Tool("run_command", providertest.Args{"command": "true", "timeout_seconds": 60})).WantCalls(t, harness.OK, slow)
		for _, value := range []string{"top-value", "red-value"} {
			if strings.Contains(results[0].GetOutput(), value) != (value == want) {
				t.Errorf("the tenant that should see %q has this environment:\n%s", want, results[0].GetOutput())
			}
		}
		if checks := s.Facts().GetChecks(); (len(checks) == 1) != (s == red) {
			t.Errorf("the tenant that should see %q has the checks %v", want, checks)
		}
	}
	long := strings.Repeat("word ", 500)
	_, err := redClient.Sessions.SendInput(harness.Context(t), &reinsv1.SendInputRequest{SessionId: red.ID, Text: long})
	harness.WantReason(t, err, "LIMIT_EXCEEDED", "1000")
	env.Model.Enqueue(providertest.Say("Done."))
	plain.Send(long).WantOutcome(t, reinsv1.Outcome_OUTCOME_COMPLETED)
}
