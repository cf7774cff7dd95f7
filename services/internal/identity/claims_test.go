package identity_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"net/http/httptest"
	"testing"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/identity"
)

// newIssuer returns a function that presents a token with some claims to a gate with some settings.
func newIssuer(t *testing.T) func(settings, claims string) (identity.Principal, error) {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	issuer := &oidctest.Server{Algorithms: []string{oidc.ES256}, PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "k", Algorithm: oidc.ES256}}}
	server := httptest.NewServer(issuer)
	t.Cleanup(server.Close)
	issuer.SetIssuer(server.URL)
	return func(settings, claims string) (identity.Principal, error) {
		gate := newGate(t, fmt.Sprintf(`auth.oidc = { issuer = %q, audience = "reins", %s }`, server.URL, settings))
		token := oidctest.SignIDToken(key, "k", oidc.ES256, fmt.Sprintf(`{"iss": %q, "aud": "reins", "exp": 9999999999, %s}`, server.URL, claims))
		return admit(gate, reinsv1.SessionService_GetSession_FullMethodName, bearer(token)...)
	}
}

func TestNestedClaimsAndTablesOfValues(t *testing.T) {
	t.Parallel()
	present := newIssuer(t)
	const (
		realm  = `role_claim = "realm_access.roles", roles = { "eng-leads" = "Admin", "/eng/all staff" = "member" }`
		groups = `default_role = "viewer", tenant_claim = "org.groups", tenants = { "pay.example.com" = "a", "Payments" = "a", "Search" = "b" }`
	)
	for _, c := range []struct{ settings, claims, want string }{
		{realm, `"tenant": "a", "realm_access": {"roles": ["offline_access", "/eng/all staff"]}`, "a member"},
		{realm, `"tenant": "a", "realm_access": {"roles": ["/eng/all staff", "eng-leads"]}`, "a admin"},
		{realm, `"tenant": "a", "realm_access": {"roles": "eng-leads"}`, "a admin"},
		{realm, `"tenant": "a", "realm_access": {"roles": ["admin", "ENG-LEADS"]}`, fault.Forbidden.String()},
		{realm, `"tenant": "a", "realm_access": ["eng-leads"], "roles": ["eng-leads"]`, fault.Forbidden.String()},
		{realm, `"tenant": "a", "realm_access": {"roles": {"eng-leads": true}}`, fault.Forbidden.String()},
		{`roles = {}`, `"tenant": "a", "role": "admin"`, fault.Forbidden.String()},
		{`role_claim = "https://example.com/roles"`, `"tenant": "a", "https://example.com/roles": ["member"]`, "a member"},
		{`role_claim = "resource_access.reins.example.roles"`, `"tenant": "a", "resource_access": {"reins.example": {"roles": ["admin"]}}`, "a admin"},
		{groups, `"org": {"groups": ["Everyone", "Payments", "pay.example.com"]}`, "a viewer"},
		{groups, `"org": {"groups": ["Payments", "Search"]}`, fault.Unauthenticated.String()},
		{groups, `"org": {"groups": "a"}`, fault.Unauthenticated.String()},
	} {
		p, err := present(c.settings, `"sub": "u1", `+c.claims)
		got := p.Tenant + " " + string(p.Role)
		if err != nil {
			got = fault.ReasonOf(err).String()
		}
		if got != c.want {
			t.Errorf("%s with %s: got %s (%v), want %s", c.claims, c.settings, got, err, c.want)
		}
	}
}

func TestATokensIDIsThatOfItsIssuerAndSubject(t *testing.T) {
	t.Parallel()
	first, second := newIssuer(t), newIssuer(t)
	id := func(present func(string, string) (identity.Principal, error), subject string) string {
		p, err := present(`default_role = "member"`, `"tenant": "a", "sub": "`+subject+`"`)
		if err != nil {
			t.Fatal(err)
		}
		return p.ID
	}
	ann := id(first, "ann")
	if again := id(first, "ann"); ann == "" || again != ann || id(first, "bob") == ann || id(second, "ann") == ann {
		t.Errorf("%q is not ann's alone", ann)
	}
	if local, none := id(first, "local"), id(first, ""); local == identity.Local().ID || none != "" {
		t.Errorf("the subject local is %q, and no subject is %q", local, none)
	}
}
