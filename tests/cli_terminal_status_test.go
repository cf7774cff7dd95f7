package tests

import (
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

// cliUntil is a command that waits for a file.
func cliUntil(name string) string { return "until [ -e " + name + " ]; do sleep 0.05; done" }

func TestTerminalShowsLiveOutputAndJobsAndAsksBeforeItEndsThem(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", cliBackground("echo $((6*7)) served; sleep 600"), cliBackground(cliUntil("end")+"; exit 3"), cliBackground("sleep 601"), providertest.Say("Started."))
	term := openTerminal(t, env, 50)

	term.write("!echo $((1+1)) so far; " + cliUntil("go"))
	term.await("Enter runs it in the sandbox")
	term.press("Enter")
	term.await("│ 2 so far")
	env.Workspace.Write("go", "")
	term.await("exit 0")
	term.send("Start them")
	term.await("Started.", "3 jobs")
	env.Workspace.Write("end", "")
	term.await("Job 2 has ended (exit code 3)", "2 jobs")

	term.send("/jobs")
	term.await("1 running", "2 exit code 3 until")
	term.send("/jobs 1")
	term.await("Job 1: echo", "42 served")
	term.press("q")
	term.write("/jobs s")
	term.await("/jobs stop 3 sleep 601")
	term.press("Down", "Down", "Enter")
	term.await("Job 3 was stopped", "· 1 job ·")

	term.press("C-c")
	term.await("Ctrl-C again leaves, and ends 1 job")
	term.send("/quit")
	term.await("Leave, and end 1 job?")
	term.send("no")
	term.await("Nothing was done.")
	// The job is the first session's, and would end all the same.
	term.send("/fork")
	term.await("a fork of")
	term.awaitNo("· 1 job ·")
	term.press("C-d")
	term.await("Leave, and end 1 job?")
	term.leave()
}

func TestLeavingAServerEndsNoJobAndSaysSo(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", cliBackground("sleep 600"), providertest.Say("Started."))
	srv := env.Serve()
	term := openTerminal(t, env, 80, "--server", srv.Addr, "Start")
	term.await("Started.", "1 job")

	term.leave()

	term.await("Job 1 goes on running on the server: sleep 600")
	openTerminal(t, env, 80, "--server", srv.Addr, "--continue").await("1 job")
}

func TestTerminalShowsTheModelBranchAndContextAndCallsForItsHuman(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	ask := providertest.Use("ask_user", providertest.Args{"question": "Which?"})
	ask.Hold = release
	env := harness.New(t, "", providertest.Run("seq 2000"), ask, providertest.Say("Thanks."))
	env.Workspace = env.Workspace.Sub("app\x07\x1b]2;owned")
	env.Workspace.Write("a", "")
	env.Workspace.Commit()
	env.Workspace.Git("checkout", "-b", "fix/\u009b2J")
	term := openTerminal(t, env, 120, "--model", "the-model")
	term.await("chat · workspace-write · the-model · on fix/\uFFFD2J")
	term.awaitFormat("pane_title", "Reins · app␇␛]2;owned")

	term.send("Mend it")
	term.awaitFormat("pane_title", "Working · app␇␛]2;owned · Mend it")
	term.await("exit 0", "% full")
	term.awaitFormat("window_bell_flag", "0")
	term.press("C-o")
	term.await("run_command seq 2000", "q closes")
	close(release)
	term.awaitFormat("pane_title", "Needs you: question")
	term.awaitFormat("window_bell_flag", "1")
	term.await("The agent waits for you")
	term.press("q")
	term.await("Which?")

	env.Workspace.Git("checkout", "-b", "other")
	term.send("That one")
	term.await("Thanks.", "on other")
	term.awaitFormat("pane_title", "Reins · ")
	term.send("/new")
	term.awaitNo("% full")
}

func TestTerminalRingsAtATurnsEndOnlyIfItsHumanHasLookedAway(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Say("One."), providertest.Say("Two."))
	term := openTerminal(t, env, 80, "First")
	term.await("One.", "% full")
	term.awaitNo("Esc cancels")
	term.awaitFormat("window_bell_flag", "0")

	const focusLost = "\x1b[O"
	term.send(focusLost + "Second")

	term.awaitFormat("window_bell_flag", "1")
}

func TestTerminalShowsAGoalsFactsOnce(t *testing.T) {
	t.Parallel()
	write, done := writeFile("a.txt", "hello\n"), providertest.Say("Reached.")
	var many []providertest.Call
	for i := range 110 {
		many = append(many, providertest.Tool("read_file", providertest.Args{"path": "a.txt", "limit": i + 1}))
	}
	own := providertest.Use("create_goal", providertest.Args{"objective": "Finish"})
	for name, c := range map[string]struct {
		prompt  string
		replies []providertest.Reply
	}{
		"whose last round is longer than a replay": {"/goal Finish", []providertest.Reply{write, providertest.Calls(many...), cliCompleteGoal(), done}},
		"with a long round before the last":        {"/goal Finish", []providertest.Reply{write, providertest.Calls(many...), providertest.Say("Half."), cliCompleteGoal(), done}},
		"that the model sets and ends in one turn": {"Finish", []providertest.Reply{own, write, cliCompleteGoal(), done}},
		"that the model sets in an earlier turn":   {"Finish", []providertest.Reply{own, write, providertest.Say("Half."), cliCompleteGoal(), done}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, "", c.replies...)
			for _, args := range [][]string{{c.prompt}, {"--continue"}} {
				term := openTerminal(t, env, 80, args...)
				term.await("Reached.", "Goal complete")
				term.awaitNo("Esc cancels")
				term.send("/usage")
				term.await("cache hit rate")
				term.wantCount("Facts seen by the host", 1)
				term.leave()
			}
		})
	}
}

func TestTerminalPicksAConversationByItsTitle(t *testing.T) {
	t.Parallel()
	env := harness.NewFunc(t, "", func(r *providertest.Request) providertest.Reply {
		return providertest.Say("Noted " + strings.Fields(r.LastUser())[len(strings.Fields(r.LastUser()))-1] + ".")
	})
	cliChat(env, "A title that is far too long to fit beside its age: apple", "/new", "About a banana").Want(0)
	env.Pipe("", "chat", "--json").Want(0)
	term := openTerminal(t, env, 50, "About a cherry")
	term.await("Noted cherry.")
	term.awaitNo("Esc cancels")
	term.send("/new")
	term.send("About a damson")
	term.await("Noted damson.")

	term.send("/resume")
	term.await("Resume a conversation ▸ About a cherry", "s ago About a banana", "s ago A title that is far too long")
	term.wantCount("(no title)", 0)
	term.press("Enter")
	term.await("Resumed an earlier conversation")
	term.send("/resume")
	term.await("Resume a conversation ▸ About a damson")
	term.wantCount("ago About a cherry", 0)
	term.write("zzz")
	term.await("Nothing matches.")
	term.press("Enter", "C-u")
	term.send("APPLE title")
	term.await("Noted apple.")
	term.send("And a fig")
	term.await("Noted fig.")

	if last := env.Model.Last(); !last.Contains("apple") || last.Contains("banana") || last.Contains("zzz") {
		t.Errorf("the resumed conversation is not the first one alone: %s", last.Body)
	}
}

func TestATerminalChatWithNothingAskedDoesNotHideTheLastRealOne(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Say("The real one."))
	cliChat(env, "Hello").Want(0)
	openTerminal(t, env, 80, "--mode", "dev").leave()
	term := openTerminal(t, env, 80, "--permission", "read-only")
	term.send("/plan")
	term.await("Plan gate closed")
	term.leave()
	if got := strings.Count(env.CLI("sessions", "list").Want(0).Stdout, "ses_"); got != 1 {
		t.Errorf("there are %d sessions", got)
	}
	openTerminal(t, env, 80, "--mode", "admin") // It is still open.

	openTerminal(t, env, 80, "-c").await("The real one.", "chat · workspace-write")
}

func TestTheInputHistoryOutlastsItsChatButNotItsSession(t *testing.T) {
	t.Parallel()
	env := harness.NewFunc(t, "", func(*providertest.Request) providertest.Reply { return providertest.Say("Noted.") })
	env.Workspace.Write("body.json", "not for the model")
	one, two := openTerminal(t, env, 80), openTerminal(t, env, 80)
	one.send("An apple")
	one.await("Noted.")
	first := cliLatestSession(t, env)
	two.tmux("set-buffer", "curl -d @body.json localhost", ";", "paste-buffer", "-p")
	two.press("Enter")
	two.await("Noted.")
	two.write("never sent")
	two.press("C-c")
	one.leave()
	two.leave()

	term := openTerminal(t, env, 80)
	term.press("Up", "Enter")
	if got := env.Model.Wait(3).LastUser(); !strings.Contains(got, "curl -d @body.json") || strings.Contains(got, "not for the model") {
		t.Errorf("want the paste again, still with no file; got %q", got)
	}
	term.press("C-r")
	term.write("APP")
	term.await("Search what you have sent ▸ An apple")
	term.press("Enter")
	term.await("› An apple ─")

	harness.Call(t, env.Serve().Sessions.DeleteSession, &reinsv1.DeleteSessionRequest{SessionId: first})
	if kept := env.DataDir.Read("input-history.jsonl"); strings.Contains(kept, "apple") || !strings.Contains(kept, "curl") {
		t.Errorf("the history holds %q", kept)
	}
	// A server with another data folder would have left the lines.
	env.DataDir.Write("input-history.jsonl", `{"session": "`+first+`", "text": "An apple"}`)
	env.CLI("sessions", "delete", first)
	if kept := env.DataDir.Read("input-history.jsonl"); kept != "" {
		t.Errorf("the history holds %q", kept)
	}
	env.Workspace = env.Home.Sub("another")
	term = openTerminal(t, env, 80)
	term.press("Up")
	term.write("fresh")
	term.await("› fresh ─")
}
