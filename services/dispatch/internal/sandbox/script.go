package sandbox

import (
	"os"
	"strings"
	"sync"
)

// Shell returns the program that runs a [Command]'s script.
var Shell = sync.OnceValue(func() string {
	for _, shell := range []string{"/bin/bash", "/usr/local/bin/bash", "/run/current-system/sw/bin/bash"} {
		if _, err := os.Stat(shell); err == nil {
			return shell
		}
	}
	return "/bin/sh"
})

// withScriptAsArgument returns the command that runs its script in the plain way.
func withScriptAsArgument(cmd Command) Command {
	const longestArgument = 120 << 10 // the kernel's limit, less a margin
	if cmd.Args = []string{Shell(), "-c", cmd.Script}; len(cmd.Script) > longestArgument && cmd.Stdin == nil {
		cmd.Args[2], cmd.Stdin = `eval "$(cat)" </dev/null`, strings.NewReader(cmd.Script)
	}
	return cmd
}
