package store

import (
	"context"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/identity"
)

// everStored has the tenant, id and private_to of each session, deleted or not.
const everStored = `(SELECT tenant, id, private_to FROM sessions UNION ALL SELECT tenant, id, private_to FROM tombstones) AS stored`

// PrivateTo returns the ID of a private session's creator, and "" for any other.
func PrivateTo(summary *reinsv1.SessionSummary) string {
	if !summary.GetPrivate() {
		return ""
	}
	return summary.GetCreatorId()
}

// SessionPrivateTo is PrivateTo for a session that the tenant has or had. It never changes.
func (s *Store) SessionPrivateTo(ctx context.Context, tenant, id string) (privateTo string, err error) {
	found, err := s.one(ctx, `SELECT private_to FROM `+everStored+` WHERE tenant = $1 AND id = $2`, []any{tenant, id}, &privateTo)
	if err == nil && !found {
		err = NotFound(id)
	}
	return privateTo, err
}

// usageSeenBy returns a source like the usage table, or like one session's part of it, in which
// the sessions that do not exist for the caller have no id. It has "?" for its arguments.
func usageSeenBy(caller identity.Principal, tenant, session string) clauses {
	seen := seenBy(caller, tenant)
	if seen.sql == "" {
		return clauses{sql: `usage`}
	}
	rows := `usage`
	if session != "" {
		rows, seen.args = `usage WHERE session = ?`, append(seen.args, session)
	}
	return clauses{`(SELECT tenant, at, seq, backend, model, ` + usageColumns + `,
		CASE WHEN session IN (SELECT id FROM ` + everStored + ` WHERE NOT (` + seen.sql + `)) THEN '' ELSE session END AS session FROM ` + rows + `) AS usage`, seen.args}
}
