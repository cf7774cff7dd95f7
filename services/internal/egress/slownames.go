package egress

import (
	"context"
	"net/netip"
	"sync"
	"time"
)

const (
	// A connection waits this long for DNS, and only briefly for a name whose last lookup took longer.
	lookupWait      = 2 * time.Second
	briefLookupWait = 50 * time.Millisecond
	// slowNameLife is how long a name that is not used counts as slow.
	slowNameLife = 10 * time.Minute
	maxSlowNames = 1024
)

type lookupFunc func(ctx context.Context, network, host string) ([]netip.Addr, error)

// behindProxy belongs to the process, as its resolver does.
var behindProxy slowNames

// slowNames looks up hosts behind a proxy, where DNS may never answer. It goes by name, so
// that one whose server is silent on purpose spares no other its check.
type slowNames struct {
	mu    sync.Mutex
	names map[string]slowName
}

type slowName struct {
	// late is an answer that came after the wait. Later connections are judged by it.
	late []netip.Addr
	used time.Time
}

func (s *slowNames) resolve(ctx context.Context, lookup lookupFunc, host string) []netip.Addr {
	s.mu.Lock()
	wait := lookupWait
	if time.Since(s.names[host].used) < slowNameLife {
		wait = briefLookupWait
	}
	s.mu.Unlock()
	answer := make(chan []netip.Addr, 1)
	go func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), dialTimeout)
		defer cancel()
		started := time.Now()
		found, _ := lookup(ctx, "ip", host)
		if time.Since(started) < lookupWait {
			s.forget(host)
		} else {
			s.note(host, found)
		}
		answer <- found
	}()
	select {
	case found := <-answer:
		return found
	case <-ctx.Done():
		return nil
	case <-time.After(wait):
		return s.note(host, nil)
	}
}

// note marks a name as slow, and returns its latest answer.
func (s *slowNames) note(host string, late []netip.Addr) []netip.Addr {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(late) == 0 {
		late = s.names[host].late
	}
	if s.names == nil || len(s.names) >= maxSlowNames {
		s.names = map[string]slowName{}
	}
	s.names[host] = slowName{late, time.Now()}
	return late
}

func (s *slowNames) forget(host string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.names, host)
}
