package patch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A change replaces the lines from start up to end.
type change struct {
	hunk       int
	start, end int
	added      []string
}

// Apply returns content with the hunks applied, and the line of the result, from 1, at which
// each of them first changed something. A byte order mark and every kept line keep their bytes.
// New lines end as their neighbours do, and a last line that had no ending gets none.
func Apply(content string, hunks []Hunk) (result string, at []int, err error) {
	body, marked := strings.CutPrefix(content, bom)
	lines, endings := cutLines(body)
	f := newFinder(lines, hunks)
	hunks = slices.Clone(hunks)
	for i := range hunks {
		hunks[i] = f.withinFile(hunks[i])
	}
	starts, err := f.locate(hunks)
	if err != nil {
		return "", nil, err
	}
	changes, err := changesOf(hunks, starts)
	if err != nil {
		return "", nil, err
	}
	last := len(lines) - 1
	ended := last < 0 || endings[last] != ""
	if !ended {
		endings[last] = cmp.Or(endings[max(last-1, 0)], "\n")
	}
	for i, h := range hunks {
		if h.oldUnended != h.newUnended && starts[i]+len(h.old()) == len(lines) {
			ended = h.oldUnended
		}
	}

	var out strings.Builder
	if out.Grow(len(content)); marked {
		out.WriteString(bom)
	}
	var written, copied int
	var lastEnding string
	write := func(text, ending string) {
		out.WriteString(text)
		out.WriteString(ending)
		written, lastEnding = written+1, ending
	}
	copyUpTo := func(end int) {
		for ; copied < end; copied++ {
			write(lines[copied], endings[copied])
		}
	}
	for i, c := range changes {
		if copyUpTo(c.start); i == 0 || changes[i-1].hunk != c.hunk {
			at = append(at, written+1)
		}
		for j, text := range c.added {
			if last < 0 {
				write(text, "\n")
			} else {
				write(text, endings[max(min(c.start+j, c.end-1), 0)])
			}
		}
		copied = c.end
	}
	if copyUpTo(len(lines)); ended {
		return out.String(), at, nil
	}
	return strings.TrimSuffix(out.String(), lastEnding), at, nil
}

func cutLines(text string) (lines, endings []string) {
	n := strings.Count(text, "\n") + 1
	lines, endings = make([]string, 0, n), make([]string, 0, n)
	for whole := range strings.Lines(text) {
		line, ended := strings.CutSuffix(whole, "\n")
		if ended {
			line = strings.TrimSuffix(line, "\r")
		}
		lines, endings = append(lines, line), append(endings, whole[len(line):])
	}
	return lines, endings
}

// changesOf returns each run of removed and added lines, in the file's order.
func changesOf(hunks []Hunk, starts []int) (changes []change, _ error) {
	for i, h := range hunks {
		at, inRun := starts[i], false
		for _, line := range h.Lines {
			if line.Mark != Kept && !inRun {
				changes = append(changes, change{hunk: i, start: at, end: at})
			}
			if inRun = line.Mark != Kept; line.Mark != Added {
				at++
			}
			if !inRun {
				continue
			}
			c := &changes[len(changes)-1]
			if c.end = at; line.Mark == Added {
				c.added = append(c.added, line.Text)
			}
		}
	}
	slices.SortStableFunc(changes, func(a, b change) int { return cmp.Or(a.start-b.start, a.end-b.end) })
	for i := 1; i < len(changes); i++ {
		if a, b := changes[i-1], changes[i]; b.start < a.end || a.start == b.end {
			return nil, fmt.Errorf("hunks %d and %d both change line %d; make them one hunk", min(a.hunk, b.hunk)+1, max(a.hunk, b.hunk)+1, b.start+1)
		}
	}
	return changes, nil
}
