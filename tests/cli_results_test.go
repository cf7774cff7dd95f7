package tests

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

// cliProcess is a command that runs while the test goes on.
type cliProcess struct {
	t      *testing.T
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	output harness.Dir
	exited chan struct{}
}

func cliStart(t *testing.T, env *harness.Env, args ...string) *cliProcess {
	t.Helper()
	p := &cliProcess{t: t, cmd: env.Command(args...), output: harness.TempDir(t), exited: make(chan struct{})}
	create := func(name string) *os.File {
		file, err := os.Create(p.output.Join(name))
		harness.Must(t, err)
		t.Cleanup(func() { _ = file.Close() })
		return file
	}
	var err error
	p.cmd.Stdout, p.cmd.Stderr = create("stdout"), create("stderr")
	p.stdin, err = p.cmd.StdinPipe()
	harness.Must(t, err)
	harness.Must(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		if <-p.exited; t.Failed() {
			t.Logf("reins %s printed\n%s", args, p.printed())
		}
	})
	return p
}

func (p *cliProcess) printed() string {
	return "stdout:\n" + p.output.Read("stdout") + "\nstderr:\n" + p.output.Read("stderr")
}

func (p *cliProcess) await(text string) *cliProcess {
	p.t.Helper()
	testkit.Eventually(p.t, fmt.Sprintf("%q to be printed", text), func() bool { return strings.Contains(p.printed(), text) })
	return p
}

func (p *cliProcess) send(line string) {
	p.t.Helper()
	_, err := fmt.Fprintln(p.stdin, line)
	harness.Must(p.t, err)
}

func (p *cliProcess) interrupt() { harness.Must(p.t, p.cmd.Process.Signal(syscall.SIGINT)) }

func (p *cliProcess) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// wait ends the input, and returns all that the process printed once it has exited with code.
func (p *cliProcess) wait(code int) string {
	p.t.Helper()
	_ = p.stdin.Close()
	testkit.Eventually(p.t, "the command to end", func() bool { return !p.running() })
	if got := p.cmd.ProcessState.ExitCode(); got != code {
		p.t.Fatalf("exit code %d, want %d", got, code)
	}
	return p.printed()
}

// want is wait that also requires exactly this on stdout.
func (p *cliProcess) want(code int, stdout string, texts ...string) string {
	p.t.Helper()
	printed := p.wait(code)
	if got := p.output.Read("stdout"); got != stdout {
		p.t.Fatalf("stdout is %q, want %q", got, stdout)
	}
	harness.Contains(p.t, printed, texts...)
	return printed
}

// cliHeld returns a reply that is not sent until release is called.
func cliHeld(reply providertest.Reply) (_ providertest.Reply, release func()) {
	hold := make(chan struct{})
	reply.Hold = hold
	return reply, func() { close(hold) }
}

func cliLacks(t *testing.T, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if strings.Contains(got, text) {
			t.Fatalf("%q is in:\n%s", text, got)
		}
	}
}

func cliAsk(question string) providertest.Reply {
	return providertest.Use("ask_user", providertest.Args{"question": question})
}

type cliStarter func(args ...string) *cliProcess

// cliBothWays runs a test with the services in each command's process, and in a server.
func cliBothWays(t *testing.T, test func(*testing.T, *harness.Env, cliStarter)) {
	t.Parallel()
	for _, where := range []string{"in process", "on a server"} {
		t.Run(where, func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, "")
			var flags []string
			if where == "on a server" {
				flags = []string{"--server", env.Serve().Addr}
			}
			test(t, env, func(args ...string) *cliProcess { return cliStart(t, env, append(args, flags...)...) })
		})
	}
}

// cliQueueBehind starts A, and B once A's request has reached the model.
func cliQueueBehind(env *harness.Env, start cliStarter) (a, b *cliProcess) {
	a = start("run", "Task A")
	env.Model.Wait(1)
	return a, start("run", "-c", "Task B").await("the prompt is queued")
}

func TestARunThatFailsDoesNotTakeTheAnswerOfThePromptBehindIt(t *testing.T) {
	cliBothWays(t, func(t *testing.T, env *harness.Env, start cliStarter) {
		failure, fail := cliHeld(providertest.Fail(401, "bad key"))
		answer, answerB := cliHeld(providertest.Say("B's answer."))
		env.Model.Enqueue(failure, answer)
		a, b := cliQueueBehind(env, start)

		fail()
		env.Model.Wait(2)
		a.await("Facts seen by the host")
		answerB()

		cliLacks(t, a.want(1, "", "HTTP 401"), "B's answer")
		b.want(0, "B's answer.\n", "The prompt's turn starts.")
	})
}

func TestARunThatSucceedsDoesNotTakeTheFailureOfThePromptBehindIt(t *testing.T) {
	cliBothWays(t, func(t *testing.T, env *harness.Env, start cliStarter) {
		answer, answerA := cliHeld(providertest.Say("A's answer."))
		env.Model.Enqueue(answer, providertest.Fail(401, "bad key"))
		a, b := cliQueueBehind(env, start)

		answerA()

		cliLacks(t, a.want(0, "A's answer.\n"), "HTTP 401")
		b.want(1, "", "HTTP 401")
	})
}

func TestCtrlCOnTheRunningOneOfTwoRunsCancelsTheTurnAndHandsTheQueueBack(t *testing.T) {
	cliBothWays(t, func(t *testing.T, env *harness.Env, start cliStarter) {
		env.Model.Enqueue(providertest.Hang())
		a, b := cliQueueBehind(env, start)

		a.interrupt()

		cliLacks(t, a.want(130, "", "The turn was cancelled")+b.want(130, "", "Not run: Task B"), "could not be cancelled")
	})
}

func TestCtrlCOnAQueuedRunTakesBackOnlyItsOwnPrompt(t *testing.T) {
	cliBothWays(t, func(t *testing.T, env *harness.Env, start cliStarter) {
		answer, answerA := cliHeld(providertest.Say("A's answer."))
		env.Model.Enqueue(answer, providertest.Say("C's answer."))
		a, b := cliQueueBehind(env, start)
		c := start("run", "-c", "Task C").await("the prompt is queued")

		b.interrupt()

		cliLacks(t, b.want(130, "", "Not run: Task B"), "cancelled")
		answerA()
		a.want(0, "A's answer.\n")
		c.want(0, "C's answer.\n")
	})
}

func TestCtrlCOnAQueuedChatThatHasTheSessionLetsTheOtherTurnFinish(t *testing.T) {
	t.Parallel()
	answer, answerA := cliHeld(providertest.Say("A's answer."))
	hello, greet := cliHeld(providertest.Say("Hello."))
	env := harness.New(t, "[server]\ndrain_timeout = \"100ms\"", hello, answer)
	// A is queued behind the chat's first turn, so it runs in the chat's process.
	chat := cliStart(t, env, "chat", "Hi")
	env.Model.Wait(1)
	a := cliStart(t, env, "run", "-c", "Task A").await("the prompt is queued")
	greet()
	env.Model.Wait(2)
	chat.send("Task B")

	chat.await("the prompt is queued").interrupt()

	chat.await("Not run: Task B").await("Another client's request is running")
	answerA()
	a.want(0, "A's answer.\n")
	chat.want(130, "Hello.\n")
}

func TestCtrlCOnARunThatOnlyStaysForAnotherKeepsItsOwnExitCode(t *testing.T) {
	t.Parallel()
	answer, answerA := cliHeld(providertest.Say("A's answer."))
	env := harness.New(t, "[server]\ndrain_timeout = \"100ms\"", answer, providertest.Hang())
	a, b := cliQueueBehind(env, func(args ...string) *cliProcess { return cliStart(t, env, args...) })
	answerA()

	a.await("Another client's request is running").interrupt()

	a.want(0, "A's answer.\n")
	b.want(1, "", "interrupted")
}

func TestAnAnswerEndsWithItsOwnTurnAndNotWithTheInputBehindIt(t *testing.T) {
	cliBothWays(t, func(t *testing.T, env *harness.Env, start cliStarter) {
		answer, answerA := cliHeld(providertest.Fail(401, "bad key"))
		env.Model.Enqueue(cliAsk("Which?"), answer, providertest.Say("B's answer."))
		start("run", "Task A").want(3, "", "Which?")
		a := start("run", "-c", "That one")
		env.Model.Wait(2)
		b := start("run", "-c", "Task B").await("the prompt is queued")

		answerA()

		cliLacks(t, a.want(1, "", "HTTP 401"), "B's answer")
		b.want(0, "B's answer.\n")
	})
}

func TestInputThatWaitedBehindAQuestionRunsAfterTheAnswerAndIsNotItsResult(t *testing.T) {
	t.Parallel()
	for command, stdout := range map[string]string{"run": "A's answer.\n", "chat": "A's answer.\nB's answer.\n"} {
		question, ask := cliHeld(cliAsk("Which?"))
		env := harness.New(t, "", question, providertest.Say("A's answer."), providertest.Run("echo done > b.txt"), providertest.Say("B's answer."))
		a, b := cliQueueBehind(env, func(args ...string) *cliProcess { return cliStart(t, env, args...) })
		ask()
		a.want(3, "", "Which?")
		b.want(3, "", "Which?", "The prompt stays queued")

		cliWantStdout(t, env.CLI(command, "-c", "That one").Want(0, "B's answer."), stdout)
		harness.Contains(t, env.Workspace.Read("b.txt"), "done")
	}
}

func TestARevisionOfAPlanEndsWithItsOwnTurn(t *testing.T) {
	cliBothWays(t, func(t *testing.T, env *harness.Env, start cliStarter) {
		second, revise := cliHeld(providertest.Say("Second plan."))
		env.Model.Enqueue(cliPlan("Paint it"), providertest.Say("First plan."), second, providertest.Fail(401, "bad key"))
		start("run", "--plan", "Paint").want(0, "First plan.\n")
		a := start("run", "-c", "Use two coats")
		env.Model.Wait(3)
		b := start("run", "-c", "Task B").await("the prompt is queued")

		revise()

		cliLacks(t, a.want(0, "Second plan.\n"), "HTTP 401")
		b.want(1, "", "HTTP 401")
	})
}

func TestAResumedGoalEndsWithItsOwnResult(t *testing.T) {
	cliBothWays(t, func(t *testing.T, env *harness.Env, start cliStarter) {
		closing, finish := cliHeld(providertest.Say("Goal met."))
		env.Model.Enqueue(providertest.Say("Not yet."), cliCompleteGoal(), closing, providertest.Fail(401, "bad key"))
		start("run", "--goal", "--max-rounds", "1", "Do it").wait(3)
		a := start("run", "--goal", "-c")
		_ = a.stdin.Close()
		env.Model.Wait(3)
		b := start("run", "-c", "Task B").await("the prompt is queued")

		finish()

		cliLacks(t, a.want(0, "Goal met.\n"), "HTTP 401")
		b.want(1, "", "HTTP 401")
	})
}

func TestAnAnswerInARoundEndsWithTheGoalsOutcome(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", cliAsk("Which?"), providertest.Say("Half way."))
	env.CLI("run", "--goal", "Do it").Want(3, "Which?")

	cliWantStdout(t, env.CLI("run", "-c", "That one").Want(3, "To go on: reins run --goal"), "Half way.\n")
}

func TestPipedChatShowsTheResultsOfItsOwnLinesOnly(t *testing.T) {
	t.Parallel()
	question, ask := cliHeld(cliAsk("Which?"))
	env := harness.New(t, "", providertest.Say("One."), question, providertest.Say("Answered."), providertest.Say("Two."), providertest.Hang())
	srv := env.Serve()
	chat := cliStart(t, env, "chat", "--server", srv.Addr)
	chat.send("First")
	chat.await("Facts seen by the host")
	other := srv.Session(cliLatestSession(t, env))

	other.Start("Another client's")
	chat.send("Second")
	chat.await("the prompt is queued")
	ask()
	chat.send("That one")
	chat.await("Two.")
	// A line that starts no work waits for none.
	other.Start("Never ends")
	chat.send("/mode dev")

	chat.want(0, "One.\nAnswered.\nTwo.\n", "Mode: dev")
}

func TestACancelThatIsNotYetEnforcedIsNoFailure(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Run("touch started; sleep 600"))
	cluster := env.Cluster(harness.Replicas{})
	run := cliStart(t, env, "run", "--server", cluster.Session[0].Addr, "Wait")
	testkit.Eventually(t, "the command to run", func() bool { return env.Workspace.Has("started") })
	cluster.Dispatch[0].Signal(syscall.SIGSTOP)

	run.interrupt()
	run.await("The cancel is stored")
	id := harness.Call(t, cluster.Session[0].Sessions.ListSessions, &reinsv1.ListSessionsRequest{}).GetSessions()[0].GetId()
	stop := func() harness.Output { return env.CLI("sessions", "stop", "--server", cluster.Session[0].Addr, id) }
	stop().Want(1, "not yet enforced")
	cluster.Dispatch[0].Signal(syscall.SIGCONT)

	cliLacks(t, run.want(130, "", "The turn was cancelled"), "could not be cancelled")
	stop().Want(0, "Stopped")
}

func TestRunAndChatRideThroughARestartOfTheServer(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"run", "chat", "run --json"} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, "[server]\ndrain_timeout = \"100ms\"",
				providertest.Run("echo once >> log"), providertest.Hang(), providertest.Run("echo after"), providertest.Say("Finished."))
			srv := env.Serve()
			p := cliStart(t, env, append(strings.Fields(command), "--server", srv.Addr, "Work")...)
			env.Model.Wait(2)

			srv.Restart()

			if printed := p.wait(0); command == "run --json" {
				stored := env.CLI("sessions", "watch", "--json", "--server", srv.Addr, cliLatestSession(t, env)).Want(0).Stdout
				// The last line is the result, which has the time of its own stream.
				harness.Contains(t, printed, "stdout:\n"+stored[:strings.LastIndex(stored, `{"time"`)]+`{"time"`)
				cliOnce(t, printed, `"turnStarted"`, `"handedOver"`, `"takenOver"`, `"turnEnded"`)
			} else {
				cliOnce(t, p.want(0, "Finished.\n"), "● run_command echo once", "taken the work over", "● run_command echo after")
			}
			cliOnce(t, env.Workspace.Read("log"), "once")
		})
	}
}

// cliOnce requires each text exactly once, and in this order.
func cliOnce(t *testing.T, got string, texts ...string) {
	t.Helper()
	last := -1
	for _, text := range texts {
		at := strings.Index(got, text)
		if strings.Count(got, text) != 1 || at < last {
			t.Fatalf("want %q once each and in order, but %q is not, in:\n%s", texts, text, got)
		}
		last = at
	}
}
