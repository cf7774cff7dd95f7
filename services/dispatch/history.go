package dispatch

import (
	"context"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/dispatch/internal/check"
	"github.com/reins/reins/services/dispatch/internal/history"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/internal/fault"
)

// inHistory runs f on a session's part in the history of its workspace.
func inHistory[T any](s *Service, scope *internalv1.Scope, place *internalv1.Place, f func(*history.Session, history.Place) (T, error)) (none T, err error) {
	tenant, ok := s.config.Current().Tenant(scope.GetTenant())
	if !ok {
		return none, fault.New(fault.Forbidden, "the tenant %q is not configured", scope.GetTenant())
	}
	h, release := s.history.Open(tenant, scope.GetWorkspacePath())
	defer release()
	return f(h.Session(scope.GetSessionId()), history.PlaceOf(scope, place))
}

// ReadyHistory takes in the workspace's files ahead of a turn's first write.
func (s *Service) ReadyHistory(ctx context.Context, req *internalv1.ReadyHistoryRequest) (*internalv1.ReadyHistoryResponse, error) {
	// With no actions, policy only names the walls that a command would have.
	profile := s.runner.Authorize(ctx, req.GetAuthority(), tool.RunCommandRef())
	if !(history.Work{Process: true, Profile: profile}).CanWrite() {
		return &internalv1.ReadyHistoryResponse{}, nil
	}
	return inHistory(s, req.GetAuthority().GetScope(), req.GetPlace(), func(files *history.Session, at history.Place) (*internalv1.ReadyHistoryResponse, error) {
		err := files.Ready(ctx, at, profile)
		if err == nil && !files.ReadyToTellUncommitted() {
			s.describeGit(ctx, req.GetAuthority().GetScope(), profile, false) // so that the next turn's header need not wait
		}
		return &internalv1.ReadyHistoryResponse{}, err
	})
}

// InheritHistory gives a fork its parent's history of the files.
func (s *Service) InheritHistory(ctx context.Context, req *internalv1.InheritHistoryRequest) (*internalv1.InheritHistoryResponse, error) {
	return inHistory(s, req.GetScope(), req.GetPlace(), func(files *history.Session, at history.Place) (*internalv1.InheritHistoryResponse, error) {
		return &internalv1.InheritHistoryResponse{}, files.Inherit(ctx, req.GetParentSessionId(), at)
	})
}

// Survey says what has changed in the workspace.
func (s *Service) Survey(ctx context.Context, req *internalv1.SurveyRequest) (*internalv1.SurveyResponse, error) {
	session, leave, err := s.runner.Session(req.GetScope())
	if err != nil {
		return nil, err
	}
	defer leave()
	// Listed before the look: a job that ends during it may have written behind it.
	jobs := s.jobs(session)
	resp, err := inHistory(s, req.GetScope(), req.GetPlace(), func(files *history.Session, at history.Place) (*internalv1.SurveyResponse, error) {
		return files.Survey(ctx, at, req.GetPeek(), req.GetPassedOn())
	})
	if err != nil {
		return nil, err
	}
	if resp.Jobs, resp.Checks = jobs, tool.State[check.Pending](session).News(req.GetPeek()); !req.GetPeek() {
		resp.Revoked, resp.SecretUses = session.TakeRevoked(), session.TakeSecretUses()
	}
	return resp, nil
}

// Undo takes back changes.
func (s *Service) Undo(ctx context.Context, req *internalv1.UndoRequest) (*internalv1.UndoResponse, error) {
	return inHistory(s, req.GetScope(), req.GetPlace(), func(files *history.Session, at history.Place) (*internalv1.UndoResponse, error) {
		defer s.shares.Writes(req.GetScope().GetTenant(), req.GetScope().GetWorkspacePath())
		return files.Undo(ctx, at, req)
	})
}

// Diff says what a stretch of the session changed.
func (s *Service) Diff(ctx context.Context, req *internalv1.DiffRequest) (*internalv1.DiffResponse, error) {
	return inHistory(s, req.GetScope(), req.GetPlace(), func(files *history.Session, at history.Place) (*internalv1.DiffResponse, error) {
		diff, err := files.Diff(ctx, at, req)
		return &internalv1.DiffResponse{Diff: diff}, err
	})
}
