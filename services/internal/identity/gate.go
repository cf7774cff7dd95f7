package identity

import (
	"context"
	"slices"
	"strings"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/names"
)

// KeyLookup finds an API key by its hash. For one that is unknown, revoked or
// expired it returns nil, and for the last two it may also return KeyEnded.
type KeyLookup func(ctx context.Context, hash []byte) (*reinsv1.ApiKey, error)

// cancelLookupWait lets CancelTurn answer within a second while the database hangs.
const cancelLookupWait = 850 * time.Millisecond

// lookups are the gate's questions to the database.
type lookups struct {
	key    KeyLookup
	signIn SignInLookup
}

// within bounds a lookup. One that takes longer than wait fails as if the database had.
func within[T any](wait time.Duration, lookup func(context.Context, []byte) (T, error)) func(context.Context, []byte) (T, error) {
	return func(ctx context.Context, hash []byte) (T, error) {
		bounded, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		found, err := lookup(bounded, hash)
		if err != nil && bounded.Err() != nil && ctx.Err() == nil {
			err = fault.New(fault.StorageFailed, "the database is slow or does not answer")
		}
		return found, err
	}
}

// Gate guards the public API.
type Gate struct {
	config   *config.Source
	localKey string
	lookups  lookups
	services Services
	tokens   tokenVerifier
	limits   limiter
}

// NewGate returns a gate that accepts the local key, the keys that lookup
// finds and, if configured, OIDC tokens.
func NewGate(cfg *config.Source, localKey string, lookup KeyLookup, services Services) *Gate {
	noSignIn := func(context.Context, []byte) (*Credential, error) { return nil, nil }
	return &Gate{config: cfg, localKey: localKey, lookups: lookups{lookup, noSignIn}, services: services, limits: limiter{lanes: map[lane]*allowance{}}}
}

// Admit authenticates a call and checks its role and its tenant's quotas. It
// keeps nothing about a key, so a revoked one fails from the next call.
func (g *Gate) Admit(ctx context.Context, method string) (context.Context, error) {
	allowed := RolesFor(method)
	if slices.Contains(allowed, Service) {
		return g.services.Admit(ctx, method)
	} else if slices.Contains(allowed, Anyone) {
		return ctx, nil
	}
	cfg, find := g.config.Current(), g.lookups
	if method == reinsv1.SessionService_CancelTurn_FullMethodName {
		find = lookups{within(cancelLookupWait, find.key), within(cancelLookupWait, find.signIn)}
	}
	c, err := g.identify(ctx, cfg, find)
	if err != nil {
		return nil, err
	}
	p := c.Principal
	if !slices.ContainsFunc(allowed, p.Role.Includes) {
		return nil, refusal{error: forbidden(p.Role, method, allowed), who: p}
	}
	// An operator must be able to stop a tenant that is past its rate.
	if tenant, ok := cfg.Tenant(p.Tenant); ok && p.Role != Operator {
		in := lane{tenant: p.Tenant, admin: !slices.ContainsFunc(allowed, Member.Includes)}
		if err := g.limits.take(ctx, in, tenant.Quotas); err != nil {
			return nil, err
		}
	}
	return With(context.WithValue(ctx, credentialKey{}, c), p), nil
}

// Recheck says whether the credential of a call that Admit let in still holds.
func (g *Gate) Recheck(ctx context.Context) error {
	if From(ctx).Role == Service {
		return nil
	}
	_, err := g.identify(ctx, g.config.Current(), g.lookups)
	return err
}

func (g *Gate) identify(ctx context.Context, cfg *config.Config, find lookups) (Credential, error) {
	c, err := g.authenticate(ctx, cfg, find)
	if err != nil {
		return c, ForStranger(err)
	}
	return c, checkTenant(cfg, c.Principal)
}

// ForStranger returns the error for a caller who could be anyone. The cause of
// a storage failure names the database's host and user.
func ForStranger(err error) error {
	if fault.ReasonOf(err) == fault.StorageFailed {
		return fault.New(fault.StorageFailed, "the key cannot be checked while the database is out of reach; try again")
	}
	return err
}

func checkTenant(cfg *config.Config, p Principal) error {
	if _, ok := cfg.Tenant(p.Tenant); ok {
		return nil
	} else if err := cfg.CheckLoaded(p.Tenant); err != nil {
		return err
	}
	return refusal{error: fault.New(fault.Unauthenticated, "tenant %q is not configured on this server; ask its operator", p.Tenant), who: p}
}

func (g *Gate) authenticate(ctx context.Context, cfg *config.Config, find lookups) (Credential, error) {
	scheme, secret, _ := strings.Cut(strings.TrimSpace(header(ctx, "authorization")), " ")
	secret = strings.TrimSpace(secret)
	switch {
	case !strings.EqualFold(scheme, "bearer") || secret == "":
		return Credential{}, fault.New(fault.Unauthenticated, `send one header "authorization: Bearer KEY"; the local user's key is %s in the server's data folder`, LocalKeyFile)
	case sameSecret(g.localKey, secret):
		return Credential{Principal: Local(), Basis: HashKey(secret)}, nil
	case strings.HasPrefix(secret, signInPrefix):
		return g.signedIn(ctx, cfg, find, secret)
	case cfg.Auth.OIDC != nil && !strings.HasPrefix(secret, keyPrefix):
		return g.tokens.verify(ctx, *cfg.Auth.OIDC, secret)
	}
	c := Credential{Basis: HashKey(secret)}
	key, err := find.key(ctx, c.Basis)
	if err == nil && key == nil {
		err = errBadKey()
	}
	c.Principal = holderOf(key)
	if expires := key.GetExpiresAt(); expires != nil {
		c.Expires = expires.AsTime()
	}
	return c, err
}

func holderOf(key *reinsv1.ApiKey) Principal {
	return Principal{Tenant: key.GetTenant(), Role: Role(names.Of(key.GetRole())), Name: key.GetName(), ID: key.GetId()}
}

func forbidden(role Role, method string, allowed []Role) error {
	if len(allowed) == 0 {
		return fault.New(fault.Forbidden, "no role may call %s", method)
	}
	words := make([]string, len(allowed))
	for i, r := range allowed {
		words[i] = string(r)
	}
	return fault.New(fault.Forbidden, "%s needs the role %s, and this credential has %s", method, strings.Join(words, " or "), role)
}
