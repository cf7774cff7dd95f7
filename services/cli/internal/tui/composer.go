package tui

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"charm.land/bubbles/v2/textarea"
	tea "charm.land/bubbletea/v2"

	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/cli/internal/repl"
	"github.com/reins/reins/services/internal/inputlog"
	"github.com/reins/reins/services/internal/textfile"
)

// composer is where the human types.
type composer struct {
	area textarea.Model
	// history ends with the draft that was left to browse it.
	history []inputlog.Entry
	at      int
	// folded pairs each label in the text with the long text that it stands for.
	folded []string
	// pasted outlasts a message, since the history can bring that back.
	pasted []string
}

func newComposer(s render.Screen) composer {
	area := textarea.New()
	area.ShowLineNumbers, area.DynamicHeight = false, true
	area.MaxWidth, area.MaxContentHeight = 0, math.MaxInt
	area.KeyMap.InsertNewline.SetKeys("ctrl+j", "alt+enter", "shift+enter")
	area.KeyMap.Paste.SetEnabled(false)
	var styles textarea.Styles
	styles.Focused.Selection = styles.Focused.Selection.Reverse(true)
	area.SetStyles(styles)
	area.SetVirtualCursor(false)
	area.SetPromptFunc(2, func(line textarea.PromptInfo) string {
		if line.LineNumber > 0 {
			return "  "
		}
		return s.Paint(render.Accent, "› ")
	})
	area.Focus()
	c := composer{area: area, history: []inputlog.Entry{{}}}
	c.resize(s.Width, 1)
	return c
}

func (c *composer) resize(width, maxHeight int) {
	c.area.MaxHeight = max(maxHeight, 1)
	c.area.SetWidth(width)
}

func (c *composer) empty() bool { return c.area.Value() == "" }

func (c *composer) text() string { return strings.NewReplacer(c.folded...).Replace(c.area.Value()) }

func (c *composer) set(text string) { c.area.SetValue(c.fold(text)) }

func (c *composer) paste(text string) {
	text = textfile.Decode([]byte(text))
	// Whether it is cleaned depends on its length, here and when it is recalled.
	c.pasted = slices.Concat(c.pasted, repl.MentionLines(text), repl.MentionLines(render.Clean(text)))
	c.area.InsertString(c.fold(text))
}

// fold stands a label in for text that would flood the text area, or that it
// would alter, as it does tabs.
func (c *composer) fold(text string) string {
	lines := strings.Count(strings.TrimSuffix(text, "\n"), "\n") + 1
	if lines <= 10 && len(text) <= 2000 && !strings.Contains(text, "\t") {
		return render.Clean(text)
	}
	label := fmt.Sprintf("[text %d: %s]", len(c.folded)/2+1, render.Count(lines, "line"))
	c.folded = append(c.folded, label, text)
	return label
}

// restore puts text that was not run before whatever has been typed since.
func (c *composer) restore(text string) {
	c.area.SetValue(render.Lines(c.fold(text), c.area.Value()))
}

// take empties the composer into the history.
func (c *composer) take() string {
	text := c.text()
	c.area.Reset()
	c.remember(inputlog.Entry{Text: text})
	return text
}

func (c *composer) remember(entry inputlog.Entry) {
	last := len(c.history) - 1
	if strings.TrimSpace(entry.Text) != "" && (last == 0 || c.history[last-1].Text != entry.Text) {
		c.history = append(c.history[:last], entry, inputlog.Entry{})
	}
	c.at = len(c.history) - 1
}

// sent is the history without the draft.
func (c *composer) sent() []inputlog.Entry { return c.history[:len(c.history)-1] }

// recall brings a text back. What was pasted into it, even in another chat, still attaches nothing.
func (c *composer) recall(entry inputlog.Entry) {
	c.pasted = slices.Concat(c.pasted, entry.Pasted)
	c.set(entry.Text)
}

// pastedIn returns the pasted lines that a text has.
func (c *composer) pastedIn(text string) []string {
	lines := slices.DeleteFunc(slices.Clone(c.pasted), func(line string) bool { return !strings.Contains(text, line) })
	slices.Sort(lines)
	return slices.Compact(lines)
}

func (c *composer) beforeCursor() string {
	lines := strings.Split(c.area.Value(), "\n")[:c.area.Line()+1]
	last := []rune(lines[len(lines)-1])
	lines[len(lines)-1] = string(last[:min(c.area.Column(), len(last))])
	return strings.Join(lines, "\n")
}

// replace puts a text in place of another, which ends at the cursor.
func (c *composer) replace(old, text string) {
	for kept := len(c.beforeCursor()) - len(old); len(c.beforeCursor()) > kept; {
		c.area, _ = c.area.Update(tea.KeyPressMsg{Code: tea.KeyBackspace})
	}
	c.area.InsertString(text)
}

func (c *composer) browsing() bool { return c.at < len(c.history)-1 }

// move goes up or down a row, and past the first or last one through the history.
func (c *composer) move(key tea.KeyPressMsg) {
	row := c.area.LineInfo()
	step, atEdge := -1, c.area.Line() == 0 && row.RowOffset == 0
	if key.Code == tea.KeyDown {
		step, atEdge = 1, c.area.Line() == c.area.LineCount()-1 && row.RowOffset == row.Height-1
	}
	if to := c.at + step; atEdge && to >= 0 && to < len(c.history) {
		if !c.browsing() {
			c.history[c.at].Text = c.text()
		}
		c.at = to
		c.recall(c.history[to])
		return
	}
	c.area, _ = c.area.Update(key)
}

func (c *composer) edit(key tea.KeyPressMsg) {
	c.area, _ = c.area.Update(key)
	c.at = len(c.history) - 1
}
