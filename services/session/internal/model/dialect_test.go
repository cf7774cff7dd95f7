package model

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
)

// afterStream plays the events as one reply, and returns it with the body of
// the request that would follow.
func afterStream(t *testing.T, table string, events ...string) (*Response, string) {
	t.Helper()
	c := openInMemory(t, table, func(*http.Request) *http.Response {
		return streaming(events...)
	})
	res := c.step()
	return res, string(c.reopened().history.request())
}

func wantWithin(t *testing.T, body string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(body, part) {
			t.Errorf("no %s in %s", part, body)
		}
	}
}

func chatDelta(delta string) string { return `{"choices":[{"delta":` + delta + `}]}` }

func TestChatSendsBackWhatEachServerAdded(t *testing.T) {
	t.Parallel()
	const call = `{"tool_calls":[{"function":{"name":"f","arguments":"{}"},"extra_content":{"google":{"thought_signature":"s"}}}]}`
	_, next := afterStream(t, memoryChat, chatDelta(`{"content":"a"}`), chatDelta(`{"reasoning":"late"}`), chatDelta(call), "[DONE]")
	wantWithin(t, next, `"content":"a","reasoning":"late"`, `"extra_content":{"google":{"thought_signature":"s"}}`)

	res, next := afterStream(t, strings.Replace(memoryChat, `"m"`, `"deepseek-chat"`, 1),
		chatDelta(call), `{"usage":{"prompt_tokens":9,"completion_tokens":1,"prompt_cache_hit_tokens":8}}`, "[DONE]")
	wantWithin(t, next, `"reasoning_content":" "`)
	equal(t, "cached", res.Usage.CachedTokens, 8)
}

func TestChatCallIsNotDoubledByAnEchoOrAPlaceholder(t *testing.T) {
	t.Parallel()
	fragment := func(name, arguments string) string {
		return chatDelta(`{"tool_calls":[{"index":0,"id":"x","function":{"name":"` + name + `","arguments":"` + arguments + `"}}]}`)
	}
	for _, events := range [][]string{
		{fragment("f", `{\"a\"`), fragment("", ":1}"), fragment("f", `{\"a\":1}`), "[DONE]"},
		{fragment("f", "{}"), fragment("", `{\"a\"`), fragment("", ":1}"), "[DONE]"},
		{fragment("", `{\"a\":1}`), fragment("f", ""), "[DONE]"},
	} {
		res, _ := afterStream(t, memoryChat, events...)
		equal(t, "calls", callsOf(res.Reply), `f {"a":1}`)
	}
}

func TestMessagesKeepTheOrderOfThinkingTextAndCalls(t *testing.T) {
	t.Parallel()
	blocks := []string{
		`{"type":"thinking","thinking":"","signature":"s1"}`,
		`{"type":"text","text":"é"}`,
		`{"type":"tool_use","id":"toolu_one","name":"f","input":{"a":1}}`,
		`{"type":"thinking","thinking":"more","signature":"s2"}`,
		`{"type":"text","text":"b"}`,
	}
	var events []string
	for _, block := range append([]string{`{"type":"thinking","thinking":"unsigned"}`}, blocks...) {
		events = append(events, `{"type":"content_block_start","content_block":`+block+`}`)
	}
	_, next := afterStream(t, inMemory+`api = "anthropic"`, append(events, `{"type":"new_kind","delta":7}`, `{"type":"message_stop"}`)...)
	wantWithin(t, next, `"content":[`+strings.Join(blocks, ",")+`]`)
}

func TestResponsesNeedsOnlyTheLastEvent(t *testing.T) {
	t.Parallel()
	res, next := afterStream(t, inMemory+`api = "openai-responses"`, `{"type":"response.completed","response":{"output":[`+
		`{"type":"reasoning","id":"rs_1","summary":[{"type":"summary_text","text":"not kept by the server"}]},`+
		`{"type":"function_call","call_id":"call_abcd","name":"f","arguments":"{}"},`+
		`{"type":"reasoning","id":"rs_2","encrypted_content":"leads to nothing"}]}}`)
	equal(t, "calls", callsOf(res.Reply), "f {}")
	equal(t, "reasoning", res.Reply.Reasoning, "not kept by the server")
	equal(t, "reasoning sent back", strings.Contains(next, "rs_"), false)
}

func TestSettingsTakeEachProvidersForm(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ table, has, lacks string }{
		{`api = "openai-chat"; model = "m"; max_output_tokens = 9`, `"max_completion_tokens":9,"prompt_cache_key":"conversation-1"`, `"max_tokens"`},
		{`api = "openai-chat"; model = "m"; max_output_tokens = 9; base_url = "http://127.0.0.1/v1"`, `"max_tokens":9`, "prompt_cache_key"},
		{`api = "openai-responses"; model = "gpt-4.1"`, `"store":false`, "reasoning"},
		{`api = "openai-responses"; model = "m"; reasoning_effort = "none"`, `"reasoning":{"effort":"none"}`, "summary"},
		{`api = "anthropic"; model = "claude-opus-5-5"`, `"max_tokens":128000,"stream":true,"thinking":{"type":"adaptive","display":"updates"}`, "effort"},
		{`api = "anthropic"; model = "claude-haiku-5-5"`, `"display":"summarized"`, "updates"},
		{`api = "anthropic"; model = "claude-sonnet-4-6"; context_window = 200000`, `"max_tokens":64000`, "updates"},
		{`api = "anthropic"; model = "claude-opus-4-1"; context_window = 200000`, `"max_tokens":32000`, "thinking"},
		{`api = "anthropic"; model = "claude-opus-5-5"; max_output_tokens = 9`, `"max_tokens":9,`, "128000"},
		{`api = "openai-chat"; model = "anthropic/claude-opus-5.5"; base_url = "http://127.0.0.1/v1"`, `"cache_control":{"type":"ephemeral"},"tools"`, "prompt_cache_key"},
		{`api = "openai-chat"; model = "sonnet"; base_url = "http://127.0.0.1/v1"`, `here.","cache_control":{"type":"ephemeral"}}]`, "prompt_cache_key"},
		{`api = "openai-chat"; model = "m"; base_url = "http://127.0.0.1/v1"`, `"content":"Be exact.`, "cache_control"},
		{`api = "anthropic"; model = "claude-haiku-4-5"; context_window = 8000`, `"max_tokens":2000`, "thinking"},
		{`api = "anthropic"; model = "claude-sonnet-5"; reasoning_effort = "none"`, `"thinking":{"type":"disabled"}`, "effort"},
		{`api = "anthropic"; model = "claude-opus-5-5"; reasoning_effort = "none"`, `"effort":"low"`, "disabled"},
		{`api = "anthropic"; model = "claude-fable-5"; reasoning_effort = "none"`, `"effort":"low"`, "disabled"},
		{`api = "anthropic"; model = "us.anthropic.claude-opus-4-8-v1:0"`, `"adaptive"`, "effort"},
		{`api = "anthropic"; model = "claude-sonnet-4.5"`, `"eager_input_streaming":true`, "thinking"},
		{`api = "anthropic"; model = "claude-sonnet-4-20250514"; base_url = "http://127.0.0.1"`, `"input_schema"`, "thinking"},
		{`api = "anthropic"; model = "m"; base_url = "http://127.0.0.1"`, `"input_schema"`, "eager"},
	} {
		cfg := backend(t, "[backends.main]\n"+strings.ReplaceAll(c.table, "; ", "\n"))
		body := string(openWith(t, cfg, testPrefix()).history.request())
		if !strings.Contains(body, c.has) || strings.Contains(body, c.lacks) {
			t.Errorf("%s: want %s and no %s in %s", c.table, c.has, c.lacks, body)
		}
	}
}

func TestDeepSeekGetsReasoningWithEveryReply(t *testing.T) {
	t.Parallel()
	for model, want := range map[string]bool{"deepseek-v4-pro": true, "m": false} {
		_, next := afterStream(t, strings.Replace(memoryChat, `"m"`, `"`+model+`"`, 1), chatDelta(`{"content":"a"}`), "[DONE]")
		equal(t, "reasoning for "+model, strings.Contains(next, `"content":"a","reasoning_content":" "`), want)
	}
}

func TestCallAtTheOutputLimitDoesNotRunEvenIfItParses(t *testing.T) {
	t.Parallel()
	call := chatDelta(`{"tool_calls":[{"function":{"name":"f","arguments":"{\"a\":1}"}},{"function":{"name":"g","arguments":"{\"a\":2}"}}]}`)
	for reason, want := range map[string]string{"tool_calls": `g {"a":2}`, "length": "g {} " + defectCutOff} {
		res, _ := afterStream(t, memoryChat, call, `{"choices":[{"finish_reason":"`+reason+`"}]}`, "[DONE]")
		equal(t, "calls", callsOf(res.Reply), `f {"a":1}`+"\n"+want)
	}
}

func TestRefusalIsExplainedInTheProvidersWords(t *testing.T) {
	t.Parallel()
	res, _ := afterStream(t, inMemory+`api = "anthropic"`,
		`{"type":"message_delta","delta":{"stop_reason":"refusal","stop_details":{"category":"cyber","explanation":"Too\u001brisky."}}}`,
		`{"type":"message_stop"}`)
	wantWithin(t, strings.Join(res.Warnings, ""), "declined: Too risky. If")
}

func TestFirstTryAtASummaryIsChargedWhenTheSecondFails(t *testing.T) {
	t.Parallel()
	const call = `{"tool_calls":[{"function":{"name":"read_file","arguments":"{}"}}]}`
	responses := []*http.Response{
		respond(http.StatusOK, "data: "+chatDelta(call)+"\n\ndata: [DONE]\n\n"),
		respond(http.StatusPaymentRequired, `{"error":"no credit"}`),
	}
	c := openInMemory(t, memoryChat, func(*http.Request) *http.Response {
		defer func() { responses = responses[1:] }()
		return responses[0]
	})
	var charged uint64
	_, err := c.Complete(t.Context(), Request{Summarize: "Sum up.", OnDiscard: func(used *reinsv1.Usage) { charged += used.Requests }})
	wantError(t, err, "out of credit")
	equal(t, "requests charged", charged, 1)
}

func TestWordsBeforeACallAreNoSummary(t *testing.T) {
	t.Parallel()
	const call = `{"content":"Let me look.","tool_calls":[{"function":{"name":"read_file","arguments":"{}"}}]}`
	for second, want := range map[string]string{
		call:                                 "",
		`{"content":"<function=read_file>"}`: "",
		`{"content":"All of it."}`:           "All of it.",
	} {
		deltas := []string{call, second}
		c := openInMemory(t, memoryChat, func(*http.Request) *http.Response {
			defer func() { deltas = deltas[1:] }()
			return respond(http.StatusOK, "data: "+chatDelta(deltas[0])+"\n\ndata: [DONE]\n\n")
		})
		res, err := c.Complete(t.Context(), Request{Summarize: "Sum up."})
		if err != nil {
			t.Fatal(err)
		}
		equal(t, "summary", res.Reply.Text, want)
	}
}

func TestServerThatDropsOldMessagesIsNoticedAtOnce(t *testing.T) {
	t.Parallel()
	for context, warnings := range map[int64]int{4096: 1, 32_768: 0} {
		c := openInMemory(t, memoryChat, func(r *http.Request) *http.Response {
			return respond(http.StatusOK, fmt.Sprintf("data: %s\n\ndata: {\"usage\":{\"prompt_tokens\":%d}}\n\ndata: [DONE]\n\n",
				chatDelta(`{"content":"a"}`), min(context, r.ContentLength/bytesPerToken)))
		})
		equal(t, "first warnings", len(c.say(strings.Repeat("word ", 3300)).step().Warnings), 0)
		equal(t, "warnings", len(c.say(strings.Repeat("word ", 300)).step().Warnings), warnings)
	}
}

func TestServerThatLeavesOutTheToolsIsReportedOnce(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		prefix := testPrefix()
		prefix.Base, prefix.Tools[0].Description = strings.Repeat("word ", 200), strings.Repeat("word ", 1200)
		for counted, warnings := range map[int]int{270: 1, 1700: 0, 1: 0} {
			reply := pt.Reply{Text: "I would list the files.", Usage: pt.Usage{Input: counted, Output: 6}}
			c := openWith(t, backend(t, pt.New(t, reply, reply).Config(api)), prefix)
			said := slices.Concat(c.say("go").step().Warnings, c.say("go").step().Warnings)
			equal(t, fmt.Sprint("warnings for ", counted), strings.Count(strings.Join(said, ""), "chat template supports tools"), warnings)
		}
	})
}
