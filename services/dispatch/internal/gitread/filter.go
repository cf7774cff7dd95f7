package gitread

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/reins/reins/services/internal/clip"
	"github.com/reins/reins/services/internal/toolspec"
)

const (
	// maxLineBytes holds a header with the longest path twice, every byte escaped.
	maxLineBytes   = 40 << 10
	shownLineBytes = 2000
	noteBytes      = 120
)

// A filter takes git's output and keeps what is about readable files, up to a
// size. It judges the very output that is shown, so there is no moment between a
// check and a use. Content can't pass for a header: git indents every line of it.
type filter struct {
	operation string
	// shows judges a path from the top of the repository.
	shows func(name string) bool
	// untouched has the files that git takes to be changed in the working tree, and that are not.
	untouched map[string]bool
	room      int
	// full is called when no further output is of use.
	full func()

	line     clip.Buffer // so far
	dropping bool        // within the diff of a hidden file
	kept     []byte
	clipped  bool
	later    []byte // names of the files whose diffs did not fit
	stopped  bool
}

func (f *filter) Write(p []byte) (int, error) {
	f.line.Limit = maxLineBytes
	for part := range bytes.Lines(p) {
		part, ended := bytes.CutSuffix(part, []byte("\n"))
		if _, _ = f.line.Write(part); ended && !f.stopped {
			f.take(string(f.line.Data))
			f.line.Data = f.line.Data[:0]
		}
	}
	return len(p), nil
}

func (f *filter) take(line string) {
	name, named := f.subject(line)
	if named {
		f.dropping = name == "" || !f.shows(name)
	}
	if f.untouched[name] {
		// A status says first what is staged, which stays.
		f.dropping = f.dropping || f.operation != "status" || line[0] == ' '
		line = line[:1] + " " + line[2:]
	}
	if f.dropping {
		return
	}
	line = toolspec.Clip(strings.TrimSuffix(line, "\r"), shownLineBytes)
	// A diff leaves a part of the room for the names of what it can't show.
	isPatch, forNames := f.operation == "diff" || f.operation == "show", 0
	if isPatch {
		forNames = f.room / 8
	}
	if f.clipped = f.clipped || len(f.kept)+len(line) >= f.room-noteBytes-forNames; !f.clipped {
		f.kept = append(append(f.kept, line...), '\n')
		return
	}
	if named {
		name = " " + strconv.Quote(name)
	}
	if f.stopped = !isPatch || len(f.later)+len(name) > forNames; f.stopped {
		f.full()
		return
	}
	f.later = append(f.later, name...)
}

// subject returns the file that a line, and those after it, are about. The name
// is empty if the line has one that can't be read.
func (f *filter) subject(line string) (name string, named bool) {
	switch f.operation {
	case "status":
		if !strings.HasPrefix(line, "## ") {
			return unquote(line[min(len(line), len("XY ")):]), true
		}
	case "diff", "show":
		if pair, ok := strings.CutPrefix(line, "diff --git "); ok {
			// With no renames, the two names are of one length.
			if name, ok := strings.CutPrefix(unquote(pair[(len(pair)+1)/2:]), "b/"); ok {
				return name, true
			}
		}
		for _, header := range []string{"diff --cc ", "diff --combined ", "* Unmerged path "} {
			if name, ok := strings.CutPrefix(line, header); ok {
				return unquote(name), true
			}
		}
		return "", strings.HasPrefix(line, "diff ")
	}
	return "", false
}

func unquote(name string) string {
	if strings.HasPrefix(name, `"`) {
		name, _ = strconv.Unquote(name)
	}
	return name
}

func (f *filter) text() string {
	switch {
	case len(f.later) > 0 && f.stopped:
		return fmt.Sprintf("%s[The output is cut off here. Narrow it with path. Not shown:%s and more.]", f.kept, f.later)
	case len(f.later) > 0:
		return fmt.Sprintf("%s[The output is cut off here. Narrow it with path. Not shown:%s.]", f.kept, f.later)
	case f.clipped:
		return fmt.Sprintf("%s[The output is cut off here. Narrow it with path, offset or limit.]", f.kept)
	case len(f.kept) == 0:
		return "[Nothing to show.]"
	}
	return strings.TrimSuffix(string(f.kept), "\n")
}
