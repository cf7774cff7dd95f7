package policy

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/names"
	"github.com/reins/reins/services/policy/internal/lattice"
)

const propertyConfig = `
network.allow = ["*.example.com"]
orchestration.max_depth = 3
mcp.files = {command = ["files"], read_only_tools = ["search"]}
[modes]
audit.preset = "audit"
docs.preset = "docs"
outside.preset = "outside"
blind.preset = "blind"
[permission_presets]
audit = {readonly = true, exec_allow = ["git"], deny = ["*"], max_calls = 1}
docs = {fs_read = ["src", "docs"], fs_write = ["docs"], deny = ["a.example.com"]}
outside = {fs_write = ["/opt"], deny = ["*.example.com"]}
blind = {fs_read = "none", exec_allow = []}
`

// probes tries every tool, and a target in every region that the config and
// the drawn controls tell apart.
var probes = func() []act {
	acts := []act{
		{Read: "a"}, {Read: "src/a"}, {Read: "/opt/a"}, {Read: "src/.env"},
		{Write: "a"}, {Write: "docs/a"}, {Write: "/opt/a"}, {Tool: "delete_file", Write: "docs/a"}, {Tool: "delete_file", Write: "/opt/a"},
		{Run: "git log"}, {Run: "git push"}, {Run: "make"}, {Run: "$x"},
		{Host: "a.example.com"}, {Host: "b.example.com"}, {Host: "go.dev"}, {Tool: "run_command", Host: "b.example.com"},
		{MCP: "files.search"}, {MCP: "files.write"}, {Client: "deploy"}, {Tool: "update_goal", Complete: "the Goal"},
	}
	for _, tool := range tools {
		if tool.Kind > reinsv1.ToolKind_TOOL_KIND_EXTERNAL {
			acts = append(acts, act{Tool: tool.Name})
		}
	}
	return acts
}()

func drawName[E names.Enum](t *rapid.T) string {
	return names.Of(rapid.SampledFrom(names.All[E]()).Draw(t, "name"))
}

func drawControls(t *rapid.T) controls {
	seldom := rapid.SampledFrom([]bool{false, false, false, true})
	return controls{
		Mode:       drawName[reinsv1.Mode](t),
		Permission: drawName[reinsv1.PermissionLevel](t),
		Posture:    rapid.SampledFrom([]string{"", "", "audit", "docs", "outside", "blind"}).Draw(t, "posture"),
		Gate:       seldom.Draw(t, "gate"),
		Phase:      seldom.Draw(t, "phase"),
		Prohibit: rapid.SampledFrom([]config.Prohibit{
			{}, {Commands: []string{"git push"}, Paths: []string{"**/.env"}}, {Hosts: []string{"*"}, Tools: []string{"delete_file"}},
		}).Draw(t, "prohibit"),
		Grants: rapid.SliceOfN(rapid.SampledFrom([]act{{Write: "/opt"}, {Write: "/ws", Once: true}, {Host: "go.dev"}, {MCP: "files.write"}}), 0, 2).Draw(t, "grants"),
	}
}

func drawIntake(t *rapid.T) *reinsv1.Intake {
	return &reinsv1.Intake{Disposition: rapid.SampledFrom([]reinsv1.Disposition{1, 1, 1, 2, 3, 4}).Draw(t, "disposition")}
}

// mustBeWithin fails if narrow allows any probe, or any wall, that wide does not.
func mustBeWithin(t *rapid.T, s *Service, narrow, wide *internalv1.Authority) {
	for _, probe := range probes {
		n, w := authorize(t, s, narrow, probe), authorize(t, s, wide, probe)
		if outcome(n.Verdict) != "allow" {
			continue
		}
		p, q := n.Profile, w.Profile
		if outcome(w.Verdict) != "allow" || p.GetUnsandboxed() && !q.GetUnsandboxed() ||
			!lattice.NewPaths(p.GetReadPaths()...).Within(lattice.NewPaths(q.GetReadPaths()...)) ||
			!lattice.NewPaths(p.GetWritePaths()...).Within(lattice.NewPaths(q.GetWritePaths()...)) && len(n.Verdict.UsedGrantIds) == 0 ||
			!lattice.NewHosts(p.GetHosts()...).Within(lattice.NewHosts(q.GetHosts()...)) ||
			slices.ContainsFunc(q.GetDeniedPaths(), func(d string) bool { return !slices.Contains(p.GetDeniedPaths(), d) }) {
			t.Fatalf("%+v widened from %v to %v", probe, w, n)
		}
	}
}

func TestNoLayerWidens(t *testing.T) {
	t.Parallel()
	s := newService(t, propertyConfig)
	rapid.Check(t, func(t *rapid.T) {
		with, intake := drawControls(t), drawIntake(t)
		limited := freeze(t, s, &internalv1.FreezeRequest{Live: with.live(t), Intake: intake, Round: rapid.Bool().Draw(t, "round")})
		for _, lift := range []func(*controls){
			func(c *controls) { c.Mode = "auto" },
			func(c *controls) { c.Permission = "full-access" },
			func(c *controls) { c.Posture = "" },
			func(c *controls) { c.Gate = false },
			func(c *controls) { c.Phase = false },
			func(c *controls) { c.Prohibit = config.Prohibit{} },
		} {
			without := with
			lift(&without)
			act := &reinsv1.Intake{Disposition: reinsv1.Disposition_DISPOSITION_ACT}
			mustBeWithin(t, s, limited, freeze(t, s, &internalv1.FreezeRequest{Live: without.live(t), Intake: act}))
		}
	})
}

func TestNothingButAHumansGrantWidensATurnAndNarrowingAppliesAtOnce(t *testing.T) {
	t.Parallel()
	s := newService(t, propertyConfig)
	rapid.Check(t, func(t *rapid.T) {
		before, after, intake := drawControls(t), drawControls(t), drawIntake(t)
		after.Grants = before.Grants
		started := freeze(t, s, &internalv1.FreezeRequest{Live: before.live(t), Intake: intake})
		changed := &internalv1.Authority{Scope: started.Scope, Grant: started.Grant, Live: after.live(t)}
		started.Live.PlanPhase = false // the phase is the model's to leave
		mustBeWithin(t, s, changed, started)
		act := &reinsv1.Intake{Disposition: reinsv1.Disposition_DISPOSITION_ACT}
		mustBeWithin(t, s, changed, freeze(t, s, &internalv1.FreezeRequest{Live: changed.Live, Intake: act}))
	})
}

func TestACrewHasNothingThatItsParentLacks(t *testing.T) {
	t.Parallel()
	s := newService(t, propertyConfig)
	rapid.Check(t, func(t *rapid.T) {
		parent := freeze(t, s, &internalv1.FreezeRequest{Live: drawControls(t).live(t), Intake: drawIntake(t), Tools: tools[rapid.IntRange(0, 3).Draw(t, "tools"):]})
		for range 2 {
			child := freeze(t, s, &internalv1.FreezeRequest{Live: drawControls(t).live(t), Intake: drawIntake(t), ParentGrant: parent.Grant})
			parent.Live = child.Live
			mustBeWithin(t, s, child, parent)
			parent = child
		}
	})
}

func TestAToolIsCallableExactlyIfSomeCallOfItIsAllowed(t *testing.T) {
	t.Parallel()
	s := newService(t, propertyConfig)
	rapid.Check(t, func(t *rapid.T) {
		authority := freeze(t, s, &internalv1.FreezeRequest{Live: drawControls(t).live(t), Intake: drawIntake(t)})
		if rapid.Bool().Draw(t, "changed") {
			authority.Live = drawControls(t).live(t)
		}
		authority.CallCount = rapid.Uint32Range(0, 1).Draw(t, "count")
		callable := must(s.ListCallable(ctx, &internalv1.ListCallableRequest{Authority: authority, Tools: tools}))(t).Callable
		for _, tool := range tools {
			allowed := slices.ContainsFunc(probes, func(probe act) bool {
				probed, _ := probe.call()
				return probed == tool && outcome(authorize(t, s, authority, probe).Verdict) == "allow"
			})
			if allowed != slices.Contains(callable, tool.Name) {
				t.Fatalf("%s: some call allowed is %v, but the list is %s", tool.Name, allowed, strings.Join(callable, " "))
			}
		}
	})
}

func TestAProcessIsRevokedUnlessItCouldBeStartedNow(t *testing.T) {
	t.Parallel()
	s := newService(t, propertyConfig)
	rapid.Check(t, func(t *rapid.T) {
		act, command := &reinsv1.Intake{Disposition: reinsv1.Disposition_DISPOSITION_ACT}, act{Run: "git push"}
		start := func(live *internalv1.LiveControls) *internalv1.Profile {
			return authorize(t, s, freeze(t, s, &internalv1.FreezeRequest{Live: live, Intake: act}), command).Profile
		}
		before, after := drawControls(t).live(t), drawControls(t).live(t)
		profile := start(before)
		if profile == nil {
			return
		}
		_, actions := command.call()
		revoked := func(live *internalv1.LiveControls) bool {
			running := []*internalv1.RunningProfile{{Id: "job", Profile: profile, Actions: actions}}
			return len(must(s.ReviewProfiles(ctx, &internalv1.ReviewProfilesRequest{Scope: localScope(), Live: live, Running: running}))(t).RevokedIds) > 0
		}
		if revoked(before) {
			t.Fatal("revoked under the controls that started it")
		}
		goesOn := !revoked(after)
		after.PlanPhase = false // the model's phase limits its calls, not what already runs
		now := start(after)
		if goesOn && (now == nil || profile.Unsandboxed && !now.Unsandboxed ||
			!lattice.NewPaths(profile.WritePaths...).Within(lattice.NewPaths(now.WritePaths...)) ||
			!lattice.NewHosts(profile.Hosts...).Within(lattice.NewHosts(now.Hosts...))) {
			t.Fatalf("%v goes on, though a new process would get %v", profile, now)
		}
	})
}

func TestAChangeThatIsSaidNotToNarrowTakesNothingAway(t *testing.T) {
	t.Parallel()
	s := newService(t, propertyConfig)
	rapid.Check(t, func(t *rapid.T) {
		before, other := drawControls(t), drawControls(t)
		before.Grants, before.Phase = nil, false
		after := before
		rapid.SampledFrom([]func(){
			func() { after.Mode = other.Mode }, func() { after.Permission = other.Permission }, func() { after.Posture = other.Posture },
			func() { after.Gate = other.Gate }, func() { after.Prohibit = other.Prohibit },
		}).Draw(t, "change")()
		change := &internalv1.CompareControlsRequest{Scope: localScope(), Before: before.live(t).Controls, After: after.live(t).Controls}
		compared := must(s.CompareControls(ctx, change))(t)
		if compared.LowersLevel != (change.After.Permission < change.Before.Permission) || compared.Narrows && proto.Equal(change.Before, change.After) {
			t.Fatalf("%v is said to be %v", change, compared)
		}
		if !compared.Narrows {
			act := &reinsv1.Intake{Disposition: reinsv1.Disposition_DISPOSITION_ACT}
			mustBeWithin(t, s, freeze(t, s, &internalv1.FreezeRequest{Live: before.live(t), Intake: act}), freeze(t, s, &internalv1.FreezeRequest{Live: after.live(t), Intake: act}))
		}
	})
}
