package dispatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"net/url"
	"os"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/sandbox"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/dispatch/internal/view"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/egress"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/pathrule"
)

// FindObstacle says why granting one of the actions would not help. These are the walls that only
// dispatch knows of, since they depend on the disk or stand whatever policy allows.
func (s *Service) FindObstacle(ctx context.Context, req *internalv1.FindObstacleRequest) (*internalv1.FindObstacleResponse, error) {
	scope, cfg := req.GetAuthority().GetScope(), s.config.Current()
	profile := s.runner.Authorize(ctx, req.GetAuthority(), tool.ReadFileRef())
	for _, action := range req.GetActions() {
		var err error
		switch {
		case profile.GetUnsandboxed():
		case action.GetHost() != "":
			err = hostObstacle(ctx, cfg.For(scope.GetTenant()), action.GetHost())
		case action.GetReadPath()+action.GetWritePath() != "":
			err = s.pathObstacle(cfg, scope, profile, action)
		}
		if err != nil {
			return &internalv1.FindObstacleResponse{Obstacle: err.Error()}, nil
		}
	}
	return &internalv1.FindObstacleResponse{}, nil
}

// hostObstacle judges only an address, since to look up a name would already tell the world something.
func hostObstacle(ctx context.Context, tenant *config.Tenant, host string) error {
	host, _ = config.NormalHost(host)
	if host == "localhost" {
		host = "127.0.0.1"
	}
	if _, err := netip.ParseAddr(host); err != nil {
		return nil // it is a name
	}
	guard := egress.Guard{Private: tenant.Network.Private, Allow: func(context.Context, string) error { return nil }}
	_, err := guard.Check(ctx, &url.URL{Scheme: "https", Host: net.JoinHostPort(host, "443")})
	return err
}

func (s *Service) pathObstacle(cfg *config.Config, scope *internalv1.Scope, profile *internalv1.Profile, action *reinsv1.Action) error {
	workspace := scope.GetWorkspacePath()
	name := pathname.Absolute(workspace, cmp.Or(action.GetReadPath(), action.GetWritePath()))
	path, err := view.Locate(workspace, name)
	if err != nil {
		return err
	}
	var tmp view.Tmp
	tmp.Inside, tmp.Host = s.pool.Tmp(scope.GetTenant(), scope.GetSessionId())
	granted := &internalv1.Profile{ReadPaths: []string{path.Real}}
	if pathname.WithinAny(path.Real, profile.GetReadPaths()) {
		granted = profile // a grant adds nothing to a folder around it
	}
	info, err := os.Stat(name)
	switch {
	case tmp.MayHold(path, workspace, true) && tmp.Holds(path, granted):
		return fmt.Errorf("%s needs no grant: it is the session's own, and commands and the file tools can use it", name)
	case pathname.Within(name, "/sandbox") && err != nil:
		return fmt.Errorf("%s exists only for commands, so use a command on it", name)
	case path.Real != name && !pathname.Within(path.Real, workspace):
		return fmt.Errorf("%s leads through a link to %s, and a grant holds only for the real path; ask for that", name, path.Real)
	case err == nil && (info.Mode()&fs.ModeDevice != 0 || name == "/dev"):
		return fmt.Errorf("%s is a device, and the sandbox opens none but its own", name)
	case action.GetWritePath() != "" && sandbox.SteersGit(workspace, path.Real):
		return fmt.Errorf("%s is among git's config and hooks, which stay read-only whatever is granted; ask the user to make the change", name)
	case tmp.Inside == pathrule.Tmp && name == "/proc":
		return errors.New("/proc shows a command only its own sandbox, whatever is granted")
	}
	return view.New(cfg, workspace, granted).Check(path)
}
