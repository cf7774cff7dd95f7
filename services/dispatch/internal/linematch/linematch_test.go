package linematch

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

type failer interface{ Fatalf(string, ...any) }

func compare(t failer, expr string, texts ...string) {
	re, wantErr := regexp.Compile(expr)
	pattern, err := Compile(expr)
	if (err == nil) != (wantErr == nil) {
		t.Fatalf("%q: error %v, but regexp has %v", expr, err, wantErr)
	}
	if err != nil {
		return
	}
	matcher := pattern.Matcher()
	for _, text := range texts {
		var want []int
		offset := 0
		for line := range strings.Lines(text) {
			bare, ended := strings.CutSuffix(line, "\n")
			if ended {
				bare = strings.TrimSuffix(bare, "\r")
			}
			if re.MatchString(bare) {
				want = append(want, offset)
			}
			offset += len(line)
		}
		if got := slices.Collect(matcher.Lines([]byte(text))); !slices.Equal(got, want) {
			t.Fatalf("%q in %q: lines at %v, want %v", expr, text, got, want)
		}
	}
}

func joined(parts ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(parts), 0, 12), func(parts []string) string { return strings.Join(parts, "") })
}

func TestMatchesAgreeWithPackageRegexp(t *testing.T) {
	t.Parallel()
	atoms := joined("a", "b", "abc", "aXb", "(?i:abk)", "(?i:abc)", "k", "é", "\uFFFD", ".", "*", "+", "?", "{2}", "|", "|", "^", "$", `\b`, `\B`, `\w`, `\s`, `\r`, `\n`, `\z`,
		"[^a]", "[AK]", "(abc|bca)", "(abc)?", "(a|)", "(?i)", "(?s)", "(?m)")
	text := joined("a", "b", "A", "abc", "bca", "aXb", "ABC", "aB", " ", "K", "\u212a", "é", "É", "\xff", "\r", "\n", "\n", "\r\n")
	rapid.Check(t, func(t *rapid.T) {
		texts := rapid.SliceOfN(text, 20, 20).Draw(t, "texts")
		for _, expr := range rapid.SliceOfN(atoms, 20, 20).Draw(t, "expressions") {
			compare(t, expr, texts...)
		}
	})
}

func TestAPatternWithTooManyStatesStillMatchesRightly(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	var text strings.Builder
	for range 20_000 {
		text.WriteByte("aaaaaaaaaaaaaaabbbbbbbbbbbbbbb\n"[random.IntN(31)])
	}
	compare(t, "a[ab]{13}$", text.String())
}

func FuzzMatches(f *testing.F) {
	f.Add(`(?i)\bab[^c]*$|é{2}`, "x AB \r\néé\n\xff")
	f.Fuzz(func(t *testing.T, expr, text string) { compare(t, expr, text) })
}
