package webhook

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/reins/reins/services/internal/telemetry"
	"github.com/reins/reins/services/session/internal/store"
)

type meters struct {
	posts, losses metric.Int64Counter
	gauges        metric.Registration
}

func newMeters(d *Deliverer) meters {
	meter := otel.Meter("reins")
	posts, errPosts := meter.Int64Counter("reins.webhook.posts", metric.WithDescription("Tries to deliver an event, by result."))
	losses, errLosses := meter.Int64Counter("reins.webhook.losses", metric.WithDescription("Times that a webhook has lost one or more events."))
	delay, errDelay := meter.Float64ObservableGauge("reins.webhook.delay", metric.WithUnit("s"),
		metric.WithDescription("Age of the oldest event that this replica has yet to deliver."))
	usable, errUsable := meter.Int64ObservableGauge("reins.webhook.usable", metric.WithDescription("1 if this replica has the webhook's secret."))
	gauges, errGauges := meter.RegisterCallback(func(ctx context.Context, observer metric.Observer) error {
		cfg := d.Config.Current()
		for _, id := range webhooks(cfg) {
			var age time.Duration
			var hasKeys int64
			if c := d.courier(id); c != nil {
				if oldest := c.oldest.Load(); oldest != 0 {
					age = time.Since(time.UnixMicro(oldest))
				}
			}
			if _, err := cfg.For(id.Tenant).Webhooks[id.Name].Keys(); err == nil {
				hasKeys = 1
			}
			observer.ObserveFloat64(delay, age.Seconds(), labels(id))
			observer.ObserveInt64(usable, hasKeys, labels(id))
			// An alert sees the first loss only as a rise from zero.
			losses.Add(ctx, 0, labels(id))
		}
		return nil
	}, delay, usable)
	if err := errors.Join(errPosts, errLosses, errDelay, errUsable, errGauges); err != nil {
		otel.Handle(err)
	}
	return meters{posts: posts, losses: losses, gauges: gauges}
}

func labels(id store.WebhookID, more ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributes(append(more, telemetry.Tenant(id.Tenant), attribute.String("reins.webhook", id.Name))...)
}

func (m meters) post(id store.WebhookID, taken bool) {
	result := "failed"
	if taken {
		result = "taken"
	}
	m.posts.Add(context.Background(), 1, labels(id, attribute.String("reins.result", result)))
}

func (m meters) lose(id store.WebhookID) { m.losses.Add(context.Background(), 1, labels(id)) }

func (m meters) close() {
	if err := m.gauges.Unregister(); err != nil {
		otel.Handle(err)
	}
}
