package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/internal/pathname"
)

// pathChecker refuses the system calls that name a hidden path. It closes the two gaps that the
// guard's masks leave: no mount can cover a file until it exists, and one that the host replaces,
// as editors do, is bare until the guard has noticed.
//
// The kernel reads a call's arguments again after the checker has, so a program written for the
// purpose can get past it. The masks hold against such a program.
type pathChecker struct {
	guard    *guard
	paths    []string
	searches []search
	calls    []pathCall

	mu   sync.Mutex // keeps root from being closed while a call is judged
	root int        // the sandbox's, once a call has been judged
}

// newPathChecker returns nil if commands can see no place where a hidden path could be.
func newPathChecker(g *guard, searches []search) *pathChecker {
	c := &pathChecker{guard: g, searches: searches, calls: pathCalls(), root: -1}
	for _, path := range g.layout.hidden {
		if path = resolve(path); g.view.shows(path) && !pathname.Within(g.layout.spec.Workspace, path) {
			c.paths = append(c.paths, path)
		}
	}
	if len(c.paths)+len(searches) == 0 {
		return nil
	}
	return c
}

// pathCall is a system call that opens or makes a name, and which of its arguments say what.
type pathCall struct {
	number uint32
	name   pathArg
	source *pathArg // what a link or a rename gives that name to
	opens  bool     // it follows a last link
	flags  int      // the argument that may hold O_CREAT, or 0 for a call that always creates
}

// pathArg gives the positions of a path, and of the folder that it starts at.
type pathArg struct{ dir, path int }

const noArg = -1

func pathCalls() []pathCall {
	return append(legacyPathCalls(),
		pathCall{number: unix.SYS_OPENAT, name: pathArg{0, 1}, opens: true, flags: 2},
		pathCall{number: unix.SYS_MKDIRAT, name: pathArg{0, 1}},
		pathCall{number: unix.SYS_MKNODAT, name: pathArg{0, 1}},
		pathCall{number: unix.SYS_SYMLINKAT, name: pathArg{1, 2}},
		pathCall{number: unix.SYS_LINKAT, name: pathArg{2, 3}, source: &pathArg{0, 1}},
		pathCall{number: unix.SYS_RENAMEAT, name: pathArg{2, 3}, source: &pathArg{0, 1}},
		pathCall{number: unix.SYS_RENAMEAT2, name: pathArg{2, 3}, source: &pathArg{0, 1}},
	)
}

func (c *pathChecker) rules() []rule {
	rules := always(absent, unix.SYS_OPENAT2) // it has ways of its own to resolve a path
	for _, call := range c.calls {
		rules = append(rules, when(call.number, pause))
	}
	return rules
}

func (c *pathChecker) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = unix.Close(c.root)
}

func (c *pathChecker) judge(_ uintptr, r *pausedCall) answer {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.root < 0 {
		c.root, _ = unix.Open(r.proc("root"), unix.O_PATH|unix.O_CLOEXEC, 0)
	}
	call := c.calls[slices.IndexFunc(c.calls, func(call pathCall) bool { return call.number == r.call })]
	if call.source != nil {
		if path, _ := c.find(r, *call.source, call.number == unix.SYS_LINKAT); path != "" {
			return answer{errno: unix.EACCES}
		}
	}
	path, beneath := c.find(r, call.name, call.opens)
	if path == "" {
		return answer{proceed: true}
	} else if call.flags == 0 || r.args[call.flags]&unix.O_CREAT != 0 {
		return answer{errno: unix.EACCES}
	}
	// Answer as the mask would: a folder is empty, and a file is missing or cannot be read.
	switch info, err := os.Stat(path); {
	case beneath || err != nil:
		return answer{errno: unix.ENOENT}
	case info.IsDir():
		return answer{proceed: true}
	default:
		return answer{errno: unix.EACCES}
	}
}

// find returns the hidden path that an argument leads to, or "". It may lie beneath a hidden folder.
func (c *pathChecker) find(r *pausedCall, arg pathArg, follow bool) (hidden string, beneath bool) {
	const mostLinks = 40
	path := r.path(arg)
	for range mostLinks {
		if path == outOfSight {
			return path, true
		}
		var target string
		path, target = c.locate(path)
		for above := path; len(above) > 1 && c.guard.view.shows(above); above = filepath.Dir(above) {
			if c.hides(above) {
				return path, above != path
			}
		}
		if target == "" || !follow {
			break
		} else if !filepath.IsAbs(target) {
			target = filepath.Dir(path) + "/" + target
		}
		path = r.withoutProc(target)
	}
	return "", false
}

func (c *pathChecker) hides(path string) bool {
	if pathname.Within(c.guard.layout.spec.Workspace, path) {
		return false
	}
	matches, _ := match(c.searches, path)
	return matches || slices.Contains(c.paths, path) || (*c.guard.masked.Load())[path]
}

// locate resolves a path's folder as the caller would. It also returns where the path leads if it
// is a link.
func (c *pathChecker) locate(path string) (located, target string) {
	open := func(path string, resolve uint64) (int, error) {
		return unix.Openat2(c.root, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | resolve})
	}
	// Most paths go through no link, which one call can tell.
	if fd, err := open(path, unix.RESOLVE_NO_SYMLINKS); err == nil || errors.Is(err, unix.ENOENT) {
		_ = unix.Close(fd)
		return filepath.Clean(path), ""
	}
	dir, name := filepath.Split(strings.TrimRight(path, "/"))
	fd, err := open(dir, 0)
	for errors.Is(err, unix.EAGAIN) { // a rename anywhere made the kernel doubt a ".."
		fd, err = open(dir, 0)
	}
	if err != nil {
		return filepath.Clean(path), ""
	}
	defer unix.Close(fd)
	dir, _ = os.Readlink("/proc/self/fd/" + strconv.Itoa(fd))
	var buf [unix.PathMax]byte
	n, _ := unix.Readlinkat(fd, name, buf[:])
	return filepath.Join(dir, name), string(buf[:max(n, 0)])
}

// path returns an argument as an absolute path, with its links and dots.
func (r *pausedCall) path(arg pathArg) string {
	var buf [unix.PathMax]byte
	text := r.memory(arg.path, buf[:256])
	if !slices.Contains(text, 0) {
		text = r.memory(arg.path, buf[:])
	}
	path := unix.ByteSliceToString(text)
	switch {
	case filepath.IsAbs(path):
	case arg.dir == noArg || int32(r.args[arg.dir]) == unix.AT_FDCWD:
		path = "/proc/self/cwd/" + path
	default:
		path = "/proc/self/fd/" + strconv.Itoa(int(int32(r.args[arg.dir]))) + "/" + path
	}
	return r.withoutProc(path)
}

// withoutProc replaces a start at one of the caller's own links in /proc, which would mean
// something else to the server.
func (r *pausedCall) withoutProc(path string) string {
	for _, own := range [][2]string{{"/proc/self/", ""}, {"/proc/thread-self/", ""}, {"/dev/fd/", "fd/"}} {
		if rest, ok := strings.CutPrefix(path, own[0]); ok {
			rest = own[1] + rest
			link, rest, found := strings.Cut(rest, "/")
			if link == "fd" {
				link, rest, found = strings.Cut(rest, "/")
				link = "fd/" + link
			}
			if dir, err := os.Readlink(r.proc(link)); found && err == nil {
				if dir == "/" && !r.isRoot(link) {
					return outOfSight
				}
				return dir + "/" + rest
			}
		}
	}
	return path
}

// outOfSight stands for a path in a folder that the host has moved out of its mount while the caller
// was in it. The kernel calls such a folder "/", so nothing tells whether it was a hidden one.
const outOfSight = "(out of sight)"

func (r *pausedCall) isRoot(link string) bool {
	folder, _ := os.Stat(r.proc(link))
	root, _ := os.Stat(r.proc("root"))
	return os.SameFile(folder, root)
}
