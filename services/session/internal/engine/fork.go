package engine

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/internal/label"
	"github.com/reins/reins/services/internal/workspaceid"
	"github.com/reins/reins/services/session/internal/prompt"
	"github.com/reins/reins/services/session/internal/state"
	"github.com/reins/reins/services/session/internal/store"
)

// Fork copies a session's history, through the end of a turn, into a new session.
func (e *Engine) Fork(ctx context.Context, call Call, req *reinsv1.ForkSessionRequest) (*reinsv1.Session, error) {
	labels := req.GetLabels()
	if err := label.Check(labels); err != nil {
		return nil, err
	}
	view, err := e.Get(ctx, call)
	if err != nil {
		return nil, err
	}
	if len(labels) == 0 {
		labels = view.Summary.Labels
	}
	forked := &reinsv1.SessionForked{ParentSessionId: view.Id, Controls: view.Controls, Labels: labels, CreatorId: call.CallerID, Private: req.GetPrivate() || view.Summary.Private}
	if err := checkPrivate(call, forked.Private); err != nil {
		return nil, err
	}
	var heir *internalv1.Scope
	fork, err := insert(ctx, e, call, func(s *session) error {
		if forked.ParentTurnId, err = e.foldForFork(ctx, s.st, view, req.GetTurnId()); err != nil {
			return err
		}
		through := s.st.Seq
		s.insert = func(ctx context.Context, batch store.Batch) (store.Lease, error) {
			return e.Store.Fork(ctx, s.tenant, view.Id, through, s.id, batch)
		}
		switch {
		case req.GetCopyWorkspace():
			if err = s.copyWorkspace(ctx, forked, req.GetTurnId() == "" && view.TurnId == ""); err == nil {
				err = s.forkElsewhere(ctx, forked, &internalv1.HostData{})
			}
		// The parent inherited that turn, and works in a copy of the workspace that the turn ran in.
		case s.st.Origin.WorkspacePath != view.WorkspacePath:
			forked.Workspace, forked.WorkspacePath = view.Summary.Workspace, view.WorkspacePath
			err = s.forkElsewhere(ctx, forked, &internalv1.HostData{SharesWorkspace: true})
		default:
			heir = scopeOf(s.key, s.st.Origin)
			if err = e.inheritHistory(ctx, s.key, s.st, view.Id); err == nil {
				s.emit(&reinsv1.Event{Kind: &reinsv1.Event_SessionForked{SessionForked: forked}})
			}
		}
		if err != nil {
			return err
		}
		// An interrupted Goal's reason must not pass to the fork, or an operator would arm both.
		if g := s.st.Goal(); goal.Runnable(g) || goal.Interrupted(g) {
			s.haltGoal(state.GoalDisarmed, goal.Disarm, goal.Forked)
		}
		return nil
	}, viewOf)
	// After an outage or a cancel, a repeat of the request may be about to take the copy or the history.
	switch {
	case err == nil || ctx.Err() != nil || status.Code(err) == codes.Unavailable:
	case req.GetCopyWorkspace() && forked.Workspace != "":
		e.Copies.Discard(ctx, forked.Workspace)
	case heir != nil:
		e.dropInheritedHistory(ctx, heir)
	}
	return fork, err
}

// foldForFork folds into st as much of the parent's log as a fork takes, and
// returns the last turn in it.
func (e *Engine) foldForFork(ctx context.Context, st state.State, parent *reinsv1.Session, turnID string) (last string, err error) {
	err = e.Store.Fold(ctx, parent.Id, st, func(event state.Entry) bool {
		if turnID != "" && last == turnID || event.Seq > parent.Cursor || parent.TurnId != "" && event.TurnId == parent.TurnId {
			return false
		}
		if event.GetTurnEnded() != nil {
			last = event.TurnId
		}
		return true
	})
	if err == nil && turnID != "" && last != turnID {
		err = fault.New(fault.NotFound, "session %s has no finished turn %q; take a turn_id from one of its turn_ended events", parent.Id, turnID)
	}
	return last, err
}

// Copies is told of the workspaces that are made for forks.
type Copies interface {
	// Reserve makes one that is yet to be made private to the caller.
	Reserve(ctx context.Context, id string) error
	// Record puts one in the audit trail.
	Record(ctx context.Context, made *reinsv1.Workspace) error
	// Discard deletes one, unless a session has it.
	Discard(ctx context.Context, id string)
}

// forkElsewhere turns the state of a parent into that of a fork in the workspace that forked names.
func (s *session) forkElsewhere(ctx context.Context, forked *reinsv1.SessionForked, host *internalv1.HostData) error {
	if len(s.st.Thread(state.Root).Items) > 0 {
		host.ModelText = prompt.Copied(s.st.Origin.WorkspacePath, forked.WorkspacePath)
	}
	s.emitWith(&reinsv1.Event{Kind: &reinsv1.Event_SessionForked{SessionForked: forked}}, host)
	return s.moveSystemPrompt(ctx)
}

// copyWorkspace has dispatch copy the parent's workspace, with the files that it has at present or
// else those of the fork's last turn, and notes the copy in forked.
func (s *session) copyWorkspace(ctx context.Context, forked *reinsv1.SessionForked, present bool) error {
	// A copy outlasts its fork, so a late repeat of the request must neither take nor discard it.
	if deleted, _, err := s.e.Store.Deleted(ctx, s.tenant, s.id); deleted || err != nil {
		return cmp.Or(err, store.ErrMadeAndDeleted())
	}
	// The fork's own state may name an earlier workspace, to which the parent gives no access.
	var source *internalv1.Scope
	unrecorded, err := with(ctx, s.e, Call{Tenant: s.tenant, Session: forked.ParentSessionId}, reading, func(parent *session) (uint64, error) {
		source = scopeOf(parent.key, parent.st.Origin)
		return parent.st.Files.UnrecordedAt, nil
	})
	if err != nil {
		return err
	} else if unrecorded > s.st.Seq {
		return errUnrecorded()
	}
	place := s.st.Place()
	if source.WorkspacePath != s.st.Origin.WorkspacePath {
		// The parent's journal began with its copy, so the turn that it inherited lies before every record.
		place = &internalv1.Place{Seq: s.st.Seq}
	}
	// The copy is judged as a read of the whole workspace by a turn that starts now.
	read := readingTools()
	authority := &internalv1.Authority{Scope: source, Live: &internalv1.LiveControls{Controls: forked.Controls}}
	source.TurnId = newID("turn")
	frozen, err := askPolicy(ctx, s.e, s.e.Policy.Freeze, &internalv1.FreezeRequest{
		Scope: authority.Scope, Live: authority.Live, Intake: &reinsv1.Intake{}, Tools: read,
	})
	if err != nil {
		return err
	}
	authority.Grant = frozen.Grant
	if forked.Private {
		if err := s.e.Copies.Reserve(ctx, workspaceid.Of(s.tenant, workspaceid.Fork, s.id)); err != nil {
			return err
		}
	}
	// Only dispatch bounds the time, which grows with the workspace.
	made, err := s.e.Dispatch.ForkWorkspace(ctx, &internalv1.ForkWorkspaceRequest{
		Authority: authority, Tool: read[0], ForkId: s.id, Place: place, Present: present,
	})
	if err != nil {
		return err
	}
	forked.Workspace, forked.WorkspacePath = made.Workspace.GetId(), made.Path
	if len(made.ProhibitedPaths) > 0 {
		controls := &reinsv1.Controls{Prohibitions: &reinsv1.Prohibitions{}}
		proto.Merge(controls, forked.Controls)
		for _, rule := range made.ProhibitedPaths {
			if !slices.Contains(controls.Prohibitions.Paths, rule) {
				controls.Prohibitions.Paths = append(controls.Prohibitions.Paths, rule)
			}
		}
		forked.Controls = controls
		if _, err := askPolicy(ctx, s.e, s.e.Policy.CheckControls, &internalv1.CheckControlsRequest{
			Tenant: s.tenant, Controls: &reinsv1.Controls{Prohibitions: controls.Prohibitions},
		}); err != nil {
			return err
		}
	}
	return s.e.Copies.Record(ctx, made.Workspace)
}

// moveSystemPrompt composes the system prompt anew, since it names the workspace.
func (s *session) moveSystemPrompt(ctx context.Context) error {
	current := s.st.Thread(state.Root).Prompt
	if current == nil {
		return nil
	}
	tenant, err := s.e.tenant(s.tenant)
	if err != nil {
		return err
	}
	persona, err := prompt.FindPersona(tenant, current.Persona)
	if err != nil {
		return fault.New(fault.InvalidArgument, "%w", err)
	}
	d := &draft{created: s.st.Origin, tenant: tenant, current: current, next: proto.CloneOf(current)}
	d.freezeBase(s.e, &persona, current.Tools)
	s.emitWith(&reinsv1.Event{Kind: &reinsv1.Event_PromptChanged{PromptChanged: &reinsv1.PromptChanged{Reason: "workspace"}}}, &internalv1.HostData{Prompt: d.next})
	return nil
}

// inheritHistory lets a fork undo the turns that it was given, also after its parent is gone.
func (e *Engine) inheritHistory(ctx context.Context, fork key, st state.State, parent string) error {
	if st.Files.Checkpoint == "" && !st.HasCalled {
		return nil
	}
	request := &internalv1.InheritHistoryRequest{Scope: scopeOf(fork, st.Origin), ParentSessionId: parent, Place: st.Place()}
	_, err := askDispatch(ctx, e, e.Dispatch.InheritHistory, request)
	return err
}

// dropInheritedHistory deletes the history that a fork was given before it was refused, which would outlast
// its parent's. It raises no fence, since a later try of the request gets the same id.
func (e *Engine) dropInheritedHistory(ctx context.Context, fork *internalv1.Scope) {
	if _, err := e.Store.Summary(ctx, fork.SessionId); fault.ReasonOf(err) == fault.NotFound {
		_, _ = askOnce(ctx, e.Dispatch.Enforce, &internalv1.EnforceRequest{Scope: fork, Purge: true}) // Else it expires with history.max_age.
	}
}
