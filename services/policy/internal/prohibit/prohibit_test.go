package prohibit

import (
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"pgregory.net/rapid"

	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/shell"
)

func joined(separator string, most int, parts ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(parts), 1, most), func(drawn []string) string { return strings.Join(drawn, separator) })
}

func TestThePathIndexMissesNothingThatAScanFinds(t *testing.T) {
	t.Parallel()
	patterns := rapid.SliceOfN(joined("/", 3, "**", "*", "a", "b", ".env", "*.env", "*.tar.gz", "x.*", "{a,b/a}", "[ab]", "?", "..", "/ws"), 1, 4)
	targets := rapid.SliceOfN(joined("/", 3, "a", "b", ".env", "x.env", "x.tar.gz", ".."), 20, 20)
	rapid.Check(t, func(t *rapid.T) {
		rules := Compile(config.Prohibit{Paths: patterns.Draw(t, "patterns")})
		for _, target := range targets.Draw(t, "targets") {
			target = path.Join("/ws", target)
			from := Origin{Workspace: "/ws"}
			want := slices.ContainsFunc(rules.Patterns(from), func(pattern string) bool {
				for at, below := target, ""; at != below; at, below = path.Dir(at), at {
					if doublestar.MatchUnvalidated(pattern, at) {
						return true
					}
				}
				return false
			})
			if _, got := rules.Path(from, target); got != want {
				t.Fatalf("%s: the index says %v", target, got)
			}
		}
	})
}

func TestTheCommandIndexMissesNothingThatAScanFinds(t *testing.T) {
	t.Parallel()
	rules := rapid.SliceOfN(joined(" ", 2, "a", "b", "c", "-f", "--all"), 1, 8)
	rapid.Check(t, func(t *rapid.T) {
		line := shell.Parse("tool " + joined(" ", 3, "a", "b", "-f", "--all", "-n", "$x", `"a$x"`).Draw(t, "arguments"))
		var list config.Prohibit
		want := shell.No
		for _, rule := range rules.Draw(t, "rules") {
			list.Commands = append(list.Commands, "tool "+rule)
			want = max(want, line.Programs[0].Matches(strings.Fields("tool "+rule)...))
		}
		if _, got := Compile(list).Command(line); got != want {
			t.Fatalf("the index says %v, and a scan %v", got, want)
		}
	})
}
