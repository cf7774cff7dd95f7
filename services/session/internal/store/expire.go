package store

import (
	"context"
	"database/sql"
	"math"
	"time"
)

// expireBatch is how many records one commit deletes, so that it keeps no step waiting.
const expireBatch = 200

// isUnused holds of a session that is idle or damaged, and has not been used since the second argument.
const isUnused = `since < $2 AND used_at < $2 AND status IN (1, 5) AND goal_armed = 0`

// UnusedSessions visits a tenant's sessions that have nothing to do and were last used before
// a time, oldest first. It holds no connection while visit runs.
func (s *Store) UnusedSessions(ctx context.Context, tenant string, before time.Time, visit func(id string) error) error {
	for after := (place{time: math.MinInt64}); ; {
		var ids []string
		err := s.each(ctx, `SELECT id, since, number FROM sessions WHERE tenant = $1 AND `+isUnused+` AND (since, number) > ($3, $4)
			ORDER BY since, number LIMIT $5`, []any{tenant, before.UnixMicro(), after.time, after.number, expireBatch}, func(rows *sql.Rows) error {
			ids = append(ids, "")
			return rows.Scan(&ids[len(ids)-1], &after.time, &after.number)
		})
		for i := 0; err == nil && i < len(ids); i++ {
			err = visit(ids[i])
		}
		if err != nil || len(ids) < expireBatch {
			return err
		}
	}
}

// Unused reports whether UnusedSessions would visit a session now.
func (s *Store) Unused(ctx context.Context, id string, before time.Time) (bool, error) {
	return s.one(ctx, `SELECT 1 FROM sessions WHERE id = $1 AND `+isUnused, []any{id, before.UnixMicro()}, new(int))
}

// UnusedWorkspaces returns those of a tenant that have no session and were last used before a time.
func (s *Store) UnusedWorkspaces(ctx context.Context, tenant string, before time.Time) (ids []string, err error) {
	err = s.each(ctx, `SELECT id FROM workspaces WHERE tenant = $1 AND used_at < $2
		AND NOT EXISTS (SELECT 1 FROM sessions WHERE sessions.tenant = $1 AND workspace = workspaces.id)`, []any{tenant, before.UnixMicro()}, func(rows *sql.Rows) error {
		ids = append(ids, "")
		return rows.Scan(&ids[len(ids)-1])
	})
	return ids, err
}

// NoteWorkspaces starts the age of those that have none: the first version's, and any
// that a crash kept from being recorded. When they were last used is not known.
func (s *Store) NoteWorkspaces(ctx context.Context, tenant string, ids []string) error {
	w := &write{tenant: tenant}
	for _, id := range ids {
		w.exec(`INSERT INTO workspaces (tenant, id, used_at) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, tenant, id, time.Now().UnixMicro())
	}
	return s.apply(ctx, w)
}

// Records are a table whose rows expire by their time.
type Records string

// The tables of records. Spending caps read neither.
const (
	AuditRecords Records = "audit"
	UsageRecords Records = "usage"
)

// ExpireRecords deletes the oldest few of a tenant's records from before a time, and reports whether there were any.
func (s *Store) ExpireRecords(ctx context.Context, table Records, tenant string, before time.Time) (some bool, err error) {
	var last sql.NullInt64
	_, err = s.one(ctx, `SELECT max(at) FROM (SELECT at FROM `+string(table)+` WHERE tenant = $1 AND at < $2 ORDER BY at LIMIT $3) AS oldest`,
		[]any{tenant, before.UnixMicro(), expireBatch}, &last)
	if !last.Valid {
		return false, err
	}
	w := &write{tenant: tenant}
	w.exec(`DELETE FROM `+string(table)+` WHERE tenant = $1 AND at <= $2`, tenant, last.Int64)
	s.db.oweErasure(w)
	return true, s.apply(ctx, w)
}
