// Package fair shares a service's processors between tenants, however many sessions each has.
//
// Go's scheduler treats goroutines alike, so a tenant with 64 busy sessions would get 64 times
// the time of a tenant with one. A [Gate] lets only a few pieces of work run at once, and the rest
// wait by tenant. While only one tenant is about, nothing waits.
package fair

import (
	"context"
	"slices"
	"sync"
	"time"
)

// presence is how long a tenant counts as being about. It outlasts a model's reply, so that the
// tenant's next step does not come upon a crowd that has been let in meanwhile.
const presence = time.Minute

// A Gate has places, which it gives to the tenant that has had the least time for its weight.
// Set the fields before its first use.
type Gate struct {
	// Places is how many pieces of work run at once. A tenant with no other work never waits, and may make it more.
	Places int
	// Lease is how long work keeps its place. Work that takes longer is most likely waiting for
	// something else, and goes on without one.
	Lease time.Duration

	mu      sync.Mutex
	tenants map[string]*tenant // those that hold a place, or wait for one
	taken   int
	// clock is the service of the tenant that was last chosen. One that arrives starts there, so
	// idleness earns nothing.
	clock float64
	// last is the tenant that came last, at lastAt, and otherAt is when another did.
	last            string
	lastAt, otherAt time.Time
}

type tenant struct {
	name   string
	weight float64
	// service is the time for which it has held places, in seconds, over its weight.
	service float64
	holds   int
	waiting []*Place
}

// A Place is the right to run. A tenant that is alone gets nil, on which every method works.
type Place struct {
	gate    *Gate
	tenant  *tenant
	granted chan struct{}
	// extra says that it was given although none was free, and so is not among those taken.
	// Otherwise a stream of tenants that never wait would keep out all those that do.
	extra bool
	// The gate's lock guards these.
	since time.Time
	lease *time.Timer // nil unless it is held
}

// Enter waits for a place, and says how long that took. It returns nil if the tenant is alone, or if ctx ends first.
func (g *Gate) Enter(ctx context.Context, name string, weight int) (*Place, time.Duration) {
	p, waits := g.ask(name, weight)
	if !waits {
		return p, 0
	}
	began := time.Now()
	select {
	case <-p.granted:
	case <-ctx.Done():
		p.Leave()
		p = nil
	}
	return p, time.Since(began)
}

func (g *Gate) ask(name string, weight int) (_ *Place, waits bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.shared(name) {
		return nil, false
	}
	t := g.tenants[name]
	p := &Place{gate: g, tenant: t, granted: make(chan struct{})}
	if t == nil {
		if g.tenants == nil {
			g.tenants = map[string]*tenant{}
		}
		p.tenant = &tenant{name: name, weight: float64(weight), service: g.clock}
		g.tenants[name], p.extra = p.tenant, g.taken >= g.Places
		g.grant(p)
		return p, false
	}
	t.weight, t.waiting = float64(weight), append(t.waiting, p)
	g.fill()
	return p, p.lease == nil
}

// Announce says that a tenant will soon have work, so that the others begin to take turns.
func (g *Gate) Announce(name string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.shared(name)
}

// shared notes that a tenant has come, and reports whether another is about.
func (g *Gate) shared(name string) bool {
	now := time.Now()
	if name != g.last {
		g.last, g.otherAt = name, g.lastAt
	}
	g.lastAt = now
	return now.Sub(g.otherAt) < presence
}

// fill gives out the places that are free.
func (g *Gate) fill() {
	for g.taken < g.Places {
		var next *tenant
		for _, t := range g.tenants {
			if len(t.waiting) > 0 && (next == nil || t.service < next.service) {
				next = t
			}
		}
		if next == nil {
			return
		}
		// One that has left its share unused may not save it up.
		next.service = max(next.service, g.clock-g.Lease.Seconds()/next.weight)
		g.clock = max(g.clock, next.service)
		p := next.waiting[0]
		next.waiting = slices.Delete(next.waiting, 0, 1)
		g.grant(p)
	}
}

// grant charges for the whole lease. Leave gives back what was not used.
func (g *Gate) grant(p *Place) {
	if !p.extra {
		g.taken++
	}
	p.tenant.holds++
	p.tenant.service += g.Lease.Seconds() / p.tenant.weight
	p.since, p.lease = time.Now(), time.AfterFunc(g.Lease, p.Leave)
	close(p.granted)
}

// Held reports whether the place has been neither left nor lost.
func (p *Place) Held() bool {
	if p == nil {
		return false
	}
	p.gate.mu.Lock()
	defer p.gate.mu.Unlock()
	return p.lease != nil
}

// Leave gives the place up. It may be called more than once.
func (p *Place) Leave() {
	if p == nil {
		return
	}
	g, t := p.gate, p.tenant
	g.mu.Lock()
	defer g.mu.Unlock()
	if p.lease != nil {
		p.lease.Stop()
		p.lease = nil
		if !p.extra {
			g.taken--
		}
		t.holds--
		t.service -= max(g.Lease-time.Since(p.since), 0).Seconds() / t.weight
	} else if i := slices.Index(t.waiting, p); i >= 0 {
		t.waiting = slices.Delete(t.waiting, i, i+1)
	} else {
		return
	}
	if t.holds == 0 && len(t.waiting) == 0 {
		delete(g.tenants, t.name)
	}
	g.fill()
}
