package files

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/dispatch/internal/history/index"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
)

const (
	// maxBatchBytes bounds the files that one batch holds in memory.
	maxBatchBytes = 64 << 20
	// parallelSyncs lets the file system put several files in one commit of its journal.
	parallelSyncs = 8
)

// A batch changes several files, all or none. Every new content is written and synced under
// a temporary name before any file is touched, and the old files stay until the last is in place.
type batch struct {
	members []*member
	// folders holds each open folder, and its lock, by path.
	folders map[string]*slot
	// made lists the folders that were missing.
	made []string
}

// A member is a path of a batch: the slot as it was found, and what it is to hold.
type member struct {
	target
	*slot
	isLink bool

	present bool
	next    string
	// origin is the member whose mode and attributes it gets: itself, unless it was moved here.
	origin *member

	// temp and backup are the names of its next and its old content, while those are in the folder.
	temp, backup string
	// replaced says that its name no longer leads to what was found.
	replaced bool
}

// A partialError says that a batch failed, and could not put everything back.
type partialError struct{ error }

// add returns the one member that a path has, however often and by whatever link it is named.
func (b *batch) add(t target) *member {
	if i := slices.IndexFunc(b.members, func(m *member) bool { return m.Real == t.Real }); i >= 0 {
		return b.members[i]
	}
	m := &member{target: t, slot: &slot{name: filepath.Base(t.Real)}}
	m.origin, b.members = m, append(b.members, m)
	return m
}

func (m *member) explain(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		err = cmp.Or(m.nearPath(), err)
	}
	return explain(err, m.Shown)
}

// open locks the folders in the order of their paths, so that two batches cannot wait for each other, and reads the files.
func (b *batch) open(ctx context.Context) error {
	b.folders = map[string]*slot{}
	var size int
	byFolder := func(x, y *member) int { return strings.Compare(filepath.Dir(x.Real), filepath.Dir(y.Real)) }
	for _, m := range slices.SortedFunc(slices.Values(b.members), byFolder) {
		path := filepath.Dir(m.Real)
		if b.folders[path] == nil {
			dir, err := nofollow.OpenDir(path)
			if errors.Is(err, fs.ErrNotExist) {
				continue
			} else if err != nil {
				return m.explain(err)
			}
			b.folders[path] = &slot{dir: dir, name: m.slot.name}
			if err := b.folders[path].lock(ctx); err != nil {
				return m.explain(err)
			}
		}
		m.dir = b.folders[path].dir
		err := m.load()
		// Only a path that was not followed still ends in a link.
		if m.isLink = errors.Is(err, unix.ELOOP); m.isLink {
			m.stat, err = m.dir.Stat(m.slot.name)
			m.exists = err == nil
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return m.explain(err)
		}
		if i := slices.IndexFunc(b.members, m.isSpellingOf); i >= 0 {
			return fmt.Errorf("%s and %s are one file here; use one spelling, and change a name's letter case with a command", b.members[i].Shown, m.Shown)
		}
		if m.present, m.next, size = m.exists, m.content, size+len(m.content); size > maxBatchBytes {
			return fmt.Errorf("the files together are larger than %d MiB; change fewer at once", maxBatchBytes>>20)
		}
	}
	return nil
}

// isSpellingOf reports whether a file system that ignores case has given two members the same
// file. To change both would undo one of the changes, or delete the file that is to stay.
func (m *member) isSpellingOf(other *member) bool {
	return other != m && m.exists && other.exists && m.stat.Dev == other.stat.Dev && m.stat.Ino == other.stat.Ino && appearance(strings.ToLower(m.Real)) == appearance(strings.ToLower(other.Real))
}

func (b *batch) changed() []*member {
	return slices.DeleteFunc(slices.Clone(b.members), func(m *member) bool {
		return m.present == m.exists && (!m.present || m.origin == m && m.next == m.content && !m.tooLarge)
	})
}

func (b *batch) commit(ctx context.Context) error {
	changed := b.changed()
	if len(changed) == 0 {
		return nil
	}
	var paths []string
	for _, m := range changed {
		if paths = append(paths, m.Real); m.present {
			if err := b.makeFolder(m); err != nil {
				return m.explain(err)
			}
		}
	}
	var writers errgroup.Group
	writers.SetLimit(parallelSyncs)
	for _, m := range changed {
		if m.present {
			writers.Go(func() (err error) {
				m.temp, err = m.stage(m.next, m.origin.slot)
				return explain(err, m.Shown)
			})
		}
	}
	if err := writers.Wait(); err != nil {
		return err
	}
	if err := changed[0].record(ctx, func() error { return swapAll(changed) }, paths...); err != nil {
		return err
	}
	b.made = nil
	for folder := range maps.Values(b.folders) {
		writers.Go(func() error { folder.dir.Flush(); return nil })
	}
	for _, m := range changed {
		var id objects.ID
		if m.present {
			id = objects.Sum(objects.Blob, []byte(m.next))
		}
		m.call.History.Saw(m.Real, id)
	}
	return writers.Wait()
}

func (b *batch) makeFolder(m *member) error {
	path := filepath.Dir(m.Real)
	if b.folders[path] == nil {
		for missing := path; missing != m.workspace(); missing = filepath.Dir(missing) {
			if _, err := os.Lstat(missing); !errors.Is(err, fs.ErrNotExist) {
				break
			}
			b.made = append(b.made, missing)
		}
		dir, err := m.makeDir(path)
		if err != nil {
			return err
		}
		b.folders[path] = &slot{dir: dir}
	}
	m.dir = b.folders[path].dir
	return nil
}

// swapAll puts every member's next content in place, or puts back those that it has.
func swapAll(members []*member) error {
	for _, m := range members {
		if m.slot.changed() {
			return changedMeanwhile(m.Shown)
		}
	}
	// Files go last, so that a crash leaves a moved one under both names and never under neither.
	for _, present := range []bool{true, false} {
		for _, m := range members {
			if m.present != present {
				continue
			}
			if err := m.swap(); err != nil {
				return putBack(members, explain(err, m.Shown))
			}
		}
	}
	for _, m := range members {
		m.unlink(&m.backup)
	}
	return nil
}

func (m *member) swap() error {
	dir := int(m.dir)
	if m.exists {
		// With a second name the file is never missing. Some file systems have none to give.
		backup := index.TempPrefix + rand.Text()
		if !m.present || unix.Linkat(dir, m.slot.name, dir, backup, 0) != nil {
			if err := unix.Renameat(dir, m.slot.name, dir, backup); err != nil {
				return err
			}
			m.replaced = true
		}
		m.backup = backup
	} else if m.slot.changed() { // Another member may have made it, under another spelling.
		return unix.EEXIST
	}
	if m.present {
		if err := unix.Renameat(dir, m.temp, dir, m.slot.name); err != nil {
			return err
		}
		m.temp, m.replaced = "", true
	}
	return nil
}

// putBack needs no free space: it only renames and deletes.
func putBack(members []*member, cause error) error {
	var stuck []string
	for _, m := range slices.Backward(members) {
		switch dir := int(m.dir); {
		case !m.replaced:
			m.unlink(&m.backup)
		case m.exists && unix.Renameat(dir, m.backup, dir, m.slot.name) != nil:
			stuck = append(stuck, fmt.Sprintf("%s (its old content is in %s beside it)", m.Shown, m.backup))
		case !m.exists && unix.Unlinkat(dir, m.slot.name, 0) != nil:
			stuck = append(stuck, m.Shown)
		}
	}
	if len(stuck) > 0 {
		return &partialError{fmt.Errorf("%w. These files had been changed by then and could not be put back, so tell the user: %s", cause, strings.Join(stuck, ", "))}
	}
	return cause
}

func (m *member) unlink(name *string) {
	if *name != "" {
		_ = unix.Unlinkat(int(m.dir), *name, 0)
		*name = ""
	}
}

// close removes what a batch that failed has left, and lets go of the folders.
func (b *batch) close() {
	for _, m := range b.members {
		m.unlink(&m.temp)
	}
	slices.Sort(b.made)
	for _, path := range slices.Backward(b.made) {
		if parent, err := nofollow.OpenDir(filepath.Dir(path)); err == nil {
			_ = unix.Unlinkat(int(parent), filepath.Base(path), unix.AT_REMOVEDIR)
			parent.Close()
		}
	}
	for _, folder := range b.folders {
		folder.close()
	}
}
