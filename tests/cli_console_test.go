package tests

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/reins/reins/client"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

// hostingConsole starts a command that serves the console, and returns its link.
// The function that it returns ends the command, and gives what that wrote to stderr.
func hostingConsole(env *harness.Env, args ...string) (link string, stop func() string) {
	env.T.Helper()
	var stderr strings.Builder
	cmd := env.Command(args...)
	cmd.Stdout, cmd.Stderr = nil, &stderr
	stdout, err := cmd.StdoutPipe()
	harness.Must(env.T, err)
	harness.Must(env.T, cmd.Start())
	if link, err = bufio.NewReader(stdout).ReadString('\n'); err != nil {
		env.T.Fatalf("no link: %v\n%s", cmd.Wait(), &stderr)
	}
	return link, func() string {
		harness.Must(env.T, cmd.Process.Signal(syscall.SIGTERM))
		harness.Must(env.T, cmd.Wait())
		return stderr.String()
	}
}

func pageAt(t *testing.T, address string) (status int, policy string) {
	t.Helper()
	request, err := http.NewRequestWithContext(harness.Context(t), http.MethodGet, "http://"+address+"/", nil)
	harness.Must(t, err)
	response, err := new(http.Transport).RoundTrip(request)
	harness.Must(t, err)
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	harness.Must(t, err)
	return response.StatusCode, response.Header.Get("Content-Security-Policy")
}

// followLink does what a browser does, and returns its client and the server's address.
func followLink(t *testing.T, link string) (*client.Client, string) {
	t.Helper()
	token, address := tokenFor(t, link)
	return dialConsole(t, address, token), address
}

func dialConsole(t *testing.T, address, token string) *client.Client {
	c, err := client.Dial(address, client.Options{APIKey: token})
	harness.Must(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func tokenFor(t *testing.T, link string) (token, address string) {
	t.Helper()
	u, err := url.Parse(strings.TrimSpace(link))
	harness.Must(t, err)
	if status, policy := pageAt(t, u.Host); status != http.StatusOK || !strings.Contains(policy, "frame-ancestors 'none'") || u.RequestURI() != "/" {
		t.Fatalf("%s: %d, %q", link, status, policy)
	}
	redeemed := harness.Call(t, dialConsole(t, u.Host, "").Auth.RedeemSignInLink, &reinsv1.RedeemSignInLinkRequest{Code: strings.TrimPrefix(u.Fragment, "signin=")})
	return redeemed.GetCredential().GetToken(), u.Host
}

func TestConsoleUsesTheServerOnItsDataFolderOnlyWhileThatRuns(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "[tenants.a]")
	srv := env.Serve()
	page, address := followLink(t, env.CLI("console", "--role", "viewer").Want(0, "Using the server").Stdout)
	if caller := harness.Call(t, page.Auth.GetCaller, &reinsv1.GetCallerRequest{}); address != srv.Addr || caller.GetRole() != reinsv1.Role_ROLE_VIEWER {
		t.Errorf("signed in at %s as %v", address, caller)
	}
	env.CLI("console", "--listen", "0.0.0.0:0").Want(2, "loopback")
	env.CLI("console", "--server", srv.Addr, "--model", "m").Want(2, "do not reach a running server")
	env.CLI("tour", "--no-browser").Want(2, "add --console")
	env.Vars = append(env.Vars, "REINS_API_KEY="+srv.As("a", reinsv1.Role_ROLE_MEMBER).Key)
	page, _ = followLink(t, env.CLI("console", "--server", srv.Addr).Want(0).Stdout)
	if caller := harness.Call(t, page.Auth.GetCaller, &reinsv1.GetCallerRequest{}); caller.GetTenant() != "a" {
		t.Errorf("signed in as %v", caller)
	}

	srv.Kill()
	link, stop := hostingConsole(env, "console")
	page, address = followLink(t, link)
	env.Model.Enqueue(pt.Say("Hello."))
	var last *reinsv1.Event
	for e, err := range page.Run(harness.Context(t), &reinsv1.RunRequest{Prompt: "Hi.", Session: &reinsv1.SessionOptions{Workspace: env.Workspace.Path}}) {
		harness.Must(t, err)
		last = e
	}
	if _, second := followLink(t, env.CLI("console").Want(0).Stdout); address == srv.Addr || second != address || last.GetResult().GetFinalText() != "Hello." {
		t.Errorf("the consoles are at %s and %s, and the run ended with %v", address, second, last)
	}
	harness.Contains(t, stop(), "until Ctrl-C")
}

func TestASignInEndsWithTheConsoleCommandAndOutlastsAServer(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	srv := env.Serve()
	ofServer, _ := tokenFor(t, env.CLI("console").Want(0).Stdout)
	link, stop := hostingConsole(env, "console", "--listen", "127.0.0.1:0")
	ofCommand, _ := tokenFor(t, link)
	harness.Call(t, dialConsole(t, srv.Addr, ofCommand).Auth.GetCaller, &reinsv1.GetCallerRequest{})
	stop()
	srv.Stop()

	srv = env.Serve()
	harness.Call(t, dialConsole(t, srv.Addr, ofServer).Auth.GetCaller, &reinsv1.GetCallerRequest{})
	_, err := dialConsole(t, srv.Addr, ofCommand).Auth.GetCaller(harness.Context(t), &reinsv1.GetCallerRequest{})
	harness.WantReason(t, err, "UNAUTHENTICATED", "has ended")
}

func TestABrowserIsNotGivenTheLinkWhereOthersCanSeeIt(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	srv := env.Serve()
	env.Home.Write("browser", `{ echo "$1"; env; } > `+env.Home.Join("given"))
	env.Vars = append(env.Vars, "REINS_API_KEY="+env.LocalKey(), "BROWSER=sh "+env.Home.Join("browser"))
	out := env.CLI("console", "--server", srv.Addr).Want(0, "opening in your browser")
	testkit.Eventually(t, "the browser runs", func() bool { return env.Home.Has("given") && strings.Contains(env.Home.Read("given"), "BROWSER=") })
	given := env.Home.Read("given")
	if seen := given + out.String() + srv.Log(); strings.Contains(seen, "reins_link_") || strings.Contains(seen, env.LocalKey()) {
		t.Fatalf("a secret shows in:\n%s", seen)
	}
	path, _, _ := strings.Cut(strings.TrimPrefix(given, "file://"), "\n")
	info, err := os.Stat(path)
	if harness.Must(t, err); info.Mode().Perm() != 0o600 || !strings.HasPrefix(path, env.DataDir.Path) {
		t.Errorf("%s has the mode %v", path, info.Mode())
	}
	followLink(t, regexp.MustCompile(`url=([^"]+)`).FindStringSubmatch(env.DataDir.Read(strings.TrimPrefix(path, env.DataDir.Path)))[1])

	env.Vars = append(env.Vars, "BROWSER=no-such-browser")
	followLink(t, env.CLI("console", "--server", srv.Addr).Want(0, "did not open").Stdout)
}

func TestThePortOfRunServesNoConsole(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	env := harness.New(t, "", pt.Reply{Text: "Done.", Hold: release})
	cmd := env.Command("run", "Wait.")
	harness.Must(t, cmd.Start())
	env.Model.Wait(1)
	address := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(fmt.Sprint(env.DataDir.Sub("replicas").Snapshot()))
	if status, _ := pageAt(t, address); status == http.StatusOK || env.DataDir.Has("server.json") {
		t.Errorf("got %d", status)
	}
	close(release)
	harness.Must(t, cmd.Wait())
}

func TestTheConsolesTourHasASessionInEveryStateAndLeavesNothing(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	temp := env.Home.Sub("temp")
	env.Vars = append(env.Vars, "TMPDIR="+temp.Path)
	link, stop := hostingConsole(env, "tour", "--console")
	page, _ := followLink(t, link)
	scenes := map[string]*reinsv1.SessionSummary{}
	var states []string
	for _, s := range harness.Call(t, page.Sessions.ListSessions, &reinsv1.ListSessionsRequest{}).GetSessions() {
		if scenes[s.GetLabels()["scene"]] = s; s.GetLabels()["scripted"] != "true" || !strings.HasPrefix(s.GetTitle(), "Scripted: ") {
			t.Errorf("%v is not marked as scripted", s)
		}
		states = append(states, s.String())
	}
	harness.Contains(t, strings.Join(states, "\n"), "RUNNING", "PLAN_READY", "NEEDS_HUMAN", "OUTCOME_FAILED", "PHASE_ACTIVE", "PHASE_BLOCKED", "PHASE_COMPLETE")
	get := func(scene string) *reinsv1.Session {
		return harness.Call(t, page.Sessions.GetSession, &reinsv1.GetSessionRequest{SessionId: scenes[scene].GetId()}).GetSession()
	}
	if get("plan").GetPending().GetPlan().GetRevision() != 2 || get("question").GetPending().GetQuestion() == nil || get("permission").GetPending().GetPermission() == nil {
		t.Error("the inbox is not full")
	}
	for scene, shows := range map[string]func(*reinsv1.Event) bool{
		"live":  harness.Is((*reinsv1.Event).GetCommandOutput),
		"crew":  harness.Is((*reinsv1.Event).GetCrewEnded),
		"image": func(e *reinsv1.Event) bool { return len(e.GetToolFinished().GetResult().GetParts()) == 1 },
		"claim": func(e *reinsv1.Event) bool {
			return slices.ContainsFunc(e.GetTurnEnded().GetFacts().GetChecks(), func(c *reinsv1.Check) bool { return c.GetStatus() == reinsv1.CheckStatus_CHECK_STATUS_FAILED })
		},
	} {
		for e, err := range page.Watch(harness.Context(t), &reinsv1.WatchSessionRequest{SessionId: scenes[scene].GetId(), CommandOutput: true}) {
			if err != nil {
				t.Fatalf("%s: %v", scene, err)
			} else if shows(e) {
				break
			}
		}
	}
	harness.Call(t, page.Workspaces.PushBranch, &reinsv1.PushBranchRequest{WorkspaceId: scenes["fix"].GetWorkspace(), Branch: "fix", Message: "Count quantities"})
	harness.Call(t, page.Sessions.RestoreFiles, &reinsv1.RestoreFilesRequest{SessionId: scenes["fix"].GetId()})
	if rows := harness.Call(t, page.Admin.ReportUsage, &reinsv1.ReportUsageRequest{}).GetRows(); rows[0].GetUsage().GetCostMicros() == 0 {
		t.Errorf("the usage is %v", rows)
	}
	said := stop()
	if harness.Contains(t, said, "This tour is scripted"); strings.Contains(said, "did not go as") || len(temp.Snapshot()) > 1 || env.Model.Count() > 0 {
		t.Errorf("it left %v, and said:\n%s", temp.Snapshot(), said)
	}
}
