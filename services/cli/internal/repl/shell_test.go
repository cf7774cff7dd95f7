package repl

import "testing"

func TestOnlyALineThatReadsAsACommandIsRun(t *testing.T) {
	for line, want := range map[string]bool{
		"!ls": true, "! ls -l": true, "![ -f a ] && ls": true, "![[ -f a ]]": true, "!./run": true,
		"!": false, "! ": false, "!! urgent": false, "!= is wrong": false, "![shot](a.png)": false, " !ls": false, "ls!": false,
	} {
		if IsShell(line) != want {
			t.Errorf("IsShell(%q) is not %t", line, want)
		}
	}
}
