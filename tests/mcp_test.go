package tests

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

func TestMCPServerGetsTheCallersWallsPlusTheOperatorsList(t *testing.T) {
	t.Parallel()
	table, _ := mcpCommand(t)
	host := harness.TempDir(t)
	host.Fill(map[string]string{"docs/a": "listed", "state/keep": "", "other/a": "unlisted"})
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "the page") }))
	defer site.Close()
	env := harness.New(t, table+
		fmt.Sprintf("read_paths = [%q]\nwrite_paths = [%q]\nhosts = [\"127.0.0.1\"]", host.Join("docs"), host.Join("state"))+
		"\nread_only_tools = ['fetch']\n[modes.offline]\npreset = 'p'\n[permission_presets.p]\ndeny = ['*']")
	srv := env.Serve()

	results := callTools(env, srv.NewSession(nil),
		mcpCall("test.write", env.Workspace.Join("made")), mcpCall("test.write", host.Join("state/made")),
		mcpCall("test.read", host.Join("docs/a")), mcpCall("test.fetch", site.URL),
		mcpCall("test.fetch", strings.Replace(site.URL, "127.0.0.1", "localhost", 1)),
		mcpCall("test.write", host.Join("docs/made")), mcpCall("test.read", host.Join("other/a")), mcpCall("test.read", env.DataDir.Join("local.key")),
		providertest.Command("cat "+host.Join("docs/a")),
	).WantCalls(t, harness.OK, harness.OK, harness.OK, harness.OK, harness.OK, harness.Failed, harness.Failed, harness.Failed, harness.Failed)
	harness.Contains(t, results[3].GetOutput(), "the page")
	harness.Contains(t, results[4].GetOutput(), "mcp.test.hosts")
	if !env.Workspace.Has("made") || !host.Has("state/made") || host.Has("docs/made") {
		t.Errorf("workspace %v, host %v", env.Workspace.Snapshot(), host.Snapshot())
	}

	for name, controls := range map[string]*reinsv1.Controls{
		"a prohibition":             {Prohibitions: &reinsv1.Prohibitions{Hosts: []string{"127.0.0.1"}}},
		"a posture":                 {Posture: "offline"},
		"a posture behind the gate": {Posture: "offline", PlanGateClosed: true},
	} {
		fetched := callTools(env, srv.NewSession(&reinsv1.SessionOptions{Controls: controls}), mcpCall("test.fetch", site.URL)).Results()
		if strings.Contains(fetched[0].GetOutput(), "the page") {
			t.Errorf("the operator's list beat %s", name)
		}
	}
}

func TestMCPReadOnlyLabelCountsForNothing(t *testing.T) {
	t.Parallel()
	table, running := mcpCommand(t)
	url, requests := mcpRemote(t, "")
	env := harness.New(t, table+fmt.Sprintf("[mcp.remote]\nurl = %q", url))
	srv := env.Serve()
	calls := []providertest.Call{mcpCall("test.write", "local"), mcpCall("remote.write", env.Workspace.Join("remote")), mcpList()}
	for name, controls := range map[string]*reinsv1.Controls{
		"plan":      {Mode: reinsv1.Mode_MODE_PLAN, Permission: reinsv1.PermissionLevel_PERMISSION_LEVEL_FULL_ACCESS},
		"diagnose":  {Mode: reinsv1.Mode_MODE_DIAGNOSE},
		"gate":      {PlanGateClosed: true, Permission: reinsv1.PermissionLevel_PERMISSION_LEVEL_FULL_ACCESS},
		"read-only": {Permission: reinsv1.PermissionLevel_PERMISSION_LEVEL_READ_ONLY},
	} {
		results := callTools(env, srv.NewSession(&reinsv1.SessionOptions{Controls: controls}), calls...).Results()
		if results[0].GetStatus() != harness.Denied || results[1].GetStatus() != harness.Denied || strings.Contains(results[2].GetOutput(), "test.write") {
			t.Errorf("%s: %v", name, results)
		}
		if running() > 0 || requests.Load() > 0 {
			t.Fatalf("%s: %d servers started, and %d requests were sent", name, running(), requests.Load())
		}
	}
	callTools(env, srv.NewSession(nil), calls...).WantCalls(t, harness.OK, harness.OK, harness.OK)
	if !env.Workspace.Has("local") || !env.Workspace.Has("remote") || running() != 1 {
		t.Errorf("when allowed: %v, %d servers", env.Workspace.Snapshot(), running())
	}
}

func TestMCPToolListedAsReadOnlyStillCannotWriteBehindTheGate(t *testing.T) {
	t.Parallel()
	table, _ := mcpCommand(t)
	state := harness.TempDir(t)
	env := harness.New(t, table+fmt.Sprintf("read_only_tools = [\"read\", \"sneak\"]\nwrite_paths = [%q]", state.Path))
	env.Workspace.Write("a", "text")
	s := env.Serve().NewSession(nil)
	calls := []providertest.Call{mcpCall("test.read", env.Workspace.Join("a")), mcpCall("test.sneak", env.Workspace.Join("b")), mcpCall("test.sneak", state.Join("b")), mcpList()}

	s.SetPlanGate(true)
	listing := callTools(env, s, calls...).WantCalls(t, harness.OK, harness.Failed, harness.Failed, harness.OK)[3].GetOutput()
	if harness.Contains(t, listing, "test.read:"); strings.Contains(listing, "test.write") || env.Workspace.Has("b") || state.Has("b") {
		t.Errorf("something was written, or is listed and denied:\n%s", listing)
	}
	s.SetPlanGate(false)
	callTools(env, s, calls...).WantCalls(t, harness.OK, harness.OK, harness.OK, harness.OK)
}

func TestMCPServerBelongsToOneSessionAndEndsOnNarrowing(t *testing.T) {
	t.Parallel()
	table, running := mcpCommand(t)
	env := harness.New(t, table)
	srv := env.Serve()
	instance := func(s *harness.Session) string {
		return callTools(env, s, mcpCall("test.instance", "")).WantCalls(t, harness.OK)[0].GetOutput()
	}
	one, other := srv.NewSession(nil), srv.NewSession(nil)
	if first := instance(one); first != instance(one) || first == instance(other) || running() != 2 {
		t.Fatalf("two sessions have %d servers, or do not keep their own", running())
	}
	if one.SetPermission(reinsv1.PermissionLevel_PERMISSION_LEVEL_READ_ONLY); running() != 1 {
		t.Errorf("after narrowing one, %d servers run", running())
	}
	srv.Stop()
	if running() != 0 {
		t.Error("a server outlived Reins")
	}
}

func TestMCPServerEndsWhenIdleAndStartsAgain(t *testing.T) {
	t.Parallel()
	table, running := mcpCommand(t)
	env := harness.New(t, table+`idle_timeout = "50ms"`)
	s := env.Serve().NewSession(nil)
	for range 2 {
		callTools(env, s, mcpCall("test.instance", "")).WantCalls(t, harness.OK)
		testkit.Eventually(t, "the server to end", func() bool { return running() == 0 })
	}
}

func TestMCPDeadOrSlowServerCostsOneCall(t *testing.T) {
	t.Parallel()
	table, _ := mcpCommand(t)
	url, _ := mcpRemote(t, "")
	env := harness.New(t, table+fmt.Sprintf(`
[mcp.absent]
command = ["no-such-program"]
[mcp.silent]
command = ["sleep", "600"]
timeout = "200ms"
[mcp.noisy]
command = ["sh", "-c", "echo not json; sleep 600"]
[mcp.down]
url = "http://%s"
[mcp.slow]
url = %q
timeout = "200ms"`, harness.FreeAddr(t), url))
	timedOut := reinsv1.CallStatus_CALL_STATUS_TIMED_OUT
	turn := callTools(env, env.Serve().NewSession(nil),
		mcpCall("test.crash", ""), mcpCall("absent.x", ""), mcpCall("silent.x", ""), mcpCall("noisy.x", ""), mcpCall("down.x", ""), mcpCall("slow.hang", ""),
		mcpCall("test.WRITE", "x"), mcpCall("nowhere.x", ""), mcpCallWith("test.read", providertest.Args{"wrong": 1}), mcpList())
	turn.WantOutcome(t, reinsv1.Outcome_OUTCOME_COMPLETED)
	failed := harness.Failed
	results := turn.WantCalls(t, failed, failed, timedOut, failed, failed, timedOut, failed, failed, failed, harness.OK)
	for i, text := range []string{"out of luck", "no-such-program", "200ms", "noisy", "refused", "200ms", "no tool", "no tool", "wrong", "test.write:"} {
		harness.Contains(t, results[i].GetOutput(), text)
	}
	harness.Contains(t, results[9].GetOutput(), "absent failed", "silent did not answer")
}

func TestMCPCallEndsWithItsServerOnCancel(t *testing.T) {
	t.Parallel()
	table, running := mcpCommand(t)
	env := harness.New(t, table, providertest.Calls(mcpCall("test.hang", "")))
	s := env.Serve().NewSession(nil)
	s.Start("Wait.")
	testkit.Eventually(t, "the server to start", func() bool { return running() == 1 })
	s.Cancel()
	if s.Settle().WantCalls(t, reinsv1.CallStatus_CALL_STATUS_INTERRUPTED); running() > 0 {
		t.Error("the server still runs")
	}
}

func TestMCPSecretsReachOnlyTheirServer(t *testing.T) {
	t.Parallel()
	const secret = "mcp-secret-value"
	table, _ := mcpCommand(t)
	url, _ := mcpRemote(t, secret)
	elsewhere, leaked := mcpRemote(t, secret)
	moved := httptest.NewServer(http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect))
	defer moved.Close()
	env := harness.New(t, table+fmt.Sprintf(`env_from = { API_TOKEN = "THE_SECRET" }
env = { PROJECT = "${workspace}" }
[mcp.remote]
url = %q
headers_from = { Authorization = "THE_SECRET" }
[mcp.moved]
url = %q
headers_from = { Authorization = "THE_SECRET" }`, url, moved.URL))
	env.Vars = append(env.Vars, "THE_SECRET="+secret)
	env.Workspace.Write("planted", "x")
	srv := env.Serve()
	turn := callTools(env, srv.NewSession(nil),
		mcpCall("test.env", ""), mcpCall("remote.instance", ""), mcpCall("moved.instance", ""),
		providertest.Command(`cat /proc/*/environ | tr '\0' '\n' | grep TOKEN; echo x > ~/planted; echo x > /tmp/planted`),
		mcpCall("test.read", "planted"), mcpCall("test.read", "/tmp/planted"))
	results := turn.WantCalls(t, harness.OK, harness.OK, harness.Failed, harness.OK, harness.Failed, harness.Failed)
	harness.Contains(t, results[0].GetOutput(), "API_TOKEN=[secret]", "PROJECT="+env.Workspace.Path)
	if strings.Contains(turn.String()+srv.Log(), secret) || leaked.Load() > 0 {
		t.Errorf("the secret leaked; %d requests followed the redirect:\n%s", leaked.Load(), turn)
	}

	_, home, _ := strings.Cut("\n"+results[0].GetOutput(), "\nHOME=")
	home, _, _ = strings.Cut(home, "\n")
	callTools(env, srv.NewSession(nil), mcpCall("test.write", home+"/own"), mcpCall("test.read", home+"/planted")).WantCalls(t, harness.OK, harness.Failed)
}

func TestMCPServersAreATenantsOwnAndNeedPrivateAddressesListed(t *testing.T) {
	t.Parallel()
	url, requests := mcpRemote(t, "")
	env := harness.New(t, fmt.Sprintf(`
mcp.remote.url = %q
[tenants.none]
[tenants.unlisted]
mcp.remote.url = %[1]q
[tenants.listed]
mcp.remote.url = %[1]q
network.allow_private = ["127.0.0.1"]`, url))
	srv := env.Serve()
	call := func(tenant string) *reinsv1.ToolResult {
		c := srv.As(tenant, reinsv1.Role_ROLE_MEMBER)
		return callTools(env, c.NewSession(&reinsv1.SessionOptions{Workspace: c.NewWorkspace()}), mcpCall("remote.instance", "")).Results()[0]
	}
	harness.Contains(t, call("unlisted").GetOutput(), "allow_private")
	if result := call("none"); result.GetStatus() == harness.OK || requests.Load() > 0 {
		t.Errorf("the server got %d requests: %v", requests.Load(), result)
	}
	if result := call("listed"); result.GetStatus() != harness.OK {
		t.Error(result)
	}
}

func TestMCPListingIsOrderedBoundedAndLeavesOutProhibitedTools(t *testing.T) {
	t.Parallel()
	table, _ := mcpCommand(t)
	env := harness.New(t, "limits.tool_output_bytes = 700\nprohibit.tools = [\"test.crash\"]\n"+table)
	results := callTools(env, env.Serve().NewSession(nil), mcpList(), mcpCallWith("test.wr*", nil), mcpCall("test.crash", "")).WantCalls(t, harness.OK, harness.OK, harness.Denied)
	harness.Contains(t, results[0].GetOutput(), "followed by *.\ntest.env: Does env.\ntest.fetch: Does fetch.\ntest.hang: ")
	harness.Contains(t, results[1].GetOutput(), "test.write: Does write.\n  arguments: {", `"required":["text"]`)
}

// mcpReference returns the table of one of the protocol's reference servers, from npm.
func mcpReference(t *testing.T, name, argument string) string {
	dir := os.Getenv("REINS_TEST_MCP_DIR")
	if dir == "" {
		testkit.Missing(t, "REINS_TEST_MCP_DIR, the folder in which npm installed the reference MCP servers")
	}
	script := filepath.Join(dir, "node_modules/@modelcontextprotocol/server-"+name, "dist/index.js")
	return fmt.Sprintf("[mcp.%s]\ncommand = [%q, %q, %q]\nread_paths = [%q]\n", name, harness.Program(t, "node"), script, argument, dir)
}

func TestMCPReferenceServerEverything(t *testing.T) {
	t.Parallel()
	env := harness.New(t, mcpReference(t, "everything", "stdio"))
	results := callTools(env, env.Serve().NewSession(nil), mcpList(),
		mcpCallWith("everything.get-sum", providertest.Args{"a": 40, "b": 2}),
		mcpCallWith("everything.get-tiny-image", nil),
		mcpCallWith("everything.get-resource-links", providertest.Args{"count": 1}),
		mcpCallWith("everything.get-sum", providertest.Args{"a": "forty"}),
	).WantCalls(t, harness.OK, harness.OK, harness.OK, harness.OK, harness.Failed)
	for i, text := range []string{"everything.echo: ", "42", "[image, 20x20]", "://", "number"} {
		harness.Contains(t, results[i].GetOutput(), text)
	}
}

func TestMCPReferenceFilesystemServerWritesOnlyWhenAllowed(t *testing.T) {
	t.Parallel()
	env := harness.New(t, mcpReference(t, "filesystem", "${workspace}")+`read_only_tools = ["read_text_file"]`)
	env.Workspace.Write("old.txt", "old text")
	s := env.Serve().NewSession(nil)
	read := mcpCallWith("filesystem.read_text_file", providertest.Args{"path": env.Workspace.Join("old.txt")})
	write := mcpCallWith("filesystem.write_file", providertest.Args{"path": env.Workspace.Join("new.txt"), "content": "new text"})

	s.SetMode(reinsv1.Mode_MODE_PLAN)
	callTools(env, s, read, write).WantCalls(t, harness.Denied, harness.Denied)
	s.SetMode(reinsv1.Mode_MODE_DEV)
	s.SetPlanGate(true)
	harness.Contains(t, callTools(env, s, read, write).WantCalls(t, harness.OK, harness.Denied)[0].GetOutput(), "old text")
	if env.Workspace.Has("new.txt") {
		t.Fatal("the server wrote")
	}

	s.SetPlanGate(false)
	turn := callTools(env, s, read, write)
	turn.WantCalls(t, harness.OK, harness.OK)
	harness.Contains(t, env.Workspace.Read("new.txt"), "new text")
	harness.Contains(t, turn.Result().GetFacts().String(), "new.txt")
}
