package share

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/reins/reins/services/dispatch/internal/share/procs"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/space"
)

// A job is work of dispatch's own that fills a folder for a tenant, such as a clone.
type job struct {
	folder string
	cancel context.CancelCauseFunc
	// most is the account's growth at which the job will have used the room that it began with.
	most int64
}

// Watch returns a context that ends, with the limit as its cause, if the work that fills a folder outgrows the tenant's room.
func (k *Keeper) Watch(ctx context.Context, tenant, folder string) (_ context.Context, done func()) {
	t, j := k.tenant(tenant), &job{folder: folder}
	ctx, j.cancel = context.WithCancelCause(ctx)
	t.mu.Lock()
	room := t.room()
	j.most, t.jobs[j] = t.disk.grown+min(room.Bytes, math.MaxInt64/2), true
	t.mu.Unlock()
	k.lookWithin(room.nextLook())
	return ctx, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.jobs, j)
		t.disk.touch(folder)
		j.cancel(nil)
	}
}

// excess follows a tenant that has more than it may. It is left to read and delete, and only not to grow.
type excess struct {
	// least is the lowest count since then, or 0 while it has room.
	least int64
	// unexplained counts the times that it has grown with no command seen to write.
	unexplained int
	// checked is the account's growth when heavy writers were last looked for.
	checked int64
}

// grew takes in a new count, and reports whether the tenant has just gone past its room, or further past it.
func (e *excess) grew(r Room, first bool) bool {
	switch {
	case r.counted >= 0:
		e.least, e.unexplained = 0, 0
		return false
	case first || e.least > 0 && r.used <= e.least+slack:
		if first || r.used < e.least {
			e.least = r.used
		}
		return false
	}
	e.least = r.used
	return true
}

// keepDisk checks the tenant's disk at each look, and ends what is filling the reserve. It returns how long the next look can wait.
func (t *tenant) keepDisk() time.Duration {
	t.mu.Lock()
	a, room := &t.disk, t.room()
	if t.countIsStale(room, 0) {
		t.startCount()
	} else if room.counted < math.MaxInt64 {
		t.countIfOld()
	}
	// A count would take too long to save the reserve.
	filling := room.heavy > 0 && a.grown > a.excess.checked+slack
	if filling {
		a.excess.checked = a.grown
		for j := range t.jobs {
			if a.grown > j.most {
				j.cancel(Room{}.Err())
			}
		}
	}
	busy, near, inMemory := t.busySeats(), a.near, t.inMemory()
	t.mu.Unlock()

	if filling {
		if inMemory { // A pipe counts too then, and nothing says yet that this tenant is the one that grows.
			busy = slices.DeleteFunc(busy, func(s *Seat) bool { return !slices.ContainsFunc(s.pids(), procs.WritesAFile) })
		}
		endWriters(busy, inMemory, room.heavy, Room{cause: diskReserve})
	} else if near {
		for _, s := range busy {
			s.keepWritesRecent(inMemory)
		}
	}
	return room.nextLook()
}

// inMemory needs the tenant's lock.
func (t *tenant) inMemory() bool {
	return slices.ContainsFunc(t.disk.disks, func(d space.Disk) bool { return d.InMemory })
}

// stopGrowth ends the work that has taken the tenant past its room. Not every write is counted
// for a process, so if the tenant grows again with none to blame, all of its commands end.
func (t *tenant) stopGrowth(room Room) {
	t.mu.Lock()
	for j := range t.jobs {
		j.cancel(room.Err())
	}
	busy, inMemory, hadJobs := t.busySeats(), t.inMemory(), len(t.jobs) > 0
	t.mu.Unlock()
	if endWriters(busy, inMemory, slack, room) || hadJobs {
		return
	}
	t.mu.Lock()
	t.disk.excess.unexplained++
	again := t.disk.excess.unexplained > 1
	t.mu.Unlock()
	if again {
		endWriters(busy, inMemory, 0, room)
	}
}

// endWriters ends the commands that have lately written at least so much, but for those that are
// far behind the first. With 0 it ends all. It reports whether there was any.
func endWriters(seats []*Seat, inMemory bool, least int64, room Room) (found bool) {
	written, bar := map[*Seat]map[uint32]int64{}, least
	for _, s := range seats {
		written[s] = s.recentWrites(inMemory)
		maps.DeleteFunc(written[s], func(command uint32, _ int64) bool { return s.Trusted(command) })
		for _, bytes := range written[s] {
			if least > 0 {
				bar = max(bar, bytes/4)
			}
		}
	}
	for s, commands := range written {
		for command, bytes := range commands {
			if bytes >= bar {
				s.end(command, room.cause, fault.Message(room.Err()))
				found = true
			}
		}
	}
	return found
}

// writes has two earlier readings of what a sandbox's commands had written. What counts as recent is
// all since the older, so that a server is not blamed for what it wrote yesterday.
type writes struct {
	older, newer map[uint32]int64
	at           time.Time
}

const readingEvery = time.Second

func (s *Seat) keepWritesRecent(inMemory bool) {
	s.t.mu.Lock()
	// A command that has only just begun has nothing but recent writes.
	due := time.Since(s.writes.at) >= readingEvery && (time.Since(s.began) >= readingEvery || s.running > 1)
	s.t.mu.Unlock()
	if due {
		s.recentWrites(inMemory)
	}
}

func (s *Seat) recentWrites(inMemory bool) map[uint32]int64 {
	now := map[uint32]int64{}
	for command, pids := range s.Processes() {
		for _, pid := range pids {
			now[command] += procs.Written(pid, inMemory)
		}
	}
	s.t.mu.Lock()
	defer s.t.mu.Unlock()
	w := &s.writes
	switch age := time.Since(w.at); {
	case age > 3*readingEvery && time.Since(s.began) > 3*readingEvery:
		w.older, w.newer, w.at = now, now, time.Now()
	case age >= readingEvery:
		for command, bytes := range now {
			if !inMemory {
				s.t.disk.written += max(bytes-w.newer[command], 0)
			}
		}
		w.older, w.newer, w.at = w.newer, now, time.Now()
	}
	recent := maps.Clone(now)
	for command := range recent {
		recent[command] = max(recent[command]-w.older[command], 0)
	}
	return recent
}
