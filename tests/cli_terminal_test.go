package tests

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

// terminal is `reins chat` in a tmux server of the test's own.
type terminal struct {
	t      *testing.T
	env    *harness.Env
	socket string
}

func openTerminal(t *testing.T, env *harness.Env, width int, args ...string) *terminal {
	t.Helper()
	term := startInTerminal(t, env, width, append([]string{"chat"}, args...)...)
	term.await("───")
	return term
}

// startInTerminal runs any command of Reins there.
func startInTerminal(t *testing.T, env *harness.Env, width int, args ...string) *terminal {
	t.Helper()
	harness.Program(t, "tmux")
	env.WriteConfig()
	// A socket's path has to be short.
	dir, err := os.MkdirTemp("", "tmux")
	harness.Must(t, err)
	term := &terminal{t, env, filepath.Join(dir, "s")}
	t.Cleanup(func() {
		// The client has to be gone before its folders are removed.
		if !strings.Contains(term.text(), "[exit") {
			term.press("C-c", "C-c", "C-c", "C-c")
			term.await("[exit")
		}
		term.tmux("kill-server")
		os.RemoveAll(dir)
	})
	const script = `trap : INT; "$@"; trap "" INT; echo "[exit $?]"; exec cat`
	term.tmux(append([]string{"new-session", "-d", "-x", fmt.Sprint(width), "-y", "24", "sh", "-c", script, "sh", harness.Binary(t)}, args...)...)
	return term
}

func (term *terminal) tmux(args ...string) string {
	term.t.Helper()
	cmd := exec.Command(harness.Program(term.t, "tmux"), append([]string{"-u", "-f", os.DevNull, "-S", term.socket}, args...)...)
	cmd.Dir, cmd.Env = term.env.Workspace.Path, term.env.Vars
	return harness.Run(term.t, cmd).Want(0).Stdout
}

func (term *terminal) press(keys ...string) { term.tmux(append([]string{"send-keys"}, keys...)...) }

func (term *terminal) write(text string) { term.tmux("send-keys", "-l", text) }

func (term *terminal) send(text string) {
	term.write(text)
	term.press("Enter")
}

// text is the scrollback and the screen.
func (term *terminal) text() string { return term.tmux("capture-pane", "-p", "-S", "-") }

// screen is the window alone.
func (term *terminal) screen() string { return term.tmux("capture-pane", "-p") }

// await waits until the terminal shows all the texts, however they are wrapped.
func (term *terminal) await(texts ...string) {
	term.t.Helper()
	for _, text := range texts {
		term.until("showed "+text, func() bool { return strings.Contains(unwrapped(term.text()), text) })
	}
}

// awaitNo waits until a text has left the window.
func (term *terminal) awaitNo(text string) {
	term.t.Helper()
	term.until("dropped "+text, func() bool { return !strings.Contains(unwrapped(term.screen()), text) })
}

// awaitFormat waits until one of tmux's variables, such as pane_title, holds a text.
func (term *terminal) awaitFormat(name, text string) {
	term.t.Helper()
	term.until("had "+text+" in "+name, func() bool { return strings.Contains(term.tmux("display-message", "-p", "#{"+name+"}"), text) })
}

func (term *terminal) until(what string, holds func() bool) {
	term.t.Helper()
	for deadline := time.Now().Add(testkit.Patience); !holds(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			term.t.Fatalf("the terminal never %s:\n%s", what, term.text())
		}
	}
}

func unwrapped(text string) string { return strings.Join(strings.Fields(text), " ") }

func (term *terminal) wantCount(text string, want int) {
	term.t.Helper()
	if got := strings.Count(unwrapped(term.text()), text); got != want {
		term.t.Errorf("%q is shown %d times, want %d:\n%s", text, got, want, term.text())
	}
}

func (term *terminal) leave() {
	term.t.Helper()
	term.press("C-d")
	term.await("[exit 0]")
}

func TestTerminalGoesThroughPlanGoalPermissionCancelAndResume(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "",
		cliPlan("Write one file"), providertest.Say("The **first** plan."),
		cliPlan("Write a.txt"), providertest.Say("The second plan."),
		writeFile("a.txt", "hello\n"), providertest.Say("Carried out."),
		providertest.Run("exit 3"), providertest.Say("Half way."), cliCompleteGoal(), providertest.Say("Reached."),
		cliAskToWrite("b.txt"), writeFile("b.txt", "hello\n"), providertest.Say("Wrote b."),
		providertest.Run("sleep 600"),
		providertest.Say("Welcome back."))
	term := openTerminal(t, env, 100)

	term.write("/pl")
	term.press("Tab", "Enter")
	term.await("chat · workspace-write · Plan gate closed")
	term.send("Add a file")
	term.await("The first plan.", "Plan revision 1 waits", "/plan approve")
	term.press("Enter") // nothing is selected, so this approves nothing
	term.send("Name it a.txt")
	term.await("Plan revision 2 waits", "/plan approve")
	if env.Workspace.Has("a.txt") {
		t.Fatal("a file was written before approval")
	}
	term.press("Down", "Enter")
	term.await("revision 2 approved", "created a.txt", "+hello", "Carried out.")

	term.send("/goal Finish the job")
	term.await("It stops after 256 rounds", "exit 3", "Round 2", "Reached.", "workspace-write · Goal complete")

	term.send("/permission read-only")
	term.send("Write b")
	term.await("asks for permission to: write "+env.Workspace.Join("b.txt"), "The model's reason, in its own words: │ Trust me.", "once Allow it")
	term.send("once")
	term.await("allowed once", "Wrote b.")

	term.send("Take your time")
	term.await("Running run_command")
	term.send("And then this")
	term.await("queued: And then this")
	term.press("Escape")
	term.await("The turn was cancelled", "› And then this ─")
	term.press("C-c", "C-d")
	term.await("To come back", "[exit 0]")

	term = openTerminal(t, env, 100, "--continue")
	term.await("› Add a file", "Wrote b.", "The turn was cancelled", "chat · read-only")
	term.send("I am back")
	term.await("Welcome back.")
	if last := env.Model.Last(); !last.Contains("Wrote b.") || last.Contains("And then this") || !env.Workspace.Has("b.txt") {
		t.Error("want the resumed conversation to hold what ran, and not what was taken back")
	}
}

func TestTerminalStreamsSteersAndTakesSeveralLines(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	held := providertest.Run("true")
	held.Hold = release
	env := harness.New(t, "", held, providertest.Say("Steered."), providertest.Reply{Text: "- half a **reply", Fault: providertest.Stall})
	term := openTerminal(t, env, 80)

	term.write("line one")
	term.press("C-j")
	term.send("line two")
	harness.Contains(t, env.Model.Wait(1).LastUser(), "line one\nline two")
	term.await("Working")
	term.write("turn left")
	term.press("C-s")
	term.await("steering: turn left")
	close(release)
	term.await("› turn left", "Steered.")
	harness.Contains(t, env.Model.Wait(2).LastUser(), "turn left")

	term.send("/fork")
	term.await("a fork of")
	term.press("Up", "Up", "Enter")
	term.await("• half a")
	harness.Contains(t, env.Model.Wait(3).LastUser(), "turn left")
	if text := term.text(); strings.Count(text, "Steered.") != 1 {
		t.Errorf("the fork showed its history again:\n%s", text)
	}
}

func TestTerminalPassesOnNoEscapeSequenceAndRunsNoOptionAsACommand(t *testing.T) {
	t.Parallel()
	const retitle = "\x1b]2;owned\x07"
	ask := providertest.Use("ask_user", providertest.Args{"question": "Well?" + retitle, "options": []string{"/permission yolo"}})
	ask.Text = retitle
	env := harness.New(t, "", providertest.Run(`printf '\033]2;owned\a'`), ask, providertest.Say("Thanks."))
	term := openTerminal(t, env, 80)

	term.send("Go")
	term.await("Well?␛]2;owned", "1 /permission yolo")
	term.press("Down", "Enter")
	term.await("answered: /permission yolo", "Thanks.", "chat · workspace-write")

	if title := term.tmux("display-message", "-p", "#{pane_title}"); strings.Contains(title, "owned") {
		t.Errorf("the terminal's title is now %q", title)
	}
}

func TestTerminalFitsANarrowWindowWithNoColourAndLosesNoLine(t *testing.T) {
	t.Parallel()
	var reply strings.Builder
	var want []string
	for i := range 80 {
		fmt.Fprintf(&reply, "- item %d is too long for this window\n", i)
		want = append(want, fmt.Sprintf("• item %d is too long for this window", i))
	}
	env := harness.New(t, cliPostureConfig, providertest.Reply{Text: reply.String(), Chunk: 40})
	env.Vars = append(env.Vars, "NO_COLOR=1")
	term := openTerminal(t, env, 30, "--posture", "audit", "--plan", "List")

	term.await("› List "+strings.Join(want, " ")+" ? Plan revision 1", "workspace-write", "posture audit", "Plan gate closed")

	if styled := term.tmux("capture-pane", "-p", "-e", "-S", "-"); strings.Contains(styled, "\x1b[3") {
		t.Errorf("colour was used: %q", styled)
	}
}

func TestTerminalReconnectsAndShowsNothingTwice(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Say("Before."), providertest.Say("After."))
	srv := env.Serve()
	term := openTerminal(t, env, 80, "--server", srv.Addr)
	term.send("One")
	term.await("Before.")

	srv.Kill()
	term.await("Reconnecting")
	term.send("Two")
	srv.Start()

	term.await("› Two After.")
	if text := term.text(); strings.Count(text, "Before.") != 1 {
		t.Errorf("want each reply once:\n%s", text)
	}
}

func TestTerminalLearnsOfAPlanThatACommandHidWhenItJoined(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Say("The plan."), providertest.Say("Carried out."))
	srv := env.Serve()
	first := openTerminal(t, env, 100, "--server", srv.Addr, "--plan", "Add a file")
	first.await("Plan revision 1 waits")
	first.send("!until test -e go; do sleep 0.05; done")
	first.await("run_command")

	second := openTerminal(t, env, 100, "--server", srv.Addr, "--continue")
	second.await("run_command")
	env.Workspace.Write("go", "")
	second.await("exit 0")
	second.send("/plan approve")
	second.await("revision 1 approved", "Carried out.")
}

func TestATerminalChatThatWasNotUsedLeavesNoSession(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	term := openTerminal(t, env, 80)
	term.send("/help")
	term.await("/posture", "Ctrl-S")
	term.send("/quit")
	term.await("[exit 0]")
	env.CLI("sessions", "list").Want(0, "No sessions.")
}

func TestClosingTheTerminalCancelsTheTurn(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Hang())
	term := openTerminal(t, env, 80)
	term.send("Wait")
	term.await("Esc cancels")
	id := cliLatestSession(t, env)

	term.tmux("respawn-pane", "-k", "sh", "-c", `echo "[exit]"; exec cat`)

	env.CLI("sessions", "watch", id).Want(0, "The turn was cancelled.")
	testkit.Eventually(t, "the chat has ended", func() bool {
		replicas, _ := os.ReadDir(env.DataDir.Join("replicas"))
		return len(replicas) == 0
	})
}
