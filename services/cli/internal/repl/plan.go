package repl

import (
	"context"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/internal/names"
)

func (c Chat) plan(ctx context.Context, argument string) (Reply, error) {
	word, feedback := cutWord(argument)
	waiting := c.Pending.GetPlan()
	switch {
	case word == "" && waiting != nil:
		return Reply{Text: render.Lines(c.Screen.Interaction(c.Pending), c.Screen.HowToAnswer(c.Pending))}, nil
	case feedback == "" && (word == "" || word == "on" || word == "off"):
		return done(c.Client.Sessions.SetPlanGate(ctx, &reinsv1.SetPlanGateRequest{SessionId: c.Session, Closed: word != "off"}))
	}
	decision, err := names.Parse[reinsv1.PlanDecision](word)
	switch {
	case err != nil:
		return Reply{}, Usagef("/plan takes approve, revise, reject or off; to have a task planned, send /plan alone and then the task")
	case waiting == nil:
		return Reply{}, Usagef("no plan waits for an answer; send /plan and then a task to get one")
	case decision == reinsv1.PlanDecision_PLAN_DECISION_REVISE && feedback == "":
		return Reply{}, Usagef("say what to change: /plan revise FEEDBACK")
	case decision == reinsv1.PlanDecision_PLAN_DECISION_REVISE && c.hasFiles(ctx, feedback):
		// An answer is only text, and a message asks for a revision too.
		return c.say(ctx, feedback)
	}
	return c.Answer(ctx, Decide(c.Pending, decision, feedback))
}

func (c Chat) goal(ctx context.Context, argument string) (Reply, error) {
	sessions := c.Client.Sessions
	switch strings.ToLower(argument) {
	case "", "status":
		session, err := c.state(ctx)
		if err != nil {
			return Reply{}, err
		}
		if session.GetGoal() == nil {
			return Reply{Text: c.Screen.Note("There is no Goal. Set one with /goal OBJECTIVE.")}, nil
		}
		return Reply{Text: c.Screen.Goal(session.GetGoal())}, nil
	case "pause":
		return done(sessions.PauseGoal(ctx, &reinsv1.PauseGoalRequest{SessionId: c.Session}))
	case "resume":
		return c.ResumeGoal(ctx)
	case "clear":
		return done(sessions.ClearGoal(ctx, &reinsv1.ClearGoalRequest{SessionId: c.Session}))
	case "off", "stop", "cancel":
		// Taken as an objective, each would do the opposite of what was meant.
		return Reply{}, Usagef("to stop a Goal, use /goal pause or /goal clear")
	default:
		return c.SetGoal(ctx, argument)
	}
}

// SetGoal takes any text as the objective.
func (c Chat) SetGoal(ctx context.Context, objective string) (Reply, error) {
	files, err := c.attachments(ctx, objective)
	if err != nil {
		return Reply{}, err
	}
	return goalStarted(c.Client.Sessions.SetGoal(ctx, &reinsv1.SetGoalRequest{SessionId: c.Session, Objective: objective, Budgets: c.Budgets, Attachments: files}))
}
