package webhook

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/session/internal/store"
)

const (
	// pollInterval is how soon a replica sees the notices, or the end, of another.
	pollInterval = 250 * time.Millisecond
	// After reading the cursors, a replica rests for restFactor times as long, up to maxRest. So
	// under load one reading serves many commits.
	restFactor, maxRest = 10, 20 * time.Millisecond
	// flushTimeout is how long a stopping process waits for receivers that work.
	flushTimeout = 2 * time.Second
)

// Options are what a Deliverer needs.
type Options struct {
	Config *config.Source
	Store  *store.Store
	Log    *slog.Logger
}

// Deliverer is one replica's part in delivering all webhooks. It keeps a courier
// for each that is this replica's and has something to deliver.
type Deliverer struct {
	Options
	meters meters
	// ctx is that of the couriers, which outlive the surveys.
	ctx         context.Context
	stop        context.CancelFunc
	stopSurveys context.CancelFunc
	surveyed    chan struct{}
	// owns says that a cursor may be this replica's, and must be given up if its webhook is not.
	owns bool
	// complained has the last error that was logged for each webhook, and under no name for the database.
	complained map[store.WebhookID]string

	mu       sync.Mutex
	couriers map[store.WebhookID]*courier
}

// Start delivers until Close. It reads nothing while the config has no webhook.
func Start(opts Options) *Deliverer {
	d := &Deliverer{Options: opts, surveyed: make(chan struct{}), complained: map[store.WebhookID]string{}, couriers: map[store.WebhookID]*courier{}}
	d.meters = newMeters(d)
	d.ctx, d.stop = context.WithCancel(context.Background())
	ctx, stop := context.WithCancel(d.ctx)
	d.stopSurveys = stop
	go func() {
		defer close(d.surveyed)
		for ctx.Err() == nil {
			var poll <-chan time.Time
			changed, began := d.Config.Changed(), time.Now()
			if d.survey(ctx) {
				poll = time.After(pollInterval)
				time.Sleep(min(restFactor*time.Since(began), maxRest))
			}
			select {
			case <-poll:
			case <-changed:
			case <-d.Store.Noticed():
			case <-ctx.Done():
			}
		}
	}()
	return d
}

// webhooks lists those that a config has.
func webhooks(cfg *config.Config) (all []store.WebhookID) {
	for _, tenant := range cfg.TenantNames() {
		for name := range cfg.For(tenant).Webhooks {
			all = append(all, store.WebhookID{Tenant: tenant, Name: name})
		}
	}
	return all
}

// survey starts and stops couriers. It returns false if there is nothing to look after.
func (d *Deliverer) survey(ctx context.Context) bool {
	cfg := d.Config.Current()
	if !d.owns && len(webhooks(cfg)) == 0 {
		return false
	}
	// Couriers that have ended go first, so that the cursors are as they left them.
	d.forgetEnded()
	cursors, err := d.Store.WebhookCursors(ctx)
	if err == nil {
		d.owns = false
	}
	for _, cursor := range cursors {
		d.owns = d.owns || cursor.Mine
		err = errors.Join(err, d.attend(ctx, cfg, cursor))
	}
	if ctx.Err() == nil {
		d.complain(store.WebhookID{}, err)
	}
	return true
}

func (d *Deliverer) attend(ctx context.Context, cfg *config.Config, cursor store.WebhookCursor) error {
	c, hook := d.courier(cursor.WebhookID), cfg.For(cursor.Tenant).Webhooks[cursor.Name]
	behind, able := cursor.Delivered < cursor.Newest, hook != nil
	if able && behind {
		// A replica that lacks the secret leaves the webhook to one that has it.
		_, err := hook.Keys()
		d.complain(cursor.WebhookID, err)
		able = err == nil
	}
	switch {
	case c != nil && able && cursor.Mine:
		c.extend(cursor.Newest)
	case c != nil:
		c.stop()
	case !able && cursor.Mine:
		return d.Store.ReleaseWebhook(ctx, cursor.WebhookID)
	case able && behind:
		claimed, err := d.Store.ClaimWebhook(ctx, cursor)
		if claimed {
			d.owns = true
			d.startCourier(cursor)
		}
		return err
	}
	return nil
}

// complain logs an error once, until it changes.
func (d *Deliverer) complain(id store.WebhookID, err error) {
	if err == nil {
		delete(d.complained, id)
	} else if text := fault.Message(err); d.complained[id] != text {
		d.complained[id] = text
		d.Log.Error("this replica cannot deliver a webhook", "tenant", id.Tenant, "webhook", id.Name, "error", text)
	}
}

func (d *Deliverer) startCourier(cursor store.WebhookCursor) {
	ctx, stop := context.WithCancel(d.ctx)
	c := &courier{
		Deliverer: d, id: cursor.WebhookID, stop: stop, done: make(chan struct{}), wake: make(chan struct{}, 1),
		window: window{read: cursor.Delivered}, saved: cursor.Delivered, savedAt: time.Now(),
	}
	c.newest.Store(cursor.Newest)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.couriers[c.id] = c
	go c.run(ctx)
}

func (d *Deliverer) courier(id store.WebhookID) *courier {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.couriers[id]
}

func (d *Deliverer) forgetEnded() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for id, c := range d.couriers {
		select {
		case <-c.done:
			delete(d.couriers, id)
		default:
		}
	}
}

// Close gives receivers that work a moment to take what is left, as when `reins run`
// ends with its turn. The rest waits in the feed for the next process.
func (d *Deliverer) Close() {
	d.stopSurveys()
	<-d.surveyed
	flush, cancel := context.WithTimeout(d.ctx, flushTimeout)
	defer cancel()
	for d.survey(flush) && d.progressing() && flush.Err() == nil {
		time.Sleep(2 * time.Millisecond)
	}
	d.stop()
	for _, c := range d.couriers {
		<-c.done
	}
	d.meters.close()
}

func (d *Deliverer) progressing() bool {
	for _, c := range d.couriers {
		if c.reached.Load() < c.newest.Load() && !c.failing.Load() {
			return true
		}
	}
	return false
}
