package index

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/tree"
	"github.com/reins/reins/services/internal/pathname"
)

// A Zone says what a path is to the project. The numbers are stored.
type Zone uint8

const (
	// Source is what git tracks or does not ignore.
	Source Zone = iota
	// Ignored files are held up to a size.
	Ignored
	// Dependencies are ignored, and filled by a package manager or a build. They are watched and never read.
	Dependencies
	// Git is a repository's own folder.
	Git
	// litter is what tools leave behind and make again. It is not looked at.
	litter
)

// TempPrefix starts the name of a file that Reins is still writing.
const TempPrefix = ".reins-"

// IsLitter reports whether a relative path is, or lies in, something that the index leaves out unless it is tracked.
func IsLitter(path string) bool { return slices.ContainsFunc(strings.Split(path, "/"), isLitter) }

func isLitter(name string) bool {
	switch name {
	case "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".coverage",
		".nyc_output", ".eslintcache", ".turbo", ".next", ".parcel-cache", ".gradle", ".zig-cache", ".DS_Store":
		return true
	}
	return strings.HasSuffix(name, ".pyc") || strings.HasSuffix(name, ".tsbuildinfo") || strings.HasSuffix(name, ".egg-info") ||
		strings.HasPrefix(name, TempPrefix) && len(name) == len(TempPrefix)+26
}

// zoneOf judges an entry by its name and its place.
func (x *Index) zoneOf(f *folder, name, path string, isFolder bool) Zone {
	zone := f.zone
	switch {
	case f.passage || path == x.Workspace:
		if zone = Source; strings.Contains(path+"/", ".git/") && path != x.Workspace {
			zone = Git
		}
		return zone
	case zone == Git || name == ".git" && zone <= Ignored:
		return Git
	case isLitter(name), filepath.Base(f.path) == "node_modules" && (name == ".cache" || strings.HasPrefix(name, ".vite")):
		zone = litter
	case zone == Source && f.rules.Match(path, isFolder):
		zone = Ignored
	}
	if zone == Ignored && name == "node_modules" {
		zone = Dependencies
	}
	// No rule has a say over what git tracks.
	if zone != Source && !isFolder && x.tracks(f, path) {
		return Source
	}
	return zone
}

// enter sets a folder's scope from its parent's and from the names in it.
func (x *Index) enter(f *folder, zone Zone, has func(name string) bool) {
	parent := f.parent
	f.scope = parent.scope
	switch {
	case f.path == x.Workspace && x.Alone:
		f.scope = scope{rules: x.outside.Ignores(f.path)}
	case parent.passage || f.path == x.Workspace:
		f.scope = scope{rules: tree.IgnoresAbove(f.path)}
		if top, ok := tree.Repository(f.path); ok {
			f.repository = x.repository(top)
		}
	}
	if zone <= Ignored && has(".git") {
		if f.path != x.Workspace || !x.Alone {
			f.rules = x.outside.Nested(f.path)
		}
		f.repository, f.rules = x.repository(f.path), f.rules.EnterRepository(f.path)
	}
	if zone == Source && has(".gitignore") {
		f.rules = f.rules.Enter(f.path)
	}
	// A marker can be made by any command, so it hides nothing, and costs a folder that git does not ignore no more than a rule would.
	for _, marker := range markers {
		switch {
		case zone > Ignored || !has(marker) || parent.passage || f.path == x.Workspace:
		case zone == Ignored || f.rules.Match(join(f.path, marker), false):
			zone = Dependencies
		case marker == cacheTag:
			zone = Ignored
		}
	}
	if zone != f.zone {
		f.zone, f.group = zone, f.path
	}
}

const cacheTag = "CACHEDIR.TAG"

var (
	// markers are in the folders that a tool fills by itself.
	markers = []string{"pyvenv.cfg", cacheTag}
	// scopeNames are the entries that enter looks for.
	scopeNames = append([]string{".git", ".gitignore"}, markers...)
)

// A repository is what git tracks beneath one top. It is read only once a rule would leave a file out.
type repository struct {
	top, gitDir    string
	index, exclude uint64 // the stamps of these files
	read           sync.Once
	isRead         bool
	tracked        []string
}

func (x *Index) repository(top string) *repository {
	x.finding.Lock()
	defer x.finding.Unlock()
	if x.repositories[top] == nil {
		r := &repository{top: top, gitDir: tree.GitDir(top)}
		if x.Alone && !pathname.Within(r.gitDir, x.Workspace) {
			r.gitDir = join(top, ".git") // An agent's link must not lead to another's repository.
		}
		r.index, r.exclude = r.stamps()
		x.repositories[top] = r
	}
	return x.repositories[top]
}

func (r *repository) stamps() (index, exclude uint64) {
	stamp := func(name string) uint64 {
		var stat unix.Stat_t
		if unix.Lstat(r.gitDir+name, &stat) != nil {
			return 0
		}
		return stampOf(&stat)
	}
	return stamp("/index"), stamp("/info/exclude")
}

// tracks reports whether a file, or with a final slash anything in a folder, is tracked.
func (x *Index) tracks(f *folder, path string) bool {
	if r := f.repository; r != nil {
		if r.read.Do(func() { r.tracked, r.isRead = tree.Tracked(r.gitDir), true }); tree.Lists(r.tracked, r.top, path) {
			return true
		} else if r.top == x.Workspace && r.index != 0 {
			return false
		}
	}
	return pathname.Within(path, x.Workspace) && (tree.Lists(x.Base(), x.Workspace, path) || tree.Lists(x.trackedOutside(), x.Workspace, path))
}

// checkRepositories has the next look judge again the files that git has begun or ceased to track.
func (x *Index) checkRepositories() {
	for top, r := range x.repositories {
		index, exclude := r.stamps()
		if exclude != r.exclude {
			x.Doubt(join(top, ".git"))
			x.Doubt(join(x.Workspace, ".git"))
		}
		if index != r.index && r.isRead {
			before := r.tracked
			r.tracked = tree.Tracked(r.gitDir)
			for _, pair := range [][2][]string{{before, r.tracked}, {r.tracked, before}} {
				for _, name := range pair[0] {
					if _, both := slices.BinarySearch(pair[1], name); !both {
						x.rejudge(join(top, name))
					}
				}
			}
		}
		if r.index, r.exclude = index, exclude; index == 0 && x.Covers(top) && !x.At(join(top, ".git")).Exists() {
			delete(x.repositories, top)
		}
	}
}

// rejudge spares the files for which it makes no difference whether they are tracked.
func (x *Index) rejudge(path string) {
	at := x.find(path)
	if e := at.folder.entry(at.name); e == nil || at.path() != path || e.zone != x.zoneOf(at.folder, at.name, path, false) {
		x.Doubt(path)
	}
}

// LooseObject returns the id of the object that git would keep at a path.
func LooseObject(path string) (id objects.ID, ok bool) {
	const tail = len("/objects/ab/") + 38
	if len(path) < tail || !strings.HasPrefix(path[len(path)-tail:], "/objects/") || path[len(path)-39] != '/' {
		return id, false
	}
	return objects.ParseID(path[len(path)-41:len(path)-39] + path[len(path)-38:])
}

// Pack returns the id in the name of one of git's packs, or of its index.
func Pack(path string) (id objects.ID, ok bool) {
	_, name, inPacks := strings.Cut(path[max(0, len(path)-len("/objects/pack/pack-.pack")-40):], "/objects/pack/pack-")
	if name, extension, _ := strings.Cut(name, "."); inPacks && (extension == "pack" || extension == "idx") {
		return objects.ParseID(name)
	}
	return id, false
}
