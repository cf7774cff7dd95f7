// Package index knows the files of a workspace as they are, and what has changed.
//
// It walks the files once. After that the kernel says which names to look at
// again, so the cost follows the changes. The content of each file goes into a
// store of git objects as it is first seen.
package index

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/notify"
	"github.com/reins/reins/services/dispatch/internal/tree"
	"github.com/reins/reins/services/internal/pathname"
)

// ErrTooMany says that the index has passed one of its limits, and is of no further use.
var ErrTooMany = errors.New("there are too many files")

// A Version is what a path holds. The zero value is nothing.
type Version struct {
	// Mode has the type and the permissions.
	Mode uint32
	// ID is that of the file's blob or, if it was not read, a digest of its size and times.
	// A folder has none.
	ID objects.ID
	// Held says that the store can bring it back.
	Held bool
}

// Exists reports whether there is anything.
func (v Version) Exists() bool { return v.Mode != 0 }

// IsFolder reports whether it is a folder.
func (v Version) IsFolder() bool { return v.Mode&unix.S_IFMT == unix.S_IFDIR }

// IsLink reports whether it is a symbolic link.
func (v Version) IsLink() bool { return v.Mode&unix.S_IFMT == unix.S_IFLNK }

// Same reports whether the two have the same content and mode.
func (v Version) Same(other Version) bool { return v.Mode == other.Mode && v.ID == other.ID }

// A Change is a path that differs from how the index last knew it.
type Change struct {
	// Path is absolute.
	Path          string
	Before, After Version
	Zone          Zone
	// Group is the folder at which the path's zone begins, if it is not Source.
	Group string
	// Cache marks a tracked file in one of the caches that tools keep.
	Cache bool
}

// Limits bound an index.
type Limits struct {
	// Entries counts files and folders, and Unwatched the folders that must be listed at each look.
	Entries, Unwatched int
	// FileBytes is the largest file that is read, and IgnoredBytes the largest that git ignores.
	FileBytes, IgnoredBytes int64
	// Bytes is the most that one look stores.
	Bytes int64
}

// Options say what an index looks at.
type Options struct {
	// Workspace is a resolved path.
	Workspace string
	Store     *objects.Store
	// StatsFile keeps the ids of unchanged files from one process to the next.
	StatsFile string
	// Private leaves out a file, or a folder with all that is in it.
	Private func(path string) bool
	// Alone says that a repository around the workspace has nothing to do with it.
	Alone bool
	// Base names, in order, files that count as tracked if the workspace has no git index.
	Base func() []string
}

// An Index is not safe for concurrent use.
type Index struct {
	Options
	// Limits and MayHold can be changed between looks. MayHold says whether a file's
	// content may be stored; its id is known either way.
	Limits  Limits
	MayHold func(path string) bool

	// outside is what the copy of a folder has kept of that folder's surroundings.
	outside        tree.Outside
	trackedOutside func() []string
	// top stands for "/". The folders from there to each root are passages.
	top   *folder
	roots []string
	set   notify.Set[*folder]
	// submodules are read again only when what they come from has changed.
	submodules submodules
	// unwatched folders are listed at each look.
	unwatched map[*folder]bool
	// linked files have other names, through which they can be written without an event.
	linked map[place]bool
	// withheld files were hashed and not stored.
	withheld     map[place]bool
	repositories map[string]*repository // by top
	finding      sync.Mutex             // guards repositories during a look
	staged       map[string]uint64      // by the path of a git index
	entries      atomic.Int64
	looks        uint64
	lookedAt     int64             // by the clock that stamps files
	unsaved      int               // reads since the stats were saved
	sums         map[string]uint64 // by the path that they cover
	// Touches grows whenever a source file is written, made or removed, even if it is then as it was.
	Touches uint64
	// Relabelled is the part of Sum that has come from no change, as when git begins to track a cache.
	Relabelled uint64
	// Unheld counts the bytes of source files that were not stored for want of room.
	Unheld int64
}

// A folder is one that the index knows.
type folder struct {
	parent *folder
	path   string
	// entries are in the order of their names.
	entries []entry
	// passage marks a folder on the way to a root, of which nothing else is known.
	passage bool
	gone    bool
	trusted bool
	watch   *notify.Watch
	// listed is the look that last went through the folder and all beneath it.
	listed uint64
	scope
	// checkpoint and source are the folder's trees, or zero since a change.
	checkpoint, source objects.ID
}

type entry struct {
	name   string
	folder *folder
	// stamp is a digest of the file's inode, size and times.
	stamp uint64
	size  int64
	Version
	zone Zone
	// hashed says that ID is a blob's.
	hashed bool
	// settled says that a further write would have changed the stamp.
	settled bool
}

// A place is a name in a folder.
type place struct {
	folder *folder
	name   string
}

func (p place) path() string { return join(p.folder.path, p.name) }

func join(dir, name string) string { return strings.TrimSuffix(dir, "/") + "/" + name }

// entry returns nil if there is none. The pointer is good until the folder's entries change.
func (f *folder) entry(name string) *entry {
	if i, found := f.search(name); found {
		return &f.entries[i]
	}
	return nil
}

func (f *folder) search(name string) (int, bool) {
	return sort.Find(len(f.entries), func(i int) int { return strings.Compare(name, f.entries[i].name) })
}

// New walks a workspace. With objects.ErrLost there is an index all the same.
func New(ctx context.Context, opts Options, limits Limits, mayHold func(string) bool) (*Index, error) {
	x := &Index{
		Options: opts, Limits: limits, MayHold: mayHold, top: &folder{path: "/", passage: true},
		unwatched: map[*folder]bool{}, linked: map[place]bool{}, withheld: map[place]bool{},
		repositories: map[string]*repository{}, staged: map[string]uint64{}, sums: map[string]uint64{opts.Workspace: 0},
	}
	if opts.Alone {
		var err error
		if x.outside, err = tree.LoadOutside(opts.Workspace); err != nil {
			return nil, fmt.Errorf("the ignore rules of the folder that it was copied from cannot be read: %w", err)
		}
	}
	x.trackedOutside = sync.OnceValue(x.outside.TrackedNames)
	_, err := x.Add(ctx, opts.Workspace)
	if err != nil && !errors.Is(err, objects.ErrLost) {
		x.Close()
		return nil, err
	}
	x.saveStats()
	return x, err
}

// Covers reports whether the index looks at a path.
func (x *Index) Covers(path string) bool { return pathname.WithinAny(path, x.roots) }

// Add takes in another folder or file. It returns what has changed among the files that
// were known already. After an error the index must be closed.
func (x *Index) Add(ctx context.Context, root string) ([]Change, error) {
	if root == "/" {
		return nil, ErrTooMany
	}
	l := x.newLook(ctx)
	l.adding, l.followed, l.known = true, x.roots, x.loadStats()
	x.roots = append(slices.Clip(x.roots), root)
	l.root(root)
	return l.finish()
}

// passageTo returns the folder above a root.
func (x *Index) passageTo(root string) *folder {
	f := x.top
	for name := range strings.FieldsFuncSeq(filepath.Dir(root), func(r rune) bool { return r == '/' }) {
		i, found := f.search(name)
		if !found {
			below := &folder{parent: f, path: join(f.path, name), passage: true}
			f.entries = slices.Insert(f.entries, i, entry{name: name, folder: below, Version: Version{Mode: unix.S_IFDIR | 0o755, Held: true}})
		}
		f = f.entries[i].folder
	}
	return f
}

// find returns the deepest known folder on the way to a path, and the name in it that leads on.
func (x *Index) find(path string) place {
	f := x.top
	for rest := path[1:]; ; {
		name, below, more := strings.Cut(rest, "/")
		e := f.entry(name)
		if !more || e == nil || e.folder == nil {
			return place{f, name}
		}
		f, rest = e.folder, below
	}
}

func (x *Index) entryAt(path string) *entry {
	if at := x.find(path); at.path() == path {
		return at.folder.entry(at.name)
	}
	return nil
}

// At returns what a path held at the last look.
func (x *Index) At(path string) Version {
	if e := x.entryAt(path); e != nil {
		return e.Version
	}
	return Version{}
}

// Doubt has the next look read a path again, whatever the kernel has said.
func (x *Index) Doubt(path string) {
	if at := x.find(path); !at.folder.passage {
		x.set.Mark(at.folder, at.name)
	}
}

// Look brings the index up to date, and returns what has changed. With walk it
// trusts no event. After an error the index must be closed.
func (x *Index) Look(ctx context.Context, walk bool) ([]Change, error) {
	l := x.newLook(ctx)
	x.checkRepositories()
	changed, lost := x.set.Take()
	for _, root := range x.roots {
		if x.isOutermost(root) && (walk || lost || x.replaced(root)) {
			l.root(root)
		}
	}
	l.events(changed)
	return l.finish()
}

func (x *Index) isOutermost(root string) bool {
	return !slices.ContainsFunc(x.roots, func(other string) bool { return other != root && pathname.Within(root, other) })
}

// replaced looks at a root itself, since nothing watches the folder above it.
func (x *Index) replaced(root string) bool {
	var stat unix.Stat_t
	e := x.entryAt(root)
	if unix.Lstat(root, &stat) != nil {
		return e != nil
	}
	return e == nil || e.stamp != stampOf(&stat)
}

// Hold stores the files that were only hashed and may now be held, and those that
// the store has lost.
func (x *Index) Hold(afterLoss bool) {
	if afterLoss {
		x.top.walk(func(f *folder, e *entry) {
			if f.checkpoint = (objects.ID{}); e.folder == nil && e.hashed && !x.Store.Has(e.ID) {
				e.Held, x.withheld[place{f, e.name}] = false, true
			}
		})
	}
	for at := range x.withheld {
		if e := at.folder.entry(at.name); at.folder.gone || e == nil || e.Held {
			delete(x.withheld, at)
		} else if x.MayHold(at.path()) {
			x.set.Mark(at.folder, at.name)
		}
	}
}

// Sum changes with every submodule and file of the workspace except those of git itself. It is
// the same in any process.
func (x *Index) Sum() uint64 { return x.sums[x.Workspace] + x.submoduleSum() }

// SumBeside is Sum for the files at or beneath another path, less those of the workspace.
func (x *Index) SumBeside(path string) uint64 {
	if _, known := x.sums[path]; !known {
		var sum uint64
		add := func(f *folder, e *entry) {
			if path := join(f.path, e.name); e.zone != Git && !pathname.Within(path, x.Workspace) {
				sum += e.Digest(path)
			}
		}
		if e := x.entryAt(path); e != nil && e.folder != nil {
			e.folder.walk(add)
		} else if e != nil {
			add(x.find(path).folder, e)
		}
		x.sums[path] = sum
	}
	return x.sums[path]
}

// IDs visits the id of every file.
func (x *Index) IDs(visit func(objects.ID)) {
	x.top.walk(func(f *folder, e *entry) {
		f.checkpoint = objects.ID{} // The caller is about to delete objects, perhaps this tree.
		visit(e.ID)
	})
}

// walk visits all beneath a folder, each folder before what is in it.
func (f *folder) walk(visit func(*folder, *entry)) {
	for i := range f.entries {
		if visit(f, &f.entries[i]); f.entries[i].folder != nil {
			f.entries[i].folder.walk(visit)
		}
	}
}

// Close ends the watches.
func (x *Index) Close() {
	x.saveStats()
	x.top.walk(func(_ *folder, e *entry) {
		if e.folder != nil {
			e.folder.watch.Close()
			e.folder.watch = nil
		}
	})
}

// scope is what a folder passes on to its entries.
type scope struct {
	rules      tree.Ignores
	repository *repository
	zone       Zone
	group      string
}
