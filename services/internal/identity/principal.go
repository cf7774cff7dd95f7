// Package identity decides who is calling, and whether they may make the call.
package identity

import (
	"context"

	"github.com/reins/reins/services/internal/config"
)

// Role is what a caller may do.
type Role string

// The roles. Within a tenant, each of the first three includes those before it.
const (
	// Viewer reads sessions and workspaces.
	Viewer Role = "viewer"
	// Member also runs agents and changes their controls.
	Member Role = "member"
	// Admin also manages the tenant's keys and reads its audit trail.
	Admin Role = "admin"
	// Operator lists and stops the sessions of all tenants, and reads none.
	Operator Role = "operator"
	// Owner holds the local key: the admin of the local tenant, and an operator.
	Owner Role = "owner"
	// Service is another part of Reins.
	Service Role = "service"
	// Anyone marks a method that needs no credential. No caller has it as a role.
	Anyone Role = "anyone"
)

// Includes reports whether r may do all that other may.
func (r Role) Includes(other Role) bool {
	switch other {
	case Viewer:
		return r == Viewer || r.Includes(Member)
	case Member:
		return r == Member || r.Includes(Admin)
	case Admin, Operator:
		return r == other || r == Owner
	case Owner, Service:
		return r == other
	case Anyone:
		return true
	}
	return false
}

// Principal is an authenticated caller.
type Principal struct {
	// Tenant is empty for a service.
	Tenant string
	Role   Role
	// Name identifies the caller in the audit trail.
	Name string
	// ID is never another's, as a key's name can be once that key is revoked.
	// It is empty for a service, and for a token with no subject.
	ID string
}

// SeesAll reports whether a tenant's private sessions and workspaces all exist for p.
func (p Principal) SeesAll(tenant string) bool {
	return p.Role == Service || p.Tenant == tenant && p.Role.Includes(Admin)
}

// Sees reports whether a session or workspace exists for p. privateTo is the ID
// of the creator of a private one, and empty for any other.
func (p Principal) Sees(tenant, privateTo string) bool {
	return privateTo == "" || p.SeesAll(tenant) || p.Tenant == tenant && p.ID == privateTo
}

// Local is the user who runs Reins.
func Local() Principal {
	return Principal{Tenant: config.LocalTenant, Role: Owner, Name: "local", ID: "local"}
}

type contextKey struct{}

// With returns a context in which p is the caller.
func With(ctx context.Context, p Principal) context.Context {
	return context.WithValue(ctx, contextKey{}, p)
}

// From returns the caller. Outside a call it is the zero Principal, which has
// no tenant and no role.
func From(ctx context.Context) Principal {
	p, _ := ctx.Value(contextKey{}).(Principal)
	return p
}
