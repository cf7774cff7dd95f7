// Package issuertest is an OIDC issuer for tests. It has the code flow with PKCE
// and refresh tokens, and three users who need no password.
package issuertest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"golang.org/x/oauth2"
)

const (
	// ClientID is the only client, and the audience of ID tokens.
	ClientID = "console"
	// Audience is that of access tokens.
	Audience = "reins"
)

// users are each named after their role.
func users() []string { return []string{"viewer", "member", "admin"} }

// Options configure an Issuer.
type Options struct {
	// Tenant is in every token's "tenant" claim.
	Tenant string
	// Life is how long a token lasts.
	Life time.Duration
	// Secret, if set, is required of the client.
	Secret string
	// OpaqueAccess makes access tokens random text, as some issuers do.
	OpaqueAccess bool
}

// Issuer listens on loopback.
type Issuer struct {
	*httptest.Server
	opts Options
	key  crypto.Signer

	mu sync.Mutex
	// grants has the codes and refresh tokens that are still to be used.
	grants map[string]grant
}

type grant struct{ user, challenge, redirect string }

// Start returns a running Issuer.
func Start(opts Options) *Issuer {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader) // The system's source does not fail.
	i := &Issuer{opts: opts, key: key, grants: map[string]grant{}}
	keys := &oidctest.Server{Algorithms: []string{oidc.ES256}, PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "k", Algorithm: oidc.ES256}}}
	mux := http.NewServeMux()
	mux.Handle("/", keys)
	mux.HandleFunc("GET /auth", i.authorize)
	mux.HandleFunc("POST /token", i.token)
	i.Server = httptest.NewServer(mux)
	keys.SetIssuer(i.URL)
	return i
}

// Sign returns a user's token for an audience.
func (i *Issuer) Sign(user, audience string) string {
	claims := fmt.Sprintf(`{"iss": %q, "aud": %q, "sub": %q, "exp": %d, "jti": %q, "tenant": %q, "role": %q}`,
		i.URL, audience, user, time.Now().Add(i.opts.Life).Unix(), rand.Text(), i.opts.Tenant, user)
	return oidctest.SignIDToken(i.key, "k", oidc.ES256, claims)
}

func (i *Issuer) grant(g grant) string {
	i.mu.Lock()
	defer i.mu.Unlock()
	code := rand.Text()
	i.grants[code] = g
	return code
}

func (i *Issuer) take(code string) (grant, bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	g, ok := i.grants[code]
	delete(i.grants, code)
	return g, ok
}

// authorize signs in the user that login_hint names, or else offers a link for each.
func (i *Issuer) authorize(w http.ResponseWriter, r *http.Request) {
	q := r.URL.Query()
	back, err := url.Parse(q.Get("redirect_uri"))
	if err != nil || back.Host == "" || q.Get("client_id") != ClientID || q.Get("response_type") != "code" || q.Get("code_challenge_method") != "S256" || q.Get("code_challenge") == "" {
		http.Error(w, "This needs redirect_uri, client_id=console, response_type=code, code_challenge and code_challenge_method=S256.", http.StatusBadRequest)
		return
	}
	if user := q.Get("login_hint"); slices.Contains(users(), user) {
		code := i.grant(grant{user, q.Get("code_challenge"), q.Get("redirect_uri")})
		back.RawQuery = url.Values{"code": {code}, "state": {q.Get("state")}, "iss": {i.URL}}.Encode()
		http.Redirect(w, r, back.String(), http.StatusFound)
		return
	}
	fmt.Fprint(w, `<!DOCTYPE html><html lang="en"><title>Test issuer</title><h1>Test issuer</h1>`)
	for _, user := range users() {
		q.Set("login_hint", user)
		fmt.Fprintf(w, `<p><a href="?%s">%s</a>`, html.EscapeString(q.Encode()), user)
	}
}

func (i *Issuer) token(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	refuse := func(code string) {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"error": %q, "error_description": %q}`, code, "the request was "+r.PostForm.Encode())
	}
	client, secret, basic := r.BasicAuth()
	if !basic {
		client = r.PostFormValue("client_id")
	}
	if client != ClientID || secret != i.opts.Secret {
		refuse("invalid_client")
		return
	}
	g, ok := i.take(r.PostFormValue("code") + r.PostFormValue("refresh_token"))
	if r.PostFormValue("grant_type") == "refresh_token" {
		ok = ok && g.challenge == ""
	} else {
		ok = ok && g.redirect == r.PostFormValue("redirect_uri") && g.challenge == oauth2.S256ChallengeFromVerifier(r.PostFormValue("code_verifier"))
	}
	if !ok {
		refuse("invalid_grant")
		return
	}
	access := i.Sign(g.user, Audience)
	if i.opts.OpaqueAccess {
		access = rand.Text()
	}
	_ = json.NewEncoder(w).Encode(map[string]string{ // A client that has left needs no answer.
		"token_type": "Bearer", "access_token": access, "id_token": i.Sign(g.user, ClientID), "refresh_token": i.grant(grant{user: g.user}),
	})
}
