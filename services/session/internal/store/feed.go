package store

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
)

const (
	// feedLength is how many of a tenant's changes are kept.
	feedLength = 100_000
	feedBatch  = 200
	// feedPoll is how soon a watcher sees what another process wrote.
	feedPoll    = 250 * time.Millisecond
	feedTimeout = 30 * time.Second
)

// addChange gives a session's summary to its tenant's feed, before it replaces the last one. A
// tenant's writes commit one after another, so positions appear in order and without gaps.
func (w *write) addChange(id string, summary *reinsv1.SessionSummary, deleted bool) error {
	data, err := encodeForFeed(summary)
	w.feeds = true
	w.exec(`UPDATE tenants SET changes = changes + 1 WHERE name = $1`, w.tenant)
	w.exec(`INSERT INTO changes (tenant, position, deleted, summary, session, was)
		VALUES ($1, (SELECT changes FROM tenants WHERE name = $1), $2, $3, $4, (SELECT since FROM sessions WHERE id = $4))`, w.tenant, flag(deleted), data, id)
	w.exec(`DELETE FROM changes WHERE tenant = $1 AND position <= (SELECT changes FROM tenants WHERE name = $1) - $2`, w.tenant, feedLength)
	return err
}

// encodeForFeed leaves out a session's words, since the feed outlasts it.
func encodeForFeed(summary *reinsv1.SessionSummary) ([]byte, error) {
	summary = proto.CloneOf(summary)
	summary.Title, summary.Labels = "", nil
	return proto.Marshal(summary)
}

// Feed is a place in the changes to one tenant's sessions.
type Feed struct {
	store    *Store
	tenant   string
	binding  []byte
	position int64
}

// Feed opens a tenant's feed after a cursor, or with none, after its last change.
func (s *Store) Feed(ctx context.Context, tenant, cursor string) (*Feed, error) {
	f := &Feed{store: s, tenant: tenant, binding: binding("feed", tenant)}
	if _, err := s.one(ctx, `SELECT changes FROM tenants WHERE name = $1`, []any{tenant}, &f.position); err != nil || cursor == "" {
		return f, err
	}
	at, err := parseCursor(cursor, f.binding)
	if err != nil {
		return nil, err
	} else if at.number > f.position {
		return nil, errFeedLost()
	}
	f.position = at.number
	return f, nil
}

func errFeedLost() error {
	return fault.New(fault.InvalidArgument, "the changes after this cursor are no longer kept; watch without a cursor, then list the sessions")
}

// Cursor names the feed's present place.
func (f *Feed) Cursor() string { return place{number: f.position}.cursor(f.binding) }

// Next waits for changes, and returns at least one. Other watchers may share them.
func (f *Feed) Next(ctx context.Context) ([]*reinsv1.WatchTenantResponse, error) {
	for {
		written := f.store.feeds.next(f.tenant)
		if changes, err := f.read(ctx, written); err != nil || len(changes) > 0 {
			return changes, err
		}
		select {
		case <-written:
		case <-time.After(feedPoll):
		case <-f.store.feeds.ended:
			return nil, fault.New(fault.ServiceUnavailable, "this replica is stopping; watch again from the last cursor")
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// A stretch is some changes, and the position of the last.
type stretch struct {
	changes []*reinsv1.WatchTenantResponse
	end     int64
}

// read shares one query among the watchers that are at the same place and wait
// for the same write. One that began before an earlier write would be stale.
//
// The channel's address stands for that write. It does not also identify the tenant: a query can
// outlast its watchers and their channel, whose address may then go to another tenant's.
func (f *Feed) read(ctx context.Context, written <-chan struct{}) ([]*reinsv1.WatchTenantResponse, error) {
	from := *f
	query := f.store.feeds.reads.DoChan(fmt.Sprintf("%q %p %d", f.tenant, written, f.position), func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), feedTimeout)
		defer cancel()
		return from.query(ctx)
	})
	select {
	case result := <-query:
		if result.Err != nil {
			return nil, result.Err
		}
		found := result.Val.(stretch)
		f.position = found.end
		return found.changes, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (f *Feed) query(ctx context.Context) (stretch, error) {
	found := stretch{end: f.position}
	err := f.store.each(ctx, `SELECT position, deleted = 1, summary, (SELECT sessions.summary FROM sessions WHERE id = session)
		FROM changes WHERE tenant = $1 AND position > $2 ORDER BY position LIMIT $3`,
		[]any{f.tenant, f.position, feedBatch}, func(rows *sql.Rows) error {
			var position int64
			var data, latest sql.RawBytes
			change := &reinsv1.WatchTenantResponse{Session: &reinsv1.SessionSummary{}}
			if err := rows.Scan(&position, &change.Deleted, &data, &latest); err != nil {
				return err
			} else if position != found.end+1 {
				return errFeedLost()
			}
			found.end, change.Cursor = position, place{number: position}.cursor(f.binding)
			// A damaged summary must not stop the feed for good.
			if proto.Unmarshal(data, change.Session) == nil {
				found.changes = append(found.changes, change)
			}
			if now := new(reinsv1.SessionSummary); latest != nil && proto.Unmarshal(latest, now) == nil {
				change.Session.Title, change.Session.Labels = now.Title, now.Labels
			}
			return nil
		})
	return found, err
}

// EndFeeds sends every watcher away once it has caught up, so that a server can stop.
func (s *Store) EndFeeds() { s.feeds.end() }

// feeds wakes this process's watchers when it writes to their tenant's feed.
type feeds struct {
	ended <-chan struct{}
	end   func()
	reads singleflight.Group

	mu      sync.Mutex
	waiting map[string]chan struct{}
}

func newFeeds() *feeds {
	ctx, end := context.WithCancel(context.Background())
	return &feeds{ended: ctx.Done(), end: end, waiting: map[string]chan struct{}{}}
}

func (f *feeds) next(tenant string) <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.waiting[tenant] == nil {
		f.waiting[tenant] = make(chan struct{})
	}
	return f.waiting[tenant]
}

func (f *feeds) wake(tenant string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if written := f.waiting[tenant]; written != nil {
		close(written)
		delete(f.waiting, tenant)
	}
}
