package model

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

type chatChunk struct {
	Choices []struct {
		Delta        messageDelta
		FinishReason string `json:"finish_reason"`
		Error        json.RawMessage
	}
	Usage *chatUsage
	Error json.RawMessage
}

type messageDelta struct {
	Content, Refusal, Reasoning content
	ReasoningContent            content        `json:"reasoning_content"`
	ToolCalls                   []callFragment `json:"tool_calls"`
	sealed
}

// content is text that should come as a string, and from some servers comes as a
// part or a list of parts, of which some are reasoning.
type content struct {
	given           bool
	text, reasoning string
}

func (c *content) UnmarshalJSON(data []byte) error {
	c.given = present(data)
	var parts []content
	switch data[0] {
	case '[':
		if err := json.Unmarshal(data, &parts); err != nil {
			return err
		}
	case '{':
		var part struct {
			Type                             string
			Text, Refusal, Thinking, Summary content
		}
		if err := json.Unmarshal(data, &part); err != nil {
			return err
		}
		c.text, c.reasoning = part.Text.all()+part.Refusal.all(), part.Thinking.all()+part.Summary.all()
		if mentions(part.Type, "reasoning", "thinking") {
			c.text, c.reasoning = "", c.all()
		}
	default:
		return json.Unmarshal(data, &c.text)
	}
	var text, reasoning strings.Builder
	for _, part := range parts {
		text.WriteString(part.text)
		reasoning.WriteString(part.reasoning)
	}
	c.text, c.reasoning = c.text+text.String(), c.reasoning+reasoning.String()
	return nil
}

func (c content) all() string { return c.reasoning + c.text }

// chatUsage has each server's names for the counts.
type chatUsage struct {
	Prompt         uint64        `json:"prompt_tokens"`
	Completion     uint64        `json:"completion_tokens"`
	Total          uint64        `json:"total_tokens"`
	Input          cacheDetails  `json:"prompt_tokens_details"`
	Output         outputDetails `json:"completion_tokens_details"`
	DeepSeekCached uint64        `json:"prompt_cache_hit_tokens"`
	MoonshotCached uint64        `json:"cached_tokens"`
	ClaudeCached   uint64        `json:"cache_read_input_tokens"`
	ClaudeWritten  uint64        `json:"cache_creation_input_tokens"`
}

func (u *chatUsage) tokens() tokens {
	cached := max(u.Input.Cached, u.DeepSeekCached, u.MoonshotCached, u.ClaudeCached)
	return tokens{u.Prompt, cached, max(u.Input.CacheWrite, u.ClaudeWritten), u.Completion}.reconciled(u.Total, u.Output.Reasoning)
}

// chatReader builds a draft from a Chat Completions stream.
type chatReader struct {
	*draft
	text, thought *block
	sealed        *sealedDraft
	declined      bool
}

func (chat) reader(d *draft) func(string, []byte) error { return (&chatReader{draft: d}).read }

func (r *chatReader) read(event string, data []byte) error {
	switch data = bytes.TrimSpace(data); {
	case event == "error":
		return streamError(data)
	case len(data) == 0 || event == "ping":
		return nil
	case string(data) == "[DONE]":
		r.end()
		return nil
	}
	var chunk chatChunk
	if err := json.Unmarshal(data, &chunk); err != nil {
		return err
	}
	if chunk.Usage != nil && *chunk.Usage != (chatUsage{}) {
		r.usage = chunk.Usage.tokens()
	}
	if filled(chunk.Error) {
		return streamError(chunk.Error)
	}
	if len(chunk.Choices) == 0 {
		return nil
	}
	choice := &chunk.Choices[0]
	if filled(choice.Error) {
		return streamError(choice.Error)
	}
	r.addDelta(&choice.Delta)
	switch reason := choice.FinishReason; {
	case reason == "error" || reason == "abort" || reason == "insufficient_system_resource":
		return streamError("the reply ended with " + reason)
	case reason != "" && r.declined:
		r.stop("refusal")
	default:
		r.stop(reason)
	}
	return nil
}

func (r *chatReader) addDelta(delta *messageDelta) {
	switch {
	case delta.ReasoningContent.all() != "":
		r.addReasoning(fieldReasoningContent, delta.ReasoningContent.all())
	case delta.Reasoning.all() != "":
		r.addReasoning(fieldReasoning, delta.Reasoning.all())
	case delta.Content.reasoning != "":
		r.addReasoning(fieldContent, delta.Content.reasoning)
	case delta.ReasoningContent.given:
		r.addReasoning(fieldReasoningContent, "") // some servers want even that back
	}
	if !delta.empty() {
		r.addSealed(&delta.sealed)
	}
	if said := delta.Content.text + delta.Refusal.text; said != "" {
		if r.text == nil {
			r.text = r.open(block{kind: textPart})
		}
		r.say(r.text, said)
	}
	for _, fragment := range delta.ToolCalls {
		r.addFragment(fragment)
	}
	r.declined = r.declined || delta.Refusal.text != ""
}

func (r *chatReader) addReasoning(field, text string) {
	if r.thought == nil {
		r.thought = r.openFirst(block{kind: reasoningPart, label: field})
	}
	if len(r.thought.content) == 0 && text != "" {
		r.thought.label = field
	}
	r.thought.content = append(r.thought.content, text...)
	r.think(text)
}

func (r *chatReader) addSealed(delta *sealed) {
	if r.sealed == nil {
		r.sealed = &sealedDraft{}
		r.openFirst(block{kind: reasoningPart, seal: r.sealed.encoded})
	}
	text, size := r.sealed.add(delta)
	r.size += size
	if r.thought == nil {
		r.think(text) // it has come in no other field
	}
}

// openFirst opens a block of reasoning, which leads a reply even if it is sent late.
func (r *chatReader) openFirst(b block) *block {
	opened := r.open(b)
	r.blocks = slices.Insert(r.blocks[:len(r.blocks)-1], 0, opened)
	return opened
}

func present(value json.RawMessage) bool { return value != nil && string(value) != "null" }
