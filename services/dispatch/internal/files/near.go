package files

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/internal/pathname"
)

var plainMarks = strings.NewReplacer("‘", "'", "’", "'", "“", `"`, "”", `"`, "‐", "-", "–", "-", "—", "-", "−", "-")

// appearance reduces text to what a reader sees: accents in one form, one kind of space,
// quote and dash, and nothing that has no shape.
func appearance(text string) string {
	if !isASCII(text) {
		text = plainMarks.Replace(strings.Map(func(r rune) rune {
			if unicode.In(r, unicode.Cf, unicode.Variation_Selector) {
				return -1
			}
			return r
		}, norm.NFKC.String(text)))
	}
	return strings.Join(strings.Fields(text), " ")
}

// nearPath returns an error that names a file whose path looks like the target's, or nil if there is none.
func (t target) nearPath() error {
	if !pathname.Within(t.Real, t.workspace()) {
		return nil // Policy has judged the path, and not the folders around it.
	}
	found := t.workspace()
	for name := range strings.SplitSeq(pathname.Relative(found, t.Real), "/") {
		if found = t.nearEntry(found, name); found == "" {
			return nil
		}
	}
	if found == t.Real {
		return nil
	}
	return fmt.Errorf("%s does not exist, but %s does, which differs only in letter case or in characters that look alike. Use that name, with its escapes",
		t.Shown, strconv.QuoteToASCII(pathname.Relative(t.workspace(), found)))
}

func (t target) nearEntry(folder, name string) (path string) {
	dir, err := nofollow.OpenDir(folder)
	if err != nil {
		return ""
	}
	defer dir.Close()
	if _, err := dir.Stat(name); err == nil {
		return filepath.Join(folder, name)
	}
	file, err := dir.Folder(".")
	if err != nil {
		return ""
	}
	defer file.Close()
	const most = 100_000
	names, _ := file.Readdirnames(most)
	name = appearance(name)
	for _, other := range names {
		if path := filepath.Join(folder, other); strings.EqualFold(appearance(other), name) && !t.view.Hides(path) {
			return path
		}
	}
	return ""
}

// nearLine shows a line that has a piece of text but for characters that look alike, or is empty.
func nearLine(text, piece string) string {
	number := 0
	piece = appearance(piece)
	for line := range strings.Lines(text) {
		if number++; piece != "" && strings.Contains(appearance(line), piece) {
			return fmt.Sprintf("Line %d differs only in white space or in characters that look alike; with escapes, it is:\n%.*s", number, 4*maxExcerptLine, escaped(line))
		}
	}
	return ""
}

func escaped(line string) string { return strconv.QuoteToASCII(strings.TrimSuffix(line, "\n")) }
