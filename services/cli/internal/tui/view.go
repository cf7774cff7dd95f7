package tui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
)

const (
	spinnerFrame = 100 * time.Millisecond
	menuLines    = 7
	queueLines   = 3
)

// maxFrame is the most that the live area takes, which leaves room to print above it.
func (m *model) maxFrame() int { return m.height * 3 / 4 }

func (m *model) View() tea.View {
	if m.quitting || m.height == 0 {
		return tea.NewView("")
	}
	s := m.screen
	// The only rule is below the cursor. A terminal that is made narrower folds
	// a full line above it into two, and the extra row is never erased.
	rule := s.Paint(render.Dim, strings.Repeat("─", s.Width))
	below := slices.Concat(strings.Split(m.composer.area.View(), "\n"), []string{rule}, m.status())
	activity, queue, menu := m.activity(), m.queue(), spaced(m.menuLines())
	const blankLines = 2
	rows := m.maxFrame() - len(below) - len(activity) - len(queue) - len(menu) - blankLines
	calls := s.Running(&m.session.order, rows)
	if len(calls) == 0 && m.session.working() {
		calls = s.Printing(&m.session.order, rows)
	}
	above := slices.Concat(spaced(m.draft()), spaced(slices.Concat(activity, calls, queue)), menu, []string{""})
	above = above[max(len(above)-max(m.maxFrame()-len(below), 0), 0):]
	lines := slices.Concat(above, below)
	lines = lines[:min(len(lines), max(m.maxFrame(), 1))]
	for i, line := range lines {
		lines[i] = s.Fit(line)
	}
	view := tea.NewView(strings.Join(lines, "\n"))
	if view.Cursor = m.composer.area.Cursor(); view.Cursor != nil {
		view.Cursor.Y += len(above)
	}
	return view
}

func spaced(lines []string) []string {
	if len(lines) == 0 {
		return nil
	}
	return append([]string{""}, lines...)
}

// draft is the reply that the session's own agent is writing. A crew's is for its parent.
func (m *model) draft() []string {
	text := m.session.order.Now().GetThread().GetDraft().GetText()
	if text == "" {
		return nil
	}
	return strings.Split(m.screen.Reply(text), "\n")
}

func (m *model) activity() []string {
	doing, countdown := cmp.Or(m.session.order.Doing(), "Working"), m.session.order.Countdown(time.Now())
	switch {
	case m.reconnecting():
		doing = "Reconnecting"
	case !m.session.working():
		return nil
	case m.session.order.Now().GetStopping():
		doing, countdown = "Stopping", ""
	case m.session.order.Now().GetHandedOver():
		doing = "Waiting for the next server"
	case countdown != "":
		doing = countdown
	}
	frames := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	spinner := frames[time.Now().UnixNano()/int64(spinnerFrame)%int64(len(frames))]
	line := m.screen.Paint(render.Accent, string(spinner)) + " " + doing
	if !m.reconnecting() && countdown == "" {
		line += m.screen.Paint(render.Dim, " "+max(time.Since(m.session.since), 0).Truncate(time.Second).String())
	}
	return []string{line}
}

func (m *model) queue() (lines []string) {
	for i, input := range m.session.GetQueue() {
		label := "queued"
		if input.GetSteer() {
			label = "steering"
		}
		if i == queueLines {
			return append(lines, m.screen.Paint(render.Dim, fmt.Sprintf("  and %d more", len(m.session.GetQueue())-i)))
		}
		first, _, _ := strings.Cut(render.Typed(input), "\n")
		lines = append(lines, m.screen.Paint(render.Dim, "  "+label+": "+render.OneLine(first)))
	}
	return lines
}

func (m *model) menuLines() (lines []string) {
	s, menu := m.screen, m.menu()
	width := 0
	for _, it := range menu {
		width = max(width, ansi.StringWidth(it.label))
	}
	first := max(m.selected+1-menuLines, 0)
	for i := first; i < min(len(menu), first+menuLines); i++ {
		mark, label, description := "  ", render.Plain, render.Dim
		if i == m.selected {
			mark, label, description = "▸ ", render.Accent.And(render.Bold), render.Accent
		}
		prefix := s.Paint(label, fmt.Sprintf("%s%-*s  ", mark, width, render.OneLine(menu[i].label)))
		if text := render.OneLine(menu[i].description); menu[i].answer != nil {
			// An answer is shown whole, since the human stands behind it.
			lines = append(lines, strings.Split(s.Hang(prefix, description, text), "\n")...)
		} else {
			lines = append(lines, prefix+s.Paint(description, text))
		}
	}
	if rest := len(menu) - first - menuLines; rest > 0 {
		lines = append(lines, s.Paint(render.Dim, fmt.Sprintf("  and %d more", rest)))
	}
	return lines
}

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
	hint, last := s.Paint(render.Dim, m.hint()), &lines[len(lines)-1]
	if gap := s.Width - ansi.StringWidth(*last+hint); gap >= 3 {
		*last += strings.Repeat(" ", gap) + hint
		return lines
	}
	return append(lines, hint)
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
	if goal := session.GetGoal(); goal != nil {
		words = append(words, s.Paint(render.Accent, goalProgress(goal)))
	}
	if spend := render.Spend(session.GetUsage()); spend != "" {
		words = append(words, s.Paint(render.Dim, spend))
	}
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
	switch asked := m.session.asked(); {
	case m.leaving:
		return "Ctrl-C again leaves"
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
		return "/help"
	}
}
