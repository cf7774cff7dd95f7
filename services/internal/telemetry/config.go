package telemetry

import (
	"context"
	"errors"
	"slices"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/reins/reins/services/internal/config"
)

// ObserveConfig reports which config is in force, and where that is not what the files say.
func ObserveConfig(source *config.Source) error {
	meter := otel.Meter("reins")
	faults, errFaults := meter.Int64ObservableGauge("reins.config.fault",
		metric.WithDescription("1 while a tenant's config is not what its file says. For local, the main file was refused."))
	missing, errMissing := meter.Int64ObservableGauge("reins.config.missing", metric.WithDescription("1 while a fault leaves a tenant with no config."))
	digest, errDigest := meter.Int64ObservableGauge("reins.config.digest", metric.WithDescription("The same in processes that have the same config."))
	_, err := meter.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		cfg := source.Current()
		tenants, faulty := cfg.TenantNames(), map[string]bool{config.LocalTenant: source.Stale()}
		for _, fault := range cfg.Faults {
			tenants, faulty[fault.Tenant] = append(tenants, fault.Tenant), true
		}
		slices.Sort(tenants)
		for _, name := range slices.Compact(tenants) {
			observer.ObserveInt64(faults, oneIf(faulty[name]), metric.WithAttributes(Tenant(name)))
			observer.ObserveInt64(missing, oneIf(cfg.Unloaded(name)), metric.WithAttributes(Tenant(name)))
		}
		observer.ObserveInt64(digest, cfg.Digest)
		return nil
	}, faults, missing, digest)
	return errors.Join(errFaults, errMissing, errDigest, err)
}

func oneIf(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}
