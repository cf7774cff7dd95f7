package share

import (
	"fmt"
	"time"

	"github.com/reins/reins/services/dispatch/internal/share/cgroup"
	"github.com/reins/reins/services/internal/space"
)

// Measured takes a sandbox's report of the memory that each of its commands has.
func (s *Seat) Measured(memory map[uint32]int64) {
	if s == nil {
		return
	}
	s.t.mu.Lock()
	s.memory = memory
	s.t.mu.Unlock()
	s.t.keepMemoryQuota()
}

// A holding is a tenant's memory, and the command that has the most of it.
type holding struct {
	total   int64
	seat    *Seat
	command uint32
	// bounded says that the kernel holds all of it to the quota.
	bounded bool
	// stuck says that the kernel is killing, and can free little by it: most of the memory is in files.
	stuck bool
}

func (t *tenant) holding() holding {
	t.mu.Lock()
	defer t.mu.Unlock()
	h, largest := holding{bounded: t.group.bounded}, int64(0)
	for s := range t.seats {
		h.bounded = h.bounded && s.Grouped
		for command, bytes := range s.memory {
			if h.total += bytes; bytes > largest {
				h.seat, h.command, largest = s, command, bytes
			}
		}
	}
	h.stuck = h.command == Leftovers && largest > t.group.limit/2 && time.Since(t.group.killedAt) < time.Second
	return h
}

func (t *tenant) keepMemoryQuota() {
	switch quota, h := t.quotas().MemoryBytes, t.holding(); {
	case quota > 0 && h.total > quota && !h.bounded:
		h.seat.end(h.command, memoryQuota, pastMemoryQuota(quota))
	case h.stuck:
		why, reason := t.kernelCause()
		h.seat.end(Leftovers, why, reason)
	}
}

func pastMemoryQuota(quota int64) string {
	return fmt.Sprintf("the tenant's commands together needed more than its %s of memory (quotas.memory_bytes)", space.Show(quota))
}

const pastMemoryReserve = "the server was running out of memory, of which it keeps a reserve (limits.memory_reserve_bytes)"

// keepMemoryReserve ends the largest command of the tenant that has the most, if memory is short.
// It returns how long the next look can wait.
func (k *Keeper) keepMemoryReserve() time.Duration {
	cfg := k.config.Current()
	configured := cfg.Local().Limits.MemoryReserveBytes
	var heaviest holding
	for _, t := range k.all() {
		if h := t.holding(); h.total > heaviest.total {
			heaviest = h
		}
	}
	// Less than this is not the cause of a shortage, and would not end it.
	const negligible = 32 << 20
	if configured == 0 || heaviest.total < negligible {
		return longInterval
	}
	capacity, available := cgroup.Memory()
	reserve := reserveOf(configured, capacity)
	least := reserve
	if !cfg.MultiTenant() { // The user's own programs may well keep the machine this full.
		least /= floorPart
	}
	switch {
	case available >= 4*reserve:
		return longInterval
	case available < least:
		heaviest.seat.end(heaviest.command, memoryReserve, pastMemoryReserve)
	}
	return shortInterval
}

// kernelCause says why the kernel kills in the tenant's cgroup.
func (t *tenant) kernelCause() (_ cause, reason string) {
	if quota := t.quotas().MemoryBytes; quota > 0 {
		return memoryQuota, pastMemoryQuota(quota)
	}
	return memoryReserve, pastMemoryReserve
}

// KillsFromNow returns a function that reports whether the kernel has since killed, for want of
// memory, a process that may be of a tenant's command. The kernel counts kills only by cgroup.
func (k *Keeper) KillsFromNow(tenant string, sandboxed bool) func() bool {
	t := k.tenant(tenant)
	inGroup := func() (kills uint64, grouped bool) {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.group.Group == nil || !sandboxed {
			return 0, false
		}
		return t.group.Kills(), true
	}
	// The tenant's group may be made only when the command starts.
	before, _ := inGroup()
	ownBefore := cgroup.OwnKills()
	return func() bool {
		if kills, grouped := inGroup(); grouped {
			return kills > before
		}
		return cgroup.OwnKills() > ownBefore
	}
}

// Note says if the kernel has killed a process of the tenant's for memory since the command began.
func (c Terms) Note() string {
	if c.seat == nil || !c.seat.Grouped {
		return ""
	}
	t := c.seat.t
	t.tuneGroup()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.group.kills == c.kills {
		return ""
	}
	_, reason := t.kernelCause()
	return "While the command ran, the kernel killed a process: " + reason + "."
}
