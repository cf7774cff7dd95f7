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

// within returns a lookup that takes a longer wait for a failure of the database.
func (lookup KeyLookup) within(wait time.Duration) KeyLookup {
	return func(ctx context.Context, hash []byte) (*reinsv1.ApiKey, error) {
		bounded, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		key, err := lookup(bounded, hash)
		if err != nil && bounded.Err() != nil && ctx.Err() == nil {
			err = fault.New(fault.StorageFailed, "the database is slow or does not answer")
		}
		return key, err
	}
}

// Gate guards the public API.
type Gate struct {
	config   *config.Source
	localKey string
	lookup   KeyLookup
	services Services
	tokens   tokenVerifier
	limits   limiter
}

// NewGate returns a gate that accepts the local key, the keys that lookup
// finds and, if configured, OIDC tokens.
func NewGate(cfg *config.Source, localKey string, lookup KeyLookup, services Services) *Gate {
	return &Gate{config: cfg, localKey: localKey, lookup: lookup, services: services, limits: limiter{lanes: map[lane]*allowance{}}}
}

// Admit authenticates a call and checks its role and its tenant's quotas. It
// keeps nothing about a key, so a revoked one fails from the next call.
func (g *Gate) Admit(ctx context.Context, method string) (context.Context, error) {
	allowed := RolesFor(method)
	if slices.Contains(allowed, Service) {
		return g.services.Admit(ctx, method)
	}
	cfg, lookup := g.config.Current(), g.lookup
	if method == reinsv1.SessionService_CancelTurn_FullMethodName {
		lookup = lookup.within(cancelLookupWait)
	}
	p, err := g.identify(ctx, cfg, lookup)
	if err != nil {
		return nil, err
	}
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
	return With(ctx, p), nil
}

// Recheck says whether the credential of a call that Admit let in still holds.
func (g *Gate) Recheck(ctx context.Context) error {
	if From(ctx).Role == Service {
		return nil
	}
	_, err := g.identify(ctx, g.config.Current(), g.lookup)
	return err
}

func (g *Gate) identify(ctx context.Context, cfg *config.Config, lookup KeyLookup) (Principal, error) {
	p, err := g.authenticate(ctx, cfg, lookup)
	if _, ok := cfg.Tenant(p.Tenant); err != nil || ok {
		return p, err
	} else if cfg.Unloaded(p.Tenant) {
		return p, fault.New(fault.ServiceUnavailable, "the config file of tenant %q has a fault; ask the operator to mend it", p.Tenant)
	}
	return p, refusal{error: fault.New(fault.Unauthenticated, "tenant %q is not configured on this server; ask its operator", p.Tenant), who: p}
}

func (g *Gate) authenticate(ctx context.Context, cfg *config.Config, lookup KeyLookup) (Principal, error) {
	scheme, credential, _ := strings.Cut(strings.TrimSpace(header(ctx, "authorization")), " ")
	credential = strings.TrimSpace(credential)
	switch {
	case !strings.EqualFold(scheme, "bearer") || credential == "":
		return Principal{}, fault.New(fault.Unauthenticated, `send one header "authorization: Bearer KEY"; the local user's key is %s in the server's data folder`, LocalKeyFile)
	case sameSecret(g.localKey, credential):
		return Local(), nil
	case cfg.Auth.OIDC != nil && !strings.HasPrefix(credential, keyPrefix):
		return g.tokens.verify(ctx, *cfg.Auth.OIDC, credential)
	}
	key, err := lookup(ctx, HashKey(credential))
	if fault.ReasonOf(err) == fault.StorageFailed {
		// The caller could be anyone, and the cause names the database's host and user.
		err = fault.New(fault.StorageFailed, "the key cannot be checked while the database is out of reach; try again")
	} else if err == nil && key == nil {
		err = errBadKey()
	}
	return Principal{Tenant: key.GetTenant(), Role: Role(names.Of(key.GetRole())), Name: key.GetName(), ID: key.GetId()}, err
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
