package model

import (
	"encoding/json"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/google/go-cmp/cmp"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	sdkresponses "github.com/openai/openai-go/v3/responses"

	pt "github.com/reins/reins/internal/providertest"
)

// The test provider and the dialects were written together, and could share a
// mistake. These tests hold each against the providers' own SDKs.

func TestRequestsSurviveTheSDKsTypes(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		p := pt.New(t, pt.Reply{Reasoning: "hm", Text: "Reading.", Calls: []pt.Call{pt.Command("a"), pt.Command("b")}}, pt.Say("done"))
		var params any
		switch api {
		case pt.Chat:
			params = new(openai.ChatCompletionNewParams)
		case pt.Responses:
			params = new(sdkresponses.ResponseNewParams)
		case pt.Anthropic:
			params = new(anthropic.MessageNewParams)
		}
		cfg := backend(t, p.Config(api)+"reasoning_effort = \"high\"\nmax_output_tokens = 9000")
		if api == pt.Anthropic {
			cfg.Model = "claude-opus-5-5"
		}
		c := openWith(t, cfg, testPrefix()).say("go")
		c.step()
		if _, err := c.Complete(t.Context(), Request{Summarize: "Sum up."}); err != nil {
			t.Fatal(err)
		}

		// Whatever the SDK has no field for is lost on the way through.
		var sent, kept map[string]any
		body := c.history.requestWith("Sum up.", true)
		for _, err := range []error{json.Unmarshal(body, &sent), json.Unmarshal(body, params), json.Unmarshal(encode(params), &kept)} {
			if err != nil {
				t.Fatal(err)
			}
		}
		delete(sent, "stream") // the SDKs add it outside their types
		if api == pt.Chat {
			delete(sent["messages"].([]any)[2].(map[string]any), fieldReasoningContent) // other servers' addition
		}
		if diff := cmp.Diff(sent, kept); diff != "" {
			t.Errorf("sent, and what the SDK kept:\n%s", diff)
		}
	})
}

func TestSDKsReadTheTestProvidersStreams(t *testing.T) {
	t.Parallel()
	reply := pt.Reply{
		Reasoning: "hm", Text: "Reading.", Calls: []pt.Call{pt.Command("ls")}, Chunk: 2,
		Usage: pt.Usage{Input: 100, Cached: 60, CacheWrite: 30, Output: 7},
	}
	p, client := pt.New(t, reply, reply, reply), newHTTPClient()
	defer client.CloseIdleConnections()
	type seen struct {
		text, call                        string
		input, cached, cacheWrite, output int64
	}
	want := seen{"Reading.", `run_command{"command":"ls"}`, 100, 60, 30, 7}
	openaiOptions := []option.RequestOption{option.WithBaseURL(p.BaseURL(pt.Chat)), option.WithHTTPClient(client)}

	completions := openai.NewChatCompletionService(openaiOptions...)
	chunks := completions.NewStreaming(t.Context(), openai.ChatCompletionNewParams{
		Model: "m", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("go")},
	})
	var completion openai.ChatCompletionAccumulator
	for chunks.Next() {
		completion.AddChunk(chunks.Current())
	}
	must(t, chunks.Err())
	said, cu := completion.Choices[0].Message, chunks.Current().Usage
	equal(t, "chat", seen{
		said.Content, said.ToolCalls[0].Function.Name + said.ToolCalls[0].Function.Arguments,
		cu.PromptTokens, cu.PromptTokensDetails.CachedTokens, cu.PromptTokensDetails.CacheWriteTokens, cu.CompletionTokens,
	}, want)

	responder := sdkresponses.NewResponseService(openaiOptions...)
	events := responder.NewStreaming(t.Context(), sdkresponses.ResponseNewParams{Model: "m", Store: openai.Bool(false)},
		option.WithJSONSet("input", []inputItem{{Type: "message", Role: "user", Content: "go"}}))
	var response sdkresponses.Response
	for events.Next() {
		response = events.Current().Response
	}
	must(t, events.Err())
	called, ru := response.Output[2].AsFunctionCall(), response.Usage
	equal(t, "responses", seen{
		response.OutputText(), called.Name + called.Arguments,
		ru.InputTokens, ru.InputTokensDetails.CachedTokens, ru.InputTokensDetails.CacheWriteTokens, ru.OutputTokens,
	}, want)

	messenger := anthropic.NewMessageService(anthropicoption.WithBaseURL(p.URL), anthropicoption.WithHTTPClient(client))
	stream := messenger.NewStreaming(t.Context(), anthropic.MessageNewParams{
		Model: "m", MaxTokens: 9, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("go"))},
	})
	var m anthropic.Message
	for stream.Next() {
		must(t, m.Accumulate(stream.Current()))
	}
	must(t, stream.Err())
	equal(t, "version", anthropicVersion, p.Last().Header.Get("Anthropic-Version"))
	equal(t, "beta", progressUpdatesBeta, anthropic.AnthropicBetaThinkingDisplayUpdates2026_08_18)
	mu := m.Usage
	equal(t, "messages", seen{
		m.Content[1].Text, m.Content[2].Name + string(m.Content[2].Input),
		mu.InputTokens + mu.CacheReadInputTokens + mu.CacheCreationInputTokens, mu.CacheReadInputTokens, mu.CacheCreationInputTokens, mu.OutputTokens,
	}, want)
}
