package tests

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/oauth2"
	"google.golang.org/protobuf/types/known/timestamppb"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/issuertest"
	"github.com/reins/reins/internal/pgtest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

func authOf(c *harness.Client) reinsv1.AuthServiceClient { return reinsv1.NewAuthServiceClient(c.Conn) }

func linkFrom(t *testing.T, maker *harness.Client, role reinsv1.Role) string {
	t.Helper()
	return harness.Call(t, authOf(maker).CreateSignInLink, &reinsv1.CreateSignInLinkRequest{Role: role}).GetCode()
}

func redeemLink(t *testing.T, stranger *harness.Client, code string) (string, error) {
	r, err := authOf(stranger).RedeemSignInLink(harness.Context(t), &reinsv1.RedeemSignInLinkRequest{Code: code})
	return r.GetCredential().GetToken(), err
}

// signedInWith returns the client of a browser that has used a link.
func signedInWith(t *testing.T, at *harness.Process, code string) *harness.Client {
	t.Helper()
	token, err := redeemLink(t, at.Dial(""), code)
	harness.Must(t, err)
	return at.Dial(token)
}

func callerOf(t *testing.T, c *harness.Client) (*reinsv1.GetCallerResponse, error) {
	return authOf(c).GetCaller(harness.Context(t), &reinsv1.GetCallerRequest{})
}

func wantSignedOut(t *testing.T, c *harness.Client) {
	t.Helper()
	_, err := callerOf(t, c)
	harness.WantReason(t, err, "UNAUTHENTICATED")
}

func TestALinkWorksOnceOnAnyReplicaUntilSignOutOrRevocation(t *testing.T) {
	t.Parallel()
	for _, database := range []string{"sqlite", "postgres"} {
		t.Run(database, func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, "")
			if database == "postgres" {
				env.Config = failoverConfig(pgtest.Start(t).Database(t), "1h")
			}
			env.Config += "\n[tenants.a]"
			cluster := env.Cluster(harness.Replicas{Session: 2})
			a, b := cluster.Session[0], cluster.Session[1]
			maker, strangers := a.As("a", reinsv1.Role_ROLE_MEMBER), []*harness.Client{a.Dial(""), b.Dial("")}
			private := maker.NewSession(&reinsv1.SessionOptions{Workspace: maker.NewWorkspace(), Private: true})

			code := linkFrom(t, maker, 0)
			wantSignedOut(t, a.Dial(code))
			var winners atomic.Int32
			var token string
			var racers sync.WaitGroup
			for i := range 8 {
				racers.Go(func() {
					if got, err := redeemLink(t, strangers[i%2], code); err == nil && winners.Add(1) == 1 {
						token = got
					} else if harness.Reason(err) != "UNAUTHENTICATED" {
						t.Errorf("a second use of the link: %v", err)
					}
				})
			}
			racers.Wait()
			_, err := redeemLink(t, strangers[0], token)
			harness.WantReason(t, err, "UNAUTHENTICATED", "reins console")

			// The other replica passes the change on to the owner, with the browser's token.
			browser := b.Dial(token)
			private.Via(browser).SetMode(reinsv1.Mode_MODE_PLAN)
			made, want := browser.NewSession(&reinsv1.SessionOptions{Workspace: browser.NewWorkspace()}).Get().GetSummary(), private.Get().GetSummary()
			if made.GetCreatedBy() != want.GetCreatedBy() || made.GetCreatorId() != want.GetCreatorId() {
				t.Errorf("the browser made %v, and its maker %v", made, want)
			}
			colleague := signedInWith(t, a.Process, linkFrom(t, a.As("a", reinsv1.Role_ROLE_MEMBER), 0))
			_, err = colleague.Sessions.GetSession(harness.Context(t), &reinsv1.GetSessionRequest{SessionId: private.ID})
			harness.WantReason(t, err, "NOT_FOUND")

			second := signedInWith(t, a.Process, linkFrom(t, maker, 0))
			harness.Call(t, authOf(browser).SignOut, &reinsv1.SignOutRequest{})
			harness.Call(t, authOf(maker).SignOut, &reinsv1.SignOutRequest{})
			wantSignedOut(t, a.Dial(token))
			private.Via(second).Get()

			oldest := linkFrom(t, maker, 0)
			var newer []string
			for range 100 {
				newer = append(newer, linkFrom(t, maker, 0))
			}
			_, err = redeemLink(t, strangers[0], oldest)
			harness.WantReason(t, err, "UNAUTHENTICATED")
			signedInWith(t, b.Process, newer[0])
			private.Via(second).Get()

			harness.Call(t, b.Admin.RevokeKey, &reinsv1.RevokeKeyRequest{Tenant: "a", KeyId: want.GetCreatorId()})
			wantSignedOut(t, second)
			_, err = redeemLink(t, strangers[0], newer[1])
			harness.WantReason(t, err, "UNAUTHENTICATED")

			trail := harness.Call(t, a.As("a", reinsv1.Role_ROLE_ADMIN).Admin.ListAuditRecords, &reinsv1.ListAuditRecordsRequest{Kind: reinsv1.AuditKind_AUDIT_KIND_SIGN_IN, PageSize: 500})
			actions := map[string]int{}
			for _, record := range trail.GetRecords() {
				if record.GetActor() == want.GetCreatedBy() {
					actions[record.GetAction()]++
				}
			}
			if got := fmt.Sprint(actions); got != "map[link:103 signed_in:3 signed_out:1]" {
				t.Errorf("the audit trail has %s", got)
			}
			kept := a.Log() + b.Log() + fmt.Sprint(env.DataDir.Snapshot())
			harness.Contains(t, kept, "a sign-in was refused")
			if strings.Contains(kept, code) || strings.Contains(kept, token) {
				t.Error("a secret is in a log or the data folder")
			}
		})
	}
}

func TestALinkIsNoWiderAndLastsNoLongerThanItsMaker(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "[tenants.a]")
	srv := env.Serve()
	ends := timestamppb.New(time.Now().Add(time.Hour).Truncate(time.Second))
	key := func(name string, ends *timestamppb.Timestamp) *harness.Client {
		return srv.Dial(harness.Call(t, srv.Admin.CreateKey, &reinsv1.CreateKeyRequest{Tenant: "a", Name: name, ExpiresAt: ends}).GetSecret())
	}
	member := key("member", ends)
	for _, role := range []reinsv1.Role{reinsv1.Role_ROLE_ADMIN, reinsv1.Role_ROLE_OPERATOR} {
		_, err := authOf(member).CreateSignInLink(harness.Context(t), &reinsv1.CreateSignInLinkRequest{Role: role})
		harness.WantReason(t, err, "FORBIDDEN", "no wider")
	}
	viewer := signedInWith(t, srv.Process, linkFrom(t, member, reinsv1.Role_ROLE_VIEWER))
	if got, _ := callerOf(t, viewer); got.GetRole() != reinsv1.Role_ROLE_VIEWER || got.GetName() != "member" || got.GetTenant() != "a" || !got.GetExpiresAt().AsTime().Equal(ends.AsTime()) {
		t.Errorf("got %v", got)
	}
	_, err := authOf(viewer).CreateSignInLink(harness.Context(t), &reinsv1.CreateSignInLinkRequest{})
	harness.WantReason(t, err, "FORBIDDEN", "outlast")

	brief := key("brief", timestamppb.New(time.Now().Add(3*time.Second)))
	unused, browser := linkFrom(t, brief, 0), signedInWith(t, srv.Process, linkFrom(t, brief, 0))
	testkit.Eventually(t, "the sign-in ends with the key", func() bool {
		_, err := callerOf(t, browser)
		return harness.Reason(err) == "UNAUTHENTICATED"
	})
	_, err = redeemLink(t, srv.Dial(""), unused)
	harness.WantReason(t, err, "UNAUTHENTICATED")

	owner := signedInWith(t, srv.Process, linkFrom(t, srv.Client, 0))
	srv.Restart()
	if got, err := callerOf(t, owner); !got.GetOwner() || !got.GetHostFolders() || time.Until(got.GetExpiresAt().AsTime()) > 12*time.Hour {
		t.Errorf("got %v, %v", got, err)
	}
	env.DataDir.Write("local.key", "reins_another_key_for_the_local_user")
	srv.Restart()
	wantSignedOut(t, owner)
}

func TestGetCallerListsTheRPCsThatTheRoleMayCall(t *testing.T) {
	t.Parallel()
	srv := harness.New(t, "[tenants.a]").Serve()
	for _, c := range []*harness.Client{
		srv.As("a", reinsv1.Role_ROLE_VIEWER), srv.As("a", reinsv1.Role_ROLE_ADMIN), srv.As("local", reinsv1.Role_ROLE_OPERATOR),
		signedInWith(t, srv.Process, linkFrom(t, srv.As("a", reinsv1.Role_ROLE_MEMBER), 0)),
	} {
		caller, err := callerOf(t, c)
		harness.Must(t, err)
		for _, m := range accessMethods() {
			listed := slices.Contains(caller.GetMethods(), "/"+string(m.Parent().FullName())+"/"+string(m.Name()))
			if listed && m.is(`SessionService\.(WatchTenant|CheckHealth)|AuthService\.SignOut`) || m.is(accessInternal) && !listed {
				continue // They would wait, or end the walk; the services' own are refused in other ways.
			}
			if _, err := m.call(t, c, accessIDs{"none", "none", "none"}); listed == (harness.Reason(err) == "FORBIDDEN") {
				t.Errorf("%s, %s: listed is %v, and the call gave %v", caller.GetRole(), m.FullName(), listed, err)
			}
		}
	}
}

// askIssuer does what a page and its user do, up to the issuer's redirect.
func askIssuer(t *testing.T, options *reinsv1.OidcOptions, user string) *reinsv1.ExchangeOidcCodeRequest {
	t.Helper()
	page := oauth2.Config{ClientID: options.GetClientId(), Scopes: options.GetScopes(), RedirectURL: "http://127.0.0.1/", Endpoint: oauth2.Endpoint{AuthURL: options.GetAuthorizationEndpoint()}}
	verifier := oauth2.GenerateVerifier()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, page.AuthCodeURL("state", oauth2.S256ChallengeOption(verifier), oauth2.SetAuthURLParam("login_hint", user)), nil)
	harness.Must(t, err)
	response, err := http.DefaultTransport.RoundTrip(request)
	harness.Must(t, err)
	defer response.Body.Close()
	back, err := url.Parse(response.Header.Get("Location"))
	harness.Must(t, err)
	return &reinsv1.ExchangeOidcCodeRequest{Code: back.Query().Get("code"), CodeVerifier: verifier, RedirectUri: page.RedirectURL}
}

func TestSigningInWithOIDC(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "[tenants.a]")
	env.Vars = append(env.Vars, "CLIENT_SECRET=a-dummy-secret")
	srv := env.Serve()
	stranger := authOf(srv.Dial(""))
	options := func() *reinsv1.OidcOptions {
		return harness.Call(t, stranger.GetSignInOptions, &reinsv1.GetSignInOptionsRequest{}).GetOidc()
	}
	configure := func(issuer *issuertest.Issuer, settings string) {
		env.Config = fmt.Sprintf("[tenants.a]\n[auth.oidc]\nissuer = %q\n%s", issuer.URL, settings)
		srv.Reload()
	}
	exchange := func(request *reinsv1.ExchangeOidcCodeRequest) (*reinsv1.Credential, error) {
		r, err := stranger.ExchangeOidcCode(harness.Context(t), request)
		return r.GetCredential(), err
	}
	public := issuertest.Start(issuertest.Options{Tenant: "a", Life: time.Hour})
	defer public.Close()
	if configure(public, `audience = "reins"`); options() != nil {
		t.Error("sign-in is offered with no client_id")
	}
	configure(public, "audience = 'reins'\nclient_id = 'console'\nscopes = ['groups  offline_access']")
	if got := options().GetScopes(); !slices.Equal(got, []string{"openid", "groups", "offline_access"}) {
		t.Errorf("the scopes are %q", got)
	}

	stolen := askIssuer(t, options(), "admin")
	stolen.CodeVerifier = oauth2.GenerateVerifier()
	_, err := exchange(stolen)
	if harness.WantReason(t, err, "UNAUTHENTICATED", "invalid_grant"); strings.Contains(err.Error()+srv.Log(), stolen.GetCode()) {
		t.Error("the code was repeated")
	}
	_, err = exchange(&reinsv1.ExchangeOidcCodeRequest{Code: stolen.GetCode(), RedirectUri: stolen.GetRedirectUri()})
	harness.WantReason(t, err, "INVALID_ARGUMENT", "code_verifier")
	_, err = exchange(&reinsv1.ExchangeOidcCodeRequest{RefreshToken: filler(20 << 10)})
	harness.WantReason(t, err, "LIMIT_EXCEEDED")

	first, err := exchange(askIssuer(t, options(), "member"))
	harness.Must(t, err)
	next, err := exchange(&reinsv1.ExchangeOidcCodeRequest{RefreshToken: first.GetRefreshToken()})
	harness.Must(t, err)
	linked := signedInWith(t, srv.Process, linkFrom(t, srv.Dial(next.GetToken()), 0))
	if got, err := callerOf(t, linked); got.GetName() != "oidc:member" || got.GetRole() != reinsv1.Role_ROLE_MEMBER || !got.GetExpiresAt().AsTime().Equal(next.GetExpiresAt().AsTime()) {
		t.Errorf("got %v, %v", got, err)
	}
	configure(public, "audience = 'reins'\nclient_id = 'console'\nroles = { admin = 'admin' }")
	wantSignedOut(t, linked)
	_, err = exchange(askIssuer(t, options(), "member"))
	harness.WantReason(t, err, "FORBIDDEN", "ask for a role")

	// Some issuers want a secret, and sign only the ID token.
	strict := issuertest.Start(issuertest.Options{Tenant: "a", Life: time.Hour, Secret: "a-dummy-secret", OpaqueAccess: true})
	defer strict.Close()
	for settings, want := range map[string]string{
		"audience = 'console'": "invalid_client",
		"audience = 'reins'\nclient_secret_env = 'CLIENT_SECRET'":   "set auth.oidc.audience to the client id",
		"audience = 'console'\nclient_secret_env = 'CLIENT_SECRET'": "oidc:viewer",
	} {
		configure(strict, settings+"\nclient_id = 'console'")
		credential, err := exchange(askIssuer(t, options(), "viewer"))
		caller, _ := callerOf(t, srv.Dial(credential.GetToken()))
		harness.Contains(t, fmt.Sprint(caller, err), want)
	}
	request := askIssuer(t, options(), "viewer")
	configure(strict, "audience = 'console'\nclient_id = 'console'\nclient_secret_env = 'UNSET'")
	_, err = exchange(request)
	harness.WantReason(t, err, "SERVICE_UNAVAILABLE", "client_secret_env")
	configure(strict, "audience = 'console'\nclient_id = 'console'")
	strict.Close()
	_, err = exchange(request)
	harness.WantReason(t, err, "SERVICE_UNAVAILABLE", "sign in with a key")
}
