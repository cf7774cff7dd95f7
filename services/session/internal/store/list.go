package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/session/internal/state"
)

const (
	// AllTenants stands for every tenant. No tenant can have this name.
	AllTenants = "*"

	// A query must repeat a partial index's condition to be able to use it.
	isActive = `(status <> 1 OR goal_armed = 1)`
	hasGoal  = `goal_phase <> 0`
	// notCompleted holds of the outcomes that come after OUTCOME_COMPLETED.
	notCompleted = `outcome > 1`
	// isAny always holds. It keeps the index of all sessions from a filter that has a smaller one.
	isAny = `number > 0`

	// rareLabel is how many sessions a label may have for a list to start from
	// them. Past that, reading sessions in order soon fills a page.
	rareLabel = 2000
	maxLabels = 32
	// maxSearchBytes is more than any title has.
	maxSearchBytes = 1024

	selectSummaries = `SELECT number, id, tenant, since, private_to, summary FROM sessions`
)

// Summary returns what a list shows of a session, whichever tenant's it is.
func (s *Store) Summary(ctx context.Context, id string) (summary *reinsv1.SessionSummary, err error) {
	err = s.each(ctx, selectSummaries+` WHERE id = $1`, []any{id}, func(rows *sql.Rows) error {
		summary, _, err = scanSummary(rows)
		return err
	})
	if err == nil && summary == nil {
		return nil, NotFound(id)
	}
	return summary, err
}

// Sessions returns a page of those of a tenant's sessions that exist for the caller,
// the most recently active first. It reads no events.
func (s *Store) Sessions(ctx context.Context, tenant string, filter *reinsv1.SessionFilter, page Page) ([]*reinsv1.SessionSummary, string, error) {
	if len(filter.GetLabels()) > maxLabels || len(filter.GetTitle()) > maxSearchBytes {
		return nil, "", nil
	}
	query, err := s.sessionsQuery(ctx, tenant, filter)
	if err != nil {
		return nil, "", err
	}
	// A filter that was decoded can be encoded.
	asked, _ := proto.MarshalOptions{Deterministic: true}.Marshal(filter)
	list := &sessionList{store: s, tenant: tenant, query: query, binding: binding("sessions", tenant, string(asked))}
	return list.page(ctx, page)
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
	} else if proto.Size(filter) == 0 {
		query.add(`AND ` + isAny)
	}
	if workspace := filter.GetWorkspace(); workspace != "" {
		query.add(`AND workspace = ?`, workspace)
	}
	if title := searchable(filter.GetTitle()); title != "" {
		query.add(`AND title LIKE ? ESCAPE '!'`, "%"+strings.NewReplacer("!", "!!", "%", "!%", "_", "!_").Replace(title)+"%")
	}
	query.byOwner(identity.From(ctx), tenant, filter)
	query.byState(filter)
	return query, query.byAge(filter)
}

func (c *clauses) byOwner(caller identity.Principal, tenant string, filter *reinsv1.SessionFilter) {
	if seen := seenBy(caller, tenant); seen.sql != "" {
		c.add(`AND `+seen.sql, seen.args...)
	}
	if name := filter.GetCreatedBy(); name != "" {
		c.add(`AND created_by = ?`, name)
	}
	if filter.GetMine() {
		// Of a session of the first version, only the creator's name is known.
		c.add(`AND created_by = ? AND creator IN ('', ?)`, caller.Name, caller.ID)
	}
}

// seenBy is identity.Principal.Sees as a condition on rows that have tenant and private_to,
// with "?" for its arguments. It is empty if it holds of all the tenant's rows.
func seenBy(caller identity.Principal, tenant string) clauses {
	switch {
	case caller.SeesAll(tenant):
		return clauses{}
	case caller.Tenant == tenant:
		return clauses{`(private_to = '' OR private_to = ?)`, []any{caller.ID}}
	case caller.SeesAll(caller.Tenant):
		return clauses{`(private_to = '' OR tenant = ?)`, []any{caller.Tenant}}
	}
	return clauses{sql: `private_to = ''`}
}

func (c *clauses) byState(filter *reinsv1.SessionFilter) {
	if phase := filter.GetGoalPhase(); phase != 0 {
		c.add(`AND `+hasGoal+` AND goal_phase = ?`, int64(phase))
	}
	if reason := filter.GetGoalReason(); reason != "" {
		c.add(`AND `+hasGoal+` AND goal_reason = ?`, reason)
	}
	if outcome := filter.GetLastOutcome(); outcome == reinsv1.Outcome_OUTCOME_COMPLETED {
		c.add(`AND outcome = ?`, int64(outcome))
	} else if outcome != 0 {
		c.add(`AND `+notCompleted+` AND outcome = ?`, int64(outcome))
	}
	if status := filter.GetStatus(); status == reinsv1.SessionStatus_SESSION_STATUS_IDLE {
		c.add(`AND status = ?`, int64(status))
	} else if status != 0 {
		c.add(`AND `+isActive+` AND status = ?`, int64(status))
	}
}

func (c *clauses) byAge(filter *reinsv1.SessionFilter) error {
	for _, bound := range []struct {
		name, condition string
		time            *timestamppb.Timestamp
	}{
		{"created_after", `created_at >= ?`, filter.GetCreatedAfter()},
		{"created_before", `created_at < ?`, filter.GetCreatedBefore()},
		{"active_after", `since >= ?`, filter.GetActiveAfter()},
		{"active_before", `since < ?`, filter.GetActiveBefore()},
	} {
		if bound.time.IsValid() {
			c.add(`AND `+bound.condition, micros(bound.time))
		} else if bound.time != nil {
			return fault.New(fault.InvalidArgument, "%s must lie in the years 1 to 9999", bound.name)
		}
	}
	return nil
}

// searchable is a title, or a part of one, as the title column holds it.
func searchable(title string) string { return strings.ToLower(strings.ToUpper(state.OneLine(title))) }

// scanSummary shows a row that cannot be decoded as damaged, so that it can be
// found and deleted, and hides no other.
func scanSummary(rows *sql.Rows) (*reinsv1.SessionSummary, place, error) {
	var at place
	var id, tenant, privateTo string
	var data sql.RawBytes
	if err := rows.Scan(&at.number, &id, &tenant, &at.time, &privateTo, &data); err != nil {
		return nil, at, err
	}
	summary := &reinsv1.SessionSummary{}
	if proto.Unmarshal(data, summary) != nil {
		summary = &reinsv1.SessionSummary{Status: reinsv1.SessionStatus_SESSION_STATUS_DAMAGED, Since: timestamp(at.time)}
	}
	if summary.Id, summary.Tenant = id, tenant; privateTo != "" {
		summary.Private, summary.CreatorId = true, privateTo
	}
	return summary, at, nil
}

// labelDigest stands for a tenant's label in the index, whatever its length and bytes.
func labelDigest(tenant, key, value string) []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q%q%q", tenant, key, value))
	return sum[:16]
}
