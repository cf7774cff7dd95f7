package identity

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
)

// No API key has a second underscore.
const (
	linkPrefix   = keyPrefix + "link_"
	signInPrefix = keyPrefix + "web_"
)

// NewLinkCode returns the secret of a sign-in link.
func NewLinkCode() string { return linkPrefix + strings.TrimPrefix(NewKey(), keyPrefix) }

// NewSignInToken returns the secret that a browser gets for a link.
func NewSignInToken() string { return signInPrefix + strings.TrimPrefix(NewKey(), keyPrefix) }

// Credential is what a caller proved itself with.
type Credential struct {
	Principal
	// Expires is zero for never.
	Expires time.Time
	// Basis is what must still hold for it to hold: the hash of a key, or for
	// an issuer's token that of the settings which gave it its tenant and role.
	Basis []byte
	// SignIn is the hash of its token, if it came from a link.
	SignIn []byte
}

type credentialKey struct{}

// CredentialFrom returns the credential of a call that a Gate let in.
func CredentialFrom(ctx context.Context) Credential {
	c, _ := ctx.Value(credentialKey{}).(Credential)
	return c
}

// SignInLookup finds a signed-in browser by the hash of its token. It returns
// nil for one that is unknown, signed out or expired.
type SignInLookup func(ctx context.Context, hash []byte) (*Credential, error)

// AcceptSignIns makes the gate accept the tokens that lookup finds. Call it before the first Admit.
func (g *Gate) AcceptSignIns(lookup SignInLookup) { g.lookups.signIn = lookup }

// Holds reports whether the credential that a link was made with would still be let in.
func (g *Gate) Holds(ctx context.Context, c Credential) (bool, error) {
	return g.holds(ctx, g.config.Current(), g.lookups, c)
}

func (g *Gate) holds(ctx context.Context, cfg *config.Config, find lookups, c Credential) (bool, error) {
	if bytes.Equal(c.Basis, HashKey(g.localKey)) || cfg.Auth.OIDC != nil && bytes.Equal(c.Basis, oidcBasis(*cfg.Auth.OIDC)) {
		return true, nil
	}
	key, err := find.key(ctx, c.Basis)
	if fault.ReasonOf(err) == fault.Unauthenticated {
		return false, nil
	}
	return key != nil, err
}

func oidcBasis(o config.OIDC) []byte {
	return HashKey(fmt.Sprintf("%#v", []any{o.Issuer, o.Audience, o.TenantClaim, o.RoleClaim, o.Tenants, o.Roles, o.DefaultRole}))
}

// signedIn looks at the maker's credential on every call, so that revoking it needs no second write.
func (g *Gate) signedIn(ctx context.Context, cfg *config.Config, find lookups, token string) (Credential, error) {
	c, err := find.signIn(ctx, HashKey(token))
	if err != nil {
		return Credential{}, err
	}
	ended := fault.New(fault.Unauthenticated, "this sign-in has ended; sign in again")
	if c == nil {
		return Credential{}, ended
	}
	holds, err := g.holds(ctx, cfg, find, *c)
	if err == nil && !holds {
		err = refusal{ended, c.Principal, "the credential behind the sign-in has ended"}
	}
	return *c, err
}
