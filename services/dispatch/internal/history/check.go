package history

import (
	"path/filepath"
	"slices"
	"sync"

	"github.com/reins/reins/services/dispatch/internal/history/index"
	"github.com/reins/reins/services/dispatch/internal/history/journal"
)

// A Check describes a command line that runs checks, and learns which files they ran on.
type Check struct {
	// EditsBefore and EditsAfter say that the line has other programs which may write, before
	// its first check or from there on. What a line with neither writes to ignored files stales nothing.
	EditsBefore, EditsAfter bool
	// Prepared has the names of files that the line is taken to have edited before its checks.
	Prepared []string

	// touches is the index's count as the line began.
	touches uint64

	mu          sync.Mutex
	fingerprint uint64
	tree        string
}

func (c *Check) onlyChecks() bool { return c != nil && !c.EditsBefore && !c.EditsAfter }

// RanOn names the files that the window's checks ran on. The fingerprint is 0 if they
// changed meanwhile, since the checks then ran on none that can be named.
func (w *Window) RanOn() (fingerprint uint64, tree string) {
	w.Check.mu.Lock()
	defer w.Check.mu.Unlock()
	return w.Check.fingerprint, w.Check.tree
}

func (w *Window) startCheck() {
	if w.Check != nil && w.index != nil {
		w.Check.fingerprint, w.Check.tree, w.Check.touches = w.fingerprint(), w.index.Tree().String(), w.index.Touches
	}
}

// confirmPass walks the files before a pass is said to hold for them. A script can write through a
// hard link that it makes and removes, and the kernel then reports nothing of the file's own name.
func (s *Session) confirmPass(passedOn []uint64) {
	if !s.unwalked || !slices.Contains(passedOn, s.fingerprint()) {
		return
	}
	s.unwalked = false
	changes, writers := s.changes(true), s.writers()
	s.attribute(changes, writers, ownWrites{})
	// The command's window has closed, so nobody can say whose such a change is.
	if slices.ContainsFunc(changes, func(c index.Change) bool { return c.Zone <= index.Ignored && len(suspectsOf(c, writers)) == 0 }) {
		_ = s.append(func(r *journal.Record) { r.Incomplete = true })
	}
}

// followCheck takes in the changes of one look.
func (w writer) followCheck(changes []index.Change, writers []writer, ours ownWrites) {
	c := w.Check
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.fingerprint == 0:
	// As in "git stash; make test; git stash pop", which leaves no change behind.
	case w.index == nil, c.EditsAfter && w.index.Touches != c.touches:
		c.fingerprint = 0
	case c.fingerprint == w.fingerprint():
	// As in "npm ci && npm test" or "sed -i ... a.go && go test".
	case c.EditsBefore && !c.EditsAfter && !slices.ContainsFunc(changes, func(change index.Change) bool {
		if change.Zone == index.Git || change.Delta() == 0 || !w.covers(change.Path) {
			return false
		}
		suspects := suspectsOf(change, writers)
		return ours.paths[change.Path] || len(suspects) == 0 || suspects[0] != w || !w.prepares(change)
	}):
		c.fingerprint, c.tree = w.fingerprint(), w.index.Tree().String()
	default:
		c.fingerprint = 0
	}
}

// prepares reports whether a change can be taken for one that the line made before its checks.
func (w writer) prepares(change index.Change) bool {
	if change.Zone == index.Source {
		return !w.job && slices.Contains(w.Check.Prepared, filepath.Base(change.Path))
	}
	// A job runs for so long that a human may have edited the likes of .env.
	return !w.job || change.Zone == index.Dependencies || !change.Before.Exists()
}
