package store

import (
	"context"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/usage"
)

// addToTenant takes the tenant, the counts of usageColumns, and the starts of the request's day and month.
// A request from before the stored period, as from a replica whose clock is behind, counts in that period.
const addToTenant = `UPDATE tenants SET input_tokens = input_tokens + $2, cached_tokens = cached_tokens + $3, cache_write_tokens = cache_write_tokens + $4,
	output_tokens = output_tokens + $5, cost_micros = cost_micros + $6, requests = requests + $7,
	day_tokens = CASE WHEN day < $8 THEN 0 ELSE day_tokens END + $2 + $5, day_cost = CASE WHEN day < $8 THEN 0 ELSE day_cost END + $6,
	month_tokens = CASE WHEN month < $9 THEN 0 ELSE month_tokens END + $2 + $5, month_cost = CASE WHEN month < $9 THEN 0 ELSE month_cost END + $6,
	day = CASE WHEN day < $8 THEN $8 ELSE day END, month = CASE WHEN month < $9 THEN $9 ELSE month END WHERE name = $1`

func periodStart(period config.Period, at time.Time) int64 {
	start, _ := period.Around(at)
	return start.UnixMicro()
}

// Spend is what counts towards a cap.
type Spend struct{ Tokens, CostMicros uint64 }

// SpendOf returns the part of a usage that caps count.
func SpendOf(u *reinsv1.Usage) Spend { return Spend{usage.Tokens(u), u.GetCostMicros()} }

// PeriodSpend returns what a tenant has used in the period that holds now. It reads
// one row, which the expiry of usage records leaves alone.
func (s *Store) PeriodSpend(ctx context.Context, tenant string, period config.Period, now time.Time) (spend Spend, err error) {
	query := `SELECT day_tokens, day_cost FROM tenants WHERE name = $1 AND day >= $2`
	switch period {
	case config.Total:
		total, err := s.TenantSpend(ctx, tenant)
		return SpendOf(total), err
	case config.Monthly:
		query = `SELECT month_tokens, month_cost FROM tenants WHERE name = $1 AND month >= $2`
	}
	_, err = s.one(ctx, query, []any{tenant, periodStart(period, now)}, &spend.Tokens, &spend.CostMicros)
	return spend, err
}

// SessionCount returns how many sessions a tenant has stored.
func (s *Store) SessionCount(ctx context.Context, tenant string) (count uint64, err error) {
	_, err = s.one(ctx, `SELECT sessions FROM tenants WHERE name = $1`, []any{tenant}, &count)
	return count, err
}
