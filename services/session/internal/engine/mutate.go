package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"math"

	"go.opentelemetry.io/otel/trace"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/session/internal/state"
	"github.com/reins/reins/services/session/internal/store"
)

// Call says who asks for something, and of which session.
type Call struct {
	Tenant  string
	Session string
	// Actor is the caller's name, and CallerID tells it from others of that name.
	Actor, CallerID string
	// Forwarded says that the call came through another replica.
	Forwarded bool
	// RequestID makes a mutation safe to retry, and Digest tells a retry from
	// another request with the same id.
	RequestID string
	Digest    []byte
}

// change is a mutation. It makes all its checks before it emits anything, because
// an emitted event cannot be taken back. If it goes outside for a check, it returns
// errStale when what it had read has changed.
type change func(s *session) error

// mutate applies a change once, and returns the session as it then is.
func (e *Engine) mutate(ctx context.Context, call Call, change change) (*reinsv1.Session, error) {
	return with(ctx, e, call, changing, func(s *session) (*reinsv1.Session, error) {
		if _, err := s.apply(ctx, call, change); err != nil {
			return nil, err
		}
		return s.st.View(s.id), nil
	})
}

// noEvents stands for the cursor of a change that emitted nothing. The events that
// follow such a change are another's, and a repeat must not take them for its own.
const noEvents = math.MaxUint64

// apply commits a change with its request id, unless that id was seen before.
// Either way it returns the cursor from just before the change, or noEvents.
func (s *session) apply(ctx context.Context, call Call, change change) (cursor uint64, err error) {
	if cursor, seen, err := s.findApplied(ctx, call); seen || err != nil {
		return cursor, err
	}
	if cursor, err = s.stage(ctx, call, change); err != nil {
		return 0, err
	}
	s.advance()
	return cursor, s.flush()
}

// stage runs a change in its caller's name, and leaves it for the next flush.
func (s *session) stage(ctx context.Context, call Call, change change) (cursor uint64, err error) {
	s.actor = cmp.Or(call.Actor, "client")
	err = change(s)
	if s.actor = ""; err != nil {
		return 0, err
	}
	s.trace, cursor = trace.SpanContextFromContext(ctx), s.st.Seq-uint64(len(s.batch.Events))
	if len(s.batch.Events) == 0 {
		cursor = noEvents
	}
	if call.RequestID != "" {
		s.batch.Request = &store.Request{ID: call.ownRequestID(), Digest: binary.BigEndian.AppendUint64(bytes.Clone(call.Digest), cursor)}
	}
	return cursor, nil
}

// since visits the events that follow a request's cursor, until visit returns false.
// They are in memory unless the request is a repeat.
func (s *session) since(ctx context.Context, cursor uint64, visit func(*reinsv1.Event) bool) error {
	if cursor == noEvents {
		return nil
	}
	if len(s.flushed) > 0 && s.flushed[0].Seq == cursor+1 {
		for _, event := range s.flushed {
			if !visit(event) {
				break
			}
		}
		return nil
	}
	return s.e.Store.Replay(ctx, s.id, cursor, func(e state.Entry) bool { return visit(e.Event) })
}

// workAfter returns the follower of the input or Goal that a request brought.
func (s *session) workAfter(ctx context.Context, call Call, cursor uint64) (work state.Follower, err error) {
	err = s.since(ctx, cursor, func(e *reinsv1.Event) bool {
		work.InputID = cmp.Or(e.GetInputQueued().GetInput(), e.GetTurnStarted().GetInput()).GetId()
		work.GoalRevision = e.GetGoalChanged().GetGoal().GetRevision()
		return work == state.Follower{}
	})
	if err == nil && call.Forwarded && s.e.InClient {
		s.guests = append(s.guests, work)
		s.noteCommitted()
	}
	return work, err
}
