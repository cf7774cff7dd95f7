// Package notify says which entries of watched folders may have changed. One
// kernel queue serves the whole process, because a user may have only a few.
package notify

import "sync"

// maxNames is how many entries of one folder are named before all of it counts as changed.
const maxNames = 4096

// Names are entries of one folder. The name "" stands for the folder and all beneath it.
type Names map[string]struct{}

// A Set is the folders that one user watches, each under a key of the user's.
type Set[K comparable] struct {
	mu      sync.Mutex
	changed map[K]Names
	lost    bool
}

// A Watch is one folder of a Set.
type Watch struct {
	id   int32
	tell func(name string)
	lose func()
}

func (s *Set[K]) watch(key K) *Watch {
	return &Watch{tell: func(name string) { s.Mark(key, name) }, lose: func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.lost = true
	}}
}

// Mark notes a change that the kernel would not report.
func (s *Set[K]) Mark(key K, name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed == nil {
		s.changed = map[K]Names{}
	}
	if s.changed[key] == nil {
		s.changed[key] = Names{}
	} else if len(s.changed[key]) >= maxNames {
		name = ""
	}
	s.changed[key][name] = struct{}{}
}

// Take returns all that changed before the call and since the last one. If lost is
// set, anything may have.
func (s *Set[K]) Take() (changed map[K]Names, lost bool) {
	drain()
	s.mu.Lock()
	defer s.mu.Unlock()
	changed, lost, s.changed, s.lost = s.changed, s.lost, nil, false
	return changed, lost
}
