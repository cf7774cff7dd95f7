package patch

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Tool is the name of the tool that takes a patch. Models also know it as a program.
const Tool = "apply_patch"

var opening = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:apply_?patch\s*)?<<-?\s*['"\\]?(\w+)['"]?$`)
})

// FromCommand returns the patch of a command line that does nothing but give one to
// the program in a here-document. The text is taken as it is, with nothing expanded.
func FromCommand(line string) (patch string, ok bool) {
	if !strings.HasPrefix(strings.TrimSpace(line), "apply") {
		return "", false
	}
	body, ok := hereDocument(splitLines(line))
	return strings.Join(body, "\n"), ok
}

// hereDocument returns the body if the lines are one here-document and no more.
func hereDocument(lines []string) ([]string, bool) {
	lines = trimBlank(lines)
	if len(lines) < 2 || !strings.Contains(lines[0], "<<") {
		return nil, false
	}
	match := opening().FindStringSubmatch(strings.TrimSpace(lines[0]))
	if match == nil || slices.Index(lines, match[1]) != len(lines)-1 {
		return nil, false
	}
	return lines[1 : len(lines)-1], true
}

// unwrap removes what models put around a patch from habit: a code fence, and the shell's words.
func unwrap(lines []string) []string {
	lines = trimBlank(lines)
	if last := len(lines) - 1; last > 0 && strings.HasPrefix(lines[0], "```") && strings.TrimSpace(lines[last]) == "```" {
		lines = lines[1:last]
	}
	if body, ok := hereDocument(lines); ok {
		lines = body
	}
	return trimBlank(lines)
}

func splitLines(text string) []string {
	if !strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	return strings.Split(strings.ReplaceAll(strings.TrimPrefix(text, bom), "\r\n", "\n"), "\n")
}

func trimBlank(lines []string) []string {
	for len(lines) > 0 && strings.TrimSpace(lines[0]) == "" {
		lines = lines[1:]
	}
	for len(lines) > 0 && lines[len(lines)-1] == "" {
		lines = lines[:len(lines)-1]
	}
	return lines
}
