package tui

import (
	"context"
	"fmt"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/cli/internal/repl"
	"github.com/reins/reins/services/internal/clip"
)

const menuLines = 7

// item is a line of the menu: an answer, a completion or something to pick.
type item struct {
	label, description string
	// id also finds it in a picker.
	id string
	// choose is for Enter, and complete, if there is one, for Tab.
	choose   effect
	complete func(*model)
	// An answer is shown whole, since the human stands behind it. Of a path, the end is shown.
	answer, path bool
}

func (m *model) menu() []item {
	switch typed, _ := m.mentioning(); {
	case m.picker != nil:
		return m.picker.matching(m.composer.area.Value())
	case typed != "":
		return m.fileItems()
	case m.composer.browsing():
		return nil
	case m.composer.empty():
		return answers(m.session.asked())
	}
	return m.commandItems()
}

// highlighted is the line that Enter chooses. Where that could allow or change something, there is none until the human selects one.
func (m *model) highlighted(menu []item) int {
	switch {
	case m.selected != none && m.selected < len(menu):
		return m.selected
	case len(menu) == 0:
		return none
	case m.picker != nil && (!m.picker.confirms || strings.TrimSpace(m.composer.text()) != ""), m.filesAreCurrent() && !m.files.answer.Whole:
		return 0
	}
	return none
}

func (m *model) commandItems() (items []item) {
	start := m.composer.area.Value()
	lines := repl.Complete(m.opts.Choices, start)
	if strings.HasPrefix(start, "/jobs ") {
		lines = repl.CompleteJobs(m.gauges.jobs[m.session.GetId()], start)
	}
	for _, line := range lines {
		items = append(items, item{
			label: line.GetName(), description: line.GetDescription(),
			complete: func(m *model) { m.composer.set(line.GetName() + " ") },
			choose: func(m *model) tea.Cmd {
				m.composer.set(line.GetName())
				return m.submit()
			},
		})
	}
	return items
}

// answerItem never treats an answer as typed text: the model wrote a question's
// options, and one of them could spell a slash command.
func answerItem(label, description string, answer *reinsv1.Answer) item {
	act := plain(func(c repl.Chat, ctx context.Context) (repl.Reply, error) { return c.Answer(ctx, answer) })
	return item{label: label, description: description, answer: true, choose: func(m *model) tea.Cmd { return m.enqueue(request{act: act}) }}
}

func answers(asked *reinsv1.Interaction) (items []item) {
	switch {
	case asked.GetPermission() != nil:
		return []item{
			answerItem("once", "Allow it for one call", repl.Permit(reinsv1.PermissionAnswer_PERMISSION_ANSWER_ONCE)),
			answerItem("session", "Allow it for the rest of this session", repl.Permit(reinsv1.PermissionAnswer_PERMISSION_ANSWER_SESSION)),
			answerItem("no", "Refuse", repl.Permit(reinsv1.PermissionAnswer_PERMISSION_ANSWER_DENY)),
		}
	case asked.GetPlan() != nil:
		return []item{
			answerItem("/plan approve", "Open the gate and carry the plan out", repl.Decide(asked, reinsv1.PlanDecision_PLAN_DECISION_APPROVE, "")),
			answerItem("/plan reject", "Drop the plan and keep the gate closed", repl.Decide(asked, reinsv1.PlanDecision_PLAN_DECISION_REJECT, "")),
		}
	}
	for i, option := range asked.GetQuestion().GetOptions() {
		items = append(items, answerItem(fmt.Sprint(i+1), option, &reinsv1.Answer{Kind: &reinsv1.Answer_Text{Text: option}}))
	}
	return items
}

func (m *model) menuLines() (lines []string) {
	s, menu := m.screen, m.menu()
	selected, all := m.highlighted(menu), len(menu)
	switch typed, _ := m.mentioning(); {
	case m.picker != nil:
		if lines = []string{s.Paint(render.Bold, m.picker.title)}; len(menu) == 0 && !m.picker.confirms {
			lines = append(lines, s.Paint(render.Dim, "  Nothing matches."))
		}
	case typed == "" || m.files.answer == nil:
	case m.files.answer.err != nil:
		return []string{s.Paint(render.Dim, "  No files to offer: "+render.OneLine(m.files.answer.err.Error()))}
	default:
		all += m.files.answer.Matches - len(m.files.answer.Paths)
	}
	// A low window must keep the highlighted line, and the picker's title, in sight.
	rows := min(menuLines, max(m.maxFrame()-8, 2))
	first := max(selected+1-rows, 0)
	shown := menu[first:min(len(menu), first+rows)]
	labels, width := m.labels(shown)
	for i, it := range shown {
		mark, label, description := "  ", render.Plain, render.Dim
		if first+i == selected {
			mark, label, description = "▸ ", render.Accent.And(render.Bold), render.Accent
		}
		prefix, text := s.Paint(label, mark+labels[i]), render.OneLine(it.description)
		if text != "" {
			prefix += strings.Repeat(" ", width-ansi.StringWidth(labels[i])+2)
		}
		if it.answer {
			lines = append(lines, strings.Split(s.Hang(prefix, description, text), "\n")...)
		} else {
			lines = append(lines, prefix+s.Paint(description, text))
		}
	}
	if rest := all - first - len(shown); rest > 0 && len(shown) > 0 {
		lines = append(lines, s.Paint(render.Dim, fmt.Sprintf("  and %d more", rest)))
	}
	return lines
}

// labels cuts those of some items to fit, in a picker beside their descriptions. It also returns the width of the widest.
func (m *model) labels(items []item) (labels []string, width int) {
	const mark, gap, longest = 2, 2, 4 << 10
	room := m.screen.Width - mark
	for _, it := range items {
		if m.picker != nil && it.description != "" {
			room = max(min(room, m.screen.Width-mark-gap-ansi.StringWidth(it.description)), m.screen.Width/2)
		}
	}
	for _, it := range items {
		label := render.OneLine(clip.Head(it.label, longest))
		if over := ansi.StringWidth(label) - room; over > 0 && it.path {
			label = ansi.TruncateLeft(label, over+1, "…")
		}
		label = ansi.Truncate(label, room, "…")
		labels, width = append(labels, label), max(width, ansi.StringWidth(label))
	}
	return labels, width
}
