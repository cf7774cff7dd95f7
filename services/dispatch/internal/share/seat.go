package share

import (
	"context"
	"maps"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// Leftovers is the command id that owns what no real command of a sandbox is known to own, such as
// the files in its /dev/shm. Ending it ends the whole sandbox.
const Leftovers = 0

// A Sandbox is what the Keeper knows of one, and can do to it.
type Sandbox struct {
	Tenant string
	// Folders are those that its commands can fill.
	Folders []string
	// Grouped says that it is in the tenant's cgroup.
	Grouped bool
	// Processes lists the ids of each command's processes.
	Processes func() map[uint32][]int
	// Trusted reports whether a command is Reins's own, which is not to blame for a full disk.
	Trusted func(command uint32) bool
	// End kills a command, whose result then has the note. It does not wait.
	End func(command uint32, note string)
}

// A Seat is a sandbox's place in its tenant's share. A nil one has no limits.
type Seat struct {
	Sandbox
	t *tenant

	// The tenant's lock guards the rest.
	running int
	began   time.Time // the last command
	memory  map[uint32]int64
	writes  writes
	// ending is the last command that was told to end, at endingAt.
	ending   uint32
	endingAt time.Time
}

// Seat takes a sandbox in, until it leaves. A nil Keeper gives no seat.
func (k *Keeper) Seat(sandbox Sandbox) *Seat {
	if k == nil {
		return nil
	}
	s := &Seat{Sandbox: sandbox, t: k.tenant(sandbox.Tenant)}
	s.t.mu.Lock()
	defer s.t.mu.Unlock()
	s.t.seats[s] = true
	return s
}

// Leave follows the end of the sandbox.
func (s *Seat) Leave() {
	if s != nil {
		s.t.mu.Lock()
		defer s.t.mu.Unlock()
		delete(s.t.seats, s)
	}
}

// Terms are those on which one command runs.
type Terms struct {
	// MaxFile is the length that a file may reach, or negative for any.
	MaxFile int64

	seat  *Seat
	kills uint64
}

// Begin precedes each command. Done must follow once none of its processes is left.
func (s *Seat) Begin() Terms {
	if s == nil {
		return Terms{MaxFile: -1}
	}
	t := s.t
	t.mu.Lock()
	s.running, s.began, t.begunSinceLook = s.running+1, time.Now(), true
	room, kills := t.room(), t.group.kills
	t.mu.Unlock()
	t.lookWithin(room.nextLook())
	return Terms{room.MaxFile, s, kills}
}

// Done says that the command has ended.
func (c Terms) Done() {
	if s := c.seat; s != nil {
		s.t.mu.Lock()
		defer s.t.mu.Unlock()
		s.running--
		s.t.disk.touch(s.Folders...)
	}
}

// Wrote is [Keeper.Wrote] for one of the sandbox's commands.
func (s *Seat) Wrote(bytes int64) {
	if s != nil && bytes > 0 {
		s.t.Wrote(s.Tenant, bytes)
	}
}

// A cause is a limit at which commands are ended, as the metrics name it.
type cause string

const (
	diskQuota     cause = "disk_quota"
	diskReserve   cause = "disk_reserve"
	memoryQuota   cause = "memory_quota"
	memoryReserve cause = "memory_reserve"
)

// end may come again while a command is on its way out.
func (s *Seat) end(command uint32, why cause, reason string) {
	s.t.mu.Lock()
	again := s.ending == command && time.Since(s.endingAt) < 5*time.Second
	s.ending, s.endingAt = command, time.Now()
	s.t.mu.Unlock()
	if s.End(command, "The command was killed: "+reason+"."); !again {
		s.t.noteEnded(why)
	}
}

func (t *tenant) noteEnded(why cause) {
	t.log.Warn("a command was ended at a limit", "tenant", t.name, "cause", string(why))
	t.meters.ended.Add(context.Background(), 1, metric.WithAttributes(t.label(), attribute.String("reins.cause", string(why))))
}

func (s *Seat) pids() []int { return slices.Concat(slices.Collect(maps.Values(s.Processes()))...) }
