package tests

import (
	"regexp"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

const cliPostureConfig = `
[modes.audit]
framing = "Report findings; change nothing."
preset = "look-only"

[permission_presets.look-only]
readonly = true
`

func cliChat(env *harness.Env, lines ...string) harness.Output {
	env.T.Helper()
	return env.Pipe(strings.Join(lines, "\n"), "chat")
}

func TestPipedChatFinishesEachLineBeforeTheNext(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", writeFile("a.txt", "hello\n"), providertest.Say("One."), writeFile("b.txt", "hello\n"), providertest.Say("Two."))

	out := env.Pipe("\uFEFF/Mode DEV\r\n\r\n/etc/hosts first\r\n/mode plan\r\nsecond", "chat").Want(0, "Mode: dev", "Mode: plan")

	cliWantStdout(t, out, "One.\nTwo.\n")
	harness.Contains(t, env.Model.Wait(1).LastUser(), "/etc/hosts first")
	if !env.Workspace.Has("a.txt") || env.Workspace.Has("b.txt") {
		t.Error("want the first turn to write, and the second, in plan mode, not to")
	}
}

func TestPipedChatOpensItsSessionBeforeItReadsALine(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	srv := env.Serve()
	cmd := env.Command("chat", "--json", "--server", srv.Addr, "--data-dir", env.DataDir.Path)
	stdin, err := cmd.StdinPipe()
	harness.Must(t, err)
	harness.Must(t, cmd.Start())

	testkit.Eventually(t, "there is a session", func() bool {
		return len(harness.Call(t, srv.Sessions.ListSessions, &reinsv1.ListSessionsRequest{}).GetSessions()) == 1
	})

	stdin.Close()
	harness.Must(t, cmd.Wait())
}

func TestPipedChatUnderJSONPrintsOnlyEvents(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Say("A plan."))

	out := env.Pipe("/help\n/plan\nThink\n/usage\n", "chat", "--json").Want(0, "/posture", "cache hit rate")

	events := out.Events()
	events.WantOutcome(t, reinsv1.Outcome_OUTCOME_PLAN_READY)
	for i, e := range events[:len(events)-1] {
		if e.GetSeq() != uint64(i+1) {
			t.Fatalf("want each event once and then one result, got\n%s", events)
		}
	}
}

func TestSlashCommandsListTheChoicesAndMarkTheActiveOne(t *testing.T) {
	t.Parallel()
	env := harness.New(t, cliPostureConfig)

	out := cliChat(env, "/mode", "/mode full_auto", "/mode", "/posture", "/posture AUDIT", "/posture", "/permission yolo", "/permission",
		"/persona minimal", "/persona", "/persona default", "/backend", "/goal", "/posture off", "/status").Want(0)

	harness.Contains(t, out.Stdout, "* chat", "* full-auto", "  diagnose", "* off", "* audit", "* full-access", "* minimal", "main", "no Goal", "Plan gate")
}

func TestABadSlashCommandChangesNothingAndTheChatGoesOn(t *testing.T) {
	t.Parallel()
	env := harness.New(t, cliPostureConfig, providertest.Say("Still here."))
	refusals := map[string]string{
		"/mode audit":      "use /posture audit",
		"/posture plan":    "use /mode plan",
		"/mode read-only":  "use /permission read-only",
		"/mode fast":       "chat, dev, admin",
		"/posture nope":    "nope",
		"/permission root": "workspace-write",
		"/plan approve":    "no plan waits",
		"/plan the work":   "send /plan alone",
		"/goal stop":       "/goal pause",
		"/goal resume":     "Goal",
		"/new please":      "takes no argument",
		"/resume":          "no earlier session",
		"/why not":         "write PATH",
		"/exit":            "use /quit",
		"/tmp is full":     "in quotes",
		"/fork 1":          "finished 0 turns",
		"/frobnicate":      "/help",
	}
	var lines, wants []string
	for line, want := range refusals {
		lines, wants = append(lines, line), append(wants, want)
	}

	out := cliChat(env, append(lines, "/status", "Hello")...).Want(2, wants...)

	if got := strings.Count(out.Stderr, "✗"); got != len(refusals) {
		t.Errorf("%d lines were refused, want %d\n%s", got, len(refusals), out)
	}
	harness.Contains(t, strings.Join(strings.Fields(out.Stdout), " "), "Mode chat Permission workspace-write Posture off Plan gate open", "Still here.")
}

func TestPipedChatRevisesRejectsAndApprovesAPlan(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "",
		cliPlan("Write a"), writeFile("early.txt", "hello\n"), providertest.Say("Plan one."),
		providertest.Say("Plan two."), providertest.Say("Plan three."), providertest.Say("Plan four."),
		writeFile("a.txt", "hello\n"), providertest.Say("Done."))

	cliChat(env, "/plan", "Add a", "/why", "/plan revise shorter", "shorter still", "/plan reject", "Try again", "/plan approve be quick", "/facts").
		Want(0, "Last refused: write_file", "Denied by plan-gate", "revision 1 to be revised", "revision 3 rejected", "revision 4 approved", "open todo")

	harness.Contains(t, env.Model.Last().LastUser(), "be quick")
	if env.Workspace.Has("early.txt") || !env.Workspace.Has("a.txt") {
		t.Error("want a write after approval, and none before")
	}
}

func TestALineThatStartsNoTurnRepeatsNoAnswer(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"/plan reject", "/plan off"} {
		env := harness.New(t, "", providertest.Say("Plan one."), providertest.Say("Plan two."))

		cliWantStdout(t, cliChat(env, "/plan", "Add a", line).Want(0), "Plan one.\n")

		cliChat(env, "/plan", "Add b").Want(0, "Plan two.")
		cliWantStdout(t, env.Pipe(line, "chat", "--continue").Want(0), "")
	}
}

func TestTheNextPipedPromptIsNeverTakenForAYes(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "",
		cliAskToWrite("a.txt"), writeFile("a.txt", "hello\n"), providertest.Say("Refused."),
		cliAskToWrite("b.txt"), writeFile("b.txt", "hello\n"), providertest.Say("Allowed."),
		cliAskToWrite("c.txt"))

	cliChat(env, "/permission read-only", "Write a", "yes, and write more", "Write b", "session", "Write c").Want(3, "allowed for the session")

	if env.Workspace.Has("a.txt") || !env.Workspace.Has("b.txt") {
		t.Error("want only the plain answer to allow a write")
	}
}

func TestSlashGoalShowsItsLimitsAndCanBeResumedAndCleared(t *testing.T) {
	t.Parallel()
	env := harness.NewFunc(t, "", func(*providertest.Request) providertest.Reply { return providertest.Say("Thinking.") })

	cliChat(env, "/goal Tidy up", "/goal", "/goal resume", "/goal clear", "/goal").
		Want(3, "stops after 256 rounds, or 3 rounds in a row without progress", "It is blocked", "no_progress", "Goal resumed", "Goal cleared", "no Goal")

	if got := env.Model.Count(); got != 6 {
		t.Errorf("%d rounds ran, want three before and three after the resume", got)
	}
}

func TestSlashForkResumeCompactAndNewKeepTheRightHistory(t *testing.T) {
	t.Parallel()
	env := harness.NewFunc(t, "", func(*providertest.Request) providertest.Reply { return providertest.Say("Noted.") })

	cliChat(env, "apple", "/fork", "banana", "/resume", "cherry", "/compact keep fruit", "/new", "damson").Want(0, "a fork of", "Resumed session", "summary")

	fruit := regexp.MustCompile(`apple|banana|cherry|damson|keep fruit`)
	for n, want := range map[int]string{2: "apple banana", 3: "apple cherry", 4: "apple cherry keep fruit", 5: "damson"} {
		if got := strings.Join(fruit.FindAllString(string(env.Model.Wait(n).Body), -1), " "); got != want {
			t.Errorf("request %d holds %q, want %q", n, got, want)
		}
	}
}

func TestForkTakesATurnByItsNumber(t *testing.T) {
	t.Parallel()
	env := harness.NewFunc(t, "", func(*providertest.Request) providertest.Reply { return providertest.Say("Noted.") })

	cliChat(env, "apple", "banana", "cherry", "/fork 2", "damson").Want(0)
	fork := strings.TrimSpace(env.CLI("sessions", "fork", cliLatestSession(t, env), "--turn", "1").Want(0).Stdout)
	env.CLI("run", "--session", fork, "guava").Want(0)

	fruit := regexp.MustCompile(`apple|banana|cherry|damson|guava`)
	for n, want := range map[int]string{4: "apple banana damson", 5: "apple guava"} {
		if got := strings.Join(fruit.FindAllString(string(env.Model.Wait(n).Body), -1), " "); got != want {
			t.Errorf("request %d holds %q, want %q", n, got, want)
		}
	}
}

func TestAPipedChatThatWasNotUsedDoesNotHideTheSessionToContinue(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Say("Hi."))
	cliChat(env, "Hello").Want(0)
	used := cliLatestSession(t, env)

	cliChat(env, "/help").Want(0)
	env.Pipe("/status", "chat", "--continue").Want(0, used)

	// Under --json the session is kept, since its id has been printed.
	env.Pipe("", "chat", "--json").Want(0)
	env.Pipe("/status", "chat", "--continue").Want(0, used)

	// A script that has set a session up must not find an older one in its place.
	cliChat(env, "/mode admin").Want(0)
	env.Pipe("/status", "chat", "--continue").Want(0, "admin")
	for _, flag := range [][2]string{{"--permission", "read-only"}, {"--mode", "auto"}, {"--permission", "full-access"}} {
		env.Pipe("", "chat", flag[0], flag[1]).Want(0)
		env.Pipe("/status", "chat", "--continue").Want(0, flag[1])
	}
}

func TestSlashResumeReachesTheConversationsBeforeSlashNew(t *testing.T) {
	t.Parallel()
	fruit := regexp.MustCompile(`apple|banana|cherry|damson`)
	for lines, want := range map[string]string{
		"apple /new banana /resume damson":             "apple damson",
		"apple /new /resume damson":                    "apple damson",
		"apple /new banana /new /new /resume damson":   "banana damson",
		"apple /new banana /resume /resume damson":     "banana damson",
		"apple /new banana /new cherry /resume damson": "banana damson",
	} {
		t.Run(lines, func(t *testing.T) {
			t.Parallel()
			env := harness.NewFunc(t, "", func(*providertest.Request) providertest.Reply { return providertest.Say("Noted.") })
			cliChat(env, strings.Fields(lines)...).Want(0, "Resumed")
			if got := strings.Join(fruit.FindAllString(string(env.Model.Last().Body), -1), " "); got != want {
				t.Errorf("the last request holds %q, want %q", got, want)
			}
		})
	}
}

func TestACallThatOnlyLooksShowsWhatWasAskedAndWhatCameOfIt(t *testing.T) {
	t.Parallel()
	type args = providertest.Args
	env := harness.New(t, "",
		providertest.Calls(
			providertest.Tool("read_git", args{"operation": "diff", "revision": "HEAD"}), providertest.Tool("grep", args{"pattern": "pear", "glob": "*.txt", "context": 1}),
			providertest.Tool("grep", args{"pattern": "plum"}), providertest.Tool("find_files", args{"pattern": "*.txt"}), providertest.Tool("list_dir", args{"path": "sub"})),
		cliBackground("echo ready; sleep 600"), providertest.Use("job", args{"id": 1, "until": "ready"}), providertest.Use("job", args{}), providertest.Say("Seen."))
	env.Workspace.Fill(map[string]string{"a.txt": "pear\n", "sub/b.txt": "fig\npear\npear\n"})
	env.Workspace.Commit()
	env.Workspace.Write("a.txt", "pear\nquince\n")

	out := cliChat(env, "Look", "/jobs", "/jobs 1", "/jobs 7").Want(2, "there is no job 7")

	harness.Contains(t, unwrapped(out.Stderr), "read_git diff HEAD └", "+quince", "grep pear *.txt └ 3 matches in 2 files", "grep plum └ No matches", "find_files *.txt └ 2 files",
		"list_dir sub └ 1 name", "sleep 600 └ Started job 1", "job 1 until ready └ job 1: still running ready", "job list └ job 1: still running", "Job 1 ends with the chat")
	harness.Contains(t, unwrapped(out.Stdout), "1 running", "ready · Job 1 is running: echo ready; sleep 600")
}

func TestSlashDiffShowsMoreThanOneAnswerHolds(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")

	out := cliChat(env, "!for f in a b c; do seq -f $f%090g 9000 > $f; done", "/diff").Want(0)

	if got := strings.Count(out.Stdout, "\n+"); got != 3*9001 || strings.Contains(out.Stdout, "left out") {
		t.Errorf("the diff has %d added lines and headers", got)
	}
}

func cliBackground(command string) providertest.Reply {
	return providertest.Use("run_command", providertest.Args{"command": command, "background": true})
}
