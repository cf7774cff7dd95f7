// Package dispatch is the service that runs tools in workspaces. It asks policy
// about every call, and runs processes in the sandbox that policy describes.
package dispatch

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/singleflight"
	"google.golang.org/grpc"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/capability"
	"github.com/reins/reins/services/dispatch/internal/check"
	"github.com/reins/reins/services/dispatch/internal/command"
	"github.com/reins/reins/services/dispatch/internal/files"
	"github.com/reins/reins/services/dispatch/internal/gitread"
	"github.com/reins/reins/services/dispatch/internal/history"
	"github.com/reins/reins/services/dispatch/internal/project"
	"github.com/reins/reins/services/dispatch/internal/sandbox"
	"github.com/reins/reins/services/dispatch/internal/share"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/dispatch/internal/webfetch"
	"github.com/reins/reins/services/dispatch/internal/workspace"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fair"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/inputlog"
	"github.com/reins/reins/services/internal/policyclient"
)

// Options are what the service needs.
type Options struct {
	Config *config.Source
	Policy internalv1.PolicyServiceClient
	// Log defaults to none.
	Log *slog.Logger
}

// Service implements internalv1.DispatchServiceServer.
type Service struct {
	internalv1.UnimplementedDispatchServiceServer

	config  *config.Source
	runner  *tool.Runner
	pool    *sandbox.Pool
	history *history.Keeper
	shares  *share.Keeper
	reads   *fair.Gate

	workspaces *workspace.Service

	inspections singleflight.Group // by tenant

	portsOpen  context.Context // ends at ClosePorts
	closePorts context.CancelFunc
}

// New returns the service. It starts nothing until a call needs it.
func New(opts Options) *Service {
	log := cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	s := &Service{config: opts.Config, shares: share.New(opts.Config, log, sandbox.Scratch(opts.Config)), reads: newReadGate()}
	s.pool, s.history = sandbox.NewPool(opts.Config, s.shares), history.New(opts.Config, log, workspace.BaseFiles(opts.Config))
	s.history.Shares = history.Shares{Room: s.roomForHistory, Scratch: s.shares.Scratch, Turn: s.awaitTurn}
	s.workspaces = workspace.New(opts.Config, s.history, s.shares)
	s.portsOpen, s.closePorts = context.WithCancel(context.Background())
	tools := slices.Concat(
		command.Tools(s.pool, s.shares),
		files.Tools(s.pool),
		[]tool.Tool{gitread.Tool(s.pool), webfetch.Tool(), capability.Tool(s.pool)},
	)
	for i := range tools {
		tools[i] = tool.Wrap(s.withinShares(tools[i]), project.Observe)
	}
	s.runner = tool.NewRunner(opts.Config, policyclient.New(opts.Policy), log, tools...)
	return s
}

// Register adds the service to a server.
func (s *Service) Register(server grpc.ServiceRegistrar) {
	internalv1.RegisterDispatchServiceServer(server, s)
	reinsv1.RegisterWorkspaceServiceServer(server, s.workspaces)
}

// InterruptCalls ends the calls that are still running when a drain is over, so that
// each can return its result before the server stops.
func (s *Service) InterruptCalls() { s.runner.InterruptCalls() }

// Close ends every process that the service started.
func (s *Service) Close() {
	s.runner.Close()
	s.pool.Close()
	s.history.Close()
	s.shares.Close()
}

// ListTools returns the tools that dispatch runs, in a fixed order.
func (s *Service) ListTools(context.Context, *internalv1.ListToolsRequest) (*internalv1.ListToolsResponse, error) {
	return &internalv1.ListToolsResponse{Tools: s.runner.Specs()}, nil
}

// Execute asks policy about a call and runs it if allowed.
func (s *Service) Execute(ctx context.Context, req *internalv1.ExecuteRequest) (*internalv1.ExecuteResponse, error) {
	session, leave, err := s.runner.Session(req.GetAuthority().GetScope())
	if err != nil {
		return nil, err
	}
	defer leave()
	resp, err := s.runner.Execute(ctx, req)
	if err != nil {
		return nil, err
	}
	resp.Jobs.Known, resp.Jobs.Serial = command.Jobs(session)
	// Taken after the jobs were listed, so that none is seen to be gone before its checks are told.
	if !resp.GetPolicySilent() && resp.GetWarning() == "" {
		resp.Result.EarlierChecks = tool.State[check.Pending](session).News(false)
	}
	return resp, nil
}

// Classify says which calls cannot write.
func (s *Service) Classify(ctx context.Context, req *internalv1.ClassifyRequest) (*internalv1.ClassifyResponse, error) {
	return s.runner.Classify(ctx, req)
}

// Enforce ends the session's processes that its fence or its controls no longer allow.
func (s *Service) Enforce(ctx context.Context, req *internalv1.EnforceRequest) (*internalv1.EnforceResponse, error) {
	resp, err := s.runner.Enforce(ctx, req)
	if err == nil && req.GetPurge() {
		if err := s.pool.Purge(req.GetScope().GetTenant(), req.GetScope().GetSessionId()); err != nil {
			return nil, fault.New(fault.StorageFailed, "the session's scratch files could not be deleted: %w", err)
		}
		if tenant, known := s.config.Current().Tenant(req.GetScope().GetTenant()); known {
			err = s.history.Purge(ctx, tenant, req.GetScope().GetWorkspacePath(), req.GetScope().GetSessionId())
			s.shares.Writes(tenant.Name, tenant.HistoryRoot())
		}
		if kept := inputlog.In(s.config.Current().DataDir).Forget(req.GetScope().GetSessionId()); kept != nil && err == nil {
			err = fault.New(fault.StorageFailed, "the session's lines could not be taken out of the input history: %w", kept)
		}
	}
	return resp, err
}

// Inspect runs real commands and reports which walls hold. A tenant's calls that overlap share one report.
func (s *Service) Inspect(ctx context.Context, req *internalv1.InspectRequest) (*reinsv1.InspectResponse, error) {
	tenant := cmp.Or(req.GetTenant(), config.LocalTenant)
	if _, ok := s.config.Current().Tenant(tenant); !ok {
		return nil, fault.New(fault.NotFound, "the tenant %q is not configured", tenant)
	}
	// Any member may ask, and no quota on turns counts these sandboxes.
	report, _, _ := s.inspections.Do(tenant, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		report := command.Inspect(ctx, s.pool, tenant)
		report.Walls = append(report.Walls, s.shares.Findings(ctx, tenant)...)
		return report, nil
	})
	return report.(*reinsv1.InspectResponse), nil
}

// Ready runs one command in the sandbox, and says why if this host cannot.
func (s *Service) Ready(ctx context.Context) error { return command.Ready(ctx, s.pool) }
