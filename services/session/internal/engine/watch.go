package engine

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strconv"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/session/internal/state"
)

const (
	defaultPage = 200
	maxPage     = 1000
)

// Send delivers one event to a client.
type Send func(*reinsv1.Event) error

// Watch streams a session's stored events from a cursor, and then its live ones.
func (e *Engine) Watch(ctx context.Context, call Call, req *reinsv1.WatchSessionRequest, send Send) error {
	s, err := e.lock(ctx, call.Tenant, call.Session)
	if err != nil {
		return err
	}
	return s.unlockAndFollow(ctx, req, send)
}

// Run sends a prompt, to a new session if the request names none, and follows it to its end.
func (e *Engine) Run(ctx context.Context, call Call, req *reinsv1.RunRequest, send Send) error {
	begin := func(s *session) error {
		if req.Goal != nil {
			return s.setGoal(ctx, req.Prompt, req.Goal)
		}
		return s.send(ctx, &reinsv1.Input{Text: req.Prompt, RequestClass: req.RequestClass, OutputSchema: req.OutputSchema})
	}
	var s *session
	var cursor uint64
	var err error
	switch {
	case (req.SessionId == "") == (req.Session == nil):
		return fault.New(fault.InvalidArgument, "give either session_id, or session with the workspace of a new one")
	case req.Goal != nil && (req.OutputSchema != "" || req.RequestClass != 0):
		return fault.New(fault.InvalidArgument, "output_schema and request_class are for one turn, and do not go with a Goal")
	case req.Session != nil:
		if s, cursor, err = e.create(ctx, call, req.Session, begin); err != nil {
			return err
		}
	default:
		if s, err = e.lock(ctx, call.Tenant, call.Session); err != nil {
			return err
		}
		if cursor, err = s.apply(ctx, call, begin); err != nil {
			s.mu.Unlock()
			return err
		}
	}
	return s.unlockAndFollow(ctx, &reinsv1.WatchSessionRequest{Cursor: cursor, Deltas: req.Deltas, UntilSettled: true}, send)
}

// unlockAndFollow subscribes under the lock, so that the stored events and the
// live ones meet with no gap and no repeat.
func (s *session) unlockAndFollow(ctx context.Context, req *reinsv1.WatchSessionRequest, send Send) error {
	cursor, head, flushed := req.Cursor, s.st.Seq, s.flushed
	w := s.hub.subscribe(req.Deltas, req.UntilSettled)
	defer s.hub.unsubscribe(w)
	if req.UntilSettled && s.st.Settled() {
		// A check may have gone stale since the session settled.
		s.survey(ctx)
		if s.flush() == nil {
			s.hub.settle(s.id, s.st)
		}
	}
	s.mu.Unlock()
	if cursor > head {
		return fault.New(fault.InvalidArgument, "cursor %d is past the session's last event, which is %d", cursor, head)
	}
	for _, event := range flushed {
		if event.Seq != cursor+1 {
			continue
		}
		if err := send(public(s.id, event)); err != nil {
			return err
		}
		cursor++
	}
	if cursor < head {
		var sendErr error
		err := s.e.replay(ctx, s.id, cursor, func(event state.Entry) bool {
			cursor, sendErr = event.Seq, send(public(s.id, event.Event))
			return sendErr == nil && cursor < head
		})
		if err = cmp.Or(err, sendErr); err != nil {
			return err
		}
	}
	return s.relay(ctx, w, cursor, send)
}

func (s *session) relay(ctx context.Context, w *watcher, cursor uint64, send Send) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-w.wake:
		}
		events, end := s.hub.take(w)
		for _, event := range events {
			if err := send(event); err != nil {
				return err
			}
			cursor = max(cursor, event.Seq)
		}
		if errors.Is(end, io.EOF) {
			return nil
		}
		if cut, ok := errors.AsType[*fault.Error](end); ok {
			return cut.With("cursor", strconv.FormatUint(cursor, 10))
		}
		if end != nil {
			return end
		}
	}
}

// Events returns a page of a session's log.
func (e *Engine) Events(ctx context.Context, call Call, cursor uint64, size uint32) (*reinsv1.ListEventsResponse, error) {
	head, err := read(ctx, e, call, func(s *session) (uint64, error) { return s.st.Seq, nil })
	if err != nil || cursor >= head {
		return &reinsv1.ListEventsResponse{}, err
	}
	events, err := e.Store.Events(ctx, call.Session, cursor, int(min(cmp.Or(size, defaultPage), maxPage)))
	if err != nil {
		return nil, err
	}
	page := &reinsv1.ListEventsResponse{}
	for _, event := range events {
		page.Events, page.NextCursor = append(page.Events, public(call.Session, event.Event)), event.Seq
	}
	if page.NextCursor >= head {
		page.NextCursor = 0
	}
	return page, nil
}
