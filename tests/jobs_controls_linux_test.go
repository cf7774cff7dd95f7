package tests

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

func prohibitHosts(t *testing.T, c *harness.Client, s *harness.Session, hosts ...string) {
	t.Helper()
	harness.Call(t, c.Sessions.SetProhibitions, &reinsv1.SetProhibitionsRequest{SessionId: s.ID, Prohibitions: &reinsv1.Prohibitions{Hosts: hosts}})
}

// The names end in .onion, which Go never sends to a DNS server. The test's own proxy leads them to loopback.
func TestProhibitingAHostUnderAWildcardEndsAJobAndItsTunnel(t *testing.T) {
	t.Parallel()
	harness.Program(t, "curl")
	env := harness.New(t, `network.allow = ["*.site.onion"]`)
	opened, closed := make(chan struct{}), make(chan struct{})
	site := httpsSite(t, env, "a.site.onion", http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		close(opened)
		select {
		case <-r.Context().Done():
			close(closed)
		case <-t.Context().Done():
		}
	}))
	companyProxy(t, env, "http", site)
	srv := env.Serve()
	s := srv.NewSession(nil)
	happened := func(c chan struct{}) func() bool {
		return func() bool {
			select {
			case <-c:
				return true
			default:
				return false
			}
		}
	}
	prohibitHosts(t, srv.Client, s, "b.site.onion")
	callTools(env, s.Skip(), backgroundCall("curl -sSk https://a.site.onion/"))
	testkit.Eventually(t, "the tunnel to open", happened(opened))
	status := func() string {
		return callTools(env, s.Skip(), jobCall(pt.Args{"id": 1})).Results()[0].GetOutput()
	}

	// Neither a lifted prohibition nor one of a host out of reach takes anything from the job.
	prohibitHosts(t, srv.Client, s, "other.onion")
	harness.Contains(t, status(), "still running")
	prohibitHosts(t, srv.Client, s, "a.site.onion")
	harness.Contains(t, status(), "stopped")
	testkit.Eventually(t, "the tunnel to close", happened(closed))
}

func TestAJobKeepsTheNetworkThatItStartedWith(t *testing.T) {
	t.Parallel()
	harness.Program(t, "curl")
	for name, c := range map[string]struct {
		once, phase bool
	}{"a grant for one call": {once: true}, "the plan phase": {phase: true}, "both": {true, true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, _ := networkSite(t)
			config := "network.allow = ['127.0.0.1']"
			var calls []pt.Call
			if c.once {
				config = "network.allow_private = ['127.0.0.0/8']"
				calls = append(calls, pt.Tool("request_permissions", pt.Args{"reason": "To install.", "hosts": []string{"127.0.0.1"}}))
			}
			get := fmt.Sprintf("curl -sS -o /dev/null -w '%%{http_code}.' --noproxy '' %s", url)
			calls = append(calls, backgroundCall(awaitFile("go")+"; "+get+" > code"))
			if c.phase {
				calls = append(calls, pt.Tool("enter_plan_mode", pt.Args{}))
			}
			env := harness.New(t, config)
			s := env.Serve().NewSession(nil)
			events := callTools(env, s, append(calls, pt.Command(get))...)
			if c.once {
				events = s.Answer(permit(reinsv1.PermissionAnswer_PERMISSION_ANSWER_ONCE))
			}
			results := events.Results()
			if later := results[len(results)-1]; later.GetStatus() != harness.Denied && !strings.HasPrefix(later.GetOutput(), "403.") {
				t.Errorf("a later command got %v", later)
			}
			env.Workspace.Write("go", "")
			testkit.Eventually(t, "the job's request", func() bool { return env.Workspace.Has("code") && env.Workspace.Read("code") != "" })
			harness.Contains(t, env.Workspace.Read("code"), "200.")
		})
	}
}
