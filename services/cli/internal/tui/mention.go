package tui

import (
	"context"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/reins/reins/services/cli/internal/repl"
)

// fileSearch completes @FILE. One search is under way at a time, and the next is for whatever has been typed by then.
type fileSearch struct {
	// active is set by typing, and not by a paste or the history.
	active, asking bool
	// tabbed says that Tab was pressed before the answer had come.
	tabbed bool
	// answer is the latest, if there has been one for this mention.
	answer *filesMsg
}

type filesMsg struct {
	start string
	repl.Found
	err error
}

// mentioning returns the @FILE that is being typed, or "", and the start of a path that it spells.
func (m *model) mentioning() (typed, start string) {
	if !m.files.active || m.picker != nil {
		return "", ""
	}
	return repl.Mentioning(m.composer.beforeCursor())
}

// filesAreCurrent reports that the files on offer are for what is typed now.
func (m *model) filesAreCurrent() bool {
	typed, start := m.mentioning()
	return typed != "" && m.files.answer != nil && m.files.answer.start == start
}

func (m *model) searchFiles() tea.Cmd {
	typed, start := m.mentioning()
	if typed == "" {
		m.files.answer, m.files.tabbed = nil, false
	}
	if typed == "" || m.files.asking || m.filesAreCurrent() {
		return nil
	}
	m.files.asking = true
	chat := m.chat()
	return func() tea.Msg {
		ctx, cancel := context.WithTimeout(m.ctx, 10*time.Second)
		defer cancel()
		found, err := chat.FindFiles(ctx, start)
		return filesMsg{start, found, err}
	}
}

func (m *model) foundFiles(msg filesMsg) {
	if m.files.asking, m.files.answer = false, &msg; !m.filesAreCurrent() {
		return
	}
	// A row that was chosen in an earlier list is another file in this one.
	m.selected = none
	if items := m.fileItems(); m.files.tabbed && len(items) > 0 {
		items[0].complete(m)
	}
	m.files.tabbed = false
}

func (m *model) fileItems() (items []item) {
	if m.files.answer == nil {
		return nil
	}
	for _, path := range m.files.answer.Paths {
		mention := repl.Mention(path)
		if mention == "" {
			continue
		} else if !strings.HasSuffix(path, "/") {
			mention += " "
		}
		complete := func(m *model) {
			typed, _ := m.mentioning()
			m.composer.replace(typed, mention)
		}
		items = append(items, item{label: path, path: true, complete: complete, choose: func(m *model) tea.Cmd {
			complete(m)
			return nil
		}})
	}
	return items
}
