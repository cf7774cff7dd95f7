package policy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/policyclient"
)

func TestAGrantIsGoodOnlyUnchangedAndInItsOwnScope(t *testing.T) {
	t.Parallel()
	s := newService(t, "[tenants.acme]")
	good := freeze(t, s, &internalv1.FreezeRequest{Live: controls{}.live(t)})
	if got := outcome(authorize(t, s, good, act{Read: "a"}).Verdict); got != "allow" {
		t.Fatalf("the untouched grant: %s", got)
	}
	foreign := freeze(t, New(Options{Config: s.config, Key: []byte("another key")}), &internalv1.FreezeRequest{Live: good.Live})
	for name, spoil := range map[string]func(*internalv1.Authority){
		"absent":      func(a *internalv1.Authority) { a.Grant = nil },
		"cut short":   func(a *internalv1.Authority) { a.Grant = a.Grant[:len(a.Grant)-1] },
		"another key": func(a *internalv1.Authority) { a.Grant = foreign.Grant },
		"edited": func(a *internalv1.Authority) {
			a.Grant = []byte(strings.Replace(string(a.Grant), `"permission":2`, `"permission":3`, 1))
		},
		"tenant":    func(a *internalv1.Authority) { a.Scope.Tenant = "acme" },
		"session":   func(a *internalv1.Authority) { a.Scope.SessionId = "other" },
		"turn":      func(a *internalv1.Authority) { a.Scope.TurnId = "other" },
		"workspace": func(a *internalv1.Authority) { a.Scope.WorkspacePath = "/" },
	} {
		bad := proto.CloneOf(good)
		spoil(bad)
		if got := outcome(authorize(t, s, bad, act{Read: "a"}).Verdict); got != "grant" {
			t.Errorf("%s: %s", name, got)
		}
		if callable := must(s.ListCallable(ctx, &internalv1.ListCallableRequest{Authority: bad, Tools: tools}))(t).Callable; callable != nil {
			t.Errorf("%s: %v are callable", name, callable)
		}
	}
	other := localScope()
	other.SessionId = "other"
	if _, err := s.Freeze(ctx, &internalv1.FreezeRequest{Scope: other, Live: good.Live, ParentGrant: good.Grant}); fault.ReasonOf(err) != fault.InvalidArgument {
		t.Errorf("a crew under another session's grant: %v", err)
	}
}

// manyRules is a config with n prohibitions, spread evenly over the kinds.
func manyRules(n int) string {
	text := "[prohibit]\n"
	for _, kind := range [][2]string{{"commands", "git sub%d"}, {"paths", "**/secret%d"}, {"hosts", "h%d.example.com"}, {"tools", "files.tool%d"}} {
		var rules []string
		for i := range n / 4 {
			rules = append(rules, strconv.Quote(fmt.Sprintf(kind[1], i)))
		}
		text += kind[0] + " = [" + strings.Join(rules, ",") + "]\n"
	}
	return text
}

func TestALargeRuleSetStaysOutOfTheGrantAndStillHolds(t *testing.T) {
	t.Parallel()
	s := newService(t, manyRules(1000))
	authority := freeze(t, s, &internalv1.FreezeRequest{Live: controls{}.live(t)})
	if len(authority.Grant) > 1024 {
		t.Errorf("the grant has %d bytes", len(authority.Grant))
	}
	restarted := func() *Service { return New(Options{Config: s.config, Key: testKey}) }
	want := func(s *Service, a act, want string) {
		t.Helper()
		if v := authorize(t, s, authority, a).Verdict; outcome(v) != want {
			t.Errorf("%+v: want %s, got %v", a, want, v)
		}
	}
	want(restarted(), act{Run: "git -C x sub249"}, "prohibition")
	want(restarted(), act{Read: "a/secret7/b"}, "prohibition")
	want(restarted(), act{Run: "git sub250"}, "allow")

	s.config.Set(parseConfig(t, ""))
	want(s, act{Run: "git sub249"}, "prohibition")
	want(s, act{Run: "git sub250"}, "allow")
	want(restarted(), act{Run: "git sub249"}, "grant")
}

func TestALongListOfDeniedPathsIsSentOnceAndFollowsTheRules(t *testing.T) {
	t.Parallel()
	s := newService(t, manyRules(100))
	bare := internalv1.NewPolicyServiceClient(serve(t, s))
	client := policyclient.New(bare)
	tool, actions := act{Run: "make"}.call()
	req := &internalv1.AuthorizeRequest{Authority: freeze(t, s, &internalv1.FreezeRequest{Live: controls{}.live(t)}), Tool: tool, Actions: actions}
	for _, paths := range [][]string{nil, nil, {"new"}, {"new"}, nil} {
		req.Authority.Live = controls{Prohibit: config.Prohibit{Paths: paths}}.live(t)
		if got, want := must(client.Authorize(ctx, req))(t), must(bare.Authorize(ctx, req))(t); !proto.Equal(got, want) {
			t.Fatalf("with the session's rules %v: got %v, want %v", paths, got, want)
		}
	}
	req.KnownDeniedPaths = must(bare.Authorize(ctx, req))(t).DeniedPathsDigest
	if again := must(bare.Authorize(ctx, req))(t).Profile.DeniedPaths; again != nil {
		t.Errorf("sent again: %v", again)
	}
}

func TestAReadOnlyCallMayWriteNothingOnceTheDeniedPathsAreKnown(t *testing.T) {
	t.Parallel()
	s := newService(t, manyRules(100))
	client := policyclient.New(internalv1.NewPolicyServiceClient(serve(t, s)))
	tool, actions := act{Run: "ls"}.call()
	req := &internalv1.AuthorizeRequest{Authority: freeze(t, s, &internalv1.FreezeRequest{Live: controls{}.live(t)}), Tool: tool, Actions: actions}
	for _, req.ReadOnly = range []bool{false, true} {
		if writes := must(client.Authorize(ctx, req))(t).Profile.WritePaths; (writes == nil) != req.ReadOnly {
			t.Errorf("with read_only %t, the call may write %v", req.ReadOnly, writes)
		}
	}
}

func TestCheckControlsNamesTheCauseAndTheChoices(t *testing.T) {
	t.Parallel()
	s := newService(t, "modes.audit.preset = 'gone'\nmodes.brief.framing = 'x'\ntenants.acme.ceiling = 'read-only'")
	for _, c := range []struct {
		tenant   string
		controls controls
		reason   fault.Reason
		says     string
	}{
		{"local", controls{Posture: "nope"}, fault.PostureUnresolved, "audit, brief"},
		{"local", controls{Posture: "audit"}, fault.PostureUnresolved, `"gone"`},
		{"acme", controls{}, fault.Forbidden, "choose read-only"},
		{"nobody", controls{}, fault.Forbidden, "not in the config"},
		{"local", controls{Prohibit: config.Prohibit{Commands: []string{"a | b"}}}, fault.InvalidArgument, "plain words"},
		{"local", controls{Prohibit: config.Prohibit{Commands: []string{" "}}}, fault.InvalidArgument, "blank"},
		{"local", controls{Prohibit: config.Prohibit{Paths: []string{"[a"}}}, fault.InvalidArgument, "brackets"},
		{"local", controls{Prohibit: config.Prohibit{Hosts: []string{"a.com:443"}}}, fault.InvalidArgument, "port"},
		{"local", controls{Prohibit: config.Prohibit{Tools: slices.Repeat([]string{"x"}, 1001)}}, fault.InvalidArgument, "1000"},
	} {
		_, err := s.CheckControls(ctx, &internalv1.CheckControlsRequest{Tenant: c.tenant, Controls: c.controls.live(t).Controls})
		if fault.ReasonOf(err) != c.reason || !strings.Contains(fault.Message(err), c.says) {
			t.Errorf("want %v with %q, got %v", c.reason, c.says, err)
		}
	}
	for tenant, want := range map[string]reinsv1.PermissionLevel{
		"local": reinsv1.PermissionLevel_PERMISSION_LEVEL_WORKSPACE_WRITE,
		"acme":  reinsv1.PermissionLevel_PERMISSION_LEVEL_READ_ONLY,
	} {
		if got := must(s.CheckControls(ctx, &internalv1.CheckControlsRequest{Tenant: tenant}))(t).DefaultPermission; got != want {
			t.Errorf("%s starts at %v, want %v", tenant, got, want)
		}
	}
}

func TestFreezeSummarisesAFloorAndRefusesAPostureThatIsGone(t *testing.T) {
	t.Parallel()
	s := newService(t, propertyConfig)
	summary := func(posture string) (string, error) {
		frozen, err := s.Freeze(ctx, &internalv1.FreezeRequest{Scope: localScope(), Live: controls{Posture: posture}.live(t)})
		return frozen.GetFloorSummary(), err
	}
	if got := must(summary("audit"))(t); !strings.Contains(got, "no writes; no programs but git; no network") {
		t.Errorf("audit: %q", got)
	}
	if got := must(summary(""))(t); got != "" {
		t.Errorf("no posture: %q", got)
	}
	if _, err := summary("gone"); fault.ReasonOf(err) != fault.PostureUnresolved {
		t.Errorf("a missing posture: %v", err)
	}
}

func TestAnExplanationNeedsNoTurnAndShowsEveryLayerThatRefuses(t *testing.T) {
	t.Parallel()
	_, actions := act{Write: "a.go"}.call()
	live := controls{Mode: "plan", Gate: true, Posture: "audit", Permission: "read-only"}.live(t)
	req := &internalv1.ExplainActionRequest{Authority: &internalv1.Authority{Scope: localScope(), Live: live}, Action: actions[0]}
	var got []string
	for _, l := range must(newService(t, propertyConfig).ExplainAction(ctx, req))(t).Explanation.Layers {
		got = append(got, fmt.Sprint(strings.TrimPrefix(l.Layer.String(), "LAYER_"), " ", l.Allows))
	}
	want := []string{"PROHIBITION true", "TENANT_CEILING true", "MODE false", "PLAN_GATE false", "PLAN_PHASE true", "POSTURE false", "PERMISSION false"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// A field that sameControls overlooked would let a stale judge answer.
func TestTheCachedJudgeIsKeyedOnEveryControl(t *testing.T) {
	t.Parallel()
	for message, want := range map[protoreflect.MessageDescriptor]int{
		(&internalv1.LiveControls{}).ProtoReflect().Descriptor(): 4,
		(&reinsv1.Controls{}).ProtoReflect().Descriptor():        5,
		(&reinsv1.Prohibitions{}).ProtoReflect().Descriptor():    4,
	} {
		if message.Fields().Len() != want {
			t.Errorf("%s has changed; bring sameControls and liveSide up to date", message.Name())
		}
	}
}

func TestTheCacheOfTurnsIsBoundedAndAnEvictedGrantStillWorks(t *testing.T) {
	t.Parallel()
	s := newService(t, "")
	first := freeze(t, s, &internalv1.FreezeRequest{Live: controls{}.live(t)})
	opened := s.turns.get(first.Grant)
	const turns = 20_000
	for i := range turns {
		s.turns.put([]byte(strconv.Itoa(i)), opened)
	}
	if held := len(s.turns.young) + len(s.turns.old); held > turns/2 || s.turns.get(first.Grant) != nil {
		t.Errorf("%d turns are held", held)
	}
	if got := outcome(authorize(t, s, first, act{Write: "a"}).Verdict); got != "allow" {
		t.Errorf("after eviction: %s", got)
	}
	s.turns.shed()
	if held := len(s.turns.young) + len(s.turns.old); held != 0 {
		t.Errorf("%d turns are held after shedding", held)
	}
}
