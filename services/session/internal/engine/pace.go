package engine

import (
	"runtime"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/reins/reins/services/internal/fair"
	"github.com/reins/reins/services/internal/telemetry"
)

// A pacer shares the replica's processors between tenants. The work of a step, from the model's
// reply to the next request, needs a place at its gate. That covers the step's commits and, if they
// are quick, its calls. So what one tenant's sessions can queue ahead of another's, at the store,
// at policy and at dispatch, is a few steps, however many they are.
type pacer struct {
	gate   fair.Gate
	waited metric.Float64Counter
}

func newPacer() *pacer {
	waited, err := otel.Meter("reins").Float64Counter("reins.share.wait", metric.WithUnit("s"),
		metric.WithDescription("Time that steps have waited for their tenant's turn at the processors."))
	if err != nil {
		otel.Handle(err)
	}
	// A step waits for the disk about half of its time, so two for each processor keep them all busy.
	// The lease is a few times what a step with a quick command takes.
	return &pacer{gate: fair.Gate{Places: 2 * runtime.GOMAXPROCS(0), Lease: 10 * time.Millisecond}, waited: waited}
}

// paced runs wait without the session's lock, as outside does, and then waits for a place at the
// pacer's gate. Through a wait that may be brief, such as a tool call, the run keeps its place
// until the gate's lease on it ends. For any other, such as a model request, it gives the place up.
func (r *run) paced(brief bool, wait func()) error {
	place, pacer := r.place, r.e.pacer
	r.place = nil
	defer func() {
		r.place.Leave() // A call that ran beside this one may have left its own place there.
		r.place = place
	}()
	return r.outside(func() {
		if !brief {
			place.Leave()
			pacer.gate.Announce(r.tenant)
		}
		if wait(); place.Held() {
			return
		}
		var waited time.Duration
		if place, waited = pacer.gate.Enter(r.ctx, r.tenant, r.e.Config.Current().For(r.tenant).Quotas.Weight()); waited > 0 {
			pacer.waited.Add(r.ctx, waited.Seconds(), metric.WithAttributes(telemetry.Tenant(r.tenant)))
		}
	})
}
