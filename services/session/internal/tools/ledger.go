package tools

import (
	"fmt"
	"slices"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/names"
	"github.com/reins/reins/services/internal/toolspec"
)

// The ledger is repeated in turn headers, so it has to stay small.
const (
	maxSteps     = 200
	maxStepBytes = 2000
)

const stepCompleted = reinsv1.StepStatus_STEP_STATUS_COMPLETED

type updatePlanArguments struct {
	Plan []struct {
		Step   string `json:"step" doc:"What to do, in a sentence."`
		Status string `json:"status" enum:"pending,in_progress,completed"`
	} `json:"plan" doc:"Every step, in order."`
}

func updatePlan(call *Call, args updatePlanArguments) Plan {
	if len(args.Plan) > maxSteps {
		return Refuse("The plan has %d steps; the limit is %d.", len(args.Plan), maxSteps)
	}
	steps := make([]*reinsv1.PlanStep, len(args.Plan))
	for i, step := range args.Plan {
		status, err := names.Parse[reinsv1.StepStatus](step.Status)
		if err != nil {
			return Refuse("The status of step %d: %v.", i+1, err)
		}
		if strings.TrimSpace(step.Step) == "" || len(step.Step) > maxStepBytes {
			return Refuse("Step %d must have a text of 1 to %d bytes.", i+1, maxStepBytes)
		}
		steps[i] = &reinsv1.PlanStep{Step: step.Step, Status: status}
	}
	return setLedger(call, steps)
}

type completeStepArguments struct {
	Step int `json:"step" doc:"Counting from 1." min:"1"`
}

func completeStep(call *Call, args completeStepArguments) Plan {
	steps := slices.Clone(call.Ledger)
	if args.Step > len(steps) {
		return Refuse("There is no step %d: the plan has %d. Write one with update_plan.", args.Step, len(steps))
	}
	steps[args.Step-1] = &reinsv1.PlanStep{Step: steps[args.Step-1].Step, Status: stepCompleted}
	return setLedger(call, steps)
}

// setLedger tells policy of each step that becomes completed, whichever tool does it.
func setLedger(call *Call, steps []*reinsv1.PlanStep) Plan {
	var plan Plan
	open := 0
	for i, step := range steps {
		wasCompleted := func(old *reinsv1.PlanStep) bool { return old.Step == step.Step && old.Status == stepCompleted }
		switch {
		case step.Status != stepCompleted:
			open++
		case !slices.ContainsFunc(call.Ledger, wasCompleted):
			plan.Actions = append(plan.Actions, completion(fmt.Sprintf("step %d", i+1)))
		}
	}
	plan.Run = func(permit Permit) *reinsv1.ToolResult {
		permit.Record(&reinsv1.Event{Kind: &reinsv1.Event_LedgerChanged{LedgerChanged: &reinsv1.LedgerChanged{Steps: steps}}})
		return toolspec.OK(fmt.Sprintf("The plan is updated: %d of %d steps are open.", open, len(steps)))
	}
	return plan
}

func completion(what string) *reinsv1.Action {
	return &reinsv1.Action{Target: &reinsv1.Action_Completion{Completion: what}}
}
