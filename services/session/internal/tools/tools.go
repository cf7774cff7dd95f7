// Package tools holds the tools that session runs itself, because they act on the
// session. They have the shape of dispatch's: a tool turns a Call into a Plan, and
// only if policy allows the plan's actions is it run, with a Permit.
package tools

import (
	"sync"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/toolspec"
	"github.com/reins/reins/services/session/internal/prompt"
)

// Tools that other code refers to by name.
const (
	UseCapability = "use_capability"
	UseSkill      = "use_skill"
)

// A Tool is one that session runs.
type Tool = toolspec.Tool[*Call, Plan]

// All returns the tools, in the order in which the model sees them.
var All = sync.OnceValue(func() []Tool {
	return []Tool{
		define("update_plan", reinsv1.ToolKind_TOOL_KIND_LEDGER, updatePlan),
		define("complete_step", reinsv1.ToolKind_TOOL_KIND_COMPLETE_STEP, completeStep),
		define("ask_user", reinsv1.ToolKind_TOOL_KIND_QUESTION, askUser),
		define("request_permissions", reinsv1.ToolKind_TOOL_KIND_PERMISSION_REQUEST, requestPermissions),
		define("select_operating_mode", reinsv1.ToolKind_TOOL_KIND_SELECT_MODE, selectMode),
		define("enter_plan_mode", reinsv1.ToolKind_TOOL_KIND_ENTER_PLAN, enterPlanPhase),
		define("exit_plan_mode", reinsv1.ToolKind_TOOL_KIND_EXIT_PLAN, exitPlanPhase),
		define("create_goal", reinsv1.ToolKind_TOOL_KIND_CREATE_GOAL, createGoal),
		define("update_goal", reinsv1.ToolKind_TOOL_KIND_UPDATE_GOAL, updateGoal),
		define(UseSkill, reinsv1.ToolKind_TOOL_KIND_SKILL, useSkill),
		define("crew", reinsv1.ToolKind_TOOL_KIND_CREW, crew),
	}
})

func define[A any](name string, kind reinsv1.ToolKind, prepare func(*Call, A) Plan) Tool {
	return toolspec.Define(name, kind, prompt.Tool(name), func(call *Call, args A) (Plan, error) { return prepare(call, args), nil })
}

// A Call is what a tool sees of the agent that calls it. None of it may be modified.
type Call struct {
	Config    *config.Config
	Tenant    *config.Tenant
	Workspace string
	// Ledger is the calling agent's own.
	Ledger      []*reinsv1.PlanStep
	ClientTools []*reinsv1.ToolSpec
	Goal        *reinsv1.Goal
	// KnowsGoal says that the model has been shown the Goal's present objective.
	KnowsGoal bool
	// Round is 0 in a human's turn.
	Round     uint32
	PlanPhase bool
}

// A Plan is a call that is understood but not yet allowed.
type Plan struct {
	// Actions is everything that Run would do, beyond calling the tool.
	Actions []*reinsv1.Action
	// Run does it. It returns nil if the result comes later, from a human or a crew.
	Run func(Permit) *reinsv1.ToolResult
	// OnlyReads lets the call run beside its neighbours.
	OnlyReads bool
	// ReportsFacts has the workspace looked at first, because a human is shown the
	// facts beside what the call asks or declares.
	ReportsFacts bool
}

// A Permit is policy's yes to one call, and all that a tool can do with it.
type Permit interface {
	// NeedsHuman says that policy allows the actions only if a human does.
	NeedsHuman() bool
	// Record adds an event to the session's log, in the commit of the call's result.
	Record(*reinsv1.Event)
	// Ask makes the call wait for an answer, which will be its result.
	Ask(*reinsv1.Interaction)
	// ChangeGoal applies a transition, named as in GoalChanged.
	ChangeGoal(change string, next func(*reinsv1.Goal) (*reinsv1.Goal, error)) error
	// GoalFacts returns what the host has seen since the Goal was set.
	GoalFacts() *reinsv1.Facts
	// SetGoal sets a Goal with the default budgets.
	SetGoal(objective string) error
	// Outlook returns the style, and asks policy for the callable tools, as they
	// would be in or out of the plan phase.
	Outlook(planPhase bool) (style reinsv1.Mode, callable []string, err error)
	// WithSkills runs use without the session's lock.
	WithSkills(use func(SkillService) *reinsv1.ToolResult) *reinsv1.ToolResult
	// StartCrew makes the call wait for a child agent, whose report will be its result.
	StartCrew(Crew) error
}

// Prepare returns the plan of a call that session runs, or false for one of dispatch's.
func Prepare(call *Call, given *reinsv1.ToolCall) (Plan, bool) {
	if given.Name == UseCapability {
		return clientTool(call, given.Arguments)
	}
	for _, tool := range All() {
		if tool.Spec.Name != given.Name {
			continue
		}
		plan, err := tool.Prepare(call, given.Arguments)
		if err != nil {
			plan = Refuse("%v", err)
		}
		return plan, true
	}
	return Plan{}, false
}

// Refuse is the plan of a call that cannot work. It still goes to policy, so that
// a tool which is not callable says so, whatever its arguments.
func Refuse(format string, args ...any) Plan {
	return Plan{Run: func(Permit) *reinsv1.ToolResult { return toolspec.Failed(format, args...) }}
}
