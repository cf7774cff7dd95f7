package shell

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestOnlyAScriptThatListsNoProcessesOrReplacesItsShellCannotSeeIt(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]bool{
		"pgrep -f x": true, "A=1 make test": true, "echo a >> log; cat log | wc -l": true,
		"pgrep -f x > f": false, "pgrep -f x | cat": false, "cd a && make": false, "echo $(ps)": false, "eval ps": false,
		"$tool": false, "cat /proc/*/cmdline | wc": false, "if": false,
	} {
		if got := CannotSeeItsShell(script); got != want {
			t.Errorf("%s: %v", script, got)
		}
	}
}

func TestASplitScriptLosesNothingAndBothPartsParse(t *testing.T) {
	t.Parallel()
	lines := rapid.SampledFrom([]string{"a", "", "# c", "a &&", "a |", "if a; then", "fi", "cat <<E", "E", "echo '", `a \`, "a &", "(", ")", "a; b"})
	rapid.Check(t, func(t *rapid.T) {
		script := strings.Join(rapid.SliceOfN(lines, 1, 5).Draw(t, "lines"), "\n")
		head, last, ok := SplitLastLine(script)
		if !ok {
			return
		}
		_, headErr := parse(head)
		_, lastErr := parse(last)
		if strings.TrimRight(head+last, "\n") != strings.TrimRight(script, "\n") || strings.Contains(last, "\n") || headErr != nil || lastErr != nil {
			t.Fatalf("got %q and %q: %v, %v", head, last, headErr, lastErr)
		}
	})
}
