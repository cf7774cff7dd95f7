package tools

import (
	"encoding/json"
	"slices"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/patch"
	"github.com/reins/reins/services/internal/shell"
	"github.com/reins/reins/services/internal/toolspec"
)

// Meant returns the call of apply_patch that a command stands for, or else the call itself.
// Models that know the tool also know it as a program, which no sandbox has.
func Meant(offered []*reinsv1.ToolSpec, call *reinsv1.ToolCall) *reinsv1.ToolCall {
	text, ok := patch.FromCommand(patchingCommand(offered, call))
	if !ok {
		return call
	}
	arguments, _ := json.Marshal(map[string]string{"patch": text}) // Text cannot fail.
	return &reinsv1.ToolCall{Id: call.Id, Name: patch.Tool, Arguments: string(arguments)}
}

// RunsPatchProgram reports whether a command would run apply_patch among other things. The rest
// of the line would go on without the patch, and might pass for a check of it.
func RunsPatchProgram(offered []*reinsv1.ToolSpec, call *reinsv1.ToolCall) bool {
	line := patchingCommand(offered, call)
	if _, alone := patch.FromCommand(line); alone || line == "" {
		return false
	}
	return slices.ContainsFunc(shell.Parse(line).Programs, func(p shell.Program) bool { return p.Name == patch.Tool && p.Dir == "" })
}

// patchingCommand returns the command line of a call that may write and that mentions a patch, or "".
func patchingCommand(offered []*reinsv1.ToolSpec, call *reinsv1.ToolCall) string {
	if call.Name != "run_command" || call.Defect != "" || !strings.Contains(call.Arguments, "patch") ||
		!slices.ContainsFunc(offered, func(spec *reinsv1.ToolSpec) bool { return spec.Name == patch.Tool }) {
		return ""
	}
	args, err := toolspec.Decode[struct {
		Command    string `json:"command"`
		Timeout    int64  `json:"timeout_seconds,omitempty"`
		Background bool   `json:"background,omitempty"`
		ReadOnly   bool   `json:"read_only,omitempty"`
	}](call.Arguments)
	if err != nil || args.ReadOnly {
		return ""
	}
	return args.Command
}
