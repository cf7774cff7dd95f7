package dispatch

import (
	"context"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/internal/fault"
)

// ForkWorkspace copies a session's workspace for its fork, if policy lets the session read it.
func (s *Service) ForkWorkspace(ctx context.Context, req *internalv1.ForkWorkspaceRequest) (*internalv1.ForkWorkspaceResponse, error) {
	read := tool.Read(req.GetAuthority().GetScope().GetWorkspacePath())
	profile := s.runner.Authorize(ctx, req.GetAuthority(), req.GetTool(), read)
	if profile == nil {
		return nil, fault.New(fault.Forbidden, "policy did not let the session read its whole workspace, so that cannot be copied; lift its posture or the prohibition of read_file, or fork without a copy")
	}
	return s.workspaces.Fork(ctx, req, profile)
}
