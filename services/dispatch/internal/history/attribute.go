package history

import (
	"slices"

	"github.com/reins/reins/services/dispatch/internal/history/index"
	"github.com/reins/reins/services/dispatch/internal/history/journal"
	"github.com/reins/reins/services/internal/pathname"
)

// A claim names paths that Reins itself has just written, for a session or for nobody.
type claim struct {
	session *Session
	paths   map[string]bool
}

// A writer is a window as it stood while some changes were made.
type writer struct {
	*Window
	// job says that its call had ended.
	job bool
}

func (h *History) writers() (writers []writer) {
	for _, w := range h.windows {
		writers = append(writers, writer{w, w.called})
	}
	return writers
}

// A share is a session's part of some changes.
type share struct {
	// known are those of a call that the model waited for.
	known, others []edit
}

// attribute writes changes into the journals of the sessions that could have made them.
func (h *History) attribute(changes []index.Change, writers []writer, claimed claim) {
	defer func() {
		for _, w := range writers {
			w.followCheck(changes, writers, claimed)
		}
	}()
	h.status.Note(changes)
	crowded := h.crowded
	if h.crowded = len(writers) > 0 && h.lock.others(calling); len(changes) == 0 {
		return
	}
	crowded = len(writers) > 0 && (crowded || h.crowded || h.lock.overtaken())
	shares := map[*Session]*share{}
	for _, c := range changes {
		var suspects []writer
		if !claimed.paths[c.Path] {
			suspects = suspectsOf(c, writers)
		} else if claimed.session != nil {
			suspects = []writer{{Window: &Window{Session: claimed.session}}}
		}
		divide(c, suspects, crowded, shares)
		for _, s := range h.attached {
			s.takeIn(c, suspects)
		}
	}
	for s, part := range shares {
		for i, edits := range [][]edit{part.others, part.known} {
			if edits, all := withoutRevealed(edits); len(edits) > 0 {
				_ = s.append(func(r *journal.Record) { r.Edits, r.Known, r.Incomplete = encode(edits), i == 1, !all })
			}
		}
	}
}

// suspectsOf returns the writers that could have made a change, the likeliest first:
// a file tool for its own folders, then commands, then jobs.
func suspectsOf(c index.Change, writers []writer) []writer {
	suspects := slices.DeleteFunc(slices.Clone(writers), func(w writer) bool { return !w.reaches(c) })
	slices.SortStableFunc(suspects, func(a, b writer) int { return a.rank() - b.rank() })
	return suspects
}

func (w writer) rank() int {
	switch {
	case w.job:
		return 2
	case w.Process:
		return 1
	}
	return 0
}

// divide lists a change for each session that may have made it. It can be undone only
// by one that is likelier than all the others.
func divide(c index.Change, suspects []writer, crowded bool, shares map[*Session]*share) {
	for i, w := range suspects {
		if slices.ContainsFunc(suspects[:i], func(other writer) bool { return other.Session == w.Session }) {
			continue
		}
		e := edit{Change: c, shared: w.Process && crowded || slices.ContainsFunc(suspects, func(other writer) bool {
			return other.Session != w.Session && other.rank() <= w.rank()
		})}
		if shares[w.Session] == nil {
			shares[w.Session] = &share{}
		}
		// A job runs for so long that a human's edit may well be among its changes.
		if part := shares[w.Session]; w.job {
			part.others = append(part.others, e)
		} else {
			part.known = append(part.known, e)
		}
	}
}

// takeIn keeps a session's fingerprint, and its need of a checkpoint, up with anybody's change.
func (s *Session) takeIn(c index.Change, suspects []writer) {
	if !s.covers(c.Path) {
		return
	}
	s.current = s.current && len(suspects) > 0 && suspects[0].Session == s
	byCheck := (c.Zone == index.Ignored || c.Zone == index.Dependencies || c.Cache) && len(suspects) > 0 &&
		slices.ContainsFunc(suspects, func(w writer) bool { return w.Check.onlyChecks() }) &&
		!slices.ContainsFunc(suspects, func(w writer) bool { return !w.Check.onlyChecks() && !w.job })
	if byCheck {
		s.drift -= c.Delta() * s.timesCounted(c.Path)
	}
}

// timesCounted says in how many of the sums of the session's fingerprint a path is.
func (s *Session) timesCounted(path string) (times uint64) {
	if pathname.Within(path, s.workspace) {
		return 1
	}
	for _, granted := range s.granted {
		if pathname.Within(path, granted) {
			times++
		}
	}
	return times
}
