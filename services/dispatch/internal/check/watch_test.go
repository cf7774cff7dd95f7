package check

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
)

func TestALineWithTooManyChecksDoesNotShowOnlyPasses(t *testing.T) {
	t.Parallel()
	passes := func(n int) (line string) {
		for i := range n {
			line += fmt.Sprintf("./verify 0 %d; ", i)
		}
		return line
	}
	for name, c := range map[string]struct{ line, want string }{
		"the 64th fails":    {passes(63) + "./verify 1", "FAILED ./verify 1"},
		"the 65th fails":    {passes(64) + "./verify 1", "UNKNOWN ./verify 1 # not observed"},
		"the 67th fails":    {passes(66) + "./verify 1", "UNKNOWN ./verify 0 64 # not observed, nor the 2 after it"},
		"a loop follows it": {"./verify 143; for i in {1..64}; do ./verify 0 $i; done", "UNKNOWN ./verify 143"},
	} {
		dir, err := filepath.EvalSymlinks(t.TempDir())
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, "verify"), []byte("#!/bin/sh\nexit $1\n"), 0o755)
		}
		if err != nil {
			t.Fatal(err)
		}
		w := NewWatch(c.line, dir, config.Checks{Lint: []string{"./verify"}})
		script, report, err := w.Start(3)
		if err != nil {
			t.Fatal(err)
		}
		cmd := exec.Command("bash", "-c", script)
		cmd.Dir, cmd.Env, cmd.ExtraFiles = dir, []string{"PATH=" + os.Getenv("PATH")}, []*os.File{report}
		output, _ := cmd.CombinedOutput() // The line may fail.
		w.End(cmd.ProcessState.ExitCode(), string(output))

		all, _ := w.results()
		var others []string
		for _, check := range all {
			if check.GetStatus() != reinsv1.CheckStatus_CHECK_STATUS_PASSED {
				others = append(others, strings.TrimPrefix(check.GetStatus().String(), "CHECK_STATUS_")+" "+check.GetCommand())
			}
		}
		if got := strings.Join(others, "\n"); got != c.want || len(all) < maxChecksPerLine {
			t.Errorf("%s: of %d checks, those that did not pass are %q, want %q", name, len(all), got, c.want)
		}
	}
}
