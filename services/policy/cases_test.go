package policy

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/names"
)

// testdata/README.md describes these.
type (
	caseFile struct {
		Config string
		Cases  []policyCase
	}
	policyCase struct {
		Name, Reload, Intake, Tenant, Workspace, Repository string
		Given                                               controls
		Then                                                *controls
		Round                                               bool
		Crews                                               int
		Calls                                               []expectation
	}
	expectation struct {
		Act               act `yaml:",inline"`
		After             uint32
		Want, Says, Walls string
		Uses              []string
	}
)

func TestCases(t *testing.T) {
	t.Parallel()
	paths := must(filepath.Glob("testdata/*.yaml"))(t)
	if len(paths) == 0 {
		t.Fatal("no case files")
	}
	for _, path := range paths {
		decoder := yaml.NewDecoder(strings.NewReader(string(must(os.ReadFile(path))(t))))
		decoder.KnownFields(true)
		var file caseFile
		if err := decoder.Decode(&file); err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		for _, c := range file.Cases {
			t.Run(c.Name, func(t *testing.T) { c.run(t, file.Config) })
		}
	}
}

func (c policyCase) run(t *testing.T, configText string) {
	s, scope := newService(t, configText), localScope()
	scope.Tenant, scope.WorkspacePath = cmp.Or(c.Tenant, scope.Tenant), cmp.Or(c.Workspace, scope.WorkspacePath)
	scope.RepositoryPath = c.Repository
	intake := &reinsv1.Intake{Disposition: must(names.Parse[reinsv1.Disposition](cmp.Or(c.Intake, "act")))(t)}
	authority := freeze(t, s, &internalv1.FreezeRequest{Scope: scope, Live: c.Given.live(t), Intake: intake, Round: c.Round})
	if c.Then != nil {
		authority.Live = c.Then.live(t)
	}
	if c.Reload != "" {
		s.config.Set(parseConfig(t, c.Reload))
	}
	for range c.Crews {
		authority = freeze(t, s, &internalv1.FreezeRequest{Scope: scope, Live: authority.Live, Intake: intake, ParentGrant: authority.Grant})
	}
	replica := New(Options{Config: s.config, Key: testKey})
	for _, call := range c.Calls {
		authority.CallCount = call.After
		got := authorize(t, s, authority, call.Act)
		call.check(t, got)
		if other := authorize(t, replica, authority, call.Act); !proto.Equal(got, other) {
			t.Errorf("%+v: a replica that did not freeze the grant says %v, not %v", call.Act, other, got)
		}
		call.crossCheck(t, s, authority)
	}
}

func (e expectation) check(t *testing.T, got *internalv1.AuthorizeResponse) {
	v := got.Verdict
	denied := v.Decision == reinsv1.Decision_DECISION_DENY
	switch {
	case outcome(v) != e.Want:
		t.Errorf("%+v: want %s, got %v", e.Act, e.Want, v)
	case denied && (v.Rule == "" || v.Reason == "" || v.WayOut == "" || got.Profile != nil):
		t.Errorf("%+v: a refusal needs a rule, a reason, a way out and no profile: %v", e.Act, got)
	case !strings.Contains(v.Reason+" "+v.WayOut, e.Says):
		t.Errorf("%+v: %q is not in %v", e.Act, e.Says, v)
	case e.Walls != "" && describeWalls(got.Profile) != e.Walls:
		t.Errorf("%+v: the walls are %q, want %q", e.Act, describeWalls(got.Profile), e.Walls)
	case !slices.Equal(v.UsedGrantIds, e.Uses):
		t.Errorf("%+v: used the grants %v, want %v", e.Act, v.UsedGrantIds, e.Uses)
	}
}

func (e expectation) crossCheck(t *testing.T, s *Service, authority *internalv1.Authority) {
	tool, actions := e.Act.call()
	req := &internalv1.ExplainActionRequest{Authority: authority, Tool: tool}
	if actions != nil {
		req.Action = actions[0]
	}
	explanation := must(s.ExplainAction(ctx, req))(t).Explanation
	first := "allow"
	if i := slices.IndexFunc(explanation.Layers, func(l *reinsv1.LayerVerdict) bool { return !l.Allows }); i >= 0 {
		first = names.Of(explanation.Layers[i].Layer)
	}
	if outcome(explanation.Verdict) != e.Want || first != strings.Replace(e.Want, "ask", "permission", 1) {
		t.Errorf("%+v: want %s, but the explanation is %v", e.Act, e.Want, explanation)
	}
	callable := must(s.ListCallable(ctx, &internalv1.ListCallableRequest{Authority: authority, Tools: tools}))(t).Callable
	if (e.Want == "allow" || e.Want == "ask") && !slices.Contains(callable, tool.Name) {
		t.Errorf("%+v: allowed, but not among %v", e.Act, callable)
	}
}

// describeWalls leaves out the server's own files, which every profile denies.
func describeWalls(p *internalv1.Profile) string {
	if p.GetUnsandboxed() {
		return "unsandboxed"
	}
	var parts []string
	add := func(name string, list []string) {
		if len(list) > 0 {
			parts = append(parts, name+" "+strings.Join(list, " "))
		}
	}
	add("read", p.GetReadPaths())
	add("write", p.GetWritePaths())
	add("hosts", p.GetHosts())
	add("denied", slices.DeleteFunc(slices.Clone(p.GetDeniedPaths()), func(path string) bool { return strings.HasPrefix(path, serverFiles) }))
	return strings.Join(parts, "; ")
}
