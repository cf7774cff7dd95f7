package pathrule

import (
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
)

func TestAPatternsShortcutsChangeNoAnswer(t *testing.T) {
	t.Parallel()
	paths := joined([]string{"a", "b", "ab", "*"}, 4)
	for _, text := range joined([]string{"a", "b", "*", "**", "a*", "*b", "?b", "*a*", "[ab]", "{a,b/a}", `\*`}, 3) {
		p := Compile(text)
		for _, path := range paths {
			if want := doublestar.MatchUnvalidated(text, path); p.Matches(path) != want {
				t.Fatalf("%+v on %s: want %v", p, path, want)
			}
		}
	}
}

// joined returns every absolute path of up to depth of the names.
func joined(names []string, depth int) []string {
	paths := []string{""}
	for i := 0; strings.Count(paths[i], "/") < depth; i++ {
		for _, name := range names {
			paths = append(paths, paths[i]+"/"+name)
		}
	}
	return paths[1:]
}
