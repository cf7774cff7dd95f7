package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/internal/label"
	"github.com/reins/reins/services/session/internal/state"
	"github.com/reins/reins/services/session/internal/store"
)

// Create opens a session.
func (e *Engine) Create(ctx context.Context, call Call, options *reinsv1.SessionOptions) (*reinsv1.Session, error) {
	s, _, err := e.create(ctx, call, options, func(*session) error { return nil })
	if err != nil {
		return nil, err
	}
	defer s.mu.Unlock()
	return s.st.View(s.id), nil
}

// create opens a session and applies a first change in the same commit, so that
// a prompt that is refused leaves no empty session behind.
func (e *Engine) create(ctx context.Context, call Call, options *reinsv1.SessionOptions, first change) (*session, uint64, error) {
	return e.insert(ctx, call, func(s *session) error {
		created, err := e.describe(ctx, call.Tenant, options)
		if err != nil {
			return err
		}
		s.insert = func(ctx context.Context, batch store.Batch) (store.Lease, error) {
			return e.Store.Create(ctx, s.tenant, s.id, batch)
		}
		s.emit(&reinsv1.Event{Kind: &reinsv1.Event_SessionCreated{SessionCreated: created}})
		return first(s)
	})
}

// insert builds a new session, and returns it locked. Its id follows from the
// request id, so that a retry finds it on whichever replica it arrives.
func (e *Engine) insert(ctx context.Context, call Call, build change) (*session, uint64, error) {
	id := newID("ses")
	if call.RequestID != "" {
		sum := sha256.Sum256([]byte(call.Tenant + "\x00" + call.Session + "\x00" + call.RequestID))
		id = "ses_" + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:20])
	}
	s, err := e.entry(key{call.Tenant, id})
	if err != nil {
		return nil, 0, err
	}
	if !s.owned() {
		s.st = state.New()
		cursor, err := s.apply(ctx, call, build)
		if err == nil && s.owned() {
			return s, cursor, nil
		}
		s.evict(cmp.Or(err, store.ErrExists))
		if err != nil && !errors.Is(err, store.ErrExists) {
			s.mu.Unlock()
			return nil, 0, err
		}
	}
	s.mu.Unlock()
	cursor, _, err := e.findRequest(ctx, id, call)
	if err != nil {
		return nil, 0, err
	}
	s, err = e.lock(ctx, call.Tenant, id)
	return s, cursor, err
}

// describe checks a new session's options and fills in their defaults.
func (e *Engine) describe(ctx context.Context, tenantName string, options *reinsv1.SessionOptions) (*reinsv1.SessionCreated, error) {
	if options.GetWorkspace() == "" {
		return nil, fault.New(fault.InvalidArgument, "session.workspace is missing: give a workspace's id or, as the local user, an absolute path")
	}
	tenant, err := e.tenant(tenantName)
	if err != nil {
		return nil, err
	}
	controls, settings := &reinsv1.Controls{}, &reinsv1.Settings{}
	proto.Merge(controls, options.Controls)
	proto.Merge(settings, options.Settings)
	controls.Mode, controls.Posture = cmp.Or(controls.Mode, reinsv1.Mode_MODE_CHAT), postureName(controls.Posture)
	if err := cmp.Or(label.Check(options.Labels), e.checkSettings(tenant, settings)); err != nil {
		return nil, err
	}
	level, err := e.checkControls(ctx, tenant, controls)
	if err != nil {
		return nil, err
	}
	controls.Permission = cmp.Or(controls.Permission, level)
	opened, err := ask(ctx, e.Dispatch.OpenWorkspace, &internalv1.OpenWorkspaceRequest{Tenant: tenantName, Workspace: options.Workspace})
	if err != nil {
		return nil, err
	}
	workspace := options.Workspace
	if strings.HasPrefix(workspace, "/") {
		workspace = opened.Path
	}
	return &reinsv1.SessionCreated{
		Tenant: tenantName, Workspace: workspace, WorkspacePath: opened.Path, Platform: opened.Platform,
		Labels: options.Labels, Controls: controls, Settings: settings, Caps: options.Caps,
	}, nil
}

// Fork copies a session's history, through the end of a turn, into a new session.
func (e *Engine) Fork(ctx context.Context, call Call, turnID string, labels map[string]string) (*reinsv1.Session, error) {
	if err := label.Check(labels); err != nil {
		return nil, err
	}
	parent, err := e.lock(ctx, call.Tenant, call.Session)
	if err != nil {
		return nil, err
	}
	lease, view := parent.lease, parent.st.View(parent.id)
	parent.mu.Unlock()
	if len(labels) == 0 {
		labels = view.Summary.Labels
	}
	s, _, err := e.insert(ctx, call, func(s *session) error {
		forked := &reinsv1.SessionForked{ParentSessionId: view.Id, Controls: view.Controls, Labels: labels}
		if forked.ParentTurnId, err = e.foldForFork(ctx, s.st, view, turnID); err != nil {
			return err
		}
		through := s.st.Seq
		s.insert = func(ctx context.Context, batch store.Batch) (store.Lease, error) {
			return e.Store.Fork(ctx, lease, through, s.id, batch)
		}
		s.emit(&reinsv1.Event{Kind: &reinsv1.Event_SessionForked{SessionForked: forked}})
		s.disarm(goal.Forked)
		return nil
	})
	if err != nil {
		return nil, err
	}
	defer s.mu.Unlock()
	return s.st.View(s.id), nil
}

// foldForFork folds into st as much of the parent's log as a fork takes, and
// returns the last turn in it.
func (e *Engine) foldForFork(ctx context.Context, st state.State, parent *reinsv1.Session, turnID string) (last string, err error) {
	err = e.replay(ctx, parent.Id, 0, func(event state.Entry) bool {
		if event.Seq > parent.Cursor || parent.TurnId != "" && event.TurnId == parent.TurnId {
			return false
		}
		st.Apply(event)
		if event.GetTurnEnded() != nil {
			last = event.TurnId
		}
		return turnID == "" || last != turnID
	})
	if err == nil && turnID != "" && last != turnID {
		err = fault.New(fault.NotFound, "session %s has no finished turn %q; take a turn_id from one of its turn_ended events", parent.Id, turnID)
	}
	return last, err
}
