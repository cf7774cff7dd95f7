package command

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A complaint is a line of output in which a program reports an error about a file.
type complaint struct {
	kind   string
	paths  []string // that the line may be about, the likeliest first
	failed bool     // the command as a whole did
}

// The kinds of complaint, in the words of the C library.
const (
	readOnly = "read-only file system"
	busy     = "device or resource busy"
	denied   = "permission denied"
	missing  = "no such file or directory"
)

const (
	maxComplaints    = 64
	maxComplaintSize = 2 << 10
)

// pathWord matches what is quoted, a word with a slash, or the word before an error's own words.
var pathWord = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:^|[\s(=])['"‘` + "`" + `]([^'"’]+)['"’]|([^\s:,()]*/[^\s:,()]*)|([^\s:]+): (?i:read-only|device or|permission|no such)`)
})

// complaints finds them in a command's output. Output that merely quotes such words is common, so
// from a command that has not failed only a refusal in the usual form "NAME: WORDS" counts.
func complaints(text string, failed bool) (found []complaint) {
	for line := range strings.Lines(text) {
		lower := strings.ToLower(strings.TrimSpace(line[:min(len(line), maxComplaintSize)]))
		for _, kind := range []string{readOnly, busy, denied, missing} {
			if failed && strings.Contains(lower, kind) && lower != kind || kind != missing && strings.HasSuffix(lower, ": "+kind) {
				found = append(found, complaint{kind, pathsIn(line[:min(len(line), maxComplaintSize)]), failed})
			}
		}
		if len(found) >= maxComplaints {
			break
		}
	}
	// A missing file is often only the consequence of a refusal.
	slices.SortStableFunc(found, func(a, b complaint) int { return a.rank() - b.rank() })
	return found
}

func (c complaint) rank() int {
	if c.kind == missing {
		return 1
	}
	return 0
}

func pathsIn(line string) (paths []string) {
	if program, rest, _ := strings.Cut(line, ": "); !strings.Contains(program, " ") && strings.Contains(rest, ": ") {
		line = rest
	}
	for _, match := range slices.Backward(pathWord().FindAllStringSubmatch(line, -1)) {
		paths = append(paths, match[1]+match[2]+match[3])
	}
	return paths
}
