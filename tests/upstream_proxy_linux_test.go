package tests

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/certtest"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

// httpsSite serves on loopback under a name, with a certificate that the Env's processes trust.
func httpsSite(t *testing.T, env *harness.Env, name string, handler http.Handler) *httptest.Server {
	files := certtest.NewCA(t).Issue(name)
	pair, err := tls.LoadX509KeyPair(files.Cert, files.Key)
	harness.Must(t, err)
	site := httptest.NewUnstartedServer(handler)
	site.TLS, site.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{pair}}, log.New(io.Discard, "", 0)
	site.StartTLS()
	t.Cleanup(site.Close)
	env.Vars = append(env.Vars, "SSL_CERT_FILE="+files.CA)
	return site
}

const proxyCredential = "worker:proxy-password"

// companyProxy becomes the Env's proxy. It leads every tunnel to one site, and answers
// a plain request with a page that quotes it. It returns the hosts that it was asked for.
func companyProxy(t *testing.T, env *harness.Env, scheme string, site *httptest.Server) func() []string {
	var mu sync.Mutex
	var asked []string
	proxy := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		asked = append(asked, r.Host)
		mu.Unlock()
		switch {
		case r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(proxyCredential)):
			w.WriteHeader(http.StatusProxyAuthRequired)
		case strings.HasPrefix(r.Host, "closed."):
			w.WriteHeader(http.StatusForbidden)
		case r.Method != http.MethodConnect:
			fmt.Fprint(w, "plain page for ", r.URL, r.Header)
		default:
			far, err := net.Dial("tcp", site.Listener.Addr().String())
			if err != nil {
				return
			}
			defer far.Close()
			near, _, _ := http.NewResponseController(w).Hijack()
			defer near.Close()
			fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
			go func() { _, _ = io.Copy(far, near); _ = far.Close() }()
			_, _ = io.Copy(near, far)
		}
	}))
	if proxy.Config.ErrorLog = site.Config.ErrorLog; scheme == "https" {
		proxy.TLS = site.TLS // its certificate is also for 127.0.0.1
		proxy.StartTLS()
	} else {
		proxy.Start()
	}
	t.Cleanup(proxy.Close)
	address := scheme + "://" + proxyCredential + "@" + proxy.Listener.Addr().String()
	env.Vars = append(env.Vars, "HTTPS_PROXY="+address, "HTTP_PROXY="+address)
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Compact(slices.Sorted(slices.Values(asked)))
	}
}

// The names end in .onion, which Go never sends to a DNS server.
func TestAllowedHostsAreReachedThroughTheHostsProxy(t *testing.T) {
	t.Parallel()
	harness.Program(t, "curl")
	env := harness.New(t, `
network.allow = ["site.onion", "closed.onion", "near.onion"]
mcp.remote.url = "https://closed.mcp.onion/"`)
	site := httpsSite(t, env, "site.onion", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "the far page") }))
	asked := companyProxy(t, env, "http", site)
	env.Vars = append(env.Vars, "NO_PROXY=near.onion")
	srv := env.Serve()
	s := srv.NewSession(nil)
	results := callTools(env, s,
		curlCall("https://site.onion"), fetchCall("https://site.onion"), curlCall("-H 'Host: other.onion' http://site.onion/a"),
		curlCall("https://other.onion"), fetchCall("https://closed.onion"), fetchCall("https://near.onion"),
		providertest.Tool("use_capability", providertest.Args{"name": "remote.any"}), providertest.Command("env"),
	).WantCalls(t, harness.OK, harness.OK, harness.OK, harness.Failed, harness.Failed, harness.Failed, harness.Failed, harness.OK)
	for i, want := range []string{
		"the far page", "the far page", "plain page for http://site.onion/a", "blocked a connection to other.onion",
		"HTTPS_PROXY names for Reins failed: it answered 403", "near.onion was not found", "it answered 403",
	} {
		harness.Contains(t, results[i].GetOutput(), want)
	}
	_, err := srv.Workspaces.CreateWorkspace(harness.Context(t), &reinsv1.CreateWorkspaceRequest{
		Source: &reinsv1.CreateWorkspaceRequest_Git{Git: &reinsv1.GitSource{Url: "https://closed.git.onion/a.git"}},
	})
	harness.Contains(t, fmt.Sprint(err), "it answered 403")
	if want := []string{"closed.git.onion:443", "closed.mcp.onion:443", "closed.onion:443", "site.onion", "site.onion:443"}; !slices.Equal(asked(), want) {
		t.Errorf("the proxy was asked for %q, want %q", asked(), want)
	}
	wantNowhere(t, env, srv, s, "proxy-password", base64.StdEncoding.EncodeToString([]byte(proxyCredential)))
}

func TestAProxyThatSpeaksTLSCarriesSecretsAndLeavesPagesAsTheyAre(t *testing.T) {
	t.Parallel()
	harness.Program(t, "curl")
	env := harness.New(t, `
network.allow = ["site.onion", "plain.onion"]
secrets.TOKEN = { from_env = "REAL_TOKEN", hosts = ["site.onion"] }`)
	env.Vars = append(env.Vars, "REAL_TOKEN="+secretValue)
	echo := &echoSite{}
	companyProxy(t, env, "https", httpsSite(t, env, "site.onion", echo))
	srv := env.Serve()
	s := srv.NewSession(nil)
	wantCommand(t, ownCommand(t, srv.Client, s, bearer+"https://site.onion"), harness.OK, "echo Bearer ****")
	harness.Contains(t, fmt.Sprint(echo.credentials()), secretValue)
	// Covering a word that happens to be the proxy's password would spoil a download, and give the word away.
	wantCommand(t, ownCommand(t, srv.Client, s, "curl -sS http://plain.onion/proxy-password"), harness.OK, "plain.onion/proxy-password", "Proxy-Authorization:[****")
}

func TestAMemberMayGrantOnlyTheHostsListedUnderAsk(t *testing.T) {
	t.Parallel()
	harness.Program(t, "curl")
	url, pages := networkSite(t)
	env := harness.New(t, "[tenants.red]\nnetwork.ask = ['127.0.0.1']\n[tenants.blue]")
	srv := env.Serve()
	request := providertest.Tool("request_permissions", providertest.Args{"hosts": []string{"127.0.0.1"}, "reason": "To fetch."})

	_, blue := tenantSession(srv, "blue")
	harness.Contains(t, callTools(env, blue, request).WantCalls(t, harness.Denied)[0].GetOutput(), "network.ask")

	_, red := tenantSession(srv, "red")
	env.Model.Enqueue(providertest.Calls(curlCall(url), request, curlCall(url)), providertest.Say("Done."))
	if red.Send("Go on.").WantCalls(t, harness.Failed); pages.Load() != 0 {
		t.Error("the site was reached before the grant")
	}
	red.Answer(&reinsv1.Answer{Kind: &reinsv1.Answer_Permission{Permission: reinsv1.PermissionAnswer_PERMISSION_ANSWER_SESSION}}).WantCalls(t, harness.OK, harness.OK)
}
