package tests

import (
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

const secretValue = "s3cr3t/Value+0f-the-team"

func portOf(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }

// secretSpellings has each half of a value too, so that one which was split is found.
func secretSpellings(value string) []string {
	half := len(value) / 2
	return []string{value[:half], value[half:], url.QueryEscape(value), base64.RawStdEncoding.EncodeToString([]byte("me:" + value))}
}

// echoSite repeats a request's credential in the way that its path names.
type echoSite struct {
	mu       sync.Mutex
	received []string
	// elsewhere is where /away leads.
	elsewhere string
}

func (e *echoSite) credentials() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.received)
}

func (e *echoSite) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	sent := r.Header.Get("Authorization") + r.Header.Get("X-Key")
	if sent != "" {
		e.mu.Lock()
		e.received = append(e.received, sent)
		e.mu.Unlock()
	}
	_, password, _ := r.BasicAuth()
	text := "echo " + sent + " " + password + " end"
	packed := func(coding string, to io.WriteCloser) {
		w.Header().Set("Content-Encoding", coding)
		fmt.Fprint(to, text)
		_ = to.Close()
	}
	switch r.URL.Path {
	case "/headers":
		w.Header().Set("X-Echo", text)
		w.Header().Set("Trailer", "X-Late")
		w.WriteHeader(http.StatusEarlyHints)
		fmt.Fprint(w, "body")
		w.Header().Set("X-Late", text)
	case "/chunks":
		for _, b := range []byte(text) {
			_, _ = w.Write([]byte{b})
			_ = http.NewResponseController(w).Flush()
		}
	case "/gzip":
		packed("gzip", gzip.NewWriter(w))
	case "/deflate":
		packed("deflate", zlib.NewWriter(w))
	case "/brotli":
		packed("br", gzip.NewWriter(w))
	case "/garbage":
		conn, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprint(conn, "HTTP/1.1 "+strings.TrimPrefix(sent, "Bearer ")[:20]+"\r\n\r\n")
		_ = conn.Close()
	case "/away":
		http.Redirect(w, r, e.elsewhere+"?token="+url.QueryEscape(sent), http.StatusFound)
	case "/history":
		fmt.Fprint(w, "echo ", e.credentials(), " end")
	default:
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(text))
	}
}

const bearer = `curl -sS -H "Authorization: Bearer $TOKEN" `

func TestASecretIsMaskedHoweverItsHostEchoesIt(t *testing.T) {
	t.Parallel()
	harness.Program(t, "curl")
	for _, tier := range []string{"namespaces", "landlock"} {
		env := harness.New(t, fmt.Sprintf(`
sandbox = { tier = %q, pass_env = ["REAL_TOKEN"] }
network.allow = ["localhost", "127.0.0.1"]
secrets.TOKEN = { from_env = "REAL_TOKEN", hosts = ["localhost"] }`, tier))
		env.Vars = append(env.Vars, "REAL_TOKEN="+secretValue)
		other := &echoSite{}
		var followed string
		otherSite := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			followed = r.URL.RawQuery
			other.ServeHTTP(w, r)
		}))
		defer otherSite.Close()
		echo := &echoSite{elsewhere: otherSite.URL}
		site := "https://localhost:" + portOf(httpsSite(t, env, "localhost", echo).URL)
		srv := env.Serve()
		s := srv.NewSession(nil)
		masked := "echo Bearer " + strings.Repeat("*", len(secretValue)) + "  end"
		for line, want := range map[string]string{
			bearer + site:                                    masked,
			bearer + "-i " + site + "/headers":               masked,
			bearer + site + "/chunks":                        masked,
			bearer + site + "/gzip":                          masked,
			bearer + "--compressed " + site + "/gzip":        masked,
			bearer + site + "/deflate":                       masked,
			bearer + "-r 0-26 " + site:                       masked,
			bearer + site + "/brotli":                        "an encoding that was not asked for",
			bearer + site + "/garbage":                       "not valid HTTP",
			bearer + "-H 'Host: other.test' " + site:         "names another host",
			bearer + "-H 'Host: localhost:81' " + site:       "names another host or port",
			`curl -sS -u "me:$TOKEN" ` + site:                "echo Basic ****",
			`curl -sSL -H "X-Key: $TOKEN" ` + site + "/away": "echo reins-secret-TOKEN-placeholder",
			`env; cat /proc/*/environ /proc/*/cmdline; grep -rl 'PRIVATE KEY' "$(dirname "$SSL_CERT_FILE")" || echo no key`: "no key",
		} {
			harness.Contains(t, callTools(env, s, providertest.Command(line)).Results()[0].GetOutput(), want)
		}
		harness.Contains(t, callTools(env, s, fetchCall(site+"/history")).WantCalls(t, harness.OK)[0].GetOutput(), "Bearer ****")
		harness.Contains(t, strings.Join(echo.credentials(), " "), "Bearer "+secretValue, secretSpellings(secretValue)[3])
		harness.Contains(t, env.Model.Last().LastUser(), "placeholder in $TOKEN")
		if followed != "token="+strings.Repeat("*", len(url.QueryEscape(secretValue))) {
			t.Errorf("the redirect brought %q to the other site", followed)
		}
		if uses, sent := auditedUses(t, srv, s), len(echo.credentials()); uses != sent || strings.Count(srv.Log(), "a secret was used") != sent {
			t.Errorf("%s: the secret was sent %d times, the audit trail has %d, and the log is\n%s", tier, sent, uses, srv.Log())
		}
		wantNowhere(t, env, srv, s, secretSpellings(secretValue)...)
	}
}

func auditedUses(t *testing.T, srv *harness.Server, s *harness.Session) (uses int) {
	for _, record := range harness.Call(t, srv.Admin.ListAuditRecords, &reinsv1.ListAuditRecordsRequest{SessionId: s.ID}).GetRecords() {
		for _, verdict := range record.GetVerdicts() {
			if verdict.GetAction().GetSecret() == "TOKEN" && verdict.GetAction().GetHost() == "localhost" {
				uses += int(verdict.GetUses())
			}
		}
	}
	return uses
}

func TestAJobsUseOfASecretIsAuditedThoughNoCallFollows(t *testing.T) {
	t.Parallel()
	harness.Program(t, "curl")
	for name, idle := range map[string]string{"idle": "100ms", "deleted": "1h"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, fmt.Sprintf(`
limits.session_idle = %q
network.allow = ["localhost"]
secrets.TOKEN = { from_env = "REAL_TOKEN", hosts = ["localhost"] }`, idle))
			env.Vars = append(env.Vars, "REAL_TOKEN="+secretValue)
			echo, turnEnded := &echoSite{}, make(chan struct{})
			site := "https://localhost:" + portOf(httpsSite(t, env, "localhost", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				<-turnEnded
				echo.ServeHTTP(w, r)
			})).URL)
			srv := env.Serve()
			s := srv.NewSession(nil)
			ownJob(t, srv.Client, s, "curl "+site+"; "+bearer+site+" "+site+"; sleep 600")
			close(turnEnded)
			testkit.Eventually(t, "the requests", func() bool { return len(echo.credentials()) == 2 })
			if name == "deleted" {
				harness.Call(t, srv.Sessions.DeleteSession, &reinsv1.DeleteSessionRequest{SessionId: s.ID})
			}
			testkit.Eventually(t, "both uses in the audit trail", func() bool { return auditedUses(t, srv, s) == 2 })
			if name == "deleted" { // otherwise each use may have a record of its own
				harness.Contains(t, env.CLI("audit", "--server", srv.Addr).Want(0).Stdout, "send the secret TOKEN to localhost 2 times")
			}
		})
	}
}

func TestOnlyWhoeverMayReachItsHostGainsFromASecret(t *testing.T) {
	t.Parallel()
	harness.Program(t, "curl")
	env := harness.New(t, `
network.allow = ["localhost"]
secrets.TOKEN = { from_file = "~/local-token", hosts = ["localhost"] }
[tenants.plain]
[tenants.red.secrets]
TOKEN = { from_file = "~/red-token", hosts = ["localhost"] }
ABSENT = { from_env = "NOT_SET", hosts = ["localhost"] }`)
	env.Home.Fill(map[string]string{"local-token": "local-value\n", "red-token": "red-first-value\r\n"})
	env.CLI("config", "check", "--strict").Want(2, "tenant red: the secret ABSENT is missing")
	echo := &echoSite{}
	site, clear := "https://localhost:"+portOf(httpsSite(t, env, "localhost", echo).URL), httptest.NewServer(echo)
	defer clear.Close()
	srv := env.Serve()
	// send has a session send a placeholder, and checks what has reached the site.
	send := func(c *harness.Client, s *harness.Session, name, target, arrives string, says ...string) {
		t.Helper()
		before := len(echo.credentials())
		result := ownCommand(t, c, s, fmt.Sprintf("curl -sS --noproxy '' -H 'X-Key: reins-secret-%s-placeholder' %s", name, target))
		if got := strings.Join(echo.credentials()[before:], " "); got != arrives {
			t.Errorf("%s got %q, want %q; the result is %v", target, got, arrives, result)
		}
		harness.Contains(t, result.GetCommandResult().GetOutput(), says...)
	}
	send(srv.Client, srv.NewSession(nil), "TOKEN", site, "local-value")
	for _, narrower := range []*reinsv1.Controls{
		{Permission: reinsv1.PermissionLevel_PERMISSION_LEVEL_READ_ONLY}, {PlanGateClosed: true}, {Prohibitions: &reinsv1.Prohibitions{Hosts: []string{"localhost"}}},
	} {
		send(srv.Client, srv.NewSession(&reinsv1.SessionOptions{Controls: narrower}), "TOKEN", site, "", "blocked a connection")
	}
	plainClient, plain := tenantSession(srv, "plain")
	send(plainClient, plain, "TOKEN", site, "reins-secret-TOKEN-placeholder")

	redClient, red := tenantSession(srv, "red")
	send(redClient, red, "TOKEN", site, "red-first-value")
	send(redClient, red, "ABSENT", site, "", "the secret ABSENT is missing")
	env.Home.Write("red-token", "red-second-value")
	send(redClient, red, "TOKEN", site+"/history", "red-second-value", " *************** ****************]")

	unencrypted := "http://localhost:" + portOf(clear.URL)
	send(redClient, red, "TOKEN", unencrypted, "", "TOKEN would travel unencrypted", "network.allow_private")
	send(redClient, red, "TOKEN", "--proxytunnel "+unencrypted, "", "TOKEN would travel unencrypted")
	env.Config = "network.allow_private = ['localhost']\n" + env.Config
	srv.Reload()
	// Anyone may listen on that port, and --publish would lead it back into a sandbox.
	send(redClient, red, "TOKEN", unencrypted, "", "TOKEN is not for port "+portOf(clear.URL))
	env.Config = strings.Replace(env.Config, `red-token", hosts = ["localhost`, `red-token", hosts = ["localhost:`+portOf(clear.URL), 1)
	srv.Reload()
	send(redClient, red, "TOKEN", unencrypted, "red-second-value", "echo ****")
	send(redClient, red, "TOKEN", site, "", "TOKEN is not for port "+portOf(site))
}

func TestAMaskCoversWhatASecretHoldsAndNothingThatACommandChose(t *testing.T) {
	t.Parallel()
	harness.Program(t, "curl")
	env := harness.New(t, `
network.allow = ["localhost"]
secrets.TOKEN = { from_env = "REAL_TOKEN", hosts = ["localhost"] }
secrets.PAIR = { from_env = "REAL_PAIR", hosts = ["localhost"] }`)
	env.Vars = append(env.Vars, "REAL_TOKEN="+secretValue, "REAL_PAIR="+base64.StdEncoding.EncodeToString([]byte("me:the-password")))
	site := " https://localhost:" + portOf(httpsSite(t, env, "localhost", &echoSite{}).URL)
	srv := env.Serve()
	s := srv.NewSession(nil)
	for line, want := range map[string]string{
		`curl -sS -H "Authorization: Basic $PAIR"`: "** ************ end",
		// If the password were covered, the answer would confirm the guess at the value's first letter.
		`curl -sS -u "$TOKEN:any text ` + secretValue[:1] + `" -H "X-Key: any text $TOKEN"`: "any text ****",
		`curl -sS -i -H "X-Key: $(yes $TOKEN | head -3000 | xargs)"`:                        "431 Request",
	} {
		harness.Contains(t, ownCommand(t, srv.Client, s, line+site).GetCommandResult().GetOutput(), want)
	}
}

func TestFullAccessDoesNotReachASecretsValue(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	env.Home.Write("token", secretValue)
	run := func() string {
		return env.Pipe("!cat "+env.Home.Join("token")+"; echo $TOKEN\n", "chat", "--permission", "full-access").Want(0).Stdout
	}
	harness.Contains(t, run(), secretValue)
	env.Config = "secrets.TOKEN = { from_file = '~/token', hosts = ['site.test'] }"
	if out := run(); strings.Contains(out, secretValue) || !strings.Contains(out, "reins-secret-TOKEN-placeholder") {
		t.Errorf("the command printed %q", out)
	}
}
