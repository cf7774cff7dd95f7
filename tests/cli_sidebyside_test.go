package tests

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

// cliWaitFor is a call that runs beside others until the test creates a file, and then prints what is in it.
func cliWaitFor(file string) providertest.Call {
	return providertest.Tool("run_command", providertest.Args{"read_only": true, "command": "./await " + file})
}

// cliSideBySide has the model make two such calls and start two crews, which each make one under the same id.
func cliSideBySide(t *testing.T) *harness.Env {
	crew := func(name string) providertest.Call {
		return providertest.Tool("crew", providertest.Args{"prompt": "Study " + name, "read_only": true})
	}
	env := harness.NewFunc(t, "[orchestration]", func(r *providertest.Request) providertest.Reply {
		for _, name := range []string{"north", "south"} {
			if !strings.Contains(r.LastUser(), "Study "+name) {
				continue
			}
			reply := providertest.Reply{Text: "Private words of " + name, Chunk: 2}
			if r.Step() == 0 {
				reply.Calls = []providertest.Call{cliWaitFor(name)}
				reply.Calls[0].ID = "same"
			}
			return reply
		}
		if r.Step() == 0 {
			return providertest.Calls(cliWaitFor("one"), crew("north"), crew("south"), cliWaitFor("two"))
		}
		return providertest.Say("All read.")
	})
	env.Workspace.Write("await", "#!/bin/sh\nuntil [ -s $1 ]; do sleep 0.05; done; cat $1\n")
	return env
}

func cliLetFinish(env *harness.Env, files ...string) {
	for _, file := range files {
		env.Workspace.Write(file, "seen in "+file+"\n")
	}
}

func cliWantInTurn(t *testing.T, got string) {
	t.Helper()
	cliOnce(t, got,
		"● run_command ./await one", "seen in one",
		"● crew Study north", "    ● run_command ./await north", "seen in north",
		"● crew Study south", "    ● run_command ./await south", "seen in south",
		"● run_command ./await two", "seen in two")
	cliLacks(t, got, "Private")
}

func TestEachResultIsPrintedUnderItsOwnCall(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"run", "chat"} {
		env := cliSideBySide(t)
		p := cliStart(t, env, command, "Look around")
		// The second crew has its result before the first.
		cliLetFinish(env, "two", "south")
		env.Model.Wait(4)
		cliLetFinish(env, "north", "one")

		cliWantInTurn(t, p.want(0, "All read.\n"))
		cliWantInTurn(t, env.CLI("sessions", "watch", cliLatestSession(t, env)).Want(0).Stdout)
	}
}

func TestAWatchThatIsInterruptedPrintsTheCallsThatItHeldBack(t *testing.T) {
	t.Parallel()
	env := cliSideBySide(t)
	srv := env.Serve()
	s := srv.NewSession(nil)
	s.Start("Look around")
	env.Model.Wait(3)
	s.SetMode(reinsv1.Mode_MODE_DEV)
	watch := cliStart(t, env, "sessions", "watch", "--server", srv.Addr, s.ID).await("Mode:")
	cliLacks(t, watch.printed(), "./await two")

	watch.interrupt()

	cliOnce(t, watch.wait(130), "./await one", "Study north", "Study south", "./await two")
}

func TestTerminalListsRunningCallsAndPutsEachResultUnderItsOwn(t *testing.T) {
	t.Parallel()
	for _, width := range []int{40, 120} {
		t.Run(fmt.Sprint(width), func(t *testing.T) {
			t.Parallel()
			env := cliSideBySide(t)
			term := openTerminal(t, env, width, "Look around")
			term.await("Running 4 calls",
				"○ run_command ./await one ○ crew Study north ○ run_command ./await north ○ crew Study south ○ run_command ./await south ○ run_command ./await two")

			cliLetFinish(env, "two", "south")
			term.await("○ crew (done) Study south")
			cliLetFinish(env, "north", "one")
			term.await("All read.", "/help")

			cliWantInTurn(t, term.text())
			cliLacks(t, term.text(), "○")
		})
	}
}

func TestTerminalRidesThroughARestartOfTheServer(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "[server]\ndrain_timeout = \"100ms\"",
		providertest.Run("echo before"), providertest.Reply{Text: "Half a thought", Fault: providertest.Stall}, providertest.Say("Finished."), providertest.Say("And the queue."))
	srv := env.Serve()
	term := openTerminal(t, env, 80, "--server", srv.Addr, "Work")
	term.await("Half a")
	term.send("Then this")
	term.await("queued: Then this")

	srv.Restart()

	term.await("And the queue.", "/help")
	cliOnce(t, term.text(), "› Work", "● run_command echo before", "taken the work over", "Finished.", "› Then this", "And the queue.")
	cliLacks(t, term.text(), "Half a", "✗")
}

func TestEscShowsTheTurnsRealEndWhenTheCancelIsSlow(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Run("touch started; sleep 600"))
	cluster := env.Cluster(harness.Replicas{})
	term := openTerminal(t, env, 80, "--server", cluster.Session[0].Addr, "Wait")
	testkit.Eventually(t, "the command to run", func() bool { return env.Workspace.Has("started") })
	term.await("Running run_command")
	cluster.Dispatch[0].Signal(syscall.SIGSTOP)

	term.press("Escape")
	term.await("The cancel is stored")
	cluster.Dispatch[0].Signal(syscall.SIGCONT)

	term.await("The turn was cancelled.")
	cliLacks(t, term.text(), "✗")
}

func TestCtrlCPutsEachInterruptedResultUnderItsOwnCall(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Calls(
		providertest.Command("sleep 601"), providertest.Command("sleep 602"), providertest.Command("touch never")))
	run := cliStart(t, env, "run", "Wait").await("sleep 601")

	run.interrupt()

	calls := strings.Split(run.want(130, ""), "● run_command ")[1:]
	for i, command := range []string{"sleep 601", "sleep 602", "touch never"} {
		// A note about a slow cancel can come between a call and its result.
		if len(calls) != 3 || !strings.HasPrefix(calls[i], command) || strings.Count(calls[i], "└") != 1 {
			t.Fatalf("want %s and one result, in %q", command, calls)
		}
	}
}
