package model

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
)

func thinking(reasoning string, reply pt.Reply) pt.Reply {
	reply.Reasoning = reasoning
	return reply
}

func TestRequestCarriesPromptToolsAndKey(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		p := pt.New(t, pt.Say("hello"))
		open(t, p, api, `api_key_env = "KEY"`).say("a \"quote\" <b> & \x00 é").step()
		r := p.Last()
		equal(t, "system", r.System, "Be exact.\n\nModes are described here.")
		equal(t, "input", r.LastUser(), "a \"quote\" <b> & \x00 é")
		equal(t, "tools", fmt.Sprint(r.ToolNames()), "[read_file run_command]")
		equal(t, "schema", string(r.Tools[0].Schema), `{"type":"object","properties":{"path":{"type":"string"}}}`)
		switch api {
		case pt.Anthropic:
			equal(t, "key", r.Header.Get("X-Api-Key"), testKey)
			equal(t, "cache markers", bytes.Count(r.Body, []byte(`"cache_control":{"type":"ephemeral"}`)), 3)
		case pt.Responses:
			equal(t, "cache key", r.CacheKey, "conversation-1")
			fallthrough
		default:
			equal(t, "key", r.Header.Get("Authorization"), "Bearer "+testKey)
		}
	})
}

func TestReplyIsStreamedAndThenWhole(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		p := pt.New(t, pt.Reply{Reasoning: "First, look.", Text: "Looking 👀\n", Chunk: 1, Calls: []pt.Call{pt.Command("ls"), pt.Tool("read_file", "")}})
		c := open(t, p, api).say("go")
		reply := c.step().Reply
		equal(t, "text", reply.Text, "Looking 👀\n")
		equal(t, "streamed text", c.text, reply.Text)
		equal(t, "reasoning", reply.Reasoning, "First, look.")
		equal(t, "streamed reasoning", c.thinks, reply.Reasoning)
		equal(t, "calls", callsOf(reply), "run_command {\"command\":\"ls\"}\nread_file {}")
		equal(t, "id", reply.Calls[0].Id, "call_1_1")
		equal(t, "finish", reply.FinishReason, reinsv1.FinishReason_FINISH_REASON_STOP)
	})
}

func TestBentStreamsGiveEachCallOnceInOrder(t *testing.T) {
	calls := []pt.Call{
		pt.Tool("read_file", `{"path":"a \"}{\" \\ é😀\n","n":{"m":[{}]}}`),
		pt.Tool("read_file", `{"path":"b"}`),
		pt.Tool("run_command", `{}`),
		pt.Tool("read_file", `{"path":"b"}`),
	}
	var want []string
	for _, c := range calls {
		want = append(want, c.Name+" "+c.Args)
	}
	bends := map[string]pt.Bend{
		"none": 0, "no ids": pt.NoIDs, "same ids": pt.SameIDs, "odd ids": pt.OddIDs, "fresh ids": pt.FreshIDs,
		"no indexes": pt.NoIndexes, "zero indexes": pt.ZeroIndexes, "wrong finish": pt.WrongFinish, "no finish": pt.NoFinish,
		"no sentinel": pt.NoSentinel, "repeated heads": pt.RepeatedHeads, "whole": pt.WholeCalls, "interleaved": pt.Interleaved,
		"crlf": pt.CRLF, "a byte at a time": pt.Dribble,
		"nothing to tell calls apart":  pt.NoIDs | pt.NoIndexes,
		"everything the same":          pt.SameIDs | pt.ZeroIndexes | pt.RepeatedHeads,
		"whole calls at index zero":    pt.WholeCalls | pt.ZeroIndexes | pt.NoIDs | pt.WrongFinish,
		"fresh ids and no indexes":     pt.FreshIDs | pt.NoIndexes,
		"interleaved with the same id": pt.Interleaved | pt.SameIDs,
	}
	onEachAPI(t, func(t *testing.T, api pt.API) {
		for name, bend := range bends {
			reply := pt.Reply{Text: "On it.", Calls: calls, Bend: bend, Chunk: 1}
			if bend == pt.Dribble {
				reply.Chunk = 0
			}
			// The later requests put the earlier replies before the strict provider.
			c := open(t, pt.New(t, reply, reply, pt.Say("done")), api, "max_attempts = 1").say("go")
			equal(t, name, callsOf(c.step().Reply), strings.Join(want, "\n"))
			equal(t, name+", again", callsOf(c.step().Reply), strings.Join(want, "\n"))
			c.step()
		}
	})
}

func TestBrokenCallsGetADefectAndValidHistory(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		for want, reply := range map[string]pt.Reply{
			"output limit":     {Stop: pt.MaxTokens, Calls: []pt.Call{pt.Command("ls"), pt.Tool("read_file", `{"path":"cut he`)}},
			"less content":     {Stop: pt.MaxTokens, Calls: []pt.Call{pt.Command("ls"), pt.Tool("read_file", "")}},
			"invalid char":     pt.Calls(pt.Command("ls"), pt.Tool("read_file", `{path: 1}`)),
			"not a valid JSON": pt.Calls(pt.Command("ls"), pt.Tool("read_file", `["a"]`)),
			"names no tool":    pt.Calls(pt.Command("ls"), pt.Tool("", `{"a":1}`)),
		} {
			c := open(t, pt.New(t, reply, pt.Say("sorry")), api).say("go")
			got := c.step().Reply.Calls
			if len(got) != 2 || got[0].Defect != "" || got[1].Arguments != "{}" || !strings.Contains(got[1].Defect, want) {
				t.Errorf("calls = %v, want a sound one and one with %q", got, want)
			}
			c.step()
		}
	})
}

func TestFinishReasonsAreKept(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		p := pt.New(t, pt.Reply{Text: "Once upon", Stop: pt.MaxTokens}, pt.Reply{Stop: pt.Refusal, Calls: []pt.Call{pt.Command("ls")}})
		c := open(t, p, api)
		equal(t, "finish", c.say("go").step().Reply.FinishReason, reinsv1.FinishReason_FINISH_REASON_LENGTH)
		refused := c.say("go").step().Reply
		equal(t, "finish", refused.FinishReason, reinsv1.FinishReason_FINISH_REASON_REFUSAL)
		equal(t, "defect", refused.Calls[0].Defect, defectRefused)
	})
}

func TestEachRequestExtendsTheLastAcrossRestarts(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		p := pt.New(t,
			pt.Reply{Reasoning: "one <&> \"é\"\n", Text: "Reading.", Chunk: 2, Calls: []pt.Call{pt.Command("a"), pt.Command("b")}},
			pt.Reply{Reasoning: "two", Redacted: true, Text: "\n\n", Calls: []pt.Call{pt.Command("c")}},
			thinking("three", pt.Say("Done.")),
			pt.Say("Bye."))
		c := open(t, p, api).say("go")
		c.step()
		c.step()
		c = c.reopened()
		c.step()
		c.say("more").say("and more").reopened().step()

		wantExtending(t, p.Requests())
		var replayed []string
		for _, m := range p.Last().Messages {
			if m.Role == pt.Assistant {
				replayed = append(replayed, m.Reasoning)
				equal(t, "sealed", m.Sealed, api != pt.Chat)
			}
		}
		redacted := map[pt.API]string{pt.Chat: "two"}[api]
		equal(t, "reasoning", strings.Join(replayed, "|"), "one <&> \"é\"\n|"+redacted+"|three")
		equal(t, "phases kept", bytes.Contains(p.Last().Body, []byte(`"phase":"commentary"`)), api == pt.Responses)
	})
}

func TestBoundReasoningIsLeftOutAfterABreak(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		p := pt.New(t, thinking("old", pt.Run("a")), thinking("new", pt.Run("b")), pt.Say("done"))
		c := open(t, p, api).say("go")
		c.step()
		prefix := testPrefix()
		prefix.Ephemeral = "Another posture."
		after := openWith(t, c.cfg, prefix)
		for _, item := range c.items {
			item = proto.CloneOf(item)
			item.BeforeBreak = true
			after.add(item)
		}
		after.step()
		after.step()
		equal(t, "old reasoning sent", p.Last().Messages[1].Reasoning == "old", api != pt.Anthropic)
		equal(t, "new reasoning", p.Last().Messages[3].Reasoning, "new")
	})
}

func TestAnyBackendTakesOverFromAnyOther(t *testing.T) {
	onEachAPI(t, func(t *testing.T, from pt.API) {
		for _, to := range pt.APIs() {
			first := pt.Reply{Reasoning: "mine", Text: "Hm.", Bend: pt.OddIDs, Calls: []pt.Call{pt.Command("a"), pt.Tool("files.search", nil)}}
			c := open(t, pt.New(t, first), from).say("go")
			c.step()
			p := pt.New(t, pt.Say("done"))
			other := backend(t, strings.Replace(p.Config(to), pt.Model, "other-model", 1))
			openWith(t, other, testPrefix(), c.items...).step()
			said := p.Last().Messages[1]
			equal(t, "text", said.Text, "Hm.")
			equal(t, "foreign reasoning sent", said.Reasoning != "" || said.Sealed, false)
			equal(t, "results", len(p.Last().Results()), 2)
		}
	})
}

func TestRefusedReasoningIsDroppedForGood(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		p := pt.New(t, thinking("sound", pt.Say("one")), thinking("later", pt.Say("two")), pt.Say("three"))
		c := open(t, p, api).say("go")
		c.step()
		damaged := c.items[1]
		damaged.GetReply().Reasoning = "bent"
		damaged.Replay.Data = bytes.ReplaceAll(damaged.Replay.Data, []byte("sound"), []byte("bent"))

		c = c.reopened().say("again")
		equal(t, "warnings", len(c.step().Warnings), 1)
		equal(t, "rejections", len(p.TakeRejections()), 1)
		c.say("and again").reopened().step()
		if err := p.Wait(4).Extends(p.Wait(3)); err != nil {
			t.Error(err)
		}
		equal(t, "later reasoning", p.Last().Messages[3].Reasoning, "later")
	})
}

func TestSummaryRequestLeavesNoTrace(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		p := pt.New(t, pt.Say("one"), pt.Run("ls"), pt.Say("the summary"), pt.Say("two"))
		c := open(t, p, api).say("go")
		c.step()
		res, err := c.Complete(t.Context(), Request{Summarize: "Sum up."})
		if err != nil {
			t.Fatal(err)
		}
		equal(t, "summary", res.Reply.Text, "the summary")
		equal(t, "requests", res.Usage.Requests, 2)
		equal(t, "calls forbidden at first", p.Wait(2).ToolsOff, false)
		equal(t, "calls forbidden after one", p.Wait(3).ToolsOff, true)
		equal(t, "instruction", p.Wait(3).LastUser(), "Sum up.")
		if err := p.Wait(2).Extends(p.Wait(1)); err != nil {
			t.Error(err)
		}
		c.say("next").step()
		equal(t, "instruction kept", p.Last().Contains("Sum up."), false)
	})
}

func TestRefusalIsNoSummary(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		p := pt.New(t, pt.Reply{Text: "I can't help.", Stop: pt.Refusal})
		res, err := open(t, p, api).say("go").Complete(t.Context(), Request{Summarize: "Sum up."})
		if err != nil || res.Reply.Text != "" {
			t.Errorf("got %v, %v", res, err)
		}
	})
}

func TestACallWrittenAsTextIsNoSummary(t *testing.T) {
	const call = `<tool_call>[{"name": "made_up", "arguments": {}}]</tool_call>`
	const mention = "We fixed the parser of " + call
	onEachAPI(t, func(t *testing.T, api pt.API) {
		for text, want := range map[string]string{call: "", "\n[TOOL_CALLS] made_up": "", mention: mention} {
			// At the first request, and at the second, which forbids calls.
			for _, replies := range [][]pt.Reply{{pt.Say(text)}, {pt.Run("ls"), pt.Say(text)}} {
				res, err := open(t, pt.New(t, replies...), api).say("go").Complete(t.Context(), Request{Summarize: "Sum up."})
				must(t, err)
				equal(t, "summary", res.Reply.Text, want)
			}
		}
	})
}

func TestAResponseThatUsesUpItsLimitIsCutOffWhateverItsStatus(t *testing.T) {
	t.Parallel()
	for tokens, want := range map[int]reinsv1.FinishReason{59: reinsv1.FinishReason_FINISH_REASON_STOP, 60: reinsv1.FinishReason_FINISH_REASON_LENGTH} {
		p := pt.New(t, pt.Reply{Text: "Once upon a", Usage: pt.Usage{Input: 100, Output: tokens}})
		equal(t, "finish", open(t, p, pt.Responses, "max_output_tokens = 60").say("go").step().Reply.FinishReason, want)
	}
}

func TestUsageIsCountedAndPriced(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		p := pt.New(t,
			pt.Reply{Text: "a", Usage: pt.Usage{Input: 1000, Cached: 700, CacheWrite: 200, Output: 50, Reasoning: 20}},
			pt.Reply{Text: strings.Repeat("word", 100), Bend: pt.NoUsage})
		c := open(t, p, api, "prices = { input = 3, cached = 0.3, cache_write = 3.75, output = 15 }").say("go")
		want := &reinsv1.Usage{InputTokens: 1000, CachedTokens: 700, CacheWriteTokens: 200, OutputTokens: 50, CostMicros: 300 + 210 + 750 + 750, Requests: 1}
		if got := c.step().Usage; !proto.Equal(got, want) {
			t.Errorf("usage = %v, want %v", got, want)
		}
		if got := c.say(strings.Repeat("four", 500)).Tokens(); got < 1500 || got > 1550 {
			t.Errorf("Tokens = %d, want the 1000 reported and about 500 more", got)
		}
		guessed := c.step().Usage
		equal(t, "estimated input", int(guessed.InputTokens), p.Last().Tokens())
		equal(t, "estimated output", guessed.OutputTokens, 101)
	})
}

func TestSilentTruncationIsReportedOnce(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		truncated := pt.Reply{Text: "a", Usage: pt.Usage{Input: 4096, Output: 1}}
		c := open(t, pt.New(t, pt.Say("a"), truncated, truncated), api).say(strings.Repeat("word", 20_000))
		equal(t, "warnings for a true count", len(c.step().Warnings), 0)
		if got := c.say("go").step().Warnings; len(got) != 1 || !strings.Contains(got[0], "context_window") {
			t.Errorf("warnings = %q", got)
		}
		equal(t, "Tokens ignores the short count", c.Tokens() > 20_000, true)
		equal(t, "warnings the second time", len(c.say("go").step().Warnings), 0)
	})
}

func TestCallWrittenAsTextIsReportedAndNotRun(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		for text, warnings := range map[string]int{
			`<tool_call>{"name":"run_command","arguments":{"command":"ls"}}</tool_call>`: 1,
			"```json\n{\"name\": \"read_file\", \"parameters\": {}}\n```":                1,
			"<function=run_command>\n<parameter=command>ls</parameter></function>":       1,
			`I used read_file. The "name" field is wrong.`:                               0,
			`The API takes {"name": "x", "arguments": []}.`:                              0,
		} {
			res := open(t, pt.New(t, pt.Say(text)), api).say("go").step()
			equal(t, "calls", len(res.Reply.Calls), 0)
			equal(t, "warnings for "+text, len(res.Warnings), warnings)
		}
	})
}

func TestConnectionIsReused(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		p := pt.NewFunc(t, func(*pt.Request) pt.Reply { return pt.Run("true") })
		c := open(t, p, api).say("go")
		for range 20 {
			c.step()
		}
		// A busy machine may lose the odd one to the linger timer.
		if got := p.Connections(); got > 10 {
			t.Errorf("20 requests took %d connections", got)
		}
	})
}
