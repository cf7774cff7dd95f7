package history

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/history/index"
	"github.com/reins/reins/services/dispatch/internal/history/journal"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/tree"
	"github.com/reins/reins/services/internal/changelist"
	"github.com/reins/reins/services/internal/fault"
)

const (
	changedSince = reinsv1.KeptReason_KEPT_REASON_CHANGED_SINCE
	notHeld      = reinsv1.KeptReason_KEPT_REASON_NOT_HELD
	shared       = reinsv1.KeptReason_KEPT_REASON_SHARED
	failed       = reinsv1.KeptReason_KEPT_REASON_FAILED

	maxNamedTurns = 100
)

// Undo takes back the session's changes. It records that only at the end, so after a crash the same
// request chooses the same changes, and finds some of them taken back already.
func (s *Session) Undo(ctx context.Context, at Place, req *internalv1.UndoRequest) (*internalv1.UndoResponse, error) {
	return ask(ctx, s.History, func() (*internalv1.UndoResponse, error) {
		if s.attach(at, nil); s.index == nil {
			return nil, s.errBlind()
		}
		// The answer to an earlier try was lost, and a second undo would go one turn further back.
		all := s.journal.All()
		for _, r := range all {
			if r.Undo != nil && !req.DryRun && r.Undo.RequestId == req.RequestId && (req.RequestId != "" || r.Number > at.Cursor && r.Undo.Redo == req.Redo) {
				return &internalv1.UndoResponse{Result: s.result(r), Survey: s.survey(at.Cursor, false)}, nil
			}
		}
		chosen, err := s.choose(all, req.FromSeq, req.Redo)
		if err != nil {
			return nil, err
		}
		reader := s.store.Reader(s.ctx)
		defer reader.Close()
		p, r := s.plan(decode(chosen), reader), &restorer{content: s.stored(reader), untouched: s.index.Untouched}
		if err := r.verify(p.due()); errors.Is(err, objects.ErrDamaged) {
			return nil, errUnavailable(chosen[0], "is damaged")
		} else if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			return nil, err
		}
		if req.DryRun {
			return &internalv1.UndoResponse{Result: s.result(p.record(chosen, req))}, nil
		}
		if _, _, err := s.checkpoint(); cmp.Or(err, s.flush(s)) != nil {
			return nil, errStorage(*s.trouble.Load())
		}
		p.carryOut(r)
		done := p.record(chosen, req)
		_ = s.append(func(r *journal.Record) { r.Edits, r.Undo = done.Edits, done.Undo }) // The files have changed either way.
		return &internalv1.UndoResponse{Result: s.result(done), Survey: s.survey(at.Cursor, false)}, nil
	})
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
	start := len(standing)
	switch {
	case redo && len(undos) == 0:
		return nil, fault.New(fault.NothingToUndo, "the session has no undo to take back")
	case redo:
		standing, start = undos[:1], 0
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

// A plan says what an undo does to each path.
type plan struct {
	*Session
	// back has the changes that take the edits back, whether or not the path has come there already.
	back map[string]index.Change
	kept map[string]*reinsv1.KeptFile
}

func (s *Session) plan(edits []edit, reader *objects.Reader) *plan {
	p := &plan{s, map[string]index.Change{}, map[string]*reinsv1.KeptFile{}}
	chains := map[string][]edit{}
	for _, e := range edits {
		chains[e.Path] = append(chains[e.Path], e)
	}
	for _, chain := range chains {
		p.planPath(chain, reader)
	}
	// Half of a repository's state is worse than either whole.
	for _, c := range p.back {
		if c.Zone == index.Git && c.Path == c.Group && c.Before.IsFolder() && !c.After.Exists() && p.hasOthers(c.Path) {
			p.keep(c, changedSince)
		}
	}
	for path, c := range p.back {
		removed := p.back[c.Group].Before.Exists() && !p.back[c.Group].After.Exists()
		// Someone's branch may have come to need an object that the agent made.
		if c.Zone == index.Git && (p.kept[c.Group] != nil || isObject(c) && !c.After.Exists() && !removed) && path != c.Group {
			delete(p.back, path)
		}
	}
	maps.DeleteFunc(p.back, func(path string, c index.Change) bool { return c.Zone == index.Git && p.kept[path] != nil })
	return p
}

// planPath goes back through a path's edits for as long as each began where the one before it ended.
func (p *plan) planPath(chain []edit, reader *objects.Reader) {
	last := chain[len(chain)-1]
	back := last.Change
	back.Before = last.After
	stopped := reinsv1.KeptReason_KEPT_REASON_UNSPECIFIED
	for _, e := range slices.Backward(chain) {
		if e.shared {
			stopped = shared
		} else if !p.same(e.Path, e.After, back.After, reader) {
			stopped = changedSince
		}
		if stopped != 0 {
			break
		}
		back.After = e.Before
	}
	now := p.index.At(back.Path)
	switch {
	case back.Before.Same(back.After):
	case !restorable(back) && (back.Zone == index.Dependencies || !now.Same(back.After)):
		stopped = notHeld
	case now.Same(back.After):
		p.back[back.Path] = back
	case !p.same(back.Path, now, back.Before, reader):
		stopped = changedSince
	case now.Exists() && !now.Held:
		stopped = notHeld
	default:
		p.back[back.Path] = back
	}
	// Objects and folders that nothing needs are no news, and git may have packed the former.
	if stopped != 0 && !back.Before.IsFolder() && !(isObject(back) && !back.After.Exists()) {
		p.keep(back, stopped)
	}
}

// same also takes two git indexes for the same if they differ only in the times of files.
func (p *plan) same(path string, a, b index.Version, reader *objects.Reader) bool {
	if a.Same(b) || filepath.Base(path) != "index" || !strings.Contains(path, "/.git/") || !a.Held || !b.Held {
		return a.Same(b)
	}
	_, one, _ := reader.Read(a.ID)
	_, other, _ := reader.Read(b.ID)
	return tree.Staged(one) != 0 && tree.Staged(one) == tree.Staged(other)
}

// hasOthers reports whether a folder has a file that the plan does not cover.
func (p *plan) hasOthers(folder string) bool {
	return slices.ContainsFunc(p.index.Names(folder), func(name string) bool {
		path := filepath.Join(folder, name)
		if p.index.At(path).IsFolder() {
			return p.hasOthers(path)
		}
		return !p.back[path].Before.Exists()
	})
}

func (p *plan) keep(c index.Change, why reinsv1.KeptReason) *reinsv1.KeptFile {
	path := c.Path
	if c.Zone == index.Git {
		path = c.Group
	}
	p.kept[path] = &reinsv1.KeptFile{Path: p.shown(path), Reason: why}
	return p.kept[path]
}

// due returns the changes that have yet to be made.
func (p *plan) due() (changes []index.Change) {
	for _, c := range p.back {
		if !p.index.At(c.Path).Same(c.After) {
			changes = append(changes, c)
		}
	}
	return changes
}

func (p *plan) carryOut(r *restorer) {
	due, paths := p.due(), map[string]bool{}
	failures := r.apply(due)
	for _, c := range due {
		p.index.Doubt(c.Path)
		err := failures[c.Path]
		if paths[c.Path] = err == nil; err == nil {
			continue
		}
		switch delete(p.back, c.Path); {
		case errors.Is(err, fs.ErrExist) && !c.After.Exists(): // The folder has something else in it.
		case errors.Is(err, fs.ErrExist), errors.Is(err, errTouched), errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.ELOOP):
			p.keep(c, changedSince)
		default:
			p.keep(c, failed).Detail = reason(err)
		}
	}
	p.attribute(p.changes(false), p.writers(), claim{paths: paths})
}

// record returns the undo as the journal has it. One that has failed in part takes nothing off the list of what can be undone.
func (p *plan) record(chosen []*journal.Record, req *internalv1.UndoRequest) *journal.Record {
	undo, edits := &internalv1.JournalUndo{Redo: req.Redo, RequestId: req.RequestId}, make([]edit, 0, len(p.back))
	for _, c := range p.back {
		edits = append(edits, edit{Change: c})
	}
	for _, path := range slices.Sorted(maps.Keys(p.kept)) {
		undo.Kept = append(undo.Kept, p.kept[path])
	}
	for _, r := range chosen {
		if undo.Numbers = append(undo.Numbers, r.Number); r.Undo != nil {
			undo.TurnIds = r.Undo.TurnIds
		} else if !slices.Contains(undo.TurnIds, r.TurnId) {
			undo.TurnIds = append(undo.TurnIds, r.TurnId)
		}
	}
	if slices.ContainsFunc(undo.Kept, func(kept *reinsv1.KeptFile) bool { return kept.Reason == failed }) {
		undo.Numbers = nil
	}
	return &journal.Record{Edits: encode(edits), Undo: undo}
}

func (s *Session) result(r *journal.Record) *reinsv1.FilesRestored {
	described, _ := s.describe(net(decode([]*journal.Record{r})))
	restored, all := changelist.Cut(described.List())
	turns, kept := r.Undo.TurnIds, r.Undo.Kept
	return &reinsv1.FilesRestored{
		TurnIds: turns[max(0, len(turns)-maxNamedTurns):], Restored: restored, Kept: kept[:min(len(kept), changelist.Most)],
		Redo: r.Undo.Redo, Truncated: !all || len(kept) > changelist.Most,
	}
}
