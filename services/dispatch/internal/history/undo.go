package history

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/history/index"
	"github.com/reins/reins/services/dispatch/internal/history/journal"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/internal/changelist"
	"github.com/reins/reins/services/internal/fault"
)

const maxNamedTurns = 100

// Undo takes back the session's changes. It records that only at the end, so after a crash the same
// request chooses the same changes, and finds some of them taken back already.
func (s *Session) Undo(ctx context.Context, at Place, req *internalv1.UndoRequest) (*internalv1.UndoResponse, error) {
	return ask(ctx, s.History, func() (*internalv1.UndoResponse, error) {
		if s.attach(at, nil); s.index == nil {
			return nil, s.errBlind()
		}
		all := s.journal.All()
		chosen, err := s.choose(all, req.FromSeq, req.Redo)
		done := unanswered(all, at.Cursor, req, err == nil)
		if done == nil && err == nil {
			done, err = s.takeBack(ctx, all, chosen, req)
		}
		if done == nil {
			return nil, err
		} else if req.DryRun {
			return &internalv1.UndoResponse{Result: s.result(done)}, nil
		}
		return &internalv1.UndoResponse{Result: s.result(done), Survey: s.survey(at.Cursor, false)}, nil
	})
}

// unanswered returns the undo that an earlier try of a request has done, if its answer was lost. A human
// who repeats a command sends a new id, and a second undo would go one turn further back than they meant.
func unanswered(all []*journal.Record, cursor uint64, req *internalv1.UndoRequest, hasWork bool) *journal.Record {
	for _, r := range slices.Backward(all) {
		if r.Undo == nil {
			continue
		}
		sameID := req.RequestId != "" && r.Undo.RequestId == req.RequestId
		if sameID || r.Number > cursor && r.Undo.Redo == req.Redo && len(r.Undo.Numbers) > 0 && (req.FromSeq == 0 || !hasWork) {
			return r
		}
	}
	return nil
}

// takeBack returns the undo's record, which in a dry run it does not append.
func (s *Session) takeBack(ctx context.Context, all, chosen []*journal.Record, req *internalv1.UndoRequest) (*journal.Record, error) {
	reader := s.store.Reader(s.ctx)
	defer reader.Close()
	r := &restorer{content: s.stored(reader), untouched: s.index.Untouched}
	prepare := func() (*plan, error) {
		if s.index == nil {
			return nil, s.errBlind()
		}
		p := s.plan(all, chosen, reader)
		if !s.at(s.workspace).Exists() && !p.back[s.workspace].After.Exists() {
			return nil, fault.New(fault.WorkspaceUnavailable, "the workspace %s has been moved or removed, so nothing was done; put it back, and undo again", s.workspace)
		}
		if err := r.verify(p.due()); !errors.Is(err, objects.ErrDamaged) {
			return p, cmp.Or(err, context.Cause(ctx))
		}
		return nil, errUnavailable(chosen[0], "is damaged")
	}
	p, err := prepare()
	if err != nil {
		return nil, err
	} else if req.DryRun {
		return p.record(chosen, req), nil
	}
	s.lock.sign()
	if opened := s.openClosed(all, chosen); opened != nil || s.index == nil {
		all, chosen = slices.Concat(all, opened), slices.Concat(chosen, opened)
		if p, err = prepare(); err != nil {
			return nil, err
		}
	}
	if _, _, err := s.checkpoint(); err != nil {
		return nil, errStorage(err)
	}
	// After a crash, this record tells the next undo that what differs from the checkpoint may be this one's work.
	if err := cmp.Or(s.append(func(r *journal.Record) { r.Undoing = true }), s.flush(s)); err != nil {
		return nil, errStorage(err)
	}
	p.carryOut(r)
	done := p.record(chosen, req)
	_ = s.append(func(r *journal.Record) { r.Edits, r.Undo = done.Edits, done.Undo }) // The files have changed either way.
	return done, nil
}

// choose returns the records to take back.
func (s *Session) choose(all []*journal.Record, fromSeq uint64, redo bool) (chosen []*journal.Record, err error) {
	// standing has the turns' records that have not been taken back, and undos those that have not.
	var standing, undos []*journal.Record
	var gap *journal.Record
	takenBack := map[uint64]bool{}
	for _, r := range slices.Backward(all) {
		switch {
		case r.AfterGap && gap == nil:
			gap = r
		case takenBack[r.Number]:
		case r.Undo != nil:
			for _, number := range r.Undo.Numbers {
				takenBack[number] = true
			}
			if !r.Undo.Redo {
				undos = append(undos, r)
			}
		case len(r.Edits) > 0:
			standing = append(standing, r)
		}
	}
	slices.Reverse(standing)
	var start int
	switch {
	case redo && len(undos) == 0:
		return nil, fault.New(fault.NothingToUndo, "the session has no undo to take back")
	case redo:
		standing = undos[:1]
	case fromSeq > 0:
		start, _ = slices.BinarySearchFunc(standing, fromSeq, func(r *journal.Record, seq uint64) int { return cmp.Compare(r.Seq, seq) })
	default:
		standing, start = s.lastTurn(standing)
	}
	if chosen = standing[start:]; gap != nil && (fromSeq > 0 && gap.Seq >= fromSeq || fromSeq == 0 && (len(chosen) == 0 || gap.Time > chosen[0].Time)) {
		return nil, errUnavailable(nil, "is missing")
	} else if len(chosen) == 0 {
		return nil, fault.New(fault.NothingToUndo, "there is nothing to undo: the session changed no file then, or that has been taken back")
	}
	return chosen, s.checkAge(chosen[0])
}

// lastTurn drops the turns at the end that changed nothing worth a mention, and says where the last of the others starts.
func (s *Session) lastTurn(records []*journal.Record) (_ []*journal.Record, start int) {
	for len(records) > 0 {
		last := records[len(records)-1].TurnId
		start = slices.IndexFunc(records, func(r *journal.Record) bool { return r.TurnId == last })
		if edits := net(decode(records[start:])); slices.ContainsFunc(edits, func(e edit) bool { return e.Zone != index.Git }) {
			return records, start
		} else if described, _ := s.describe(edits); len(described) > 0 {
			return records, start
		}
		records = records[:start]
	}
	return nil, 0
}

func (s *Session) checkAge(r *journal.Record) error {
	if r.Time < s.horizon().UnixNano() {
		return errUnavailable(r, "has expired; see history.max_age and history.max_bytes")
	}
	return nil
}

func errUnavailable(r *journal.Record, what string) error {
	if r == nil {
		return fault.New(fault.CheckpointUnavailable, "the history of the session's earlier turns %s, so nothing was done", what)
	}
	return fault.New(fault.CheckpointUnavailable, "the checkpoint of turn %s %s. Nothing was done", r.TurnId, what).With("turn_id", r.TurnId)
}

func (s *Session) result(r *journal.Record) *reinsv1.FilesRestored {
	described, _ := s.describe(net(made(r)))
	restored, all := changelist.Cut(described.List())
	turns, kept := r.Undo.TurnIds, r.Undo.Kept
	return &reinsv1.FilesRestored{
		TurnIds: turns[max(0, len(turns)-maxNamedTurns):], Restored: restored, Kept: kept[:min(len(kept), changelist.Most)],
		Redo: r.Undo.Redo, Truncated: !all || len(kept) > changelist.Most,
	}
}
