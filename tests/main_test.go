// Package tests drives the built binary as its users do: through the command
// line and the public API. Only the model is scripted.
package tests

import (
	"os"
	"testing"

	"github.com/reins/reins/tests/harness"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == mcpServerArgument {
		os.Exit(mcpServeStdio())
	}
	if len(os.Args) > 2 && os.Args[1] == mcpWireArgument {
		os.Exit((&mcpWire{quirk: mcpQuirk(os.Args[2])}).serveStdio())
	}
	os.Exit(harness.Main(m))
}
