package store

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/internal/usage"
)

const (
	usageColumns = `input_tokens, cached_tokens, cache_write_tokens, output_tokens, cost_micros, requests`

	// tenantTotals has the sums of the usage table, a row for each tenant that has used anything.
	tenantTotals = `(SELECT name AS tenant, ` + usageColumns + ` FROM tenants WHERE requests > 0) AS totals`

	// maxCount bounds a provider's figure for one request, so that a wild one
	// cannot overflow a tenant's totals and with that fail its writes.
	maxCount = 1 << 40
)

// addUsage records the model request behind an event, if there is one. The ends
// of turns and crews only repeat those.
func (w *write) addUsage(id string, event *reinsv1.Event) {
	request := usage.RequestOf(event)
	u := request.GetUsage()
	if u == nil {
		return
	}
	args := []any{w.tenant}
	for _, count := range []uint64{u.GetInputTokens(), u.GetCachedTokens(), u.GetCacheWriteTokens(), u.GetOutputTokens(), u.GetCostMicros(), u.GetRequests()} {
		args = append(args, int64(min(count, maxCount)))
	}
	at := event.GetTime().AsTime()
	w.exec(addToTenant, append(slices.Clip(args), periodStart(config.Daily, at), periodStart(config.Monthly, at))...)
	w.exec(`INSERT INTO usage (tenant, `+usageColumns+`, at, session, seq, backend, model) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)`,
		append(slices.Clip(args), micros(event.GetTime()), id, int64(event.GetSeq()), request.GetBackend(), request.GetModel())...)
}

func usageFields(u *reinsv1.Usage) []any {
	return []any{&u.InputTokens, &u.CachedTokens, &u.CacheWriteTokens, &u.OutputTokens, &u.CostMicros, &u.Requests}
}

// TenantSpend returns all that a tenant has used. It reads one row.
func (s *Store) TenantSpend(ctx context.Context, tenant string) (*reinsv1.Usage, error) {
	u := &reinsv1.Usage{}
	_, err := s.one(ctx, `SELECT `+usageColumns+` FROM tenants WHERE name = $1`, []any{tenant}, usageFields(u)...)
	return u, err
}

// Usage returns a page of a report on a tenant, or on AllTenants.
func (s *Store) Usage(ctx context.Context, tenant string, req *reinsv1.ReportUsageRequest) ([]*reinsv1.UsageRow, string, error) {
	columns, groups := usageKey(req.GetGroupBy())
	each := slices.Contains(req.GetGroupBy(), reinsv1.UsageDimension_USAGE_DIMENSION_REQUEST)
	for column := range strings.SplitSeq(usageColumns, ", ") {
		if !each {
			column = `CAST(coalesce(sum(` + column + `), 0) AS BIGINT)`
		}
		columns = append(columns, column)
	}
	source, key := `usage`, strings.Join(groups, ", ")
	if (key == "" || key == `tenant`) && req.GetSessionId() == "" && req.GetStartTime() == nil && req.GetEndTime() == nil {
		source = tenantTotals
	}
	from := clauses{sql: source}
	if req.GetSessionId() != "" || slices.Contains(groups, `session`) {
		from = usageSeenBy(identity.From(ctx), tenant, req.GetSessionId())
	}
	var query clauses
	query.add(`SELECT `+strings.Join(columns, ", ")+` FROM `+from.sql+` WHERE TRUE`, from.args...)
	if tenant != AllTenants {
		query.add(`AND tenant = ?`, tenant)
	}
	if id := req.GetSessionId(); id != "" {
		query.add(`AND session = ?`, id)
	}
	query.between(req.GetStartTime(), req.GetEndTime())

	// A row's place is its time and its number among the rows of that time, so
	// that a page does not read the earlier periods again.
	var last place
	return listing[*reinsv1.UsageRow]{
		query:   query,
		binding: binding(query.sql, query.args),
		order: func(query *clauses, after *place, limit int) {
			if after != nil {
				last = place{time: after.time, number: max(after.number, 0)}
			}
			if last.time != 0 && source != tenantTotals {
				query.add(`AND at >= ?`, last.time)
			}
			if key != "" && !each {
				query.add(`GROUP BY ` + key)
			}
			if key != "" {
				query.add(`ORDER BY ` + key)
			}
			query.add(`LIMIT ? OFFSET ?`, limit, last.number)
		},
		scan: func(rows *sql.Rows) (*reinsv1.UsageRow, place, error) {
			var at int64
			row := &reinsv1.UsageRow{Usage: &reinsv1.Usage{}}
			err := rows.Scan(append([]any{&at, &row.Tenant, &row.SessionId, &row.Backend, &row.Model}, usageFields(row.Usage)...)...)
			if row.Time = timestamp(at); at != last.time {
				last = place{time: at}
			}
			last.number++
			return row, last, err
		},
	}.page(ctx, s, req)
}

// usageKey returns the expressions for a report's time, tenant, session, backend
// and model, and those that it is grouped by. The others are constants.
func usageKey(dimensions []reinsv1.UsageDimension) (columns, groups []string) {
	by := func(d reinsv1.UsageDimension) bool { return slices.Contains(dimensions, d) }
	add := func(grouped bool, column, constant string) {
		if grouped {
			columns, groups = append(columns, column), append(groups, column)
		} else {
			columns = append(columns, constant)
		}
	}
	each := by(reinsv1.UsageDimension_USAGE_DIMENSION_REQUEST)
	switch {
	case each:
		add(true, `at`, `0`)
	case by(reinsv1.UsageDimension_USAGE_DIMENSION_HOUR):
		add(true, `at - at % 3600000000`, `0`)
	default:
		add(by(reinsv1.UsageDimension_USAGE_DIMENSION_DAY), `at - at % 86400000000`, `0`)
	}
	add(each || by(reinsv1.UsageDimension_USAGE_DIMENSION_TENANT), `tenant`, `''`)
	add(each || by(reinsv1.UsageDimension_USAGE_DIMENSION_SESSION), `session`, `''`)
	add(each || by(reinsv1.UsageDimension_USAGE_DIMENSION_MODEL), `backend`, `''`)
	add(each || by(reinsv1.UsageDimension_USAGE_DIMENSION_MODEL), `model`, `''`)
	if each {
		// In the order of the table's key, which needs no sorting.
		groups = []string{`at`, `tenant`, `session`, `seq`}
	}
	return columns, groups
}
