package cgroup

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fscommon"
	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/dispatch/internal/share/procs"
)

const (
	mountPoint    = "/sys/fs/cgroup"
	treePrefix    = "reins-dispatch-"
	servicesGroup = "reins-services"
	controllers   = "+cpu +memory"
)

// A Group has a folder for each controller. In version 2 the two are the same.
type Group struct {
	v2          bool
	cpu, memory string
}

func (g Group) folders() []string { return slices.Compact([]string{g.cpu, g.memory}) }

func (g Group) child(name string) Group {
	return Group{g.v2, filepath.Join(g.cpu, name), filepath.Join(g.memory, name)}
}

// ownGroup finds the group that the process was started in.
func ownGroup() (own Group, err error) {
	// The library would log this to standard error.
	if _, err := os.Stat(mountPoint); err != nil {
		return own, err
	}
	if !cgroups.IsCgroup2UnifiedMode() {
		if own.cpu, err = cgroups.GetOwnCgroupPath("cpu"); err == nil {
			own.memory, err = cgroups.GetOwnCgroupPath("memory")
		}
		return own, err
	}
	paths, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
	dir := strings.TrimSuffix(filepath.Join(mountPoint, paths[""]), "/"+servicesGroup)
	return Group{true, dir, dir}, err
}

// A Tree holds the groups of one process.
type Tree struct {
	top Group
	// locks tell other processes that the tree's owner is alive.
	locks []*os.File
	// undo takes back what was changed in the process's own group.
	undo func() error
}

// Open makes the tree, and removes those that crashed processes have left beside it.
func Open() (*Tree, error) {
	own, err := ownGroup()
	if err != nil {
		return nil, err
	}
	return openIn(own)
}

func openIn(own Group) (_ *Tree, err error) {
	t := &Tree{top: own.child(fmt.Sprint(treePrefix, os.Getpid(), "-", rand.Text()[:8])), undo: func() error { return nil }}
	defer func() {
		if err != nil {
			_ = t.Close()
		}
	}()
	for _, dir := range t.top.folders() {
		removeAbandoned(filepath.Dir(dir))
		lock, err := makeLocked(dir)
		if err != nil {
			return nil, err
		}
		t.locks = append(t.locks, lock)
	}
	if !own.v2 {
		_ = cgroups.WriteFile(t.top.memory, "memory.use_hierarchy", "1") // From Linux 5.11 there is no other way.
		return t, nil
	}
	if err := t.delegate(own); err != nil {
		return nil, err
	}
	return t, cgroups.WriteFile(t.top.cpu, "cgroup.subtree_control", controllers)
}

// delegate gives the children of the process's own group the controllers. Version 2 allows that
// only in a group with no processes, so this one moves into a child, with what it has started.
func (t *Tree) delegate(own Group) error {
	lists := func(file string) bool {
		text, _ := cgroups.ReadFile(own.cpu, file)
		return slices.Contains(strings.Fields(text), "cpu") && slices.Contains(strings.Fields(text), "memory")
	}
	if lists("cgroup.subtree_control") {
		return nil
	} else if !lists("cgroup.controllers") {
		return fmt.Errorf("%s lacks the controllers cpu and memory", own.cpu)
	}
	before, errBefore := cgroups.GetPids(own.cpu)
	ours := append(procs.Beneath(os.Getpid()), os.Getpid())
	// A child that has ended meanwhile is not among ours, and is no stranger either.
	after, errAfter := cgroups.GetPids(own.cpu)
	if err := cmp.Or(errBefore, errAfter); err != nil {
		return err
	}
	if slices.ContainsFunc(before, func(pid int) bool { return slices.Contains(after, pid) && !slices.Contains(ours, pid) }) {
		return fmt.Errorf("other programs run in %s too", own.cpu)
	}
	leaf := own.child(servicesGroup).cpu
	if err := os.Mkdir(leaf, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	t.undo = func() error {
		_ = cgroups.WriteFile(own.cpu, "cgroup.subtree_control", strings.ReplaceAll(controllers, "+", "-"))
		return cmp.Or(moveAll(leaf, own.cpu), cgroups.RemovePath(leaf))
	}
	return cmp.Or(moveAll(own.cpu, leaf), cgroups.WriteFile(own.cpu, "cgroup.subtree_control", controllers))
}

// moveAll lists the group again until it is empty, since a process may fork before it is moved.
func moveAll(from, to string) error {
	for range 100 {
		pids, err := cgroups.GetPids(from)
		for _, pid := range pids {
			if failure := cgroups.WriteCgroupProc(to, pid); !errors.Is(failure, unix.ESRCH) {
				err = cmp.Or(err, failure)
			}
		}
		if err != nil || len(pids) == 0 {
			return err
		}
		time.Sleep(time.Millisecond) // One that is exiting cannot be moved.
	}
	return fmt.Errorf("%s cannot be emptied", from)
}

func lock(dir string, how int) (*os.File, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), how); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// makeLocked tries again if another process takes the new folder for abandoned before it is locked.
func makeLocked(dir string) (file *os.File, err error) {
	for range 5 {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return nil, err
		}
		if file, err = lock(dir, unix.LOCK_EX); err == nil {
			if _, err = os.Stat(dir); err == nil {
				return file, nil
			}
			file.Close()
		}
	}
	return nil, err
}

// removeAbandoned removes the trees that nobody has locked. Their sandboxes ended with their owners.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), treePrefix) {
			continue
		}
		if file, err := lock(filepath.Join(parent, entry.Name()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
			_ = cgroups.RemovePath(file.Name()) // The next start tries again.
			file.Close()
		}
	}
}

// Version is 1 or 2.
func (t *Tree) Version() int {
	if t.top.v2 {
		return 2
	}
	return 1
}

// LimitMemory bounds all the groups together.
func (t *Tree) LimitMemory(bytes int64) error { return t.top.LimitMemory(bytes) }

// Group makes a tenant's group, if it is not there.
func (t *Tree) Group(tenant string) (*Group, error) {
	g := t.top.child("tenant-" + tenant)
	for _, dir := range g.folders() {
		if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
	}
	return &g, nil
}

// Close removes the groups, whose processes must have been killed.
func (t *Tree) Close() (err error) {
	for _, lock := range t.locks {
		err = errors.Join(err, cgroups.RemovePath(lock.Name()), lock.Close())
	}
	return errors.Join(err, t.undo())
}

// Entries opens the files to which a thread writes "0" to join the group, with all that it then starts.
// In version 1 only that thread moves, which spares the kernel a wait of several milliseconds.
func (g *Group) Entries() (files []*os.File, err error) {
	for _, dir := range g.folders() {
		file, err := cgroups.OpenFile(dir, g.name("tasks", "cgroup.procs"), os.O_WRONLY)
		if err != nil {
			for _, file := range files {
				file.Close()
			}
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

func (g *Group) name(v1, v2 string) string {
	if g.v2 {
		return v2
	}
	return v1
}

// Weigh sets the group's part of the processors. The usual weight is 100.
func (g *Group) Weigh(weight int) error {
	return cgroups.WriteFile(g.cpu, g.name("cpu.shares", "cpu.weight"), g.name(strconv.Itoa(weight*1024/100), strconv.Itoa(weight)))
}

// LimitMemory bounds the group, and keeps it from swap. 0 is no limit. If the group already has
// more, version 1 fails and version 2 kills.
func (g *Group) LimitMemory(bytes int64) error {
	limit := strconv.FormatInt(bytes, 10)
	if bytes == 0 {
		limit = g.name("-1", "max")
	}
	_ = cgroups.WriteFile(g.memory, g.name("memory.swappiness", "memory.swap.max"), "0") // A kernel without swap has no such file.
	return cgroups.WriteFile(g.memory, g.name("memory.limit_in_bytes", "memory.max"), limit)
}

// Kills counts the group's processes that the kernel has killed for want of memory.
func (g *Group) Kills() uint64 {
	kills, _ := fscommon.GetValueByKey(g.memory, g.name("memory.oom_control", "memory.events"), "oom_kill")
	return kills
}
