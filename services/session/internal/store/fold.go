package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"

	"golang.org/x/sync/errgroup"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/session/internal/state"
)

const (
	replayPage = 1000
	// indexers is how many sessions are indexed at once, and so share a commit.
	indexers = 16
)

// Replay visits the stored events after a cursor, until visit returns false.
func (s *Store) Replay(ctx context.Context, id string, after uint64, visit func(state.Entry) bool) error {
	for {
		events, err := s.Events(ctx, id, after, replayPage)
		if err != nil || len(events) == 0 {
			return err
		}
		for _, event := range events {
			if !visit(event) {
				return nil
			}
			after = event.Seq
		}
	}
}

// Fold applies to st the stored events that follow it. It stops before the first
// for which wanted, if not nil, returns false.
func (s *Store) Fold(ctx context.Context, id string, st state.State, wanted func(state.Entry) bool) (err error) {
	defer func() {
		// An event that contradicts those before it must stop one session, and not the process.
		if recover() != nil {
			err = damaged(id, st.Seq)
		}
	}()
	var unknown error
	err = s.Replay(ctx, id, st.Seq, func(e state.Entry) bool {
		if wanted != nil && !wanted(e) {
			return false
		}
		unknown = st.Apply(e)
		return unknown == nil
	})
	if unknown != nil {
		return fault.New(fault.UpgradeNeeded, "event %d of session %s was written by a newer Reins; upgrade this one", st.Seq+1, id)
	}
	return err
}

// indexOldSessions reads the turns, outcome, title and creator of each session that was stored
// before there were tables for them. Each session is a commit, so the work goes on
// from where it was after a crash, and replicas that start together share it.
func (s *Store) indexOldSessions(ctx context.Context) error {
	var old []Lease
	err := s.each(ctx, `SELECT id, tenant FROM unindexed`, nil, func(rows *sql.Rows) error {
		old = append(old, Lease{})
		return rows.Scan(&old[len(old)-1].Session, &old[len(old)-1].Tenant)
	})
	if err != nil || len(old) == 0 {
		return err
	}
	s.opts.Log.Info("indexing the turns of stored sessions", "sessions", len(old))
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(indexers)
	for _, session := range old {
		all.Go(func() error { return s.index(ctx, session.Tenant, session.Session) })
	}
	return all.Wait()
}

func (s *Store) index(ctx context.Context, tenant, id string) error {
	var turns []*reinsv1.Turn
	var usedAt int64
	st := state.New()
	// Each turn's end is followed by another event, at the least a change of status.
	err := s.Fold(ctx, id, st, func(e state.Entry) bool {
		if e.GetActor() != "" {
			usedAt = micros(e.GetTime())
		}
		if last := st.Conversation.LastTurn; last != nil && last.LastSeq == st.Seq {
			turns = append(turns, last)
		}
		return true
	})
	w := &write{tenant: tenant}
	w.require(errOvertaken, `EXISTS (SELECT 1 FROM unindexed WHERE id = $1)`, id)
	w.exec(`DELETE FROM unindexed WHERE id = $1`, id)
	w.exec(`UPDATE sessions SET used_at = $2 WHERE id = $1 AND used_at < $2`, id, usedAt)
	// An earlier upgrade may have indexed it.
	w.exec(`DELETE FROM turns WHERE position > `+startOf+` AND position < `+endOf, id)
	w.exec(`DELETE FROM turn_names WHERE number = `+numberOf, id)
	switch {
	case err == nil:
		snapshot, unencoded := st.Snapshot()
		// Only a long session has a snapshot, and its old one is of another version.
		w.exec(`UPDATE snapshots SET seq = $2, checksum = $3, data = $4 WHERE number = `+numberOf, id, int64(st.Seq), checksum(st.Seq, snapshot), snapshot)
		err = cmp.Or(unencoded, w.storeSummary(id, st.Summary(id)))
	case fault.ReasonOf(err) == fault.SessionDamaged, fault.ReasonOf(err) == fault.UpgradeNeeded:
		// It keeps the turns before the damage, and its next use reports the rest.
		err = nil
	}
	if err = cmp.Or(err, w.addTurns(id, turns)); err == nil {
		err = s.apply(ctx, w)
	}
	if errors.Is(err, errOvertaken) {
		return nil
	}
	return err
}
