package tests

import (
	"testing"

	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

func TestTerminalShowsWhatACommandPrintsOnlyWhileItRuns(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", pt.Run("sh slow.sh"), pt.Say("Finished."))
	env.Workspace.Write("slow.sh", `seq 101 130; printf 'title\033]0;x\007'; until [ -e go-on ]; do sleep 0.02; done`)
	term := openTerminal(t, env, 80, "Run it")
	term.await("Running run_command", "│ 129 │ 130 │ title␛]0;x␇")
	cliLacks(t, term.text(), "│ 101")

	env.Workspace.Write("go-on", "")
	term.await("Finished.", "/help")
	cliLacks(t, term.text(), "│")
}
