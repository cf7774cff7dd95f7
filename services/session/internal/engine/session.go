package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/internal/toolspec"
	"github.com/reins/reins/services/session/internal/hub"
	"github.com/reins/reins/services/session/internal/state"
	"github.com/reins/reins/services/session/internal/store"
	"github.com/reins/reins/services/session/internal/webhook"
)

const storeTimeout = 30 * time.Second

// session is one session in memory. The fields from gone on need mu.
type session struct {
	e *Engine
	key
	hub hub.Hub
	// committed and run can be read without the lock, by whoever cannot wait for it.
	committed atomic.Pointer[committed]
	run       atomic.Pointer[run]

	mu mutex
	// gone is why this object is no longer the session's; see evict.
	gone  error
	lease store.Lease
	// lapses is what Store.Lapses returned when the lease was last known to be good.
	lapses uint64
	// tenure is who had the session when it was last read without a lease.
	tenure  store.Tenure
	lastUse time.Time
	// away counts the holders that are outside, and will come back to the state.
	away int
	st   state.State
	// folding is set while the state is halfway through an event.
	folding bool

	// batch holds what has been emitted and not yet flushed.
	batch       store.Batch
	snapshotSeq uint64
	// flushed is the last commit's events, which a Run's stream starts with.
	flushed []*reinsv1.Event
	// insert stores the first batch of a session that has no row yet.
	insert func(context.Context, store.Batch) (store.Lease, error)
	// actor is the client whose request is being applied.
	actor string
	// trace is that of the latest request, which the work it starts joins.
	trace trace.SpanContext

	hasSlot bool
	// window is that of the session's own agent.
	window *window
	// jobsInDoubt says that dispatch must be asked about the jobs before the next model request.
	jobsInDoubt bool
	// warned is dispatch's last warning about the history of the files, which the user has been told.
	warned    string
	announcer announcer
	// undoing is closed when the undo that is under way has ended.
	undoing chan struct{}
	// guests is the unfinished work that other processes have asked of a replica in a client.
	guests []state.Follower
}

// committed is what is known of the session without its lock, as of its last commit.
type committed struct {
	seq    uint64
	owned  bool
	origin *reinsv1.SessionCreated
	live   *internalv1.LiveControls
	fence  *internalv1.Fence
	// turnOwners are the inputs whose work the running turn is.
	turnOwners []string
	// busyForGuests says that it is at work, and that some of that is a guest's.
	busyForGuests bool
}

func (c *committed) isOwned() bool { return c != nil && c.owned }

func (e *Engine) newSession(k key) *session {
	return &session{e: e, key: k, hub: hub.Hub{Session: k.id}, mu: newMutex(), lastUse: time.Now()}
}

func newID(prefix string) string {
	return prefix + "_" + strings.ToLower(rand.Text()[:20])
}

// emit folds an event into the state and holds it for the next flush.
func (s *session) emit(e *reinsv1.Event) { s.emitWith(e, nil) }

// emitWith also stores the host's own data with the event.
func (s *session) emitWith(e *reinsv1.Event, host *internalv1.HostData) {
	e.Seq, e.Time, e.Actor = s.st.Seq+1, timestamppb.Now(), s.actor
	e.TurnId, e.Cause = cmp.Or(e.TurnId, s.st.Turn.GetId()), state.CauseOf(e)
	if s.st.InCommand() {
		markAsClients(e)
	}
	if agent := s.st.Agent(e.AgentId); agent != nil {
		e.Depth = agent.Depth
	}
	s.keepContent(e)
	entry, goalBefore := state.Entry{Event: e, Host: host}, webhook.GoalAtWork(s.st)
	s.folding = true
	if err := s.st.Apply(entry); err != nil {
		panic(err)
	}
	s.folding = false
	s.batch.Events = append(s.batch.Events, entry)
	s.batch.Notices = append(s.batch.Notices, webhook.Notices(s.e.Config.Current().For(s.tenant), s.id, e, s.st, goalBefore)...)
	if e.GetTurnEnded() != nil {
		s.batch.Turns = append(s.batch.Turns, s.st.Conversation.LastTurn)
	}
}

func (s *session) notice(text string) {
	s.emit(&reinsv1.Event{Kind: &reinsv1.Event_Notice{Notice: &reinsv1.Notice{Text: toolspec.Valid(text)}}})
}

// flush commits what has been emitted, and only then tells the watchers, the driver
// and dispatch. If it fails, the state in memory is ahead of the log, so the
// session is evicted and whatever it was doing stops.
func (s *session) flush() error {
	if s.gone != nil || len(s.batch.Events) == 0 && s.batch.Request == nil {
		return s.gone
	}
	if due := s.st.DueStatus(); due != s.st.Status {
		// The status follows from the rest, and is nobody's request.
		defer func(actor string) { s.actor = actor }(s.actor)
		s.actor = ""
		s.emit(&reinsv1.Event{Kind: &reinsv1.Event_StatusChanged{StatusChanged: &reinsv1.StatusChanged{Status: due}}})
	}
	batch := s.batch
	s.batch = store.Batch{}
	if err := s.commit(batch); err != nil {
		s.fail(err)
		return err
	}
	s.noteCommitted()
	s.flushed = make([]*reinsv1.Event, len(batch.Events))
	for i, entry := range batch.Events {
		s.flushed[i] = entry.Event
	}
	if batch.Order != nil {
		s.e.enforcer.Deliver(batch.Order)
	}
	s.hub.Publish(s.flushed...)
	s.hub.SendResults(s.st)
	s.announce()
	return nil
}

func (s *session) noteCommitted() {
	s.guests = slices.DeleteFunc(s.guests, func(work state.Follower) bool { return !work.Unfinished(s.st) })
	s.committed.Store(&committed{
		seq: s.st.Seq, owned: s.owned(), origin: s.st.Origin, live: s.st.Live, fence: s.st.Fence,
		busyForGuests: len(s.guests) > 0 && !s.st.Settled(), turnOwners: s.st.TurnOwners(),
	})
}

func (s *session) commit(batch store.Batch) (err error) {
	// The fold replaces the origin when the title or the labels change.
	if last := s.committed.Load(); last == nil || last.origin != s.st.Origin || len(batch.Notices) > 0 || slices.ContainsFunc(batch.Events, changesSummary) {
		batch.Summary = s.st.Summary(s.id)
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

func changesSummary(e state.Entry) bool {
	return e.GetStatusChanged() != nil || e.GetGoalChanged() != nil || e.GetConversationStarted() != nil || e.GetTurnEnded() != nil
}

// snapshotDue keeps the events that a load must replay in proportion to the live
// window. A snapshot's size is the window's, so its cost per event is constant.
func (s *session) snapshotDue() bool {
	return s.st.Seq-s.snapshotSeq > uint64(500+4*len(s.st.Conversation.Thread.Items))
}

// An eviction says why a session left memory in mid-work, so that its next load can end that work with the true reason.
type eviction struct {
	goalReason string
	end        *stop
	// committed lets its jobs be stopped meanwhile.
	committed *committed
}

func errFault() error {
	return fault.New(fault.Internal, "Reins met a fault of its own; the server's log has the details")
}

// fail evicts a session whose state in memory cannot be stored.
func (s *session) fail(err error) {
	if s.gone != nil {
		return
	}
	s.evict(err)
	what := &eviction{goal.TurnFailed, failed(err), s.committed.Load()}
	switch reason := fault.ReasonOf(err); {
	case !s.owned(), reason != fault.StorageFailed && reason != fault.Internal:
		return
	case reason == fault.StorageFailed:
		what.goalReason, what.end = goal.StorageError, interrupted("the turn's events could not be stored")
		s.e.Log.Error("a session stopped because its events could not be stored", "tenant", s.tenant, "session", s.id, "error", err)
	}
	s.e.mu.Lock()
	defer s.e.mu.Unlock()
	s.e.evicted[s.key] = what
}

// evict retires this object without storing anything. The next call for the
// session loads it afresh.
func (s *session) evict(why error) {
	if s.gone != nil {
		return
	}
	s.gone = why
	if r := s.run.Load(); r != nil {
		r.cancel(why)
	}
	s.releaseSlot()
	s.announcer.stop()
	s.hub.Close(why)
	s.e.mu.Lock()
	defer s.e.mu.Unlock()
	if s.e.sessions[s.key] == s {
		delete(s.e.sessions, s.key)
	}
}

// context is for work that outlives the request that caused it.
func (s *session) context() context.Context {
	return trace.ContextWithSpanContext(s.e.ctx, s.trace)
}

func (s *session) scope() *internalv1.Scope {
	scope := scopeOf(s.key, s.st.Origin)
	scope.TurnId = s.st.Turn.GetId()
	return scope
}

func scopeOf(k key, origin *reinsv1.SessionCreated) *internalv1.Scope {
	return &internalv1.Scope{
		Tenant: k.tenant, SessionId: k.id, WorkspacePath: origin.GetWorkspacePath(), RepositoryPath: origin.GetRepositoryPath(), Private: origin.GetPrivate(),
	}
}

func (s *session) takeSlot(tenant *config.Tenant) error {
	cfg := s.e.Config.Current()
	if s.hasSlot {
		return nil
	}
	err := s.e.slots.Take(s.tenant, tenant.Quotas.RunningTurns, cfg.Local().Limits.RunningTurns, cfg.MultiTenant())
	s.hasSlot = err == nil
	return err
}

// holdSlot takes a slot whatever the load, for work that was accepted earlier.
func (s *session) holdSlot() {
	if !s.hasSlot {
		s.hasSlot = true
		s.e.slots.Add(s.tenant, 1)
	}
}

func (s *session) releaseSlot() {
	if s.hasSlot {
		s.hasSlot = false
		s.e.slots.Add(s.tenant, -1)
	}
}
