package tui

import (
	"path"
	"strings"

	"github.com/charmbracelet/x/ansi"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
)

const (
	// saveTitle and restoreTitle use the terminal's own stack of titles.
	saveTitle, restoreTitle = "\x1b[22;0t", "\x1b[23;0t"
	titleCells              = 60
)

// needed says what a human is needed for, or is "".
func (m *mirror) needed() string {
	switch asked := m.GetPending(); {
	case asked.GetPermission() != nil:
		return "permission"
	case asked.GetQuestion() != nil:
		return "question"
	case asked.GetPlan() != nil:
		return "plan"
	case m.GetGoal().GetPhase() == reinsv1.GoalPhase_GOAL_PHASE_BLOCKED && !m.working():
		return "Goal blocked"
	}
	return ""
}

// windowTitle starts with the state, as a tab has room for little.
func (m *model) windowTitle() string {
	state := "Reins"
	if needed := m.session.needed(); needed != "" {
		state = "Needs you: " + needed
	} else if m.session.working() {
		state = "Working"
	}
	parts := []string{state, path.Base(m.session.GetSummary().GetWorkspace())}
	if title := m.session.GetSummary().GetTitle(); title != "" {
		parts = append(parts, title)
	}
	return ansi.Truncate(render.OneLine(strings.Join(parts, " · ")), titleCells, "…")
}
