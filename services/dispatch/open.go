package dispatch

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"unicode/utf8"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/sandbox"
	"github.com/reins/reins/services/dispatch/internal/workspace"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/pathname"
)

// OpenWorkspace checks that a tenant may use a workspace, and finds its path.
func (s *Service) OpenWorkspace(_ context.Context, req *internalv1.OpenWorkspaceRequest) (*internalv1.OpenWorkspaceResponse, error) {
	cfg := s.config.Current()
	tenant, ok := cfg.Tenant(req.GetTenant())
	var path, repository string
	var err error
	switch name := req.GetWorkspace(); {
	case !ok:
		err = fault.New(fault.Forbidden, "the tenant %q is not configured", req.GetTenant())
	case name == "":
		err = fault.New(fault.InvalidArgument, "the workspace is missing; give a workspace's id or, as the local user, an absolute path")
	case !filepath.IsAbs(name):
		path, err = workspace.Find(tenant, name)
	case !tenant.IsLocal():
		err = fault.New(fault.Forbidden, "only the local user may name a path on the host; create a workspace and give its id")
	default:
		if path, err = hostFolder(cfg, name); err == nil && tenant.Sandbox.EnclosingRepository {
			repository = sandbox.EnclosingRepository(path)
		}
	}
	if err != nil {
		return nil, err
	}
	return &internalv1.OpenWorkspaceResponse{Path: path, RepositoryPath: repository, Platform: runtime.GOOS + "/" + runtime.GOARCH}, nil
}

// hostFolder resolves a path that the local user gives as a workspace.
func hostFolder(cfg *config.Config, name string) (string, error) {
	info, err := os.Stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", fault.New(fault.WorkspaceUnavailable, "the workspace %s does not exist; create the folder or name another", name)
	case err != nil:
		return "", fault.New(fault.WorkspaceUnavailable, "the workspace cannot be opened: %w", err)
	case !info.IsDir():
		return "", fault.New(fault.WorkspaceUnavailable, "the workspace %s is not a folder; name the folder that holds the project", name)
	}
	path := nofollow.Resolve(name)
	if !utf8.ValidString(path) {
		return "", fault.New(fault.WorkspaceUnavailable, "the workspace %s leads to a name that is not valid UTF-8; rename that folder", name)
	}
	for _, private := range cfg.PrivatePaths() {
		if pathname.Within(path, nofollow.Resolve(private)) {
			return "", fault.New(fault.WorkspaceUnavailable, "the workspace %s lies in Reins's own folder %s; name another, or give a created workspace by its id", name, private)
		}
	}
	return path, nil
}
