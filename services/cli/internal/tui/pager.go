package tui

import (
	"context"
	"fmt"
	"strings"

	"charm.land/bubbles/v2/textinput"
	"charm.land/bubbles/v2/viewport"
	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/reins/reins/services/cli/internal/render"
)

// pager shows one page at a time on the terminal's other screen, and leaves the scrollback as it was.
type pager struct {
	pages []page
	at    int

	// text is the page's once it is loaded, and rows is that laid out.
	text *string
	rows []string
	view viewport.Model
	// loads counts them, so that the answer to an earlier one is dropped.
	loads int

	search textinput.Model
	// found is the row of the latest match, and missed says that there was none.
	found  int
	missed bool
}

type pageMsg struct {
	to   *pager
	load int
	text string
	rows []string
}

func (m *model) openPager(pages []page, at int) tea.Cmd {
	p := &pager{pages: pages, view: viewport.New(), search: textinput.New()}
	p.view.FillHeight, p.search.Prompt = true, "/"
	p.search.SetStyles(textinput.Styles{})
	p.search.SetVirtualCursor(false)
	p.search.KeyMap.Paste.SetEnabled(false)
	m.pager = p
	return m.turnTo(at)
}

func (m *model) turnTo(at int) tea.Cmd {
	p := m.pager
	p.at, p.text, p.rows, p.missed = at, nil, nil, false
	p.view.SetContentLines(nil)
	return m.layOut()
}

// layOut fetches the page if need be, and wraps it. Either can take a while.
func (m *model) layOut() tea.Cmd {
	const headAndFoot = 2
	p, screen, ctx := m.pager, m.screen, m.ctx
	p.view.SetWidth(screen.Width)
	p.view.SetHeight(max(m.height-headAndFoot, 1))
	p.search.SetWidth(screen.Width - 2)
	p.loads++
	page, text, load := p.pages[p.at], p.text, p.loads
	return func() tea.Msg {
		if text == nil {
			text = new(page.load(ctx))
		}
		return pageMsg{p, load, *text, screen.Rows(*text, page.diff)}
	}
}

func (p *pager) loaded(msg pageMsg) {
	if msg.load != p.loads {
		return
	}
	first := p.text == nil
	p.text, p.rows, p.found = &msg.text, msg.rows, none
	if p.view.SetContentLines(msg.rows); first && p.pages[p.at].growing {
		p.view.GotoBottom()
	}
}

func (m *model) pagerKey(key tea.KeyPressMsg) tea.Cmd {
	p, name := m.pager, key.String()
	if p.missed = false; p.search.Focused() {
		switch name {
		case "enter":
			p.search.Blur()
			p.find(p.view.YOffset(), 1)
		case "esc", "ctrl+c":
			p.search.Blur()
		default:
			p.search, _ = p.search.Update(key)
		}
		return nil
	}
	switch name {
	case "q", "esc", "ctrl+c", "ctrl+o":
		m.pager = nil
	case "left":
		return m.turnTo(max(p.at-1, 0))
	case "right":
		return m.turnTo(min(p.at+1, len(p.pages)-1))
	case "r":
		return m.turnTo(p.at)
	case "g", "home":
		p.view.GotoTop()
	case "G", "end":
		p.view.GotoBottom()
	case "/":
		p.search.Reset()
		p.search.Focus()
	case "n":
		p.find(p.found+1, 1)
	case "N":
		p.find(max(p.found, 0)-1, -1)
	default:
		p.view, _ = p.view.Update(key)
	}
	return nil
}

// find goes to the next row that has the text, in any letter case, and round past the end.
func (p *pager) find(from, step int) {
	const rowsAbove = 2
	want := strings.ToLower(p.search.Value())
	for i := 0; i < len(p.rows) && want != ""; i++ {
		if row := (from + i*step + len(p.rows)) % len(p.rows); strings.Contains(strings.ToLower(ansi.Strip(p.rows[row])), want) {
			p.found = row
			p.view.SetYOffset(row - rowsAbove)
			return
		}
	}
	p.missed = want != ""
}

func (m *model) pagerView() tea.View {
	p, s := m.pager, m.screen
	rows := strings.Split(p.view.View(), "\n")
	if at := p.found - p.view.YOffset(); p.text != nil && p.found != none && at >= 0 && at < len(rows) {
		rows[at] = ansi.Style{}.Reverse(true).Styled(ansi.Strip(rows[at]))
	}
	var place string
	if len(p.pages) > 1 {
		place = fmt.Sprintf("%d of %d", p.at+1, len(p.pages))
	}
	head := m.spread(s.Paint(render.Bold, render.OneLine(p.pages[p.at].title)), s.Paint(render.Dim, place))
	view := tea.NewView(strings.Join(append(append([]string{head}, rows...), m.pagerFoot()), "\n"))
	if view.AltScreen, view.Cursor = true, p.search.Cursor(); view.Cursor != nil {
		view.Cursor.Y = len(rows) + 1
	}
	return view
}

func (m *model) pagerFoot() string {
	p, s := m.pager, m.screen
	keys, place := "q closes · ↑↓ scroll · / finds", fmt.Sprintf("%.0f%%", 100*p.view.ScrollPercent())
	if len(p.pages) > 1 {
		keys += " · ←→ others"
	} else if p.pages[p.at].growing {
		keys += " · r reloads"
	}
	switch keys = s.Paint(render.Dim, keys); {
	case p.search.Focused():
		return p.search.View()
	case p.text == nil:
		place = "loading"
	case p.missed:
		keys = s.Paint(render.Warn, "Not found: "+render.OneLine(p.search.Value()))
	case m.session.asked() != nil:
		keys = s.Paint(render.Warn, "The agent waits for you; q closes this")
	case p.found != none:
		keys = s.Paint(render.Dim, "q closes · n next match · N previous")
	}
	return m.spread(keys, s.Paint(render.Dim, place))
}

// spread puts two texts at the ends of a row, and cuts the first to make room.
func (m *model) spread(left, right string) string {
	room := m.screen.Width - ansi.StringWidth(right)
	left = ansi.Truncate(left, max(room-1, 0), "…")
	return left + strings.Repeat(" ", max(room-ansi.StringWidth(left), 0)) + right
}

// page is a diff or an output, of which the scrollback may have only a part.
type page struct {
	title string
	diff  bool
	// growing marks a job's output, which opens at its end.
	growing bool
	// load puts into the text what keeps it from being whole.
	load func(context.Context) string
}
