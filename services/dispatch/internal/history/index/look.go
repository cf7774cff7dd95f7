package index

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/notify"
	"github.com/reins/reins/services/internal/pathname"
)

const (
	maxWorkers = 8
	// maxPathBytes bounds the depth, and with it the open descriptors.
	maxPathBytes = 4000
)

// A look brings the index up to date. It first finds what differs by name, size
// and time, and so knows how much there is before it reads any of it.
type look struct {
	*Index
	ctx    context.Context
	cancel context.CancelCauseFunc
	// adding says that only the followed roots were known before, so that nothing else has changed.
	adding   bool
	followed []string
	// known has the ids of files by their stamps.
	known   map[uint64]objects.ID
	started int64
	busy    chan struct{} // holds a token for each worker but the first
	workers sync.WaitGroup

	// mu guards these, and the index's maps and sum.
	mu sync.Mutex
	// unread has the files of one folder in each part.
	unread  [][]unread
	changes []Change
	// newLinks says that a file has got another name.
	newLinks bool
	failure  error
}

// An unread file is in the index with the Version of one that is never read.
type unread struct {
	place
	path string
	// before is never nil.
	before *entry
	// quiet says that the file is as it was, and only what the index knows of it changes.
	quiet bool
}

func (x *Index) newLook(ctx context.Context) *look {
	x.looks++
	l := &look{Index: x, started: fileClock(), busy: make(chan struct{}, min(runtime.GOMAXPROCS(0), maxWorkers)-1)}
	l.ctx, l.cancel = context.WithCancelCause(ctx)
	return l
}

// share runs work on another goroutine if a processor is free, and otherwise on this one.
func (l *look) share(work func()) {
	select {
	case l.busy <- struct{}{}:
		l.workers.Go(func() {
			work()
			<-l.busy
		})
	default:
		work()
	}
}

// root goes through a root and all beneath it.
func (l *look) root(root string) {
	above := l.passageTo(root)
	dir, err := nofollow.OpenDir(above.path)
	if err == nil {
		defer dir.Close()
	}
	l.update(above, dir, []listed{{name: filepath.Base(root)}}, false)
	l.workers.Wait()
}

// events looks at the names that the kernel has given, and at those that it cannot.
func (l *look) events(changed map[*folder]notify.Names) {
	if changed == nil {
		changed = map[*folder]notify.Names{}
	}
	for f := range l.unwatched {
		changed[f] = notify.Names{"": {}}
	}
	for at := range l.linked {
		var stat unix.Stat_t
		if e := at.folder.entry(at.name); e == nil || at.folder.gone {
			delete(l.linked, at)
		} else if unix.Lstat(at.path(), &stat) != nil || stampOf(&stat) != e.stamp {
			if changed[at.folder] == nil {
				changed[at.folder] = notify.Names{}
			}
			changed[at.folder][at.name] = struct{}{}
		}
	}
	// A folder comes before those in it, which its walk may cover.
	for _, f := range slices.SortedFunc(maps.Keys(changed), func(a, b *folder) int { return cmp.Compare(len(a.path), len(b.path)) }) {
		if !f.gone {
			l.event(f, changed[f])
			l.workers.Wait()
		}
	}
}

func (l *look) event(f *folder, names notify.Names) {
	_, whole := names[""]
	whole = whole || slices.ContainsFunc(scopeNames, func(name string) bool { _, named := names[name]; return named })
	dir, err := nofollow.OpenDir(f.path)
	if err != nil {
		return // Its parent has an event too.
	}
	defer dir.Close()
	if whole && f.listed != l.looks {
		if opened, err := dir.Folder("."); err == nil {
			l.list(f, opened, f.parent.entry(filepath.Base(f.path)).zone)
		}
		l.workers.Wait()
	}
	// These are read even if their times are as they were.
	entries := make([]listed, 0, len(names))
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if name == "" {
			continue
		}
		// Of a name that has come and gone, nothing else is ever seen.
		if path := join(f.path, name); f.entry(name) == nil && l.zoneOf(f, name, path, false) == Source && l.zoneOf(f, name, path, true) == Source {
			if _, err := dir.Stat(name); err != nil {
				l.Touches++
			}
		}
		entries = append(entries, listed{name: name, named: true})
	}
	l.update(f, dir, entries, false)
}

// A listed name is one to look at.
type listed struct {
	name string
	// regular says that a listing has shown it to be a file, and named that an event has.
	regular, named bool
}

// hasName searches names that are in order.
func hasName(names []listed, name string) bool {
	_, found := slices.BinarySearchFunc(names, name, func(e listed, name string) int { return cmp.Compare(e.name, name) })
	return found
}

// list goes through an open folder and all beneath it, and closes it.
func (l *look) list(f *folder, file *os.File, zone Zone) {
	defer file.Close()
	dir := nofollow.Dir(file.Fd())
	if f.listed, f.passage = l.looks, false; f.parent.passage || !f.parent.trusted {
		f.trusted = notify.Trusted(int(dir))
	} else {
		f.trusted = true
	}
	// Before the listing, so that nothing falls between the two. A folder of the same name may be another by now.
	before := f.watch
	if f.watch = nil; f.trusted {
		f.watch = l.set.Watch(f, int(dir))
	}
	before.Close()

	found, _ := file.ReadDir(-1)
	entries := make([]listed, len(found))
	for i, e := range found {
		entries[i] = listed{name: e.Name(), regular: e.Type().IsRegular()}
	}
	slices.SortFunc(entries, func(a, b listed) int { return cmp.Compare(a.name, b.name) })
	l.enter(f, zone, func(name string) bool { return hasName(entries, name) })
	l.noteWatch(f, f.watch == nil)
	l.update(f, dir, entries, true)
}

// update looks at some names of a folder, which are in order. With all, the folder has no others.
func (l *look) update(f *folder, dir nofollow.Dir, names []listed, all bool) {
	if l.ctx.Err() != nil {
		return
	}
	var added []entry
	var removed bool
	if all {
		for i := range f.entries {
			if old := &f.entries[i]; !hasName(names, old.name) {
				l.remove(f, old, false)
				*old, removed = entry{name: old.name}, true
			}
		}
	}
	if len(f.entries) == 0 {
		added = make([]entry, 0, len(names))
	}
	var descend []func()
	var toRead []unread
	for i, name := range names {
		old := f.entry(name.name)
		known := old != nil
		if !known {
			old = &nothing
		}
		now, file, open := l.examine(f, dir, name, old)
		if file.folder != nil {
			if toRead == nil {
				toRead = make([]unread, 0, len(names)-i)
			}
			toRead = append(toRead, file)
		}
		switch {
		case known && !now.Exists():
			*old, removed = now, true
		case known:
			*old = now
		case now.Exists():
			added = append(added, now)
		}
		if open != nil {
			descend = append(descend, open)
		}
	}
	if removed {
		f.entries = slices.DeleteFunc(f.entries, func(e entry) bool { return !e.Exists() })
	}
	if len(added) > 0 {
		sorted := len(f.entries) == 0
		if f.entries = append(f.entries, added...); !sorted {
			slices.SortFunc(f.entries, func(a, b entry) int { return cmp.Compare(a.name, b.name) })
		}
		if l.entries.Add(int64(len(added))) > int64(l.Limits.Entries) {
			l.cancel(ErrTooMany)
		}
	}
	if len(toRead) > 0 {
		l.mu.Lock()
		l.unread = append(l.unread, toRead)
		l.mu.Unlock()
	}
	for _, open := range descend {
		open()
	}
}

// nothing is the entry of a name that is not there. It is never written.
var nothing entry

// examine returns what a name holds now, and for a file that has to be read or a folder, the rest of the work.
func (l *look) examine(f *folder, dir nofollow.Dir, name listed, old *entry) (now entry, file unread, descend func()) {
	path := join(f.path, name.name)
	now = entry{name: name.name}
	// An object is named by its content, so a walk has no need to look at each of them.
	if id, loose := LooseObject(path); loose && f.zone == Git && name.regular && (!old.Exists() || old.ID == id) {
		if now.Version, now.zone, now.hashed = (Version{Mode: looseMode, ID: id}), Git, true; old.Exists() {
			return *old, file, nil
		}
		// A first walk has most of them from the files that it reads, or from an earlier process.
		if now.Held = l.isFirstSight(path) && l.Store.Has(id); now.Held {
			return now, file, nil
		}
		return now, unread{place: place{f, name.name}, path: path, before: &nothing}, nil
	}
	stat, err := dir.Stat(name.name)
	kind := nofollow.Kind(stat)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return *old, file, nil
	case err != nil, kind != unix.S_IFDIR && kind != unix.S_IFREG && kind != unix.S_IFLNK:
		l.remove(f, old, false)
		return now, file, nil
	}
	now.zone = l.zoneOf(f, name.name, path, kind == unix.S_IFDIR)
	if len(path) > maxPathBytes || now.zone == litter && (kind != unix.S_IFDIR || !l.tracks(f, path+"/")) || !old.Exists() && l.Private(path) {
		l.remove(f, old, true)
		return entry{name: name.name}, file, nil
	}
	now.stamp, now.size, now.Mode, now.settled = stampOf(&stat), stat.Size, nofollow.Mode(stat), l.settled(&stat)
	if now.IsLink() {
		now.Mode = linkMode
	}
	if old.Exists() && old.IsFolder() != now.IsFolder() {
		l.remove(f, old, false)
		l.entries.Add(1)
		old = &nothing
	}
	// What has been there unseen, and has come to be tracked, is not new.
	unseen := !old.Exists() && (f.zone == litter || isLitter(name.name)) && stat.Ctim.Nano() < l.lookedAt
	if now.IsFolder() {
		now.Held, now.folder = true, cmp.Or(old.folder, &folder{parent: f, path: path})
		l.report(f, path, old, &now, unseen || now.folder.passage)
		if now.folder.listed == l.looks {
			return now, file, nil
		}
		below, zone := now.folder, now.zone
		return now, file, func() {
			// What is known of a folder stands until it can be read again.
			if opened, err := dir.Folder(name.name); err == nil {
				l.share(func() { l.list(below, opened, zone) })
			}
		}
	}
	if old.stamp == now.stamp && old.zone == now.zone && (!old.hashed || old.settled && !name.named) {
		return *old, file, nil
	}
	if stat.Nlink > 1 && now.zone <= Ignored {
		l.noteLink(place{f, name.name}, !old.Exists())
	}
	now.ID = objects.Sum(objects.Tag, binary.BigEndian.AppendUint64(nil, now.stamp))
	if file = (unread{place: place{f, name.name}, path: path, before: old, quiet: unseen}); old.Exists() {
		file.before = new(*old)
	}
	return now, file, nil
}

func (l *look) noteLink(at place, isNew bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.linked[at], l.newLinks = true, l.newLinks || isNew
}

// noteWatch keeps the list of the folders that the kernel does not report on.
func (l *look) noteWatch(f *folder, missing bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !missing {
		delete(l.unwatched, f)
	} else if l.unwatched[f] = true; len(l.unwatched) > l.Limits.Unwatched {
		l.cancel(ErrTooMany)
	}
}

// remove takes an entry, which may be nothing, out of the index with all beneath it.
func (l *look) remove(f *folder, old *entry, quiet bool) {
	if !old.Exists() {
		return
	}
	if below := old.folder; below != nil {
		for i := range below.entries {
			l.remove(below, &below.entries[i], quiet)
		}
		below.watch.Close()
		below.gone, below.watch, below.entries = true, nil, nil
		l.noteWatch(below, false)
	}
	l.entries.Add(-1)
	l.report(f, join(f.path, old.name), old, &entry{name: old.name, zone: old.zone}, quiet)
}

func (l *look) isFirstSight(path string) bool {
	return l.adding && !pathname.WithinAny(path, l.followed)
}

// report takes in that an entry has been replaced.
func (l *look) report(f *folder, path string, before, now *entry, quiet bool) {
	if before.Version == now.Version && before.zone == now.zone {
		return
	}
	change := Change{Path: path, Before: before.Version, After: now.Version, Zone: now.zone, Cache: f.zone == litter || isLitter(now.name)}
	if change.Zone != Source {
		if change.Group = f.group; f.zone != change.Zone {
			change.Group = change.Path
		}
	}
	var delta uint64
	if change.Zone != Git {
		delta = change.Delta()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !pathname.Within(path, l.Workspace) {
		for top := range l.sums {
			if pathname.Within(path, top) {
				l.sums[top] += delta
			}
		}
	} else if l.sums[l.Workspace] += delta; quiet {
		l.Relabelled += delta
	}
	for ; f != nil; f = f.parent {
		f.checkpoint, f.source = objects.ID{}, objects.ID{}
	}
	if !quiet && !l.isFirstSight(path) && !before.Same(now.Version) {
		l.changes = append(l.changes, change)
	}
}

// Delta is what a change adds to a sum over files, such as Sum.
func (c Change) Delta() uint64 { return c.After.Digest(c.Path) - c.Before.Digest(c.Path) }

// Digest stands for a file's content and mode under a name. It is 0 for anything else.
func (v Version) Digest(name string) uint64 {
	if !v.Exists() || v.IsFolder() {
		return 0
	}
	var buffer [256]byte
	return xxhash.Sum64(append(append(binary.BigEndian.AppendUint32(buffer[:0], v.Mode), v.ID[:]...), name...))
}

// stampOf changes with every write to a file, since no program can set the change
// time back. For a folder it tells only whether it is the same one.
func stampOf(stat *unix.Stat_t) uint64 {
	parts := [...]uint64{stat.Ino, uint64(nofollow.Mode(*stat)), uint64(stat.Size), uint64(stat.Mtim.Nano()), uint64(stat.Ctim.Nano())}
	var buffer [8 * len(parts)]byte
	for i, part := range parts {
		if binary.LittleEndian.PutUint64(buffer[8*i:], part); i == 1 && nofollow.Kind(*stat) == unix.S_IFDIR {
			break
		}
	}
	return xxhash.Sum64(buffer[:])
}

// finish reads what has to be read. It returns the changes even with objects.ErrLost.
func (l *look) finish() ([]Change, error) {
	defer l.cancel(nil)
	l.readAll()
	// A new name for a file tells the kernel's watchers nothing of its other names.
	if l.newLinks && !l.adding && l.ctx.Err() == nil {
		l.looks, l.unread = l.looks+1, nil
		for _, root := range slices.DeleteFunc(slices.Clone(l.roots), func(root string) bool { return !l.isOutermost(root) }) {
			l.root(root)
		}
		l.readAll()
	}
	l.lookedAt = l.started
	return l.changes, cmp.Or(context.Cause(l.ctx), l.failure)
}
