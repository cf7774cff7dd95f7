// Package admission decides whether work may start: whether there is room for
// another turn, and whether there is anything left to spend.
package admission

import (
	"sync"

	"github.com/reins/reins/services/internal/fault"
)

// Slots counts the running turns of each tenant. A turn that waits for a human holds none.
type Slots struct {
	mu       sync.Mutex
	total    int
	byTenant map[string]int
}

// Take refuses at once rather than queue. With several tenants, the last quarter
// of the capacity is kept for those under an equal share, reckoned with room for
// one more, so a busy tenant can never shut out a quiet one.
func (s *Slots) Take(tenant string, quota, capacity int, shared bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	running := s.byTenant[tenant]
	switch {
	case quota > 0 && running >= quota:
		return fault.New(fault.RateLimited, "the tenant already runs %d turns, which is its quota; try again when one ends", running)
	case s.total >= capacity:
		return fault.New(fault.RateLimited, "the server already runs %d turns, which is its limit; try again shortly", s.total)
	case shared && running > 0 && s.total >= capacity*3/4 && running >= capacity/(len(s.byTenant)+1):
		return fault.New(fault.RateLimited, "the server is nearly full, and the tenant runs its share of %d turns; try again when one ends", running)
	}
	s.count(tenant, 1)
	return nil
}

// Add counts turns in or out, whatever the load.
func (s *Slots) Add(tenant string, n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count(tenant, n)
}

func (s *Slots) count(tenant string, n int) {
	if s.byTenant == nil {
		s.byTenant = map[string]int{}
	}
	s.total += n
	if s.byTenant[tenant] += n; s.byTenant[tenant] == 0 {
		delete(s.byTenant, tenant)
	}
}

// Running returns the number of turns of one tenant.
func (s *Slots) Running(tenant string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byTenant[tenant]
}
