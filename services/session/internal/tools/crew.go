package tools

import (
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/toolspec"
	"github.com/reins/reins/services/session/internal/prompt"
)

type crewArguments struct {
	Prompt   string `json:"prompt" doc:"The task, and what to report back."`
	Context  string `json:"context,omitempty" doc:"What it needs to know that the workspace does not say."`
	PlanStep int    `json:"plan_step,omitempty" doc:"The step of your plan that this is, counting from 1." min:"1"`
	Backend  string `json:"backend,omitempty" doc:"Another configured model to use; by default yours."`
	ReadOnly bool   `json:"read_only,omitempty" doc:"It may neither write nor ask the user. Such crews in one reply run at the same time."`
}

// Crew describes a child agent.
type Crew struct {
	// Task is all that it learns from its parent.
	Task prompt.Crew
	// Backend is empty for the parent's.
	Backend  string
	ReadOnly bool
}

func crew(call *Call, args crewArguments) Plan {
	child := Crew{Task: prompt.Crew{Prompt: args.Prompt, Context: args.Context}, Backend: args.Backend, ReadOnly: args.ReadOnly}
	switch bounds, size := call.Tenant.Orchestration, len(args.Prompt)+len(args.Context); {
	case bounds == nil:
		return Refuse("crews are turned off")
	case strings.TrimSpace(args.Prompt) == "":
		return Refuse("the prompt is empty")
	case size > bounds.MaxContextBytes:
		return Refuse("the prompt and context are %d bytes, and the limit is %d; name files instead of quoting them", size, bounds.MaxContextBytes)
	case args.PlanStep > len(call.Ledger):
		return Refuse("there is no step %d: the plan has %d", args.PlanStep, len(call.Ledger))
	case args.PlanStep > 0:
		child.Task.Step = call.Ledger[args.PlanStep-1].Step
	}
	return Plan{OnlyReads: args.ReadOnly, Run: func(permit Permit) *reinsv1.ToolResult {
		if err := permit.StartCrew(child); err != nil {
			return toolspec.Failed("%s", fault.Message(err))
		}
		return nil
	}}
}
