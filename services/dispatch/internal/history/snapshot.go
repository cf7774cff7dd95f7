package history

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/reins/reins/services/dispatch/internal/history/index"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/internal/fault"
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
		h.attribute(h.changes(walk), h.writers(), ownWrites{})
		// A command of another process may have come and gone during the walk.
		late := h.changes(false)
		if h.attribute(late, h.writers(), ownWrites{}); h.index == nil {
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
