// Package share keeps each tenant's commands to its share of the processors, the memory and the
// disk, and keeps a reserve of the last two for everyone else.
//
// Where dispatch may make cgroups, the kernel shares out processors and memory. The rest is done
// by looking: while anything runs, a [Keeper] looks at it several times a second, and more often
// the less room there is. Nothing here is on the path of a step but a look at the disk's free space.
package share

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/reins/reins/services/internal/config"
)

// The time between two looks lies between these.
const (
	shortInterval = 10 * time.Millisecond
	longInterval  = 100 * time.Millisecond
)

// A Keeper has the shares of one replica. It is safe for concurrent use, and does nothing until a tenant does.
type Keeper struct {
	config *config.Source
	log    *slog.Logger
	// scratch names the folders whose entries are a tenant's /tmp, homes and caches.
	scratch func(tenant string) []string
	meters  meters
	groups  groups

	ctx   context.Context // ends at Close
	close context.CancelFunc
	walks sync.WaitGroup

	mu      sync.Mutex
	tenants map[string]*tenant
	timer   *time.Timer
	due     time.Time // of the next look, or zero

	looking sync.Mutex
	// prioritizeAt is when priorities are next looked at. The lock for looking guards it.
	prioritizeAt time.Time
}

type tenant struct {
	*Keeper
	name string

	// mu guards the rest, and the changing fields of the tenant's seats.
	mu    sync.Mutex
	seats map[*Seat]bool
	jobs  map[*job]bool
	// begunSinceLook says that something has begun since the last look, and may already have ended.
	begunSinceLook bool
	disk           account
	group          group
}

// New returns a Keeper, which must be closed after the sandboxes.
func New(cfg *config.Source, log *slog.Logger, scratch func(tenant string) []string) *Keeper {
	k := &Keeper{config: cfg, log: log, scratch: scratch, tenants: map[string]*tenant{}}
	k.ctx, k.close = context.WithCancel(context.Background())
	k.timer = time.AfterFunc(time.Hour, k.look)
	k.timer.Stop()
	k.meters = newMeters(k)
	return k
}

// Close removes the cgroups.
func (k *Keeper) Close() {
	k.mu.Lock()
	k.close()
	k.timer.Stop()
	k.mu.Unlock()
	k.walks.Wait()
	k.meters.close()
	if err := k.groups.close(); err != nil {
		k.log.Warn("the tenants' cgroups could not be removed; the next start does that", "error", err)
	}
}

func (k *Keeper) tenant(name string) *tenant {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.tenants[name] == nil {
		k.tenants[name] = &tenant{Keeper: k, name: name, seats: map[*Seat]bool{}, jobs: map[*job]bool{}}
	}
	return k.tenants[name]
}

func (k *Keeper) all() []*tenant {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Collect(maps.Values(k.tenants))
}

func (t *tenant) quotas() *config.Quotas { return &t.config.Current().For(t.name).Quotas }

// lookWithin makes sure of a look.
func (k *Keeper) lookWithin(wait time.Duration) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if due := time.Now().Add(wait); k.ctx.Err() == nil && (k.due.IsZero() || due.Before(k.due)) {
		k.due = due
		k.timer.Reset(wait)
	}
}

// look goes over the tenants that are at work, and comes again for as long as any is.
func (k *Keeper) look() {
	k.looking.Lock()
	defer k.looking.Unlock()
	k.mu.Lock()
	k.due = time.Time{}
	k.mu.Unlock()

	active := slices.DeleteFunc(k.all(), func(t *tenant) bool { return !t.takeActivity() })
	if len(active) == 0 {
		return
	}
	began, wait := time.Now(), k.keepMemoryReserve()
	for _, t := range active {
		t.tuneGroup()
		t.keepMemoryQuota()
		wait = min(wait, t.keepDisk())
	}
	// Thousands of processes must not turn looking at them into the main load.
	wait = min(max(wait, 4*time.Since(began)), time.Second)
	k.prioritize(active)
	k.lookWithin(wait)
}

func (t *tenant) takeActivity() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	active := t.begunSinceLook || len(t.jobs) > 0 || len(t.busySeats()) > 0
	t.begunSinceLook = false
	return active
}

// busySeats needs the tenant's lock.
func (t *tenant) busySeats() (busy []*Seat) {
	for s := range t.seats {
		if s.running > 0 {
			busy = append(busy, s)
		}
	}
	return busy
}

func (t *tenant) busy() []*Seat {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.busySeats()
}
