package tui

import (
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"
)

// picker takes the menu over for a question of the chat's own. What is typed in the composer narrows it.
type picker struct {
	title string
	items []item
	// confirms marks a yes or no. Nothing is selected at first, and any other text is a no, and is sent.
	confirms bool
	// leaves says that Ctrl-D is a yes.
	leaves bool
	// keepsText leaves the composer alone if nothing is picked.
	keepsText bool
}

func confirmation(question, yes, no string, then effect) *picker {
	return &picker{title: question, confirms: true, items: []item{
		{label: "yes", description: yes, choose: then},
		{label: "no", description: no, choose: func(m *model) tea.Cmd {
			m.scrollback.add(blockNote, m.screen.Note("Nothing was done."))
			return nil
		}},
	}}
}

func (p *picker) open(m *model) tea.Cmd {
	m.picker, m.selected = p, none
	return nil
}

// matching returns the items that have all the words of a text, in any letter case.
func (p *picker) matching(text string) []item {
	text = strings.ToLower(strings.TrimSpace(text))
	return slices.DeleteFunc(slices.Clone(p.items), func(it item) bool {
		if p.confirms {
			return !strings.HasPrefix(it.label, text)
		}
		about := strings.ToLower(it.label)
		return slices.ContainsFunc(strings.Fields(text), func(word string) bool { return !strings.Contains(about, word) && it.id != word })
	})
}

// closePicker drops what was typed for the picker, and keeps what may be a message.
func (m *model) closePicker(picked bool) {
	if picked || !m.picker.confirms && !m.picker.keepsText {
		m.composer.area.Reset()
	}
	m.picker = nil
}

// searchHistory offers what was sent before, the latest first.
func (m *model) searchHistory() tea.Cmd {
	p, listed := &picker{title: "Search what you have sent", keepsText: true}, map[string]bool{"": true}
	for _, entry := range slices.Backward(m.composer.sent()) {
		if !listed[entry.Text] {
			listed[entry.Text] = true
			p.items = append(p.items, item{label: entry.Text, choose: func(m *model) tea.Cmd {
				m.composer.recall(entry)
				return nil
			}})
		}
	}
	return p.open(m)
}
