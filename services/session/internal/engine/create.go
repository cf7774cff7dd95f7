package engine

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/label"
	"github.com/reins/reins/services/session/internal/state"
	"github.com/reins/reins/services/session/internal/store"
)

// Create opens a session.
func (e *Engine) Create(ctx context.Context, call Call, options *reinsv1.SessionOptions) (*reinsv1.Session, error) {
	return insert(ctx, e, call, e.creating(ctx, call, options), viewOf)
}

func viewOf(s *session, _ uint64) (*reinsv1.Session, error) { return s.st.View(s.id), nil }

// creating is the first change to a new session.
func (e *Engine) creating(ctx context.Context, call Call, options *reinsv1.SessionOptions) change {
	return func(s *session) error {
		if err := cmp.Or(checkTitle(options.GetTitle()), checkPrivate(call, options.GetPrivate())); err != nil {
			return err
		}
		created, err := e.resolveOptions(ctx, s.tenant, options)
		if err != nil {
			return err
		}
		created.Title, created.CreatorId, created.Private = state.OneLine(options.Title), call.CallerID, options.Private
		s.insert = func(ctx context.Context, batch store.Batch) (store.Lease, error) {
			return e.Store.Create(ctx, s.tenant, s.id, batch)
		}
		s.emit(&reinsv1.Event{Kind: &reinsv1.Event_SessionCreated{SessionCreated: created}})
		return nil
	}
}

// insert builds a new session where no other call can reach it, stores it in one
// commit, and runs then with it locked. Its id follows from the caller and the request id, so
// that a repeat finds it on whichever replica it arrives.
func insert[T any](ctx context.Context, e *Engine, call Call, build change, then func(s *session, cursor uint64) (T, error)) (result T, err error) {
	for {
		id, cursor, seen, err := e.findMade(ctx, call)
		if err != nil {
			return result, err
		} else if seen {
			return with(ctx, e, Call{Tenant: call.Tenant, Session: id}, reading, func(s *session) (T, error) { return then(s, cursor) })
		}
		result, err = func() (none T, err error) {
			s := e.newSession(key{call.Tenant, id})
			s.st = state.New()
			s.mu.lock()
			defer s.unlock()
			cursor, err := s.stage(ctx, call, build)
			if err == nil {
				err = e.register(ctx, s)
			}
			if err == nil {
				s.advance()
				err = s.flush()
			}
			if err != nil {
				s.evict(err)
				return none, err
			}
			return then(s, cursor)
		}()
		if !errors.Is(err, store.ErrExists) {
			return result, err
		}
	}
}

// register makes a new session the one object for its key. If there is one already,
// a repeat of the request is ahead of this one, and is waited for.
func (e *Engine) register(ctx context.Context, s *session) error {
	e.mu.Lock()
	other, draining := e.sessions[s.key], e.draining.Load()
	if other == nil && !draining {
		e.sessions[s.key] = s
	}
	e.mu.Unlock()
	switch {
	case draining:
		return errStopping()
	case other == nil:
		return nil
	}
	if err := other.mu.lockWithin(ctx); err != nil {
		return err
	}
	other.mu.unlock()
	return store.ErrExists
}

// resolveOptions checks a new session's options and fills in their defaults.
func (e *Engine) resolveOptions(ctx context.Context, tenantName string, options *reinsv1.SessionOptions) (*reinsv1.SessionCreated, error) {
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
	opened, err := askDispatch(ctx, e, e.Dispatch.OpenWorkspace, &internalv1.OpenWorkspaceRequest{Tenant: tenantName, Workspace: options.Workspace})
	if err != nil {
		return nil, err
	}
	workspace := options.Workspace
	if strings.HasPrefix(workspace, "/") {
		workspace = opened.Path
	}
	return &reinsv1.SessionCreated{
		Tenant: tenantName, Workspace: workspace, WorkspacePath: opened.Path, RepositoryPath: opened.RepositoryPath, Platform: opened.Platform,
		Labels: options.Labels, Controls: controls, Settings: settings, Caps: options.Caps,
	}, nil
}
