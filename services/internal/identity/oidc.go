package identity

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
)

const (
	issuerTimeout = 5 * time.Second
	// issuerRetry keeps callers from queueing up behind an issuer that is down.
	issuerRetry = time.Second
)

// tokenVerifier checks OIDC tokens. It finds the issuer at the first token, so
// that Reins starts, and API keys work, while the issuer is down.
type tokenVerifier struct {
	mu       sync.Mutex
	issuer   string
	provider *oidc.Provider
	failure  error
	failedAt time.Time
}

func (v *tokenVerifier) verify(ctx context.Context, cfg config.OIDC, raw string) (Credential, error) {
	provider, err := v.discover(cfg.Issuer)
	if err != nil {
		return Credential{}, fault.New(fault.ServiceUnavailable, "the OIDC issuer %s did not answer; try again: %w", cfg.Issuer, err)
	}
	token, err := provider.Verifier(&oidc.Config{ClientID: cfg.Audience}).Verify(ctx, raw)
	var said claims
	if err == nil {
		err = token.Claims(&said)
	}
	if err != nil {
		return Credential{}, unverified{fault.New(fault.Unauthenticated, "the token was refused; sign in again: %w", err)}
	}

	// The local tenant names host paths, which is not an issuer's to give.
	tenants := said.values(cfg.TenantClaim, cfg.Tenants)
	if len(tenants) != 1 || tenants[0] == config.LocalTenant {
		return Credential{}, fault.New(fault.Unauthenticated, "the token's %q claim must name one tenant, other than %s", cfg.TenantClaim, config.LocalTenant)
	}
	p := Credential{Expires: token.Expiry, Basis: oidcBasis(cfg)}
	p.Principal = Principal{Tenant: tenants[0], Role: Role(cfg.DefaultRole), Name: "oidc:" + token.Subject}
	if token.Subject != "" {
		// A subject is unique only within its issuer.
		sum := sha256.Sum256(fmt.Appendf(nil, "%q%q", token.Issuer, token.Subject))
		p.ID = fmt.Sprintf("oidc_%x", sum[:16])
	}
	roles := said.values(cfg.RoleClaim, cfg.Roles)
	for _, role := range []Role{Admin, Member, Viewer} {
		if slices.Contains(roles, string(role)) {
			p.Role = role
			return p, nil
		}
	}
	if cfg.DefaultRole == "" {
		return Credential{}, fault.New(fault.Forbidden, "the token's %q claim gives none of the roles viewer, member and admin; ask for a role", cfg.RoleClaim)
	}
	return p, nil // with the default role
}

func (v *tokenVerifier) discover(issuer string) (*oidc.Provider, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.issuer != issuer || v.failure != nil && time.Since(v.failedAt) > issuerRetry {
		// Not the caller's context: the provider outlives the call.
		ctx := oidc.ClientContext(context.Background(), &http.Client{Timeout: issuerTimeout})
		v.provider, v.failure = oidc.NewProvider(ctx, issuer)
		v.issuer, v.failedAt = issuer, time.Now()
	}
	return v.provider, v.failure
}
