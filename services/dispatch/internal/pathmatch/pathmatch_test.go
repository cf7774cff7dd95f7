package pathmatch

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestTheBestMatchesComeFirstInWhateverOrderTheyAreFound(t *testing.T) {
	paths := []string{".gitignore", "README.md", "main.go", "cmd/main.go", "cmd/domain.go", "main/x.go", "docs/Résumé one.md", "src/remains/a.txt", "my_animation.go", "z/x/v1_4_9.c", "z/x/v49.c"}
	random := rand.New(rand.NewPCG(1, 2))
	for query, want := range map[string]string{
		"":         "README.md|main.go|my_animation.go|cmd/domain.go",
		"main.go":  "main.go|cmd/main.go|cmd/domain.go|my_animation.go",
		"MAIN":     "main.go|cmd/main.go|main/x.go|cmd/domain.go",
		"cmd/":     "cmd/domain.go|cmd/main.go",
		"rÉsumé o": "docs/Résumé one.md",
		"srat":     "src/remains/a.txt",
		"v49c":     "z/x/v49.c|z/x/v1_4_9.c",
		"zz":       "",
	} {
		for range 20 {
			random.Shuffle(len(paths), func(i, j int) { paths[i], paths[j] = paths[j], paths[i] })
			best := NewBest(query, 4)
			fitting := slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !best.Fits(path) })
			for _, path := range fitting {
				best.Add(path)
			}
			if got, matches := best.Paths(); strings.Join(got, "|") != want || matches != len(fitting) {
				t.Fatalf("%q finds %q of %d, want %q of %d", query, got, matches, want, len(fitting))
			}
		}
	}
}
