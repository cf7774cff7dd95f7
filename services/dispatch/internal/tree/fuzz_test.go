package tree_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/tree"
)

var starsAfterText = regexp.MustCompile(`[^/*!\n]\*\*`)

func FuzzIgnoreRules(f *testing.F) {
	for _, rules := range []string{
		"*.o\n!a/x.o\n", "/a/**/b/\r\nx[[:digit:]]", "**/x.[!o]\n\\#x\nx\\ ", "a/*\n!a/b\n{x,y}",
		"a/**b/x.o", "x[[:space:]]", "[]x]*", "x[1-]", "??", "a[!x]b/x.o", `x\\ `, "a\\/x.o", "a//", "x1\r\r\n", "x[z-a1]", "***/b",
	} {
		f.Add(rules)
	}
	root := sampleRepository(f)
	f.Fuzz(func(t *testing.T, rules string) {
		if starsAfterText.MatchString(rules) {
			t.Skip("versions of git disagree on this")
		}
		write(t, root, ".gitignore", rules)
		if diff := againstGit(t, root); diff != "" {
			t.Errorf("-git +walk:\n%s", diff)
		}
	})
}

func FuzzIndex(f *testing.F) {
	root := sampleRepository(f)
	git(f, root, "add", ".")
	for _, change := range [][]string{{"--index-version=2"}, {"--skip-worktree", "ab"}, {"--index-version=4"}} {
		git(f, root, append([]string{"update-index"}, change...)...)
		index, err := os.ReadFile(filepath.Join(root, ".git/index"))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(index)
	}
	dir := nofollow.Resolve(f.TempDir())
	f.Fuzz(func(t *testing.T, index []byte) {
		write(t, dir, "index", string(index))
		entries, names := tree.Entries(dir), tree.Tracked(dir)
		if len(entries) > 0 && (tree.Staged(index) == 0 || names[0] != entries[0].Path) {
			t.Errorf("the readers disagree: %v, %q", entries, names)
		}
	})
}
