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

func (d *desk) narrow(controls *reinsv1.Controls) (*internalv1.EnforceResponse, error) {
	live := &internalv1.LiveControls{Controls: controls, Version: d.authority.GetLive().GetVersion() + 1}
	return d.service.Enforce(d.t.Context(), &internalv1.EnforceRequest{Scope: d.authority.GetScope(), Live: live, Review: true})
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
	d = newDesk(t, "", afterVerdict(func() { _, _ = d.narrow(readOnlyControls()) }))
	d.refused("write_file", writeA(), "Denied (permission)")
	d.refused("write_file", writeA(), "Denied (permission)") // It still carries the older controls.
	if d.has("a") {
		t.Error("the file was written")
	}
}

func (d *desk) fence(fence *internalv1.Fence) *internalv1.EnforceResponse {
	d.t.Helper()
	resp, err := d.service.Enforce(d.t.Context(), &internalv1.EnforceRequest{Scope: d.authority.GetScope(), Fence: fence})
	d.must(err)
	return resp
}

func TestAFenceRefusesTheCallsBehindItAndNoOthers(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	late := d.request("write_file", writeA())
	d.fence(&internalv1.Fence{CallsThrough: late.Number, Cause: "it was called off"})
	resp, err := d.service.Execute(t.Context(), late)
	if result := resp.GetResult(); result.GetStatus() != reinsv1.CallStatus_CALL_STATUS_NOT_STARTED || !strings.Contains(result.GetOutput(), "called off") || d.has("a") {
		t.Errorf("%v, %v, written: %v", result, err, d.has("a"))
	}
	d.ok("write_file", writeA())
}

func TestAFenceThatArrivesLateEndsOnlyTheJobsBeforeIt(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.needsSandbox()
	d.ok("run_command", fields{"command": "sleep 601", "background": true})
	if jobs := d.fence(&internalv1.Fence{CallsThrough: d.calls}).GetJobs().GetRunning(); len(jobs) != 1 {
		t.Errorf("a cancel left the jobs %q", jobs)
	}
	stop := &internalv1.Fence{CallsThrough: d.calls, JobsThrough: d.calls}
	next := d.request("run_command", fields{"command": "sleep 602", "background": true})
	next.Fence = stop
	_, err := d.service.Execute(t.Context(), next)
	d.must(err)
	if jobs := d.fence(stop).GetJobs().GetRunning(); len(jobs) != 1 || jobs[0] != "sleep 602" {
		t.Errorf("the stop left the jobs %q", jobs)
	}
}

func TestAReviewEndsOnlyWhatIsNoLongerAllowed(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.needsSandbox()
	d.ok("run_command", fields{"command": "sleep 600", "background": true})
	finished := make(chan *internalv1.ExecuteResponse, 1)
	running := d.request("run_command", fields{"command": "touch started; sleep 600"})
	go func() {
		resp, _ := d.service.Execute(t.Context(), running)
		finished <- resp
	}()
	for !d.has("started") && len(finished) == 0 {
		time.Sleep(time.Millisecond)
	}

	d.turn(&reinsv1.Controls{})
	resp, err := d.narrow(&reinsv1.Controls{Mode: reinsv1.Mode_MODE_DEV, Permission: reinsv1.PermissionLevel_PERMISSION_LEVEL_WORKSPACE_WRITE})
	if err != nil || len(resp.GetRevoked()) != 0 || len(resp.GetJobs().GetRunning()) != 1 {
		t.Errorf("a change that narrows nothing: %v, %v", resp, err)
	}
	d.turn(&reinsv1.Controls{})
	resp, err = d.narrow(readOnlyControls())
	// Whichever answer comes first lists what was ended.
	call := <-finished
	if err != nil || len(resp.GetRevoked())+len(call.GetRevoked()) != 2 || len(resp.GetJobs().GetRunning()) != 0 {
		t.Errorf("a narrowing: %v, %v", resp, err)
	}
	if result := call.GetResult(); result.GetStatus() != reinsv1.CallStatus_CALL_STATUS_INTERRUPTED || !strings.Contains(result.GetOutput(), "narrowed") {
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
	resp, err := d.narrow(controls)
	if err != nil || len(resp.GetRevoked()) != 1 || !strings.HasPrefix(resp.GetRevoked()[0], "sleep") {
		t.Fatalf("Enforce = %v, %v", resp, err)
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
		resp, err := d.narrow(&reinsv1.Controls{
			Permission:   reinsv1.PermissionLevel_PERMISSION_LEVEL_WORKSPACE_WRITE,
			Prohibitions: &reinsv1.Prohibitions{Tools: []string{tool}},
		})
		if err != nil || len(resp.GetRevoked()) != i || len(resp.GetJobs().GetRunning()) != 1-i {
			t.Errorf("with %s prohibited: %v, %v", tool, resp, err)
		}
	}
}

func TestJobsEndWhenAnOrderIsLostButNotWhenPolicyIsSilent(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.needsSandbox()
	d.ok("run_command", fields{"command": "sleep 600", "background": true})
	d.turn(readOnlyControls())
	if resp, err := d.service.Execute(t.Context(), d.request("list_dir", nil)); err != nil || len(resp.GetJobs().GetRunning()) != 0 {
		t.Errorf("after a call with narrower controls: %v, %v", resp, err)
	}

	d.ok("run_command", fields{"command": "sleep 600", "background": true})
	d.server.Stop()
	_, err := d.narrow(readOnlyControls())
	if jobs := d.fence(nil).GetJobs().GetRunning(); fault.ReasonOf(err) != fault.ServiceUnavailable || len(jobs) != 1 {
		t.Errorf("with no policy the review gave %v, and left the jobs %q", err, jobs)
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
	survey := func() *internalv1.SurveyResponse {
		resp, err := d.service.Survey(t.Context(), &internalv1.SurveyRequest{Scope: d.authority.GetScope()})
		d.must(err)
		return resp
	}
	if changed := survey().GetChanged(); changed.GetIncomplete() || changed.GetFingerprint() == 0 {
		t.Errorf("with no commands: %v", changed)
	}
	d.ok("run_command", fields{"command": "touch $(seq 1001)"})
	if resp := survey(); !resp.GetChanged().GetIncomplete() || len(resp.GetChanges()) != 1000 {
		t.Errorf("past the limit: %d changes, %v", len(resp.GetChanges()), resp.GetChanged())
	}
	d.must(os.RemoveAll(d.workspace))
	if changed := survey().GetChanged(); changed.GetFingerprint() != 0 {
		t.Errorf("with no workspace: %v", changed)
	}
}

func TestACallRunsBesideOthersOnlyIfItCannotWrite(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	classify := func(name string, args fields) bool {
		call := d.request(name, args).GetCall()
		resp, err := d.service.Classify(t.Context(), &internalv1.ClassifyRequest{Authority: d.authority, Calls: []*reinsv1.ToolCall{call}})
		d.must(err)
		return resp.GetReadOnly()[0]
	}
	for _, tc := range []struct {
		name string
		args fields
		// What is expected with workspace-write, read-only and full-access.
		want [3]bool
	}{
		{"read_file", fields{"path": "a"}, [3]bool{true, true, true}},
		{"write_file", writeA(), [3]bool{}},
		{"job", fields{"id": 1}, [3]bool{}},
		{"run_command", fields{"command": "git log | head; sleep 1"}, [3]bool{true, true, false}},
		{"run_command", fields{"command": "echo a > a"}, [3]bool{false, true, false}},
		{"run_command", fields{"command": "make test"}, [3]bool{false, true, false}},
		{"run_command", fields{"command": "make test", "read_only": true}, [3]bool{true, true, false}},
		{"run_command", fields{"command": "sleep 1", "background": true}, [3]bool{}},
	} {
		var got [3]bool
		for i, turn := range []func(){func() { d.turn(&reinsv1.Controls{}) }, func() { d.turn(readOnlyControls()) }, d.fullAccess} {
			turn()
			got[i] = classify(tc.name, tc.args)
		}
		if got != tc.want {
			t.Errorf("%s %v: got %v, want %v", tc.name, tc.args, got, tc.want)
		}
	}
}

func TestACommandThatIsTakenForAReaderCannotWrite(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.needsSandbox()
	beside := d.request("run_command", fields{"command": "touch a"})
	beside.ReadOnly = true
	for _, req := range []*internalv1.ExecuteRequest{beside, d.request("run_command", fields{"command": "touch a", "read_only": true})} {
		resp, err := d.service.Execute(t.Context(), req)
		if err != nil || resp.GetResult().GetStatus() != reinsv1.CallStatus_CALL_STATUS_FAILED || resp.GetResult().GetMayHaveWritten() || d.has("a") {
			t.Errorf("%v, %v, written: %v", resp, err, d.has("a"))
		}
	}
	d.ok("run_command", fields{"command": "touch a"})
}
