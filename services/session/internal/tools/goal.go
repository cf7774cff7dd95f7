package tools

import (
	"errors"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/internal/toolspec"
	"github.com/reins/reins/services/session/internal/prompt"
	"github.com/reins/reins/services/session/internal/state"
)

type createGoalArguments struct {
	Objective string `json:"objective" doc:"What must be true when the work is done."`
}

func createGoal(call *Call, args createGoalArguments) Plan {
	// Completing a Goal and creating another would be a way to a new budget.
	if goal.Open(call.Goal) || call.KnowsGoal {
		return Refuse("There is already a Goal, or was in this turn. Only the user can replace it.")
	}
	return Plan{Run: func(permit Permit) *reinsv1.ToolResult {
		return report(permit.SetGoal(args.Objective), "The Goal is set. Its first round starts when this turn ends.")
	}}
}

type updateGoalArguments struct {
	Status string `json:"status" enum:"complete,blocked"`
	Reason string `json:"reason,omitempty" doc:"What was achieved, or what stands in the way."`
}

func updateGoal(call *Call, args updateGoalArguments) Plan {
	if goal.Open(call.Goal) && !call.KnowsGoal {
		return Refuse("The user changed the Goal during this turn. End the turn; the next one shows the new objective.")
	}
	if strings.EqualFold(args.Status, "blocked") {
		return Plan{ReportsFacts: true, Run: func(permit Permit) *reinsv1.ToolResult {
			err := permit.ChangeGoal(state.GoalBlocked, func(g *reinsv1.Goal) (*reinsv1.Goal, error) {
				return goal.DeclareBlocked(g, args.Reason, call.Round, uint32(call.Config.Goal.MinRoundsBeforeBlocked))
			})
			return report(err, "The Goal is blocked. Tell the user what you need."+prompt.Facts(permit.GoalFacts()))
		}}
	}
	return Plan{Actions: []*reinsv1.Action{completion("the Goal")}, ReportsFacts: true, Run: func(permit Permit) *reinsv1.ToolResult {
		err := permit.ChangeGoal(state.GoalCompleted, func(g *reinsv1.Goal) (*reinsv1.Goal, error) { return goal.DeclareComplete(g, args.Reason) })
		return report(err, "The Goal is complete. Give the user your final report."+prompt.Facts(permit.GoalFacts()))
	}}
}

func report(err error, success string) *reinsv1.ToolResult {
	if errors.Is(err, goal.ErrNone) {
		return toolspec.Failed("There is no Goal, so there is nothing to declare. To finish, reply without calling a tool.")
	} else if err != nil {
		return toolspec.Failed("%v.", err)
	}
	return toolspec.OK(success)
}
