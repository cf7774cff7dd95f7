package model

import (
	"encoding/json"
)

// chat is OpenAI's Chat Completions, as most other servers also speak it.
type chat struct{ *terms }

// The fields in which servers carry reasoning. Each wants its own back.
const (
	fieldReasoningContent = "reasoning_content"
	fieldReasoning        = "reasoning"
	fieldContent          = "content"
	fieldProviderFields   = "provider_specific_fields"
)

type chatRequest struct {
	Model         string `json:"model"`
	Stream        bool   `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options,omitzero"`
	MaxTokens           int               `json:"max_tokens,omitempty"`
	MaxCompletionTokens int               `json:"max_completion_tokens,omitempty"`
	ReasoningEffort     string            `json:"reasoning_effort,omitempty"`
	PromptCacheKey      string            `json:"prompt_cache_key,omitempty"`
	CacheControl        cacheControl      `json:"cache_control,omitzero"`
	Tools               []chatTool        `json:"tools,omitempty"`
	Messages            []json.RawMessage `json:"messages"`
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
	sealed
}

// partedMessage is a message whose content is a list of parts.
type partedMessage struct {
	chatMessage
	Content []chatPart `json:"content"`
}

type chatPart struct {
	Type     string     `json:"type"`
	Text     string     `json:"text,omitempty"`
	Thinking []chatPart `json:"thinking,omitempty"`
	Image    struct {
		URL string `json:"url"`
	} `json:"image_url,omitzero"`
	File struct {
		Name string `json:"filename"`
		Data string `json:"file_data"`
	} `json:"file,omitzero"`
	CacheControl cacheControl `json:"cache_control,omitzero"`
}

type chatCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
	callAdditions
}

// callAdditions are where Gemini keeps its signed reasoning: by itself, and behind LiteLLM.
type callAdditions struct {
	ExtraContent   json.RawMessage `json:"extra_content,omitempty"`
	ProviderFields json.RawMessage `json:"provider_specific_fields,omitempty"`
}

func (c chat) head(out *list, p Prefix) {
	req := chatRequest{Model: c.cfg.Model, Stream: true, ReasoningEffort: c.cfg.ReasoningEffort, Messages: []json.RawMessage{}}
	req.StreamOptions.IncludeUsage = c.include(usageReport)
	// OpenAI refuses the old name of the limit; others refuse fields they don't know.
	atProvider := c.cfg.AtProvider()
	if limit := c.cfg.MaxOutputTokens; limit > 0 && !atProvider && c.include(oldLimitName) {
		req.MaxTokens = limit
	} else {
		req.MaxCompletionTokens = limit
	}
	if atProvider && c.include(cacheRouting) {
		req.PromptCacheKey = p.cacheKey()
	}
	// Claude caches only what is marked, and gateways pass the markers on.
	isClaude := claude(c.cfg.Model).named()
	if isClaude && c.include(historyMarker) {
		req.CacheControl = cached()
	}
	for _, tool := range p.Tools {
		req.Tools = append(req.Tools, chatTool{"function", functionSpec{tool.GetName(), tool.GetDescription(), schemaOf(tool)}})
	}
	// Many chat templates allow one system message only, and only first.
	switch system := p.system(); {
	case system == "":
	case isClaude && c.include(systemMarkers):
		req.Messages = append(req.Messages, encode(partedMessage{chatMessage{Role: "system"}, []chatPart{{Type: "text", Text: system, CacheControl: cached()}}}))
	default:
		req.Messages = append(req.Messages, encode(chatMessage{Role: "system", Content: &system}))
	}
	out.add(req)
}

func (chat) user(out *list, content pieces) {
	if content.onlyText() {
		out.add(chatMessage{Role: "user", Content: &content[0].text})
		return
	}
	parts := make([]chatPart, len(content))
	for i, p := range content {
		switch part := &parts[i]; {
		case p.part == nil:
			part.Type, part.Text = "text", p.text
		case p.isPDF():
			part.Type, part.File.Name, part.File.Data = "file", p.fileName(), p.url(out)
		default:
			part.Type, part.Image.URL = "image_url", p.url(out)
		}
	}
	out.add(partedMessage{chatMessage{Role: "user"}, parts})
}

func (c chat) reply(out *list, parts []part) {
	m := chatMessage{Role: "assistant"}
	var thinking []chatPart
	for _, p := range parts {
		switch {
		case p.Kind == textPart:
			m.Content = &p.text
		case p.Kind == callPart:
			call := chatCall{ID: p.call.GetId(), Type: "function"}
			if p.Label == fieldProviderFields {
				call.ProviderFields = p.Raw
			} else {
				call.ExtraContent = p.Raw
			}
			call.Function.Name, call.Function.Arguments = p.call.GetName(), p.call.GetArguments()
			m.ToolCalls = append(m.ToolCalls, call)
		case p.Raw != nil:
			_ = json.Unmarshal(p.Raw, &m.sealed) // it was encoded from one
		case p.Label == fieldContent:
			thinking = []chatPart{{Type: "thinking", Thinking: []chatPart{{Type: "text", Text: p.text}}}}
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
	switch {
	case thinking == nil:
		out.add(m)
	case m.Content == nil:
		out.add(partedMessage{m, thinking})
	default:
		out.add(partedMessage{m, append(thinking, chatPart{Type: "text", Text: *m.Content})})
	}
}

func (chat) outputs(out *list, results []result) {
	for _, r := range results {
		out.add(chatMessage{Role: "tool", ToolCallID: r.callID, Content: &r.content[0].text})
	}
}

func (chat) takesParts(bool) bool { return false }

func (c chat) bindsReasoning() bool { return claude(c.cfg.Model).named() }

func (chat) toolsOff() string { return `"tool_choice":"none"` }
