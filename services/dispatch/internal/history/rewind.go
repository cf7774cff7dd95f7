package history

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/reins/reins/services/dispatch/internal/history/index"
	"github.com/reins/reins/services/dispatch/internal/history/journal"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
)

// Rewind turns a fresh copy of the workspace into the files as they were when the session stood at a place.
// What the history does not hold, such as installed dependencies, stays as it is in the copy. It returns
// the time of those files, or none if they are the present ones.
func (s *Session) Rewind(ctx context.Context, at Place, copyDir string) (time.Time, error) {
	h := s.History
	return ask(ctx, h, func() (none time.Time, _ error) {
		if s.attach(Place{Cursor: at.Cursor, CursorSeq: at.CursorSeq}, nil); h.index == nil {
			return none, h.errBlind()
		}
		record, err := s.checkpointAt(at)
		if record == nil || err != nil {
			return none, err
		}
		id, unavailable := objects.ID(record.Checkpoint), errUnavailable(record, "is damaged")
		reader := h.store.Reader(ctx)
		defer reader.Close()
		since, err := h.index.Since(reader, id, h.workspace)
		var changes []index.Change
		handled := map[string]bool{}
		for _, c := range since {
			if handled[c.Path] = true; c.Zone != index.Dependencies && (c.Before.Held || !c.Before.Exists()) {
				changes = append(changes, index.Change{Path: copyDir + c.Path[len(h.workspace):], Before: c.After, After: c.Before, Zone: c.Zone})
			}
		}
		changes = append(changes, h.repairsForCopy(h.workspace, copyDir, handled)...)
		r := restorer{content: h.stored(reader), untouched: func(nofollow.Dir, string) bool { return true }}
		for _, failure := range r.apply(changes) {
			if err == nil && !errors.Is(failure, os.ErrExist) && !errors.Is(failure, os.ErrNotExist) {
				err = failure
			}
		}
		if errors.Is(err, objects.ErrDamaged) {
			return none, unavailable
		}
		return time.Unix(0, record.Time), errStorage(err)
	})
}

// checkpointAt returns the last checkpoint up to an event or, since nothing is written without one, the
// first after it. It returns nil if the session has written nothing.
func (s *Session) checkpointAt(at Place) (found *journal.Record, err error) {
	for _, r := range s.journal.All() {
		switch {
		case r.AfterGap && r.Seq > at.Seq:
			return nil, errUnavailable(nil, "is missing")
		case len(r.Checkpoint) == len(objects.ID{}) && (r.Seq <= at.Seq || found == nil):
			found = r
		case len(r.Edits) > 0 && r.Number <= at.Cursor: // A turn that a crash ended has no checkpoint after its changes.
			found = nil
		}
	}
	if found == nil {
		return nil, nil
	}
	return found, s.checkAge(found)
}

// repairsForCopy returns the changes that give a folder of a fresh copy what the index has. A command may have
// changed a file while it was copied and then changed it back, as "git stash" and "git stash pop" do,
// and no comparison with a checkpoint would show that. It removes such a command's passing files itself.
func (h *History) repairsForCopy(folder, copied string, handled map[string]bool) (changes []index.Change) {
	entries, _ := os.ReadDir(copied)
	for _, entry := range entries {
		path, twin := filepath.Join(folder, entry.Name()), filepath.Join(copied, entry.Name())
		want := h.index.At(path)
		// What the index does not look at, such as a cache, stays if the workspace has it too.
		if _, err := os.Lstat(path); want.Exists() && want.IsFolder() != entry.IsDir() || !want.Exists() && err != nil {
			_ = nofollow.RemoveAll(twin)
		}
	}
	for _, name := range h.index.Names(folder) {
		path, twin := filepath.Join(folder, name), filepath.Join(copied, name)
		want := h.index.At(path)
		has, err := os.Lstat(twin)
		if !handled[path] && (want.IsFolder() && err != nil || want.Held && !want.IsFolder() && (err != nil || !isCopyOf(has, path))) {
			changes = append(changes, index.Change{Path: twin, After: want})
		}
		if want.IsFolder() {
			changes = append(changes, h.repairsForCopy(path, twin, handled)...)
		}
	}
	return changes
}

// isCopyOf relies on a copy having its source's time.
func isCopyOf(copied fs.FileInfo, path string) bool {
	source, err := os.Lstat(path)
	return err == nil && source.Mode() == copied.Mode() && source.Size() == copied.Size() && source.ModTime().Equal(copied.ModTime())
}
