package model

import (
	"net/http"
	"strings"
	"testing"

	pt "github.com/reins/reins/internal/providertest"
)

func TestCallThatTheServerSendsTwiceRunsOnce(t *testing.T) {
	call := func(id, args string) pt.Call { return pt.Call{ID: id, Name: "run_command", Args: args} }
	const x, y = `{"command":"echo x >> a","n":1}`, `{"command":"y"}`
	onEachAPI(t, func(t *testing.T, api pt.API) {
		for name, c := range map[string]struct {
			sent []pt.Call
			want []string
		}{
			"twice":                 {[]pt.Call{call("call_one", x), call("call_one", x)}, []string{x}},
			"spelt another way":     {[]pt.Call{call("call_one", x), call("call_one", `{"n": 1, "command": "echo x \u003e> a"}`)}, []string{x}},
			"an empty echo":         {[]pt.Call{call("call_one", x), call("call_one", "")}, []string{x}},
			"the whole list again":  {[]pt.Call{call("call_one", x), call("call_two", y), call("call_one", x), call("call_two", y)}, []string{x, y}},
			"meant twice":           {[]pt.Call{call("call_one", x), call("call_two", x)}, []string{x, x}},
			"one id for every call": {[]pt.Call{call("call_one", x), call("call_one", y), call("call_one", x)}, []string{x, y, x}},
			"encoded twice":         {[]pt.Call{call("call_one", string(encode(y)))}, []string{y}},
		} {
			talk := open(t, pt.New(t, pt.Calls(c.sent...), pt.Say("done")), api).say("go")
			equal(t, name, callsOf(talk.step().Reply), "run_command "+strings.Join(c.want, "\nrun_command "))
			talk.step()
		}
	})
}

func TestFragmentsUnderChangingIndexesFollowTheirID(t *testing.T) {
	t.Parallel()
	res, _ := afterStream(t, memoryChat,
		chatDelta(`{"tool_calls":[{"index":0,"id":"x","function":{"name":"f","arguments":"{\"a\""}}]}`),
		chatDelta(`{"tool_calls":[{"index":1,"id":"x","function":{"arguments":":1}"}}]}`), "[DONE]")
	equal(t, "calls", callsOf(res.Reply), `f {"a":1}`)
}

func TestChatReasoningGoesBackAsItCame(t *testing.T) {
	t.Parallel()
	const (
		longID = "tool_request_permission_kZJN6iFNozVOBiXBMA2Y"
		call   = `{"tool_calls":[{"id":"` + longID + `","function":{"name":"f","arguments":"{}"}}]}`
	)
	details := func(fields string) string { return `{"reasoning_details":[{` + fields + `}]}` }
	for name, c := range map[string]struct {
		deltas          []string
		shown, sentBack string
	}{
		"two signed blocks under one index": {[]string{
			details(`"type":"reasoning.text","text":"a","index":0,"signature":null`), details(`"type":"reasoning.text","text":"<b","index":0,"signature":""`),
			details(`"type":"reasoning.text","signature":"s1","index":0,"new":{"x":1}`),
			details(`"type":"reasoning.text","text":"c","index":0`), details(`"type":"reasoning.text","text":"","signature":"s2","index":0`), call,
		}, "a<bc", `"reasoning_details":[{"index":0,"new":{"x":1},"signature":"s1","text":"a<b","type":"reasoning.text"},` +
			`{"index":0,"signature":"s2","text":"c","type":"reasoning.text"}]`},
		"encrypted blocks": {[]string{
			call, details(`"type":"reasoning.encrypted","data":"d1"`), details(`"type":"reasoning.encrypted","data":"d2"`),
		}, "", `"reasoning_details":[{"data":"d1","type":"reasoning.encrypted"},{"data":"d2","type":"reasoning.encrypted"}]`},
		"shown once": {[]string{
			`{"reasoning":"a","reasoning_content":"","reasoning_details":[{"type":"reasoning.summary","summary":"a"}]}`, call,
		}, "a", `"reasoning":"a"`},
		"a block that names its call": {[]string{
			details(`"type":"reasoning.encrypted","data":"d","id":"` + longID + `"`), call,
		}, "", `"tool_call_id":"` + longID + `"`},
		"thinking blocks": {[]string{
			`{"reasoning_content":"a","thinking_blocks":[{"type":"thinking","thinking":"a"}]}`,
			`{"reasoning_content":"b","thinking_blocks":[{"type":"thinking","thinking":"b"}]}`,
			`{"thinking_blocks":[{"type":"thinking","thinking":"ab","signature":"s"}]}`, call,
		}, "ab", `"thinking_blocks":[{"signature":"s","thinking":"ab","type":"thinking"}]`},
		"a signature on the message": {[]string{`{"content":"a","extra_content":{"google":{"thought_signature":"s"}}}`},
			"", `"content":"a","extra_content":{"google":{"thought_signature":"s"}}`},
		"a signature in the call and its id": {[]string{
			`{"tool_calls":[{"id":"call_1__thought__a/b=","function":{"name":"f","arguments":"{}"},"provider_specific_fields":{"thought_signature":"a/b="}}]}`,
		}, "", `{"id":"call_1__thought__a/b=","type":"function","function":{"name":"f","arguments":"{}"},"provider_specific_fields":{"thought_signature":"a/b="}}`},
		"a part of the content": {[]string{`{"content":[{"type":"thinking","thinking":[{"type":"text","text":"a"}]}]}`, `{"content":"b"}`},
			"a", `"content":[{"type":"thinking","thinking":[{"type":"text","text":"a"}]},{"type":"text","text":"b"}]`},
		"padding": {[]string{`{"content":"a","reasoning":null,"reasoning_details":[]}`}, "", `{"role":"assistant","content":"a"}`},
	} {
		var events []string
		for _, delta := range c.deltas {
			events = append(events, chatDelta(delta))
		}
		res, next := afterStream(t, memoryChat, append(events, "[DONE]")...)
		equal(t, name, res.Reply.Reasoning, c.shown)
		wantWithin(t, next, c.sentBack)
		for _, call := range res.Reply.Calls {
			equal(t, "the stored id suits any backend", validID(call.Id), true)
		}
	}
}

func TestContentMayComeInParts(t *testing.T) {
	t.Parallel()
	for content, want := range map[string][2]string{
		`[{"type":"text","text":"a"},{"type":"text","text":"b"}]`: {"", "ab"},
		`["a","b"]`:                  {"", "ab"},
		`{"type":"text","text":"a"}`: {"", "a"},
		`[{"type":"reference","reference_ids":[1]},{"type":"output_text","text":"a"}]`:                     {"", "a"},
		`[{"type":"reasoning","summary":[{"type":"summary_text","text":"r"}]},{"type":"text","text":"a"}]`: {"r", "a"},
	} {
		res, _ := afterStream(t, memoryChat, chatDelta(`{"content":[]}`), chatDelta(`{"content":`+content+`}`), "[DONE]")
		equal(t, content, [2]string{res.Reply.Reasoning, res.Reply.Text}, want)
	}
}

func TestReasoningTokensAreCountedOnceWhereverTheyAreListed(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		for _, bend := range []pt.Bend{0, pt.ReasoningApart} {
			p := pt.New(t, pt.Reply{Text: "a", Bend: bend, Usage: pt.Usage{Input: 1000, Output: 900, Reasoning: 800}})
			equal(t, "output", open(t, p, api).say("go").step().Usage.OutputTokens, 900)
		}
	})
}

func TestChatUsageIsReadInEachServersForm(t *testing.T) {
	t.Parallel()
	for usage, want := range map[string]tokens{
		`"prompt_tokens":100,"completion_tokens":10,"total_tokens":190`:                                              {100, 0, 0, 90},
		`"prompt_tokens":100,"completion_tokens":10,"completion_tokens_details":{"reasoning_tokens":80}`:             {100, 0, 0, 90},
		`"prompt_tokens":100,"completion_tokens":10,"cache_read_input_tokens":60,"cache_creation_input_tokens":30`:   {100, 60, 30, 10},
		`"prompt_tokens":10,"completion_tokens":10,"total_tokens":110,"prompt_tokens_details":{"cached_tokens":90}`:  {100, 90, 0, 10},
		`"prompt_tokens":100,"completion_tokens":10,"total_tokens":0,"cached_tokens":5,"prompt_tokens_details":null`: {100, 5, 0, 10},
	} {
		res, _ := afterStream(t, memoryChat, chatDelta(`{"content":"a"}`), `{"usage":{`+usage+`}}`, `{"usage":{"prompt_tokens":0}}`, "[DONE]")
		u := res.Usage
		equal(t, usage, tokens{u.InputTokens, u.CachedTokens, u.CacheWriteTokens, u.OutputTokens}, want)
	}
}

func TestClaudeBehindAGatewayLosesOnlySignedReasoningAtABreak(t *testing.T) {
	t.Parallel()
	for model, wantSigned := range map[string]bool{"anthropic/claude-opus-5.5": false, "google/gemini": true} {
		deltas := []string{`{"content":"a","reasoning":"plain"}`, `{"content":"b","reasoning_details":[{"type":"reasoning.text","signature":"signed"}]}`}
		c := openInMemory(t, strings.Replace(memoryChat, `"m"`, `"`+model+`"`, 1), func(*http.Request) *http.Response {
			defer func() { deltas = deltas[1:] }()
			return streaming(chatDelta(deltas[0]), "[DONE]")
		})
		c.step()
		c.say("more").step()
		wantWithin(t, string(c.history.request()), "plain", "signed")
		for _, item := range c.items {
			item.BeforeBreak = true
		}
		after := string(c.reopened().history.request())
		equal(t, "sent to "+model, [2]bool{strings.Contains(after, "plain"), strings.Contains(after, "signed")}, [2]bool{true, wantSigned})
	}
}
