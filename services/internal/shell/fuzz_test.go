package shell_test

import (
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/syntax"

	"github.com/reins/reins/services/internal/shell"
)

// No line is run here, since any of them might do harm.
func FuzzLine(f *testing.F) {
	for _, command := range []string{
		"cd a && V=1 go test ./... 2>&1 | tail -n 5", "f() { make \"$@\"; }; f test &\nwait", "env -u X timeout 5 sh -c 'git -C a push' |& cat",
		"cat <<E | sed -n '1,2p;s/a/b/w x'\n$(ls `pwd`)\nE\nfind . -exec rm {} +", "for i in {1..3}; do ! x=$(npm t) xargs -I{} echo {} || exit; done # c",
	} {
		f.Add(command)
	}
	f.Fuzz(func(t *testing.T, command string) {
		if strings.ContainsRune(command, 0) {
			t.Skip("dispatch refuses it")
		}
		line := shell.Parse(command)
		if shell.ReadsOnly(command) && line.Opaque != "" {
			t.Errorf("it is said to only read, although %s", line.Opaque)
		}
		if head, last, ok := shell.SplitLastLine(command); ok && strings.TrimRight(head+last, "\n") != strings.TrimRight(command, "\n") {
			t.Errorf("it is split into %q and %q", head, last)
		}
		var offsets []int
		for _, program := range line.Programs {
			offsets = append(offsets, program.Offset)
		}
		script := shell.Instrument(command, line, offsets, reportFD)
		if len(script.Sites) == 0 {
			return
		}
		if _, err := syntax.NewParser().Parse(strings.NewReader(script.Text), ""); err != nil {
			t.Fatalf("instrumenting broke it: %v\n%s", err, script.Text)
		}
		again := shell.Parse(script.Text)
		for _, program := range line.Programs {
			if again.Opaque == "" && !slices.ContainsFunc(again.Programs, func(p shell.Program) bool { return p.Name == program.Name }) {
				t.Errorf("instrumenting lost %q:\n%s", program.Name, script.Text)
			}
		}
	})
}
