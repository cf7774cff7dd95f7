package history

import (
	"os"
	"path/filepath"
	"slices"
	"time"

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

// withoutRevealed drops what seems to have been created in a folder that was closed before, since it may have been there all along.
func withoutRevealed(edits []edit) (seen []edit, all bool) {
	var opened []string
	all = true
	for _, e := range edits {
		if e.Before.IsFolder() && isClosed(e.Before) {
			opened = append(opened, e.Path)
		} else if e.After.IsFolder() && isClosed(e.After) {
			all = false
		}
	}
	if len(opened) == 0 {
		return edits, all
	}
	return slices.DeleteFunc(edits, func(e edit) bool { return !e.Before.Exists() && pathname.WithinAny(e.Path, opened) }), false
}

// openClosed lets the owner read the paths that the chosen records have closed, so that an undo can see and hold
// what is in them. For each record that closed some, it appends and returns one more with what comes to light.
func (s *Session) openClosed(all, chosen []*journal.Record) (added []*journal.Record) {
	for _, r := range chosen {
		closed := slices.DeleteFunc(made(r), func(e edit) bool {
			return r.Undo != nil || e.shared || isClosed(e.Before) || !isClosed(e.After) || !s.at(e.Path).Same(e.After)
		})
		if len(closed) == 0 {
			continue
		}
		if edits := s.reveal(closed, checkpointBefore(all, r), time.Unix(0, r.Time)); len(edits) > 0 {
			_ = s.append(func(next *journal.Record) { next.TurnId, next.Edits = r.TurnId, encode(edits) }) // The next append reports a failure.
			added = append(added, s.journal.State().Last)
		}
	}
	return added
}

// reveal opens some paths and all that was closed with them, and returns how they differ from what the journal has.
// The index may never have seen into them, so they are compared with the checkpoint from before they were closed.
func (s *Session) reveal(closed []edit, checkpoint *journal.Record, closedAt time.Time) (edits []edit) {
	var tops []string
	for _, e := range closed {
		tops = append(tops, e.Path)
	}
	tried := map[string]bool{}
	for len(closed) > 0 {
		if _, err := s.sinceCheckpoint(checkpoint); err != nil {
			return nil
		}
		for _, e := range closed {
			tried[e.Path] = true
			if dir, err := nofollow.OpenDir(filepath.Dir(e.Path)); err == nil {
				_ = unix.Fchmodat(int(dir), filepath.Base(e.Path), e.After.Mode&0o7777|toRead(e.After), unix.AT_SYMLINK_NOFOLLOW) // Else the undo names it.
				dir.Close()
			}
		}
		s.attribute(s.changes(true), s.writers(), ownWrites{})
		changes, _ := s.sinceCheckpoint(checkpoint)
		edits, closed = nil, nil
		for _, c := range changes {
			info, err := os.Lstat(c.Path)
			if writtenSince := err == nil && !info.IsDir() && info.ModTime().After(closedAt); writtenSince || !pathname.WithinAny(c.Path, tops) || s.hides(c.Path) {
				continue
			}
			if edits = append(edits, edit{Change: c}); isClosed(c.After) && !isClosed(c.Before) && !tried[c.Path] {
				closed = append(closed, edit{Change: c})
			}
		}
	}
	// The tops were open at the checkpoint, which so has all that was in them.
	own := slices.DeleteFunc(slices.Clone(edits), func(e edit) bool { return !slices.Contains(tops, e.Path) })
	edits, _ = withoutRevealed(slices.DeleteFunc(edits, func(e edit) bool { return slices.Contains(tops, e.Path) }))
	return append(edits, own...)
}
