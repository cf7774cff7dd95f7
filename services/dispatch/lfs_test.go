package dispatch_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

func TestAFileOfLFSThatIsOnlyTouchedShowsNoChange(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.needsSandbox()
	pointer := func(content string) string {
		return fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%x\nsize %d\n", sha256.Sum256([]byte(content)), len(content))
	}
	// The pointers are committed, and the files then put in their place, as LFS does.
	d.write(".gitattributes", "*.bin filter=lfs -text\n", "plain", "same\n", "sub/tou ched.bin", pointer("same\n"),
		"edited.bin", pointer("old\n"), "staged.bin", pointer("old\n"), "unfetched.bin", pointer("far\n"), "mode.bin", pointer("same\n"))
	d.commit("first")
	d.write("staged.bin", pointer("new\n"))
	d.git("add", "staged.bin")
	d.write(".git/lfs/objects/x", "", "sub/tou ched.bin", "same\n", "edited.bin", "new\n", "staged.bin", "new\n", "mode.bin", "same\n")
	d.git("config", "filter.lfs.process", "touch "+d.path("ran"))
	d.must(os.Chmod(d.path("mode.bin"), 0o755))
	for _, name := range []string{"plain", "unfetched.bin"} {
		d.must(os.Chtimes(d.path(name), time.Time{}, time.Now().Add(time.Hour)))
	}

	d.fullAccess()
	d.shows("read_git", fields{"operation": "status"}, "## main\n M edited.bin\n M mode.bin\nM  staged.bin")
	d.shows("read_git", fields{"operation": "diff", "path": "sub"}, "[Nothing to show.]")
	for revision, want := range map[string]string{"": "edited.bin mode.bin ", "HEAD": "edited.bin mode.bin staged.bin "} {
		var got string
		for line := range strings.Lines(d.ok("read_git", fields{"operation": "diff", "revision": revision})) {
			if _, name, ok := strings.Cut(line, " b/"); ok && strings.HasPrefix(line, "diff ") {
				got += strings.TrimSpace(name) + " "
			}
		}
		if got != want {
			t.Errorf("the diff against %q has %q, want %q", revision, got, want)
		}
	}
	if d.has("ran") {
		t.Error("the repository's filter ran")
	}
}

func TestATouchedFileShowsNoChangeOfLineEndingsAndIsNamedIfItHasAFilter(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "[prohibit]\npaths = [\"closed.up\"]\n")
	d.needsSandbox()
	d.git("init", "-q", "-b", "main")
	d.git("config", "filter.upper.clean", "tr a-z A-Z")
	files := []string{"sub/auto.txt", "sub/win.bat", "sub/a.up", "closed.up"}
	d.write(".gitattributes", "* text=auto\n*.bat eol=crlf\n*.up filter=upper\n", "plain/edited", "old\n")
	for _, name := range files {
		d.write(name, "same\r\n")
	}
	d.commit("first")
	for _, name := range files {
		d.must(os.Chtimes(d.path(name), time.Time{}, time.Now().Add(time.Hour)))
	}
	d.write("plain/edited", "newer\n")
	const note = "\n[Git's filters are not run here, so a change shown in [\"sub/a.up\"] may be none. Run git as a command to be sure.]"
	d.shows("read_git", fields{"operation": "status"}, "## main\n M plain/edited\n M sub/a.up"+note)
	d.shows("read_git", fields{"operation": "status", "path": "plain"}, "## main\n M plain/edited")
	if diff := d.ok("read_git", fields{"operation": "diff", "path": "sub"}); !strings.HasSuffix(diff, note) || strings.Count(diff, "diff --git") != 1 {
		t.Errorf("the diff is %s", diff)
	}
}
