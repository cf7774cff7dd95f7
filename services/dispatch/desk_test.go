package dispatch_test

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/gittest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/services/dispatch"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/config/configtest"
	"github.com/reins/reins/services/policy"
)

// A desk is dispatch with the real policy behind gRPC, and one turn of one session.
type desk struct {
	t         testing.TB
	service   *dispatch.Service
	config    *config.Config
	policy    internalv1.PolicyServiceClient
	server    *grpc.Server // policy's
	workspace string
	authority *internalv1.Authority
	calls     uint64
}

type fields map[string]any

func newDesk(t testing.TB, configText string, options ...grpc.ServerOption) *desk {
	t.Helper()
	source := configtest.Source(t, configText)
	d := &desk{t: t, config: source.Current(), server: grpc.NewServer(options...), workspace: nofollow.Resolve(t.TempDir())}
	internalv1.RegisterPolicyServiceServer(d.server, policy.New(policy.Options{Config: source, Key: []byte("key")}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	d.must(err)
	go func() { _ = d.server.Serve(listener) }()
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	d.must(err)
	d.policy = internalv1.NewPolicyServiceClient(conn)
	d.service = dispatch.New(dispatch.Options{Config: source, Policy: d.policy})
	t.Cleanup(func() {
		d.service.Close()
		conn.Close()
		d.server.Stop()
	})
	d.turn(&reinsv1.Controls{})
	return d
}

// turn starts a turn. The level defaults to workspace-write.
func (d *desk) turn(controls *reinsv1.Controls) {
	d.t.Helper()
	controls.Mode = max(controls.Mode, reinsv1.Mode_MODE_CHAT)
	if controls.Permission == 0 {
		controls.Permission = reinsv1.PermissionLevel_PERMISSION_LEVEL_WORKSPACE_WRITE
	}
	req := &internalv1.FreezeRequest{
		Scope:  &internalv1.Scope{Tenant: config.LocalTenant, SessionId: "s", TurnId: d.authority.GetScope().GetTurnId() + "t", WorkspacePath: d.workspace},
		Live:   &internalv1.LiveControls{Controls: controls, Version: d.authority.GetLive().GetVersion() + 1},
		Intake: &reinsv1.Intake{Style: controls.Mode, Disposition: reinsv1.Disposition_DISPOSITION_ACT},
	}
	tools, err := d.service.ListTools(d.t.Context(), &internalv1.ListToolsRequest{})
	d.must(err)
	for _, spec := range tools.GetTools() {
		req.Tools = append(req.Tools, &internalv1.ToolRef{Name: spec.GetName(), Kind: spec.GetKind()})
	}
	frozen, err := d.policy.Freeze(d.t.Context(), req)
	d.must(err)
	d.authority = &internalv1.Authority{Scope: req.GetScope(), Live: req.GetLive(), Grant: frozen.GetGrant()}
}

// needs skips the test on a host whose sandbox is not of one of the tiers.
func (d *desk) needs(tiers ...config.Tier) {
	d.t.Helper()
	resp, err := d.service.Inspect(d.t.Context(), &internalv1.InspectRequest{})
	d.must(err)
	if !slices.Contains(tiers, config.Tier(resp.GetTier())) {
		testkit.Missing(d.t, fmt.Sprintf("a sandbox of one of the tiers %v, not %s", tiers, resp.GetTier()))
	}
}

func (d *desk) needsSandbox() { d.needs(config.TierNamespaces, config.TierLandlock) }

func (d *desk) fullAccess() {
	d.turn(&reinsv1.Controls{Permission: reinsv1.PermissionLevel_PERMISSION_LEVEL_FULL_ACCESS})
}

func (d *desk) request(name string, args fields) *internalv1.ExecuteRequest {
	text, _ := json.Marshal(args)
	return &internalv1.ExecuteRequest{Authority: d.authority, Epoch: 2, Number: atomic.AddUint64(&d.calls, 1), Call: &reinsv1.ToolCall{Id: "c", Name: name, Arguments: string(text)}}
}

func (d *desk) call(name string, args fields) *reinsv1.ToolResult {
	d.t.Helper()
	resp, err := d.service.Execute(d.t.Context(), d.request(name, args))
	d.must(err)
	return resp.GetResult()
}

// ok makes a call that must succeed, and returns its output.
func (d *desk) ok(name string, args fields) string {
	d.t.Helper()
	result := d.call(name, args)
	if result.GetStatus() != reinsv1.CallStatus_CALL_STATUS_OK {
		d.t.Fatalf("%s %v: %v", name, args, result)
	}
	return result.GetOutput()
}

func (d *desk) shows(name string, args fields, want string) {
	d.t.Helper()
	if got := d.ok(name, args); got != want {
		d.t.Errorf("%s %v:\n%s\nwant:\n%s", name, args, got, want)
	}
}

// refused makes a call that must fail or be denied, in the given words.
func (d *desk) refused(name string, args fields, words string) {
	d.t.Helper()
	if result := d.call(name, args); result.GetStatus() == reinsv1.CallStatus_CALL_STATUS_OK || !strings.Contains(result.GetOutput(), words) {
		d.t.Errorf("%s %v: %v; want a refusal with %q", name, args, result, words)
	}
}

func (d *desk) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d *desk) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(d.workspace, name)
}

// write takes names and contents in turn.
func (d *desk) write(pairs ...string) {
	d.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		d.must(os.MkdirAll(filepath.Dir(d.path(pairs[i])), 0o755))
		d.must(os.WriteFile(d.path(pairs[i]), []byte(pairs[i+1]), 0o644))
	}
}

func (d *desk) link(name, target string) {
	d.t.Helper()
	d.must(os.Symlink(target, d.path(name)))
}

func (d *desk) holds(name, want string) {
	d.t.Helper()
	if got, err := os.ReadFile(d.path(name)); string(got) != want || err != nil {
		d.t.Errorf("%s holds %q, %v; want %q", name, got, err, want)
	}
}

func (d *desk) has(name string) bool {
	_, err := os.Lstat(d.path(name))
	return err == nil
}

func (d *desk) git(args ...string) string {
	d.t.Helper()
	return gittest.Git(d.t, d.workspace, args...)
}

func (d *desk) commit(message string) {
	d.t.Helper()
	d.git("init", "-q", "-b", "main")
	d.git("add", "-A")
	d.git("commit", "-qm", message)
}
