package tui

import (
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/cli/internal/repl"
)

const (
	// nameCells is what the name of a model or a branch may take even in a narrow window.
	nameCells = 28
	// crowded is the share of the context window, in percent, from which it is shown as a warning.
	crowded  = 70
	idleHint = "/help"
)

// status flows over as many lines as it needs: in a narrow window no control
// may drop out of sight. The hint goes where there is room.
func (m *model) status() []string {
	s := m.screen
	lines := []string{""}
	for _, word := range m.statusWords() {
		last := &lines[len(lines)-1]
		switch joined := *last + s.Paint(render.Dim, " · ") + word; {
		case *last == "":
			*last = word
		case ansi.StringWidth(joined) <= s.Width:
			*last = joined
		default:
			lines = append(lines, word)
		}
	}
	hint, last := m.hint(), &lines[len(lines)-1]
	switch gap := s.Width - ansi.StringWidth(*last+hint); {
	case gap >= 3:
		*last += strings.Repeat(" ", gap) + s.Paint(render.Dim, hint)
	case hint != idleHint:
		lines = append(lines, s.Paint(render.Dim, hint))
	}
	return lines
}

func (m *model) statusWords() []string {
	s, session := m.screen, m.session
	words := render.Controls(session.GetControls())
	for i, word := range words {
		switch {
		case word == "full-access":
			words[i] = s.Paint(render.Bad, word)
		case i >= 2:
			words[i] = s.Paint(render.Warn, word)
		}
	}
	add := func(style render.Style, word string) {
		if word != "" {
			words = append(words, s.Paint(style, word))
		}
	}
	name := func(text string) string { return ansi.Truncate(render.OneLine(text), max(nameCells, s.Width/3), "…") }
	if goal := session.GetGoal(); goal != nil {
		add(render.Accent, goalProgress(goal))
	}
	if running := len(repl.Running(m.gauges.jobs[session.GetId()])); running > 0 {
		add(render.Accent, render.Count(running, "job"))
	}
	usage := m.gauges.usage
	add(render.Dim, name(usage.GetModel()))
	if m.gauges.branch != "" {
		add(render.Dim, "on "+name(m.gauges.branch))
	}
	if used, window := usage.GetContextTokens(), usage.GetContextWindow(); used > 0 && window > 0 {
		percent, style := min((100*used+window-1)/window, 100), render.Dim
		if percent >= crowded {
			style = render.Warn
		}
		add(style, fmt.Sprintf("context %d%% full", percent))
	}
	add(render.Dim, render.Spend(session.GetUsage()))
	return words
}

func goalProgress(g *reinsv1.Goal) string {
	if state := render.GoalState(g); state != "active" {
		return "Goal " + state
	}
	text := fmt.Sprintf("Goal round %d", g.GetSpent().GetRounds())
	if limit := g.GetBudgets().GetMaxRounds(); limit > 0 {
		text += fmt.Sprintf("/%d", uint64(g.GetAllowanceStart().GetRounds())+uint64(limit))
	}
	return text
}

func (m *model) hint() string {
	typed, _ := m.mentioning()
	switch asked := m.session.asked(); {
	case m.interrupted:
		return m.leaveHint()
	case m.picker != nil && m.picker.confirms:
		return "↑↓ choose, or type yes or no"
	case m.picker != nil:
		return "type to search · Enter picks · Esc closes"
	case typed != "" && len(m.fileItems()) > 0:
		return "Tab completes · Esc closes"
	case repl.IsShell(m.composer.area.Value()):
		return "Enter runs it in the sandbox"
	case asked.GetPlan() != nil:
		return "↑↓ choose, or type what to change"
	case asked.GetPermission() != nil:
		return "↑↓ choose; any other message is a no"
	case len(asked.GetQuestion().GetOptions()) > 0:
		return "↑↓ choose, or type an answer"
	case asked.GetQuestion() != nil:
		return "type an answer"
	case m.session.working() && !m.composer.empty():
		return "Enter queues · Ctrl-S steers"
	case m.session.cancellable():
		return "Esc cancels"
	default:
		return idleHint
	}
}
