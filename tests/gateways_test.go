package tests

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

func TestCallSentTwiceRunsOnce(t *testing.T) {
	onEachModelAPI(t, nil, func(t *testing.T, env *harness.Env, _ pt.API) {
		call := func(id, file string) pt.Call {
			c := pt.Command("echo x >> " + file)
			c.ID = id
			return c
		}
		env.Model.Enqueue(pt.Calls(call("call_one", "a"), call("call_one", "a"), call("call_two", "b"), call("call_three", "b")), pt.Say("Done."))
		env.CLI("run", "go").Want(0)
		if a, b := env.Workspace.Read("a"), env.Workspace.Read("b"); a != "x\n" || b != "x\nx\n" {
			t.Errorf("the repeated call wrote %q, and the two calls %q", a, b)
		}
	})
}

func TestSmallModelsHabitsAreUnderstood(t *testing.T) {
	onEachModelAPI(t, nil, func(t *testing.T, env *harness.Env, _ pt.API) {
		env.Workspace.Write("a.txt", "first\nSecond\n")
		env.Model.Enqueue(
			pt.Calls(
				pt.Tool("read_file", `{"path":"a.txt","offset":"2"}`),
				pt.Tool("grep", `{"pattern":"second","ignore_case":"true"}`),
				pt.Tool("run_command", `{"command":"true","description":"Check"}`),
				pt.Tool("run_command", `{"command":"touch wrong","cwd":"sub"}`)),
			pt.Reply{Text: `<think>Hm.</think>{"count":3}`, Chunk: 4})
		srv := env.Serve()
		s := srv.NewSession(nil)
		harness.Call(t, srv.Sessions.SendInput, &reinsv1.SendInputRequest{SessionId: s.ID, Text: "count", OutputSchema: `{"type":"object"}`})
		events := s.Settle()
		results := events.WantCalls(t, harness.OK, harness.OK, harness.OK, harness.Failed)
		harness.Contains(t, results[1].GetOutput(), "Second")
		if answer := events.WantOutcome(t, modelCompleted).GetFinalText(); answer != `{"count":3}` || strings.Contains(results[0].GetOutput(), "first") {
			t.Errorf("the answer is %q, after reading %q", answer, results[0].GetOutput())
		}
	})
}

func TestGoalOutlastsAnOverload(t *testing.T) {
	onEachModelAPI(t, nil, func(t *testing.T, env *harness.Env, _ pt.API) {
		overload := func() {
			for range 5 {
				env.Model.Enqueue(pt.Fail(529, "Overloaded"))
			}
		}
		overload()
		env.Model.Enqueue(pt.Use("update_goal", pt.Args{"status": "complete", "reason": "Done."}), pt.Say("Done."))
		env.CLI("run", "--goal", "finish").Want(0, "Overloaded", "Trying again in")

		env.Backend += "max_attempts = 5\n"
		overload()
		out := env.CLI("run", "--json", "--goal", "finish")
		if outcome := out.Events().Result().GetOutcome(); outcome == modelCompleted {
			t.Errorf("with max_attempts:\n%s", out)
		}
	})
}

func TestWaitIsCountedDownInATerminal(t *testing.T) {
	t.Parallel()
	countdown := regexp.MustCompile(`Asking the model again in (\S+)`)
	watch := func(t *testing.T, term *terminal) {
		seen := map[string]bool{}
		testkit.Eventually(t, "two figures of the countdown", func() bool {
			if match := countdown.FindStringSubmatch(term.text()); match != nil {
				seen[match[1]] = true
			}
			return len(seen) > 1
		})
		term.press("C-c")
		term.await("cancelled")
		testkit.Eventually(t, "the countdown to go", func() bool { return !countdown.MatchString(term.text()) })
	}
	t.Run("chat", func(t *testing.T) {
		t.Parallel()
		term := openTerminal(t, harness.New(t, "", pt.RateLimited("200")), 100)
		term.send("go")
		watch(t, term)
	})
	t.Run("run", func(t *testing.T) {
		t.Parallel()
		watch(t, startInTerminal(t, harness.New(t, "", pt.RateLimited("200")), 100, "run", "go"))
	})
}

func TestKeepAlivesAloneEndTheTurnAndNotTheSession(t *testing.T) {
	onEachModelAPI(t, nil, func(t *testing.T, env *harness.Env, _ pt.API) {
		patient := env.Backend
		env.Backend += "idle_timeout = \"500ms\"\nmax_attempts = 1\n"
		env.Model.Enqueue(pt.Reply{Fault: pt.KeepAlive}, pt.Say("Back."))
		env.CLI("run", "go").Want(1, "idle_timeout")
		env.Backend = patient
		env.CLI("run", "--continue", "again").Want(0, "Back.")
	})
}

func TestClaudesProgressNotesAreShownBetweenCalls(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", pt.Reply{Reasoning: "Next I run the tests.", Calls: []pt.Call{pt.Command("true")}}, pt.Say("Done."))
	env.Backend = ""
	env.Vars = append(env.Vars, "ANTHROPIC_AUTH_TOKEN=dummy-token", "ANTHROPIC_WORKSPACE_ID=wrkspc_1", "ANTHROPIC_BASE_URL="+env.Model.URL)
	out := env.CLI("run", "go").Want(0)
	harness.Contains(t, out.Stderr, "Next I run the tests.")
	header := env.Model.Last().Header
	if out.Stdout != "Done.\n" || header.Get("Authorization") != "Bearer dummy-token" || header.Get("Anthropic-Workspace-Id") != "wrkspc_1" {
		t.Errorf("sent %v:\n%s", header, out)
	}
}

func TestGatewayToOpenAIsModelsWorksFromTheEnvironment(t *testing.T) {
	t.Parallel()
	env := harness.NewFunc(t, "", func(r *pt.Request) pt.Reply {
		if r.API == pt.Chat {
			return pt.Fail(400, "Function tools are not supported for this model in /v1/chat/completions. Please use /v1/responses instead.")
		}
		return pt.Say("Hello.")
	})
	env.Backend = ""
	env.Vars = append(env.Vars, "OPENAI_BASE_URL="+env.Model.BaseURL(pt.Chat))
	env.CLI("run", "hi").Want(0, "Hello.", "Responses API")
	env.CLI("run", "--continue", "more").Want(0, "Hello.")
	harness.Must(t, env.Model.Wait(3).Extends(env.Model.Wait(2)))
}

func TestCommandsKeyAndSecretHeadersReachOnlyTheProvider(t *testing.T) {
	onEachModelAPI(t, nil, func(t *testing.T, env *harness.Env, _ pt.API) {
		const key, gatewayToken = "dummy-key-from-a-command", "dummy-token-for-a-gateway"
		env.Workspace.Fill(map[string]string{"token": key, "other": "an ordinary file"})
		env.Config = "sandbox.pass_env = [\"ORDINARY\"]\n"
		env.Backend += fmt.Sprintf("api_key_command = [\"cat\", %q]\nheaders_from = { X-Gateway = \"GATEWAY\" }\n", env.Workspace.Join("token"))
		env.Vars = append(env.Vars, "GATEWAY="+gatewayToken, "ORDINARY=an ordinary variable")
		env.Model.Enqueue(
			pt.Fail(401, "Expired: "+key), pt.Fail(503, "Busy with "+key+" and "+gatewayToken), pt.Run("env; cat token other"),
			pt.Fail(400, "No thanks, "+key+" and "+gatewayToken))
		srv := env.Serve()
		s := srv.NewSession(nil)
		harness.Contains(t, s.Send("go").WantOutcome(t, modelFailed).GetDetail(), "No thanks")
		last := env.Model.Last()
		harness.Contains(t, last.Header.Get("Authorization")+last.Header.Get("X-Gateway"), key, gatewayToken)
		harness.Contains(t, last.LastResult(), "an ordinary file", "an ordinary variable")
		env.Workspace.Write("token", "") // the one place where it belongs
		wantNowhere(t, env, srv, s, key, gatewayToken)
	})
}
