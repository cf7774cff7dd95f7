package tui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/reins/reins/services/cli/internal/render"
)

const (
	spinnerFrame = 100 * time.Millisecond
	queueLines   = 3
)

// maxFrame is the most that the live area takes, which leaves room to print above it.
func (m *model) maxFrame() int { return m.height * 3 / 4 }

func (m *model) View() tea.View {
	if m.quitting || m.height == 0 {
		return tea.NewView("")
	}
	draw := m.chatView
	// What is printed on the pager's screen is lost with it.
	if m.pager != nil && !m.scrollback.printing {
		draw = m.pagerView
	}
	view := draw()
	view.WindowTitle, view.ReportFocus = m.windowTitle(), true
	return view
}

func (m *model) chatView() tea.View {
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
