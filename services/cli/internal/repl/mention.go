package repl

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/reins/reins/services/cli/internal/render"
)

// mention is @PATH at the start of a word. The path is in quotes, or has a backslash
// before each space, as a terminal writes a file that is dropped on it.
var mention = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:^|[\s(])@(?:"([^"\n]+)"|'([^'\n]+)'|((?:\\.|\S)+))`)
})

var (
	escaped = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\\(.)`) })
	code    = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("(?s)```.*?```|`[^`\n]*`") })
)

// mentioned returns the files that a message names with @, outside code. Any other word
// that starts so, such as a decorator or a person's handle, is only text. Those that
// look like the name of an image or a PDF are returned too, so that a slip is reported.
func mentioned(text string, isFile func(string) bool) (paths []string) {
	if !strings.Contains(text, "@") {
		return nil
	}
	for _, match := range mention().FindAllStringSubmatch(code().ReplaceAllString(text, " "), -1) {
		path := match[1] + match[2] + escaped().ReplaceAllString(match[3], "$1")
		if !isFile(path) {
			path = strings.TrimSuffix(strings.TrimRight(path, `.,;:!?)"'`), "'s")
		}
		meant := slices.Contains([]string{".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf"}, strings.ToLower(filepath.Ext(path))) && !strings.Contains(path, "://")
		if (meant || isFile(path)) && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// MentionLines returns the lines of a pasted text that could be taken to name a file, for Chat.Pasted.
// A paste that is nothing but @FILE does mean the file.
func MentionLines(paste string) (lines []string) {
	if paste = strings.TrimSpace(paste); paste != "" && paste[0] == '@' && mention().FindString(paste) == paste {
		return nil
	}
	for line := range strings.Lines(paste) {
		if mention().MatchString(line) {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return lines
}

// unfinished is a mention at the end of a text, whose quote may still be open.
var unfinished = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:^|[\s(])(@(?:"([^"\n]*)|'([^'\n]*)|((?:\\.|[^\s"'])(?:\\.|\S)*)?))$`)
})

// Mentioning finds the mention that is being typed at the end of a line. It returns that as it
// stands, or "" if there is none, and the start of a path that it spells.
func Mentioning(line string) (typed, start string) {
	if name, _ := cutWord(line); IsShell(line) || IsCommand(line) && name != "/goal" && name != "/plan" || strings.Count(line, "`")%2 == 1 {
		return "", ""
	}
	match := unfinished().FindStringSubmatch(line)
	if match == nil {
		return "", ""
	}
	return match[1], match[2] + match[3] + escaped().ReplaceAllString(match[4], "$1")
}

// Mention writes a path so that a message names it, or returns "" if it cannot be typed.
// A folder's quote is left open, for the name of a file to follow.
func Mention(path string) string {
	whole, open := "@"+path, "@"+path
	switch {
	case strings.Contains(path, `"`):
		whole, open = "@'"+path+"'", "@'"+path
	case strings.ContainsAny(path, ` '\`):
		whole, open = `@"`+path+`"`, `@"`+path
	}
	if render.OneLine(whole) != whole || !slices.Equal(mentioned(whole, func(name string) bool { return name == path }), []string{path}) {
		return ""
	} else if strings.HasSuffix(path, "/") {
		return open
	}
	return whole
}
