package history

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/dispatch/internal/history/index"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/pathname"
)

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
		h.attribute(h.changes(false), h.writers(), ownWrites{paths: paths})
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
