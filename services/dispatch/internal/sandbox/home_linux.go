package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/sandbox/guest"
	"github.com/reins/reins/services/internal/toolchain"
)

// A home belongs to one session. The caches in it are links into one folder that the tenant's
// sessions share, so that a sandbox needs a single mount for them all. A sandbox that may write
// nothing has a layer of the session's own over that folder, and so changes nothing for the others.
// It has one over the home too, where programs find settings that name other programs to run: a command
// that may write, such as that of a read-only crew's parent, must not act on what it left there.

const (
	homeInside   = "/sandbox/home"
	cachesInside = "/sandbox/caches"
)

// placeScratch chooses the session's folders and the tenant's, and makes those that are missing.
func (l *layout) placeScratch(dataDir string) error {
	suffix := ""
	if l.spec.Service != "" {
		suffix = "-" + fileName(l.spec.Service)
	}
	session, tenant := sessionDir(dataDir, l.spec.Tenant, l.spec.Session), tenantDir(dataDir, l.spec.Tenant)
	if l.spec.Private {
		tenant = filepath.Join(session, "unshared")
	}
	l.tmp, l.home, l.caches = filepath.Join(session, "tmp"+suffix), filepath.Join(session, "home"+suffix), filepath.Join(tenant, "caches"+suffix)
	if l.layers = tenant; l.readOnly() || suffix != "" {
		l.layers = filepath.Join(session, "layers"+suffix)
	}
	if err := errors.Join(os.MkdirAll(l.tmp, 0o700), os.MkdirAll(l.home, 0o700), os.MkdirAll(l.caches, 0o700)); err != nil {
		return fmt.Errorf("the sandbox needs scratch space in the data folder: %w", err)
	}
	makeCache(filepath.Join(l.caches, ".cache"), "") // A read-only sandbox mounts there.
	for _, name := range toolchain.SharedCaches() {
		makeCache(filepath.Join(l.caches, name), filepath.Join(tenant, "home"+suffix, name))
	}
	return nil
}

func (l *layout) readOnly() bool { return len(l.spec.Write) == 0 }

// writesHome is true of every service, since its home is its own.
func (l *layout) writesHome() bool { return !l.readOnly() || l.spec.Service != "" }

func (l *layout) mountHome() guest.Mount {
	if l.writesHome() {
		return guest.Mount{Op: guest.OpWritable, Path: homeInside, Source: l.home}
	}
	return guest.Mount{Op: guest.OpReadOnly, Path: homeInside, Source: l.home}
}

// layerHome returns the layer over a home that may not be written, and notes in seen the folders
// nearest to the top, in which the layer would miss a new file.
func (l *layout) layerHome(seen stamps) layers {
	const mostFolders = 128
	if l.writesHome() || l.spec.WholeHistory { // git writes nothing there
		return nil
	}
	for dirs, i := []string{l.home}, 0; i < min(len(dirs), mostFolders); i++ {
		seen.noteContent(dirs[i])
		entries, _ := os.ReadDir(dirs[i])
		for _, entry := range entries {
			if entry.IsDir() {
				dirs = append(dirs, filepath.Join(dirs[i], entry.Name()))
			}
		}
	}
	s, hold := l.takeStack("read", true, seen)
	return layers{hold, s.over("~", l.home, homeInside)}
}

// makeCache makes sure of a folder, for which a link would not do. The first version kept one home
// for the whole tenant, and the cache at that former path is taken over. A failure costs only speed.
func makeCache(path, former string) {
	if info, err := os.Lstat(path); err == nil && info.IsDir() {
		return
	}
	parent, err := nofollow.MakeDir(filepath.Dir(path)) // commands can write here, links too
	if err != nil {
		return
	}
	defer parent.Close()
	name := filepath.Base(path)
	_ = unix.Unlinkat(int(parent), name, 0)
	if info, err := os.Lstat(former); err == nil && info.IsDir() && resolve(former) == former {
		_ = unix.Renameat(unix.AT_FDCWD, former, int(parent), name)
	}
	_ = unix.Mkdirat(int(parent), name, 0o755)
}

// linkCaches points the home's caches at the shared folder, which commands find at shared. What a
// command has put in a link's place stays, and is the session's own.
func (l *layout) linkCaches(shared string) {
	home, err := nofollow.OpenDir(l.home)
	if err != nil {
		return // the sandbox says that it is missing
	}
	defer home.Close()
	// Cargo's locks lie beside the folders that they guard.
	for _, name := range append(toolchain.SharedCaches(), ".cargo/.package-cache", ".cargo/.package-cache-mutate") {
		target := filepath.Join(shared, name)
		old, _ := os.Readlink(filepath.Join(l.home, name))
		if old == target {
			continue
		}
		start, err := unix.FcntlInt(uintptr(home), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return
		}
		parent, err := nofollow.Dir(start).Descend(filepath.Dir(name), true)
		if err != nil {
			continue
		}
		if old == filepath.Join(cachesInside, name) || old == filepath.Join(l.caches, name) { // from the other tier
			_ = unix.Unlinkat(int(parent), filepath.Base(name), 0)
		}
		_ = unix.Symlinkat(target, int(parent), filepath.Base(name))
		parent.Close()
	}
}

// ownCache returns the folder that stands in for ~/.cache where a read-only sandbox can have no
// layer over the shared one. Compilers fail without a cache that they can write.
func (l *layout) ownCache() string {
	dir := filepath.Join(l.layers, "cache")
	for _, name := range toolchain.SharedCaches() {
		if name, within := strings.CutPrefix(name, ".cache/"); within {
			makeCache(filepath.Join(dir, name), "")
		}
	}
	return dir
}

// mountCaches returns what shows the shared folder in the namespaces tier.
func (l *layout) mountCaches() ([]guest.Mount, layer) {
	if !l.readOnly() {
		return []guest.Mount{{Op: guest.OpWritable, Path: cachesInside, Source: l.caches}}, layer{}
	}
	over := lockLayer(filepath.Join(l.layers, "caches"), l.caches, cachesInside)
	// The layer covers these two, unless the data folder's file system cannot hold one.
	return append([]guest.Mount{
		{Op: guest.OpReadOnly, Path: cachesInside, Source: l.caches},
		{Op: guest.OpWritable, Path: cachesInside + "/.cache", Source: l.ownCache()},
	}, over.mounts...), over
}

// layer is a writable overlay on a folder, which it never changes. The zero value is none.
type layer struct {
	mounts []guest.Mount
	work   string
	lock   *os.File
}

// lockLayer takes the first layer in dir that is free, since each serves one mount at a time, and
// shows it at target over the host's folder lower.
func lockLayer(dir, lower, target string) layer {
	const most = 8
	for i := 0; i < most && !strings.ContainsAny(lower+dir, `,:\`); i++ {
		path := filepath.Join(dir, strconv.Itoa(i))
		upper, work := filepath.Join(path, "upper"), filepath.Join(path, "work")
		if os.MkdirAll(upper, 0o700) != nil {
			break
		}
		lock, err := os.Open(path)
		if err != nil {
			break
		}
		// Without "volatile" an unmount would sync the whole disk. It wants a new work folder each time.
		if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil && nofollow.RemoveAll(work) == nil && os.Mkdir(work, 0o700) == nil {
			options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,userxattr,index=off,volatile",
				guest.HostRoot+lower, guest.HostRoot+upper, guest.HostRoot+work)
			return layer{[]guest.Mount{{Op: guest.OpOverlay, Path: target, Source: options}}, work, lock}
		}
		_ = lock.Close()
	}
	return layer{}
}

// mounted opens up the folders that the kernel has made, or a plain rm could not remove the data folder.
func (o layer) mounted() { nofollow.Unlock(o.work) }

// release unlocks outright, since a process that is being started may hold a copy of the descriptor.
func (o layer) release() {
	if o.lock != nil {
		_ = unix.Flock(int(o.lock.Fd()), unix.LOCK_UN)
		_ = o.lock.Close()
	}
}
