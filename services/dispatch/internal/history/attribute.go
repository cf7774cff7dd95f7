package history

import (
	"slices"

	"github.com/reins/reins/services/dispatch/internal/history/index"
	"github.com/reins/reins/services/dispatch/internal/history/journal"
	"github.com/reins/reins/services/internal/pathname"
)

// ownWrites are the paths that Reins itself has just written, for a session or for nobody.
type ownWrites struct {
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
		writers = append(writers, writer{w, w.callEnded})
	}
	return writers
}

// A portion is a session's part of some changes.
type portion struct {
	// known are the edits of a call that the model waited for, and others those of jobs and of a
	// client's own commands. Only after the latter must the model read a file again before it may replace it.
	known, others []edit
}

// attribute writes changes into the journals of the sessions that could have made them.
func (h *History) attribute(changes []index.Change, writers []writer, ours ownWrites) {
	defer func() {
		for _, w := range writers {
			w.followCheck(changes, writers, ours)
		}
	}()
	h.status.Note(changes)
	otherProcess := h.otherProcess
	if h.otherProcess = len(writers) > 0 && h.lock.others(calling); len(changes) == 0 {
		return
	}
	otherProcess = len(writers) > 0 && (otherProcess || h.otherProcess || h.lock.overtaken())
	portions := map[*Session]*portion{}
	for _, c := range changes {
		var suspects []writer
		if !ours.paths[c.Path] {
			suspects = suspectsOf(c, writers)
		} else if ours.session != nil {
			suspects = []writer{{Window: &Window{Session: ours.session}}}
		}
		divide(c, suspects, otherProcess, portions)
		for _, s := range h.attached {
			s.takeIn(c, suspects)
		}
	}
	for s, part := range portions {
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
func divide(c index.Change, suspects []writer, otherProcess bool, portions map[*Session]*portion) {
	for i, w := range suspects {
		if slices.ContainsFunc(suspects[:i], func(other writer) bool { return other.Session == w.Session }) {
			continue
		}
		e := edit{Change: c, shared: w.Process && otherProcess || slices.ContainsFunc(suspects, func(other writer) bool {
			return other.Session != w.Session && other.rank() <= w.rank()
		})}
		if portions[w.Session] == nil {
			portions[w.Session] = &portion{}
		}
		// A job runs for so long that a human's edit may well be among its changes, and a client's command is one.
		if part := portions[w.Session]; w.job || w.Profile.GetForClient() {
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
	// What a check writes to ignored files, such as its build's output, must not make its own result stale.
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
