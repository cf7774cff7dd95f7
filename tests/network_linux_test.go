package tests

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

// networkSite serves a page, and at /away a redirect to itself under another name.
func networkSite(t *testing.T) (url string, pages *atomic.Int32) {
	pages = new(atomic.Int32)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/away":
			http.Redirect(w, r, "http://"+strings.Replace(r.Host, "127.0.0.1", "localhost", 1), http.StatusFound)
		case "/missing":
			http.NotFound(w, r)
		default:
			pages.Add(1)
			fmt.Fprint(w, "<html><script>unseen()</script><h1>The page</h1>")
		}
	}))
	t.Cleanup(site.Close)
	return site.URL, pages
}

func fetchCall(url string) providertest.Call {
	return providertest.Tool("web_fetch", providertest.Args{"url": url})
}

// curlCall goes through the proxy even for a loopback address.
func curlCall(url string) providertest.Call {
	return providertest.Command("curl -sSfL --noproxy '' " + url)
}

func TestASlowFetchEndsOnlyWhenItsModeNoLongerAllowsIt(t *testing.T) {
	t.Parallel()
	asked := make(chan struct{}, 2)
	site := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		asked <- struct{}{}
		select {
		case <-r.Context().Done():
		case <-time.After(2500 * time.Millisecond): // past two reviews
		}
	}))
	defer site.Close()
	fetch, done := providertest.Calls(fetchCall(site.URL)), providertest.Say("Done.")
	env := harness.New(t, "[network]\nallow = [\"127.0.0.1\"]", fetch, done, fetch, done)
	s := env.Serve().NewSession(nil)
	s.SetMode(reinsv1.Mode_MODE_DIAGNOSE)
	s.Send("go").WantCalls(t, harness.OK)
	<-asked
	s.Start("again")
	<-asked
	s.SetMode(reinsv1.Mode_MODE_PLAN)
	s.Settle().WantCalls(t, reinsv1.CallStatus_CALL_STATUS_INTERRUPTED)
}

func TestABlockedHostIsNamedWithItsFix(t *testing.T) {
	t.Parallel()
	harness.Program(t, "curl")
	for _, tier := range []string{"namespaces", "landlock"} {
		url, pages := networkSite(t)
		env := harness.New(t, fmt.Sprintf("[sandbox]\ntier = %q", tier))
		run := func(flags ...string) harness.Events {
			env.Model.Enqueue(providertest.Calls(curlCall(url), fetchCall(url)), providertest.Say("Done."))
			return env.CLI(append([]string{"run", "--json", "Go on."}, flags...)...).Want(0).Events()
		}
		results := run().WantCalls(t, harness.Failed, harness.Denied)
		harness.Contains(t, results[0].GetOutput(), "blocked a connection to 127.0.0.1", "request_permissions", "--allow-host 127.0.0.1")
		for _, result := range results {
			if strings.Count(result.GetOutput(), "--allow-host") != 1 {
				t.Errorf("%s: the fix is not named once in %q", tier, result.GetOutput())
			}
		}
		if pages.Load() != 0 {
			t.Errorf("%s: the site was reached", tier)
		}
		results = run("--allow-host", "127.0.0.1").WantCalls(t, harness.OK, harness.OK)
		harness.Contains(t, results[0].GetOutput(), "<h1>The page</h1>")
		if got := results[1].GetOutput(); !strings.HasSuffix(got, "HTTP 200\n\n# The page") {
			t.Errorf("web_fetch gave %q", got)
		}
	}
}

func TestALoopbackAddressNeedsTheOperatorsWord(t *testing.T) {
	t.Parallel()
	harness.Program(t, "curl")
	url, pages := networkSite(t)
	env := harness.New(t, "[network]\nallow = ['*']")
	srv := env.Serve()
	s := srv.NewSession(nil)
	for _, result := range callTools(env, s, curlCall(url), fetchCall(url)).WantCalls(t, harness.Failed, harness.Denied) {
		harness.Contains(t, result.GetOutput(), "network.allow_private")
	}
	if pages.Load() != 0 {
		t.Error("the site was reached")
	}
	env.Config += "\nallow_private = ['127.0.0.0/8']"
	srv.Reload()
	callTools(env, s, curlCall(url), fetchCall(url), curlCall(url+"/away"), fetchCall(url+"/away")).
		WantCalls(t, harness.OK, harness.OK, harness.OK, harness.OK)
}

func TestARedirectIsJudgedAsANewHost(t *testing.T) {
	t.Parallel()
	harness.Program(t, "curl")
	url, pages := networkSite(t)
	env := harness.New(t, "[network]\nallow = ['127.0.0.1']")
	results := callTools(env, env.Serve().NewSession(nil), curlCall(url+"/away"), fetchCall(url+"/away"), fetchCall(url+"/missing"), fetchCall("ftp://127.0.0.1")).
		WantCalls(t, harness.Failed, harness.Denied, harness.Failed, harness.Failed)
	for i, want := range []string{"blocked a connection to localhost", "led to localhost", "HTTP 404", "must start with http"} {
		harness.Contains(t, results[i].GetOutput(), want)
	}
	if pages.Load() != 0 {
		t.Error("the redirect was followed")
	}
}

func TestBehindTheGateCommandsAreOffline(t *testing.T) {
	t.Parallel()
	harness.Program(t, "curl")
	url, _ := networkSite(t)
	env := harness.New(t, "[network]\nallow = ['127.0.0.1']")
	srv := env.Serve()
	callTools(env, srv.NewSession(nil), curlCall(url)).WantCalls(t, harness.OK)
	gated := srv.NewSession(&reinsv1.SessionOptions{Controls: &reinsv1.Controls{PlanGateClosed: true}})
	harness.Contains(t, callTools(env, gated, curlCall(url)).WantCalls(t, harness.Failed)[0].GetOutput(), "blocked a connection to 127.0.0.1")
}

func TestAJobServesLaterCommandsOnThePrivateLoopback(t *testing.T) {
	t.Parallel()
	harness.Program(t, "curl")
	harness.Program(t, "node")
	env := harness.New(t, "")
	results := callTools(env, env.Serve().NewSession(nil),
		backgroundCall(`node -e 'require("http").createServer((_, r) => r.end("from the job")).listen(3000, () => require("fs").writeFileSync("/tmp/up", ""))'`),
		providertest.Command("until test -e /tmp/up; do sleep .01; done; curl -sS http://localhost:3000"),
	).WantCalls(t, harness.OK, harness.OK)
	harness.Contains(t, results[1].GetOutput(), "from the job")
}
