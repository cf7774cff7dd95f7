package files

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/reins/reins/services/internal/clip"
)

// A document is a file's content, and the same with LF for every CRLF. Text is
// found in the second and replaced in the first.
type document struct {
	raw, text string
	crs       []int // offsets in text of the LFs that follow a CR in raw
}

func newDocument(raw string) document {
	d := document{raw: raw, text: withLF(raw)}
	for at := 0; len(d.crs) < len(raw)-len(d.text); at++ {
		at += strings.Index(raw[at:], "\r\n")
		d.crs = append(d.crs, at-len(d.crs))
	}
	return d
}

func withLF(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

// rawOffset never falls between a CR and its LF.
func (d document) rawOffset(offset int) int {
	before, _ := slices.BinarySearch(d.crs, offset)
	return offset + before
}

// ending returns the line ending at or after offset, else the file's last one,
// and the offset that follows it.
func (d document) ending(offset int) (ending string, next int) {
	at := strings.IndexByte(d.text[offset:], '\n')
	if at < 0 {
		at, next = strings.LastIndexByte(d.text, '\n'), len(d.text)
	} else {
		at += offset
		next = at + 1
	}
	if _, crlf := slices.BinarySearch(d.crs, at); crlf {
		return "\r\n", next
	}
	return "\n", next
}

// replace returns content with old replaced, and how often. Lines that old and
// replacement share keep their bytes; other lines end as those in their place did.
func replace(content, old, replacement string, all bool) (string, int, error) {
	old, replacement = withLF(old), withLF(replacement)
	d, lent := newDocument(content), false
	// The model can't see that the last line has no ending, so it is lent one.
	if last, ok := strings.CutSuffix(old, "\n"); ok && last != "" && !strings.HasSuffix(d.text, "\n") && strings.HasSuffix(d.text, last) {
		ending, _ := d.ending(len(d.text))
		d, lent = newDocument(content+ending), true
	}
	places := occurrences(d.text, old, all)
	switch {
	case len(places) == 0:
		return "", 0, fmt.Errorf("old_text is not in the file. %s", nearest(d.text, old))
	case mayGarble(d.text, places):
		return "", 0, errors.New("it is not UTF-8, and old_text may match half of a character there. Start old_text at a space or at the start of a line, or convert the file with iconv first")
	case len(places) > 1 && !all:
		return "", 0, fmt.Errorf("old_text occurs more than once, at lines %s. Include neighbouring lines to pick one, or set replace_all", lineNumbers(d.text, places))
	case len(content)+len(places)*(len(replacement)-len(old)) > maxEditBytes:
		return "", 0, fmt.Errorf("the file would grow past %d MiB", maxEditBytes>>20)
	}

	var out strings.Builder
	edits, copied := udiff.Lines(old, replacement), 0
	for _, place := range places {
		for _, edit := range edits {
			out.WriteString(d.raw[copied:d.rawOffset(place+edit.Start)])
			d.write(&out, edit.New, place+edit.Start, place+edit.End)
			copied = d.rawOffset(place + edit.End)
		}
	}
	out.WriteString(d.raw[copied:])
	if result, ok := strings.CutSuffix(out.String(), "\n"); lent && ok {
		return strings.TrimSuffix(result, "\r"), len(places), nil
	}
	return out.String(), len(places), nil
}

// write writes text in place of what lies from start to end, taking over its
// line endings one by one.
func (d document) write(out *strings.Builder, text string, start, end int) {
	if len(d.crs) == 0 {
		out.WriteString(text)
		return
	}
	var ending string
	for line := range strings.Lines(text) {
		line, ended := strings.CutSuffix(line, "\n")
		if out.WriteString(line); !ended {
			return
		}
		if ending == "" || start < end {
			ending, start = d.ending(start)
		}
		out.WriteString(ending)
	}
}

// mayGarble reports whether text is in an encoding in which a match at one of the places may be a false one.
func mayGarble(text string, places []int) bool {
	isUTF8, hasShifts := utf8.ValidString(text), strings.Contains(text, "\x1b$B")
	return slices.ContainsFunc(places, func(at int) bool { return !isUTF8 && splitsCharacter(text, at) || hasShifts && isShifted(text, at) })
}

const maxPlacesShown = 10

// occurrences returns where old is. Unless all are wanted, overlapping ones count
// too, since they make the choice just as unclear.
func occurrences(text, old string, all bool) (places []int) {
	step := 1
	if all {
		step = len(old)
	}
	for from := 0; all || len(places) <= maxPlacesShown; from += step {
		at := strings.Index(text[from:], old)
		if at < 0 {
			break
		}
		from += at
		places = append(places, from)
	}
	return places
}

func lineNumbers(text string, places []int) string {
	var numbers []string
	for _, place := range places[:min(len(places), maxPlacesShown)] {
		numbers = append(numbers, strconv.Itoa(1+strings.Count(text[:place], "\n")))
	}
	if len(places) > maxPlacesShown {
		numbers = append(numbers, "and more")
	}
	return strings.Join(numbers, ", ")
}

const (
	maxLinesCompared = 40
	maxCandidates    = 1 << 16
	maxExcerptLine   = 300
)

// nearest shows the place where most of old is, white space aside: the model has
// usually got one line, or the indentation, wrong.
func nearest(text, old string) string {
	oldLines := strings.Split(strings.TrimSuffix(old, "\n"), "\n")
	oldLines = oldLines[:min(len(oldLines), maxLinesCompared)]
	positions := map[string][]int{}
	for i, line := range oldLines {
		positions[appearance(line)] = append(positions[appearance(line)], i)
	}
	// Each line that old also has votes, with its length, for where old would start.
	text = strings.TrimPrefix(text, bom)
	votes, best, number := map[int]int{}, -1, 0
	for line := range strings.Lines(text) {
		line = appearance(line)
		for _, i := range positions[line] {
			start := max(number-i, 0)
			if votes[start] += len(line); votes[start] > votes[best] {
				best = start
			}
		}
		if number++; len(votes) > maxCandidates {
			break
		}
	}
	if best < 0 {
		return cmp.Or(nearLine(text, oldLines[0]), "Read the file, and copy the text exactly, without the line numbers.")
	}
	hint := "This is the closest text; compare the white space too:"
	for i, line := range strings.SplitN(text, "\n", best+len(oldLines)+1) {
		if i >= best && i < best+len(oldLines) {
			hint += fmt.Sprintf("\n%d\t%s", i+1, clip.Head(line, maxExcerptLine))
			if typed := oldLines[i-best]; !isASCII(line+typed) && appearance(line) == appearance(typed) && strings.TrimSpace(line) != strings.TrimSpace(typed) {
				hint += "\n\twith escapes: " + escaped(clip.Head(line, maxExcerptLine))
			}
		}
	}
	return hint
}
