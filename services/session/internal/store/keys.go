package store

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
)

const selectKeys = `SELECT id, tenant, name, role, created_at, expires_at, revoked_at FROM api_keys`

var errRevoked = errors.New("the key is revoked")

// CreateKey stores a key under the hash of its secret.
func (s *Store) CreateKey(ctx context.Context, key *reinsv1.ApiKey, hash []byte) error {
	w := &write{tenant: key.GetTenant()}
	taken := fault.New(fault.InvalidArgument, "tenant %s already has a key named %q; choose another name, or revoke that key", key.GetTenant(), key.GetName())
	w.require(taken, `NOT EXISTS (SELECT 1 FROM api_keys WHERE tenant = $1 AND name = $2 AND revoked_at = 0)`, key.GetTenant(), key.GetName())
	w.exec(`INSERT INTO api_keys (hash, id, tenant, name, role, created_at, expires_at, revoked_at) VALUES ($1, $2, $3, $4, $5, $6, $7, 0)`,
		hash, key.GetId(), key.GetTenant(), key.GetName(), int64(key.GetRole()), micros(key.GetCreatedAt()), micros(key.GetExpiresAt()))
	if err := s.audit(ctx, w, &reinsv1.AuditRecord{Kind: reinsv1.AuditKind_AUDIT_KIND_KEY, Action: "created", Key: key}); err != nil {
		return err
	}
	defer s.keysChanged(ctx, key)
	return s.apply(ctx, w)
}

// LookupKey returns the key with this hash, or nil if there is none, or it is
// revoked or has expired.
func (s *Store) LookupKey(ctx context.Context, hash []byte) (*reinsv1.ApiKey, error) {
	operator := s.copiedOperator(hash)
	if operator != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, operatorWait)
		defer cancel()
	}
	key, err := s.key(ctx, `WHERE hash = $1 AND revoked_at = 0 AND (expires_at = 0 OR expires_at > $2)`, hash, time.Now().UnixMicro())
	if err != nil && operator != nil {
		return operator, nil
	}
	return key, err
}

// AnyKey returns the key with this hash, in force or not, or nil.
func (s *Store) AnyKey(ctx context.Context, hash []byte) (*reinsv1.ApiKey, error) {
	return s.key(ctx, `WHERE hash = $1`, hash)
}

// FindKey returns a tenant's key by its id, or else the newest of that name. It
// returns nil if there is none.
func (s *Store) FindKey(ctx context.Context, tenant, idOrName string) (*reinsv1.ApiKey, error) {
	if key, err := s.key(ctx, `WHERE tenant = $1 AND id = $2`, tenant, idOrName); key != nil || err != nil {
		return key, err
	}
	return s.key(ctx, `WHERE tenant = $1 AND name = $2 ORDER BY created_at DESC LIMIT 1`, tenant, idOrName)
}

// RevokeKey ends a key, and returns it as it then is.
func (s *Store) RevokeKey(ctx context.Context, key *reinsv1.ApiKey) (*reinsv1.ApiKey, error) {
	key = proto.CloneOf(key)
	key.RevokedAt = timestamp(time.Now().UnixMicro())
	w := &write{tenant: key.GetTenant()}
	w.require(errRevoked, `EXISTS (SELECT 1 FROM api_keys WHERE tenant = $1 AND id = $2 AND revoked_at = 0)`, key.GetTenant(), key.GetId())
	w.exec(`UPDATE api_keys SET revoked_at = $3 WHERE tenant = $1 AND id = $2`, key.GetTenant(), key.GetId(), micros(key.GetRevokedAt()))
	if err := s.audit(ctx, w, &reinsv1.AuditRecord{Kind: reinsv1.AuditKind_AUDIT_KIND_KEY, Action: "revoked", Key: key}); err != nil {
		return nil, err
	}
	if err := s.apply(ctx, w); err != nil && !errors.Is(err, errRevoked) {
		return nil, err
	}
	s.keysChanged(ctx, key)
	return s.FindKey(ctx, key.GetTenant(), key.GetId())
}

// Keys returns a page of a tenant's keys, oldest first.
func (s *Store) Keys(ctx context.Context, tenant string, page Page) ([]*reinsv1.ApiKey, string, error) {
	return listing[*reinsv1.ApiKey]{
		query:   clauses{sql: selectKeys + ` WHERE tenant = $1`, args: []any{tenant}},
		binding: binding("keys", tenant),
		order: func(query *clauses, after *place, limit int) {
			if after != nil {
				query.add(`AND (created_at, id) > (?, ?)`, after.time, after.id)
			}
			query.add(`ORDER BY created_at, id LIMIT ?`, limit)
		},
		scan: scanKey,
	}.page(ctx, s, page)
}

func (s *Store) key(ctx context.Context, where string, args ...any) (key *reinsv1.ApiKey, err error) {
	err = s.each(ctx, selectKeys+" "+where, args, func(rows *sql.Rows) error {
		key, _, err = scanKey(rows)
		return err
	})
	if err != nil {
		return nil, err
	}
	return key, nil
}

func scanKey(rows *sql.Rows) (*reinsv1.ApiKey, place, error) {
	key := &reinsv1.ApiKey{}
	var created, expires, revoked int64
	err := rows.Scan(&key.Id, &key.Tenant, &key.Name, &key.Role, &created, &expires, &revoked)
	key.CreatedAt, key.ExpiresAt, key.RevokedAt = timestamp(created), timestamp(expires), timestamp(revoked)
	return key, place{time: created, id: key.GetId()}, err
}
