package identity_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"

	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/identity"
)

func TestOIDCTokens(t *testing.T) {
	t.Parallel()
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	otherKey, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	issuer := &oidctest.Server{Algorithms: []string{oidc.ES256}, PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "k", Algorithm: oidc.ES256}}}
	var up atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !up.Load() {
			http.Error(w, "down", http.StatusBadGateway)
			return
		}
		issuer.ServeHTTP(w, r)
	}))
	defer server.Close()
	issuer.SetIssuer(server.URL)
	gate := newGate(t, fmt.Sprintf(`auth.oidc = { issuer = %q, audience = "reins", role_claim = "groups" }`, server.URL))

	claims := fmt.Sprintf(`{"iss": %q, "aud": "reins", "sub": "u1", "exp": 9999999999, "tenant": "a", "groups": ["staff", "viewer", "member"]}`, server.URL)
	present := func(key *ecdsa.PrivateKey, claims string) (identity.Principal, error) {
		return admit(gate, run, bearer(oidctest.SignIDToken(key, "k", oidc.ES256, claims))...)
	}

	if _, err := present(key, claims); fault.ReasonOf(err) != fault.ServiceUnavailable {
		t.Errorf("with the issuer down: got %v", err)
	}
	if _, err := admit(gate, run, bearer("reins_member")...); err != nil {
		t.Errorf("an API key with the issuer down: %v", err)
	}
	up.Store(true)
	p, err := present(key, claims)
	for deadline := time.Now().Add(time.Minute); err != nil && time.Now().Before(deadline); p, err = present(key, claims) {
		time.Sleep(50 * time.Millisecond)
	}
	if want := (identity.Principal{Tenant: "a", Role: identity.Member, Name: "oidc:u1", ID: p.ID}); p != want || p.ID == "" {
		t.Fatalf("got %+v, %v", p, err)
	}

	if _, err := present(otherKey, claims); fault.ReasonOf(err) != fault.Unauthenticated {
		t.Errorf("another key's signature: got %v", err)
	}
	for _, c := range []struct {
		old, new string
		want     fault.Reason
	}{
		{"9999999999", "1000000000", fault.Unauthenticated},
		{`"reins"`, `"other"`, fault.Unauthenticated},
		{server.URL, server.URL + "/other", fault.Unauthenticated},
		{`"a"`, `"local"`, fault.Unauthenticated},
		{`"a"`, `"unknown"`, fault.Unauthenticated},
		{`"a"`, `["a", "b"]`, fault.Unauthenticated},
		{`"a"`, `null`, fault.Unauthenticated},
		{`, "member"`, ``, fault.Forbidden},
		{`"viewer", "member"`, `"owner", "operator", "service"`, fault.Forbidden},
		{`["staff", "viewer", "member"]`, `"admin"`, 0},
	} {
		if _, err := present(key, strings.Replace(claims, c.old, c.new, 1)); fault.ReasonOf(err) != c.want {
			t.Errorf("%s for %s: got %v, want %v", c.new, c.old, err, c.want)
		}
	}
}
