package engine

import (
	"cmp"
	"context"
	"errors"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/names"
	"github.com/reins/reins/services/internal/telemetry"
	"github.com/reins/reins/services/session/internal/model"
)

// meters are the engine's instruments. They carry ids and outcomes, never text.
type meters struct {
	tracer trace.Tracer
	turns  metric.Int64Counter
	gauges metric.Registration
}

func newMeters(e *Engine) meters {
	meter := otel.Meter("reins")
	turns, errTurns := meter.Int64Counter("reins.turns", metric.WithDescription("Turns that have ended, by tenant and stop reason."))
	running, errRunning := meter.Int64ObservableGauge("reins.turns.running", metric.WithDescription("Turns that this replica is running."))
	held, errHeld := meter.Int64ObservableGauge("reins.sessions.held", metric.WithDescription("Sessions that this replica has in memory."))
	gauges, errGauges := meter.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		sessions := map[string]int64{}
		for _, tenant := range e.Config.Current().TenantNames() {
			sessions[tenant] = 0
		}
		for _, s := range e.held() {
			sessions[s.tenant]++
		}
		for tenant, count := range sessions {
			observer.ObserveInt64(running, int64(e.RunningTurns(tenant)), metric.WithAttributes(telemetry.Tenant(tenant)))
			observer.ObserveInt64(held, count, metric.WithAttributes(telemetry.Tenant(tenant)))
		}
		return nil
	}, running, held)
	if err := errors.Join(errTurns, errRunning, errHeld, errGauges); err != nil {
		otel.Handle(err)
	}
	return meters{tracer: otel.Tracer("reins"), turns: turns, gauges: gauges}
}

// RunningTurns returns how many of a tenant's turns this replica runs.
func (e *Engine) RunningTurns(tenant string) int { return e.slots.Running(tenant) }

func (m meters) close() {
	if err := m.gauges.Unregister(); err != nil {
		otel.Handle(err)
	}
}

func (m meters) countTurn(tenant string, reason reinsv1.StopReason) {
	m.turns.Add(context.Background(), 1, metric.WithAttributes(telemetry.Tenant(tenant), attribute.String("reins.stop_reason", names.Of(reason))))
}

// traceTurn returns a context with the span that endSpan ends.
func (s *session) traceTurn() context.Context {
	ctx, _ := s.e.meters.tracer.Start(telemetry.WithTenant(s.context(), s.tenant), "invoke_agent", trace.WithAttributes(
		attribute.String("gen_ai.operation.name", "invoke_agent"),
		attribute.String("gen_ai.conversation.id", s.id),
		telemetry.Tenant(s.tenant),
		attribute.String("reins.turn.id", s.st.Turn.Id),
		attribute.Int("reins.turn.round", int(s.st.Turn.Started.Round)),
	))
	return ctx
}

// endSpan takes nil for a turn that goes on in a later run.
func endSpan(ctx context.Context, end *stop) {
	span := trace.SpanFromContext(ctx)
	if end != nil {
		span.SetAttributes(attribute.String("reins.stop_reason", names.Of(end.reason)))
		if !end.is(reinsv1.StopReason_STOP_REASON_COMPLETED) {
			span.SetStatus(codes.Error, names.Of(end.reason))
		}
	}
	span.End()
}

// logFailure notes a turn that failed or could not start. A stop's detail may quote
// the conversation, so the line has only the kind of its cause.
func (s *session) logFailure(end *stop) {
	cause := cmp.Or(model.Problem(end.cause), names.Of(fault.ReasonOf(end.cause)))
	s.e.Log.WarnContext(s.context(), "a turn failed", "tenant", s.tenant, "session", s.id, "turn", s.st.Turn.GetId(), "stop_reason", names.Of(end.reason), "cause", cause)
}
