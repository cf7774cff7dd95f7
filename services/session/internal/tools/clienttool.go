package tools

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/toolspec"
	"github.com/reins/reins/services/session/internal/schema"
)

type useCapabilityArguments struct {
	Name      string          `json:"name,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
}

// clientTool keeps the calls of the client's own tools, and leaves the rest of
// use_capability to dispatch.
func clientTool(call *Call, arguments string) (Plan, bool) {
	args, err := toolspec.Decode[useCapabilityArguments](arguments)
	tool := findClientTool(call, args.Name)
	if err != nil || tool == nil {
		return Plan{}, false
	}
	request := &reinsv1.ClientToolCall{Name: tool.Name, Arguments: cmp.Or(string(args.Arguments), "{}")}
	return Plan{Actions: []*reinsv1.Action{externalAction(call, tool.Name)}, ReportsFacts: true, Run: func(permit Permit) *reinsv1.ToolResult {
		if err := schema.Match(cmp.Or(tool.InputSchema, "{}"), request.Arguments); err != nil {
			return toolspec.Failed("The arguments do not match the schema of %s: %v", tool.Name, err)
		}
		permit.Ask(&reinsv1.Interaction{Kind: &reinsv1.Interaction_ClientTool{ClientTool: request}})
		return nil
	}}, true
}

func findClientTool(call *Call, name string) *reinsv1.ToolSpec {
	if i := slices.IndexFunc(call.ClientTools, func(tool *reinsv1.ToolSpec) bool { return tool.Name == name }); i >= 0 {
		return call.ClientTools[i]
	}
	return nil
}

func externalAction(call *Call, name string) *reinsv1.Action {
	if findClientTool(call, name) != nil {
		return &reinsv1.Action{Target: &reinsv1.Action_ClientTool{ClientTool: name}}
	}
	return &reinsv1.Action{Target: &reinsv1.Action_McpTool{McpTool: name}}
}

// Postscript is what session adds to the result of a call that dispatch ran: the
// client's tools, if the call listed what use_capability offers.
func Postscript(clientTools []*reinsv1.ToolSpec, given *reinsv1.ToolCall) string {
	if given.Name != UseCapability || len(clientTools) == 0 {
		return ""
	}
	if args, err := toolspec.Decode[useCapabilityArguments](given.Arguments); err != nil || args.Name != "" {
		return ""
	}
	var out strings.Builder
	out.WriteString("\n\nThe client's tools:")
	for _, tool := range clientTools {
		fmt.Fprintf(&out, "\n- %s: %s\n  arguments: %s", tool.Name, tool.Description, cmp.Or(tool.InputSchema, "{}"))
	}
	return out.String()
}
