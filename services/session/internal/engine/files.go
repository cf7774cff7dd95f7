package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/session/internal/prompt"
	"github.com/reins/reins/services/session/internal/store"
	"github.com/reins/reins/services/session/internal/valid"
)

const (
	// undoTimeout is enough to write a large repository anew.
	undoTimeout  = 10 * time.Minute
	maxDiffPaths = 1000
)

// readyHistory has dispatch start the turn's first checkpoint while the model thinks. It only saves
// time, so its error is dropped: a call that writes waits for that checkpoint in any case.
func (s *session) readyHistory(authority *internalv1.Authority) {
	request := &internalv1.ReadyHistoryRequest{Authority: authority, Place: s.st.Place()}
	ready := func(ctx context.Context) { _, _ = askOnce(ctx, s.e.Dispatch.ReadyHistory, request) }
	insert := s.insert
	if insert == nil {
		s.e.spawn(ready)
		return
	}
	// A new session may yet be refused, and then nobody could delete its checkpoint.
	s.insert = func(ctx context.Context, batch store.Batch) (store.Lease, error) {
		lease, err := insert(ctx, batch)
		if err == nil {
			s.e.spawn(ready)
		}
		return lease, err
	}
}

// namedTurn returns the turn with an id or at a place from 1, or nil if neither is given.
func (e *Engine) namedTurn(ctx context.Context, call Call, id string, place uint32) (*reinsv1.Turn, error) {
	switch {
	case id != "" && place != 0:
		return nil, fault.New(fault.InvalidArgument, "give turn_id or turn, and not both")
	case id != "":
		return e.Turn(ctx, call, &reinsv1.GetTurnRequest{TurnId: id})
	}
	for page, seen := (&reinsv1.ListTurnsRequest{PageSize: 500}), 0; place > 0; {
		listed, err := e.Turns(ctx, call, page)
		if err != nil {
			return nil, err
		} else if i := int(place) - 1 - seen; i < len(listed.Turns) {
			return listed.Turns[i], nil
		}
		if page.PageToken, seen = listed.NextPageToken, seen+len(listed.Turns); page.PageToken == "" {
			return nil, fault.New(fault.NotFound, "there is no turn %d: the session has %d", place, seen)
		}
	}
	return nil, nil
}

func errUnrecorded() error {
	return fault.New(fault.CheckpointUnavailable, "there is no checkpoint of that turn: it ran before Reins kept a history of files, or in the workspace that this one is a copy of")
}

// Diff returns what a turn, or the session, changed in the files.
func (e *Engine) Diff(ctx context.Context, call Call, req *reinsv1.GetTurnDiffRequest) (*reinsv1.GetTurnDiffResponse, error) {
	if len(req.Paths) > maxDiffPaths || slices.ContainsFunc(req.Paths, func(path string) bool { return len(path) > valid.MaxTargetBytes }) {
		return nil, fault.New(fault.LimitExceeded, "a diff takes at most %d paths, of %d bytes each", maxDiffPaths, valid.MaxTargetBytes)
	}
	turn, err := e.namedTurn(ctx, call, req.TurnId, req.Turn)
	if err != nil {
		return nil, err
	}
	var unrecorded uint64
	request, err := with(ctx, e, call, reading, func(s *session) (*internalv1.DiffRequest, error) {
		unrecorded = s.st.Files.UnrecordedAt
		return &internalv1.DiffRequest{Scope: s.scope(), Place: s.st.Place(), TurnId: turn.GetId(), FromSeq: turn.GetFirstSeq(), Paths: req.Paths}, nil
	})
	if err != nil {
		return nil, err
	} else if turn != nil && turn.FirstSeq < unrecorded {
		return nil, errUnrecorded()
	}
	resp, err := e.Dispatch.Diff(ctx, request)
	if err != nil {
		return nil, err
	}
	diff := cmp.Or(resp.Diff, &reinsv1.GetTurnDiffResponse{})
	diff.Truncated = diff.Truncated || turn == nil && unrecorded > 0
	return diff, nil
}

// Restore takes back changes to the files.
func (e *Engine) Restore(ctx context.Context, call Call, req *reinsv1.RestoreFilesRequest) (*reinsv1.RestoreFilesResponse, error) {
	turn, err := e.namedTurn(ctx, call, req.TurnId, req.Turn)
	if err != nil {
		return nil, err
	} else if turn != nil && req.Redo {
		return nil, fault.New(fault.InvalidArgument, "redo takes back the last undo, and so takes no turn")
	}
	request := &internalv1.UndoRequest{FromSeq: turn.GetFirstSeq(), Redo: req.Redo, DryRun: req.DryRun, RequestId: call.requestDigest()}
	return with(ctx, e, call, changing, func(s *session) (*reinsv1.RestoreFilesResponse, error) {
		if req.DryRun {
			asOf := s.st.Seq
			done, err := s.undo(ctx, request, req.ExpectedCursor)
			return &reinsv1.RestoreFilesResponse{Result: done.GetResult(), Cursor: asOf}, err
		}
		cursor, err := s.apply(ctx, call, func(s *session) error { return s.restore(ctx, call, request, req.ExpectedCursor) })
		if err != nil {
			return nil, err
		}
		resp := &reinsv1.RestoreFilesResponse{}
		err = s.since(ctx, cursor, func(event *reinsv1.Event) bool {
			resp.Result = event.GetFilesRestored()
			return resp.Result == nil
		})
		return resp, err
	})
}

func (s *session) restore(ctx context.Context, call Call, request *internalv1.UndoRequest, expectedCursor uint64) error {
	// Dispatch takes an undo that the log does not have for an earlier try of the next, so only one is under way.
	if running := s.undoing; running != nil {
		_ = s.outside(func() { <-running })
		return errStale
	}
	s.undoing = make(chan struct{})
	defer func() {
		close(s.undoing)
		s.undoing = nil
	}()
	// Once the files begin to change, the log has to learn of it, whether or not the client still listens.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
	defer cancel()
	asOf := s.st.Seq
	done, err := s.undo(ctx, request, expectedCursor)
	if err != nil {
		return err
	}
	if _, repeated, err := s.e.findRequest(ctx, s.id, call); repeated || err != nil {
		return cmp.Or(err, errStale)
	}
	s.emitWith(&reinsv1.Event{Kind: &reinsv1.Event_FilesRestored{FilesRestored: done.Result}}, &internalv1.HostData{ModelText: prompt.Restored(done.Result)})
	s.recordSurvey(done.Survey, asOf, false)
	return nil
}

func (s *session) undo(ctx context.Context, request *internalv1.UndoRequest, expectedCursor uint64) (done *internalv1.UndoResponse, err error) {
	unrecorded := s.st.Files.UnrecordedAt
	switch {
	case expectedCursor != 0 && expectedCursor != s.st.Seq:
		return nil, fault.New(fault.SessionChanged, "the session has changed since the preview, so nothing was done; look again")
	case s.st.Busy() || goal.Runnable(s.st.Goal()):
		return nil, fault.New(fault.SessionBusy, "the session is at work; wait for its turn or Goal to end, or cancel it")
	case request.FromSeq > 0 && request.FromSeq < unrecorded:
		return nil, errUnrecorded()
	}
	request.Scope, request.Place = s.scope(), s.st.Place()
	if gone := s.outside(func() { done, err = s.e.Dispatch.Undo(ctx, request) }); gone != nil {
		return nil, errStale
	}
	if fault.ReasonOf(err) == fault.NothingToUndo && request.FromSeq == 0 && !request.Redo && unrecorded > 0 {
		return nil, errUnrecorded()
	}
	return done, err
}
