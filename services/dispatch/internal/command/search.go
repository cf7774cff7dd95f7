package command

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"github.com/reins/reins/services/dispatch/internal/linematch"
	"github.com/reins/reins/services/internal/clip"
)

const (
	// searchBytes is how much output is searched at a time. A longer line is taken in pieces.
	searchBytes = 1 << 20
	maxMatches  = 200
	// fewMatches are shown with the lines around them.
	fewMatches = 10
	// A failure's details mostly follow the line that names it.
	linesBefore, linesAfter = 3, 12
	maxShownLineBytes       = 400
	// nearbyBytes is how far from a match the lines around it are looked for.
	nearbyBytes = 8 << 10
)

// A match is a line of output, from its first byte to the one after its last.
type match struct{ offset, end int64 }

// find returns the first matching lines from an offset on, at most so many. It also returns
// where a later search should go on: at the start of a line that has not ended yet.
func (o *output) find(ctx context.Context, m *linematch.Matcher, from int64, most int) (found []match, rest int64) {
	for size := o.size(); from < size && ctx.Err() == nil; {
		text, start := o.next(from, searchBytes)
		piece, last := []byte(text), start+int64(len(text)) >= size || text == ""
		whole := bytes.LastIndexByte(piece, '\n') + 1
		if whole == 0 && (!last || len(piece) == searchBytes) {
			whole = len(piece)
		}
		if !last {
			piece = piece[:whole]
		}
		for at := range m.Lines(piece) {
			line, _, _ := bytes.Cut(piece[at:], []byte("\n"))
			end := start + int64(min(at+len(line)+1, len(piece)))
			if found = append(found, match{start + int64(at), end}); len(found) == most {
				return found, end
			}
		}
		if from = start + int64(whole); last {
			break
		}
	}
	return found, from
}

// lineAt returns the start of the line at an offset, without its end.
func (o *output) lineAt(offset int64) string {
	line, _, _ := strings.Cut(o.read(offset, maxShownLineBytes+1), "\n")
	return shorten(line)
}

func shorten(line string) string {
	if line = strings.TrimRight(line, "\r\n"); len(line) > maxShownLineBytes {
		return clip.Head(line, maxShownLineBytes) + "…"
	}
	return line
}

// search shows the matching lines from an offset on: with those around them if they are few and that fits in room, and else alone.
func (o *output) search(ctx context.Context, m *linematch.Matcher, from int64, room int) string {
	found, _ := o.find(ctx, m, from, maxMatches+1)
	var notes []string
	if o.hasGap() {
		notes = append(notes, fmt.Sprintf("only the first %s and the end of the output are kept, and were searched", o.kept()))
	}
	if len(found) == 0 {
		return Annotate(fmt.Sprintf("(no line matches, in %d bytes of output)", max(o.size()-from, 0)), notes)
	}
	if len(found) <= fewMatches {
		if text := o.withNeighbours(found, room); text != "" {
			return Annotate(text, notes)
		}
	}
	var out strings.Builder
	for i, line := range found {
		row := fmt.Sprintf("[offset=%d] %s\n", line.offset, o.lineAt(line.offset))
		if i == maxMatches || i > 0 && out.Len()+len(row) > room {
			notes = append(notes, fmt.Sprintf("more lines match; narrow the pattern, or go on with the same grep and offset=%d", line.offset))
			break
		}
		out.WriteString(row)
	}
	return Annotate(out.String(), notes)
}

// withNeighbours returns "" if the text would be longer than room.
func (o *output) withNeighbours(found []match, room int) string {
	var out strings.Builder
	var shown int64 // where the last line that was written ends
	for i, line := range found {
		if line.offset >= shown {
			before := o.linesBefore(line.offset, shown)
			if start := line.offset - int64(len(before)); i == 0 || start > shown {
				fmt.Fprintf(&out, "[offset=%d]\n", start)
			}
			for text := range strings.Lines(before) {
				out.WriteString(shorten(text) + "\n")
			}
			out.WriteString(o.lineAt(line.offset) + "\n")
		}
		at, after, count := line.end, o.read(line.end, nearbyBytes), 0
		for text := range strings.Lines(after) {
			if cut := len(after) == nearbyBytes && !strings.HasSuffix(text, "\n"); cut || count == linesAfter {
				break
			}
			if at >= shown {
				out.WriteString(shorten(text) + "\n")
			}
			at, count = at+int64(len(text)), count+1
		}
		if shown = max(shown, at); out.Len() > room {
			return ""
		}
	}
	return out.String()
}

// linesBefore returns the whole lines that lead up to an offset, and none from before floor.
func (o *output) linesBefore(offset, floor int64) string {
	start := max(offset-nearbyBytes, floor)
	text := o.read(start, int(offset-start))
	if int64(len(text)) != offset-start {
		return ""
	}
	lines := strings.SplitAfter(text, "\n")
	if start > floor {
		lines = lines[1:] // It may have begun earlier.
	}
	return strings.Join(lines[max(0, len(lines)-1-linesBefore):], "")
}

// hasGap reports whether some of the output was not kept.
func (o *output) hasGap() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return max(o.saved, int64(len(o.head))) < o.total-int64(len(o.tail))
}
