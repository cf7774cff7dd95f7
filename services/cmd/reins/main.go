// Command reins runs coding agents under controls that the host enforces.
//
// This package only wires the services together, either all in one process or
// one to a process.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/reins/reins/services/cli"
	"github.com/reins/reins/services/internal/suspend"
)

func main() {
	paceCollector()
	suspend.Handle()
	os.Exit(cli.Main(cli.Options{Start: startForClient, Host: hostConsole, Commands: []*cobra.Command{serveCommand()}}))
}
