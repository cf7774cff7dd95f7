// Package capability is the use_capability tool: the one way to call the tools of
// MCP servers. Policy judges the server's tool that a call names, and nothing that a server
// says about its tools has a part in that.
package capability

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/sandbox"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/internal/toolspec"
)

//go:embed use_capability.txt
var description string

type arguments struct {
	Name      string          `json:"name,omitempty" doc:"The tool to call. Leave it out to list the tools."`
	Arguments json.RawMessage `json:"arguments,omitempty" doc:"The tool's own arguments."`
}

// Tool returns use_capability. Servers that are commands run in the pool's sandboxes.
func Tool(pool *sandbox.Pool) tool.Tool {
	return toolspec.Define("use_capability", reinsv1.ToolKind_TOOL_KIND_EXTERNAL, description, func(call *tool.Call, args arguments) (tool.Plan, error) {
		return invocation{call, pool}.plan(args)
	})
}

// An invocation is one call of use_capability.
type invocation struct {
	*tool.Call
	pool *sandbox.Pool
}

func (in invocation) plan(args arguments) (tool.Plan, error) {
	if prefix, ok := strings.CutSuffix(args.Name, "*"); ok || args.Name == "" {
		return in.planListing(prefix), nil
	}
	serverName, name, _ := strings.Cut(args.Name, ".")
	server := in.Tenant.MCP[serverName]
	switch {
	case server == nil:
		return tool.Plan{}, errUnknown(args.Name)
	case name == "":
		return in.planListing(serverName + "."), nil
	}
	action := tool.MCP(args.Name)
	return tool.Plan{
		Actions: []*reinsv1.Action{action},
		Process: server.URL == "",
		OnlyReads: func() bool {
			return slices.Contains(server.ReadOnlyTools, name) || slices.Contains(server.ReadOnlyTools, "*")
		},
		Run: func(ctx context.Context, permit *tool.Permit) (result *reinsv1.ToolResult, err error) {
			note, err := in.use(ctx, permit, server, action, func(ctx context.Context, c *connection) (err error) {
				result, err = c.call(ctx, in.Tenant.Name, name, args.Arguments)
				return err
			})
			switch {
			case errors.Is(err, errSlow):
				return toolspec.Result(reinsv1.CallStatus_CALL_STATUS_TIMED_OUT, fmt.Sprintf("%sTimed out: %v\n%s", note, err, mayHaveRun)), nil
			case err != nil:
				return nil, fmt.Errorf("%s%w", note, err)
			}
			result.Output = note + result.GetOutput()
			return result, nil
		},
	}, nil
}

func errUnknown(name string) error {
	return fmt.Errorf("there is no tool %.140q; call use_capability with no name to list them", name)
}
