package store

import (
	"context"
	"database/sql"
	"errors"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/identity"
)

// maxSignIns bounds one caller's unused links, and apart from them its signed-in browsers. The oldest give way.
const maxSignIns = 100

var errSignInGone = errors.New("the link or sign-in is gone")

// CreateLink stores a link under the hash of its code. It can be used until lapses, and stands for c.
func (s *Store) CreateLink(ctx context.Context, hash []byte, c identity.Credential, lapses time.Time) error {
	var ends int64
	if !c.Expires.IsZero() {
		ends = c.Expires.UnixMicro()
	}
	w := &write{tenant: c.Tenant}
	w.exec(`INSERT INTO sign_ins (hash, used, tenant, role, name, caller, basis, lapses_at, ends_at) VALUES ($1, 0, $2, $3, $4, $5, $6, $7, $8)`,
		hash, c.Tenant, string(c.Role), c.Name, c.ID, c.Basis, lapses.UnixMicro(), ends)
	w.pruneSignIns(c, hash, 0)
	_, err := s.applySignIn(ctx, w, "link")
	return err
}

// LookupLink returns what an unused link stands for, or nil if it is unknown, used or has lapsed.
func (s *Store) LookupLink(ctx context.Context, hash []byte) (*identity.Credential, error) {
	return s.signIn(ctx, hash, 0)
}

// RedeemLink turns a link into the sign-in c, and reports whether this call was the one to do so.
func (s *Store) RedeemLink(ctx context.Context, link []byte, c identity.Credential) (bool, error) {
	w := &write{tenant: c.Tenant}
	w.require(errSignInGone, `EXISTS (SELECT 1 FROM sign_ins WHERE hash = $1 AND used = 0 AND lapses_at > $2)`, link, time.Now().UnixMicro())
	w.exec(`UPDATE sign_ins SET hash = $2, used = 1, lapses_at = $3, ends_at = $3 WHERE hash = $1`, link, c.SignIn, c.Expires.UnixMicro())
	w.pruneSignIns(c, c.SignIn, 1)
	return s.applySignIn(ctx, w, "signed_in")
}

// LookupSignIn is an identity.SignInLookup.
func (s *Store) LookupSignIn(ctx context.Context, hash []byte) (*identity.Credential, error) {
	c, err := s.signIn(ctx, hash, 1)
	if c != nil {
		c.SignIn = hash
	}
	return c, err
}

// SignOut ends a sign-in.
func (s *Store) SignOut(ctx context.Context, c identity.Credential) error {
	w := &write{tenant: c.Tenant}
	w.require(errSignInGone, `EXISTS (SELECT 1 FROM sign_ins WHERE hash = $1)`, c.SignIn)
	w.exec(`DELETE FROM sign_ins WHERE hash = $1`, c.SignIn)
	_, err := s.applySignIn(ctx, w, "signed_out")
	return err
}

// pruneSignIns drops the tenant's rows that have lapsed, and those of c's that leave no room for the new one.
func (w *write) pruneSignIns(c identity.Credential, kept []byte, used int64) {
	w.exec(`DELETE FROM sign_ins WHERE tenant = $1 AND lapses_at <= $2`, c.Tenant, time.Now().UnixMicro())
	const others = `FROM sign_ins WHERE tenant = $1 AND caller = $2 AND used = $3 AND hash <> $4`
	w.exec(`DELETE `+others+` AND hash NOT IN (SELECT hash `+others+` ORDER BY lapses_at DESC LIMIT $5)`, c.Tenant, c.ID, used, kept, int64(maxSignIns-1))
}

func (s *Store) applySignIn(ctx context.Context, w *write, action string) (done bool, err error) {
	if err := s.audit(ctx, w, &reinsv1.AuditRecord{Kind: reinsv1.AuditKind_AUDIT_KIND_SIGN_IN, Action: action}); err != nil {
		return false, err
	}
	if err = s.apply(ctx, w); errors.Is(err, errSignInGone) {
		return false, nil
	}
	return err == nil, err
}

func (s *Store) signIn(ctx context.Context, hash []byte, used int64) (*identity.Credential, error) {
	const query = `SELECT tenant, role, name, caller, basis, ends_at FROM sign_ins WHERE hash = $1 AND used = $2 AND lapses_at > $3`
	var found *identity.Credential
	err := s.each(ctx, query, []any{hash, used, time.Now().UnixMicro()}, func(rows *sql.Rows) error {
		var c identity.Credential
		var ends int64
		if err := rows.Scan(&c.Tenant, &c.Role, &c.Name, &c.ID, &c.Basis, &ends); err != nil {
			return err
		}
		if found = &c; ends != 0 {
			c.Expires = time.UnixMicro(ends)
		}
		return nil
	})
	return found, err
}
