package history

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/dispatch/internal/history/index"
	"github.com/reins/reins/services/dispatch/internal/history/journal"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/pathname"
)

// A File is one of a Snapshot's.
type File = index.File

// A Snapshot is the files that a push holds, at one moment.
type Snapshot struct {
	// Tree is as in the facts.
	Tree string
	// Files are exactly those of Tree.
	Files []File
	// Busy says that a command or a job could write while it was taken.
	Busy bool
}

// Look takes a snapshot. It trusts no event, and walks the workspace.
func (h *History) Look(ctx context.Context) (*Snapshot, error) {
	return ask(ctx, h, func() (*Snapshot, error) {
		busy, walk := h.busy(), h.index != nil
		h.readBase()
		h.attribute(h.changes(walk), h.writers(), claim{})
		// A command of another process may have come and gone during the walk.
		late := h.changes(false)
		if h.attribute(late, h.writers(), claim{}); h.index == nil {
			return nil, h.errBlind()
		}
		return &Snapshot{Tree: h.index.Tree().String(), Files: h.index.Files(), Busy: busy || h.busy() || len(late) > 0}, nil
	})
}

// A Reader reads the files of snapshots, and the objects of the workspace's repository. It must be closed.
type Reader struct {
	*objects.Reader
	workspace string
}

// Reader returns a Reader.
func (h *History) Reader(ctx context.Context) Reader {
	h.open()
	return Reader{h.store.Reader(ctx), h.workspace}
}

// CopyFile writes out a file's Size bytes, or a link's text, as they were in its snapshot. With an
// error, what was written must not be used.
func (r Reader) CopyFile(to io.Writer, f File) error {
	if f.Held {
		err := r.Copy(f.ID, func(objects.Kind, int64) io.Writer { return to })
		if errors.Is(err, objects.ErrDamaged) {
			return fault.New(fault.CheckpointUnavailable, "%q cannot be read from the workspace's history: %v", f.Path, err)
		}
		return err
	}
	if err := r.copyFromDisk(to, f); err != nil {
		return fault.New(fault.WorkspaceUnavailable, "%q cannot be read: %s", f.Path, fault.Cause(err))
	}
	return nil
}

func (r Reader) copyFromDisk(to io.Writer, f File) error {
	path := filepath.Join(r.workspace, f.Path)
	dir, err := nofollow.OpenDir(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	var content io.Reader
	if f.IsLink() {
		var target string
		target, err = dir.Readlink(filepath.Base(path))
		content = strings.NewReader(target)
	} else {
		var file *os.File
		if file, err = dir.Open(filepath.Base(path)); err == nil {
			defer file.Close()
		}
		content = file
	}
	if err != nil {
		return err
	}
	sum := objects.NewHash(objects.Blob, f.Size)
	if _, err := io.CopyN(io.MultiWriter(to, sum), content, f.Size); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if stat, _ := dir.Stat(filepath.Base(path)); f.Hashed && objects.ID(sum.Sum(nil)) != f.ID || !f.Hashed && !f.Is(&stat) {
		return objects.ErrChanged
	}
	return nil
}

// A Put is a change that a client asks for.
type Put struct {
	// Path is relative to the workspace, and does not leave it.
	Path string
	// Was is the blob that has to be there, or zero if nothing may be. With Force, any file may.
	Was   objects.ID
	Force bool
	// Mode is git's. It is 0 to delete the file.
	Mode uint32
	// Content writes out the file's content, or the link's text, whose blob is ID.
	Content func(io.Writer) error
	ID      objects.ID
}

// Write makes changes that are no session's. It returns the paths that hold neither what a Put
// starts from nor what it makes, and if there are any at the start it changes nothing.
func (h *History) Write(ctx context.Context, puts []Put) (conflicts []string, err error) {
	return ask(ctx, h, func() (conflicts []string, err error) {
		if h.look(); h.index == nil {
			return nil, h.errBlind()
		}
		changes, conflicts := h.changesFor(puts)
		if err := context.Cause(ctx); err != nil || len(conflicts) > 0 {
			return conflicts, err
		}
		content, paths := map[string]func(io.Writer) error{}, map[string]bool{}
		for _, put := range puts {
			content[filepath.Join(h.workspace, put.Path)] = put.Content
		}
		r := restorer{content: func(to io.Writer, c index.Change) error { return content[c.Path](to) }, untouched: h.untouchedOrUnknown}
		failures := r.apply(changes)
		for _, c := range changes {
			h.index.Doubt(c.Path)
			switch failure := failures[c.Path]; {
			case failure == nil, c.Before.IsFolder() && !c.After.Exists():
				paths[c.Path] = true
			case errors.Is(failure, errTouched), errors.Is(failure, os.ErrExist):
				conflicts = append(conflicts, h.shown(c.Path))
			default:
				err = fault.New(fault.WorkspaceUnavailable, "%q cannot be written: %s", h.shown(c.Path), fault.Cause(failure))
			}
		}
		h.attribute(h.changes(false), h.writers(), claim{paths: paths})
		// No journal has these changes, so after a crash only a checkpoint tells them from a job's.
		for _, w := range h.writers() {
			w.secure()
		}
		return conflicts, err
	})
}

// untouchedOrUnknown lets a client write what the index does not look at.
func (h *History) untouchedOrUnknown(dir nofollow.Dir, path string) bool {
	return h.index.Untouched(dir, path) || !h.index.At(path).Exists() && index.IsLitter(pathname.Relative(h.workspace, path))
}

// changesFor also makes the folders that the puts need, and removes those that they leave empty.
func (h *History) changesFor(puts []Put) (changes []index.Change, conflicts []string) {
	byPath := map[string]index.Change{}
	for _, put := range puts {
		path := filepath.Join(h.workspace, put.Path)
		c := index.Change{Path: path, Before: h.index.At(path), After: index.Version{Mode: put.Mode, ID: put.ID}}
		isFile := c.Before.Exists() && !c.Before.IsFolder()
		switch {
		case isFile && put.Mode != 0 && c.Before.ID == put.ID && c.Before.GitMode() == put.Mode, !isFile && put.Mode == 0:
			continue
		case !put.Force && c.Before.ID != put.Was:
			conflicts = append(conflicts, put.Path)
		case isFile && c.Before.GitMode() == put.Mode:
			c.After.Mode = c.Before.Mode
		}
		byPath[path] = c
	}
	for _, put := range puts {
		for path := filepath.Dir(filepath.Join(h.workspace, put.Path)); len(path) > len(h.workspace); path = filepath.Dir(path) {
			c, named := byPath[path]
			c.Path, c.Before = path, h.index.At(path)
			switch {
			case put.Mode == 0 && !named && c.Before.IsFolder():
			case put.Mode == 0:
				continue
			case c.Before.IsFolder():
				c.After = c.Before
			case c.Before.Exists() && !named:
				conflicts = append(conflicts, h.shown(path))
			default:
				c.After = index.Version{Mode: unix.S_IFDIR | 0o755}
			}
			byPath[path] = c
		}
	}
	for _, c := range byPath {
		// A file can take a folder's place only if all in it goes.
		if c.Before.IsFolder() && c.After.Exists() && !c.After.IsFolder() &&
			slices.ContainsFunc(h.index.Names(c.Path), func(name string) bool { _, goes := byPath[filepath.Join(c.Path, name)]; return !goes }) {
			conflicts = append(conflicts, h.shown(c.Path))
		}
		if !c.Before.IsFolder() || !c.After.IsFolder() {
			changes = append(changes, c)
		}
	}
	slices.Sort(conflicts)
	return changes, slices.Compact(conflicts)
}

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
		changes = append(changes, h.torn(h.workspace, copyDir, handled)...)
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
