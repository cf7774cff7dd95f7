// Package render turns the API's messages into text for people. Whatever came
// from a model, a tool or a server passes through Clean on its way.
package render

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
)

// Clean makes text safe for a terminal. Colour codes are dropped. Every other
// control character but tab and newline becomes a visible symbol, so that an
// escape sequence can neither act nor hide what it encloses.
func Clean(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, isUnsafe) {
		return s
	}
	var b strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		switch n := colorCodeLength(s); {
		case n > 0:
			size = n
		case strings.HasPrefix(s, "\r\n"):
		case r == '\r':
			b.WriteByte('\n')
		case !isUnsafe(r):
			b.WriteRune(r)
		case r < ' ':
			b.WriteRune('␀' + r)
		default:
			b.WriteRune(utf8.RuneError)
		}
		s = s[size:]
	}
	return b.String()
}

// isUnsafe includes the overrides and isolates that reorder the text around them.
func isUnsafe(r rune) bool {
	return r != '\n' && r != '\t' && unicode.IsControl(r) || r >= 0x202A && r <= 0x202E || r >= 0x2066 && r <= 0x2069
}

func colorCodeLength(s string) int {
	rest, ok := strings.CutPrefix(s, "\x1b[")
	if !ok {
		return 0
	}
	if rest = strings.TrimLeft(rest, "0123456789;:"); !strings.HasPrefix(rest, "m") {
		return 0
	}
	return len(s) - len(rest) + 1
}

var onOneLine = strings.NewReplacer("\n", " ⏎ ", "\t", " ")

// OneLine is Clean for text that must stay on its line, such as a table's cell.
func OneLine(s string) string { return onOneLine.Replace(strings.TrimSpace(Clean(s))) }

// exact shows something that a human is asked to allow, with nothing left out.
func exact(s string) string {
	if s != strings.TrimSpace(s) || strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return fmt.Sprintf("%q", s)
	}
	return s
}

// Style is a set of text attributes. The colours are the terminal's own, so
// they suit a light or a dark background alike.
type Style string

// The styles.
const (
	Plain     Style = ""
	Bold      Style = "1"
	Dim       Style = "2"
	Italic    Style = "3"
	Underline Style = "4"
	Struck    Style = "9"
	Bad       Style = "31"
	Good      Style = "32"
	Warn      Style = "33"
	Accent    Style = "36"
)

// And combines two styles.
func (s Style) And(other Style) Style { return Style(strings.Trim(string(s+";"+other), ";")) }

// Screen describes where text will be shown. The zero value is a pipe.
type Screen struct {
	Color bool
	// Width is in cells; 0 never wraps.
	Width int
	// Opener says how to see the lines that are left out, where there is a way.
	Opener string
}

// Paint styles clean text, line by line so that no style runs into a margin.
func (s Screen) Paint(style Style, text string) string {
	if !s.Color || style == Plain {
		return text
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if line != "" {
			lines[i] = "\x1b[" + string(style) + "m" + line + "\x1b[m"
		}
	}
	return strings.Join(lines, "\n")
}

// Hang wraps clean text in one style behind a prefix, and aligns later lines with the first.
func (s Screen) Hang(prefix string, style Style, text string) string {
	return indent(prefix, s.Paint(style, s.inset(ansi.StringWidth(prefix)).wrap(text)))
}

// Fit cuts one line to the screen's width.
func (s Screen) Fit(line string) string {
	if s.Width == 0 {
		return line
	}
	return ansi.Truncate(line, s.Width, "…")
}

func (s Screen) inset(cells int) Screen {
	if s.Width > 0 {
		s.Width = max(s.Width-cells, 1)
	}
	return s
}

// Unwrapped is for a line that a human will copy.
func (s Screen) Unwrapped() Screen { return Screen{Color: s.Color} }

// wrap breaks at spaces only. ansi.Wrap also breaks at hyphens, and so splits flags and paths.
func (s Screen) wrap(text string) string {
	if s.Width == 0 {
		return text
	}
	var lines []string
	for line := range strings.SplitSeq(expandTabs(text), "\n") {
		used := 0
		for i, word := range strings.Split(line, " ") {
			cells := ansi.StringWidth(word)
			if i == 0 || used+1+cells > s.Width {
				lines, used = append(lines, word), cells
			} else {
				lines[len(lines)-1] += " " + word
				used += 1 + cells
			}
		}
	}
	return ansi.Hardwrap(strings.Join(lines, "\n"), s.Width, true)
}

func expandTabs(text string) string { return strings.ReplaceAll(text, "\t", "    ") }

func indent(prefix, text string) string {
	margin := strings.Repeat(" ", ansi.StringWidth(prefix))
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if i == 0 {
			lines[i] = prefix + line
		} else if line != "" {
			lines[i] = margin + line
		}
	}
	return strings.Join(lines, "\n")
}

// Lines joins the parts that are not empty.
func Lines(parts ...string) string { return join("\n", parts...) }

func join(separator string, parts ...string) string {
	var b strings.Builder
	for _, part := range parts {
		if part != "" && b.Len() > 0 {
			b.WriteString(separator)
		}
		b.WriteString(part)
	}
	return b.String()
}

// Table aligns rows of cells that are already on one line. The last column wraps, and goes beneath the others if they leave it little room.
func (s Screen) Table(rows [][]string) string {
	var widths []int
	for _, row := range rows {
		for i, cell := range row[:len(row)-1] {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], ansi.StringWidth(cell))
		}
	}
	lines := make([]string, len(rows))
	for r, row := range rows {
		var lead string
		for i, cell := range row[:len(row)-1] {
			lead += cell + strings.Repeat(" ", widths[i]-ansi.StringWidth(cell)+2)
		}
		last := row[len(row)-1]
		if s.Width > 0 && ansi.StringWidth(lead) > s.Width*2/3 {
			lines[r] = Lines(s.Hang("", Plain, strings.TrimRight(lead, " ")), strings.TrimRight(s.Hang("    ", Plain, last), " "))
		} else {
			lines[r] = s.Hang(lead, Plain, last)
		}
		lines[r] = strings.TrimRight(lines[r], " ")
	}
	return strings.Join(lines, "\n")
}
