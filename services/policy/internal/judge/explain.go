package judge

import (
	"strings"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// Explain judges a call as Authorize does, and gives each layer's own answer.
// With no tool there must be an action, and any tool that takes it is meant.
func (j *Judge) Explain(tool *internalv1.ToolRef, actions []*reinsv1.Action, count uint32) *reinsv1.Explanation {
	anyTool := tool.GetName() == ""
	if anyTool {
		tool = &internalv1.ToolRef{Kind: kindFor(actions[0])}
	}
	c := j.callOf(tool, actions, count)
	c.anyTool = anyTool
	explanation := &reinsv1.Explanation{Verdict: j.decide(c), Unsandboxed: j.walls().unsandboxed}
	for _, id := range precedence {
		part := j.partOf(id, c)
		if v := explanation.Verdict; v.Decision == reinsv1.Decision_DECISION_DENY && v.Layer == id && (part == nil || part.Allows) {
			_, because, _ := strings.Cut(strings.TrimSuffix(v.Reason, "."), " is refused: ")
			part = &reinsv1.LayerVerdict{Layer: id, Detail: because}
		}
		if part != nil {
			explanation.Layers = append(explanation.Layers, part)
		}
	}
	return explanation
}

// partOf returns one layer's answer, or nil if it has no bearing on this agent.
func (j *Judge) partOf(id reinsv1.Layer, c call) *reinsv1.LayerVerdict {
	var setting string
	for i := range j.layers {
		switch l := &j.layers[i]; {
		case l.id != id:
		case !c.fits(&l.caps):
			return &reinsv1.LayerVerdict{Layer: id, Detail: l.says}
		case setting == "" && id != byGrant && l.rule != depthRule:
			setting = l.says
		}
	}
	if setting == "" {
		setting = map[reinsv1.Layer]string{
			byProhibition: "no prohibition matches",
			byGate:        "the Plan gate is open",
			byPhase:       "the model is not in its plan phase",
			byPosture:     "no posture is set",
		}[id]
	}
	if setting == "" {
		return nil
	}
	return &reinsv1.LayerVerdict{Layer: id, Allows: true, Detail: setting}
}

// kindFor returns the kind of tool that would take an action.
func kindFor(action *reinsv1.Action) reinsv1.ToolKind {
	switch action.GetTarget().(type) {
	case *reinsv1.Action_ReadPath:
		return reinsv1.ToolKind_TOOL_KIND_READ
	case *reinsv1.Action_WritePath:
		return reinsv1.ToolKind_TOOL_KIND_WRITE
	case *reinsv1.Action_Command, *reinsv1.Action_HostPort:
		return reinsv1.ToolKind_TOOL_KIND_COMMAND
	case *reinsv1.Action_Host:
		return reinsv1.ToolKind_TOOL_KIND_FETCH
	case *reinsv1.Action_Completion:
		return reinsv1.ToolKind_TOOL_KIND_UPDATE_GOAL
	default:
		return reinsv1.ToolKind_TOOL_KIND_EXTERNAL
	}
}
