package cluster

import (
	"context"
	"time"

	"github.com/reins/reins/services/session/internal/store"
)

// owner is a replica that calls are being forwarded to.
type owner struct {
	alive context.Context
	calls int
	stops store.StopWatch
}

// watch returns a context that ends when a replica loses its leases, or with a
// *store.StoppedError as its cause when it stays stopped and keeps them. Its
// connections are still open, so nothing else would end the wait for it.
func (f *Forwarder) watch(replica string) (alive context.Context, leave func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	o := f.owners[replica]
	if o == nil {
		alive, lost := context.WithCancelCause(f.stopped)
		o = &owner{alive: alive}
		f.owners[replica] = o
		go func() {
			var why error
			for why == nil {
				why = f.look(replica, o)
			}
			lost(why)
		}()
	}
	o.calls++
	return o.alive, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		o.calls--
	}
}

// look waits a little. If the owner is then dead, stuck or without calls, it
// forgets it, and returns the error for those calls.
func (f *Forwarder) look(replica string, o *owner) (why error) {
	select {
	case <-o.alive.Done():
		return errMoving()
	case <-time.After(min(f.opts.Lease/10, 500*time.Millisecond)):
	}
	at, err := f.opts.Store.Locate(o.alive, replica)
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case o.stops.Stuck(at.Stopped):
		why = &store.StoppedError{PID: at.Stopped, Sent: true}
	case o.calls == 0, err == nil && !at.Alive:
		why = errMoving()
	default:
		return nil
	}
	delete(f.owners, replica)
	return why
}
