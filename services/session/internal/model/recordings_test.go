package model

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicstream "github.com/anthropics/anthropic-sdk-go/v2/packages/ssestream"
	"github.com/google/go-cmp/cmp"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/ssestream"
	sdkresponses "github.com/openai/openai-go/v3/responses"
	"go.yaml.in/yaml/v3"

	pt "github.com/reins/reins/internal/providertest"
)

// cassette is a conversation that another client had with a real provider, as go-vcr stores it.
type cassette struct {
	Interactions []struct {
		Request  struct{ URL, Body string }
		Response struct {
			Body string
			Code int
		}
	}
}

// TestRecordedConversationsReplay holds Reins to two independent readings of each
// recording: the provider's SDK for the reply, and the recorded client for what goes back.
func TestRecordedConversationsReplay(t *testing.T) {
	t.Parallel()
	dir := os.Getenv("REINS_TEST_RECORDINGS")
	if dir == "" {
		t.Skip("REINS_TEST_RECORDINGS names no folder of recordings")
	}
	files, _ := filepath.Glob(filepath.Join(dir, "*", "*", "*.yaml"))
	if len(files) == 0 {
		t.Fatalf("%s holds no recordings", dir)
	}
	for _, file := range files {
		name, _ := filepath.Rel(dir, file)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var recorded cassette
			text, err := os.ReadFile(file)
			must(t, err)
			must(t, yaml.Unmarshal(text, &recorded))
			replayCassette(t, recorded)
		})
	}
}

func replayCassette(t *testing.T, recorded cassette) {
	first := recorded.Interactions[0].Request
	address, err := url.Parse(first.URL)
	must(t, err)
	api := map[string]pt.API{"completions": pt.Chat, "responses": pt.Responses, "messages": pt.Anthropic}[filepath.Base(address.Path)]
	var sent []string
	table := fmt.Sprintf("api = %q\nmodel = %q\nbase_url = %q\nmax_attempts = 1", api, decoded[struct{ Model string }](t, first.Body).Model, first.URL)
	c := openInMemory(t, table, func(r *http.Request) *http.Response {
		next := recorded.Interactions[len(sent)]
		equal(t, "URL", r.URL.String(), next.Request.URL)
		sent = append(sent, bodyOf(r))
		return respond(next.Response.Code, next.Response.Body)
	})
	for i, exchange := range recorded.Interactions {
		res := c.step()
		u := res.Usage
		got := reading{res.Reply.Text, callsOf(res.Reply), tokens{u.InputTokens, u.CachedTokens, u.CacheWriteTokens, u.OutputTokens}}
		equal(t, "reply", got, readWithSDK(t, api, exchange.Response.Body))
		equal(t, "streamed text", c.text, got.text)
		equal(t, "warnings", strings.Join(res.Warnings, ""), "")
		if i == 0 {
			continue
		}
		equal(t, "extends the last request", strings.HasPrefix(sent[i], strings.TrimSuffix(sent[i-1], closing)), true)
		ours, theirs := carriedBack(t, sent[i]), carriedBack(t, exchange.Request.Body)
		equal(t, "the recorded client carried something back", len(theirs) > 0, true)
		// The recorded client drops the first piece of some reasoning, so an end of ours will do.
		for _, want := range theirs {
			endsWith := func(v carried) bool { return v.field == want.field && strings.HasSuffix(v.value, want.value) }
			if !slices.Contains(ours, want) && (want.field != ".reasoning_details.text" || !slices.ContainsFunc(ours, endsWith)) {
				t.Errorf("not carried back: %s = %.80q", want.field, want.value)
			}
		}
		// It also drops some that is encrypted, which the stream itself vouches for.
		for _, secret := range sealedIn(recorded.Interactions[i-1].Response.Body) {
			equal(t, "sealed reasoning carried back", slices.ContainsFunc(ours, func(v carried) bool { return v.value == secret }), true)
		}
		equal(t, "after a restart", cmp.Diff(string(c.history.request()), string(c.reopened().history.request())), "")
	}
}

type reading struct {
	text, calls string
	usage       tokens
}

func readWithSDK(t *testing.T, api pt.API, body string) reading {
	var r reading
	var calls []string
	switch res := respond(http.StatusOK, body); api {
	case pt.Chat:
		var whole openai.ChatCompletionAccumulator
		var u openai.CompletionUsage
		stream := ssestream.NewStream[openai.ChatCompletionChunk](ssestream.NewDecoder(res), nil)
		for stream.Next() {
			chunk := stream.Current()
			chunk.ID = "one" // Azure's first chunk has none
			if whole.AddChunk(chunk); chunk.Usage.TotalTokens > 0 {
				u = chunk.Usage
			}
		}
		must(t, stream.Err())
		for _, call := range whole.Choices[0].Message.ToolCalls {
			calls = append(calls, call.Function.Name+" "+call.Function.Arguments)
		}
		r.text = whole.Choices[0].Message.Content
		r.usage = counts(u.PromptTokens, u.PromptTokensDetails.CachedTokens, u.PromptTokensDetails.CacheWriteTokens, u.TotalTokens-u.PromptTokens)
	case pt.Responses:
		var whole sdkresponses.Response
		stream := ssestream.NewStream[sdkresponses.ResponseStreamEventUnion](ssestream.NewDecoder(res), nil)
		for stream.Next() {
			whole = stream.Current().Response
		}
		must(t, stream.Err())
		for _, item := range whole.Output {
			if call := item.AsFunctionCall(); item.Type == "function_call" {
				calls = append(calls, call.Name+" "+call.Arguments)
			}
		}
		u := whole.Usage
		r.text, r.usage = whole.OutputText(), counts(u.InputTokens, u.InputTokensDetails.CachedTokens, u.InputTokensDetails.CacheWriteTokens, u.OutputTokens)
	case pt.Anthropic:
		var whole anthropic.Message
		stream := anthropicstream.NewStream[anthropic.MessageStreamEventUnion](anthropicstream.NewDecoder(res), nil)
		for stream.Next() {
			must(t, whole.Accumulate(stream.Current()))
		}
		must(t, stream.Err())
		for _, block := range whole.Content {
			if r.text += block.Text; block.Type == "tool_use" {
				calls = append(calls, block.Name+" "+string(block.Input))
			}
		}
		u := whole.Usage
		r.usage = counts(u.InputTokens+u.CacheReadInputTokens+u.CacheCreationInputTokens, u.CacheReadInputTokens, u.CacheCreationInputTokens, u.OutputTokens)
	}
	r.calls = strings.Join(calls, "\n")
	return r
}

func counts(input, cached, cacheWrite, output int64) tokens {
	return tokens{uint64(input), uint64(cached), uint64(cacheWrite), uint64(output)}
}

// carried is one value of what the model said, as a request has it.
type carried struct{ field, value string }

func carriedBack(t *testing.T, request string) (all []carried) {
	body := decoded[struct{ Messages, Input []json.RawMessage }](t, request)
	for _, item := range append(body.Messages, body.Input...) {
		if head := decoded[struct{ Role, Type string }](t, string(item)); head.Role == "assistant" || head.Type == "function_call" || head.Type == "reasoning" {
			all = append(all, leaves("", item)...)
		}
	}
	// The recorded client files a gateway's summaries as text of no known format.
	for i, v := range all {
		all[i].field = strings.Replace(v.field, "reasoning_details.summary", "reasoning_details.text", 1)
	}
	return slices.DeleteFunc(all, func(v carried) bool {
		return strings.HasPrefix(v.field, ".reasoning_details") && (v.value == "unknown" || v.value == "reasoning.text")
	})
}

// sealedIn returns the signatures and encrypted reasoning that a stream gave for good.
func sealedIn(stream string) (all []string) {
	for events := ssestream.NewDecoder(respond(http.StatusOK, stream)); events.Next(); {
		event := events.Event()
		if strings.HasPrefix(event.Type, "response.") && event.Type != "response.output_item.done" {
			continue
		}
		for _, v := range leaves("", event.Data) {
			if v.value != "" && slices.Contains([]string{".signature", ".data", ".encrypted_content"}, filepath.Ext(v.field)) {
				all = append(all, v.value)
			}
		}
	}
	return all
}

// leaves flattens JSON into its plain values, each named by the keys that lead to it.
func leaves(field string, value json.RawMessage) (all []carried) {
	var object map[string]json.RawMessage
	var list []json.RawMessage
	var text string
	if json.Unmarshal(value, &object) != nil && json.Unmarshal(value, &list) != nil {
		if json.Unmarshal(value, &text) != nil {
			text = string(value)
		}
		return []carried{{field, text}}
	}
	for key, inner := range object {
		all = append(all, leaves(field+"."+key, inner)...)
	}
	for _, inner := range list {
		all = append(all, leaves(field, inner)...)
	}
	return all
}

func decoded[T any](t *testing.T, text string) (value T) {
	t.Helper()
	must(t, json.Unmarshal([]byte(text), &value))
	return value
}
