package sandbox

import (
	"fmt"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/dispatch/internal/sandbox/guest"
	"github.com/reins/reins/services/internal/config"
)

const (
	gitConfigInside = "/sandbox/gitconfig"
	tasksPerProcess = 4 // the kernel's limit counts threads, and is only there to stop a runaway
)

// planNamespaces draws up the stronger tier: a root that holds only what the spec allows.
func (h *host) planNamespaces(cfg *config.Config, spec Spec, plan *guest.Plan, b *box) (func([]int) error, error) {
	l, err := h.layOut(cfg, spec)
	if err != nil {
		return nil, err
	}
	trusted, err := l.writeTrust(b)
	if err != nil {
		return nil, err
	}
	who := currentUser()
	v := l.view(slices.Concat(devices(), trusted.mounts(), who.files(), l.addGitScript(), []guest.Mount{
		{Op: guest.OpProc, Path: "/proc"},
		{Op: guest.OpTerminals, Path: "/dev/pts", Source: "newinstance,ptmxmode=0666,mode=0620"},
		{Op: guest.OpTmpfs, Path: "/dev/shm", Source: "size=" + strconv.FormatUint(b.limits.memory/2, 10)},
		{Op: guest.OpLink, Path: "/dev/ptmx", Source: "pts/ptmx"},
		{Op: guest.OpLink, Path: "/dev/fd", Source: "/proc/self/fd"},
		{Op: guest.OpLink, Path: "/dev/stdin", Source: "/proc/self/fd/0"},
		{Op: guest.OpLink, Path: "/dev/stdout", Source: "/proc/self/fd/1"},
		{Op: guest.OpLink, Path: "/dev/stderr", Source: "/proc/self/fd/2"},
		{Op: guest.OpWritable, Path: "/tmp", Source: l.tmp},
		{Op: guest.OpLink, Path: "/var/tmp", Source: "/tmp"},
		l.mountHome(),
		{Op: guest.OpFile, Path: gitConfigInside, Source: l.gitConfig},
	}))

	b.guard = &guard{layout: l, view: v}
	searches := l.searches(v)
	if len(searches) > 0 {
		index, release := h.indexes.acquire(searches)
		b.guard.index, b.cleanups = index, append(b.cleanups, release)
	}
	shields, forbidden := b.guard.survey()
	l.doWithoutGit(b.guard.closed)

	l.linkCaches(cachesInside)
	caches, cacheLayer := l.mountCaches()
	home := stamps{}
	overlays := append(l.layerHome(home), l.layerCaches(v)...)
	b.cleanups = append(b.cleanups, cacheLayer.release, overlays.release)
	if l.readOnly() {
		downloads := b.loopback.downloads.Load()
		b.changedBeneath = func() bool {
			return len(spec.Hosts) == 0 && b.loopback.downloads.Load() != downloads || home.changed() != ""
		}
	}

	plan.Mounts, plan.Forbidden = slices.Concat(v, caches, overlays.mounts(), v.seals(), shields), forbidden
	plan.UIDMap, plan.GIDMap = who.maps()
	plan.MaxTasks, plan.OwnPIDMax = max(1024, tasksPerProcess*b.limits.processes), os.Geteuid() == 0 && kernelAtLeast(6, 14)
	plan.Env = l.environment(homeInside, "/tmp", gitConfigInside).with("USER="+who.name, "LOGNAME="+who.name).withSecrets(spec, trustInside)
	plan.Landlock = h.landlock().secondWall(slices.Concat(v, overlays.mounts()))
	b.walls = Walls{Tier: config.TierNamespaces}
	if plan.Landlock.Handled != 0 {
		b.walls.Landlock = int(h.landlock())
	}
	rules := slices.Concat(who.rules(), commonRules())
	if cfg.MultiTenant() {
		rules = append(rules, sharedDiskRules()...)
	}
	plan.Filter = compile(rules)

	checker := newPathChecker(b.guard, searches)
	if checker != nil {
		plan.Supervised = compile(slices.Concat(checker.rules(), rules))
	}

	return func(fds []int) error {
		overlays.mounted()
		cacheLayer.mounted()
		if len(fds) > 2 {
			b.supervise(fds[2], checker.judge)
			b.cleanups = append(b.cleanups, checker.close)
		}
		return h.enterLoopback(b, spec, fds[0], fds[1])
	}, nil
}

// enterLoopback takes over the two descriptors that an isolated guest hands back.
func (h *host) enterLoopback(b *box, spec Spec, proc, network int) error {
	n, release := h.loopbacks.acquire(loopbackKey{spec.Tenant, spec.Session, spec.Service})
	b.cleanups = append(b.cleanups, release)
	if n.namespace == nil {
		n.namespace = os.NewFile(uintptr(network), "loopback")
	} else {
		_ = unix.Close(network)
	}
	defer unix.Close(proc)
	root, err := os.OpenRoot("/proc/self/fd/" + strconv.Itoa(proc))
	if err != nil {
		return err
	}
	b.member = &member{box: b, spec: spec, proc: root}
	b.cleanups = append(b.cleanups, func() { n.remove(b.member) })
	return nil
}

func device(path string) guest.Mount {
	return guest.Mount{Op: guest.OpDevice, Path: path, Source: path}
}

func devices() []guest.Mount {
	return []guest.Mount{
		device("/dev/null"), device("/dev/zero"), device("/dev/full"),
		device("/dev/random"), device("/dev/urandom"), device("/dev/tty"),
	}
}

// user is who commands run as: the server's user, under the same numbers. Git keeps each file's
// owner in its index, and would take every file for changed under others.
type user struct {
	name     string
	uid, gid int
}

func currentUser() user {
	u := user{name: "sandbox", uid: os.Geteuid(), gid: os.Getegid()}
	if u.uid == 0 {
		u.name = "root"
	}
	return u
}

// rules let root seem to give files away, and the files stay its own. It has no capabilities here,
// but tar and its like take it for able to restore owners, and fail if it is not.
func (u user) rules() []rule {
	if u.uid != 0 {
		return nil
	}
	return always(pretend, append(legacyOwnerCalls(), unix.SYS_FCHOWN, unix.SYS_FCHOWNAT)...)
}

func (u user) maps() (uids, gids string) {
	return fmt.Sprintf("%d %d 1", u.uid, os.Geteuid()), fmt.Sprintf("%d %d 1", u.gid, os.Getegid())
}

// files returns the parts of /etc that describe the sandbox and not the host.
func (u user) files() []guest.Mount {
	hostname, _ := os.Hostname()
	return []guest.Mount{
		{Op: guest.OpFile, Path: "/etc/passwd", Source: fmt.Sprintf( // of two entries for root, the first counts
			"%s:x:%d:%d::%s:/bin/sh\nroot:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n", u.name, u.uid, u.gid, homeInside)},
		{Op: guest.OpFile, Path: "/etc/group", Source: fmt.Sprintf("%s:x:%d:\nroot:x:0:\nnogroup:x:65534:\n", u.name, u.gid)},
		{Op: guest.OpFile, Path: "/etc/hosts", Source: "127.0.0.1 localhost " + hostname + "\n::1 localhost\n"},
		{Op: guest.OpFile, Path: "/etc/nsswitch.conf", Source: "passwd: files\ngroup: files\nhosts: files\n"},
	}
}

func kernelAtLeast(major, minor int) bool {
	var name unix.Utsname
	var have [2]int
	if unix.Uname(&name) == nil {
		_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &have[0], &have[1])
	}
	return slices.Compare(have[:], []int{major, minor}) >= 0
}

func closeFDs(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}
