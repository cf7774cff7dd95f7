package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"

	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

const (
	// AllTenants stands for every tenant. No tenant can have this name.
	AllTenants = "*"

	// A query must repeat a partial index's condition to be able to use it.
	isActive = `(status <> 1 OR goal_armed = 1)`
	hasGoal  = `goal_phase <> 0`
	// notCompleted holds of the outcomes that come after OUTCOME_COMPLETED.
	notCompleted = `outcome > 1`

	// rareLabel is how many sessions a label may have for a list to start from
	// them. Past that, reading sessions in order soon fills a page.
	rareLabel = 2000
	maxLabels = 32

	selectSummaries = `SELECT number, id, tenant, since, summary FROM sessions`
)

// Summary returns what a list shows of a session, whichever tenant's it is.
func (s *Store) Summary(ctx context.Context, id string) (summary *reinsv1.SessionSummary, err error) {
	err = s.each(ctx, selectSummaries+` WHERE id = $1`, []any{id}, func(rows *sql.Rows) error {
		summary, _, err = scanSummary(rows)
		return err
	})
	if err == nil && summary == nil {
		return nil, notFound(id)
	}
	return summary, err
}

// Sessions returns a page of a tenant's sessions, the most recently active first.
// It reads no events.
func (s *Store) Sessions(ctx context.Context, tenant string, filter *reinsv1.SessionFilter, page Page) ([]*reinsv1.SessionSummary, string, error) {
	if len(filter.GetLabels()) > maxLabels {
		return nil, "", nil
	}
	query, err := s.sessionsQuery(ctx, tenant, filter)
	if err != nil {
		return nil, "", err
	}
	return listing[*reinsv1.SessionSummary]{
		query: query,
		binding: binding("sessions", tenant, filter.GetStatus(), filter.GetGoalPhase(), filter.GetWorkspace(),
			fmt.Sprintf("%q", filter.GetLabels()), filter.GetLastOutcome(), filter.GetGoalReason()),
		order: func(query *clauses, after *place, limit int) {
			if after != nil {
				query.add(`AND (since, number) < (?, ?)`, after.time, after.number)
			}
			query.add(`ORDER BY since DESC, number DESC LIMIT ?`, limit)
		},
		scan: scanSummary,
	}.page(ctx, s, page)
}

func (s *Store) sessionsQuery(ctx context.Context, tenant string, filter *reinsv1.SessionFilter) (clauses, error) {
	query := clauses{sql: selectSummaries + ` WHERE TRUE`}
	var rare []byte
	for key, value := range filter.GetLabels() {
		digest := labelDigest(tenant, key, value)
		query.add(`AND EXISTS (SELECT 1 FROM labels WHERE digest = ? AND labels.number = sessions.number)`, digest)
		var count int
		if _, err := s.one(ctx, `SELECT count(*) FROM (SELECT 1 FROM labels WHERE digest = $1 LIMIT $2) AS few`, []any{digest, rareLabel}, &count); err != nil {
			return clauses{}, err
		} else if count < rareLabel {
			rare = digest
		}
	}
	if rare != nil {
		// The digest names the tenant. Naming it again would lure SQLite to its index.
		query.add(`AND number IN (SELECT number FROM labels WHERE digest = ?) AND tenant || '' = ?`, rare, tenant)
	} else if tenant != AllTenants {
		query.add(`AND tenant = ?`, tenant)
	}
	if workspace := filter.GetWorkspace(); workspace != "" {
		query.add(`AND workspace = ?`, workspace)
	}
	if phase := filter.GetGoalPhase(); phase != 0 {
		query.add(`AND `+hasGoal+` AND goal_phase = ?`, int64(phase))
	}
	if reason := filter.GetGoalReason(); reason != "" {
		query.add(`AND `+hasGoal+` AND goal_reason = ?`, reason)
	}
	if outcome := filter.GetLastOutcome(); outcome == reinsv1.Outcome_OUTCOME_COMPLETED {
		query.add(`AND outcome = ?`, int64(outcome))
	} else if outcome != 0 {
		query.add(`AND `+notCompleted+` AND outcome = ?`, int64(outcome))
	}
	if status := filter.GetStatus(); status == reinsv1.SessionStatus_SESSION_STATUS_IDLE {
		query.add(`AND status = ?`, int64(status))
	} else if status != 0 {
		query.add(`AND `+isActive+` AND status = ?`, int64(status))
	}
	return query, nil
}

// scanSummary shows a row that cannot be decoded as damaged, so that it can be
// found and deleted, and hides no other.
func scanSummary(rows *sql.Rows) (*reinsv1.SessionSummary, place, error) {
	var at place
	var id, tenant string
	var data sql.RawBytes
	if err := rows.Scan(&at.number, &id, &tenant, &at.time, &data); err != nil {
		return nil, at, err
	}
	summary := &reinsv1.SessionSummary{}
	if proto.Unmarshal(data, summary) != nil {
		summary = &reinsv1.SessionSummary{Status: reinsv1.SessionStatus_SESSION_STATUS_DAMAGED, Since: timestamp(at.time)}
	}
	summary.Id, summary.Tenant = id, tenant
	return summary, at, nil
}

// labelDigest stands for a tenant's label in the index, whatever its length and bytes.
func labelDigest(tenant, key, value string) []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q%q%q", tenant, key, value))
	return sum[:16]
}
