package dispatch

import (
	"context"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/command"
	"github.com/reins/reins/services/dispatch/internal/facts"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/dispatch/internal/workspace"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fair"
	"github.com/reins/reins/services/internal/fault"
)

// newReadGate is for the long work that is done in dispatch itself: the tools that read, and a
// history's first walk. A search keeps every processor busy, so few need run at once.
func newReadGate() *fair.Gate {
	return &fair.Gate{Places: max(runtime.GOMAXPROCS(0)/2, 2), Lease: time.Second}
}

func (s *Service) awaitTurn(ctx context.Context, tenant *config.Tenant) (done func()) {
	place, _ := s.reads.Enter(ctx, tenant.Name, tenant.Quotas.Weight())
	return place.Leave
}

func (s *Service) roomForHistory(tenant *config.Tenant, folder string) (int64, error) {
	room := s.shares.Writes(tenant.Name, folder)
	return room.Spare, room.Shortage()
}

// withinShares returns a tool that records its facts, and keeps to its tenant's shares. The
// history has to know the tenant's room both before the call and after it.
func (s *Service) withinShares(t tool.Tool) tool.Tool {
	kind := t.Spec.GetKind()
	t = tool.Wrap(tool.Wrap(t, s.accountForWrites), facts.Observer(s.history))
	return tool.Tool{Spec: t.Spec, Prepare: func(call *tool.Call, arguments string) (tool.Plan, error) {
		plan, err := t.Prepare(call, arguments)
		run := plan.Run
		plan.Run = func(ctx context.Context, permit *tool.Permit) (*reinsv1.ToolResult, error) {
			switch name := call.Tenant.Name; {
			case kind == reinsv1.ToolKind_TOOL_KIND_READ:
				defer s.awaitTurn(ctx, call.Tenant)()
			case permit.Profile.GetUnsandboxed():
			case kind == reinsv1.ToolKind_TOOL_KIND_WRITE && !plan.OnlyDeletes:
				// What a file tool adds is, near enough, no more than its arguments.
				if room := s.shares.Room(ctx, name, int64(len(arguments))); room.Bytes < int64(len(arguments)) {
					return nil, fault.New(fault.ReasonOf(room.Err()), "nothing was written: %w", room.Err())
				}
				s.shares.Wrote(name, int64(len(arguments)))
			case plan.Process:
				// A command runs whatever the room, since it may be one that deletes.
				s.shares.Room(ctx, name, 0)
			}
			if kind != reinsv1.ToolKind_TOOL_KIND_READ {
				s.reads.Announce(call.Tenant.Name)
			}
			return run(ctx, permit)
		}
		return plan, err
	}}
}

// accountForWrites has a call's writes counted, and says in its result if they met the tenant's limit.
func (s *Service) accountForWrites(call *tool.Call, plan tool.Plan) tool.Plan {
	run := plan.Run
	plan.Run = func(ctx context.Context, permit *tool.Permit) (*reinsv1.ToolResult, error) {
		result, err := run(ctx, permit)
		// A file tool has a window in the history, unless it works in the session's temporary folder.
		mayHaveWritten := plan.Process || call.Window != nil || plan.NeedsNoActions != nil
		if !mayHaveWritten || permit.Profile.GetUnsandboxed() {
			return result, err
		}
		name := call.Tenant.Name
		room := s.shares.Room(ctx, name, 0, call.Scope.GetWorkspacePath(), s.pool.SessionDir(name, call.Scope.GetSessionId()))
		if err != nil || !plan.Process {
			return result, err
		}
		var notes []string
		switch why := fault.Message(room.Err()); {
		case room.Bytes <= 0 && strings.Contains(result.GetOutput(), why): // It was killed, and told so.
			notes = append(notes, "Until then, commands can read and delete, but not write.")
		case room.Bytes <= 0:
			notes = append(notes, "Commands can now read and delete, but not write: "+why+".")
		case room.MaxFile >= 0 && metFileLimit(result):
			notes = append(notes, "A file could grow no further: "+why+".")
		}
		result.Output = command.Annotate(result.Output, notes)
		return result, nil
	}
	return plan
}

// metFileLimit goes by what programs say when the kernel refuses to make a file longer.
func metFileLimit(result *reinsv1.ToolResult) bool {
	text := result.GetOutput()
	return result.GetExitCode() == 128+int32(syscall.SIGXFSZ) || strings.Contains(text, "ile too large") || strings.Contains(text, "ile size limit exceeded")
}

// GetUse says how much of its quotas a tenant uses.
func (s *Service) GetUse(ctx context.Context, req *internalv1.GetUseRequest) (*internalv1.GetUseResponse, error) {
	tenant, ok := s.config.Current().Tenant(req.GetTenant())
	if !ok {
		return nil, fault.New(fault.NotFound, "the tenant %q is not configured", req.GetTenant())
	}
	workspaces, err := workspace.Count(tenant)
	if err != nil {
		return nil, err
	}
	disk, memory, err := s.shares.Use(ctx, tenant.Name)
	return &internalv1.GetUseResponse{DiskBytes: disk, MemoryBytes: memory, Workspaces: uint32(workspaces)}, err
}
