package store

import (
	"context"
	"errors"
	"slices"
	"sync"
)

// maxGroup bounds how many writes share a commit, and so how long each waits.
const maxGroup = 256

var errClosed = errors.New("the store is closed")

// statement is one step of a write.
type statement struct {
	sql  string
	args []any
	// refusal makes it a guard: sql is then a condition, and if that is false the
	// write fails with this error.
	refusal error
}

// write is an atomic change to the rows of one tenant.
type write struct {
	tenant     string
	statements []statement
	// feeds is set if it adds to the tenant's feed, and notices if that is for webhooks too.
	feeds, notices bool

	err error
	// woken gets true if the write must lead the next commit, and false once err is set.
	woken chan bool
}

func (w *write) exec(sql string, args ...any) {
	w.statements = append(w.statements, statement{sql: sql, args: args})
}

func (w *write) require(refusal error, condition string, args ...any) {
	w.statements = append(w.statements, statement{sql: condition, args: args, refusal: refusal})
}

// apply commits a write. It does not give up when ctx ends, because the caller
// must learn the outcome.
func (s *Store) apply(ctx context.Context, w *write) error {
	err := s.queue.submit(w)
	if err == nil && w.feeds {
		s.feeds.wake(w.tenant)
	}
	if err == nil && w.notices {
		s.announceNotices()
	}
	if err != nil && slices.ContainsFunc(w.statements, func(st statement) bool { return errors.Is(err, st.refusal) }) {
		return err
	}
	return failed(ctx, err)
}

// queue groups concurrent writes into shared commits. It has no goroutine and no
// timer: a write that finds it idle commits at once, on its caller's goroutine,
// and those that arrive meanwhile form the next group, led by the first of them.
type queue struct {
	commit func([]*write) (*write, error)

	mu      sync.Mutex
	waiting []*write
	busy    bool
	closed  bool
	pending sync.WaitGroup
}

func (q *queue) submit(w *write) error {
	w.woken = make(chan bool, 1)
	q.mu.Lock()
	if q.closed {
		q.mu.Unlock()
		return errClosed
	}
	q.pending.Add(1)
	defer q.pending.Done()
	q.waiting = append(q.waiting, w)
	idle := !q.busy
	q.busy = true
	q.mu.Unlock()

	if idle || <-w.woken {
		q.lead()
	}
	return w.err
}

// lead commits the writes at the head of the queue, the caller's own being the first.
func (q *queue) lead() {
	q.mu.Lock()
	size := min(len(q.waiting), maxGroup)
	group := slices.Clone(q.waiting[:size])
	q.waiting = slices.Delete(q.waiting, 0, size)
	q.mu.Unlock()

	q.commitGroup(slices.Clone(group))
	for _, w := range group[1:] {
		w.woken <- false
	}

	// The goroutine that is woken last runs first, so the disk is not left idle.
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.busy = len(q.waiting) > 0; q.busy {
		q.waiting[0].woken <- true
	}
}

// commitGroup gives each write its outcome. If one makes the commit fail, the others are committed again without it.
func (q *queue) commitGroup(group []*write) {
	for len(group) > 0 {
		culprit, err := q.commit(group)
		if culprit == nil {
			for _, w := range group {
				w.err = err
			}
			return
		}
		culprit.err = err
		group = slices.DeleteFunc(group, func(w *write) bool { return w == culprit })
	}
}

// close refuses new writes and waits for the rest. It reports whether it was the first to do so.
func (q *queue) close() bool {
	q.mu.Lock()
	first := !q.closed
	q.closed = true
	q.mu.Unlock()
	q.pending.Wait()
	return first
}
