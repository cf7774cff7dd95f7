// Package hub hands a session's events to its watchers, and never waits for one.
package hub

import (
	"context"
	"io"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/session/internal/state"
)

const (
	// maxBacklogBytes is how far a watcher may fall behind before it is cut off.
	maxBacklogBytes = 16 << 20
	// maxOutputBacklogBytes is how far behind it is sent a command's output, which never gets it cut off.
	maxOutputBacklogBytes = maxBacklogBytes / 2
	// eventOverhead is about what an event takes in memory beyond its encoding.
	eventOverhead = 256
)

// Hub serves one session. It has its own lock, since deltas are published without
// the session's.
type Hub struct {
	Session string

	mu       sync.Mutex
	watchers map[*Watcher]struct{}
}

// Extras says which of the events that are not stored a watcher wants.
type Extras struct{ Deltas, CommandOutput bool }

// Watcher is one stream's queue. The hub's lock guards follower, backlog, bytes and end.
type Watcher struct {
	hub    *Hub
	extras Extras
	wake   chan struct{}

	follower *state.Follower
	backlog  []*reinsv1.Event
	bytes    int
	end      error
}

// Subscribe adds a watcher. With a follower, its stream ends with that one's result.
func (h *Hub) Subscribe(extras Extras, follower *state.Follower) *Watcher {
	w := &Watcher{hub: h, extras: extras, follower: follower, wake: make(chan struct{}, 1)}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.watchers == nil {
		h.watchers = map[*Watcher]struct{}{}
	}
	h.watchers[w] = struct{}{}
	return w
}

// Watched reports whether there is any watcher.
func (h *Hub) Watched() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.watchers) > 0
}

// WantsOutput reports whether any watcher has asked for the output of running commands.
func (h *Hub) WantsOutput() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	for w := range h.watchers {
		if w.extras.CommandOutput {
			return true
		}
	}
	return false
}

// Publish queues events for every watcher.
func (h *Hub) Publish(events ...*reinsv1.Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.watchers) == 0 {
		return
	}
	for _, event := range events {
		event = Addressed(h.Session, event)
		size := proto.Size(event) + eventOverhead
		for w := range h.watchers {
			if event.GetDelta() != nil && !w.extras.Deltas ||
				event.GetCommandOutput() != nil && (!w.extras.CommandOutput || w.bytes+size > maxOutputBacklogBytes) {
				continue
			}
			if w.bytes += size; w.bytes > maxBacklogBytes && len(w.backlog) > 0 {
				w.backlog = nil
				w.finish(fault.New(fault.WatcherTooSlow, "the watcher fell too far behind; watch again from its cursor"))
				continue
			}
			w.backlog = append(w.backlog, event)
			w.signal()
		}
	}
}

// SendResults ends the streams whose followers have a result in this state.
func (h *Hub) SendResults(st state.State) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for w := range h.watchers {
		if w.follower == nil {
			continue
		}
		if result := w.follower.Result(st); result != nil {
			w.backlog = append(w.backlog, ResultEvent(h.Session, result))
			w.finish(io.EOF)
		}
	}
}

// Close ends every stream with an error, after the events that it has queued.
func (h *Hub) Close(why error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for w := range h.watchers {
		w.finish(why)
	}
}

// Next waits for events and empties the queue. With the last events it says why
// they are the last, which is io.EOF after a result.
func (w *Watcher) Next(ctx context.Context) ([]*reinsv1.Event, error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-w.wake:
	}
	w.hub.mu.Lock()
	defer w.hub.mu.Unlock()
	events := w.backlog
	w.backlog, w.bytes = nil, 0
	return events, w.end
}

// Leave removes the watcher.
func (w *Watcher) Leave() {
	w.hub.mu.Lock()
	defer w.hub.mu.Unlock()
	delete(w.hub.watchers, w)
}

func (w *Watcher) finish(why error) {
	w.end = why
	delete(w.hub.watchers, w)
	w.signal()
}

func (w *Watcher) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// Addressed returns an event with its session's id, which is not stored because a
// fork shares the bytes.
func Addressed(session string, e *reinsv1.Event) *reinsv1.Event {
	return &reinsv1.Event{
		Seq: e.Seq, Time: e.Time, SessionId: session, TurnId: e.TurnId, Depth: e.Depth, AgentId: e.AgentId, Actor: e.Actor, Cause: e.Cause, Kind: e.Kind,
	}
}

// ResultEvent is the event that ends a stream.
func ResultEvent(session string, result *reinsv1.Result) *reinsv1.Event {
	return &reinsv1.Event{Time: timestamppb.Now(), SessionId: session, Cause: reinsv1.Cause_CAUSE_HOST, Kind: &reinsv1.Event_Result{Result: result}}
}
