package render

import (
	"strings"

	"github.com/charmbracelet/x/ansi"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// Rows lays out all of an output, or of a diff, for a pager. Each row can be shown without the others.
func (s Screen) Rows(text string, diff bool) (rows []string) {
	for line := range strings.SplitSeq(strings.TrimRight(expandTabs(Clean(text)), "\n"), "\n") {
		style := Plain
		if diff {
			style = diffStyle(line)
		}
		if s.Width > 0 && len(line) > s.Width {
			line = ansi.Hardwrap(line, s.Width, true)
		}
		rows = append(rows, strings.Split(s.Paint(style, line), "\n")...)
	}
	return rows
}

// omitted is in the note that stands for the middle of a long output.
const omitted = " bytes omitted; read them with job("

// Omits reports that a command printed more than its result holds.
func Omits(r *reinsv1.ToolResult) bool { return strings.Contains(r.GetOutput(), omitted) }

// DiffGoesOn reports that a change is larger than its diff.
func DiffGoesOn(c *reinsv1.FileChange) bool {
	return strings.HasSuffix(c.GetDiff(), "\n[The diff goes on.]\n")
}
