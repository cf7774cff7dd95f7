package tools

import (
	"cmp"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/names"
	"github.com/reins/reins/services/internal/toolspec"
)

type selectModeArguments struct {
	Mode string `json:"mode" enum:"chat,dev,admin,plan,diagnose"`
}

func selectMode(_ *Call, args selectModeArguments) Plan {
	style, err := names.Parse[reinsv1.Mode](args.Mode)
	if err != nil {
		return Refuse("mode: %v.", err)
	}
	return Plan{Run: func(permit Permit) *reinsv1.ToolResult {
		permit.Record(&reinsv1.Event{Kind: &reinsv1.Event_StyleSelected{StyleSelected: &reinsv1.StyleSelected{Style: style}}})
		return toolspec.OK("The next turn that asks for action will run as " + names.Of(style) + ". This turn is unchanged.")
	}}
}

func enterPlanPhase(call *Call, _ struct{}) Plan { return setPlanPhase(call, true) }

func exitPlanPhase(call *Call, _ struct{}) Plan { return setPlanPhase(call, false) }

func setPlanPhase(call *Call, active bool) Plan {
	return Plan{Run: func(permit Permit) *reinsv1.ToolResult {
		style, callable, err := permit.Outlook(active)
		report := "You were not in a plan phase of your own, so nothing has changed."
		if active || call.PlanPhase {
			permit.Record(&reinsv1.Event{Kind: &reinsv1.Event_PlanPhaseChanged{PlanPhaseChanged: &reinsv1.PlanPhaseChanged{Active: active}}})
			report = "Done."
		}
		if report += "\nStyle: " + names.Of(style); err == nil {
			report += "\nCallable tools: " + cmp.Or(strings.Join(callable, ", "), "none")
		}
		return toolspec.OK(report)
	}}
}
