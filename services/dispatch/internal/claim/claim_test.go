package claim

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/internal/config/configtest"
	"github.com/reins/reins/services/internal/redirect"
)

func twoReplicas(t *testing.T) (a, b *Claims) {
	cfg := configtest.Source(t, "")
	a, b = New(cfg, "a:1"), New(cfg, "b:1")
	t.Cleanup(a.Close)
	t.Cleanup(b.Close)
	return a, b
}

func scope(workspace string) *internalv1.Scope {
	return &internalv1.Scope{Tenant: "local", SessionId: "s", WorkspacePath: workspace}
}

func execute(workspace string) *internalv1.ExecuteRequest {
	return &internalv1.ExecuteRequest{Authority: &internalv1.Authority{Scope: scope(workspace)}}
}

// want makes a call whose handler answers resp, and checks where it is served: at
// the address that it is redirected to, or "here".
func want(t *testing.T, where string, c *Claims, req, resp any) {
	t.Helper()
	var got string
	_, err := c.UnaryInterceptor(t.Context(), req, nil, func(context.Context, any) (any, error) {
		got = "here"
		return resp, nil
	})
	address, _ := redirect.Target(err)
	if got += address; got != where {
		t.Errorf("served at %q (%v), want %q", got, err, where)
	}
}

func TestOneReplicaServesAWorkspaceUntilItEnds(t *testing.T) {
	t.Parallel()
	a, b := twoReplicas(t)
	want(t, "here", a, execute("/one"), nil)
	want(t, "a:1", b, execute("/one"), nil)
	want(t, "a:1", b, &internalv1.SurveyRequest{Scope: scope("/one")}, nil)
	want(t, "here", b, execute("/two"), nil)
	want(t, "here", b, &internalv1.ListToolsRequest{}, nil)

	a.Close()
	want(t, "here", b, execute("/one"), nil)
}

func TestAnUnusedClaimGoesUnlessAJobRuns(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		a, b := twoReplicas(t)
		want(t, "here", a, execute("/idle"), &internalv1.ExecuteResponse{})
		want(t, "here", a, execute("/job"), &internalv1.ExecuteResponse{Jobs: &internalv1.Jobs{Running: []string{"serve"}}})
		time.Sleep(2 * linger)
		want(t, "here", b, execute("/idle"), nil)
		want(t, "a:1", b, execute("/job"), nil)

		want(t, "here", a, &internalv1.EnforceRequest{Scope: scope("/job")}, &internalv1.EnforceResponse{})
		time.Sleep(2 * linger)
		want(t, "here", b, execute("/job"), nil)
	})
}

func TestAClaimGoesWithItsLastSession(t *testing.T) {
	t.Parallel()
	a, b := twoReplicas(t)
	other := &internalv1.Scope{Tenant: "local", SessionId: "other", WorkspacePath: "/w"}
	want(t, "here", a, execute("/w"), &internalv1.ExecuteResponse{})
	want(t, "here", a, &internalv1.SurveyRequest{Scope: other}, &internalv1.SurveyResponse{})
	want(t, "here", a, &internalv1.EnforceRequest{Scope: scope("/w"), Purge: true}, &internalv1.EnforceResponse{})
	want(t, "a:1", b, execute("/w"), nil)

	want(t, "here", a, &internalv1.EnforceRequest{Scope: other, Purge: true}, &internalv1.EnforceResponse{})
	if left, err := os.ReadDir(filepath.Join(a.config.Current().Local().WorkspaceRoot, ".claims")); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
	want(t, "here", b, execute("/w"), nil)
}
