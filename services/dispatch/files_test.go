package dispatch_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
)

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	for name, content := range map[string]string{
		"lf": "a\né\n", "crlf": "a\r\né\r\n", "bom": "\uFEFFa\né", "utf16": "\xff\xfea\x00\r\x00\n\x00\xe9\x00",
	} {
		d.write(name, content)
		d.shows("read_file", fields{"path": name}, "1\ta\n2\té")
		d.shows("grep", fields{"pattern": "^(a|é)$", "glob": name}, name+":1:a\n"+name+":2:é")
	}
	d.refused("edit_file", fields{"path": "utf16", "old_text": "a", "new_text": "b"}, "UTF-16")
}

func TestALongFileComesInPages(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "[limits]\ntool_output_bytes = 256")
	d.write("a", "1\n2\n3\n", "wide", strings.Repeat("é", 50_000)+"\nend", "many", strings.Repeat("0123456789\n", 100), "empty", "", "binary", "a\x00")
	d.shows("read_file", fields{"path": "a", "offset": 2, "limit": 1}, "2\t2\n[The file has 3 lines. Read from offset 3 for more.]")
	d.shows("read_file", fields{"path": "a", "offset": 2, "limit": 2}, "2\t2\n3\t3")
	d.shows("read_file", fields{"path": "wide", "offset": 2}, "2\tend")
	d.shows("read_file", fields{"path": "wide"}, "1\t"+strings.Repeat("é", 46)+"\n[Line 1 is too long to show whole. Any further lines start at offset 2.]")
	if got := d.ok("read_file", fields{"path": "many"}); !strings.HasSuffix(got, "7\t0123456789\n[The file has 100 lines. Read from offset 8 for more.]") {
		t.Errorf("a full page: %q", got)
	}
	d.shows("read_file", fields{"path": "empty"}, "[The file is empty.]")
	d.refused("read_file", fields{"path": "a", "offset": 4}, "a has 3 lines")
	d.refused("read_file", fields{"path": "binary"}, "binary file of 2 bytes")
}

func TestAPathThatIsNoFileIsExplained(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.write("dir/a", "a")
	d.link("loop", "loop")
	d.must(unix.Mkfifo(d.path("pipe"), 0o644))
	for path, want := range map[string]string{
		"dir": "is a folder", "dir/a/b": "is not a folder", "loop": "loop of symbolic links", "pipe": "device, pipe or socket",
		"": "path is empty", "a\x00": "NUL", "~/a": "not expanded", strings.Repeat("n", 300): "name too long",
	} {
		d.refused("read_file", fields{"path": path}, want)
		d.refused("write_file", fields{"path": path, "content": "x"}, want)
		d.refused("edit_file", fields{"path": path, "old_text": "a", "new_text": "b"}, want)
	}
	d.refused("edit_file", fields{"path": "none", "old_text": "a", "new_text": "b"}, "none does not exist")
	d.shows("grep", fields{"pattern": "a"}, "dir/a:1:a")
	d.shows("list_dir", nil, "dir/\nloop -> loop\npipe")
}

func TestAnEditKeepsTheModeAndTheLinkAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.write("run.sh", "a\r\nb\r\n")
	d.must(os.Chmod(d.path("run.sh"), 0o751))
	d.link("alias", "run.sh")
	result := d.call("edit_file", fields{"path": "alias", "old_text": "a\nb", "new_text": "a\nc"})
	if want := "--- a/run.sh\n+++ b/run.sh\n@@ -1,2 +1,2 @@\n a\r\n-b\r\n+c\r\n"; len(result.GetChanges()) != 1 || result.GetChanges()[0].GetDiff() != want {
		t.Errorf("got %v, want the diff %q", result, want)
	}
	d.holds("run.sh", "a\r\nc\r\n")
	d.ok("write_file", fields{"path": "alias", "content": "x\ny\n"})
	d.holds("run.sh", "x\r\ny\r\n")
	if info, err := os.Stat(d.path("run.sh")); err != nil || info.Mode() != 0o751 {
		t.Errorf("mode %v, %v", info.Mode(), err)
	}
	d.shows("list_dir", nil, "alias -> run.sh\nrun.sh\t6")

	d.ok("delete_file", fields{"path": "alias"})
	d.shows("list_dir", nil, "run.sh\t6")
}

func TestAReadOnlyFileIsNotReplaced(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.write("a", "one")
	d.must(os.Chmod(d.path("a"), 0o444))
	edit := fields{"path": "a", "old_text": "one", "new_text": "two"}
	if os.Getuid() != 0 {
		d.refused("edit_file", edit, "permission denied")
		d.must(os.Chmod(d.path("a"), 0o644))
	}
	d.ok("edit_file", edit)
	d.holds("a", "two")
}

func TestFilesAreCreatedAndDeleted(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	created := d.call("write_file", fields{"path": "a/b/c", "content": "x\n"}).GetChanges()
	d.holds("a/b/c", "x\n")
	d.refused("delete_file", fields{"path": "a/b"}, "not empty")
	deleted := d.call("delete_file", fields{"path": d.path("a/b/c")}).GetChanges()
	if len(created) != 1 || created[0].GetKind() != reinsv1.ChangeKind_CHANGE_KIND_CREATED || !strings.HasSuffix(created[0].GetDiff(), "\n+x\n") ||
		len(deleted) != 1 || deleted[0].GetKind() != reinsv1.ChangeKind_CHANGE_KIND_DELETED || deleted[0].GetPath() != "a/b/c" {
		t.Errorf("changes: %v and %v", created, deleted)
	}
	d.ok("delete_file", fields{"path": "a/b"})
	d.ok("delete_file", fields{"path": "a"})
	d.refused("delete_file", fields{"path": "a"}, "does not exist")
	d.refused("delete_file", fields{"path": "."}, "workspace itself")
}

func TestAChangeThatTheModelHasNotSeenIsNotOverwritten(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	tail := strings.Repeat("\n", 100_000)
	edit := fields{"path": "a", "old_text": "one", "new_text": "two"}
	d.write("a", "one"+tail+"x")
	d.ok("read_file", fields{"path": "a", "limit": 1})
	d.write("a", "one"+tail+"y")
	d.refused("edit_file", edit, "changed since you last read it")
	d.refused("write_file", fields{"path": "a", "content": ""}, "changed since you last read it")

	d.ok("read_file", fields{"path": "a", "limit": 1})
	d.write("a", "one"+tail+"y") // Saved again, but the same.
	d.ok("edit_file", edit)
	d.ok("edit_file", fields{"path": "a", "old_text": "two", "new_text": "three"})
	d.holds("a", "three"+tail+"y")
}

func TestEditsOfOneFileAtOnceAreAllKept(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.write("a", "0 1 2 3 4 5 6 7")
	var edits sync.WaitGroup
	for i := range 8 {
		edits.Go(func() {
			_, _ = d.service.Execute(t.Context(), d.request("edit_file", fields{"path": "a", "old_text": fmt.Sprint(i), "new_text": "x"}))
		})
	}
	edits.Wait()
	d.holds("a", "x x x x x x x x")
}

func TestNoLinkLeadsOutOfTheWorkspace(t *testing.T) {
	t.Parallel()
	d, outside := newDesk(t, ""), nofollow.Resolve(t.TempDir())
	d.write(outside+"/secret", "secret")
	d.link("dir", outside)
	d.link("file", outside+"/secret")
	d.link("dangling", outside+"/new")
	up, err := filepath.Rel(d.workspace, outside+"/secret")
	d.must(err)
	for _, path := range []string{"dir/secret", "file", up, outside + "/secret", "dangling", "dir/new/deep"} {
		d.refused("read_file", fields{"path": path}, "Denied")
		d.refused("grep", fields{"pattern": "secret", "path": path}, "Denied")
		d.refused("write_file", fields{"path": path, "content": "x"}, "Denied")
	}
	d.refused("list_dir", fields{"path": "dir"}, "Denied")
	d.refused("delete_file", fields{"path": "dir/secret"}, "Denied")
	d.shows("grep", fields{"pattern": "secret"}, "[No matches. Files that git ignores were not searched.]")
	d.holds(outside+"/secret", "secret")

	d.fullAccess()
	d.shows("read_file", fields{"path": "dir/secret"}, "1\tsecret")
	d.ok("write_file", fields{"path": "dangling", "content": "x"})
	d.holds(outside+"/new", "x")
}

func TestAFolderSwappedForALinkAfterTheVerdictIsNotFollowed(t *testing.T) {
	t.Parallel()
	for name, args := range map[string]fields{
		"read_file": {"path": "dir/a"}, "write_file": {"path": "dir/a", "content": "x"}, "delete_file": {"path": "dir/a"},
		"edit_file": {"path": "dir/a", "old_text": "secret", "new_text": "x"}, "list_dir": {"path": "dir"}, "grep": {"path": "dir", "pattern": "."},
	} {
		var d *desk
		outside := t.TempDir()
		d = newDesk(t, "", afterVerdict(func() {
			_ = os.Rename(d.path("dir"), d.path("moved"))
			_ = os.Symlink(outside, d.path("dir"))
		}))
		d.write("dir/a", "inside", outside+"/a", "secret")
		d.refused(name, args, "Error: dir")
		d.holds(outside+"/a", "secret")
	}
}

func TestProhibitedPathsAreOutOfReachByAnyName(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.write("a", "key", "sub/.env", "key", "vault/deep/b", "key")
	d.link("alias", "sub/.env")
	d.shows("grep", fields{"pattern": "key", "files_only": true}, "a\nsub/.env\nvault/deep/b")

	d.turn(&reinsv1.Controls{Prohibitions: &reinsv1.Prohibitions{Paths: []string{"**/.env", "vault"}}})
	d.shows("grep", fields{"pattern": "key"}, "a:1:key")
	d.shows("find_files", fields{"pattern": "*"}, "a\nalias")
	d.shows("list_dir", fields{"path": "sub"}, "[The folder is empty.]")
	for _, path := range []string{"alias", "sub/../sub/.env", "vault/deep/b"} {
		d.refused("read_file", fields{"path": path}, "prohibition")
		d.refused("write_file", fields{"path": path, "content": ""}, "prohibition")
	}
}

func TestReinsOwnFilesAreOutOfReachInsideTheWorkspace(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.workspace = nofollow.Resolve(filepath.Dir(d.config.DataDir))
	d.write("data/local.key", "key", "reins.toml", "key", "a", "key")
	d.fullAccess()
	d.shows("grep", fields{"pattern": "key"}, "a:1:key")
	for _, path := range []string{"data/local.key", "reins.toml"} {
		d.refused("read_file", fields{"path": path}, "Reins")
		d.refused("write_file", fields{"path": path, "content": ""}, "Reins")
		d.refused("delete_file", fields{"path": path}, "Reins")
		d.holds(path, "key")
	}
	if d.has("/proc/self/cmdline") {
		d.refused("read_file", fields{"path": "/proc/self/cmdline"}, "Reins")
	}
}

func TestFileToolsCannotSteerTheHostsGit(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.git("init", "-q")
	d.link("alias", ".git")
	d.git("config", "core.hooksPath", "hooks")
	d.git("config", "include.path", "../shared.gitconfig")
	d.write("scripts/hooks/commit-msg", "", "shared.gitconfig", "")
	d.link("hooks", "scripts/hooks")
	steering := []string{"hooks/pre-commit", "scripts/hooks/commit-msg", "shared.gitconfig", ".git/hooks/pre-commit", "alias/hooks/pre-push", ".git/commondir", ".GIT/config", "sub/.git", ".git/config"}
	for _, path := range steering {
		d.refused("write_file", fields{"path": path, "content": "x"}, "git")
	}
	d.refused("edit_file", fields{"path": ".git/config", "old_text": "[core]", "new_text": "x"}, "git")
	d.refused("delete_file", fields{"path": ".git/config"}, "git")
	d.refused("delete_file", fields{"path": "hooks"}, "git")
	d.ok("write_file", fields{"path": "scripts/other", "content": "x"})
	d.ok("write_file", fields{"path": ".github/a.git/.gitignore", "content": "x"})

	d.fullAccess()
	d.ok("read_file", fields{"path": ".git/config"})
	for _, path := range steering {
		d.ok("write_file", fields{"path": path, "content": "x"})
	}
}

func TestAProhibitionHoldsWhenItsOwnPathHasALink(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.write("vault/a", "hunter2", "env.local", "hunter2", "elsewhere/a", "", "open", "hunter1")
	d.link("secrets", "vault")
	d.link("env", "env.local")
	d.link("keys", "elsewhere")
	names := []string{"secrets/a", "vault/a", "env.local", "keys/a"}
	for _, name := range names {
		d.ok("read_file", fields{"path": name})
	}
	d.turn(&reinsv1.Controls{Prohibitions: &reinsv1.Prohibitions{Paths: []string{"secrets/**", "env", "**/keys"}}})
	for _, name := range names {
		d.refused("read_file", fields{"path": name}, "prohibit")
		d.refused("write_file", fields{"path": name, "content": "x"}, "prohibit")
	}
	d.shows("grep", fields{"pattern": "hunter"}, "open:1:hunter1")
}

func TestAnEditKeepsExtendedAttributesAndSaysWhenItPartsHardLinks(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.write("a", "old")
	d.must(os.Link(d.path("a"), d.path("b")))
	supported := unix.Setxattr(d.path("a"), "user.tag", []byte("kept"), 0) == nil
	if output := d.ok("edit_file", fields{"path": "a", "old_text": "old", "new_text": "new"}); !strings.Contains(output, "hard link") {
		t.Errorf("the result is silent about the link: %s", output)
	}
	d.holds("b", "old")
	value := make([]byte, len("kept"))
	if _, err := unix.Getxattr(d.path("a"), "user.tag", value); supported && string(value) != "kept" {
		t.Errorf("the attribute is %q, %v", value, err)
	}
}

func TestAFileInAnotherEncodingIsNotGarbledSilently(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.write("latin", "caf\xe9\ntwo\n", "wide", "\xff\xfea\x00")
	d.refused("edit_file", fields{"path": "latin", "old_text": "caf\uFFFD", "new_text": "x"}, "not UTF-8")
	d.refused("edit_file", fields{"path": "latin", "old_text": "two", "new_text": "né"}, "not UTF-8")
	d.refused("write_file", fields{"path": "latin", "content": "caf\uFFFD\n"}, "not UTF-8")
	d.ok("edit_file", fields{"path": "latin", "old_text": "two", "new_text": "2"})
	d.holds("latin", "caf\xe9\n2\n")
	d.ok("read_file", fields{"path": "wide"})
	d.shows("write_file", fields{"path": "wide", "content": "b"}, "Replaced wide (1 byte). It was not UTF-8, and now is.")
}
