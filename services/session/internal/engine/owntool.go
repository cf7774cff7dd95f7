package engine

import (
	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/toolspec"
	"github.com/reins/reins/services/session/internal/prompt"
)

// Tools that other code refers to by name.
const (
	useCapability = "use_capability"
	useSkill      = "use_skill"
)

// ownTool is a tool that session runs itself, because it acts on the session.
type ownTool struct {
	name     string
	spec     func() *reinsv1.ToolSpec
	describe func(r *run, arguments string) intent
}

// intent is a call as its tool describes it, before policy has judged it.
type intent struct {
	actions []*reinsv1.Action
	// do runs unless policy denies. It returns nil if the result comes later.
	do func(verdict *reinsv1.Verdict) *reinsv1.ToolResult
}

func ownTools() []ownTool {
	return []ownTool{
		define("update_plan", reinsv1.ToolKind_TOOL_KIND_LEDGER, (*run).updatePlan),
		define("complete_step", reinsv1.ToolKind_TOOL_KIND_COMPLETE_STEP, (*run).completeStep),
		define("ask_user", reinsv1.ToolKind_TOOL_KIND_QUESTION, (*run).askUser),
		define("request_permissions", reinsv1.ToolKind_TOOL_KIND_PERMISSION_REQUEST, (*run).requestPermissions),
		define("select_operating_mode", reinsv1.ToolKind_TOOL_KIND_SELECT_MODE, (*run).selectMode),
		define("enter_plan_mode", reinsv1.ToolKind_TOOL_KIND_ENTER_PLAN, (*run).enterPlanPhase),
		define("exit_plan_mode", reinsv1.ToolKind_TOOL_KIND_EXIT_PLAN, (*run).exitPlanPhase),
		define("create_goal", reinsv1.ToolKind_TOOL_KIND_CREATE_GOAL, (*run).createGoal),
		define("update_goal", reinsv1.ToolKind_TOOL_KIND_UPDATE_GOAL, (*run).updateGoal),
		define(useSkill, reinsv1.ToolKind_TOOL_KIND_SKILL, (*run).useSkill),
		define("crew", reinsv1.ToolKind_TOOL_KIND_CREW, (*run).crew),
	}
}

func define[A any](name string, kind reinsv1.ToolKind, describe func(*run, A) intent) ownTool {
	return ownTool{
		name: name,
		spec: func() *reinsv1.ToolSpec { return toolspec.New[A](name, kind, prompt.Tool(name)) },
		describe: func(r *run, arguments string) intent {
			decoded, err := toolspec.Decode[A](arguments)
			if err != nil {
				return refuse("%v", err)
			}
			return describe(r, decoded)
		},
	}
}

// simply is the intent of a call that needs no more than to be callable.
func simply(do func() *reinsv1.ToolResult) intent {
	return intent{do: func(*reinsv1.Verdict) *reinsv1.ToolResult { return do() }}
}

// refuse is the intent of a call that cannot work. It still goes to policy, so
// that a tool which is not callable says so, whatever its arguments.
func refuse(format string, args ...any) intent {
	return simply(func() *reinsv1.ToolResult { return toolspec.Failed(format, args...) })
}

// perform asks policy about a call and carries it out. It keeps the lock, so no
// control can change in between, and its effects share a commit with its result.
func (r *run) perform(tool *internalv1.ToolRef, in intent) {
	verdict := toolspec.Silence()
	if answer, err := ask(r.ctx, r.e.Policy.Authorize, &internalv1.AuthorizeRequest{Authority: r.authority(), Tool: tool, Actions: in.actions}); err == nil {
		verdict = answer.Verdict
	}
	switch decision := verdict.GetDecision(); {
	case decision == reinsv1.Decision_DECISION_ALLOW,
		decision == reinsv1.Decision_DECISION_ASK && tool.Kind == reinsv1.ToolKind_TOOL_KIND_PERMISSION_REQUEST:
		if result := in.do(verdict); result != nil {
			r.finishCall(r.clip(result), verdict)
		}
	default:
		r.finishCall(toolspec.Denied(verdict), verdict)
	}
}

func (s *session) clip(result *reinsv1.ToolResult) *reinsv1.ToolResult {
	result.Output = toolspec.Clip(result.Output, s.e.Config.Current().Limits.ToolOutputBytes)
	return result
}
