package tests

import (
	"fmt"
	"maps"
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

func TestACommandCannotChangeOrRedirectASkillsNextCopy(t *testing.T) {
	t.Parallel()
	operators := harness.TempDir(t)
	env := harness.NewFunc(t, fmt.Sprintf("skills.search = [%q]\n", operators.Path), runsSkill)
	writeSkill(t, operators, "ops", "ops")
	env.Workspace.Write("ops/kept", "x")
	before, s := env.Workspace.Snapshot(), env.Serve().NewSession(nil)
	s.Send("Use ops").WantCalls(t, harness.OK, harness.OK)
	for _, line := range []string{"echo other | tee /tmp/.skills/ops/data /tmp/.skills/ops/SKILL.md", `rm -r /tmp/.skills/ops; ln -s "$PWD/ops" /tmp/.skills/ops`} {
		callTools(env, s, pt.Command(line)).WantCalls(t, harness.OK)
		results := s.Send("Use ops").WantCalls(t, harness.OK, harness.OK)
		harness.Contains(t, results[0].GetOutput()+results[1].GetOutput(), "Run scripts/x.sh", "ran ops")
	}
	callTools(env, s, pt.Command(`rm -r /tmp/.skills; ln -s "$PWD" /tmp/.skills`)).WantCalls(t, harness.OK)
	harness.Contains(t, s.Send("Use ops").WantCalls(t, harness.OK)[0].GetOutput(), "Run scripts/x.sh", "cannot be given")
	if after := env.Workspace.Snapshot(); !maps.Equal(before, after) {
		t.Errorf("the workspace now has %q", after)
	}
}
