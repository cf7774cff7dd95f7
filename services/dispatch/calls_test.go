package dispatch_test

import (
	"context"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
)

// afterVerdict runs meanwhile once, when policy has judged a call but dispatch has not heard.
func afterVerdict(meanwhile func()) grpc.ServerOption {
	var once sync.Once
	return grpc.UnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		resp, err := handler(ctx, req)
		if _, ok := req.(*internalv1.AuthorizeRequest); ok {
			once.Do(meanwhile)
		}
		return resp, err
	})
}

func (d *desk) reconcile(controls *reinsv1.Controls) (*internalv1.ReconcileResponse, error) {
	live := &internalv1.LiveControls{Controls: controls, Version: d.authority.GetLive().GetVersion() + 1}
	return d.service.Reconcile(d.t.Context(), &internalv1.ReconcileRequest{Scope: d.authority.GetScope(), Live: live, Epoch: 2})
}

func readOnlyControls() *reinsv1.Controls {
	return &reinsv1.Controls{Mode: reinsv1.Mode_MODE_CHAT, Permission: reinsv1.PermissionLevel_PERMISSION_LEVEL_READ_ONLY}
}

func writeA() fields { return fields{"path": "a", "content": "x"} }

func TestACallThatIsNotCallableIsDeniedWhateverItsArguments(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.refused("write_file", fields{"file": "a"}, `Error: there is no argument "file"`)
	d.refused("make_coffee", nil, "Denied")
	d.turn(&reinsv1.Controls{Mode: reinsv1.Mode_MODE_PLAN})
	d.refused("write_file", fields{"file": "a"}, "Denied (mode)")
}

func TestNothingRunsWhilePolicyIsSilent(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.ok("write_file", writeA())
	d.server.Stop()
	d.refused("delete_file", fields{"path": "a"}, "Denied (policy): The policy service did not answer")
	d.holds("a", "x")
}

func TestAnOlderEpochIsRefused(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.ok("list_dir", nil)
	req := d.request("write_file", writeA())
	req.Epoch--
	if _, err := d.service.Execute(t.Context(), req); fault.ReasonOf(err) != fault.OwnerChanged || d.has("a") {
		t.Errorf("error %v, written: %v", err, d.has("a"))
	}
}

func TestANarrowingBetweenTheVerdictAndTheRunIsObeyed(t *testing.T) {
	t.Parallel()
	var d *desk
	d = newDesk(t, "", afterVerdict(func() { _, _ = d.reconcile(readOnlyControls()) }))
	d.refused("write_file", writeA(), "Denied (permission)")
	d.refused("write_file", writeA(), "Denied (permission)") // It still carries the older controls.
	if d.has("a") {
		t.Error("the file was written")
	}
}

func TestAnInterruptRefusesTheRestOfItsTurnOnly(t *testing.T) {
	t.Parallel()
	var d *desk
	d = newDesk(t, "", afterVerdict(func() {
		_, _ = d.service.Interrupt(t.Context(), &internalv1.InterruptRequest{Scope: d.authority.GetScope()})
	}))
	for range 2 {
		if result := d.call("write_file", writeA()); result.GetStatus() != reinsv1.CallStatus_CALL_STATUS_NOT_STARTED || d.has("a") {
			t.Errorf("%v, written: %v", result, d.has("a"))
		}
	}
	d.turn(&reinsv1.Controls{})
	d.ok("write_file", writeA())
}

func TestReconcileEndsOnlyWhatIsNoLongerAllowed(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.needsSandbox()
	d.ok("run_command", fields{"command": "sleep 600", "background": true})
	finished := make(chan *reinsv1.ToolResult, 1)
	running := d.request("run_command", fields{"command": "touch started; sleep 600"})
	go func() {
		resp, _ := d.service.Execute(t.Context(), running)
		finished <- resp.GetResult()
	}()
	for !d.has("started") && len(finished) == 0 {
		time.Sleep(time.Millisecond)
	}

	d.turn(&reinsv1.Controls{})
	resp, err := d.reconcile(&reinsv1.Controls{Mode: reinsv1.Mode_MODE_DEV, Permission: reinsv1.PermissionLevel_PERMISSION_LEVEL_WORKSPACE_WRITE})
	if err != nil || len(resp.GetEnded()) != 0 || resp.GetRunningJobs() != 1 {
		t.Errorf("a change that narrows nothing: %v, %v", resp, err)
	}
	d.turn(&reinsv1.Controls{})
	resp, err = d.reconcile(readOnlyControls())
	if err != nil || len(resp.GetEnded()) != 2 || resp.GetRunningJobs() != 0 {
		t.Errorf("a narrowing: %v, %v", resp, err)
	}
	if result := <-finished; result.GetStatus() != reinsv1.CallStatus_CALL_STATUS_INTERRUPTED || !strings.Contains(result.GetOutput(), "narrowed") {
		t.Errorf("the running call: %v", result)
	}
}

func TestProhibitingAProgramEndsWhatAFinishedCommandLeftRunning(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.needsSandbox()
	d.ok("run_command", fields{"command": "sleep 600 & echo $! > sleep.pid"})
	d.ok("run_command", fields{"command": "tail -f /dev/null & echo $! > tail.pid"})
	controls := &reinsv1.Controls{Permission: reinsv1.PermissionLevel_PERMISSION_LEVEL_WORKSPACE_WRITE, Prohibitions: &reinsv1.Prohibitions{Commands: []string{"sleep"}}}
	resp, err := d.reconcile(controls)
	if err != nil || len(resp.GetEnded()) != 1 || !strings.HasPrefix(resp.GetEnded()[0], "sleep") {
		t.Fatalf("Reconcile = %v, %v", resp, err)
	}
	d.ok("run_command", fields{"command": "kill -0 $(cat tail.pid) && ! kill -0 $(cat sleep.pid)"})
}

func TestProhibitingAToolEndsWhatItStarted(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.needsSandbox()
	d.ok("run_command", fields{"command": "sleep 600", "background": true})
	for i, tool := range []string{"web_fetch", "run_command"} {
		d.turn(&reinsv1.Controls{})
		resp, err := d.reconcile(&reinsv1.Controls{
			Permission:   reinsv1.PermissionLevel_PERMISSION_LEVEL_WORKSPACE_WRITE,
			Prohibitions: &reinsv1.Prohibitions{Tools: []string{tool}},
		})
		if err != nil || len(resp.GetEnded()) != i || int(resp.GetRunningJobs()) != 1-i {
			t.Errorf("with %s prohibited: %v, %v", tool, resp, err)
		}
	}
}

func TestJobsEndWhenReconcileIsLostOrPolicyIsSilent(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.needsSandbox()
	d.ok("run_command", fields{"command": "sleep 600", "background": true})
	d.turn(readOnlyControls())
	if resp, err := d.service.Execute(t.Context(), d.request("list_dir", nil)); err != nil || resp.GetRunningJobs() != 0 {
		t.Errorf("after a call with narrower controls: %v, %v", resp, err)
	}

	d.ok("run_command", fields{"command": "sleep 600", "background": true})
	d.server.Stop()
	if resp, err := d.reconcile(readOnlyControls()); err != nil || len(resp.GetEnded()) != 1 || resp.GetRunningJobs() != 0 {
		t.Errorf("with no policy: %v, %v", resp, err)
	}
}

func TestOnlyTheLocalUserOpensAHostPath(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "[tenants.acme]")
	d.write("file", "", d.config.DataDir+"/sub/file", "")
	d.link("self", ".")
	resp, err := d.service.OpenWorkspace(t.Context(), &internalv1.OpenWorkspaceRequest{Tenant: "local", Workspace: d.path("self")})
	if err != nil || resp.GetPath() != d.workspace {
		t.Errorf("got %v, %v", resp, err)
	}
	for _, c := range []struct {
		tenant, workspace string
		want              fault.Reason
	}{
		{"acme", d.workspace, fault.Forbidden},
		{"acme", d.path("none"), fault.Forbidden},
		{"other", d.workspace, fault.Forbidden},
		{"local", d.path("none"), fault.WorkspaceUnavailable},
		{"local", d.path("file"), fault.WorkspaceUnavailable},
		{"local", d.config.DataDir + "/sub", fault.WorkspaceUnavailable},
		{"local", "", fault.InvalidArgument},
	} {
		if _, err := d.service.OpenWorkspace(t.Context(), &internalv1.OpenWorkspaceRequest{Tenant: c.tenant, Workspace: c.workspace}); fault.ReasonOf(err) != c.want {
			t.Errorf("%s opening %q: %v, want %v", c.tenant, c.workspace, err, c.want)
		}
	}
}

func TestASurveyAdmitsWhatItCannotKnow(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.needsSandbox()
	survey := func(mayHaveWritten bool) *internalv1.SurveyResponse {
		resp, err := d.service.Survey(t.Context(), &internalv1.SurveyRequest{Scope: d.authority.GetScope(), MayHaveWritten: mayHaveWritten})
		d.must(err)
		return resp
	}
	if resp := survey(false); resp.GetIncomplete() || resp.GetFingerprint() == 0 {
		t.Errorf("with no commands: %v", resp)
	}
	if resp := survey(true); !resp.GetIncomplete() {
		t.Errorf("after commands on another replica: %v", resp)
	}
	d.ok("run_command", fields{"command": "touch $(seq 1001)"})
	if resp := survey(true); !resp.GetIncomplete() || len(resp.GetChanges()) != 1000 {
		t.Errorf("past the limit: %d changes, incomplete: %v", len(resp.GetChanges()), resp.GetIncomplete())
	}
	d.must(os.RemoveAll(d.workspace))
	if resp := survey(false); resp.GetFingerprint() != 0 {
		t.Errorf("with no workspace: %v", resp)
	}
}
