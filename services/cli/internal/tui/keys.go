package tui

import (
	"context"
	"fmt"
	"strings"

	tea "charm.land/bubbletea/v2"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/repl"
	"github.com/reins/reins/services/internal/suspend"
)

func keyHelp() [][]string {
	return [][]string{
		{"Enter", "Send; while the agent works, queue for the next turn"},
		{"Ctrl-S", "Steer: give the text to the running turn at its next step"},
		{"Esc", "Cancel the turn, and take back what is queued"},
		{"Ctrl-J", "New line; Alt-Enter and Shift-Enter too"},
		{"@FILE", "Attach an image, a PDF or a text"},
		{"Tab", "Complete a command"},
		{"↑ ↓", "Choose an answer or a command, or go through the history"},
		{"Ctrl-C", "Clear the text, or cancel; twice to leave"},
		{"Ctrl-D", "Leave"},
	}
}

func (m *model) key(key tea.KeyPressMsg) tea.Cmd {
	menu, selected, leaving := m.menu(), m.selected, m.leaving
	m.selected, m.leaving = none, false
	switch name := key.String(); {
	case name == "enter" && selected != none && selected < len(menu):
		return m.choose(menu[selected])
	case name == "enter":
		return m.submit()
	case name == "ctrl+s":
		return m.steer()
	case name == "tab":
		if i := max(selected, 0); i < len(menu) && menu[i].answer == nil {
			m.composer.set(menu[i].label + " ")
		}
	case name == "down" && len(menu) > 0:
		m.selected = (selected + 1) % len(menu)
	case name == "up" && len(menu) > 0:
		m.selected = (max(selected, 0) + len(menu) - 1) % len(menu)
	case name == "down":
		m.composer.move(key, 1)
	case name == "up":
		m.composer.move(key, -1)
	case name == "ctrl+c" && !m.composer.empty():
		m.composer.take()
	case name == "ctrl+c" && leaving, name == "ctrl+d" && m.composer.empty():
		m.quitting = true
	case name == "ctrl+c", name == "esc":
		// A second Ctrl-C must get out even if the server never answers the cancel.
		m.leaving = name == "ctrl+c"
		if m.session.cancellable() {
			return m.send(request{send: repl.Chat.Cancel}, false)
		}
	case name == "ctrl+z" && suspend.Possible():
		return tea.Suspend
	default:
		m.composer.edit(key)
	}
	return nil
}

func (m *model) submit() tea.Cmd {
	text := m.composer.take()
	if strings.TrimSpace(text) == "" {
		return nil
	}
	r := request{text: text, send: func(c repl.Chat, ctx context.Context) (repl.Reply, error) {
		reply, err := c.Submit(ctx, text)
		if strings.EqualFold(strings.TrimSpace(text), "/help") {
			reply.Text += "\n\n" + c.Screen.Table(keyHelp())
		}
		return reply, err
	}}
	if repl.IsCommand(text) {
		// A message is shown when its turn starts; a command has no such event.
		m.scrollback.add(blockAlone, m.screen.Input(text))
		r.text = ""
	}
	return m.enqueue(r)
}

func (m *model) steer() tea.Cmd {
	if text := m.composer.text(); !m.session.working() || repl.IsCommand(text) || repl.IsShell(text) || strings.TrimSpace(text) == "" {
		return m.submit()
	}
	text := m.composer.take()
	return m.enqueue(request{text: text, send: func(c repl.Chat, ctx context.Context) (repl.Reply, error) {
		return repl.Reply{}, c.Steer(ctx, text)
	}})
}

// item is a line of the menu: an answer, or else a completion.
type item struct {
	label, description string
	answer             *reinsv1.Answer
}

// choose never treats an answer as typed text: the model wrote a question's
// options, and one of them could spell a slash command.
func (m *model) choose(it item) tea.Cmd {
	if it.answer == nil {
		m.composer.set(it.label)
		return m.submit()
	}
	return m.enqueue(request{send: func(c repl.Chat, ctx context.Context) (repl.Reply, error) {
		return c.Answer(ctx, it.answer)
	}})
}

func (m *model) menu() (items []item) {
	if m.composer.browsing() {
		return nil
	}
	for _, line := range repl.Complete(m.opts.Choices, m.composer.area.Value()) {
		items = append(items, item{label: line.GetName(), description: line.GetDescription()})
	}
	if m.composer.empty() {
		return answers(m.session.asked())
	}
	return items
}

func answers(asked *reinsv1.Interaction) (items []item) {
	permit := func(answer reinsv1.PermissionAnswer) *reinsv1.Answer {
		return &reinsv1.Answer{Kind: &reinsv1.Answer_Permission{Permission: answer}}
	}
	decide := func(decision reinsv1.PlanDecision) *reinsv1.Answer {
		return &reinsv1.Answer{Kind: &reinsv1.Answer_Plan{Plan: &reinsv1.PlanAnswer{Revision: asked.GetPlan().GetRevision(), Decision: decision}}}
	}
	switch {
	case asked.GetPermission() != nil:
		return []item{
			{"once", "Allow it for one call", permit(reinsv1.PermissionAnswer_PERMISSION_ANSWER_ONCE)},
			{"session", "Allow it for the rest of this session", permit(reinsv1.PermissionAnswer_PERMISSION_ANSWER_SESSION)},
			{"no", "Refuse", permit(reinsv1.PermissionAnswer_PERMISSION_ANSWER_DENY)},
		}
	case asked.GetPlan() != nil:
		return []item{
			{"/plan approve", "Open the gate and carry the plan out", decide(reinsv1.PlanDecision_PLAN_DECISION_APPROVE)},
			{"/plan reject", "Drop the plan and keep the gate closed", decide(reinsv1.PlanDecision_PLAN_DECISION_REJECT)},
		}
	}
	for i, option := range asked.GetQuestion().GetOptions() {
		items = append(items, item{fmt.Sprint(i + 1), option, &reinsv1.Answer{Kind: &reinsv1.Answer_Text{Text: option}}})
	}
	return items
}
