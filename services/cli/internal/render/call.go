package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/changelist"
	"github.com/reins/reins/services/internal/media"
	"github.com/reins/reins/services/internal/names"
)

const (
	maxSubjectRunes = 400
	outputLines     = 6
	diffLines       = 40
	sentenceRows    = 5
)

func subject(call *reinsv1.CallEntry) string {
	text := []rune(OneLine(call.GetSubject()))
	if len(text) > maxSubjectRunes {
		return string(text[:maxSubjectRunes]) + "…"
	}
	return string(text)
}

func (s Screen) callStarted(call *reinsv1.CallEntry) string {
	if call.GetByClient() && call.GetSubject() != "" {
		return s.Hang(s.Paint(Accent, "$ "), Plain, subject(call))
	}
	return s.Hang(s.Paint(Accent, "● "), Plain, join(" ", s.Paint(Bold, OneLine(call.GetCall().GetName())), subject(call)))
}

// callFinished shows what a human needs: exit codes, diffs, what a search found and why a call
// failed. The text of a file that the model merely read is left out.
func (s Screen) callFinished(call *reinsv1.CallEntry) string {
	r, body := call.GetResult(), s.inset(4)
	switch {
	case r.ExitCode != nil:
		return Lines(s.outcome(s.exit(r), s.Paint(Dim, body.excerpt(Printed(r), 1))), s.changedBy(r))
	case r.GetStatus() == reinsv1.CallStatus_CALL_STATUS_DENIED:
		return s.Hang(s.Paint(Dim, "  └ "), Warn, strings.TrimSpace(Clean(r.GetOutput())))
	case r.GetStatus() != reinsv1.CallStatus_CALL_STATUS_OK:
		return Lines(s.outcome(s.exit(r), s.Paint(Dim, body.excerpt(r.GetOutput(), sentenceRows))), s.changedBy(r))
	case len(r.GetChanges()) > 1 && !slices.ContainsFunc(r.GetChanges(), func(c *reinsv1.FileChange) bool { return c.GetDiff() != "" }):
		return s.changedBy(r)
	}
	changes := []string{s.found(call), s.parts(r.GetParts())}
	for _, c := range r.GetChanges() {
		kind := c.GetKind()
		if c.GetFromPath() != "" {
			kind = changelist.Moved
		} else if slices.ContainsFunc(r.GetChanges(), func(other *reinsv1.FileChange) bool { return other.GetFromPath() == c.GetPath() }) {
			continue
		}
		changes = append(changes, s.outcome(s.Paint(Good, names.Of(kind))+" "+s.fileName(c), body.diff(c.GetDiff())))
	}
	return Lines(changes...)
}

// parts lists images, PDFs and attached texts.
func (s Screen) parts(parts []*reinsv1.Part) string {
	var lines []string
	for _, part := range parts {
		lines = append(lines, s.outcome(s.Paint(Dim, OneLine(media.Label(part))), ""))
	}
	return Lines(lines...)
}

// changedBy lists in a few lines the files that a command changed.
func (s Screen) changedBy(r *reinsv1.ToolResult) string {
	var lines []string
	net := changelist.Net{}
	for _, change := range r.GetChanges() {
		net.Add(change)
	}
	for _, row := range s.fileRows(net.List(), maxCommandFiles) {
		lines = append(lines, s.outcome(s.Paint(Good, row[0])+" "+row[1], ""))
	}
	return Lines(lines...)
}

// commandFinished shows all the output of a human's own command.
func (s Screen) commandFinished(r *reinsv1.ToolResult) string {
	output := s.inset(4).wrap(strings.TrimRight(expandTabs(Clean(Printed(r))), "\n "))
	if Omits(r) && s.Opener != "" {
		output = Lines(output, s.Paint(Dim, s.middle()))
	}
	return Lines(s.outcome(s.exit(r), output), s.changedBy(r))
}

// Exit says in a line how a command ended.
func (s Screen) Exit(r *reinsv1.ToolResult) string { return s.outcome(s.exit(r), "") }

func (s Screen) exit(r *reinsv1.ToolResult) string {
	style, word := Bad, strings.ReplaceAll(names.Of(r.GetStatus()), "-", " ")
	if r.GetStatus() == reinsv1.CallStatus_CALL_STATUS_OK {
		style = Good
	}
	if r.ExitCode == nil {
		return s.Paint(style, word)
	}
	return s.Paint(style, fmt.Sprintf("exit %d", r.GetExitCode())) + s.Paint(Dim, " in "+Duration(r.GetDuration().AsDuration()))
}

// Printed is a command's output, without the host's note of its exit code.
func Printed(r *reinsv1.ToolResult) string {
	return strings.TrimSuffix(r.GetOutput(), fmt.Sprintf("[exit code %d]", r.GetExitCode()))
}

func (s Screen) outcome(head, body string) string {
	if body != "" {
		body = indent("    ", body)
	}
	return Lines(s.Hang(s.Paint(Dim, "  └ "), Plain, head), body)
}

// excerpt keeps the start and the end of an output, where the news usually is.
// Each line is cut to what fits in the given number of rows, and the host's
// own notes, which are in brackets, are given more.
func (s Screen) excerpt(output string, rows int) string {
	lines := strings.Split(strings.TrimRight(Clean(output), "\n\t "), "\n")
	if skipped := len(lines) - outputLines; skipped > 1 {
		more := s.more(skipped)
		if strings.Contains(output, omitted) {
			// Nobody has counted the lines that the result lacks.
			more = s.middle()
		}
		lines = append([]string{lines[0], lines[1], more}, lines[2+skipped:]...)
	}
	for i, line := range lines {
		if strings.HasPrefix(line, "[") {
			lines[i] = s.wrap(s.clipRows(line, sentenceRows))
		} else {
			lines[i] = s.wrap(s.clipRows(line, rows))
		}
	}
	return strings.Join(lines, "\n")
}

func (s Screen) clipRows(line string, rows int) string {
	return Screen{Width: s.Width * rows}.clip(line)
}

func (s Screen) middle() string { return join(" ", "… many lines", s.Opener) }

// more stands for lines that are left out.
func (s Screen) more(lines int) string { return join(" ", "…", Count(lines, "line"), s.Opener) }

// Diff colours a unified diff and keeps all of it.
func (s Screen) Diff(unified string) string {
	lines := strings.Split(Clean(unified), "\n")
	for i, line := range lines {
		lines[i] = s.Paint(diffStyle(line), line)
	}
	return strings.Join(lines, "\n")
}

func (s Screen) diff(unified string) string {
	if _, hunks, ok := strings.Cut("\n"+unified, "\n@@"); ok {
		unified = "@@" + hunks
	}
	return s.Preview(unified, diffLines)
}

// Preview colours the first lines of a diff, and gives each one row. Of a file's header it keeps what tells a reader something.
func (s Screen) Preview(unified string, most int) string {
	var lines []string
	inHeader := false
	for line := range strings.SplitSeq(strings.TrimRight(Clean(unified), "\n"), "\n") {
		inHeader = strings.HasPrefix(line, "diff --git ") || inHeader && !strings.HasPrefix(line, "@@")
		if word, _, _ := strings.Cut(line, " "); !inHeader || word != "index" && word != "---" && word != "+++" {
			lines = append(lines, line)
		}
	}
	if skipped := len(lines) - most; skipped > 1 {
		lines = append(lines[:most], s.more(skipped))
	}
	for i, line := range lines {
		lines[i] = s.Paint(diffStyle(line), s.clip(line))
	}
	return strings.Join(lines, "\n")
}

func diffStyle(line string) Style {
	switch {
	case strings.HasPrefix(line, "diff --git "):
		return Bold
	case strings.HasPrefix(line, "+"):
		return Good
	case strings.HasPrefix(line, "-"):
		return Bad
	default:
		return Dim
	}
}

// clip bounds a line in a log too, where nothing wraps.
func (s Screen) clip(line string) string {
	s.Width = cmp.Or(s.Width, 400)
	return s.Fit(strings.TrimRight(expandTabs(line), " "))
}
