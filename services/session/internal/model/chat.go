package model

import (
	"bytes"
	"encoding/json"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/internal/config"
)

// chat is OpenAI's Chat Completions, as most other servers also speak it.
type chat struct{ cfg *config.Backend }

// The two fields in which servers carry reasoning. Each wants its own back.
const (
	fieldReasoningContent = "reasoning_content"
	fieldReasoning        = "reasoning"
)

type chatRequest struct {
	Model         string `json:"model"`
	Stream        bool   `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	MaxTokens           int           `json:"max_tokens,omitempty"`
	MaxCompletionTokens int           `json:"max_completion_tokens,omitempty"`
	ReasoningEffort     string        `json:"reasoning_effort,omitempty"`
	PromptCacheKey      string        `json:"prompt_cache_key,omitempty"`
	Tools               []chatTool    `json:"tools,omitempty"`
	Messages            []chatMessage `json:"messages"`
}

type chatTool struct {
	Type     string       `json:"type"`
	Function functionSpec `json:"function"`
}

type functionSpec struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters"`
}

type chatMessage struct {
	Role             string     `json:"role"`
	Content          *string    `json:"content"`
	ReasoningContent *string    `json:"reasoning_content,omitempty"`
	Reasoning        *string    `json:"reasoning,omitempty"`
	ToolCalls        []chatCall `json:"tool_calls,omitempty"`
	ToolCallID       string     `json:"tool_call_id,omitempty"`
}

type chatCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
	// ExtraContent is where Gemini keeps its signed reasoning.
	ExtraContent json.RawMessage `json:"extra_content,omitempty"`
}

func (c chat) head(out *list, p Prefix) {
	req := chatRequest{Model: c.cfg.Model, Stream: true, ReasoningEffort: c.cfg.ReasoningEffort, Messages: []chatMessage{}}
	req.StreamOptions.IncludeUsage = true
	// OpenAI refuses the old name of the limit; others refuse fields they don't know.
	if c.cfg.AtProvider() {
		req.MaxCompletionTokens, req.PromptCacheKey = c.cfg.MaxOutputTokens, p.cacheKey()
	} else {
		req.MaxTokens = c.cfg.MaxOutputTokens
	}
	for _, tool := range p.Tools {
		req.Tools = append(req.Tools, chatTool{"function", functionSpec{tool.GetName(), tool.GetDescription(), schemaOf(tool)}})
	}
	// Many chat templates allow one system message only, and only first.
	if system := p.system(); system != "" {
		req.Messages = append(req.Messages, chatMessage{Role: "system", Content: &system})
	}
	out.add(req)
}

func (chat) user(out *list, text string) { out.add(chatMessage{Role: "user", Content: &text}) }

func (c chat) reply(out *list, parts []part) {
	m := chatMessage{Role: "assistant"}
	for _, p := range parts {
		switch {
		case p.Kind == textPart:
			m.Content = &p.text
		case p.Kind == callPart:
			call := chatCall{ID: p.call.GetId(), Type: "function", ExtraContent: p.Raw}
			call.Function.Name, call.Function.Arguments = p.call.GetName(), p.call.GetArguments()
			m.ToolCalls = append(m.ToolCalls, call)
		case p.Label == fieldReasoningContent:
			m.ReasoningContent = &p.text
		case p.Label == fieldReasoning:
			m.Reasoning = &p.text
		}
	}
	// DeepSeek refuses a reply that has no reasoning, even when it gave none.
	if m.Reasoning == nil && (m.ReasoningContent == nil || *m.ReasoningContent == "") && mentions(c.cfg.Model, "deepseek") {
		m.ReasoningContent = new(" ")
	}
	out.add(m)
}

func (chat) outputs(out *list, outputs []*internalv1.CallOutput) {
	for _, o := range outputs {
		out.add(chatMessage{Role: "tool", ToolCallID: o.CallId, Content: &o.Text})
	}
}

func (chat) bindsReasoning() bool { return false }

func (chat) toolsOff() string { return `"tool_choice":"none"` }

type chatChunk struct {
	Choices []struct {
		Delta struct {
			Content, Refusal string
			Reasoning        *string
			ReasoningContent *string        `json:"reasoning_content"`
			ToolCalls        []callFragment `json:"tool_calls"`
		}
		FinishReason string `json:"finish_reason"`
	}
	Usage *struct {
		PromptTokens     uint64       `json:"prompt_tokens"`
		CompletionTokens uint64       `json:"completion_tokens"`
		Details          cacheDetails `json:"prompt_tokens_details"`
		DeepSeekCached   uint64       `json:"prompt_cache_hit_tokens"`
	}
	Error json.RawMessage
}

type cacheDetails struct {
	Cached     uint64 `json:"cached_tokens"`
	CacheWrite uint64 `json:"cache_write_tokens"`
}

func (chat) reader(d *draft) func(string, []byte) error {
	var text, thought *block
	var declined bool
	think := func(field, delta string) {
		if thought == nil {
			// Reasoning leads a reply, even if the server sends it late.
			thought = d.open(block{kind: reasoningPart, label: field})
			copy(d.blocks[1:], d.blocks)
			d.blocks[0] = thought
		}
		d.think(delta)
	}
	return func(_ string, data []byte) error {
		if data = bytes.TrimSpace(data); len(data) == 0 {
			return nil
		}
		if string(data) == "[DONE]" {
			d.end()
			return nil
		}
		var chunk chatChunk
		if err := json.Unmarshal(data, &chunk); err != nil {
			return err
		}
		if present(chunk.Error) {
			return streamError(chunk.Error)
		}
		if u := chunk.Usage; u != nil {
			d.usage = tokens{u.PromptTokens, max(u.Details.Cached, u.DeepSeekCached), u.Details.CacheWrite, u.CompletionTokens}
		}
		if len(chunk.Choices) == 0 {
			return nil
		}
		delta, reason := chunk.Choices[0].Delta, chunk.Choices[0].FinishReason
		if delta.ReasoningContent != nil {
			think(fieldReasoningContent, *delta.ReasoningContent)
		} else if delta.Reasoning != nil && *delta.Reasoning != "" {
			think(fieldReasoning, *delta.Reasoning)
		}
		if said := delta.Content + delta.Refusal; said != "" {
			if text == nil {
				text = d.open(block{kind: textPart})
			}
			d.say(text, said)
		}
		for _, fragment := range delta.ToolCalls {
			d.addFragment(fragment)
		}
		declined = declined || delta.Refusal != ""
		switch {
		case reason == "error" || reason == "abort" || reason == "insufficient_system_resource":
			return streamError("the reply ended with " + reason)
		case reason != "" && declined:
			reason = "refusal"
		}
		d.stop(reason)
		return nil
	}
}

func present(value json.RawMessage) bool { return value != nil && string(value) != "null" }
