package dispatch

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/command"
	"github.com/reins/reins/services/dispatch/internal/gitstatus"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/dispatch/internal/view"
	"github.com/reins/reins/services/internal/clip"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/toolspec"
)

const (
	// gitStatusWait is the most that a turn's start is held up to learn of uncommitted changes.
	gitStatusWait  = 250 * time.Millisecond
	maxBranchBytes = 200
)

// Describe says what a turn's header tells the model of the workspace.
func (s *Service) Describe(ctx context.Context, req *internalv1.DescribeRequest) (*internalv1.DescribeResponse, error) {
	authority := req.GetAuthority()
	session, leave, err := s.runner.Session(authority.GetScope())
	if err != nil {
		return nil, err
	}
	defer leave()
	resp := &internalv1.DescribeResponse{Jobs: s.jobs(session)}
	// With no actions, policy only names the walls that such a call would have.
	walls := func(kinds ...reinsv1.ToolKind) *internalv1.Profile {
		for _, ref := range req.GetCallable() {
			if slices.Contains(kinds, ref.GetKind()) {
				return s.runner.Authorize(ctx, authority, ref)
			}
		}
		return nil
	}
	profile := walls(reinsv1.ToolKind_TOOL_KIND_COMMAND, reinsv1.ToolKind_TOOL_KIND_READ)
	if profile == nil {
		return resp, nil
	}
	if resp.Network = (&internalv1.Network{Hosts: profile.GetHosts()}); len(resp.Network.Hosts) == 0 {
		resp.Network = &internalv1.Network{Hosts: walls(reinsv1.ToolKind_TOOL_KIND_FETCH).GetHosts(), FetchOnly: true}
	}
	ctx, cancel := context.WithTimeout(ctx, gitStatusWait)
	defer cancel()
	resp.Git = s.describeGit(ctx, authority.GetScope(), profile, req.GetHeadOnly())
	return resp, nil
}

// jobs lists a session's jobs.
func (s *Service) jobs(session *tool.Session) *internalv1.Jobs {
	jobs := s.runner.Jobs(session)
	jobs.Known, jobs.Serial = command.Jobs(session)
	return jobs
}

// describeGit returns nil if the profile does not let the repository be read.
func (s *Service) describeGit(ctx context.Context, scope *internalv1.Scope, profile *internalv1.Profile, headOnly bool) *internalv1.GitStatus {
	cfg, workspace := s.config.Current(), scope.GetWorkspacePath()
	tenant, known := cfg.Tenant(scope.GetTenant())
	top := cmp.Or(scope.GetRepositoryPath(), workspace)
	if !known || !pathname.WithinAny(top, profile.GetReadPaths()) {
		return nil
	}
	hides := view.New(cfg, workspace, profile).Hides
	if _, err := os.Lstat(filepath.Join(top, ".git")); err != nil {
		return &internalv1.GitStatus{NoRepository: true}
	}
	repository, found := gitstatus.Find(workspace, top, tenant.IsLocal())
	if !found || hides(filepath.Join(repository.Own, "HEAD")) {
		return nil
	}
	branch, commit := repository.Head()
	status := &internalv1.GitStatus{Branch: toolspec.Valid(clip.Head(branch, maxBranchBytes))}
	if commit != (objects.ID{}) {
		status.DetachedAt = commit.String()[:12]
	} else if branch == "" {
		return nil
	}
	if headOnly {
		return status
	}
	h, release := s.history.Open(tenant, workspace)
	defer release()
	state := h.Uncommitted(ctx, repository, hides)
	status.Clean, status.Dirty = state == gitstatus.Clean, state == gitstatus.Dirty
	return status
}
