package store

import (
	"cmp"
	"context"
	"database/sql"
	"math"
	"net/url"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
)

// A sessionList pages through sessions in the order that they had at its first page.
// One that becomes active moves to the top of the index, where a later page would miss
// it. So the token notes how far the tenant's feed had come, and each session that the
// feed has changed since is put back where it was.
type sessionList struct {
	store   *Store
	tenant  string
	query   clauses
	binding []byte
	// marks has each tenant's position in its feed as of the first page.
	marks url.Values
}

// An entry is a session at its place in a list. The summary of one that has moved is read last.
type entry struct {
	place
	summary *reinsv1.SessionSummary
}

// newestFirst is the order of a list of sessions.
func newestFirst(a, b place) int {
	return cmp.Or(cmp.Compare(b.time, a.time), cmp.Compare(b.number, a.number))
}

func (l *sessionList) page(ctx context.Context, page Page) (found []*reinsv1.SessionSummary, next string, err error) {
	after, err := l.start(ctx, page.GetPageToken())
	if err != nil {
		return nil, "", err
	}
	var last place
	for size, taken, more := pageSize(page), 0, true; more; {
		var entries []entry
		if entries, after, more, err = l.stretch(ctx, after, size+1-len(found)); err != nil {
			return nil, "", err
		}
		for _, e := range entries {
			if e.summary == nil {
				if e.summary, err = l.ifMatching(ctx, e.number); err != nil {
					return nil, "", err
				} else if e.summary == nil {
					continue
				}
			}
			if len(found) == size || taken > maxPageBytes {
				last.id = l.marks.Encode()
				return found, last.cursor(l.binding), nil
			}
			found, last, taken = append(found, e.summary), e.place, taken+proto.Size(e.summary)
		}
	}
	return found, "", nil
}

// start returns the place that a page comes after, and sets the marks.
func (l *sessionList) start(ctx context.Context, token string) (after place, err error) {
	if token == "" {
		positions, err := l.feedPositions(ctx)
		l.marks = url.Values{}
		for tenant, position := range positions {
			l.marks.Set(tenant, strconv.FormatInt(position, 10))
		}
		return place{time: math.MaxInt64}, err
	}
	if after, err = parseCursor(token, l.binding); err == nil {
		// A token that was tampered with only gets its sender another order.
		l.marks, _ = url.ParseQuery(after.id)
	}
	return after, err
}

func (l *sessionList) feedPositions(ctx context.Context) (map[string]int64, error) {
	query, positions := clauses{sql: `SELECT name, changes FROM tenants`}, map[string]int64{}
	if l.tenant != AllTenants {
		query.add(`WHERE name = ?`, l.tenant)
	}
	return positions, l.store.each(ctx, query.sql, query.args, func(rows *sql.Rows) error {
		var tenant string
		var position int64
		err := rows.Scan(&tenant, &position)
		positions[tenant] = position
		return err
	})
}

// stretch reads up to limit rows after a place, and returns all that belongs between
// that place and the end, which is the last of those rows if there are more.
func (l *sessionList) stretch(ctx context.Context, after place, limit int) (entries []entry, end place, more bool, err error) {
	query := l.query.with(`AND (since, number) < (?, ?) ORDER BY since DESC, number DESC LIMIT ?`, after.time, after.number, limit)
	if err := l.store.each(ctx, query.sql, query.args, func(rows *sql.Rows) error {
		summary, at, err := scanSummary(rows)
		entries, end = append(entries, entry{at, summary}), at
		return err
	}); err != nil {
		return nil, end, false, err
	}
	more = len(entries) == limit
	// Read second, so that it has every change which the rows show.
	moved, err := l.moved(ctx)
	entries = slices.DeleteFunc(entries, func(e entry) bool { _, ok := moved[e.number]; return ok })
	for _, at := range moved {
		if newestFirst(after, at) < 0 && (!more || newestFirst(at, end) <= 0) {
			entries = append(entries, entry{place: at})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return newestFirst(a.place, b.place) })
	return entries, end, more, err
}

// moved returns, by number, the places that the sessions which have changed since the marks had then.
func (l *sessionList) moved(ctx context.Context) (map[int64]place, error) {
	positions, err := l.feedPositions(ctx)
	if err != nil {
		return nil, err
	}
	moved := map[int64]place{}
	for tenant, position := range positions {
		mark, _ := strconv.ParseInt(l.marks.Get(tenant), 10, 64)
		if position <= mark {
			continue
		}
		oldest := int64(math.MaxInt64)
		// Newest first, so that the earliest change has the last word.
		err := l.store.each(ctx, `SELECT position, coalesce((SELECT number FROM sessions WHERE id = session), 0), was FROM changes
			WHERE tenant = $1 AND position > $2 ORDER BY position DESC`, []any{tenant, mark}, func(rows *sql.Rows) error {
			var at place
			err := rows.Scan(&oldest, &at.number, &at.time)
			// The first version did not note where a session was.
			if at.number != 0 && at.time != 0 {
				moved[at.number] = at
			}
			return err
		})
		if err != nil {
			return nil, err
		} else if oldest != mark+1 {
			return nil, fault.New(fault.InvalidArgument, "the page token is too old: there have been more than %d changes since the first page; list again from the start", feedLength)
		}
	}
	return moved, nil
}

// ifMatching returns a session's summary, or nil if the list leaves it out.
func (l *sessionList) ifMatching(ctx context.Context, number int64) (summary *reinsv1.SessionSummary, err error) {
	query := l.query.with(`AND number = ?`, number)
	err = l.store.each(ctx, query.sql, query.args, func(rows *sql.Rows) error {
		summary, _, err = scanSummary(rows)
		return err
	})
	return summary, err
}

// with is add that leaves the clauses as they are.
func (c *clauses) with(text string, args ...any) clauses {
	longer := clauses{c.sql, slices.Clip(c.args)}
	longer.add(text, args...)
	return longer
}
