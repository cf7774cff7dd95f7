package store

import (
	"context"
	"database/sql"
	"errors"
)

// remainsBytes is about how much of a deleted session one commit removes. SQLite writes zeros over
// all that it frees, so a large session at once would hold up every turn, and need its size in free space.
const remainsBytes = 512 << 10

// remains are the events, parts and quoted words of a deleted session. No new session gets its number while it has any.
type remains struct {
	tenant, session string
	number          int64
}

func (s *Store) listRemains(ctx context.Context) (all []remains, err error) {
	err = s.each(ctx, `SELECT tenant, session, number FROM remains`, nil, func(rows *sql.Rows) error {
		var r remains
		err := rows.Scan(&r.tenant, &r.session, &r.number)
		all = append(all, r)
		return err
	})
	return all, err
}

// dropRemains removes those of every deleted session. Any number of replicas may do so at once.
func (s *Store) dropRemains(ctx context.Context) error {
	all, err := s.listRemains(ctx)
	for _, r := range all {
		if err == nil {
			err = s.unquoteAudit(ctx, r)
		}
		for done := false; !done && err == nil; {
			done, err = s.dropSome(ctx, r)
		}
	}
	return err
}

func (s *Store) dropSome(ctx context.Context, r remains) (done bool, err error) {
	w := &write{tenant: r.tenant}
	w.require(errOvertaken, `EXISTS (SELECT 1 FROM remains WHERE number = $1 AND tenant = $2)`, r.number, r.tenant)
	var size, length int64
	start, last := r.number<<32, r.number<<32
	enough := func() error {
		if size += length; size > remainsBytes {
			return errEnough
		}
		return nil
	}
	err = s.each(ctx, `SELECT position, length(data) FROM events WHERE position > $1 AND position < $1 + 4294967296 ORDER BY position LIMIT 10000`,
		[]any{start}, func(rows *sql.Rows) error {
			// Each row costs something, however short.
			size += remainsBytes / 5000
			return errors.Join(rows.Scan(&last, &length), enough())
		})
	w.exec(`DELETE FROM events WHERE position > $1 AND position <= $2`, start, last)
	if err == nil && size <= remainsBytes {
		err = s.each(ctx, `SELECT hash, coalesce(length(data), 0) FROM part_uses LEFT JOIN parts USING (tenant, hash) WHERE number = $1`,
			[]any{r.number}, func(rows *sql.Rows) error {
				var hash string
				err := rows.Scan(&hash, &length)
				w.dropPart(r.number, hash)
				return errors.Join(err, enough())
			})
	}
	if err != nil {
		return false, err
	}
	if done = size <= remainsBytes; done {
		w.exec(`DELETE FROM remains WHERE number = $1`, r.number)
		s.db.oweErasure(w)
	}
	if err := s.apply(ctx, w); errors.Is(err, errOvertaken) {
		return true, nil
	} else if err != nil || done {
		return done, err
	}
	return false, s.db.makeRoom()
}
