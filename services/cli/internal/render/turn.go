package render

import (
	"fmt"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/names"
)

const turnInputCells = 60

// TurnOutcome says how a turn ended, with the stop reason if that adds to it.
func TurnOutcome(t *reinsv1.Turn) string {
	switch outcome, reason := names.Of(t.GetOutcome()), names.Of(t.GetStopReason()); {
	case t.GetOutcome() == reinsv1.Outcome_OUTCOME_UNSPECIFIED:
		return "running"
	case t.GetOutcome() == reinsv1.Outcome_OUTCOME_FAILED && reason != outcome:
		return fmt.Sprintf("%s (%s)", outcome, reason)
	default:
		return outcome
	}
}

// TurnInput is the start of what a turn was asked, after what started it if that was no prompt.
func TurnInput(t *reinsv1.Turn) string {
	var origin string
	switch t.GetOrigin() {
	case reinsv1.TurnOrigin_TURN_ORIGIN_INPUT:
	case reinsv1.TurnOrigin_TURN_ORIGIN_ROUND:
		origin = fmt.Sprintf("(round %d)", t.GetRound())
	default:
		origin = "(" + names.Of(t.GetOrigin()) + ")"
	}
	return Screen{Width: turnInputCells}.Fit(join(" ", origin, OneLine(t.GetInput().GetText())))
}
