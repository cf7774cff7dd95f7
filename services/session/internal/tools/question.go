package tools

import (
	"slices"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/toolspec"
	"github.com/reins/reins/services/session/internal/valid"
)

// maxTargets keeps a permission request short enough for a human to read.
const maxTargets = 20

type askUserArguments struct {
	Question string   `json:"question" doc:"With the context needed to answer it."`
	Options  []string `json:"options,omitempty" doc:"Suggested answers, the one you recommend first."`
}

func askUser(_ *Call, args askUserArguments) Plan {
	if strings.TrimSpace(args.Question) == "" {
		return Refuse("The question is empty.")
	}
	question := &reinsv1.Question{Text: args.Question, Options: args.Options}
	return Plan{ReportsFacts: true, Run: func(permit Permit) *reinsv1.ToolResult {
		permit.Ask(&reinsv1.Interaction{Kind: &reinsv1.Interaction_Question{Question: question}})
		return nil
	}}
}

type requestPermissionsArguments struct {
	ReadPaths  []string `json:"read_paths,omitempty"`
	WritePaths []string `json:"write_paths,omitempty"`
	Hosts      []string `json:"hosts,omitempty"`
	Tools      []string `json:"tools,omitempty" doc:"MCP or client tools."`
	Reason     string   `json:"reason" doc:"For the user to judge."`
}

func requestPermissions(call *Call, args requestPermissionsArguments) Plan {
	var actions []*reinsv1.Action
	for _, target := range slices.Concat(args.ReadPaths, args.WritePaths, args.Hosts, args.Tools) {
		if len(target) > valid.MaxTargetBytes {
			return Refuse("A target may have %d bytes, not %d.", valid.MaxTargetBytes, len(target))
		}
		if strings.TrimSpace(target) == "" || strings.HasPrefix(target, "~") {
			return Refuse("%q is not a target. Spell each one out, and give a path as absolute or relative to the workspace.", target)
		}
	}
	// This resolves ".." too, so that the human is shown the real target.
	for _, p := range args.ReadPaths {
		actions = append(actions, &reinsv1.Action{Target: &reinsv1.Action_ReadPath{ReadPath: pathname.Absolute(call.Workspace, p)}})
	}
	for _, p := range args.WritePaths {
		actions = append(actions, &reinsv1.Action{Target: &reinsv1.Action_WritePath{WritePath: pathname.Absolute(call.Workspace, p)}})
	}
	for _, host := range args.Hosts {
		actions = append(actions, &reinsv1.Action{Target: &reinsv1.Action_Host{Host: host}})
	}
	for _, tool := range args.Tools {
		actions = append(actions, externalAction(call, tool))
	}
	if len(actions) == 0 || len(actions) > maxTargets {
		return Refuse("Name 1 to %d targets in read_paths, write_paths, hosts or tools.", maxTargets)
	}
	request := &reinsv1.PermissionRequest{Actions: actions, ModelReason: args.Reason}
	return Plan{Actions: actions, ReportsFacts: true, Run: func(permit Permit) *reinsv1.ToolResult {
		if !permit.NeedsHuman() {
			return toolspec.OK("All of that is allowed already, so the user was not asked.")
		}
		permit.Ask(&reinsv1.Interaction{Kind: &reinsv1.Interaction_Permission{Permission: request}})
		return nil
	}}
}
