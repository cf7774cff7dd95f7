package sandbox

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/dispatch/internal/sandbox/guest"
	"github.com/reins/reins/services/internal/pathname"
)

// guard shields single files inside a sandbox's roots: hidden paths, and what steers the host's
// git. A mount sits on an inode, so it is lost when the host replaces the file, as editors and
// git do. The guard notices with a few stats before each command, and shields the new file.
type guard struct {
	layout *layout
	view   view
	index  *index // the files that match hidden patterns, if there are any
	// reportsOnly is set in the Landlock tier, where the guard can only report a change.
	reportsOnly bool

	seen       stamps                // what the last survey rested on
	generation uint64                // of the index, at the last survey
	applied    map[guest.Mount]stamp // shields, and the file that each was put on
	wanted     map[guest.Mount]stamp // the same, during a survey
	forbidden  []string

	masked atomic.Pointer[map[string]bool] // the paths that the last survey masked, for other goroutines
	closed []string                        // git folders whose history holds a prohibited path
}

// stamp tells one file at a path from the next. It is zero where there is none.
type stamp struct {
	inode         uint64
	born, changed unix.StatxTimestamp
	kind          uint16
}

// stampOf does not follow a last link. Inode numbers are reused at once, hence the times.
func stampOf(path string, anyChange bool) stamp {
	var st unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_TYPE|unix.STATX_INO|unix.STATX_CTIME|unix.STATX_BTIME, &st) != nil {
		return stamp{}
	}
	s := stamp{inode: st.Ino, born: st.Btime, kind: st.Mode & unix.S_IFMT}
	if anyChange || s.kind != unix.S_IFDIR && st.Mask&unix.STATX_BTIME == 0 {
		s.changed = st.Ctime
	}
	return s
}

// stamps remembers files, to tell later whether any has changed.
type stamps map[watched]stamp

type watched struct {
	path      string
	anyChange bool // to its content or entries, and not only its replacement
}

func (s stamps) note(path string) stamp { return s.add(watched{path, false}) }

func (s stamps) noteContent(path string) stamp { return s.add(watched{path, true}) }

func (s stamps) add(w watched) stamp {
	if _, ok := s[w]; !ok {
		s[w] = stampOf(w.path, w.anyChange)
	}
	return s[w]
}

// changed returns a path that is no longer as it was noted, or "".
func (s stamps) changed() string {
	for w, was := range s {
		if stampOf(w.path, w.anyChange) != was {
			return w.path
		}
	}
	return ""
}

// outdated reports a change that takes a new sandbox, such as a root that has appeared or been replaced.
func (g *guard) outdated() bool { return g != nil && g.layout.sources.changed() != "" }

// stale reports that another survey is due.
func (g *guard) stale() bool {
	return g.seen.changed() != "" || g.index != nil && g.index.update() != g.generation
}

// survey returns the shields that are not yet in place, and all the forbidden files.
func (g *guard) survey() (mounts []guest.Mount, forbidden []string) {
	g.seen, g.wanted, g.forbidden = stamps{}, map[guest.Mount]stamp{}, nil
	for _, path := range g.layout.hidden {
		if resolved := resolve(path); pathname.Within(g.layout.spec.Workspace, resolved) {
			g.pinAbove(resolved)
		} else {
			g.shield(guest.OpMask, path)
		}
	}
	for _, path := range g.layout.frozen {
		g.shield(guest.OpFreeze, path)
	}
	var matches []string
	if g.index != nil {
		g.generation = g.index.update()
		for path, byName := range g.index.snapshot() {
			g.maskMatch(path, byName)
			matches = append(matches, path)
		}
	}
	g.protectGit(matches)

	maps.DeleteFunc(g.applied, func(m guest.Mount, was stamp) bool { return g.wanted[m] != was })
	masked := map[string]bool{}
	for m := range g.wanted {
		masked[m.Path] = masked[m.Path] || m.Op == guest.OpMask
		if _, ok := g.applied[m]; !ok {
			mounts = append(mounts, m)
		}
	}
	g.applied, g.wanted = g.wanted, nil
	g.masked.Store(&masked)
	// Innermost first: a pin copies the mounts beneath it, so a process that is already inside
	// the folder and one that enters it later both meet them.
	slices.SortFunc(mounts, func(a, b guest.Mount) int { return cmp.Or(cmp.Compare(b.Path, a.Path), cmp.Compare(a.Op, b.Op)) })
	return mounts, g.forbidden
}

// shield masks or freezes what path leads to, and keeps path leading there.
func (g *guard) shield(op guest.Op, path string) {
	reaches := g.view.writable
	if op == guest.OpMask {
		reaches = g.view.shows
	}
	resolved := resolve(path)
	for step := path; resolved != path && step != "/"; step = filepath.Dir(step) {
		link := filepath.Join(resolve(filepath.Dir(step)), filepath.Base(step))
		if g.view.writable(link) && g.seen.note(link).kind == unix.S_IFLNK {
			g.want(guest.OpPin, link)
		}
	}
	if reaches(resolved) {
		g.want(op, resolved)
	}
}

func (g *guard) want(op guest.Op, path string) {
	if s := g.seen.note(path); s != (stamp{}) {
		g.wanted[guest.Mount{Op: op, Path: path}] = s
		g.pinAbove(path)
	}
}

// pinAbove stops a command from moving a shielded file aside by renaming a folder that holds it.
func (g *guard) pinAbove(path string) {
	dir := filepath.Dir(path)
	if g.view.writable(dir) && g.view.over(dir).Path != dir {
		g.want(guest.OpPin, dir)
	}
}

// maskMatch leaves the stats to the index, so that a command's cost does not grow with the number
// of matches. A file that matches by its name alone still does after its folder is renamed.
func (g *guard) maskMatch(path string, byName bool) {
	switch s := stampOf(path, false); {
	case s == stamp{} || !g.view.shows(path):
	case s.kind == unix.S_IFLNK:
		if !pathname.Within(g.layout.spec.Workspace, resolve(path)) {
			g.shield(guest.OpMask, path)
		}
	default:
		g.wanted[guest.Mount{Op: guest.OpMask, Path: path}] = s
		if !byName {
			g.pinAbove(path)
		}
	}
}

// watching adds a warning to a command's exit if it changed what the guard could not protect.
func (g *guard) watching(exited func(Exit)) func(Exit) {
	if g == nil || !g.reportsOnly {
		return exited
	}
	before := stamps{}
	for m := range g.applied {
		if m.Op == guest.OpFreeze {
			before.noteContent(m.Path)
		}
	}
	return func(exit Exit) {
		if path := before.changed(); path != "" && exit.Note == "" {
			exit.Note = path + " changed while the command ran, which the Landlock tier cannot prevent. " +
				"It steers git outside the sandbox too: tell the user, so that they can check it."
		}
		exited(exit)
	}
}
