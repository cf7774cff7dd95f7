package tests

import (
	"os"
	"regexp"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

func TestAllServicesKeepATenantsLastGoodFileAndReloadTheOthers(t *testing.T) {
	t.Parallel()
	env := harness.New(t, `include = ["tenants.d/*.toml"]`)
	files := env.Home.Sub(".config/reins/tenants.d")
	files.Fill(map[string]string{"a.toml": "[tenants.a]\nprohibit.commands = [\"touch\"]", "b.toml": "[tenants.b]"})
	c := env.Cluster(harness.Replicas{})
	session := func(tenant string) *harness.Session {
		client := c.Session[0].As(tenant, reinsv1.Role_ROLE_MEMBER)
		return client.NewSession(&reinsv1.SessionOptions{Workspace: client.NewWorkspace()})
	}
	a, b, touch := session("a"), session("b"), providertest.Command("touch x")
	callTools(env, b, touch).WantCalls(t, harness.OK)

	files.Fill(map[string]string{"a.toml": "[tenants.a]\nprohibit.comm", "b.toml": "[tenants.b]\nprohibit.commands = [\"touch\"]"})
	for _, p := range c.Processes() {
		p.Reload()
		harness.Contains(t, p.Log(), "its last good config stays in force", "tenant=a", "a.toml:2")
	}
	env.CLI("config", "check").Want(2, "a.toml:2")
	for range 2 {
		callTools(env, a, touch, providertest.Command("true")).WantCalls(t, harness.Denied, harness.OK)
		callTools(env, b, touch).WantCalls(t, harness.Denied)
		for _, p := range c.Processes() {
			p.Restart()
		}
	}
}

func TestAFaultAtAFirstStartLeavesOnlyItsTenantOutAndShowsInAMetric(t *testing.T) {
	t.Parallel()
	env, metrics := harness.New(t, `include = ["tenants.d/*.toml"]`), harness.FreeAddr(t)
	files := env.Home.Sub(".config/reins/tenants.d")
	files.Fill(map[string]string{"a.toml": "[tenants.a]", "b.toml": "[tenants.b]"})
	server := env.Serve("--metrics-listen", metrics)
	a, b := server.As("a", reinsv1.Role_ROLE_MEMBER), server.As("b", reinsv1.Role_ROLE_MEMBER)
	digest := func() string {
		return regexp.MustCompile(`(?m)^reins_config_digest .*`).FindString(probePage(metrics + "/metrics"))
	}
	good := digest()
	server.Stop()
	files.Write("a.toml", "ceiling = \"full-access\"\n[tenants.a]")
	harness.Must(t, os.RemoveAll(env.DataDir.Join("included")))
	server.Start()

	b.NewWorkspace()
	_, err := a.Sessions.ListSessions(harness.Context(t), &reinsv1.ListSessionsRequest{})
	harness.WantReason(t, err, "SERVICE_UNAVAILABLE", "has a fault")
	harness.Contains(t, probePage(metrics+"/metrics"),
		`reins_config_fault{reins_tenant="a"} 1`, `reins_config_missing{reins_tenant="a"} 1`, `reins_config_fault{reins_tenant="b"} 0`)
	if log := server.Log(); strings.Count(log, "the tenant has no config") != 1 || digest() == good {
		t.Errorf("the digest is %s as before, or the log is:\n%s", good, log)
	}

	files.Write("a.toml", "[tenants.a]")
	testkit.Eventually(t, "the mended file to be read", func() bool { return digest() == good })
	a.NewWorkspace()
}

func TestAnAgentCannotAddATenantsFile(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	env.Workspace.Write("tenants.d/readme", "")
	write := providertest.Tool("write_file", providertest.Args{"path": "tenants.d/x.txt", "content": "x"})
	server := env.Serve()
	callTools(env, server.NewSession(nil), write).WantCalls(t, harness.OK)
	env.Config = `include = ["` + env.Workspace.Path + `/tenants.d/*.toml"]`
	server.Reload()
	callTools(env, server.NewSession(nil), write, providertest.Command("echo '[tenants.x]' >tenants.d/x.toml")).WantCalls(t, harness.Denied, harness.Failed)
	if env.Workspace.Has("tenants.d/x.toml") {
		t.Error("the file was written")
	}
}

func TestWorkWaitsForAServiceThatHasNoGoodCopyOfItsTenantsFile(t *testing.T) {
	t.Parallel()
	for _, service := range []string{"policy", "dispatch"} {
		t.Run(service, func(t *testing.T) {
			t.Parallel()
			env, held := harness.New(t, `include = ["tenants.d/*.toml"]`), make(chan struct{})
			files := env.Home.Sub(".config/reins/tenants.d")
			files.Write("a.toml", "[tenants.a]")
			c := env.Cluster(harness.Replicas{})
			client := c.Session[0].As("a", reinsv1.Role_ROLE_MEMBER)
			s := client.NewSession(&reinsv1.SessionOptions{Workspace: client.NewWorkspace()})
			call := providertest.Run("echo once >>ran; cat ran")
			call.Hold = held
			env.Model.Enqueue(call, providertest.Say("Done."))
			s.Start("Go on.")
			env.Model.Wait(1)

			files.Write("a.toml", "[")
			replaced := map[string]*harness.Process{"policy": c.Policy[0], "dispatch": c.Dispatch[0]}[service]
			replaced.Stop()
			harness.Must(t, os.RemoveAll(env.DataDir.Join("included")))
			replaced.Start()
			harness.Contains(t, replaced.Log(), "the tenant has no config")
			close(held)
			s.Until(harness.Is((*reinsv1.Event).GetNotice))
			files.Write("a.toml", "[tenants.a]")
			if output := s.Settle().WantCalls(t, harness.OK)[0].GetOutput(); strings.Count(output, "once") != 1 {
				t.Errorf("got %q", output)
			}
		})
	}
}
