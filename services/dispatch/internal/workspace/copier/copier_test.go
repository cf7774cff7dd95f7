package copier

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/reins/reins/internal/gittest"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/workspace/budget"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func folders(t *testing.T) (from, to string) {
	top := nofollow.Resolve(t.TempDir())
	t.Cleanup(func() { nofollow.Unlock(top) })
	must(t, os.Mkdir(filepath.Join(top, "app"), 0o750))
	return filepath.Join(top, "app"), filepath.Join(top, "copy")
}

func plenty() *budget.Budget {
	return budget.New("it", config.Workspaces{MaxBytes: 1 << 30, MaxFiles: 1 << 20})
}

// describe returns the mode, time and content of each path.
func describe(t *testing.T, dir string) map[string]string {
	all := map[string]string{}
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		content, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			data, _ := os.ReadFile(path)
			content = string(data)
		}
		all[path[len(dir):]] = fmt.Sprint(info.Mode(), info.ModTime().UnixNano(), content)
		return err
	}))
	return all
}

func TestACopyHasTheSameFilesAndSharesNone(t *testing.T) {
	t.Parallel()
	from, to := folders(t)
	files := map[string]string{"run": "#!/bin/sh", "empty": "", "large": strings.Repeat("0123456789", 100_000), "locked/a": "x", "odd\n\xff": "x", "skipped/a": "x"}
	for i := range 300 {
		files[fmt.Sprintf("deps/%d/%d/f", i%7, i)] = fmt.Sprint(i)
	}
	gittest.Write(t, from, files)
	gittest.Write(t, filepath.Dir(from), map[string]string{"outside/secret": "x"})
	must(t, os.Symlink("../outside", from+"/out"))
	must(t, os.Symlink("nowhere", from+"/dangling"))
	must(t, os.Link(from+"/run", from+"/locked/run"))
	must(t, os.Mkdir(from+"/hollow", 0o700))
	must(t, syscall.Mkfifo(from+"/pipe", 0o600))
	must(t, os.Chtimes(from+"/run", time.Time{}, time.Unix(1e9, 123)))
	must(t, os.Chmod(from+"/locked/a", 0o400))
	must(t, os.Chmod(from+"/locked", 0o500))
	want := describe(t, from)
	maps.DeleteFunc(want, func(name, _ string) bool { return name == "/pipe" || strings.HasPrefix(name, "/skipped") })

	must(t, Copy{From: from, To: to, Budget: plenty(), Skip: func(name string) bool { return name == "skipped" }}.Run(t.Context()))
	if diff := cmp.Diff(want, describe(t, to)); diff != "" {
		t.Error(diff)
	}
	must(t, os.WriteFile(to+"/run", []byte("changed"), 0))
	if source, twin := describe(t, from)["/run"], describe(t, to)["/locked/run"]; source != want["/run"] || !strings.HasSuffix(twin, "changed") {
		t.Errorf("after a write in the copy, the source has %q and the file's other name %q", source, twin)
	}
}

func TestACopyStopsAtTheLimits(t *testing.T) {
	t.Parallel()
	for limits, fits := range map[config.Workspaces]bool{{MaxBytes: 6, MaxFiles: 3}: true, {MaxBytes: 5, MaxFiles: 3}: false, {MaxBytes: 6, MaxFiles: 2}: false} {
		from, to := folders(t)
		gittest.Write(t, from, map[string]string{"a": "123", "b/c": "456"})
		if err := (Copy{From: from, To: to, Budget: budget.New("it", limits)}).Run(t.Context()); fits != (err == nil) || !fits && fault.ReasonOf(err) != fault.LimitExceeded {
			t.Errorf("%+v: %v", limits, err)
		}
	}
}

func moved(t *testing.T, from, to string, tracked ...string) {
	must(t, Copy{From: from, To: to, Budget: plenty()}.Run(t.Context()))
	must(t, Move{Dir: to, From: from, To: to, Tracked: func() []string { return tracked }}.Run(t.Context()))
}

func TestWhatToolsWroteAboutTheSourceNamesTheCopy(t *testing.T) {
	t.Parallel()
	from, to := folders(t)
	rewritten := []string{
		".venv/bin/pytest", ".venv/pyvenv.cfg", ".venv/lib/site-packages/app.pth", ".venv/lib/site-packages/__editable___app_finder.py",
		"node_modules/.bin/tsc", "build/CMakeCache.txt", "build/sub/CMakeFiles/a.dir/link.txt", "obj/a.csproj.nuget.g.props",
	}
	kept := []string{"notes.txt", "node_modules/routes/index.js", "bin/tracked"}
	files := map[string]string{"bin/binary": "\x00" + from}
	for _, name := range slices.Concat(rewritten, kept) {
		files[name] = "#!" + from + "/src\n"
	}
	gittest.Write(t, from, files)
	must(t, os.Symlink(from, filepath.Dir(from)+"/alias"))
	links := map[string]string{from + "/src": to + "/src", from: to, filepath.Dir(from) + "/alias/src": to + "/src", from + "2": from + "2", "src": "src"}
	for target := range links {
		must(t, os.Symlink(target, from+"/link"+strings.ReplaceAll(target, "/", "-")))
	}
	moved(t, from, to, "bin/tracked")

	for name, want := range files {
		if slices.Contains(rewritten, name) {
			want = "#!" + to + "/src\n"
		}
		if got, _ := os.ReadFile(filepath.Join(to, name)); string(got) != want {
			t.Errorf("%s has %q", name, got)
		}
	}
	for target, want := range links {
		if got, _ := os.Readlink(to + "/link" + strings.ReplaceAll(target, "/", "-")); got != want {
			t.Errorf("the link to %s leads to %s", target, got)
		}
	}
}

func TestOnlyAWholePathIsReplaced(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		`/app`: `/new`, `"/app/a":/app`: `"/new/a":/new`, `file:///app`: `file:///new`, `cc -I/app/x -isystem/app`: `cc -I/new/x -isystem/new`,
		`/apple /app.js /app-2 /srv/app ./app /x/-y/app`: `/apple /app.js /app-2 /srv/app ./app /x/-y/app`, `/app/app`: `/new/app`,
	} {
		if got := replacePath([]byte(text), "/app", "/new"); string(got) != want {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestGitInACopyNeverReachesAnotherRepository(t *testing.T) {
	t.Parallel()
	from, to := folders(t)
	other := gittest.Start(t, nil)
	gittest.Git(t, from, "init", "--quiet")
	gittest.Git(t, from, "commit", "--quiet", "--allow-empty", "--message", "First")
	gittest.Git(t, from, "config", "core.worktree", from)
	gittest.Git(t, from, "worktree", "add", "--quiet", "inner")
	gittest.Git(t, from, "worktree", "add", "--quiet", "../outer")
	other.Git("worktree", "add", "--quiet", from+"/foreign")
	gittest.Write(t, from, map[string]string{"linked/f": "x", ".git/index.lock": ""})
	must(t, os.Symlink(other.Dir+"/.git", from+"/linked/.git"))
	before := []map[string]string{describe(t, from), describe(t, other.Dir)}
	moved(t, from, to)

	for _, dir := range []string{".", "inner", "foreign", "linked"} {
		gittest.Git(t, filepath.Join(to, dir), "commit", "--quiet", "--allow-empty", "--message", "In the copy")
	}
	if diff := cmp.Diff(before, []map[string]string{describe(t, from), describe(t, other.Dir)}); diff != "" {
		t.Error(diff)
	}
	if known := gittest.Git(t, to, "worktree", "list") + gittest.Git(t, to, "rev-parse", "--show-toplevel"); strings.Contains(known, from) || strings.Contains(known, "outer") || !strings.Contains(known, to+"/inner") {
		t.Errorf("git knows:\n%s", known)
	}
}

func TestGitTrustsTheCopiesOfExactlyTheFilesThatItTrusted(t *testing.T) {
	for _, version := range []string{"2", "4"} {
		from, to := folders(t)
		gittest.Write(t, from, map[string]string{"clean": "1\n", "sub/clean": "2\n", "forged": "3\n", "edited": "4\n"})
		old := time.Now().Add(-time.Hour)
		for _, name := range []string{"clean", "sub/clean", "forged", "edited"} {
			must(t, os.Chtimes(filepath.Join(from, name), old, old))
		}
		gittest.Git(t, from, "init", "--quiet")
		gittest.Git(t, from, "-c", "index.version="+version, "add", "--all")
		// This one has its old size and time, and only the inode tells.
		gittest.Write(t, from, map[string]string{"edited": "more\n", "next": "5\n"})
		must(t, os.Chtimes(filepath.Join(from, "next"), old, old))
		must(t, os.Rename(filepath.Join(from, "next"), filepath.Join(from, "forged")))

		must(t, Copy{From: from, To: to, Budget: plenty()}.Run(t.Context()))
		// diff-files lists all that git would have to read.
		if got := gittest.Git(t, to, "diff-files", "--name-only"); got != "edited\nforged" {
			t.Errorf("with index version %s, git doubts %q", version, got)
		}
		gittest.Git(t, to, "fsck")
	}
}
