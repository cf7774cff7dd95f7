package tests

import (
	"bufio"
	"io"
	"strings"
	"testing"

	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

func TestTheCommandLineShowsOutputWhileTheCommandRuns(t *testing.T) {
	t.Parallel()
	line := `printf 'ear\033]0;x\007ly\n'; ` + awaitFile("go") + "; rm go; seq 20000"
	env := harness.New(t, "", pt.Run(line), pt.Say("Done."))
	// release lets the command go on once a stream has shown its first line, and returns all of that stream.
	release := func(stream io.Reader) (text string) {
		for lines := bufio.NewReader(stream); !strings.HasSuffix(text, "ly\n"); {
			line, err := lines.ReadString('\n')
			harness.Must(t, err)
			if text += line; strings.HasSuffix(line, "ly\n") {
				env.Workspace.Write("go", "")
				rest, _ := io.ReadAll(lines)
				return text + string(rest)
			}
		}
		return text
	}
	run := env.Command("run", "go")
	stderr, err := run.StderrPipe()
	harness.Must(t, err)
	harness.Must(t, run.Start())
	progress := release(stderr)
	harness.Must(t, run.Wait())
	if !strings.Contains(progress, "│ ear␛]0;x␇ly\n") || strings.Count(progress, "\n") > 200 {
		t.Errorf("reins run showed:\n%s", progress)
	}

	_, id, _ := strings.Cut(progress, "Session ")
	exec := env.Command("sessions", "exec", strings.TrimRight(strings.Fields(id)[0], "."), line)
	stdout, err := exec.StdoutPipe()
	harness.Must(t, err)
	harness.Must(t, exec.Start())
	printed := release(stdout)
	harness.Must(t, exec.Wait())
	if !strings.HasPrefix(printed, "ear\033]0;x\007ly\n1\n") || !strings.HasSuffix(printed, "\n20000\n") || strings.Count(printed, "\n") != 20001 {
		t.Errorf("reins sessions exec printed %d lines: %.100q", strings.Count(printed, "\n"), printed)
	}
}
