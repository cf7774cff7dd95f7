package tree_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/tree"
)

func write(t testing.TB, root, name, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(root, name), []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}

func walk(t *testing.T, workspace, from string) (paths []string) {
	t.Helper()
	var mu sync.Mutex
	err := tree.Walk{
		Root: filepath.Join(workspace, from), Workspace: workspace,
		Skip: func(tree.Entry) bool { return false },
		Visit: func(e tree.Entry) {
			mu.Lock()
			defer mu.Unlock()
			paths = append(paths, e.Path[len(workspace)+1:])
		},
	}.Run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	slices.Sort(paths)
	return paths
}

func git(t testing.TB, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Env = dir, []string{"GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}

func sampleRepository(t testing.TB) (root string) {
	root = nofollow.Resolve(t.TempDir())
	git(t, root, "init", "-q")
	for _, dir := range []string{"", "a/", "a/b/", "b/", "a/a/b/"} {
		for _, name := range []string{"x.o", "x.c", "ab", "{x,y}", "x ", "#x", "!x", "x1", "é", `x\`, "x-", "]"} {
			write(t, root, dir+name, "")
		}
	}
	return root
}

// againstGit returns how the walk differs from git's list of untracked files.
func againstGit(t *testing.T, root string) string {
	want := strings.FieldsFunc(git(t, root, "ls-files", "-z", "--others", "--exclude-standard"), func(r rune) bool { return r == 0 })
	return cmp.Diff(want, walk(t, root, "."), cmpopts.EquateEmpty())
}

func TestTheWalkLeavesOutWhatGitIgnores(t *testing.T) {
	t.Parallel()
	root := sampleRepository(t)
	names := rapid.SampledFrom([]string{"a", "b", "*", "**", "*.o", "x.*", "x?c", "a*b", "[a-b]", "x.[!o]", "{x,y}", `x\ `, "x.c ", `\#x`, "#x", `\!x`, "x[[:digit:]]", "x["})
	line := rapid.Custom(func(t *rapid.T) string {
		either := func(label string, options ...string) string { return rapid.SampledFrom(options).Draw(t, label) }
		return either("negation", "", "", "!") + either("anchor", "", "", "/") + strings.Join(rapid.SliceOfN(names, 1, 3).Draw(t, "names"), "/") +
			either("folder", "", "", "/") + either("ending", "\n", "\r\n")
	})
	rapid.Check(t, func(rt *rapid.T) {
		for _, file := range []string{".gitignore", "a/.gitignore", ".git/info/exclude"} {
			write(t, root, file, strings.Join(rapid.SliceOfN(line, 0, 4).Draw(rt, file), ""))
		}
		if diff := againstGit(t, root); diff != "" {
			rt.Fatalf("-git +walk:\n%s", diff)
		}
	})
}

func TestRulesFromAboveApplyUnlessTheyIgnoreTheRoot(t *testing.T) {
	t.Parallel()
	root := nofollow.Resolve(t.TempDir())
	write(t, root, ".gitignore", "\uFEFF*.o\nvendor\n")
	for _, name := range []string{"src/a.c", "src/a.o", "vendor/b.o", "inner/.git/HEAD", "inner/c.o"} {
		write(t, root, name, "")
	}
	for from, want := range map[string][]string{
		".":      {".gitignore", "inner/c.o", "src/a.c"},
		"src":    {"src/a.c"},
		"vendor": {"vendor/b.o"},
	} {
		if got := walk(t, root, from); !slices.Equal(got, want) {
			t.Errorf("from %s: %q, want %q", from, got, want)
		}
	}
}

func TestEveryFileIsVisitedOnceAndNoLinkIsFollowed(t *testing.T) {
	t.Parallel()
	root := nofollow.Resolve(t.TempDir())
	want := []string{"loop"}
	for i := range 900 {
		want = append(want, fmt.Sprintf("%d/%d", max(i-600, 0)%20, i))
		write(t, root, want[i+1], "")
	}
	if err := os.Symlink(".", filepath.Join(root, "loop")); err != nil {
		t.Fatal(err)
	}
	slices.Sort(want)
	if diff := cmp.Diff(want, walk(t, root, ".")); diff != "" {
		t.Error(diff)
	}
}
