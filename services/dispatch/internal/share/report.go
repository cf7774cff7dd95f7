package share

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/space"
	"github.com/reins/reins/services/internal/telemetry"
)

// Use returns what counts towards a tenant's quotas of disk and memory.
func (k *Keeper) Use(ctx context.Context, tenant string) (disk, memory int64, err error) {
	const patience = 20 * time.Second
	t := k.tenant(tenant)
	memory = t.holding().total
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.awaitCount(ctx, patience); t.disk.countedAt.IsZero() {
		return 0, 0, fault.New(fault.ServiceUnavailable, "the tenant's files are still being counted; try again")
	}
	return t.disk.used, memory, nil
}

// Findings say how tenants are kept to their shares, and whether this one has room on the disk.
func (k *Keeper) Findings(ctx context.Context, tenant string) []*reinsv1.Finding {
	shares := &reinsv1.Finding{Name: "shares", Ok: true}
	switch tree, _, err := k.tree(k.config.Current()); {
	case err == nil:
		shares.Detail = fmt.Sprintf("cgroups (version %d) share out processors and memory", tree.Version())
	case errors.Is(err, errNotNeeded):
		shares.Detail = "polling keeps a reserve of memory; no cgroups are needed, since " + err.Error()
	case errors.Is(err, errTurnedOff):
		shares.Detail = "priorities and polling share out processors and memory, since " + err.Error()
	default:
		shares.Detail = "priorities and polling share out processors and memory, since no cgroup can be made: " + fault.Cause(err)
	}

	room := k.Room(ctx, tenant, math.MaxInt64) // which has the files counted afresh
	disk := &reinsv1.Finding{Name: "disk", Ok: room.Bytes > 0 && room.heavy == 0, Detail: "commands have room to write"}
	switch {
	case room.Bytes <= 0:
		disk.Detail, disk.Fix = "commands can only read and delete", room.Err().Error()
	case room.heavy > 0:
		disk.Detail, disk.Fix = "commands can write only "+space.Show(room.Bytes)+" more", Room{}.Err().Error()
	case room.quota > 0:
		disk.Detail = fmt.Sprintf("the tenant has used %s of its %s", space.Show(room.used), space.Show(room.quota))
	}
	return []*reinsv1.Finding{shares, disk}
}

type meters struct {
	ended  metric.Int64Counter
	gauges metric.Registration
}

func (t *tenant) label() attribute.KeyValue { return telemetry.Tenant(t.name) }

func newMeters(k *Keeper) (m meters) {
	meter := otel.Meter("reins")
	var failures []error
	var all []metric.Observable
	gauge := func(name, description string) metric.Int64ObservableGauge {
		g, err := meter.Int64ObservableGauge(name, metric.WithUnit("By"), metric.WithDescription(description))
		all, failures = append(all, g), append(failures, err)
		return g
	}
	used := gauge("reins.tenant.disk", "What counts towards a tenant's quota of disk, as last counted.")
	quota := gauge("reins.tenant.disk.quota", "A tenant's quota of disk.")
	memory := gauge("reins.tenant.memory", "The memory of a tenant's commands on this replica.")
	free := gauge("reins.disk.free", "The free space of the disk that holds a folder.")
	reserve := gauge("reins.disk.reserve", "How much of that disk commands must leave free.")

	var errEnded, errGauges error
	m.ended, errEnded = meter.Int64Counter("reins.commands.ended", metric.WithDescription("Commands that were ended at a tenant's quota or the server's reserve."))
	m.gauges, errGauges = meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		cfg := k.config.Current()
		folders := map[string]bool{cfg.DataDir: true}
		for _, name := range cfg.TenantNames() {
			t := k.tenant(name)
			label := metric.WithAttributes(t.label())
			o.ObserveInt64(memory, t.holding().total, label)
			t.mu.Lock()
			if limit := t.quotas().DiskBytes; limit > 0 {
				o.ObserveInt64(quota, limit, label)
				if len(t.disk.touched) > 0 || time.Now().After(t.disk.wholeAt) {
					t.countIfOld()
				}
			}
			if !t.disk.countedAt.IsZero() {
				o.ObserveInt64(used, t.disk.used, label)
			}
			t.mu.Unlock()
			folders[cfg.For(name).WorkspaceRoot] = true
		}
		for folder := range folders {
			disk, label := space.Of(folder), metric.WithAttributes(attribute.String("reins.folder", folder))
			o.ObserveInt64(free, disk.Free(), label)
			o.ObserveInt64(reserve, reserveOf(cfg.Local().Limits.DiskReserveBytes, disk.Size), label)
		}
		return nil
	}, all...)
	if err := errors.Join(append(failures, errEnded, errGauges)...); err != nil {
		otel.Handle(err)
	}
	return m
}

func (m meters) close() {
	if err := m.gauges.Unregister(); err != nil {
		otel.Handle(err)
	}
}
