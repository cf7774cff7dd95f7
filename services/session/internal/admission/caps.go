package admission

import (
	"cmp"
	"context"
	"math"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/session/internal/store"
)

// CheckSpend fails once a session, which has its own caps, or its tenant has spent what it may, or the disk is full.
func CheckSpend(ctx context.Context, db *store.Store, tenant *config.Tenant, used *reinsv1.Usage, own *reinsv1.SpendCaps) error {
	quotas := tenant.Quotas
	const session, fix = "the session has reached its", "start another session"
	ofSession := store.SpendOf(used)
	if err := cmp.Or(db.CheckRoom(), checkCap(session, fix, ofSession, own), checkCap(session, fix, ofSession, caps(quotas.SessionTokens, quotas.SessionCost))); err != nil {
		return err
	}
	if quotas.Tokens == 0 && quotas.Cost == 0 {
		return nil
	}
	now := time.Now()
	spent, err := db.PeriodSpend(ctx, tenant.Name, quotas.Period, now)
	if err != nil {
		return err
	}
	reached, remedy := "the tenant has reached its", "ask the operator to raise "
	if _, end := quotas.Period.Around(now); !end.IsZero() {
		reached, remedy = reached+" "+string(quotas.Period), "wait until "+end.Format(time.RFC3339)+", or "+remedy
	}
	return cmp.Or(checkCap(reached, remedy+"quotas.tokens", spent, caps(quotas.Tokens, 0)), checkCap(reached, remedy+"quotas.cost", spent, caps(0, quotas.Cost)))
}

// Micros is a cost of the config as usage counts it. The smallest cap is still one.
func Micros(cost float64) uint64 {
	if cost == 0 {
		return 0
	}
	return uint64(min(max(math.Round(cost*1e6), 1), math.MaxInt64))
}

func caps(tokens int64, cost float64) *reinsv1.SpendCaps {
	return &reinsv1.SpendCaps{MaxTokens: uint64(tokens), MaxCostMicros: Micros(cost)}
}

func checkCap(reached, fix string, spent store.Spend, caps *reinsv1.SpendCaps) error {
	if limit := caps.GetMaxTokens(); limit != 0 && spent.Tokens >= limit {
		return fault.New(fault.QuotaExceeded, "%s cap of %d tokens; %s", reached, limit, fix)
	}
	if limit := caps.GetMaxCostMicros(); limit != 0 && spent.CostMicros >= limit {
		return fault.New(fault.QuotaExceeded, "%s cost cap of %g; %s", reached, float64(limit)/1e6, fix)
	}
	return nil
}
