package engine

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strconv"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/session/internal/hub"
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
	if req.InputId != "" && req.GoalRevision != 0 {
		return fault.New(fault.InvalidArgument, "give input_id or goal_revision, and not both")
	}
	st, err := with(ctx, e, call, reading, func(s *session) (*stream, error) {
		if req.Cursor > s.st.Seq {
			return nil, fault.New(fault.InvalidArgument, "cursor %d is past the session's last event, which is %d", req.Cursor, s.st.Seq)
		}
		work := &state.Follower{InputID: req.InputId, GoalRevision: req.GoalRevision}
		if !req.UntilSettled && *work == (state.Follower{}) {
			work = nil
		}
		return s.openStream(req.Cursor, hub.Extras{Deltas: req.Deltas, CommandOutput: req.CommandOutput}, work), nil
	})
	if err != nil {
		return err
	}
	return st.play(ctx, send)
}

// Run sends a prompt, to a new session if the request names none, and follows its
// turn or Goal to the end.
func (e *Engine) Run(ctx context.Context, call Call, req *reinsv1.RunRequest, send Send) error {
	if req.Goal != nil && (req.OutputSchema != "" || req.RequestClass != 0) {
		return fault.New(fault.InvalidArgument, "output_schema and request_class are for one turn, and do not go with a Goal")
	}
	attached, err := e.attach(ctx, call, req.Attachments)
	if err != nil {
		return err
	}
	return e.runToEnd(ctx, call, req.Session, hub.Extras{Deltas: req.Deltas, CommandOutput: req.CommandOutput}, send, func(s *session) error {
		parts, err := attached.copies()
		switch {
		case err != nil:
			return err
		case req.Goal != nil:
			return s.setRunnableGoal(ctx, req.Prompt, req.Goal, parts)
		}
		return s.send(ctx, &reinsv1.Input{Text: req.Prompt, Parts: parts, RequestClass: req.RequestClass, OutputSchema: req.OutputSchema})
	})
}

// runToEnd begins work in the call's session, or in a new one with the options, and streams it.
func (e *Engine) runToEnd(ctx context.Context, call Call, options *reinsv1.SessionOptions, extras hub.Extras, send Send, begin change) (err error) {
	follow := func(s *session, cursor uint64) (*stream, error) {
		work, err := s.workAfter(ctx, call, cursor)
		if err != nil {
			return nil, err
		}
		return s.openStream(cursor, extras, &work), nil
	}
	var st *stream
	switch {
	case (call.Session == "") == (options == nil):
		return fault.New(fault.InvalidArgument, "give either session_id, or session with the workspace of a new one")
	case options != nil:
		// One commit has both, so that a prompt that is refused leaves no empty session behind.
		st, err = insert(ctx, e, call, func(s *session) error {
			if err := e.creating(ctx, call, options)(s); err != nil {
				return err
			}
			return begin(s)
		}, follow)
	default:
		st, err = with(ctx, e, call, changing, func(s *session) (*stream, error) {
			cursor, err := s.apply(ctx, call, begin)
			if err != nil {
				return nil, err
			}
			return follow(s, cursor)
		})
	}
	if err != nil {
		return err
	}
	return st.play(ctx, send)
}

// stream is what one client is sent: the stored events up to head, and then those
// of a watcher, or a result if the work that it follows has one.
type stream struct {
	e            *Engine
	session      string
	cursor, head uint64
	// flushed are the last of the stored events, which need not be read.
	flushed []*reinsv1.Event

	watcher *hub.Watcher
	result  *reinsv1.Result
	// past is set in place of both if the session has gone on to other work.
	past *state.Follower
	// look brings the result's checks up to date.
	look *internalv1.SurveyRequest
}

// openStream subscribes under the lock, so that the stored events and the live ones
// meet with no gap and no repeat. With no work to follow, the stream has no end.
func (s *session) openStream(cursor uint64, extras hub.Extras, work *state.Follower) *stream {
	st := &stream{e: s.e, session: s.id, cursor: cursor, head: s.st.Seq, flushed: s.flushed}
	switch {
	case work == nil:
	case !work.Current(s.st):
		st.past = work
		return st
	default:
		if st.result = work.Result(s.st); st.result != nil {
			if len(st.result.Facts.GetChecks()) > 0 {
				st.look = s.surveyRequest()
			}
			return st
		}
	}
	if st.watcher = s.hub.Subscribe(extras, work); !s.owned() {
		s.e.tail(s)
	}
	return st
}

func (st *stream) play(ctx context.Context, send Send) (err error) {
	if st.watcher != nil {
		defer st.watcher.Leave()
	}
	if st.past != nil {
		if st.result, err = st.e.pastResult(ctx, st.session, *st.past); err != nil {
			return err
		}
		st.head = st.result.Cursor
	}
	if err := st.playStored(ctx, send); err != nil {
		return err
	}
	if st.result == nil {
		return st.playLive(ctx, send)
	}
	if st.look != nil {
		state.Refresh(st.result.Facts, st.e.peek(ctx, st.look))
	}
	return send(hub.ResultEvent(st.session, st.result))
}

func (st *stream) playStored(ctx context.Context, send Send) (err error) {
	visit := func(event *reinsv1.Event) bool {
		if err == nil && event.Seq == st.cursor+1 && st.cursor < st.head {
			st.cursor, err = event.Seq, send(hub.Addressed(st.session, event))
		}
		return err == nil && st.cursor < st.head
	}
	for _, event := range st.flushed {
		visit(event)
	}
	if err != nil || st.cursor >= st.head {
		return err
	}
	unread := st.e.Store.Replay(ctx, st.session, st.cursor, func(e state.Entry) bool { return visit(e.Event) })
	return cmp.Or(unread, err)
}

func (st *stream) playLive(ctx context.Context, send Send) error {
	for {
		events, end := st.watcher.Next(ctx)
		for _, event := range events {
			if err := send(event); err != nil {
				return err
			}
			st.cursor = max(st.cursor, event.Seq)
		}
		if errors.Is(end, io.EOF) {
			return nil
		}
		if cut, ok := errors.AsType[*fault.Error](end); ok {
			return cut.With("cursor", strconv.FormatUint(st.cursor, 10))
		}
		if end != nil {
			return end
		}
	}
}

// pastResult folds a session's log up to the commit in which some earlier work ended.
func (e *Engine) pastResult(ctx context.Context, session string, work state.Follower) (*reinsv1.Result, error) {
	then, err := e.stateBefore(ctx, session, work.InputID)
	if err != nil {
		return nil, err
	}
	var begun, ended bool
	check := func() {
		unfinished := work.Unfinished(then)
		begun, ended = begun || unfinished, ended || begun && !unfinished
	}
	err = e.Store.Fold(ctx, session, then, func(next state.Entry) bool {
		check()
		// What the host makes of an end is in the same commit.
		return !ended || next.Cause == reinsv1.Cause_CAUSE_HOST && (next.GetStatusChanged() != nil || next.GetGoalChanged() != nil)
	})
	if check(); err == nil && !ended {
		err = fault.New(fault.NotFound, "the session has had no such input, or no Goal that was armed at that revision")
	}
	if err != nil {
		return nil, err
	}
	return work.Result(then), nil
}

// stateBefore returns the snapshot if that is from before the end of an input's
// turn, as it mostly is for a client that reconnects, and otherwise the empty state.
func (e *Engine) stateBefore(ctx context.Context, session, input string) (state.State, error) {
	if input == "" {
		return state.New(), nil
	}
	turn, err := e.Store.Turn(ctx, session, input)
	if turn == nil || err != nil {
		return state.New(), err
	}
	snapshot, err := e.Store.Snapshot(ctx, session)
	if then := state.Restore(snapshot); then.Seq < turn.LastSeq {
		return then, err
	}
	return state.New(), err
}

// Events returns a page of a session's log.
func (e *Engine) Events(ctx context.Context, call Call, cursor uint64, size uint32) (*reinsv1.ListEventsResponse, error) {
	head, err := with(ctx, e, call, reading, func(s *session) (uint64, error) { return s.st.Seq, nil })
	if err != nil || cursor >= head {
		return &reinsv1.ListEventsResponse{}, err
	}
	events, err := e.Store.Events(ctx, call.Session, cursor, int(min(cmp.Or(size, defaultPage), maxPage)))
	if err != nil {
		return nil, err
	}
	page := &reinsv1.ListEventsResponse{}
	for _, event := range events {
		page.Events, page.NextCursor = append(page.Events, hub.Addressed(call.Session, event.Event)), event.Seq
	}
	if page.NextCursor >= head {
		page.NextCursor = 0
	}
	return page, nil
}
