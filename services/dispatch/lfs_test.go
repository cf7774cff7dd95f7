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
