package acp

import (
	"fmt"
	"strings"
)

// hunk is a stretch of a file before and after a change. The protocol takes a diff as
// two texts, and the log holds only these stretches.
type hunk struct {
	before, after string
	// line is the first that differs, in the new file.
	line uint32
}

// parseDiff reads one file's unified diff, which may be cut short.
func parseDiff(unified string) (hunks []hunk, cut bool) {
	sections := strings.Split("\n"+strings.TrimSuffix(unified, "\n"), "\n@@ ")
	for _, section := range sections[1:] {
		header, body, _ := strings.Cut(section, "\n")
		var h hunk
		_, start, _ := strings.Cut(header, "+")
		_, _ = fmt.Sscanf(start, "%d", &h.line) // Without it there is no line to go to.
		var before, after strings.Builder
		lines, differs := strings.Split(body, "\n"), false
		for i, line := range lines {
			if line == "" || line[0] == '\\' {
				continue
			}
			mark, text := line[0], line[1:]
			if !strings.ContainsRune(" -+", rune(mark)) {
				cut = true
				break
			}
			// A backslash on the next line says that this one has no end.
			if i+1 == len(lines) || !strings.HasPrefix(lines[i+1], `\`) {
				text += "\n"
			}
			if mark != '+' {
				before.WriteString(text)
			}
			if mark != '-' {
				after.WriteString(text)
			}
			if differs = differs || mark != ' '; !differs {
				h.line++
			}
		}
		h.before, h.after = before.String(), after.String()
		hunks = append(hunks, h)
	}
	return hunks, cut
}
