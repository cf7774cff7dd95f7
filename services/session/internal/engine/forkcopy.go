package engine

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/workspaceid"
	"github.com/reins/reins/services/session/internal/prompt"
	"github.com/reins/reins/services/session/internal/state"
	"github.com/reins/reins/services/session/internal/store"
)

// Copies is told of the workspaces that are made for forks.
type Copies interface {
	// Reserve makes one that is yet to be made private to the caller.
	Reserve(ctx context.Context, id string) error
	// Record puts one in the audit trail.
	Record(ctx context.Context, made *reinsv1.Workspace) error
	// Discard deletes one, unless a session has it.
	Discard(ctx context.Context, id string)
}

// forkOntoCopy turns the state of a parent into that of a fork with files of its own: those
// that the workspace has at present, or else those of its last turn.
func (s *session) forkOntoCopy(ctx context.Context, forked *reinsv1.SessionForked, present bool) error {
	if err := s.copyWorkspace(ctx, forked, present); err != nil {
		return err
	}
	host := &internalv1.HostData{}
	if len(s.st.Thread(state.Root).Items) > 0 {
		host.ModelText = prompt.Copied(s.st.Origin.WorkspacePath, forked.WorkspacePath)
	}
	s.emitWith(&reinsv1.Event{Kind: &reinsv1.Event_SessionForked{SessionForked: forked}}, host)
	return s.moveSystemPrompt(ctx)
}

// copyWorkspace has dispatch make the copy, and notes it in forked.
func (s *session) copyWorkspace(ctx context.Context, forked *reinsv1.SessionForked, present bool) error {
	// A copy outlasts its fork, so a late repeat of the request must neither take nor discard it.
	if deleted, _, err := s.e.Store.Deleted(ctx, s.tenant, s.id); deleted || err != nil {
		return cmp.Or(err, store.ErrMadeAndDeleted())
	}
	unrecorded, err := with(ctx, s.e, Call{Tenant: s.tenant, Session: forked.ParentSessionId}, reading, func(parent *session) (uint64, error) {
		return parent.st.Files.UnrecordedAt, nil
	})
	if err != nil {
		return err
	} else if unrecorded > s.st.Seq {
		return errUnrecorded()
	}
	// The copy is judged as a read of the whole workspace by a turn that starts now.
	read := readingTools()
	authority := &internalv1.Authority{Scope: s.scope(), Live: &internalv1.LiveControls{Controls: forked.Controls}}
	authority.Scope.SessionId, authority.Scope.TurnId = forked.ParentSessionId, newID("turn")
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
		Authority: authority, Tool: read[0], ForkId: s.id, Place: s.st.Place(), Present: present,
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
