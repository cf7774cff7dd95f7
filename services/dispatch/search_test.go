package dispatch_test

import (
	"fmt"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

func TestGrepTakesItsOptions(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.write("a.go", "1\nf(x)\n3\n4\n5\n6\nF(y)\nf(z)\n", "src/b.ts", "f(x)", "out/c.go", "f(x)", ".gitignore", "out\n", "blob", "f(x)\x00", "new\nline", "f(x)")
	d.shows("grep", fields{"pattern": "f(x)", "literal": true}, "a.go:2:f(x)\n\"new\\nline\":1:f(x)\nsrc/b.ts:1:f(x)")
	d.shows("grep", fields{"pattern": `f\(`, "glob": "*.go", "ignore_case": true, "context": 1}, "a.go-1-1\na.go:2:f(x)\na.go-3-3\n--\na.go-6-6\na.go:7:F(y)\na.go:8:f(z)")
	d.shows("grep", fields{"pattern": "f", "glob": "src/**", "files_only": true}, "src/b.ts")
	d.shows("grep", fields{"pattern": "f", "path": "out"}, "out/c.go:1:f(x)")
	d.shows("grep", fields{"pattern": "f", "path": "a.go", "limit": 2}, "a.go:2:f(x)\na.go:8:f(z)")
	d.shows("grep", fields{"pattern": "f", "limit": 2}, "a.go:2:f(x)\na.go:8:f(z)\n[These are the first 2 matching lines. Narrow the search, or set files_only.]")
	d.refused("grep", fields{"pattern": "f("}, "set literal")
	d.refused("grep", fields{"pattern": strings.Repeat("a{1000}", 6)}, "too large")
	d.shows("grep", fields{"pattern": "f", "glob": "^"}, `[Nothing was searched: no file fits the glob "^", or git ignores those that do. For all files, use the glob "*".]`)
	d.shows("grep", fields{"pattern": "f", "glob": "."}, d.ok("grep", fields{"pattern": "f"}))
	d.shows("grep", fields{"pattern": "absent", "glob": "*"}, "[No matches. Files that git ignores were not searched.]")
	d.refused("grep", fields{"pattern": "f", "glob": "[a"}, "malformed")
	d.refused("grep", fields{"pattern": "f", "path": "none"}, "does not exist")

	d.shows("find_files", fields{"pattern": "*.{go,ts}"}, "a.go\nsrc/b.ts")
	d.shows("find_files", fields{"pattern": "**/*.go"}, "a.go")
	d.shows("find_files", fields{"pattern": "./*.ts", "path": "src"}, "src/b.ts")
}

func TestGrepFindsMatchesAcrossChunksAndInHugeLines(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	const before = 64<<10/2 - 1 // The match straddles the end of the first chunk.
	d.write("a", strings.Repeat("x\n", before)+"needle\n"+strings.Repeat("y", 9<<20)+"\nneedle", "b", strings.Repeat("x", 300_000)+"needle"+strings.Repeat("z", 999))
	d.shows("grep", fields{"pattern": "needle"}, fmt.Sprintf("a:%d:needle\na:%d:needle\nb:1:…%sneedle%s…", before+1, before+3, strings.Repeat("x", 100), strings.Repeat("z", 291)))
}

func TestALimitedSearchAlwaysGivesTheFirstByPath(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	for i := range 400 {
		d.write(fmt.Sprintf("%c/%03d", 'a'+i%20, i), "x")
	}
	d.write("a.txt", "x") // By path it comes before a/, though by name it comes after.
	for range 10 {
		d.shows("find_files", fields{"pattern": "*", "limit": 3}, "a.txt\na/000\na/020\n[These are the first 3 files. Narrow the search to see the others.]")
		d.shows("grep", fields{"pattern": "x", "limit": 2}, "a.txt:1:x\na/000:1:x\n[These are the first 2 matching lines. Narrow the search, or set files_only.]")
	}
}

func TestASearchStaysWithinThePosturesReadPaths(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "[modes.narrow]\npreset = 'p'\n[permission_presets.p]\nfs_read = ['src/']")
	d.write("src/a", "key", "b", "key")
	d.link("src/up", "..")
	d.turn(&reinsv1.Controls{Posture: "narrow"})
	d.shows("grep", fields{"pattern": "key", "path": "src"}, "src/a:1:key")
	d.refused("grep", fields{"pattern": "key"}, "posture")
	d.refused("find_files", fields{"pattern": "*", "path": "src/up"}, "posture")
}
