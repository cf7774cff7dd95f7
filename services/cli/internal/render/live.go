package render

import (
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/clip"
)

const (
	// liveLines is how many lines of a running command are shown at a time.
	liveLines        = 10
	maxLiveLineBytes = 2 << 10
)

// A Tail keeps the latest lines of a running command that have not been shown. The zero Tail is ready.
type Tail struct {
	lines []string
	// open is the line that has not ended yet.
	open    string
	skipped bool
	next    uint64
}

// Add takes the next piece.
func (t *Tail) Add(piece *reinsv1.CommandOutput) {
	if piece.GetOffset() != t.next {
		t.open, t.skipped = "", true
	}
	t.next = piece.GetNextOffset()
	lines := strings.Split(t.open+piece.GetText(), "\n")
	t.lines, t.open = append(t.lines, lines[:len(lines)-1]...), clip.Head(overwritten(lines[len(lines)-1]), maxLiveLineBytes)
	if extra := len(t.lines) - liveLines; extra > 0 {
		t.lines, t.skipped = t.lines[extra:], true
	}
}

// overwritten returns what a terminal would leave of a line that a progress bar has drawn again and again.
func overwritten(line string) string {
	return line[strings.LastIndex(strings.TrimRight(line, "\r"), "\r")+1:]
}

// Live shows the lines that a Tail has gathered, and empties it.
func (s Screen) Live(t *Tail, depth uint32) string {
	if len(t.lines) == 0 {
		return ""
	}
	margin := strings.Repeat("    ", min(int(depth), maxMargins)) + "  │ "
	var rows []string
	if t.skipped {
		rows = append(rows, margin+"…")
	}
	for _, line := range t.lines {
		rows = append(rows, s.clip(margin+Clean(strings.TrimRight(clip.Head(overwritten(line), maxLiveLineBytes), "\r"))))
	}
	t.lines, t.skipped = nil, false
	return s.Paint(Dim, strings.Join(rows, "\n"))
}

// Printing shows, in at most rows lines, the end of what a lone running command has printed.
func (s Screen) Printing(o *Order, rows int) []string {
	a := o.atWork()
	if len(a.open) != 1 || a.open[0].entry.GetCall().GetLive() == nil || rows < 1 {
		return nil
	}
	lines := strings.Split(strings.TrimRight(a.open[0].entry.GetCall().GetLive().GetText(), "\n"), "\n")
	lines = lines[max(len(lines)-min(rows, liveLines), 0):]
	for i, line := range lines {
		lines[i] = s.Live(&Tail{lines: []string{line}}, a.open[0].entry.GetDepth())
	}
	return lines
}
