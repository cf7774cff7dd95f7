package patch

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// maxComparisons bounds the work on a file of lines that are all alike.
const maxComparisons = 1 << 28

var errTooMuchWork = errors.New("its hunks take too long to place; send fewer at once")

// A Mismatch says that the lines which a hunk keeps and removes are not in the file.
type Mismatch struct {
	// Hunk counts from 1.
	Hunk int
	// Old is those lines.
	Old string
}

func (m *Mismatch) Error() string {
	return fmt.Sprintf("the kept and removed lines of hunk %d are not in the file", m.Hunk)
}

// A finder looks for lines in a file.
type finder struct {
	lines []string
	// plain has the lines as plainly makes them, once that is needed.
	plain []string
	// where has the places of each line that a hunk names, by its text less the white space around it.
	where map[string][]int
	work  int
}

func newFinder(lines []string, hunks []Hunk) *finder {
	f := &finder{lines: lines, where: map[string][]int{}}
	for _, h := range hunks {
		for _, anchor := range h.Anchors {
			f.where[anchor] = nil
		}
		for _, line := range h.Lines {
			f.where[strings.TrimSpace(line.Text)] = nil
		}
	}
	for at, line := range lines {
		if places, named := f.where[strings.TrimSpace(line)]; named {
			f.where[strings.TrimSpace(line)] = append(places, at)
		}
	}
	return f
}

// plainly drops the differences that a model does not see, or does not copy: white space
// at the end, and the typographer's quotes, dashes and spaces. Indentation counts.
func plainly(line string) string {
	return strings.TrimRight(strings.Map(func(r rune) rune {
		switch {
		case r <= unicode.MaxASCII:
		case r >= '‘' && r <= '‛':
			return '\''
		case r >= '“' && r <= '‟':
			return '"'
		case r >= '‐' && r <= '―', r == '−':
			return '-'
		case unicode.IsSpace(r):
			return ' '
		case r == unicode.ReplacementChar: // Bytes that could not be shown match nothing that was typed.
			return 0
		}
		return r
	}, line), " \t\r")
}

// withinFile mends a hunk that takes the file's last line ending for the start of one more, empty line.
func (f *finder) withinFile(h Hunk) Hunk {
	old := h.old()
	n := len(old) - 1
	if n < 0 || old[n].Text != "" || n == 0 && len(f.lines) > 0 || h.oldUnended || h.newUnended ||
		!f.fits(old[:n], len(f.lines)-n, false) || !h.AtEnd && len(f.matches(old, false)) > 0 {
		return h
	}
	mended, last := h, len(h.Lines)-1
	for h.Lines[last].Mark == Added {
		last--
	}
	mended.Lines, mended.AtEnd = slices.Clone(h.Lines), true
	if old[n].Mark == Kept && last < len(h.Lines)-1 && n > 0 {
		mended.Lines[last].Mark = Added // It sets the new lines apart.
	} else {
		mended.Lines = slices.Delete(mended.Lines, last, last+1)
	}
	if !mended.changes() {
		return h
	}
	return mended
}

// locate returns the line at which each hunk starts. There must be just one way to place them.
func (f *finder) locate(hunks []Hunk) ([]int, error) {
	places, err := f.allPlaces(hunks, true)
	if err != nil {
		return nil, err
	}
	early, late, ordered := inOrder(hunks, places, len(f.lines))
	if !ordered {
		// An exact match that is out of order may be the twin of a near one that is meant.
		if places, err = f.allPlaces(hunks, false); err != nil {
			return nil, err
		}
	}
	for i, hunk := range hunks {
		if !ordered {
			early[i], late[i] = places[i][0], places[i][len(places[i])-1]
		}
		if early[i] != late[i] && hunk.changes() {
			return nil, fmt.Errorf(`hunk %d fits more than one place, at lines %s. Add kept lines, or name the enclosing function after "@@"`, i+1, lineNumbers(places[i]))
		}
	}
	return early, nil
}

// inOrder puts each hunk as early, and as late, as it can go if they come in the file's order. Where
// the two are the same, the order has settled where it belongs.
func inOrder(hunks []Hunk, places [][]int, lines int) (early, late []int, possible bool) {
	early, late = make([]int, len(hunks)), make([]int, len(hunks))
	from, limit := 0, lines+1
	for i, hunk := range hunks {
		at, _ := slices.BinarySearch(places[i], from)
		if at == len(places[i]) {
			return early, late, false
		}
		early[i], from = places[i][at], places[i][at]+hunk.reach()
	}
	for i, hunk := range slices.Backward(hunks) {
		at, _ := slices.BinarySearch(places[i], limit-hunk.reach()+1)
		late[i], limit = places[i][at-1], places[i][at-1]
	}
	return early, late, true
}

func (f *finder) allPlaces(hunks []Hunk, exactFirst bool) (all [][]int, _ error) {
	var pointed []int
	for i, hunk := range hunks {
		places, err := f.places(hunks, i, pointed, exactFirst)
		if err != nil {
			return nil, err
		}
		// A hunk that changes nothing is there to say where the next one lies, as a line after "@@" does.
		if all, pointed = append(all, places), nil; !hunk.changes() {
			last := hunk.lastWritten()
			for _, place := range places {
				pointed = append(pointed, place+last)
			}
		}
	}
	return all, nil
}

// reach is how many lines after a hunk's start the next one may start. Neighbours may share kept lines.
func (h Hunk) reach() int {
	reach, old := 1, 0
	for _, line := range h.Lines {
		if line.Mark != Added {
			old++
		}
		if line.Mark != Kept {
			reach = max(reach, old)
		}
	}
	return reach
}

func lineNumbers(places []int) string {
	const most = 10
	var numbers []string
	for _, place := range places[:min(len(places), most)] {
		numbers = append(numbers, strconv.Itoa(place+1))
	}
	if len(places) > most {
		numbers = append(numbers, "and more")
	}
	return strings.Join(numbers, ", ")
}

// places returns, in order, the lines at which hunk i may start. There is at least one.
func (f *finder) places(hunks []Hunk, i int, pointed []int, exactFirst bool) ([]int, error) {
	h := hunks[i]
	old := h.old()
	anchors, missing := f.anchors(h.Anchors)
	switch {
	case f.work > maxComparisons:
		return nil, errTooMuchWork
	case missing != "":
		return nil, fmt.Errorf(`the line %.120q, which hunk %d names after "@@", is not in the file. Copy such a line from the file, or leave "@@" bare`, missing, i+1)
	case len(old) > 0:
	case len(anchors) > 0 && !h.AtEnd:
		for j := range anchors {
			anchors[j]++
		}
		return anchors, nil
	case h.AtEnd, len(f.lines) == 0, i == len(hunks)-1 && pointed == nil && !h.numbered:
		return []int{len(f.lines)}, nil
	default:
		return nil, fmt.Errorf("hunk %d has no kept line to say where it goes; add the lines around it", i+1)
	}
	if len(anchors) == 0 {
		anchors = pointed
	}
	var elsewhere, beyond []int
	for _, exactly := range []bool{true, false} {
		if exactly && !exactFirst {
			continue
		}
		places := f.matches(old, exactly)
		if f.work > maxComparisons {
			return nil, errTooMuchWork
		}
		if last := len(f.lines) - len(old); h.AtEnd && f.fits(old, last, false) {
			places = []int{last}
		}
		if elsewhere = places; len(anchors) > 0 {
			// A near match in the anchor's block comes before an exact one beyond it.
			var after []int
			places, after = f.under(anchors, places, len(old))
			beyond = append(beyond, after...)
		}
		if len(places) > 0 {
			return places, nil
		}
	}
	if slices.Sort(beyond); len(beyond) > 0 {
		return slices.Compact(beyond), nil
	}
	if len(elsewhere) > 0 {
		return nil, fmt.Errorf(`hunk %d fits at line %s, but that is above the line which is named before it. Correct that line, or leave it out`, i+1, lineNumbers(elsewhere))
	}
	var text strings.Builder
	for _, line := range old {
		text.WriteString(line.Text + "\n")
	}
	return nil, &Mismatch{i + 1, text.String()}
}

func (f *finder) matches(old []Line, exactly bool) (places []int) {
	try := func(at int) {
		if f.work <= maxComparisons && f.fits(old, at, exactly) {
			places = append(places, at)
		}
	}
	if !exactly {
		for at := range f.lines {
			try(at)
		}
		return places
	}
	placesOf := func(i int) []int { return f.where[strings.TrimSpace(old[i].Text)] }
	rarest := 0
	for i := range old {
		if len(placesOf(i)) < len(placesOf(rarest)) {
			rarest = i
		}
	}
	for _, at := range placesOf(rarest) {
		try(at - rarest)
	}
	return places
}

func (f *finder) fits(old []Line, at int, exactly bool) bool {
	if at < 0 || at+len(old) > len(f.lines) {
		return false
	}
	for i, line := range old {
		if f.work++; f.lines[at+i] != line.Text && (exactly || !f.resembles(at+i, line)) {
			return false
		}
	}
	return true
}

func (f *finder) resembles(at int, line Line) bool {
	if f.plain == nil {
		f.plain = make([]string, len(f.lines))
		for i, text := range f.lines {
			f.plain[i] = plainly(text)
		}
	}
	f.work += len(line.Text)
	have, want := f.plain[at], plainly(line.Text)
	// A kept line that was written without its mark has lost a space of its indentation.
	return !strings.ContainsRune(want, 0) && (have == want || line.Mark == Kept && strings.TrimPrefix(have, " ") == want)
}

// anchors returns the lines that the last of the names may mean, or a name that is not found.
func (f *finder) anchors(names []string) (lines []int, missing string) {
	for i, name := range names {
		for _, find := range []func(string) []int{f.named, f.holding} {
			found := find(name)
			if i > 0 {
				var after []int
				if found, after = f.under(lines, found, 0); len(found) == 0 {
					found = after
				}
			}
			if missing = name; len(found) > 0 {
				lines, missing = found, ""
				break
			}
		}
		if missing != "" {
			return nil, missing
		}
	}
	return lines, ""
}

func (f *finder) named(name string) []int {
	f.work += len(f.where[name])
	return slices.Clone(f.where[name])
}

func (f *finder) holding(name string) (lines []int) {
	for at := 0; at < len(f.lines) && f.work <= maxComparisons; at++ {
		if f.work += 4; holdsWords(f.lines[at], name) {
			lines = append(lines, at)
		}
	}
	return lines
}

// holdsWords lets "def get" mean "def get(self):", and not "def get_all(self):".
func holdsWords(line, name string) bool {
	inWord := func(c byte) bool {
		return c == '_' || c > unicode.MaxASCII || unicode.IsLetter(rune(c)) || unicode.IsDigit(rune(c))
	}
	before, after, found := strings.Cut(line, name)
	return found && (before == "" || !inWord(before[len(before)-1]) || !inWord(name[0])) && (after == "" || !inWord(after[0]) || !inWord(name[len(name)-1]))
}

// under picks from places, each of so many lines, those that anchors may mean: the ones that
// hold an anchor or lie in the block that it opens, and the first after each anchor.
func (f *finder) under(anchors, places []int, length int) (within, after []int) {
	for _, anchor := range anchors {
		first, _ := slices.BinarySearch(places, anchor-length+1)
		if first == len(places) || f.work > maxComparisons {
			break
		}
		end := anchor + 1
		if places[first] > anchor {
			end = f.blockEnd(anchor)
		}
		last, _ := slices.BinarySearch(places, end)
		f.work += last - first
		within, after = append(within, places[first:last]...), append(after, places[first])
	}
	slices.Sort(within)
	return slices.Compact(within), slices.Compact(after)
}

// blockEnd returns the first line after start that is not indented further.
func (f *finder) blockEnd(start int) int {
	indentation := func(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }
	for at := start + 1; at < len(f.lines); at++ {
		f.work++
		// A signature may go on to a line such as ") -> int:", and a brace may stand alone.
		if text := strings.TrimSpace(f.lines[at]); text != "" && text[0] != ')' && text[0] != '{' && indentation(f.lines[at]) <= indentation(f.lines[start]) {
			return at
		}
	}
	return len(f.lines)
}
