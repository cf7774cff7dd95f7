package tui

import (
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/reins/reins/client/transcript"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// block is a kind of text. A blank line goes where the kind changes.
type block int

const (
	// blockAlone has a blank line before it in any case.
	blockAlone block = iota + 1
	// blockAttached never has.
	blockAttached
	blockCall
	blockNote
)

func blockOf(c transcript.Change) block {
	// What is said of a turn's start belongs to its message.
	input := c.Entry.GetTurnStarted().GetInput()
	if c.Kind == transcript.CrewEnded {
		return blockNote
	} else if c.Kind != transcript.Added || input.GetText() != "" || len(input.GetParts()) > 0 {
		return blockAttached
	}
	switch c.Entry.GetKind().(type) {
	case *reinsv1.Entry_Call:
		return blockCall
	case *reinsv1.Entry_Ledger:
		return blockAttached
	case *reinsv1.Entry_Message, *reinsv1.Entry_TurnStarted, *reinsv1.Entry_Reply, *reinsv1.Entry_Interaction:
		return blockAlone
	default:
		return blockNote
	}
}

// scrollback prints above the live area. Bubble Tea runs commands concurrently
// and cannot insert more than the screen has room for, so lines wait here and
// go out in order, a part at a time.
type scrollback struct {
	lines    []string
	last     block
	printing bool
}

type printedMsg struct{}

func (s *scrollback) add(kind block, text string) {
	if text == "" {
		return
	}
	if kind != blockAttached {
		if s.last != 0 && (kind != s.last || kind == blockAlone) {
			s.lines = append(s.lines, "")
		}
		s.last = kind
	}
	s.lines = append(s.lines, strings.Split(text, "\n")...)
}

func (s *scrollback) idle() bool { return !s.printing && len(s.lines) == 0 }

func (s *scrollback) flush(width, room int) tea.Cmd {
	if s.printing || len(s.lines) == 0 || room <= 0 {
		return nil
	}
	var part []string
	for len(s.lines) > 0 && len(part) < room {
		// The window may have shrunk since the line was laid out.
		rows := strings.Split(ansi.Hardwrap(s.lines[0], width, true), "\n")
		if part, s.lines = append(part, rows[0]), s.lines[1:]; len(rows) > 1 {
			s.lines = append(rows[1:], s.lines...)
		}
	}
	text := strings.Join(part, "\n")
	if text == "" {
		// An empty string would print nothing.
		text = " "
	}
	s.printing = true
	return tea.Sequence(tea.Println(text), func() tea.Msg { return printedMsg{} })
}
