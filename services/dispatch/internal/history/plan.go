package history

import (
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
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/pathname"
)

const (
	changedSince = reinsv1.KeptReason_KEPT_REASON_CHANGED_SINCE
	notHeld      = reinsv1.KeptReason_KEPT_REASON_NOT_HELD
	shared       = reinsv1.KeptReason_KEPT_REASON_SHARED
	failed       = reinsv1.KeptReason_KEPT_REASON_FAILED
)

// A plan says what an undo does to each path.
type plan struct {
	*Session
	reader *objects.Reader
	// begun has the paths that have changed since an undo began which did not get to its end.
	begun map[string]bool
	// latest has what the session's last edit of each path left there.
	latest map[string]index.Version
	// back has the edits that take the chosen ones back, whether or not the path has come there already.
	back map[string]edit
	kept map[string]*reinsv1.KeptFile
}

func (s *Session) plan(all, chosen []*journal.Record, reader *objects.Reader) *plan {
	p := &plan{Session: s, reader: reader, latest: map[string]index.Version{}, back: map[string]edit{}, kept: map[string]*reinsv1.KeptFile{}}
	p.resume(all)
	for _, e := range decode(all[slices.Index(all, chosen[0]):]) {
		p.latest[e.Path] = e.After
	}
	chains := map[string][]edit{}
	for _, r := range chosen {
		// A file that turned into a folder was never nothing, though it has two edits.
		for _, e := range net(made(r)) {
			chains[e.Path] = append(chains[e.Path], e)
		}
	}
	for _, chain := range chains {
		p.planPath(chain)
	}
	p.planRepositories(checkpointBefore(all, chosen[0]).GetCheckpoint())
	p.planParents()
	return p
}

// planParents adds the folders that someone has removed and that restored files need, so that a redo removes them again.
func (p *plan) planParents() {
	for _, c := range p.due() {
		for path := filepath.Dir(c.Path); c.After.Exists() && path != p.workspace && p.covers(path); path = filepath.Dir(path) {
			if _, planned := p.back[path]; planned || p.index.At(path).Exists() {
				break
			}
			folder := index.Change{Path: path, After: index.Version{Mode: syscall.S_IFDIR | 0o755, Held: true}}
			if c.Zone == index.Git && pathname.Within(path, c.Group) {
				folder.Zone, folder.Group = c.Zone, c.Group
			}
			p.back[path] = edit{Change: folder}
		}
	}
}

// resume finds what an undo had done before it crashed or failed.
func (p *plan) resume(all []*journal.Record) {
	var unfinished *journal.Record
	for _, r := range all {
		if r.Undoing && unfinished == nil {
			unfinished = r
		} else if len(r.Undo.GetNumbers()) > 0 {
			unfinished = nil
		}
	}
	if unfinished == nil {
		return
	}
	p.begun = map[string]bool{}
	if checkpoint := checkpointBefore(all, unfinished).GetCheckpoint(); len(checkpoint) == len(objects.ID{}) {
		for _, root := range append([]string{p.workspace}, p.granted...) {
			changes, _ := p.index.Since(p.reader, objects.ID(checkpoint), root) // Without it, what is halfway is left alone and named.
			for _, c := range changes {
				// A read-only folder that it had opened is closed again, unless the plan has more for it.
				if p.begun[c.Path] = true; c.Before.IsFolder() && c.Before.Mode&0o200 == 0 && isHalfway(c.After, c.Before, c.Before) {
					c.After = c.Before
					p.back[c.Path] = edit{Change: c}
				}
			}
		}
	}
}

// checkpointBefore returns the last record with a checkpoint before one of all, or nil.
func checkpointBefore(all []*journal.Record, record *journal.Record) *journal.Record {
	for _, r := range slices.Backward(all[:slices.Index(all, record)]) {
		if r.Checkpoint != nil {
			return r
		}
	}
	return nil
}

// planRepositories leaves whole each repository that cannot be restored whole: half of its state is worse than either.
func (p *plan) planRepositories(checkpoint []byte) {
	removed := map[string]bool{}
	for _, c := range p.due() {
		if _, seen := removed[c.Group]; c.Zone != index.Git || seen {
			continue
		}
		whole := p.back[c.Group]
		removed[c.Group] = whole.Before.Exists() && !whole.After.IsFolder()
		switch {
		case p.kept[c.Group] != nil:
		case removed[c.Group] && p.hasOthers(c.Group),
			!whole.After.Exists() && !p.index.At(c.Group).Exists(),
			!removed[c.Group] && p.lostObjects(c.Group, checkpoint):
			p.keep(c, changedSince)
		}
	}
	// Someone's branch may have come to need an object that the agent made.
	maps.DeleteFunc(p.back, func(_ string, e edit) bool {
		return e.Zone == index.Git && (p.kept[e.Group] != nil || isObject(e.Change) && !e.After.Exists() && !removed[e.Group])
	})
}

// lostObjects reports whether someone has removed objects since a checkpoint. The refs of that time may need them.
func (p *plan) lostObjects(repository string, checkpoint []byte) bool {
	if len(checkpoint) != len(objects.ID{}) {
		return false
	}
	changes, _ := p.index.Since(p.reader, objects.ID(checkpoint), repository) // One that has expired can tell nothing.
	return slices.ContainsFunc(changes, func(c index.Change) bool {
		c.Zone = index.Git
		return isObject(c) && !c.After.Exists() && !p.back[c.Path].After.Exists()
	})
}

// planPath decides on a path, given the edits of it that are to be taken back.
func (p *plan) planPath(chain []edit) {
	back := edit{Change: chain[len(chain)-1].Change}
	now, left := p.index.At(back.Path), back.After
	target, stopped := p.rewind(chain, left)
	if left.Same(target) && stopped == 0 {
		return
	}
	// It may hold one of the session's earlier versions, as after a redo that left it alone.
	if !now.Same(target) && !p.same(back.Path, now, left) && (!p.begun[back.Path] || !isHalfway(now, left, target)) {
		left = now
		target, stopped = p.rewind(chain, now)
	}
	switch back.Before, back.After = left, target; {
	case left.Same(target):
	case now.Same(target) && (back.Zone != index.Dependencies || restorable(back.Change)):
		if back.found = !p.begun[back.Path]; !p.latest[back.Path].Same(target) {
			p.back[back.Path] = back
		}
	case !restorable(back.Change), now.Exists() && !now.Held:
		stopped = notHeld
	default:
		p.back[back.Path] = back
	}
	// Objects and folders that nothing needs are no news, and git may have packed the former.
	if first := chain[0]; stopped != 0 && (first.Before.Exists() || !now.IsFolder() && !isObject(first.Change)) {
		p.keep(back.Change, stopped)
	}
}

// rewind goes back from a version through a path's edits, and says why if it did not get through them all.
func (p *plan) rewind(chain []edit, v index.Version) (index.Version, reinsv1.KeptReason) {
	for _, e := range slices.Backward(chain) {
		switch {
		case p.same(e.Path, e.Before, v):
		case e.shared:
			return v, shared
		case p.same(e.Path, e.After, v):
			v = e.Before
		default:
			return v, changedSince
		}
	}
	return v, reinsv1.KeptReason_KEPT_REASON_UNSPECIFIED
}

// same also takes two git indexes for the same if they differ only in the times of files.
func (p *plan) same(path string, a, b index.Version) bool {
	if a.Same(b) || filepath.Base(path) != "index" || !strings.Contains(path, "/.git/") || !a.Held || !b.Held {
		return a.Same(b)
	}
	_, one, _ := p.reader.Read(a.ID)
	_, other, _ := p.reader.Read(b.ID)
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
	for _, e := range p.back {
		if e.Before = p.index.At(e.Path); !e.Before.Same(e.After) {
			changes = append(changes, e.Change)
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
			p.keep(c, failed).Detail = fault.Cause(err)
		}
	}
	p.attribute(p.changes(false), p.writers(), ownWrites{paths: paths})
}

// record returns the undo as the journal has it. One that has failed in part takes nothing off the list of what can be undone.
func (p *plan) record(chosen []*journal.Record, req *internalv1.UndoRequest) *journal.Record {
	undo := &internalv1.JournalUndo{Redo: req.Redo, RequestId: req.RequestId}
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
	return &journal.Record{Edits: encode(slices.Collect(maps.Values(p.back))), Undo: undo}
}
