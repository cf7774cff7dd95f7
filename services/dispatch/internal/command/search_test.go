package command

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

func outputOf(t *testing.T, window int, text string) *output {
	t.Helper()
	o := newOutput(window, func() (string, int64) { return t.TempDir(), maxSaved })
	_, _ = o.Write([]byte(text))
	t.Cleanup(o.shelve)
	return o
}

func TestASearchShowsEachMatchOnceAtItsRealOffset(t *testing.T) {
	t.Parallel()
	heading := regexp.MustCompile(`^\[offset=(\d+)\]$`)
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var text strings.Builder
		for i := range 1 + random.IntN(120) {
			fmt.Fprintf(&text, "%s %d é\n", []string{"FAIL", "ok"}[min(random.IntN(15), 1)], i)
		}
		whole := text.String()[:text.Len()-random.IntN(2)]
		m, _ := matcher("grep", "^FAIL")
		o := outputOf(t, 64, whole)
		found, _ := o.find(t.Context(), m, 0, maxMatches)
		got := o.withNeighbours(found, 1<<20)
		if strings.Count(got, "FAIL") != strings.Count(whole, "FAIL") {
			t.Fatalf("seed %d: in\n%s\nit found\n%s", seed, whole, got)
		}
		rest := ""
		for line := range strings.Lines(got) {
			var follows bool
			if found := heading.FindStringSubmatch(strings.TrimSpace(line)); found != nil {
				offset, _ := strconv.Atoi(found[1])
				rest = whole[offset:] + "\n"
			} else if rest, follows = strings.CutPrefix(rest, line); !follows {
				t.Fatalf("seed %d: %q is out of place in\n%s", seed, line, got)
			}
		}
	}
}

func TestASearchFindsALineThatStraddlesTwoPiecesAndGoesOnFromAnOffset(t *testing.T) {
	t.Parallel()
	m, _ := matcher("grep", "^needle$")
	before := strings.Repeat("x", searchBytes-4) + "\n"
	o := outputOf(t, 1<<10, before+"needle\r\n"+strings.Repeat("needle\n", 2*maxMatches))
	got := o.search(t.Context(), m, 0, 1<<20)
	next := len(before) + len("needle\r\n") + (maxMatches-1)*len("needle\n")
	if !strings.HasPrefix(got, fmt.Sprintf("[offset=%d] needle\n", len(before))) || !strings.HasSuffix(got, fmt.Sprintf("offset=%d]", next)) {
		t.Errorf("got %.100q … %q", got, got[len(got)-100:])
	}
	if got := o.search(t.Context(), m, int64(next), 100); !strings.HasPrefix(got, fmt.Sprintf("[offset=%d] needle\n", next)) || len(got) > 200 {
		t.Errorf("from the offset, with little room: %q", got)
	}
}

func TestLivePiecesAreValidTextAndAddUpToTheOutput(t *testing.T) {
	t.Parallel()
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 1))
		want := strings.Repeat("aé表😀\n", 1+random.IntN(40))
		c, got, offset := &liveCommand{output: outputOf(t, 16, "")}, "", int64(0)
		for rest, last := want, false; !last; {
			n := min(random.IntN(7), len(rest))
			_, _ = c.output.Write([]byte(rest[:n]))
			if rest = rest[n:]; random.IntN(10) > 0 && rest != "" {
				continue
			}
			piece := c.piece(offset, c.output.size(), rest == "")
			if !utf8.ValidString(piece.Text) || int64(piece.Offset) != offset {
				t.Fatalf("seed %d: at %d came %v", seed, offset, piece)
			}
			got, offset, last = got+piece.Text, int64(piece.NextOffset), piece.Last
		}
		if got != want {
			t.Fatalf("seed %d: got %q", seed, got)
		}
	}
}
