package sandbox

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/dispatch/internal/notify"
	"github.com/reins/reins/services/internal/pathname"
)

// search is a folder in which a hidden pattern may match.
type search struct{ dir, pattern string }

// searches returns where the hidden patterns must be looked for: in the spec's roots, and in any
// other visible folder that a pattern names.
func (l *layout) searches(v view) []search {
	var found []search
	for _, pattern := range l.patterns {
		base, rest := doublestar.SplitPattern(pattern)
		base = resolve(base)
		pattern = filepath.Join(pathname.Quote(base), rest)
		dirs := slices.Concat(l.read, l.write)
		if v.shows(base) {
			// From the nearest folder that exists, so that the base is seen to appear.
			for !exists(base) {
				base = filepath.Dir(base)
			}
			dirs = append(dirs, base)
		}
		for _, dir := range dirs {
			if s := (search{dir, pattern}); pathname.Within(dir, base) && s.reaches(dir) && !slices.Contains(found, s) {
				found = append(found, s)
			}
		}
	}
	return found
}

// reaches reports whether the pattern may match dir or something beneath it.
func (s search) reaches(dir string) bool {
	names := strings.Split(dir, "/")
	for i, part := range strings.Split(s.pattern, "/") {
		if i == len(names) || strings.Contains(part, "**") || strings.Contains(part, "{") {
			return true
		} else if !doublestar.MatchUnvalidated(part, names[i]) {
			return false
		}
	}
	return true
}

// index knows the files that match some searches. It walks them once, and is then told of changes.
type index struct {
	searches []search
	users    int // guarded by the mutex of indexes
	changes  notify.Set[*folder]

	mu         sync.Mutex
	roots      folder          // its folders are named by their whole paths
	watched    bool            // every folder has been walked, and is watched
	blind      bool            // the kernel has refused a watch, so every update is a walk
	matches    map[string]bool // true for a file that matches by its name alone
	generation uint64
}

// folder is one that an index watches.
type folder struct {
	path    string
	parent  *folder // nil once it is forgotten
	name    string
	watch   *notify.Watch
	folders map[string]*folder
}

// indexes lets a pool's sandboxes with the same searches share an index.
type indexes struct {
	mu    sync.Mutex
	inUse []*index
}

func (all *indexes) acquire(searches []search) (x *index, release func()) {
	all.mu.Lock()
	defer all.mu.Unlock()
	i := slices.IndexFunc(all.inUse, func(x *index) bool { return slices.Equal(x.searches, searches) })
	if i < 0 {
		i, all.inUse = len(all.inUse), append(all.inUse, &index{searches: searches, matches: map[string]bool{}})
	}
	x = all.inUse[i]
	x.users++
	return x, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if x.users--; x.users == 0 {
			all.inUse = slices.DeleteFunc(all.inUse, func(other *index) bool { return other == x })
			x.mu.Lock()
			defer x.mu.Unlock()
			x.roots.forget()
		}
	}
}

// match reports whether a path is hidden, and whether it would be so in any folder.
func match(searches []search, path string) (hidden, byName bool) {
	for _, s := range searches {
		// Comparing the names first spares nearly every file the full pattern.
		above, name := filepath.Split(s.pattern)
		if !strings.Contains(name, "**") && !strings.Contains(name, "}") && !doublestar.MatchUnvalidated(name, filepath.Base(path)) {
			continue
		}
		if doublestar.MatchUnvalidated(s.pattern, path) {
			anywhere, ok := strings.CutSuffix(above, "**/")
			hidden, byName = true, byName || ok && !strings.Contains(anywhere, "*") && pathname.Within(s.dir, filepath.Clean(anywhere))
		}
	}
	return hidden, byName
}

// update takes in what has happened on disk, and returns a number that grows with each new match.
func (x *index) update() uint64 {
	x.mu.Lock()
	defer x.mu.Unlock()
	changed, lost := x.changes.Take()
	if lost || !x.watched {
		x.roots.forget()
		var walked []string
		for _, s := range x.searches {
			if !pathname.WithinAny(s.dir, walked) {
				walked = append(walked, s.dir)
				x.revisit(&x.roots, s.dir)
			}
		}
	}
	for f, names := range changed {
		if _, whole := names[""]; whole && f.parent != nil {
			x.revisit(f.parent, f.name)
		}
		for name := range names {
			if f.parent != nil {
				x.revisit(f, name)
			}
		}
	}
	if x.watched = !x.blind; x.blind { // slow, but it hides no less
		x.roots.forget()
	}
	return x.generation
}

// revisit looks anew at an entry of a folder, and at all beneath it.
func (x *index) revisit(parent *folder, name string) {
	if old := parent.folders[name]; old != nil {
		old.forget()
	}
	if info, err := os.Lstat(filepath.Join(parent.path, name)); err == nil {
		x.visit(parent, name, info.IsDir())
	}
}

func (x *index) visit(parent *folder, name string, isDir bool) {
	path := filepath.Join(parent.path, name)
	if hidden, byName := match(x.searches, path); hidden {
		x.found(path, byName)
		return
	}
	if !isDir || !slices.ContainsFunc(x.searches, func(s search) bool { return s.reaches(path) }) {
		return
	}
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if errors.Is(err, fs.ErrPermission) {
		x.found(path, false) // its owner could open it up, and nobody knows what it holds
	}
	if err != nil {
		return
	}
	f := &folder{path: path, parent: parent, name: name}
	if parent.folders == nil {
		parent.folders = map[string]*folder{}
	}
	parent.folders[name] = f
	if !x.blind { // before the listing, so that nothing falls between the two
		f.watch = x.changes.Watch(f, int(dir.Fd()))
		x.blind = f.watch == nil
	}
	entries, _ := dir.ReadDir(-1)
	_ = dir.Close()
	for _, entry := range entries {
		x.visit(f, entry.Name(), entry.IsDir())
	}
}

// forget ends the watches on a folder and on those beneath it.
func (f *folder) forget() {
	for _, inner := range f.folders {
		inner.forget()
	}
	if f.watch.Close(); f.parent != nil {
		delete(f.parent.folders, f.name)
		f.parent = nil
	}
}

func (x *index) found(path string, byName bool) {
	x.matches[path] = byName
	x.generation++
}

// snapshot returns the matches, and forgets those that are gone.
func (x *index) snapshot() map[string]bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	maps.DeleteFunc(x.matches, func(path string, _ bool) bool { return stampOf(path, false) == stamp{} })
	return maps.Clone(x.matches)
}
