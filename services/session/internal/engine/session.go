package engine

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/toolspec"
	"github.com/reins/reins/services/session/internal/state"
	"github.com/reins/reins/services/session/internal/store"
)

const storeTimeout = 30 * time.Second

// session is one session in memory. All but e, key and hub need mu.
type session struct {
	e *Engine
	key
	hub hub

	mu sync.Mutex
	// gone is why this object is no longer the session's; see evict.
	gone    error
	lease   store.Lease
	lapses  uint64
	lastUse time.Time
	st      state.State

	// batch holds what has been emitted and not yet flushed.
	batch       store.Batch
	snapshotSeq uint64
	// flushed is the last commit's events, which a Run's stream starts with.
	flushed []*reinsv1.Event
	// insert stores the first batch of a session that has no row yet.
	insert func(context.Context, store.Batch) (store.Lease, error)
	// actor is the client whose request is being applied.
	actor string
	// cause is the trace of the latest request, which the work it starts joins.
	cause trace.SpanContext

	run       *run
	waiters   int
	hasSlot   bool
	windows   []*window
	announcer announcer
}

func newID(prefix string) string {
	return prefix + "_" + strings.ToLower(rand.Text()[:20])
}

// emit folds an event into the state and holds it for the next flush.
func (s *session) emit(e *reinsv1.Event) { s.emitWith(e, nil) }

func (s *session) emitWith(event *reinsv1.Event, host *internalv1.HostData) {
	e := state.Entry{Event: event, Host: host}
	e.Seq, e.Time, e.Actor = s.st.Seq+1, timestamppb.Now(), s.actor
	if e.TurnId == "" {
		e.TurnId = s.st.Turn.GetId()
	}
	s.st.Apply(e)
	s.batch.Events = append(s.batch.Events, e)
}

// emitWork is emit for what the working agent does, which may be a crew.
func (s *session) emitWork(e *reinsv1.Event) {
	e.Depth = uint32(s.st.Depth())
	s.emit(e)
}

func (s *session) notice(text string) {
	s.emit(&reinsv1.Event{Kind: &reinsv1.Event_Notice{Notice: &reinsv1.Notice{Text: toolspec.Valid(text)}}})
}

// flush commits what has been emitted, and only then tells the watchers and the
// driver. If it fails, the state in memory is ahead of the log, so the session
// is evicted and whatever it was doing stops.
func (s *session) flush() error {
	if s.gone != nil {
		return s.gone
	}
	if due := s.st.DueStatus(); due != s.st.Status {
		s.emit(&reinsv1.Event{Kind: &reinsv1.Event_StatusChanged{StatusChanged: &reinsv1.StatusChanged{Status: due}}})
	}
	batch := s.batch
	if len(batch.Events) == 0 && batch.Request == nil {
		return nil
	}
	s.batch = store.Batch{}
	if err := s.commit(batch); err != nil {
		s.fail(err)
		return err
	}
	s.flushed = nil
	for _, e := range batch.Events {
		s.flushed = append(s.flushed, e.Event)
	}
	s.hub.publish(s.id, s.flushed...)
	if s.st.Settled() {
		s.hub.settle(s.id, s.st)
	}
	s.announce()
	return nil
}

func (s *session) commit(batch store.Batch) (err error) {
	for _, e := range batch.Events {
		if e.GetStatusChanged() != nil || e.GetGoalChanged() != nil || e.GetConversationStarted() != nil {
			batch.Summary = s.st.Summary(s.id)
		}
	}
	if s.snapshotDue() {
		if batch.Snapshot, err = s.st.Snapshot(); err != nil {
			return fault.New(fault.StorageFailed, "the session's state could not be encoded: %w", err)
		}
		s.snapshotSeq = s.st.Seq
	}
	// Not the caller's context: a commit that is abandoned halfway has no known outcome.
	ctx, cancel := context.WithTimeout(s.e.ctx, storeTimeout)
	defer cancel()
	if s.insert == nil {
		return s.e.Store.Append(ctx, s.lease, batch)
	}
	s.lapses = s.e.Store.Lapses()
	if s.lease, err = s.insert(ctx, batch); err == nil {
		s.insert = nil
	}
	return err
}

// snapshotDue keeps the events that a load must replay in proportion to the live
// window. A snapshot's size is the window's, so its cost per event is constant.
func (s *session) snapshotDue() bool {
	return s.st.Seq-s.snapshotSeq > uint64(500+4*len(s.st.Conversation.Thread.Items))
}

// outside flushes, then runs something slow without the lock. An error means
// that the session is gone, before or meanwhile.
func (s *session) outside(slow func()) error {
	if err := s.flush(); err != nil {
		return err
	}
	s.mu.Unlock()
	slow()
	s.mu.Lock()
	return s.gone
}

func (s *session) fail(err error) {
	s.evict(err)
	if fault.ReasonOf(err) != fault.StorageFailed || s.insert != nil {
		return
	}
	s.e.Log.Error("a session stopped because its events could not be stored", "tenant", s.tenant, "session", s.id, "error", err)
	s.e.mu.Lock()
	defer s.e.mu.Unlock()
	s.e.unsaved[s.key] = true
}

// evict retires this object without storing anything. The next call for the
// session loads it afresh.
func (s *session) evict(why error) {
	if s.gone != nil {
		return
	}
	s.gone = why
	if s.run != nil {
		s.run.cancel(why)
	}
	s.releaseSlot()
	s.announcer.stop()
	s.hub.close(why)
	s.e.mu.Lock()
	defer s.e.mu.Unlock()
	delete(s.e.sessions, s.key)
}

// context is for work that outlives the request that caused it.
func (s *session) context() context.Context {
	return trace.ContextWithSpanContext(s.e.ctx, s.cause)
}

func (s *session) scope() *internalv1.Scope {
	return &internalv1.Scope{Tenant: s.tenant, SessionId: s.id, TurnId: s.st.Turn.GetId(), WorkspacePath: s.st.Origin.GetWorkspacePath()}
}
