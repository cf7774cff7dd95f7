package store

import (
	"context"
	"database/sql"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

const (
	// operatorRefresh is how old the copy of the operators' keys gets while the database answers.
	operatorRefresh = 2 * time.Second
	// operatorWait is how long an operator's call waits for the database to vouch for its key.
	operatorWait = time.Second
)

// operators is a copy of the operators' keys, by hash. With it an operator can
// still stop a session while PostgreSQL is down. All else that the role may do
// needs the database anyway.
type operators map[string]*reinsv1.ApiKey

func (s *Store) keepOperators(ctx context.Context) {
	for ticks := time.Tick(operatorRefresh); ctx.Err() == nil; {
		s.copyOperators(ctx)
		select {
		case <-ctx.Done():
		case <-ticks:
		}
	}
}

// keysChanged spares this replica the wait for the next copy.
func (s *Store) keysChanged(ctx context.Context, key *reinsv1.ApiKey) {
	if key.GetRole() == reinsv1.Role_ROLE_OPERATOR && s.opts.PostgresURL != "" {
		s.copyOperators(ctx)
	}
}

// copyOperators keeps the last copy if the database does not answer.
func (s *Store) copyOperators(ctx context.Context) {
	keys := operators{}
	err := s.each(ctx, `SELECT hash, expires_at, tenant, name FROM api_keys WHERE role = $1 AND revoked_at = 0`,
		[]any{int64(reinsv1.Role_ROLE_OPERATOR)}, func(rows *sql.Rows) error {
			var hash []byte
			var expires int64
			key := &reinsv1.ApiKey{Role: reinsv1.Role_ROLE_OPERATOR}
			err := rows.Scan(&hash, &expires, &key.Tenant, &key.Name)
			key.ExpiresAt, keys[string(hash)] = timestamp(expires), key
			return err
		})
	if err == nil {
		s.operators.Store(&keys)
	}
}

// copiedOperator returns nil for a hash that is not an operator's, or has expired.
func (s *Store) copiedOperator(hash []byte) *reinsv1.ApiKey {
	copied := s.operators.Load()
	if copied == nil {
		return nil
	}
	if key := (*copied)[string(hash)]; key.GetExpiresAt() == nil || time.Now().Before(key.GetExpiresAt().AsTime()) {
		return key
	}
	return nil
}
