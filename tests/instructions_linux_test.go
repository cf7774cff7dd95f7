package tests

import (
	"fmt"
	"testing"

	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

func TestATenantGetsTheOperatorsSkillsAndNothingOfTheLocalUsers(t *testing.T) {
	t.Parallel()
	operators := harness.TempDir(t)
	env := harness.NewFunc(t, fmt.Sprintf("skills.search = [%q]\n[tenants.red]\n", operators.Path), runsSkill)
	writeSkill(t, operators, "ops", "ops")
	writeSkill(t, env.Home, ".agents/skills/mine", "mine")
	env.Home.Write(".config/reins/AGENTS.md", "RULE-user")
	srv := env.Serve()
	srv.NewSession(nil).Send("Use mine").WantCalls(t, harness.OK, harness.OK)
	wantRules(t, env.Model.Last(), "user")

	_, red := tenantSession(srv, "red")
	callTools(env, red, pt.Command("echo RULE''-project > AGENTS.md")).WantCalls(t, harness.OK)
	red.Send("Use mine").WantCalls(t, harness.Failed)
	harness.Contains(t, red.Send("Use ops").WantCalls(t, harness.OK, harness.OK)[1].GetOutput(), "ran ops")
	if wantRules(t, env.Model.Last(), "project"); env.Model.Last().Contains("About mine") {
		t.Error("the tenant was told of the local user's skill")
	}
}
