package admission

import (
	"cmp"
	"context"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/usage"
	"github.com/reins/reins/services/session/internal/store"
)

// CheckSpend fails once a session, which has its own caps, or its tenant has spent what it may.
func CheckSpend(ctx context.Context, db *store.Store, tenant *config.Tenant, used *reinsv1.Usage, own *reinsv1.SpendCaps) error {
	quotas := tenant.Quotas
	const session, fix = "the session", "start another session"
	if err := cmp.Or(checkCap(session, fix, used, own), checkCap(session, fix, used, caps(quotas.SessionTokens, quotas.SessionCost))); err != nil {
		return err
	}
	if quotas.Tokens == 0 && quotas.Cost == 0 {
		return nil
	}
	spent, err := db.TenantSpend(ctx, tenant.Name)
	if err != nil {
		return err
	}
	return checkCap("the tenant", "ask the operator to raise it", spent, caps(quotas.Tokens, quotas.Cost))
}

func caps(tokens int64, cost float64) *reinsv1.SpendCaps {
	return &reinsv1.SpendCaps{MaxTokens: uint64(tokens), MaxCostMicros: uint64(cost * 1e6)}
}

func checkCap(whose, fix string, spent *reinsv1.Usage, caps *reinsv1.SpendCaps) error {
	if limit := caps.GetMaxTokens(); limit != 0 && usage.Tokens(spent) >= limit {
		return fault.New(fault.QuotaExceeded, "%s has reached its cap of %d tokens; %s", whose, limit, fix)
	}
	if limit := caps.GetMaxCostMicros(); limit != 0 && spent.GetCostMicros() >= limit {
		return fault.New(fault.QuotaExceeded, "%s has reached its cost cap of %g; %s", whose, float64(limit)/1e6, fix)
	}
	return nil
}
