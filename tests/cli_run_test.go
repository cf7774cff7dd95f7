package tests

import (
	"bytes"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

func cliAskToWrite(path string) providertest.Reply {
	return providertest.Use("request_permissions", providertest.Args{"write_paths": []string{path}, "reason": "Trust me."})
}

func cliPlan(step string) providertest.Reply {
	return providertest.Use("update_plan", providertest.Args{"plan": []providertest.Args{{"step": step, "status": "pending"}}})
}

func cliCompleteGoal() providertest.Reply {
	return providertest.Use("update_goal", providertest.Args{"status": "complete", "reason": "All is done."})
}

func cliWantStdout(t *testing.T, out harness.Output, want string) {
	t.Helper()
	if out.Stdout != want {
		t.Fatalf("stdout is not %q\n%s", want, out)
	}
}

func TestRunFixesAFailingGoTest(t *testing.T) {
	t.Parallel()
	project := harness.GoProject()
	env := harness.New(t, "", project.Repair()...)
	env.Workspace.Fill(project.Files)
	env.ShareGoCache()

	out := env.CLI("run", "Fix the failing test").Want(0)

	cliWantStdout(t, out, "Fixed.\n")
	harness.Contains(t, env.Model.Wait(2).LastResult(), "Add(2, 3) = -1")
	harness.Contains(t, env.Workspace.Read(project.Source), project.Fix)
	harness.Contains(t, out.Stderr, "exit 1", "+func Add(a, b int) int { return a + b }", "exit 0", "passed  go test ./...", "modified  add.go")
}

func TestRunTakesItsPromptFromArgumentsAndStdin(t *testing.T) {
	t.Parallel()
	env := harness.NewFunc(t, "", func(*providertest.Request) providertest.Reply { return providertest.Say("Read.") })

	env.Pipe("\uFEFFfirst\r\nsecond \xff\r\n", "run").Want(0)
	harness.Contains(t, env.Model.Last().LastUser(), "first\nsecond \uFFFD")

	env.Pipe("the log", "run", "Explain", "this:", "-").Want(0)
	harness.Contains(t, env.Model.Last().LastUser(), "Explain this:", "the log")
}

func TestRunPrintsOnlyTheFinalAnswerOnStdout(t *testing.T) {
	t.Parallel()
	looking := providertest.Run("true")
	looking.Text = "Looking."
	env := harness.New(t, "", looking, providertest.Say("One round done."), cliCompleteGoal(), providertest.Say("All done."))

	out := env.CLI("run", "--goal", "Do it").Want(0)

	cliWantStdout(t, out, "All done.\n")
	harness.Contains(t, out.Stderr, "256 rounds", "3 rounds in a row without progress", "Looking.", "One round done.", "Round 2", "All is done.", "none ran")
}

func TestRunPrintsEventsAsJSONLines(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Run("exit 7"), providertest.Say("It failed."))

	events := env.CLI("run", "--json", "Try").Want(0).Events()

	if results := events.WantCalls(t, harness.Failed); results[0].GetExitCode() != 7 {
		t.Errorf("exit code %d, want 7", results[0].GetExitCode())
	}
	if events[0].GetSeq() != 1 || events[len(events)-1].GetResult().GetFinalText() != "It failed." {
		t.Errorf("want the whole log and then the result, got\n%s", events)
	}
}

func TestRunChecksTheAnswerAgainstASchemaFile(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Say("Probably."), providertest.Say(`{"safe":true}`))
	env.Home.Write("schema.json", "\uFEFF{\"type\": \"object\",\r\n\"required\": [\"safe\"]}\r\n")

	out := env.CLI("run", "--output-schema", env.Home.Join("schema.json"), "Safe?").Want(0)

	cliWantStdout(t, out, "{\"safe\":true}\n")
}

func TestRunExits1WithNoAnswerWhenTheModelFails(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Fail(401, "bad key"), providertest.Say("Better."))

	cliWantStdout(t, env.CLI("run", "Hello").Want(1, "HTTP 401"), "")
	cliWantStdout(t, env.CLI("run", "--continue", "Again").Want(0), "Better.\n")
}

func TestRunExits3AtABudgetAndResumesTheGoal(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Say("Not yet."), cliCompleteGoal(), providertest.Say("Now."))

	env.CLI("run", "--goal", "--max-rounds", "1", "Do it").Want(3, "max_rounds", "To go on: reins run --goal --session")
	cliWantStdout(t, env.CLI("run", "--goal", "--continue", "--max-rounds", "5").Want(0, "5 rounds", "Goal complete"), "Now.\n")
}

func TestASignalCancelsTheTurnAndExits130(t *testing.T) {
	t.Parallel()
	for sent, command := range map[syscall.Signal]string{syscall.SIGINT: "chat", syscall.SIGTERM: "run", syscall.SIGHUP: "run"} {
		if sent == syscall.SIGHUP && signal.Ignored(sent) {
			continue // The tests run under nohup.
		}
		env := harness.New(t, "", providertest.Run("touch started; sleep 600"), providertest.Say("Back."))
		cmd := env.Command(command, "Wait")
		var stderr bytes.Buffer
		cmd.Stderr = &stderr
		harness.Must(t, cmd.Start())
		testkit.Eventually(t, "the command runs", func() bool { return env.Workspace.Has("started") })

		harness.Must(t, cmd.Process.Signal(sent))

		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 130 {
			t.Fatalf("%s: %v\n%s", command, cmd.ProcessState, &stderr)
		}
		harness.Contains(t, stderr.String(), "interrupted", "cancelled")
		env.CLI("run", "-c", "Still there?").Want(0, "Back.")
	}
}

func TestRunNeverGrantsAPermissionButChatCan(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", cliAskToWrite("a.txt"), writeFile("a.txt", "hello\n"), providertest.Say("Written."))

	env.CLI("run", "--permission", "read-only", "Write").Want(3, "a.txt", "The model's reason", "│ Trust me.", "To answer: reins chat")
	env.CLI("run", "--continue", "yes").Want(3, "approves nothing")
	if env.Workspace.Has("a.txt") || env.Model.Count() != 1 {
		t.Fatal("a headless run went past a permission request")
	}

	env.Pipe("yes\n", "chat", "--continue").Want(0, "allowed once", "Written.")
	harness.Contains(t, env.Workspace.Read("a.txt"), "hello")
}

func TestRunContinueRefusesAWaitingPermissionAndPassesItsPromptOn(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", cliAskToWrite("a.txt"), writeFile("a.txt", "hello\n"), providertest.Say("I may not."))
	env.CLI("run", "--permission", "read-only", "Write").Want(3)

	env.CLI("run", "--continue", "Just describe it").Want(0, "refused", "I may not.")

	if env.Workspace.Has("a.txt") || !env.Model.Wait(2).Contains("Just describe it") {
		t.Error("want the message delivered with the refusal, and nothing written")
	}
}

func TestRunContinueAnswersAQuestionAndRevisesAPlan(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "",
		providertest.Use("ask_user", providertest.Args{"question": "Which colour?", "options": []string{"red", "green"}}),
		cliPlan("Paint it"), providertest.Say("First plan."), providertest.Say("Second plan."))

	env.CLI("run", "--plan", "Paint").Want(3, "Which colour?", "2. green")
	env.CLI("run", "-c", "2").Want(0, "First plan.", "Plan revision 1", "Paint it")
	harness.Contains(t, env.Model.Wait(2).LastResult(), "green")
	env.CLI("run", "-c", "/plan approve").Want(3, "approves nothing")
	env.CLI("run", "-c", "Use two coats").Want(0, "Second plan.", "Plan revision 2")
}

func TestRunContinueChangesOnlyTheControlsThatAreNamed(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Say("Hi."), writeFile("a.txt", "hello\n"), providertest.Say("No."), writeFile("a.txt", "hello\n"), providertest.Say("Yes."))
	env.CLI("run", "--permission", "read-only", "Hello").Want(0)

	env.CLI("run", "-c", "--json", "--mode", "dev", "Write").Want(0).Events().WantCalls(t, harness.Denied)
	env.CLI("run", "-c", "--json", "--permission", "workspace-write", "Write").Want(0).Events().WantCalls(t, harness.OK)
}

func TestBadUsageExits2AndNamesTheFix(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "[modes.audit]\nframing = \"Look only.\"")
	env.Home.Write("bad.toml", "[nonsense]\n")
	for line, want := range map[string]string{
		"run":                                  "there is no prompt",
		"rnu":                                  "Did you mean",
		"run --bogus x":                        "reins run --help",
		"run --mode fast x":                    "chat, dev, admin",
		"run --mode audit x":                   "use --posture audit",
		"run --mode yolo x":                    "use --permission yolo",
		"run --posture dev x":                  "use --mode dev",
		"run --posture nope x":                 "audit",
		"run --permission all x":               "read-only, workspace-write, full-access",
		"run --persona nope x":                 "minimal",
		"run --backend nope x":                 "ollama",
		"run --workspace ./missing x":          "missing",
		"run --max-rounds 2 x":                 "add --goal",
		"run --goal --max-rounds -1 x":         "whole number",
		"run --goal --max-time 5 x":            "with its unit",
		"run --output-schema none.json x":      "none.json",
		"run --continue x":                     "no earlier session",
		"run --config ../home/bad.toml x":      "nonsense",
		"run --server x --data-dir nowhere x":  "REINS_API_KEY",
		"run --server x --allow-host a.test x": "[network]",
		"sessions show":                        "reins sessions show SESSION",
		"sessions lst":                         "choose from list, show",
		"run -fix":                             "put -- before it",
		"policy explain run git push --force":  "put -- before it",
		"run --workspace missing x":            "missing does not exist",
		"run --workspace ws_missing x":         "no workspace with the id",
		"run --data-dir ../home/bad.toml/x x":  "name another with --data-dir",
		"policy explain delete x":              "write PATH",
		"usage --since yesterday":              "30d",
	} {
		cliWantStdout(t, env.CLI(strings.Fields(line)...).Want(2, want), "")
	}
}

func TestAnEmptyFlagDoesNotFallBackToOtherFilesOrWiderControls(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", writeFile("a.txt", "x"), providertest.Say("Done."))
	for _, flag := range []string{"--session", "--workspace", "--server", "--config", "--mode", "--posture"} {
		env.CLI("run", flag, "", "Write it").Want(2, flag+" is empty")
	}
	env.CLI("sessions", "fork", "ses_any", "--turn", "").Want(2, "--turn is empty")
	if env.CLI("run", "Write it").Want(0); !env.Workspace.Has("a.txt") {
		t.Error("with no flag, the file was not written")
	}
}

func TestRunSaysWhatIsMissingWithNoModelOrNoServer(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	env.Backend, env.Vars = "", append(env.Vars, "REINS_API_KEY=dummy")

	env.CLI("run", "Hello").Want(2, "ANTHROPIC_API_KEY", "ollama")
	env.CLI("run", "--server", harness.FreeAddr(t), "Hello").Want(1, "cannot be reached")
	env.CLI("run", "--server", "http://127.0.0.1:1", "Hello").Want(2, "HOST:PORT")

	env.Vars = append(env.Vars, "OPENAI_BASE_URL=127.0.0.1:1")
	env.CLI("run", "Hello").Want(2, "OPENAI_BASE_URL: must be a URL")
}

func TestRunFollowsItsSessionAcrossAServerCrash(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Hang())
	srv := env.Serve()
	cmd := env.Command("run", "--json", "--server", srv.Addr, "Wait")
	var stdout bytes.Buffer
	cmd.Stdout = &stdout
	harness.Must(t, cmd.Start())
	env.Model.Wait(1)

	srv.Kill()
	srv.Start()

	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 1 {
		t.Fatalf("%v\n%s", cmd.ProcessState, &stdout)
	}
	harness.Contains(t, stdout.String(), reinsv1.StopReason_STOP_REASON_INTERRUPTED.String())
	if turns := strings.Count(stdout.String(), `"turnStarted"`); turns != 1 {
		t.Errorf("%d turns were printed, want 1\n%s", turns, &stdout)
	}
}

func TestNoEscapeSequenceFromAModelOrToolIsPrinted(t *testing.T) {
	t.Parallel()
	const hostile = "\x1b]0;title\x07\u009b2J"
	env := harness.New(t, "",
		providertest.Run(`printf '\033]52;c;eA==\a'; touch "$(printf 'f\033c')"`), cliPlan(hostile), providertest.Say(hostile))

	outputs := []harness.Output{env.CLI("run", "Go").Want(0, "␛]52", "␛]0;title")}
	id := cliLatestSession(t, env)
	for _, args := range [][]string{{"show", id}, {"watch", id}, {"watch", "--json", id}} {
		outputs = append(outputs, env.CLI(append([]string{"sessions"}, args...)...).Want(0, "title"))
	}
	for _, out := range outputs {
		if strings.ContainsAny(out.String(), "\x1b\x07\u009b") {
			t.Errorf("a control character was printed: %q", out)
		}
	}
}

func TestRunSendsASlashCommandAsTextAndSaysSo(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Say("One."), providertest.Say("Two."))

	env.CLI("run", "/plan the move").Want(0, "/plan is a command of `reins chat`")
	harness.Contains(t, env.Model.Wait(1).LastUser(), "/plan the move")

	if out := env.CLI("run", "/tmp is full").Want(0); strings.Contains(out.Stderr, "reins chat") {
		t.Errorf("a path was taken for a command\n%s", out)
	}
}

func TestABuiltInBackendIsNamedAgainToResumeAndKeepsItsModel(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Use("ask_user", providertest.Args{"question": "Which?"}), providertest.Say("Fine."))
	env.Vars = append(env.Vars, "OPENAI_BASE_URL="+env.Model.URL+"/v1")

	out := env.CLI("run", "--backend", "openai", "--model", "chosen", "--allow-host", "a.test", "Ask").
		Want(3, "To answer: reins run --backend openai --allow-host a.test --session ")
	id := regexp.MustCompile(`ses_\w+`).FindString(out.Stderr)
	env.CLI("run", "--backend", "openai", "--session", id, "That").Want(0, "Fine.")
	env.CLI("sessions", "show", id).Want(0, "openai chosen")

	env.CLI("run", "--continue", "More").Want(2, "pass --backend openai")
}
