package tests

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

const (
	modelCompleted = reinsv1.Outcome_OUTCOME_COMPLETED
	modelFailed    = reinsv1.Outcome_OUTCOME_FAILED
)

// onEachModelAPI runs a test with a backend of each wire protocol. Each run
// gets a model of its own from respond or, if that is nil, enqueues its replies.
func onEachModelAPI(t *testing.T, respond func() func(*pt.Request) pt.Reply, test func(*testing.T, *harness.Env, pt.API)) {
	t.Parallel()
	for _, api := range pt.APIs() {
		t.Run(string(api), func(t *testing.T) {
			t.Parallel()
			var own func(*pt.Request) pt.Reply
			if respond != nil {
				own = respond()
			}
			env := harness.NewFunc(t, "", own)
			env.Backend = env.Model.Config(api)
			test(t, env, api)
		})
	}
}

func modelNotices(events harness.Events) string {
	var text strings.Builder
	for _, notice := range harness.All(events, (*reinsv1.Event).GetNotice) {
		text.WriteString(notice.GetText() + "\n")
	}
	return text.String()
}

func modelWrite(path string) pt.Call {
	return pt.Tool("write_file", pt.Args{"path": path, "content": "é \"x\" }{\n"})
}

func TestCancelOrCrashAmongCallsLeavesOneResultEach(t *testing.T) {
	onEachModelAPI(t, nil, func(t *testing.T, env *harness.Env, _ pt.API) {
		srv := env.Serve()
		for name, interrupt := range map[string]func(*harness.Session){
			"cancel": (*harness.Session).Cancel,
			"crash":  func(*harness.Session) { srv.Kill(); srv.Start() },
		} {
			env.Model.Enqueue(
				pt.Calls(pt.Command("echo first-$((20+1))"), pt.Command("touch "+name+"; sleep 600"), modelWrite("third")),
				pt.Say("I see."))
			s := srv.NewSession(nil)
			s.Start("go")
			testkit.Eventually(t, "the second call", func() bool { return env.Workspace.Has(name) })
			interrupt(s)
			second := map[string]reinsv1.CallStatus{"cancel": reinsv1.CallStatus_CALL_STATUS_INTERRUPTED, "crash": reinsv1.CallStatus_CALL_STATUS_UNKNOWN}
			s.Settle().WantCalls(t, harness.OK, second[name], reinsv1.CallStatus_CALL_STATUS_NOT_STARTED)

			s.Send("what happened?").WantOutcome(t, modelCompleted)
			results := env.Model.Last().Results()
			if len(results) != 3 || !strings.Contains(results[0], "first-21") || env.Workspace.Has("third") {
				t.Errorf("after a %s the model is told %q; the third call ran: %v", name, results, env.Workspace.Has("third"))
			}
		}
	})
}

func TestCutOffCallDoesNotRun(t *testing.T) {
	onEachModelAPI(t, nil, func(t *testing.T, env *harness.Env, _ pt.API) {
		cut := pt.Reply{Stop: pt.MaxTokens, Calls: []pt.Call{pt.Tool("write_file", `{"path":"cut","content":"half a li`)}}
		env.Model.Enqueue(cut, pt.Calls(modelWrite("whole")), pt.Say("Written."))
		env.CLI("run", "go").Want(0, "Written.")
		harness.Contains(t, env.Model.Wait(2).LastResult(), "output limit")
		if env.Workspace.Has("cut") || !env.Workspace.Has("whole") {
			t.Errorf("the workspace holds %v", env.Workspace.Snapshot())
		}
	})
}

func TestBentStreamsRunEachCallOnceInOrder(t *testing.T) {
	onEachModelAPI(t, nil, func(t *testing.T, env *harness.Env, _ pt.API) {
		bends := []pt.Bend{
			pt.Dribble, pt.NoIDs | pt.NoIndexes, pt.SameIDs | pt.ZeroIndexes, pt.SameIDs | pt.Interleaved, pt.OddIDs | pt.WrongFinish,
			pt.FreshIDs | pt.NoFinish, pt.RepeatedHeads | pt.CRLF, pt.WholeCalls | pt.NoSentinel | pt.NoUsage,
		}
		for _, bend := range bends {
			reply := pt.Reply{Bend: bend, Chunk: 1, Calls: []pt.Call{pt.Command(`printf 'é}' >> log`), pt.Command(`printf '"{' >> log`)}}
			if bend == pt.Dribble {
				reply.Chunk = 0
			}
			env.Model.Enqueue(reply)
		}
		env.Model.Enqueue(pt.Say("Done."))
		env.CLI("run", "go").Want(0)
		if got, want := env.Workspace.Read("log"), strings.Repeat(`é}"{`, len(bends)); got != want {
			t.Errorf("the calls wrote %s, want %s", got, want)
		}
	})
}

func TestReasoningIsReplayedAfterARestart(t *testing.T) {
	onEachModelAPI(t, nil, func(t *testing.T, env *harness.Env, api pt.API) {
		env.Model.Enqueue(
			pt.Reply{Reasoning: "Look <first> & \"think\".\n", Chunk: 3, Calls: []pt.Call{pt.Command("true")}},
			pt.Reply{Reasoning: "hidden", Redacted: true, Text: "Done."},
			pt.Say("Again."))
		env.CLI("run", "go").Want(0)
		env.CLI("run", "--continue", "more").Want(0, "Again.")
		history := env.Model.Wait(3).Messages
		if history[1].Reasoning != "Look <first> & \"think\".\n" || api != pt.Chat && !history[3].Sealed {
			t.Errorf("replayed as %+v", history[1:4])
		}
		harness.Must(t, env.Model.Wait(3).Extends(env.Model.Wait(2)))
	})
}

func TestEmptyRepliesAreRetriedAndThenReported(t *testing.T) {
	empty := func() func(*pt.Request) pt.Reply {
		return func(*pt.Request) pt.Reply { return pt.Reply{Reasoning: "Only thinking.", Text: " \n"} }
	}
	onEachModelAPI(t, empty, func(t *testing.T, env *harness.Env, _ pt.API) {
		s := env.Serve().NewSession(nil)
		env.Model.Enqueue(pt.Run("true"), pt.Reply{}, pt.Say("Back."))
		s.Send("run a silent command").WantOutcome(t, modelCompleted)

		result := s.Send("go on").WantOutcome(t, modelFailed)
		if n := env.Model.Count() - 3; result.GetStopReason() != reinsv1.StopReason_STOP_REASON_EMPTY_REPLY || n < 2 || n > 5 {
			t.Errorf("after %d empty replies: %v", n, result)
		}
		env.Model.Enqueue(pt.Say("Here."))
		s.Send("hello?").WantOutcome(t, modelCompleted)
	})
}

// modelDeltas runs a prompt, and returns the events and the text as a client would show it.
func modelDeltas(t *testing.T, srv *harness.Server, s *harness.Session, prompt string) (events harness.Events, shown []string) {
	t.Helper()
	stream, err := srv.Sessions.Run(harness.Context(t), &reinsv1.RunRequest{SessionId: s.ID, Prompt: prompt, Deltas: true})
	harness.Must(t, err)
	for len(events) == 0 || events[len(events)-1].GetResult() == nil {
		resp, err := stream.Recv()
		harness.Must(t, err)
		switch delta := resp.GetEvent().GetDelta(); {
		case delta == nil:
			events = append(events, resp.GetEvent())
		case delta.GetRestart():
			shown = []string{delta.GetText()}
		default:
			shown = append(shown, delta.GetText())
		}
	}
	return events, shown
}

func TestBrokenStreamRunsNothingAndDoublesNothing(t *testing.T) {
	whole := func() func(*pt.Request) pt.Reply {
		return func(*pt.Request) pt.Reply { return pt.Say("Whole.") }
	}
	onEachModelAPI(t, whole, func(t *testing.T, env *harness.Env, _ pt.API) {
		env.Backend += "idle_timeout = \"500ms\"\nmax_attempts = 8\n"
		for _, fault := range []pt.Fault{pt.Stall, pt.Cut} {
			env.Model.Enqueue(pt.Reply{Text: "Half", Calls: []pt.Call{modelWrite("partial")}, Fault: fault})
		}
		srv := env.Serve()
		events, shown := modelDeltas(t, srv, srv.NewSession(nil), "go")
		events.WantCalls(t)
		if text := strings.Join(shown, ""); text != "Whole." || events.WantOutcome(t, modelCompleted).GetFinalText() != text {
			t.Errorf("shown %q:\n%s", text, events)
		}
		harness.Contains(t, modelNotices(events), "Trying again")
	})
}

func TestTenThousandDeltasArriveInOrderAndAreNotStored(t *testing.T) {
	onEachModelAPI(t, nil, func(t *testing.T, env *harness.Env, _ pt.API) {
		var text strings.Builder
		for i := range 10_000 {
			text.WriteRune(rune(0x4E00 + i))
		}
		env.Model.Enqueue(pt.Reply{Text: text.String(), Chunk: 1})
		srv := env.Serve()
		s := srv.NewSession(nil)
		_, shown := modelDeltas(t, srv, s, "go")
		if strings.Join(shown, "") != text.String() {
			t.Errorf("the %d deltas do not add up to the reply", len(shown))
		}
		if stored := len(s.History()); stored > 20 {
			t.Errorf("%d events were stored", stored)
		}
	})
}

func TestHumanIsWarnedOfAMisbehavingServer(t *testing.T) {
	onEachModelAPI(t, nil, func(t *testing.T, env *harness.Env, _ pt.API) {
		env.Model.Enqueue(
			pt.Say(`<tool_call>{"name":"write_file","arguments":{"path":"a","content":"x"}}</tool_call>`),
			pt.Reply{Text: "Read it.", Usage: pt.Usage{Input: 4096, Output: 3}})
		s := env.Serve().NewSession(nil)
		asText := s.Send("go")
		asText.WantCalls(t)
		harness.Contains(t, modelNotices(asText), "tool call as plain text")
		harness.Contains(t, modelNotices(s.Send(strings.Repeat("word ", 16_000))), "4096", "context_window")
	})
}

func TestProviderErrorEndsTheTurnAndNotTheSession(t *testing.T) {
	onEachModelAPI(t, nil, func(t *testing.T, env *harness.Env, _ pt.API) {
		const key = "sk-dummy-0123456789abcdef"
		env.Backend += "api_key_env = \"MODEL_KEY\"\nmax_attempts = 2\n"
		env.Vars = append(env.Vars, "MODEL_KEY="+key, "OPENAI_API_KEY=ambient", "ANTHROPIC_API_KEY=ambient")
		srv := env.Serve()
		s := srv.NewSession(nil)
		for want, replies := range map[string][]pt.Reply{
			"MODEL_KEY":     {pt.Fail(401, "Incorrect key: "+key)},
			"out of credit": {pt.OutOfQuota()},
			"2 attempts":    {pt.Fail(500, "while serving "+key), pt.RateLimited("0")},
			"no thanks":     {pt.Fail(400, "no thanks, "+key)},
		} {
			env.Model.Enqueue(replies...)
			harness.Contains(t, s.Send("go").WantOutcome(t, modelFailed).GetDetail(), want)
		}
		env.Model.Enqueue(pt.Run("env"), pt.Say("Fine."))
		s.Send("go").WantOutcome(t, modelCompleted)
		header := env.Model.Last().Header
		harness.Contains(t, header.Get("Authorization")+header.Get("X-Api-Key"), key)

		wantNowhere(t, env, srv, s, key)
	})
}

// wantNowhere stops the server, and looks for the secrets in all that it has shown, sent or stored.
func wantNowhere(t *testing.T, env *harness.Env, srv *harness.Server, s *harness.Session, secrets ...string) {
	t.Helper()
	places := []string{s.History().String(), srv.Log()}
	for _, request := range env.Model.Requests() {
		places = append(places, string(request.Body))
	}
	srv.Stop()
	for _, dir := range []harness.Dir{env.DataDir, env.Workspace} {
		harness.Must(t, filepath.WalkDir(dir.Path, func(path string, entry fs.DirEntry, _ error) error {
			if entry.Type().IsRegular() {
				data, _ := os.ReadFile(path)
				places = append(places, string(data))
			}
			return nil
		}))
	}
	for _, secret := range secrets {
		if i := slices.IndexFunc(places, func(text string) bool { return strings.Contains(text, secret) }); i >= 0 {
			t.Errorf("%s is in place %d: %.2000s", secret, i, places[i])
		}
	}
}

func TestUsageShowsCacheHitsAndCost(t *testing.T) {
	onEachModelAPI(t, nil, func(t *testing.T, env *harness.Env, _ pt.API) {
		env.Backend += "prices = { input = 4, cached = 0.4, cache_write = 5, output = 20 }\n"
		env.Model.Enqueue(
			pt.Reply{Calls: []pt.Call{pt.Command("true")}, Usage: pt.Usage{Input: 10_000, CacheWrite: 10_000, Output: 100}},
			pt.Reply{Text: "Done.", Usage: pt.Usage{Input: 10_000, Cached: 9000, Output: 100}})
		srv := env.Serve()
		s := srv.NewSession(nil)
		s.Send("go")
		got := harness.Call(t, srv.Sessions.GetUsage, &reinsv1.GetUsageRequest{SessionId: s.ID})
		if u := got.GetUsage(); got.GetCacheHitRate() != 0.45 || u.GetCostMicros() != 50_000+3600+4000+4000 || u.GetRequests() != 2 {
			t.Errorf("usage = %v", got)
		}
	})
}

func TestCostCapIsNotTakenOnWithoutPrices(t *testing.T) {
	t.Parallel()
	for prices, requests := range map[string]int{"": 0, "prices = { input = 4, output = 20 }\n": 1} {
		env := harness.NewFunc(t, "", func(*pt.Request) pt.Reply { return pt.Say("Done.") })
		env.Backend += prices
		result := env.Serve().NewSession(&reinsv1.SessionOptions{Caps: &reinsv1.SpendCaps{MaxCostMicros: 1e6}}).Send("go").Result()
		if env.Model.Count() != requests || strings.Contains(result.GetDetail(), "no prices") != (requests == 0) {
			t.Errorf("with %q, after %d requests: %v", prices, env.Model.Count(), result)
		}
	}
}

func TestOutputSchemaIsCheckedByTheHost(t *testing.T) {
	wrong := func() func(*pt.Request) pt.Reply {
		return func(*pt.Request) pt.Reply { return pt.Say(`{"count":"three"}`) }
	}
	onEachModelAPI(t, wrong, func(t *testing.T, env *harness.Env, _ pt.API) {
		const schema = `{"type":"object","properties":{"count":{"type":"integer"}},"required":["count"]}`
		srv := env.Serve()
		s := srv.NewSession(nil)
		ask := func() harness.Events {
			harness.Call(t, srv.Sessions.SendInput, &reinsv1.SendInputRequest{SessionId: s.ID, Text: "count", OutputSchema: schema})
			return s.Settle()
		}
		env.Model.Enqueue(pt.Say("Three."), pt.Say(`{"count":3}`))
		harness.Contains(t, ask().WantOutcome(t, modelCompleted).GetFinalText(), `{"count":3}`)
		harness.Contains(t, env.Model.Wait(1).LastUser(), schema)
		if result := ask().WantOutcome(t, modelFailed); result.GetStopReason() != reinsv1.StopReason_STOP_REASON_SCHEMA_MISMATCH {
			t.Errorf("result = %v", result)
		}
		s.Send("and in words?").WantOutcome(t, modelCompleted)
		harness.Must(t, env.Model.Last().Extends(env.Model.Wait(1)))
	})
}

func TestBackendComesFromTheEnvironmentWithoutAFile(t *testing.T) {
	t.Parallel()
	for api, vendor := range map[pt.API]string{pt.Chat: "OPENAI", pt.Anthropic: "ANTHROPIC"} {
		env := harness.New(t, "", pt.Say("Hello."))
		env.Backend = ""
		env.Vars = append(env.Vars, vendor+"_API_KEY=dummy-key", vendor+"_BASE_URL="+env.Model.BaseURL(api))
		env.CLI("run", "--model", "chosen", "hi").Want(0, "Hello.")
		if r := env.Model.Last(); r.API != api || r.Model != "chosen" {
			t.Errorf("%s: asked %s for %s", vendor, r.API, r.Model)
		}
	}
}

func TestScriptKeepsItsPlaceAcrossProcesses(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	env.Backend = "[backends.main]\napi = \"script\"\nscript = \"replies.toml\"\n"
	env.Home.Write(".config/reins/replies.toml", `
[[reply]]
run = "echo $((6*7))"
[[reply]]
expect = "42"
text = "First answer."
[[reply]]
expect = "please"
text = "Second answer."
`)
	env.CLI("run", "go").Want(0, "First answer.")
	env.CLI("run", "--continue", "more").Want(1, "reply 3", "please")
	env.CLI("run", "--continue", "more, please").Want(0, "Second answer.")
	env.CLI("run", "anew").Want(0, "First answer.")
}
