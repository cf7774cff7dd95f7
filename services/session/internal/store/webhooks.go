package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"slices"
)

// A Notice is an event for webhooks. It is stored with the change to the tenant's
// feed that its commit makes, and goes when that is trimmed.
type Notice struct {
	ID      string
	Session string
	// At is the event's time, in microseconds since 1970.
	At int64
	// To names the webhooks that asked for it when it happened.
	To   []string
	Body json.RawMessage
	// Position is that of its change, which other notices may share.
	Position int64 `json:"-"`
}

// addNotices follows addChange. The commit itself makes a new webhook's cursor, and brings
// up that of one with nothing to deliver, so neither depends on a deliverer being there.
func (w *write) addNotices(notices []Notice) error {
	if len(notices) == 0 {
		return nil
	}
	w.notices = true
	const newest = `(SELECT changes FROM tenants WHERE name = $1)`
	data, err := json.Marshal(notices)
	w.exec(`UPDATE changes SET notices = $2 WHERE tenant = $1 AND position = `+newest, w.tenant, data)
	var names []string
	for _, notice := range notices {
		names = append(names, notice.To...)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		w.exec(`INSERT INTO webhooks (tenant, name, owner, delivered, newest) VALUES ($1, $2, '', `+newest+` - 1, `+newest+`)
			ON CONFLICT (tenant, name) DO UPDATE SET newest = excluded.newest,
			delivered = CASE WHEN webhooks.delivered >= webhooks.newest THEN excluded.delivered ELSE webhooks.delivered END`, w.tenant, name)
	}
	return err
}

// Noticed receives after this process has stored notices.
func (s *Store) Noticed() <-chan struct{} { return s.noticed }

func (s *Store) announceNotices() {
	select {
	case s.noticed <- struct{}{}:
	default:
	}
}

// WebhookID names a webhook.
type WebhookID struct{ Tenant, Name string }

// A WebhookCursor is a webhook's place in its tenant's feed.
type WebhookCursor struct {
	WebhookID
	// Delivered is the position up to which nothing is left to do, and Newest that of its latest notice.
	Delivered, Newest int64
	// Mine says that this replica is the one to deliver.
	Mine  bool
	owner string
}

// WebhookCursors returns those of all webhooks that have ever had a notice.
func (s *Store) WebhookCursors(ctx context.Context) (cursors []WebhookCursor, err error) {
	err = s.each(ctx, `SELECT tenant, name, owner, delivered, newest FROM webhooks`, nil, func(rows *sql.Rows) error {
		var c WebhookCursor
		err := rows.Scan(&c.Tenant, &c.Name, &c.owner, &c.Delivered, &c.Newest)
		c.Mine = c.owner == s.replica
		cursors = append(cursors, c)
		return err
	})
	return cursors, err
}

// ClaimWebhook makes this replica the one to deliver, unless another is running that is.
// An owner that comes back may repeat a delivery, and can no longer move the cursor.
func (s *Store) ClaimWebhook(ctx context.Context, c WebhookCursor) (bool, error) {
	if c.Mine {
		return true, nil
	} else if c.owner != "" {
		if at, err := s.Locate(ctx, c.owner); err != nil || at.Alive && at.Stopped == 0 {
			return false, err
		}
	}
	w := &write{tenant: c.Tenant}
	w.require(errOvertaken, `EXISTS (SELECT 1 FROM webhooks WHERE tenant = $1 AND name = $2 AND owner = $3)`, c.Tenant, c.Name, c.owner)
	w.exec(`UPDATE webhooks SET owner = $3 WHERE tenant = $1 AND name = $2`, c.Tenant, c.Name, s.replica)
	err := s.apply(ctx, w)
	if errors.Is(err, errOvertaken) {
		return false, nil
	}
	return err == nil, err
}

// ReleaseWebhook leaves a webhook to other replicas.
func (s *Store) ReleaseWebhook(ctx context.Context, id WebhookID) error {
	w := &write{tenant: id.Tenant}
	w.exec(`UPDATE webhooks SET owner = '' WHERE tenant = $1 AND name = $2 AND owner = $3`, id.Tenant, id.Name, s.replica)
	return s.apply(ctx, w)
}

// AdvanceWebhook moves a cursor forward, if it is still this replica's.
func (s *Store) AdvanceWebhook(ctx context.Context, id WebhookID, delivered int64) error {
	w := &write{tenant: id.Tenant}
	w.exec(`UPDATE webhooks SET delivered = $4 WHERE tenant = $1 AND name = $2 AND owner = $3 AND delivered < $4`, id.Tenant, id.Name, s.replica, delivered)
	return s.apply(ctx, w)
}

// NoticePage is what a stretch of the feed holds for one webhook.
type NoticePage struct {
	Notices []Notice
	// Lost counts the changes in the stretch that had been trimmed or damaged.
	Lost int64
	// Through is the position at which it ends.
	Through int64
}

// Notices reads one page of the changes after a position, up to another that exists or once did.
func (s *Store) Notices(ctx context.Context, id WebhookID, after, through int64) (NoticePage, error) {
	page, read := NoticePage{Through: after}, 0
	err := s.each(ctx, `SELECT position, notices FROM changes WHERE tenant = $1 AND position > $2 AND position <= $3 ORDER BY position LIMIT $4`,
		[]any{id.Tenant, after, through, feedBatch}, func(rows *sql.Rows) error {
			var position int64
			var data sql.RawBytes
			var notices []Notice
			if err := rows.Scan(&position, &data); err != nil {
				return err
			} else if len(data) > 0 && json.Unmarshal(data, &notices) != nil {
				page.Lost, notices = page.Lost+1, nil
			}
			page.Lost, page.Through, read = page.Lost+position-page.Through-1, position, read+1
			for _, notice := range notices {
				if notice.Position = position; slices.Contains(notice.To, id.Name) {
					page.Notices = append(page.Notices, notice)
				}
			}
			return nil
		})
	if read < feedBatch {
		page.Lost, page.Through = page.Lost+through-page.Through, through
	}
	return page, err
}
