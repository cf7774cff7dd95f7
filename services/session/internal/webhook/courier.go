package webhook

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reins/reins/services/session/internal/store"
)

const (
	// saveInterval spaces the writes of a cursor, which share the disk with turns. A crash repeats what was taken since.
	saveInterval = time.Second
	// retryTick is how often a courier looks for a try that has fallen due.
	retryTick = 100 * time.Millisecond
)

// A courier delivers one webhook's notices, until it has caught up or is stopped.
type courier struct {
	*Deliverer
	id   store.WebhookID
	stop context.CancelFunc
	done chan struct{}
	// newest is how far the feed has notices for it, and wake says that this has grown.
	newest atomic.Int64
	wake   chan struct{}
	// oldest is the time of its first undelivered notice, or 0.
	oldest atomic.Int64
	// reached is the position up to which it has nothing to do, and failing says that its last post failed.
	reached atomic.Int64
	failing atomic.Bool

	window  window
	saved   int64
	savedAt time.Time
}

type attempt struct {
	*delivery
	wait time.Duration
	err  error
}

func (c *courier) extend(newest int64) {
	if c.newest.Swap(newest) != newest {
		select {
		case c.wake <- struct{}{}:
		default:
		}
	}
}

func (c *courier) run(ctx context.Context) {
	var posts sync.WaitGroup
	defer close(c.done)
	defer posts.Wait()
	defer c.stop()
	defer c.save()
	attempts, ticker := make(chan attempt, maxPosts), time.NewTicker(retryTick)
	defer ticker.Stop()
	for {
		c.read(ctx)
		for d := c.window.next(time.Now()); d != nil; d = c.window.next(time.Now()) {
			posts.Go(func() {
				wait, err := post(ctx, c.Config.Current().For(c.id.Tenant), c.id.Name, d.Notice)
				attempts <- attempt{d, wait, err}
			})
		}
		c.publish()
		if time.Since(c.savedAt) >= saveInterval {
			if c.save(); c.saved >= c.newest.Load() {
				return
			}
		}
		select {
		case a := <-attempts:
			if a.err == nil || ctx.Err() == nil {
				c.record(a)
			}
		case <-c.wake:
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// read fills the window. A failure is left to the next call, and to the deliverer to report.
func (c *courier) read(ctx context.Context) {
	for newest := c.newest.Load(); c.window.read < newest && len(c.window.pending) < windowSize; {
		after := c.window.read
		page, err := c.Store.Notices(ctx, c.id, after, newest)
		if err != nil {
			return
		}
		if page.Lost > 0 {
			c.Log.Error("a webhook has lost events: the tenant's feed no longer holds them", "tenant", c.id.Tenant, "webhook", c.id.Name, "changes", page.Lost)
			c.meters.lose(c.id)
			c.window.add([]store.Notice{lossNotice(c.id, after, page.Through, time.Now())}, after)
		}
		c.window.add(page.Notices, page.Through)
	}
}

func (c *courier) record(a attempt) {
	c.meters.post(c.id, a.err == nil)
	if a.err == nil {
		c.window.succeed(a.delivery)
		return
	}
	log := c.Log.With("tenant", c.id.Tenant, "webhook", c.id.Name, "id", a.ID, "session", a.Session, "error", a.err)
	if c.window.fail(a.delivery, time.Now(), a.wait) {
		log.Error("a webhook has lost an event: its receiver takes others and refuses this one", "event", string(a.Body))
		c.meters.lose(c.id)
	} else {
		log.Warn("a webhook's delivery failed, and will be tried again", "tries", a.failures)
	}
}

func (c *courier) publish() {
	var oldest int64
	if len(c.window.pending) > 0 {
		oldest = c.window.pending[0].At
	}
	c.oldest.Store(oldest)
	c.reached.Store(c.window.delivered())
	c.failing.Store(c.window.streak > 0)
}

// save leaves a failure to the next call. At worst it costs repeats.
func (c *courier) save() {
	if delivered := c.window.delivered(); delivered > c.saved && c.Store.AdvanceWebhook(context.Background(), c.id, delivered) == nil {
		c.saved = delivered
	}
	c.savedAt = time.Now()
}
