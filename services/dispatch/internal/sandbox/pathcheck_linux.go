package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/internal/pathname"
)

// pathChecker stops commands from creating a hidden path, which no mount can cover until it exists.
// The kernel reads a call's arguments again after the pathChecker has, so a program written for the
// purpose can get a new file past it. That file is then masked like any other; nothing that
// already exists depends on the pathChecker.
type pathChecker struct {
	view      view
	paths     []string
	searches  []search
	creations []creation
}

// newPathChecker returns nil if commands can write nowhere that a hidden path could be.
func newPathChecker(l *layout, v view, searches []search) *pathChecker {
	d := &pathChecker{view: v, searches: searches, creations: creations()}
	for _, path := range l.hidden {
		if path = resolve(path); v.writable(path) {
			d.paths = append(d.paths, path)
		}
	}
	if len(l.write) == 0 || len(d.paths)+len(searches) == 0 {
		return nil
	}
	return d
}

// creation is a system call that makes a name, and which of its arguments say what.
type creation struct {
	call      uint32
	dir, path int
	flags     uint32 // for an open, which creates only with O_CREAT; otherwise 0
}

const noArg = -1

func creations() []creation {
	return append(legacyCreations(),
		creation{call: unix.SYS_OPENAT, dir: 0, path: 1, flags: 2},
		creation{call: unix.SYS_MKDIRAT, dir: 0, path: 1},
		creation{call: unix.SYS_MKNODAT, dir: 0, path: 1},
		creation{call: unix.SYS_SYMLINKAT, dir: 1, path: 2},
		creation{call: unix.SYS_LINKAT, dir: 2, path: 3},
		creation{call: unix.SYS_RENAMEAT, dir: 2, path: 3},
		creation{call: unix.SYS_RENAMEAT2, dir: 2, path: 3},
	)
}

func creationRules() []rule {
	rules := always(absent, unix.SYS_OPENAT2) // its flags are out of a filter's sight
	for _, c := range creations() {
		if c.flags != 0 {
			rules = append(rules, when(c.call, pause, has(c.flags, unix.O_CREAT)))
		} else {
			rules = append(rules, when(c.call, pause))
		}
	}
	return rules
}

func (d *pathChecker) judge(_ uintptr, r *pausedCall) answer {
	c := d.creations[slices.IndexFunc(d.creations, func(c creation) bool { return c.call == r.call })]
	var buf [unix.PathMax]byte
	path := unix.ByteSliceToString(r.memory(c.path, buf[:]))
	if !filepath.IsAbs(path) {
		start := "cwd"
		if c.dir != noArg && int32(r.args[c.dir]) != unix.AT_FDCWD {
			start = "fd/" + strconv.Itoa(int(int32(r.args[c.dir])))
		}
		dir, _ := os.Readlink(r.proc(start))
		path = dir + "/" + path
	}
	// An open follows a last link, even to a file that it must create.
	for range 8 {
		var target string
		if path, target = locateInside(r, path); d.hides(path) {
			return answer{errno: unix.EACCES}
		} else if target == "" || c.flags == 0 {
			break
		}
		path = pathname.Absolute(filepath.Dir(path), target)
	}
	return answer{proceed: true}
}

func (d *pathChecker) hides(path string) bool {
	hidden, _ := match(d.searches, path)
	return (hidden || slices.Contains(d.paths, path)) && d.view.writable(path)
}

// locateInside resolves a path's folder as the caller would. It also returns where the path
// leads if it is a link.
func locateInside(r *pausedCall, path string) (located, target string) {
	for len(path) > 1 && path[len(path)-1] == '/' {
		path = path[:len(path)-1]
	}
	dir, name := filepath.Split(path)
	root, err := unix.Open(r.proc("root"), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return filepath.Clean(path), ""
	}
	defer unix.Close(root)
	fd, err := unix.Openat2(root, dir, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT})
	if err != nil {
		return filepath.Clean(path), ""
	}
	defer unix.Close(fd)
	dir, _ = os.Readlink("/proc/self/fd/" + strconv.Itoa(fd))
	var buf [unix.PathMax]byte
	n, _ := unix.Readlinkat(fd, name, buf[:])
	return filepath.Join(dir, name), string(buf[:max(n, 0)])
}
