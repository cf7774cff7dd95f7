package history

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/dispatch/internal/history/index"
	"github.com/reins/reins/services/dispatch/internal/history/journal"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/internal/pathname"
)

// toRead returns the permissions that an owner needs to look into a file or folder.
func toRead(v index.Version) uint32 {
	if v.IsFolder() {
		return 0o500
	}
	return 0o400
}

// isClosed reports whether a path's permissions keep the index from seeing what it holds.
func isClosed(v index.Version) bool {
	return v.Exists() && v.Mode&toRead(v) != toRead(v) && os.Geteuid() != 0
}

// openClosed lets the owner read the paths that some records have closed, so that an undo can see and hold what is
// in them. It appends and returns one more record of the same turn, with what comes to light, or else nil.
func (s *Session) openClosed(records []*journal.Record) *journal.Record {
	var opened []string
	last := records[len(records)-1]
	r := &restorer{failures: map[string]error{}, folders: map[string]bool{}}
	for _, e := range net(made(records...)) {
		if last.Undo != nil || e.shared || !isClosed(e.After) || !s.index.At(e.Path).Same(e.After) {
			continue
		}
		r.in(e.Change, false, func(dir nofollow.Dir, name string) error {
			return unix.Fchmodat(int(dir), name, e.After.Mode&0o7777|toRead(e.After), unix.AT_SYMLINK_NOFOLLOW)
		})
		if r.failed(e.Path) == nil {
			opened = append(opened, e.Path)
		}
	}
	if len(opened) == 0 {
		return nil
	}
	changes, claimed := s.changes(true), claim{paths: map[string]bool{}}
	var edits []edit
	for _, c := range changes {
		if pathname.WithinAny(c.Path, opened) && !s.hides(c.Path) {
			edits, claimed.paths[c.Path] = append(edits, edit{Change: c}), true
		}
	}
	if s.attribute(changes, s.writers(), claimed); !slices.ContainsFunc(edits, func(e edit) bool { return slices.Contains(opened, e.Path) }) {
		return nil
	}
	_ = s.append(func(r *journal.Record) { r.TurnId, r.Seq, r.Edits = last.TurnId, last.Seq, encode(edits) }) // The next append reports a failure.
	return s.journal.State().Last
}
