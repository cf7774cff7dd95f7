package store

import "context"

// A tombstone outlasts a deleted session or workspace, so that a call which is
// late, or repeated, cannot bring it back. Its arguments are the tenant and the id.
const hasTombstone = `EXISTS (SELECT 1 FROM tombstones WHERE tenant = $1 AND id = $2)`

// Deleted reports whether the tenant had a session of this id and deleted it, and the
// ID of the caller who did. The first version did not note that.
func (s *Store) Deleted(ctx context.Context, tenant, id string) (deleted bool, by string, err error) {
	deleted, err = s.one(ctx, `SELECT deleted_by FROM tombstones WHERE tenant = $1 AND id = $2`, []any{tenant, id}, &by)
	return deleted, by, err
}
