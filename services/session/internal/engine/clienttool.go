package engine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/toolspec"
)

type useCapabilityArguments struct {
	Name      string          `json:"name,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
}

// useCapability keeps the calls of the client's own tools, and leaves the rest to dispatch.
func (r *run) useCapability(door *internalv1.ToolRef, call *reinsv1.ToolCall) {
	args, err := toolspec.Decode[useCapabilityArguments](call.Arguments)
	tool := r.clientTool(args.Name)
	switch {
	case err == nil && args.Name == "":
		r.execute(call, r.listClientTools())
	case err != nil || tool == nil:
		r.execute(call, "")
	default:
		arguments := cmp.Or(string(args.Arguments), "{}")
		r.perform(door, intent{actions: []*reinsv1.Action{r.externalAction(tool.Name)}, do: func(verdict *reinsv1.Verdict) *reinsv1.ToolResult {
			if err := matchSchema(cmp.Or(tool.InputSchema, "{}"), arguments); err != nil {
				return toolspec.Failed("The arguments do not match the schema of %s: %v", tool.Name, err)
			}
			request := &reinsv1.ClientToolCall{Name: tool.Name, Arguments: arguments}
			return r.await(&reinsv1.Interaction{Kind: &reinsv1.Interaction_ClientTool{ClientTool: request}}, verdict)
		}})
	}
}

func (s *session) clientTool(name string) *reinsv1.ToolSpec {
	tools := s.st.Settings.ClientTools
	if i := slices.IndexFunc(tools, func(tool *reinsv1.ToolSpec) bool { return tool.Name == name }); i >= 0 {
		return tools[i]
	}
	return nil
}

func (s *session) externalAction(name string) *reinsv1.Action {
	if s.clientTool(name) != nil {
		return &reinsv1.Action{Target: &reinsv1.Action_ClientTool{ClientTool: name}}
	}
	return &reinsv1.Action{Target: &reinsv1.Action_McpTool{McpTool: name}}
}

func (s *session) listClientTools() string {
	var out strings.Builder
	for i, tool := range s.st.Settings.ClientTools {
		if i == 0 {
			out.WriteString("\n\nThe client's tools:")
		}
		fmt.Fprintf(&out, "\n- %s: %s\n  arguments: %s", tool.Name, tool.Description, cmp.Or(tool.InputSchema, "{}"))
	}
	return out.String()
}
