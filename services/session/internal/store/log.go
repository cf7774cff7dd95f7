package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/session/internal/state"
)

const (
	// An event's position is its session's number in the upper 32 bits and its sequence number in
	// the lower, so a log is one range of keys. For the session whose id is the first argument,
	// numberOf finds the number, and startOf and endOf the positions that the range lies between.
	numberOf = `(SELECT number FROM sessions WHERE id = $1)`
	startOf  = `(` + numberOf + ` << 32)`
	endOf    = `(` + startOf + ` + 4294967296)`
	maxSeq   = math.MaxUint32

	// pageBytes is about the most that one call of Events reads.
	pageBytes = 2 << 20
)

var errNotNext = errors.New("the events do not follow the last stored one")

// Request identifies a mutation, so that a retry can be told from a new request.
type Request struct {
	ID     string
	Digest []byte
}

// Batch is what one commit adds to a session. The store never modifies it.
type Batch struct {
	// Events have their seq and time set, and continue the log without a gap.
	Events []state.Entry
	// Summary is nil if it is unchanged. A change also goes to the tenant's feed.
	Summary *reinsv1.SessionSummary
	// Snapshot, if not nil, is the state as of the last of Events, and replaces the previous one.
	Snapshot []byte
	Request  *Request
	// Parts is the content that Events name.
	Parts []Part
	// Turns are those that Events end.
	Turns []*reinsv1.Turn
	// Order, if not nil, is kept until dispatch has carried it out.
	Order *Order
	// Notices go to the tenant's feed with Summary, which they need.
	Notices []Notice
}

// Append adds a batch to a session's log, with the audit and usage records that
// its events call for, and returns once all of it is on disk.
//
// After a failure other than a lost lease the batch may still have been stored,
// though only whole. Acquire then settles the matter: nothing under an older
// lease is stored after it returns.
func (s *Store) Append(ctx context.Context, lease Lease, batch Batch) error {
	w := &write{tenant: lease.Tenant}
	if len(batch.Events) == 0 {
		s.requireLease(w, lease)
	} else {
		w.require(errNotNext, holdsLease+` AND EXISTS (SELECT 1 FROM events WHERE position = `+startOf+` + $5)`,
			lease.Session, lease.Tenant, int64(lease.Epoch), s.replica, int64(batch.Events[0].GetSeq())-1)
	}
	if err := s.addBatch(w, lease, batch); err != nil {
		return failed(ctx, err)
	}
	err := s.apply(ctx, w)
	if !errors.Is(err, errNotNext) {
		return err
	}
	// A step pays for one guard, so which half of it failed is found out only here.
	if held, err := s.Holds(ctx, lease); err == nil && !held {
		return errLeaseLost()
	}
	return failed(ctx, err)
}

func (s *Store) addBatch(w *write, lease Lease, batch Batch) error {
	var seq uint64
	for i, event := range batch.Events {
		if seq = event.GetSeq(); seq != batch.Events[0].GetSeq()+uint64(i) || seq > maxSeq {
			return errNotNext
		}
		if err := w.addEvent(lease, event); err != nil {
			return fmt.Errorf("encoding event %d: %w", seq, err)
		}
	}
	w.addParts(lease.Session, batch.Parts)
	// A log that has lost its end would read as whole, perhaps without a control
	// that a human narrowed. Noting its length would cost each step another page, so
	// that is left to the commits that a client or a change of status causes.
	byClient := slices.ContainsFunc(batch.Events, func(e state.Entry) bool { return e.GetActor() != "" })
	if seq != 0 && (byClient || batch.Summary != nil) {
		w.exec(`UPDATE sessions SET least_seq = $2, used_at = $3 WHERE id = $1`, lease.Session, int64(seq), micros(batch.Events[len(batch.Events)-1].GetTime()))
	}
	if seq != 0 && batch.Snapshot != nil {
		w.exec(`INSERT INTO snapshots (number, seq, checksum, data) VALUES (`+numberOf+`, $2, $3, $4)
			ON CONFLICT (number) DO UPDATE SET seq = excluded.seq, checksum = excluded.checksum, data = excluded.data`,
			lease.Session, int64(seq), checksum(seq, batch.Snapshot), batch.Snapshot)
	}
	if r := batch.Request; r != nil {
		w.exec(`INSERT INTO requests (number, id, digest) VALUES (`+numberOf+`, $2, $3) ON CONFLICT DO NOTHING`,
			lease.Session, []byte(r.ID), append([]byte{}, r.Digest...))
	}
	if err := cmp.Or(w.addTurns(lease.Session, batch.Turns), s.addOrder(w, batch.Order)); err != nil {
		return err
	}
	if batch.Summary != nil {
		return cmp.Or(w.setSummary(lease, batch.Summary), w.addNotices(batch.Notices))
	}
	return nil
}

func (w *write) addEvent(lease Lease, event state.Entry) error {
	data, err := event.Encode()
	if err != nil {
		return err
	}
	w.exec(`INSERT INTO events (position, epoch, checksum, data) VALUES (`+startOf+` + $2, $3, $4, $5)`,
		lease.Session, int64(event.GetSeq()), int64(lease.Epoch), checksum(event.GetSeq(), data), data)
	if updated := event.GetSessionUpdated(); updated != nil {
		w.exec(`DELETE FROM labels WHERE number = `+numberOf, lease.Session)
		w.addLabels(lease.Session, updated.GetLabels())
	}
	w.addUsage(lease.Session, event.Event)
	if record := auditRecord(event.Event); record != nil {
		record.SessionId = lease.Session
		return w.addAudit(record, int64(event.GetSeq()))
	}
	return nil
}

// checksum covers an event's place as well as its bytes.
func checksum(seq uint64, data []byte) int64 {
	return int64(crc32.Update(uint32(seq), crc32.IEEETable, data))
}

// Events returns up to limit events that follow a sequence number. It returns
// fewer to stay near 2 MiB or to stop short of damage, and none only at the end.
func (s *Store) Events(ctx context.Context, id string, after uint64, limit int) ([]state.Entry, error) {
	var events []state.Entry
	var size int
	err := s.each(ctx, `SELECT position & 4294967295, checksum, data FROM events
		WHERE position > `+startOf+` + $2 AND position < `+endOf+` ORDER BY position LIMIT $3`,
		[]any{id, int64(min(after, maxSeq)), max(limit, 1)}, func(rows *sql.Rows) error {
			var seq uint64
			var sum int64
			var data sql.RawBytes
			want, unscanned := after+uint64(len(events))+1, rows.Scan(&seq, &sum, &data)
			event, undecoded := state.DecodeEntry(data)
			intact := unscanned == nil && undecoded == nil && seq == want && sum == checksum(seq, data)
			switch size += len(data); {
			case len(events) > 0 && (!intact || size > pageBytes):
				return errEnough
			case !intact && ctx.Err() != nil:
				return ctx.Err()
			case !intact:
				return damaged(id, want)
			}
			events = append(events, event)
			return nil
		})
	if err != nil {
		return nil, err
	} else if len(events) > 0 {
		return events, nil
	}
	cut, err := s.one(ctx, `SELECT 1 FROM sessions WHERE id = $1 AND least_seq > $2
		AND NOT EXISTS (SELECT 1 FROM events WHERE position = (number << 32) + least_seq)`, []any{id, int64(min(after, maxSeq))}, new(int))
	if cut {
		return nil, damaged(id, after+1)
	}
	return nil, err
}

func damaged(id string, seq uint64) error {
	return fault.New(fault.SessionDamaged, "event %d of session %s is damaged or missing; restore the database from a backup, or delete the session", seq, id)
}

// Snapshot returns the latest snapshot. A damaged one counts as none, since the log can replace it.
func (s *Store) Snapshot(ctx context.Context, id string) (data []byte, err error) {
	var seq uint64
	var sum int64
	found, err := s.one(ctx, `SELECT seq, checksum, data FROM snapshots WHERE number = `+numberOf, []any{id}, &seq, &sum, &data)
	if !found || sum != checksum(seq, data) {
		return nil, err
	}
	return data, nil
}

// FindRequest returns the digest that a session stored with a request id.
func (s *Store) FindRequest(ctx context.Context, id, requestID string) (digest []byte, found bool, err error) {
	found, err = s.one(ctx, `SELECT digest FROM requests WHERE number = `+numberOf+` AND id = $2`, []any{id, []byte(requestID)}, &digest)
	return digest, found, err
}
