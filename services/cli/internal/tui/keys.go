package tui

import (
	"context"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/reins/reins/services/cli/internal/repl"
	"github.com/reins/reins/services/internal/inputlog"
	"github.com/reins/reins/services/internal/suspend"
)

func keyHelp() [][]string {
	return [][]string{
		{"Enter", "Send; while the agent works, queue for the next turn"},
		{"Ctrl-S", "Steer: give the text to the running turn at its next step"},
		{"Esc", "Cancel the turn, and take back what is queued"},
		{"Ctrl-J", "New line; Alt-Enter and Shift-Enter too"},
		{"@FILE", "Attach an image, a PDF or a text"},
		{"Tab", "Complete a command or a file's name"},
		{"↑ ↓", "Choose from a list, or go through the history"},
		{"Ctrl-R", "Search the history"},
		{"Ctrl-O", "Open a diff or an output in full"},
		{"Ctrl-C", "Clear the text, or cancel; twice to leave"},
		{"Ctrl-D", "Leave"},
	}
}

func (m *model) key(key tea.KeyPressMsg) tea.Cmd {
	m.gauges.stale = m.gauges.stale || time.Since(m.gauges.readAt) > gaugeAge
	name := key.String()
	if name == "ctrl+z" && suspend.Possible() {
		return tea.Suspend
	} else if m.pager != nil {
		return m.pagerKey(key)
	}
	menu, interrupted := m.menu(), m.interrupted
	selected := m.highlighted(menu)
	m.selected, m.interrupted, m.files.tabbed = none, false, false
	if cmd, taken := m.menuKey(name, menu, selected); taken {
		return cmd
	}
	switch {
	case name == "enter":
		return m.submit()
	case name == "ctrl+s":
		return m.steer()
	case name == "ctrl+o":
		return m.openLatest()
	case name == "ctrl+r":
		return m.searchHistory()
	case name == "down", name == "up":
		m.files.active = false
		m.composer.move(key)
	case name == "ctrl+c" && !m.composer.empty():
		m.composer.take()
	case name == "ctrl+c" && interrupted:
		m.quitting = true
	case name == "ctrl+d" && m.composer.empty():
		return m.send(request{act: m.leaving()}, false)
	case name == "ctrl+c", name == "esc":
		// A second Ctrl-C must get out even if the server never answers the cancel.
		m.interrupted = name == "ctrl+c"
		if m.session.cancellable() {
			return m.send(request{act: plain(repl.Chat.Cancel)}, false)
		}
	default:
		before := m.composer.area.Value()
		m.composer.edit(key)
		m.files.active = m.composer.area.Value() != before
	}
	return nil
}

// menuKey acts on a key if the menu has a use for it.
func (m *model) menuKey(name string, menu []item, selected int) (_ tea.Cmd, taken bool) {
	typed, _ := m.mentioning()
	switch p := m.picker; {
	case name == "enter" && selected != none:
		if p != nil {
			m.closePicker(true)
		}
		return menu[selected].choose(m), true
	case (name == "enter" || name == "ctrl+s") && p != nil:
		// A message in place of a yes or no goes on to be sent.
		if !p.confirms || strings.TrimSpace(m.composer.text()) == "" {
			return nil, true
		}
		m.closePicker(false)
		return nil, false
	case name == "tab" && typed != "" && !m.filesAreCurrent():
		m.files.active, m.files.tabbed = true, true
	case name == "tab" && typed == "" && p == nil && !m.files.active && len(menu) == 0:
		// After a paste, or Esc, it asks for the files.
		m.files.active = true
	case name == "tab":
		if i := max(selected, 0); i < len(menu) && menu[i].complete != nil {
			menu[i].complete(m)
		}
	case name == "down" && len(menu) > 0, name == "ctrl+r" && p != nil && len(menu) > 0:
		m.selected = (selected + 1) % len(menu)
	case name == "up" && len(menu) > 0:
		m.selected = (max(selected, 0) + len(menu) - 1) % len(menu)
	case (name == "up" || name == "down") && p != nil:
	case name == "ctrl+d" && p != nil && p.leaves:
		m.quitting = true
	case (name == "esc" || name == "ctrl+c") && p != nil:
		m.closePicker(false)
	case name == "esc" && typed != "" && len(menu) > 0:
		m.files.active = false
	default:
		return nil, false
	}
	return nil, true
}

// take empties the composer, and keeps its text for later chats.
func (m *model) take() string {
	text := m.composer.take()
	if strings.TrimSpace(text) == "" {
		return ""
	}
	entry := inputlog.Entry{Workspace: m.session.GetSummary().GetWorkspace(), Session: m.session.GetId(), Text: text, Pasted: m.composer.pastedIn(text)}
	if err := m.opts.History.Add(entry); err != nil {
		m.warnOfHistory(err)
	}
	return text
}

func (m *model) warnOfHistory(err error) {
	if !m.historyFailed {
		m.historyFailed = true
		m.scrollback.add(blockNote, m.screen.Warning("The input history will not last: "+err.Error()))
	}
}

func (m *model) submit() tea.Cmd {
	text := m.take()
	if text == "" {
		return nil
	}
	r := request{text: text, act: m.actionOf(text)}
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
	text := m.take()
	return m.enqueue(request{text: text, act: func(c repl.Chat, ctx context.Context) (reply, error) { return reply{}, c.Steer(ctx, text) }})
}
