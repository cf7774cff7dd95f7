// Package tool runs tool calls under policy.
//
// A tool turns its arguments into a Plan: the actions that the call would take,
// and the function that takes them. The Runner puts the actions to policy and,
// only if they are allowed, calls that function with a Permit. So a tool never
// decides what is allowed, and cannot run without having been allowed.
package tool

import (
	"context"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/check"
	"github.com/reins/reins/services/dispatch/internal/history"
	"github.com/reins/reins/services/dispatch/internal/view"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/toolspec"
)

// A Tool is one that dispatch runs. toolspec.Define makes one.
type Tool = toolspec.Tool[*Call, Plan]

// Wrap returns the tool with each of its plans passed through change.
func Wrap(t Tool, change func(*Call, Plan) Plan) Tool {
	return Tool{Spec: t.Spec, Prepare: func(call *Call, arguments string) (Plan, error) {
		plan, err := t.Prepare(call, arguments)
		return change(call, plan), err
	}}
}

// A Call says for whom a tool is called.
type Call struct {
	ID      string
	Scope   *internalv1.Scope
	Config  *config.Config
	Tenant  *config.Tenant
	Session *Session
	// Tmp is set for the file tools.
	Tmp view.Tmp

	// These are as the session gave them.
	Number   uint64
	Followed bool
	Place    history.Place
	Warned   string
	// History is set while the call runs, and Window too if it can write.
	History *history.Session
	Window  *history.Window
	// Changed and Warning go into the response.
	Changed *internalv1.Changed
	Warning string
	// InstructionFolders goes there too.
	InstructionFolders []string
}

// A Plan is a call that is understood but not yet allowed.
type Plan struct {
	// Actions is everything that Run would do.
	Actions []*reinsv1.Action
	// StandsFor names the other tools whose work Run would do, and whose prohibitions therefore hold.
	StandsFor []string
	// NeedsNoActions, if set, says whether under a profile the call reaches only files that are the
	// session's own. If Actions are refused, it is then judged as a call with none.
	NeedsNoActions func(*internalv1.Profile) bool
	// Run does it. Its context ends on an interrupt, on a narrowing of the
	// controls that forbids the call, and when the caller is gone; Run must then
	// end its processes and return promptly, with Interrupted. An error becomes
	// a failed result. Output past the configured limit is clipped.
	Run func(context.Context, *Permit) (*reinsv1.ToolResult, error)
	// Process says that Run sets a process to work, which may change whatever
	// the profile lets it write.
	Process bool
	// Background says that Run returns before that process has ended.
	Background bool
	// ReadOnly asks for a profile that lets the process write nothing.
	ReadOnly bool
	// OnlyDeletes says that a tool which writes needs no room on the disk for this call.
	OnlyDeletes bool
	// OnlyReads, if set, says whether the call is expected to change nothing. It
	// is asked only of a call that has neighbours.
	OnlyReads func() bool
	// Watch, if set, returns what follows the call's checks, or nil if it has none.
	Watch func() *check.Watch
}

// Interrupted is the result of a call whose context has ended. It gives the
// output so far, and then the reason.
func Interrupted(ctx context.Context, output string) *reinsv1.ToolResult {
	if output != "" {
		output += "\n"
	}
	return toolspec.Result(reinsv1.CallStatus_CALL_STATUS_INTERRUPTED, output+"[Interrupted: "+context.Cause(ctx).Error()+".]")
}

// Read is the action of reading a file or folder.
func Read(path string) *reinsv1.Action {
	return &reinsv1.Action{Target: &reinsv1.Action_ReadPath{ReadPath: path}}
}

// Write is the action of creating, changing or deleting a file or folder.
func Write(path string) *reinsv1.Action {
	return &reinsv1.Action{Target: &reinsv1.Action_WritePath{WritePath: path}}
}

// Command is the action of running a shell command line.
func Command(line string) *reinsv1.Action {
	return &reinsv1.Action{Target: &reinsv1.Action_Command{Command: line}}
}

// Host is the action of connecting to a host.
func Host(name string) *reinsv1.Action {
	return &reinsv1.Action{Target: &reinsv1.Action_Host{Host: name}}
}

// HostPort is the action of connecting to a port of the host's loopback.
func HostPort(port uint16) *reinsv1.Action {
	return &reinsv1.Action{Target: &reinsv1.Action_HostPort{HostPort: uint32(port)}}
}

// MCP is the action of calling an MCP tool, named SERVER.TOOL.
func MCP(name string) *reinsv1.Action {
	return &reinsv1.Action{Target: &reinsv1.Action_McpTool{McpTool: name}}
}
