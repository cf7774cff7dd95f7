package tui

import (
	"context"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/cli/internal/repl"
)

const (
	maxPages = 100
	// opener stands where lines are left out.
	opener = "(Ctrl-O opens)"
)

// shelf holds the latest diffs and outputs, for Ctrl-O.
type shelf struct {
	pages []page
	// behindCut is how many pages have come since one that was shown cut, or none if this turn has no such page.
	behindCut int
}

func (s *shelf) add(p page, cut bool) {
	s.pages = append(s.pages[max(len(s.pages)+1-maxPages, 0):], p)
	if cut {
		s.behindCut = 0
	} else if s.behindCut != none {
		s.behindCut++
	}
}

// openLatest prefers what the human could not see whole.
func (m *model) openLatest() tea.Cmd {
	pages := slices.Clone(m.shelf.pages)
	if len(pages) == 0 {
		m.scrollback.add(blockNote, m.screen.Note("There is no diff or output to open yet."))
		return nil
	}
	return m.openPager(pages, max(len(pages)-1-max(m.shelf.behindCut, 0), 0))
}

// shelve keeps a finished call, of which shown has been printed.
func (m *model) shelve(entry *reinsv1.Entry, shown string) {
	call, chat := entry.GetCall(), m.chat()
	result := call.GetResult()
	p := page{title: call.GetCall().GetName() + " " + call.GetSubject()}
	switch {
	case slices.ContainsFunc(result.GetChanges(), func(c *reinsv1.FileChange) bool { return c.GetDiff() != "" }):
		p.diff, p.load = true, func(ctx context.Context) string { return wholeDiff(ctx, chat, entry.GetTurnId(), result.GetChanges()) }
	case shown != "" && strings.TrimSpace(render.Printed(result)) != "":
		p.load = func(ctx context.Context) string { return wholeOutput(ctx, chat, call) }
	default:
		return
	}
	m.shelf.add(p, strings.Contains(shown, "…"))
}

func wholeOutput(ctx context.Context, chat repl.Chat, call *reinsv1.CallEntry) string {
	result := call.GetResult()
	if !render.Omits(result) || call.GetCall().GetName() != "run_command" {
		return render.Printed(result)
	}
	output, err := chat.Output(ctx, call.GetCall().GetId())
	if err != nil {
		return "[This is not all of it: " + err.Error() + ".]\n" + render.Printed(result)
	}
	return output
}

func wholeDiff(ctx context.Context, chat repl.Chat, turn string, changes []*reinsv1.FileChange) string {
	var own string
	for _, change := range changes {
		own += change.GetDiff()
	}
	if !slices.ContainsFunc(changes, render.DiffGoesOn) {
		return own
	}
	// The log has only the start of a long one, and the history knows turns, not calls.
	diff, err := chat.Diff(ctx, turn, repl.Paths(changes)...)
	if err != nil || diff.Patch == "" || diff.Partial {
		return own
	}
	return "[All that this call's turn changed here.]\n" + diff.Patch
}

// preview prints the start of a diff, and keeps all of it for Ctrl-O.
func (m *model) preview(title, patch string, rows int) {
	if patch != "" {
		m.scrollback.add(blockAlone, render.Lines(m.screen.Hang("", render.Dim, render.OneLine(title)+":"), m.screen.Preview(patch, rows)))
		m.shelf.add(page{title: title, diff: true, load: func(context.Context) string { return patch }}, true)
	}
}
