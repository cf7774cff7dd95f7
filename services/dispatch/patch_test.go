package dispatch_test

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

func patchOf(sections ...string) fields {
	return fields{"patch": "*** Begin Patch\n*** " + strings.Join(sections, "\n*** ") + "\n*** End Patch\n"}
}

// listing has every name in the workspace, with its mode and content.
func (d *desk) listing() map[string]string {
	d.t.Helper()
	all := map[string]string{}
	d.must(filepath.WalkDir(d.workspace, func(path string, entry fs.DirEntry, err error) error {
		info, _ := entry.Info()
		content, _ := os.ReadFile(path)
		all[path] = fmt.Sprint(info.Mode(), " ", string(content))
		return err
	}))
	return all
}

func TestAPatchAddsUpdatesMovesAndDeletesAndKeepsWhatItCannotSee(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.write("win.txt", "\uFEFFa\r\nb\r\n", "bin/run.sh", "echo 1\n", "old", "gone\n", "logo", "\x00\x01", "real", "x", "kept", "kept")
	d.must(os.Chmod(d.path("bin/run.sh"), 0o751))
	d.must(os.Chmod(d.path("win.txt"), 0o600))
	d.link("alias", "real")
	d.link("pointer", "kept")
	result := d.call("apply_patch", patchOf(
		"Add File: new/deep/a.txt\n+one", "Update File: win.txt\n@@\n-a\n+A\n+é\n b", "Update File: bin/run.sh\n*** Move to: tools/go.sh\n@@\n-echo 1\n+echo 2",
		"Delete File: old", "Update File: logo\n*** Move to: img/logo", "Update File: alias\n-x\n+y", "Delete File: pointer"))
	if want := "Created new/deep/a.txt.\nEdited win.txt at line 1.\nMoved bin/run.sh to tools/go.sh, and edited it at line 1.\n" +
		"Deleted old.\nMoved logo to img/logo.\nEdited alias at line 1.\nDeleted pointer."; result.GetOutput() != want {
		t.Fatalf("the result is %v", result)
	}
	for name, want := range map[string]string{
		"new/deep/a.txt": "one\n", "win.txt": "\uFEFFA\r\né\r\nb\r\n", "tools/go.sh": "echo 2\n", "img/logo": "\x00\x01", "real": "y", "kept": "kept",
	} {
		d.holds(name, want)
	}
	after := d.listing()
	for name, mode := range map[string]string{"win.txt": "-rw-------", "tools/go.sh": "-rwxr-x--x", "alias": "L"} {
		if got := after[d.path(name)]; !strings.HasPrefix(got, mode) {
			t.Errorf("%s is %q, want the mode %s", name, got, mode)
		}
	}
	if d.has("old") || d.has("bin/run.sh") || d.has("logo") || d.has("pointer") || len(after) != 13 {
		t.Errorf("left: %q", after)
	}
	var diffs string
	for _, change := range result.GetChanges() {
		if diffs += change.GetDiff(); change.GetNotRestorable() {
			t.Errorf("the history lacks %v", change)
		}
	}
	if want := "--- a/bin/run.sh\n+++ b/tools/go.sh\n@@ -1 +1 @@\n-echo 1\n+echo 2\n"; !strings.Contains(diffs, want) || len(result.GetChanges()) != 9 {
		t.Errorf("the changes are %v", result.GetChanges())
	}
}

func TestEachPartOfAPatchSeesThoseBeforeIt(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.write("a", "1\n2\n", "b", "b\n", "c", "c\n", "d", "d\r\n", "e", "e\n")
	d.link("alias", "a")
	d.ok("read_file", fields{"path": "e"})
	d.ok("apply_patch", fields{"input": patchOf(
		"Update File: a\n-1\n+one", "Update File: ./alias\n one\n-2\n+two",
		"Update File: b\n*** Move to: swap", "Update File: c\n*** Move to: b", "Update File: swap\n*** Move to: c",
		"Delete File: d", "Add File: d\n+new", "Add File: e\n+rewritten", "Add File: f\n+x", "Update File: f\n-x\n+y")["patch"]})
	for name, want := range map[string]string{"a": "one\ntwo\n", "b": "c\n", "c": "b\n", "d": "new\r\n", "e": "rewritten\n", "f": "y\n"} {
		d.holds(name, want)
	}
	if d.has("swap") {
		t.Error("a name that was only passed through is left")
	}
}

func TestAPatchWithOneBadPartChangesNothing(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "[prohibit]\npaths = [\"**/.env\"]\n")
	d.write("a", "1\n", "b", "2\n", "twins", "x\ny\nx\n", "code", "  indented\n", ".env", "k\n", "stale", "1\n", "dir/f", "", ".git/config", "",
		"latin", "caf\xe9\nx\n", "wide", "\xff\xfex\x00", "mac", "x\ry\r")
	d.link("alias", "twins")
	d.link("leak", ".env")
	d.ok("read_file", fields{"path": "stale"})
	d.write("stale", "1\nthe user's\n")
	good := []string{"Update File: a\n-1\n+one", "Add File: made/here/c\n+3", "Delete File: b"}
	before := d.listing()
	for bad, words := range map[string]string{
		"Update File: code\n-indented\n+x":                "no file was changed: in code, the kept and removed lines of hunk 1 are not in the file. This is the closest text; compare the white space too:\n1\t  indented",
		"Update File: twins\n-x":                          "at lines 1, 3",
		"Update File: Code\n-x":                           `but "code" does`,
		"Update File: b\n-2":                              "b does not exist",
		"Delete File: nowhere/x":                          "does not exist",
		"Delete File: dir":                                "is a folder",
		"Add File: twins\n+x":                             "twins exists",
		"Add File: code/x\n+x":                            "not a folder",
		"Add File: made\n+in the way of the first":        "made",
		"Add File: " + strings.Repeat("n", 300) + "\n+x":  "too long",
		"Update File: code\n*** Move to: twins":           "which exists",
		"Update File: alias\n*** Move to: other":          "symbolic link",
		"Delete File: alias\n*** Add File: alias\n+x":     "patch of its own",
		"Update File: stale\n-1":                          "changed since you last read it",
		"Delete File: stale":                              "changed since you last read it",
		"Update File: stale\n*** Move to: fresh":          "changed since you last read it",
		"Update File: latin\n-x\n+é":                      "not UTF-8",
		"Update File: mac\n-x":                            "CR alone",
		"Update File: wide\n-x":                           "UTF-16",
		"Add File: .git/hooks/pre-commit\n+x":             "git's own files",
		"Update File: code\n*** Move to: .git/hooks/post": "git's own files",
		"Update File: .env\n*** Move to: public":          "Denied (prohibition)",
		"Update File: code\n*** Move to: dir/.env":        "Denied (prohibition)",
		"Update File: leak\n-k":                           "Denied (prohibition)",
		"Add File: ../outside\n+x":                        "Denied (permission)",
		"Update File: twins\nunmarked":                    "no file was changed: line 9",
	} {
		d.refused("apply_patch", patchOf(append(good[:3:3], bad)...), words)
		if after := d.listing(); !maps.Equal(before, after) {
			t.Fatalf("%q left %q", bad, after)
		}
	}
	d.ok("apply_patch", patchOf(good...))
	d.holds("made/here/c", "3\n")
	d.ok("edit_file", fields{"path": "a", "old_text": "one", "new_text": "1"})
}

func TestAProhibitionOfAFileToolHoldsForAPatchThatDoesItsWork(t *testing.T) {
	t.Parallel()
	sections := map[string]string{"add": "Add File: new\n+x", "update": "Update File: u\n-x", "move": "Update File: m\n*** Move to: n", "delete": "Delete File: d"}
	for rule, denied := range map[string]string{"grep": "", "Edit_File": "add update move delete", "write_file": "add move", "delete_file": "move delete"} {
		d := newDesk(t, "")
		d.write("u", "x\n", "m", "", "d", "")
		d.turn(&reinsv1.Controls{Prohibitions: &reinsv1.Prohibitions{Tools: []string{rule}}})
		for name, section := range sections {
			want := reinsv1.CallStatus_CALL_STATUS_OK
			if strings.Contains(denied, name) {
				want = reinsv1.CallStatus_CALL_STATUS_DENIED
			}
			if result := d.call("apply_patch", patchOf(section)); result.GetStatus() != want {
				t.Errorf("%s with %s prohibited: %v", name, rule, result)
			}
		}
	}
}

func TestPatchesThatCrossInTwoFoldersLoseNoChange(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.write("x/f", "top\n", "y/f", "top\n")
	var calls sync.WaitGroup
	for i := range 8 {
		calls.Go(func() {
			hunk := fmt.Sprint("/f\n top\n+", i)
			d.call("apply_patch", patchOf("Update File: "+"xy"[i%2:i%2+1]+hunk, "Update File: "+"yx"[i%2:i%2+1]+hunk))
		})
	}
	calls.Wait()
	x, err := os.ReadFile(d.path("x/f"))
	if d.holds("y/f", string(x)); err != nil || strings.Count(string(x), "\n") != 9 {
		t.Errorf("x/f holds %q, %v", x, err)
	}
}

// Hard links stand in for a file system that ignores case.
func TestAPatchTakesNoTwoSpellingsOfANameForTwoFiles(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.write("readme", "a\n")
	d.must(os.Link(d.path("readme"), d.path("README")))
	d.must(os.Link(d.path("readme"), d.path("other")))
	d.refused("apply_patch", patchOf("Delete File: README", "Update File: readme\n*** Move to: README"), "are one file here")
	d.holds("readme", "a\n")
	d.ok("apply_patch", patchOf("Delete File: other", "Update File: readme\n*** Move to: Readme"))
	d.holds("Readme", "a\n")
}
