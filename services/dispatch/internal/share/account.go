package share

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/reins/reins/services/dispatch/internal/share/ledger"
	"github.com/reins/reins/services/dispatch/internal/share/procs"
	"github.com/reins/reins/services/internal/space"
)

// A tenant's files are counted only if it has a quota, or a disk is down to its reserve. Even then
// a step costs no walk: a tenant cannot have grown by more than its disks have, which takes one
// system call to learn. Its files are walked when that growth comes near its room. Another's
// deletions can hide growth, so what the tenant is known to have written counts too, and now and
// then its files are walked anyway.
const (
	// slack is growth that is not worth a walk, such as the journals'.
	slack = 256 << 10
	// countWait is how long a call waits for a walk, which then goes on without it.
	countWait = 500 * time.Millisecond
	// Each walk earns a rest of urgentRest times its own length, and none starts while more than
	// maxRest is owed. So after a burst, walks take about a tenth of the time at most.
	urgentRest, maxRest = 10, 30 * time.Second
	// A routine walk, which no doubt about the count has called for, waits routineRest times as long
	// as the last one took, and at least routineEvery. At most every wholeEvery, a walk also covers
	// the folders that were not touched here, to find what other replicas have changed.
	routineRest              = 200
	routineEvery, wholeEvery = 10 * time.Second, 5 * time.Minute
	maxTouched               = 4096
)

// An account is what is known of a tenant's use of the disk.
type account struct {
	disks    []space.Disk
	lookedAt time.Time
	// near says that the last look found little room, or a quota.
	near bool
	// grown adds up each rise in what the disks hold.
	grown int64
	// written adds up the tenant's own writes since the last walk began, as far as they are known.
	written int64

	// used was counted at countedAt, when grown was grownThen.
	used, grownThen int64
	countedAt       time.Time
	// base is the tenant's use when a disk reached its reserve, and based says that it is set.
	base  int64
	based bool

	ledger  ledger.Ledger // belongs to the walk
	walking chan struct{} // closed when the walk has ended; nil if there is none
	touched map[string]bool
	// restUntil ends the rest that the walks so far have earned. The next routine walk is due at
	// routineAt, and the next one of all folders at wholeAt.
	restUntil, routineAt, wholeAt time.Time

	excess excess
}

// touch notes folders that may have changed.
func (a *account) touch(paths ...string) {
	if a.touched == nil { // Nothing has been counted yet.
		return
	}
	if len(a.touched) >= maxTouched {
		a.touched, a.wholeAt = map[string]bool{}, time.Time{}
	}
	for _, path := range paths {
		a.touched[path] = true
	}
}

// The methods from here to walk need the tenant's lock.

// standing looks at the disks, unless there was much room a moment ago.
func (t *tenant) standing() standing {
	a, cfg := &t.disk, t.config.Current()
	if a.near || time.Since(a.lookedAt) > longInterval/2 {
		disks := []space.Disk{space.Of(cfg.DataDir), space.Of(cfg.For(t.name).WorkspaceRoot)}
		disks = slices.CompactFunc(disks, func(a, b space.Disk) bool { return a.ID == b.ID && a.Size == b.Size })
		for i := range min(len(disks), len(a.disks)) {
			before, now := a.disks[i], disks[i]
			a.grown += max(before.FreeBytes-now.FreeBytes, 0) + max(now.Files-now.FreeFiles-before.Files+before.FreeFiles, 0)*ledger.EntryBytes
		}
		a.disks, a.lookedAt = disks, time.Now()
	}
	s := standing{a.disks, cfg.Local().Limits.DiskReserveBytes, cfg.For(t.name).Quotas.DiskBytes, cfg.MultiTenant(), a.used, a.used}
	if a.based = a.based && s.onAllowance(); a.based {
		s.base = a.base
	}
	return s
}

func (t *tenant) room() Room {
	r := t.standing().room()
	t.disk.near = r.quota > 0 || r.Bytes < tight
	return r
}

// countIsStale reports whether the count is too old to go by. A call needs some bytes; a look needs none.
func (t *tenant) countIsStale(r Room, needs int64) bool {
	a := &t.disk
	switch onAllowance := r.heavy > 0 && t.config.Current().MultiTenant(); {
	case r.quota == 0 && !onAllowance:
		return false
	case a.countedAt.IsZero(), onAllowance && !a.based:
		return true
	case needs > 0 && r.counted < needs: // Something may have been deleted.
		return len(a.touched) > 0 || time.Since(a.countedAt) > time.Second
	}
	// Half, because the history will want a copy of what has been written.
	return max(a.grown-a.grownThen, a.written) > max(r.counted/2, slack)
}

// startCount starts a walk if there is none and the tenant can afford one, and returns the channel of the walk.
func (t *tenant) startCount() chan struct{} {
	a := &t.disk
	if a.walking != nil || time.Until(a.restUntil) > maxRest {
		return a.walking
	}
	t.Keeper.mu.Lock()
	defer t.Keeper.mu.Unlock()
	if t.ctx.Err() == nil {
		a.walking = make(chan struct{})
		t.walks.Go(t.walk)
	}
	return a.walking
}

func (t *tenant) countIfOld() {
	if time.Now().After(t.disk.routineAt) {
		t.startCount()
	}
}

func (t *tenant) walk() {
	a, tenant, began := &t.disk, t.config.Current().For(t.name), time.Now()
	folders := append(t.scratch(t.name), tenant.WorkspaceRoot, tenant.HistoryRoot())
	t.mu.Lock()
	onAllowance := t.standing().onAllowance()
	grown, written, busy := a.grown, a.written, t.busySeats()
	for _, s := range busy {
		a.touch(s.Folders...)
	}
	for j := range t.jobs {
		a.touch(j.folder)
	}
	whole := began.After(a.wholeAt)
	if whole {
		a.touch(folders...)
	}
	touched := a.touched
	a.touched = map[string]bool{}
	t.mu.Unlock()

	var pids []int
	for _, s := range busy {
		pids = append(pids, s.pids()...)
	}
	used := a.ledger.Update(t.ctx, folders, touched) + procs.Unlinked(pids)

	now := time.Now()
	took := now.Sub(began)
	t.mu.Lock()
	first := a.countedAt.IsZero()
	a.used, a.grownThen, a.written, a.countedAt = used, grown, a.written-written, now
	if onAllowance && !a.based {
		a.base, a.based = used, true
	}
	a.restUntil = now.Add(max(a.restUntil.Sub(now), 0) + urgentRest*took)
	if a.routineAt = now.Add(max(routineEvery, routineRest*took)); whole {
		a.wholeAt = now.Add(max(wholeEvery, routineRest*took))
	}
	room, done := t.room(), a.walking
	grew := a.excess.grew(room, first)
	a.walking = nil
	t.mu.Unlock()
	if close(done); grew {
		t.stopGrowth(room)
	}
}

// Room returns a tenant's room for a call that needs some bytes, after a short wait for a count if
// the last is in doubt. The paths are those that have just been written.
func (k *Keeper) Room(ctx context.Context, tenant string, needs int64, written ...string) Room {
	t := k.tenant(tenant)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.disk.touch(written...)
	room := t.room()
	if t.countIsStale(room, max(needs, 1)) {
		t.awaitCount(ctx, countWait)
		room = t.room()
	} else if room.counted < math.MaxInt64 {
		t.countIfOld()
	}
	return room
}

// Wrote says that a tenant has written so many bytes, which may have replaced others.
func (k *Keeper) Wrote(tenant string, bytes int64) {
	t := k.tenant(tenant)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.disk.written += bytes
}

// awaitCount needs the tenant's lock, and lets go of it meanwhile.
func (t *tenant) awaitCount(ctx context.Context, patience time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	await := func(done chan struct{}) {
		if done != nil {
			t.mu.Unlock()
			defer t.mu.Lock()
			select {
			case <-done:
			case <-ctx.Done():
			}
		}
	}
	await(t.disk.walking) // It may have begun too early.
	await(t.startCount())
}

// Writes says that a path is being written or deleted, and returns the tenant's room without waiting.
func (k *Keeper) Writes(tenant, path string) Room {
	t := k.tenant(tenant)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.disk.touch(path)
	return t.room()
}
