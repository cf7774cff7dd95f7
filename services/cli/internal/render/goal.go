package render

import (
	"fmt"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/internal/names"
)

// Goal describes a Goal in full.
func (s Screen) Goal(g *reinsv1.Goal) string {
	spent := g.GetSpent()
	return Lines(
		s.Hang(s.Paint(Bold, "Goal: "), Plain, Clean(g.GetObjective())),
		s.Hang("  ", Plain, "It is "+GoalState(g)+goalReason(g)+"."),
		s.declaration(g),
		s.Hang("  ", Dim, "Spent: "+join(", ", Count(spent.GetRounds(), "round"), Spend(spent.GetUsage()), Duration(spent.GetTime().AsDuration()))+"."),
		s.Hang("  ", Dim, goalLimits(g.GetBudgets())))
}

// GoalState is a Goal's phase, or "disarmed" if it is active and will not go on.
func GoalState(g *reinsv1.Goal) string {
	if g.GetPhase() == reinsv1.GoalPhase_GOAL_PHASE_ACTIVE && !g.GetArmed() {
		return "disarmed"
	}
	return names.Of(g.GetPhase())
}

func (s Screen) goalChanged(c *reinsv1.GoalChanged) string {
	g := c.GetGoal()
	switch change := OneLine(c.GetChange()); change {
	case "set", "edited":
		return Lines(s.mark("◆", Accent, Plain, "Goal "+change+": "+Clean(g.GetObjective())), s.Hang("  ", Dim, goalLimits(g.GetBudgets())))
	case "completed":
		return Lines(s.mark("◆", Good, Plain, "Goal complete after "+Count(g.GetSpent().GetRounds(), "round")+", says the model."), s.declaration(g))
	case "cleared", "resumed":
		return s.mark("◆", Accent, Plain, "Goal "+change+".")
	default:
		return Lines(s.mark("◆", Warn, Plain, "Goal "+change+goalReason(g)+"."), s.declaration(g))
	}
}

func (s Screen) declaration(g *reinsv1.Goal) string {
	if g.GetDeclaration() == "" {
		return ""
	}
	return s.modelSays("The model's declaration", g.GetDeclaration())
}

// modelSays sets the model's words apart, so that they cannot pass for the host's.
func (s Screen) modelSays(label, words string) string {
	return s.Hang("  ", Dim, label+", in its own words:") + "\n" + indent("  ", s.quote(s.inset(4).Hang("", Italic, Clean(words))))
}

func goalLimits(b *reinsv1.GoalBudgets) string {
	var rounds, stalled, tokens, clock string
	if n := b.GetMaxRounds(); n > 0 {
		rounds = Count(n, "round")
	}
	if n := b.GetMaxRoundsWithoutProgress(); n > 0 {
		stalled = Count(n, "round") + " in a row without progress"
	}
	if n := b.GetMaxTokens(); n > 0 {
		tokens = Count(n, "token")
	}
	if d := b.GetMaxTime().AsDuration(); d > 0 {
		clock = d.String()
	}
	limits := join(", or ", rounds, stalled, tokens, clock)
	if limits == "" {
		return "It has no limits."
	}
	return "It stops after " + limits + "."
}

func goalReason(g *reinsv1.Goal) string {
	reason := OneLine(g.GetReason())
	stalled := Count(g.GetRoundsWithoutProgress(), "round") + " in a row made no progress"
	if g.GetRoundsWithoutProgress() < g.GetBudgets().GetMaxRoundsWithoutProgress() {
		stalled = Count(g.GetRoundsOfRepeats(), "round") + " in a row only repeated earlier calls"
	}
	words := map[string]string{
		goal.MaxRounds:    "its rounds are spent",
		goal.MaxTokens:    "its tokens are spent",
		goal.MaxTime:      "its time is spent",
		goal.NoProgress:   stalled,
		goal.ByModel:      "the model cannot go on",
		goal.Cancelled:    "its turn was cancelled",
		goal.PlanRejected: "its plan was rejected",
		goal.TurnFailed:   "a turn failed",
		goal.Resumed:      "the session was resumed",
		goal.Forked:       "the session was forked",
		goal.OwnerChanged: "the process that ran it was lost",
		goal.Shutdown:     "the server stopped",
		goal.StorageError: "storage failed",
	}[reason]
	switch {
	case reason == "" || reason == goal.ByHuman:
		return ""
	case words == "":
		return " (" + reason + ")"
	}
	return fmt.Sprintf(": %s (%s)", words, reason)
}
