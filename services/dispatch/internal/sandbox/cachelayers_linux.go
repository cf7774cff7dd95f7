package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/sandbox/guest"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/toolchain"
)

// What a session writes over the user's caches lies in a stack of numbered generations. An overlay's
// upper folder serves one mount at a time, so a sandbox takes the newest generation if that is free,
// and otherwise starts another on top. That makes the older sandboxes out of date, and each is
// replaced before its next command. So a download is never lost to a change of permissions.

const (
	layersInside = "/sandbox/.layers"
	maxLowerText = 3000 // a mount's options must fit in a page
)

// stack is a sandbox's hold on its session's generations.
type stack struct {
	dir   string
	count int      // the generations that it sees
	lock  *os.File // on the newest, or nil if what the sandbox writes stays in memory
}

// takeStack writes to memory unless what is written is to last, and the data folder can hold an overlay.
// It notes in seen where a newer generation would appear, and returns what holds the stack.
func (l *layout) takeStack(name string, lasting bool, seen stamps) (stack, layer) {
	s := stack{dir: filepath.Join(filepath.Dir(l.home), name+"-"+filepath.Base(l.home))}
	for exists(s.generation(s.count)) {
		s.count++
	}
	var fs unix.Statfs_t
	unfit := unix.Statfs(l.home, &fs) != nil || strings.ContainsAny(s.dir, `,:\`) ||
		slices.Contains([]int64{unix.OVERLAYFS_SUPER_MAGIC, unix.NFS_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC}, fs.Type)
	for n := max(s.count-1, 0); !unfit && lasting && s.lock == nil && os.MkdirAll(s.generation(n), 0o700) == nil; n++ {
		lock, err := os.Open(s.generation(n))
		if err != nil {
			break
		}
		if s.count = n + 1; unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
			s.lock = lock
		} else {
			_ = lock.Close()
		}
	}
	if seen.note(s.generation(s.count)); s.lock == nil {
		return s, layer{mounts: []guest.Mount{{Op: guest.OpTmpfs, Path: layersInside, Source: "size=1g"}}}
	}
	return s, layer{lock: s.lock}
}

func (s stack) generation(n int) string { return filepath.Join(s.dir, strconv.Itoa(n)) }

// over returns a layer at target, on the generations of the cache with this name and then on lower.
func (s stack) over(name, lower, target string) layer {
	var o layer
	own, below := filepath.Join(layersInside, name), s.count
	if s.lock == nil {
		for _, dir := range []string{"upper", "work"} {
			o.mounts = append(o.mounts, guest.Mount{Op: guest.OpFolder, Path: filepath.Join(own, dir)})
		}
	} else {
		below--
		dir := filepath.Join(s.generation(below), name)
		own, o.work = guest.HostRoot+dir, filepath.Join(dir, "work")
		if nofollow.RemoveAll(o.work) != nil || os.MkdirAll(o.work, 0o700) != nil || os.MkdirAll(filepath.Join(dir, "upper"), 0o700) != nil {
			return layer{}
		}
	}
	lowers := ""
	for n := below - 1; n >= 0 && len(lowers) < maxLowerText; n-- {
		upper := filepath.Join(s.generation(n), name, "upper")
		if entries, _ := os.ReadDir(upper); len(entries) > 0 || n == s.count-1 && exists(upper) {
			lowers += guest.HostRoot + upper + ":"
		}
	}
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s/upper,workdir=%[2]s/work,userxattr,index=off,volatile", lowers+guest.HostRoot+lower, own)
	o.mounts = append(o.mounts, guest.Mount{Op: guest.OpOverlay, Path: target, Source: options})
	return o
}

// layers are some of a sandbox's layers, in the order of their mounts.
type layers []layer

// layerCaches lays a writable layer over each of the user's caches that takes one.
func (l *layout) layerCaches(v view) (all layers) {
	var s stack
	for _, c := range l.userCaches {
		homes, layered := c.Folders(c.Home), false
		for i, dir := range c.Folders(c.dir) {
			lower, target := resolve(dir), filepath.Join(cachesInside, homes[i])
			if c.Layer == toolchain.SessionLayerInPlace {
				target = lower
			}
			switch {
			case c.Layer == toolchain.NoLayer || !ownedByUser(lower) || strings.ContainsAny(lower, `,:\`):
			case c.Layer == toolchain.TenantLayer:
				if pathname.WithinAny(l.spec.Workspace, l.read) && c.project() {
					all = append(all, lockLayer(filepath.Join(l.layers, filepath.Base(c.Home)), lower, target))
				}
			case target == lower && slices.ContainsFunc(v, func(m guest.Mount) bool {
				return m.Op == guest.OpWritable && m.Source == m.Path && overlap(m.Path, lower)
			}):
				layered = v.writable(lower) // the user has granted it
			default:
				if s.dir == "" {
					var hold layer
					s, hold = l.takeStack("over", !l.readOnly(), l.sources)
					all = append(all, hold)
				}
				all, layered = append(all, s.over(fileName(homes[i]), lower, target)), true
			}
		}
		if !layered {
			l.useUnlayered(c)
		} else if c.Layer == toolchain.SessionLayerInPlace {
			l.env = l.env.with(c.Variable + "=" + c.dir)
		}
	}
	return all
}

func overlap(a, b string) bool { return pathname.Within(a, b) || pathname.Within(b, a) }

func (all layers) mounts() (mounts []guest.Mount) {
	for _, o := range all {
		mounts = append(mounts, o.mounts...)
	}
	return mounts
}

func (all layers) mounted() {
	for _, o := range all {
		o.mounted()
	}
}

func (all layers) release() {
	for _, o := range all {
		o.release()
	}
}

// ownedByUser matters because an overlay cannot copy up a folder whose owner the sandbox does not know.
func ownedByUser(path string) bool {
	var st unix.Stat_t
	return unix.Stat(path, &st) == nil && int(st.Uid) == os.Geteuid() && int(st.Gid) == os.Getegid()
}
