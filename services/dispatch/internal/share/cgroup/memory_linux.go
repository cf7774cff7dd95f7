package cgroup

import (
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/opencontainers/cgroups/fscommon"
)

// enclosing returns the process's own group and those above it.
var enclosing = sync.OnceValue(func() (groups []Group) {
	own, err := ownGroup()
	for dir := own.memory; err == nil && strings.HasPrefix(dir, mountPoint); dir = filepath.Dir(dir) {
		groups = append(groups, Group{own.v2, dir, dir})
	}
	return groups
})

// OwnKills is [Group.Kills] for the group that the process was started in.
func OwnKills() uint64 {
	if groups := enclosing(); len(groups) > 0 {
		return groups[0].Kills()
	}
	return 0
}

// Memory returns how much the process and all that it starts may have, and how much of that is
// left: on the machine, or under the limit of a container. It needs no right to write a cgroup.
// Both are 0 if they are unknown.
func Memory() (capacity, available int64) {
	text, _ := os.ReadFile("/proc/meminfo")
	info := func(name string) int64 {
		_, rest, _ := strings.Cut(string(text), name+":")
		number, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
		kib, _ := strconv.ParseInt(number, 10, 64)
		return kib << 10
	}
	capacity, available = info("MemTotal"), info("MemAvailable")+info("SwapFree")
	machine := capacity
	for _, g := range enclosing() {
		if limit := g.read(g.name("memory.limit_in_bytes", "memory.max")); limit > 0 && limit < machine {
			capacity, available = min(capacity, limit), min(available, limit-g.unreclaimable())
		}
	}
	return capacity, available
}

func (g *Group) read(file string) int64 {
	value, _ := fscommon.GetCgroupParamUint(g.memory, file)
	return int64(min(value, math.MaxInt64))
}

// unreclaimable leaves out what the kernel only caches of files and their names.
func (g *Group) unreclaimable() int64 {
	used := g.read(g.name("memory.usage_in_bytes", "memory.current"))
	for _, key := range []string{"inactive_file", "active_file", "slab_reclaimable"} {
		cached, _ := fscommon.GetValueByKey(g.memory, "memory.stat", g.name("total_"+key, key))
		used -= int64(cached)
	}
	if !g.v2 { // It does not say how much of the kernel's memory is a cache, which most is.
		used -= g.read("memory.kmem.usage_in_bytes")
	}
	return used
}
