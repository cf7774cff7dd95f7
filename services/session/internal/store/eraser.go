package store

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"
)

const (
	// An erasure reads the whole database. Over time erasures get one part in eraseShare
	// of it, and they may run ahead of that by eraseCredit.
	eraseShare  = 10
	eraseCredit = 10 * time.Second
	// eraseWait is how long a delete waits for an erasure that has begun.
	eraseWait = 2 * time.Second
	// eraseRetry follows a failure, such as a long read that keeps the write-ahead log in use.
	eraseRetry = time.Second
)

// Erase clears the database's files of what has been deleted. It returns when that is done,
// unless the database is very large or deletions are many: then it goes on in the background.
func (s *Store) Erase(ctx context.Context) { s.eraser.await(ctx) }

// startEraser also goes on with what an earlier process left undone.
func (s *Store) startEraser() {
	s.eraser = &eraser{log: s.opts.Log, closing: make(chan struct{}), paidUntil: time.Now(), run: func() error {
		ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
		defer cancel()
		if err := errors.Join(s.dropRemains(ctx), s.unlabelFeeds(ctx)); err != nil {
			return err
		}
		return s.db.erase()
	}}
	s.eraser.want()
}

// An eraser runs one erasure at a time, each for all the deletions that came before it.
type eraser struct {
	run     func() error
	log     *slog.Logger
	closing chan struct{}
	working sync.WaitGroup

	mu           sync.Mutex
	busy, closed bool
	// next is closed once the erasure that is wanted has been tried. It is nil if none is.
	next chan struct{}
	// paidUntil is when the erasures so far will have had no more than their share.
	paidUntil time.Time
}

// want asks for an erasure. The channel is closed after it, or is nil if it has to wait for its share.
func (e *eraser) want() <-chan struct{} {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil
	}
	if e.next == nil {
		e.next = make(chan struct{})
	}
	if !e.busy {
		e.busy = true
		e.working.Go(e.work)
	}
	if time.Until(e.paidUntil) > eraseCredit {
		return nil
	}
	return e.next
}

func (e *eraser) await(ctx context.Context) {
	if done := e.want(); done != nil {
		select {
		case <-done:
		case <-ctx.Done():
		case <-time.After(eraseWait):
		}
	}
}

func (e *eraser) work() {
	for failing := false; ; {
		e.mu.Lock()
		wanted, rest := e.next != nil, time.Until(e.paidUntil)-eraseCredit
		e.busy = wanted
		e.mu.Unlock()
		if !wanted {
			return
		}
		if failing {
			rest = max(rest, eraseRetry)
		}
		select {
		case <-e.closing:
		case <-time.After(rest):
		}
		err := e.once()
		if err != nil && !failing {
			e.log.Warn("what was deleted is not yet erased from the database's files, and will be tried again", "error", err)
		}
		if failing = err != nil; failing {
			e.want()
		}
	}
}

func (e *eraser) once() error {
	e.mu.Lock()
	done := e.next
	e.next = nil
	e.mu.Unlock()
	defer close(done)
	began := time.Now()
	err := e.run()
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.paidUntil.Before(began) {
		e.paidUntil = began
	}
	e.paidUntil = e.paidUntil.Add(eraseShare * time.Since(began))
	return err
}

// close finishes the erasure that is wanted, without a rest. If that fails, the next process to start repeats it.
func (e *eraser) close() {
	e.mu.Lock()
	if !e.closed {
		close(e.closing)
	}
	e.closed = true
	e.mu.Unlock()
	e.working.Wait()
}
