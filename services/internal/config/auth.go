package config

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
)

// Auth configures credentials other than API keys.
type Auth struct {
	// LocalKeyFile holds the local user's key, for session replicas that share
	// no data folder. Empty means a key that is generated in the data folder.
	LocalKeyFile string `toml:"local_key_file"`
	// OIDC is nil when tokens are not accepted.
	OIDC *OIDC `toml:"oidc"`
}

// OIDC accepts the tokens of one issuer.
type OIDC struct {
	Issuer   string `toml:"issuer"`
	Audience string `toml:"audience"`
	// TenantClaim and RoleClaim name the claims that hold the caller's tenant and role.
	// Dots lead into nested objects.
	TenantClaim string `toml:"tenant_claim"`
	RoleClaim   string `toml:"role_claim"`
	// Tenants and Roles, if present, say what each value of those claims stands for. Other values then count for nothing.
	Tenants map[string]string `toml:"tenants"`
	Roles   map[string]string `toml:"roles"`
	// DefaultRole is for a token with no role. Empty refuses it.
	DefaultRole string `toml:"default_role"`
	// ClientID, if set, lets the console sign in at the issuer, and ask for Scopes.
	ClientID string   `toml:"client_id"`
	Scopes   []string `toml:"scopes"`
	// ClientSecretEnv is for an issuer that wants a secret even with PKCE.
	ClientSecretEnv string `toml:"client_secret_env"`
	// ClientSecret is the value of ClientSecretEnv.
	ClientSecret Secret `toml:"-"`
}

func (a *Auth) resolve(s section) {
	s.secretPath(&a.LocalKeyFile)
	o, s := a.OIDC, s.in("oidc")
	if o == nil {
		return
	}
	s.httpURL("issuer", &o.Issuer)
	if u, err := url.Parse(o.Issuer); err == nil && u.Scheme == "http" && !IsLoopback(u.Hostname()) {
		s.in("issuer").fail("must use https, or its signing keys could be replaced on the way")
	}
	if o.Audience == "" {
		s.fail("needs audience, or a token meant for any other service would be accepted")
	}
	o.resolveClient(s)
	o.TenantClaim = cmp.Or(o.TenantClaim, "tenant")
	o.RoleClaim = cmp.Or(o.RoleClaim, "role")
	oneOf(s, "default_role", &o.DefaultRole, "", "viewer", "member", "admin")
	for _, value := range Names(o.Roles) {
		role := strings.TrimSpace(o.Roles[value])
		if role == "" {
			s.in("roles", value).fail("needs a role; choose from viewer, member, admin")
		}
		oneOf(s.in("roles"), value, &role, "viewer", "member", "admin")
		o.Roles[value] = role
	}
	for _, value := range Names(o.Tenants) {
		if tenant := o.Tenants[value]; tenant == LocalTenant || !isName(tenant, isLowerAlphanumeric, "_-") {
			s.in("tenants", value).fail("must be the name of a tenant, other than %s", LocalTenant)
		}
	}
	// An empty table counts too, or removing its last row would let the claim's own words in.
	if s.has("roles") && o.Roles == nil {
		o.Roles = map[string]string{}
	}
	if s.has("tenants") && o.Tenants == nil {
		o.Tenants = map[string]string{}
	}
}

func (o *OIDC) resolveClient(s section) {
	if o.ClientID = strings.TrimSpace(o.ClientID); o.ClientID == "" && (o.ClientSecretEnv != "" || len(o.Scopes) > 0) {
		s.fail("needs client_id, as scopes and client_secret_env are for the console's sign-in")
	}
	o.ClientSecret = s.secret("client_secret_env", o.ClientSecretEnv)
	// One entry may hold several, as in an issuer's own examples.
	o.Scopes = strings.Fields(strings.Join(o.Scopes, " "))
	if !slices.Contains(o.Scopes, "openid") {
		o.Scopes = slices.Insert(o.Scopes, 0, "openid")
	}
}
