package render

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// matchLine is the start of a match in grep's result. A line of context has dashes for the colons.
var matchLine = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(.+?):\d+:`) })

// contextLine tells the start of a line of context from a name such as 2026-01-02.md.
var contextLine = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\.\w+-\d+-|-\d+-.*\s`) })

// found says what came of a call that succeeded and changed nothing, or returns "" if the call says it all.
func (s Screen) found(call *reinsv1.CallEntry) string {
	output := strings.TrimRight(call.GetResult().GetOutput(), "\n")
	lines, notes := cutNotes(output)
	var head, body string
	switch call.GetCall().GetName() {
	case "grep":
		head = matches(lines)
	case "find_files":
		head = Count(len(lines), "file")
	case "list_dir":
		head = Count(len(lines), "name")
	case "web_fetch":
		head = Count(len(lines), "line")
	case "read_git", "use_capability":
		if head = Count(len(lines), "line"); len(lines) == 1 {
			head = ""
		}
		body = strings.Join(lines, "\n")
	case "run_command":
		// With no exit code, it has become a job. What follows the first sentence is for the model.
		first, _, _ := strings.Cut(output, ".")
		return s.outcome(s.Paint(Dim, s.clip(OneLine(first))), "")
	case "job":
		// The last note is the job's state.
		if last := len(notes) - 1; last >= 0 {
			return s.outcome(s.Paint(Dim, OneLine(notes[last])), s.Paint(Dim, s.inset(4).excerpt(Lines(append(lines, notes[:last]...)...), 1)))
		}
		body = output
	default:
		return ""
	}
	if len(lines) == 0 {
		head = ""
	}
	shown := s.Paint(Dim, s.inset(4).excerpt(body, 1))
	if head = OneLine(join(". ", append([]string{head}, notes...)...)); head == "" {
		return indent(s.Paint(Dim, "  └ "), shown)
	}
	return s.outcome(s.Paint(Dim, s.inset(4).clipRows(head, sentenceRows)), shown)
}

// cutNotes takes the host's notes, which stand in brackets, off the end of an output.
func cutNotes(output string) (lines, notes []string) {
	const mostNotes = 2
	if output != "" {
		lines = strings.Split(output, "\n")
	}
	for len(lines) > 0 && len(notes) < mostNotes {
		last := lines[len(lines)-1]
		// A file may be called [id].tsx, and a result may be a JSON list.
		if !strings.HasPrefix(last, "[") || !strings.HasSuffix(last, ".]") && !strings.HasPrefix(last, "[job ") && !strings.HasPrefix(last, "[until ") {
			break
		}
		lines, notes = lines[:len(lines)-1], append([]string{strings.TrimSuffix(last[1:], "]")}, notes...)
	}
	return lines, notes
}

// matches counts the lines of grep's result, which are matches, their context, or the names of files.
func matches(lines []string) string {
	n, files := 0, map[string]bool{}
	for _, line := range lines {
		// Context can hold a time of day, so a match must not start as context does.
		if match := matchLine().FindStringSubmatch(line); match != nil && !contextLine().MatchString(match[1]) {
			n, files[match[1]] = n+1, true
		}
	}
	switch n {
	case 0:
		return Count(len(lines), "file")
	case 1:
		return "1 match"
	}
	return fmt.Sprintf("%d matches in %s", n, Count(len(files), "file"))
}
