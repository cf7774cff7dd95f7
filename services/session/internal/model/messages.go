package model

import (
	"cmp"
	"encoding/json"
)

// messages is Anthropic's Messages API.
type messages struct{ *terms }

// modestMaxTokens is within the output limit of every current Claude model.
const modestMaxTokens = 32_000

type messagesRequest struct {
	Model        string         `json:"model"`
	MaxTokens    int            `json:"max_tokens"`
	Stream       bool           `json:"stream"`
	Thinking     thinkingConfig `json:"thinking,omitzero"`
	OutputConfig struct {
		Effort string `json:"effort"`
	} `json:"output_config,omitzero"`
	CacheControl cacheControl   `json:"cache_control,omitzero"`
	Tools        []messagesTool `json:"tools,omitempty"`
	System       []contentBlock `json:"system,omitempty"`
	Messages     emptyHistory   `json:"messages"`
}

type thinkingConfig struct {
	Type    string `json:"type"`
	Display string `json:"display,omitempty"`
}

type cacheControl struct {
	Type string `json:"type"`
}

func cached() cacheControl { return cacheControl{"ephemeral"} }

type messagesTool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	InputSchema json.RawMessage `json:"input_schema"`
	// Eager streams an argument as it is written. Otherwise a long file is held
	// back for minutes of silence. Not every gateway knows the field.
	Eager bool `json:"eager_input_streaming,omitempty"`
}

type message[Block contentBlock | json.RawMessage] struct {
	Role    string  `json:"role"`
	Content []Block `json:"content"`
}

type contentBlock struct {
	Type         string          `json:"type"`
	Text         string          `json:"text,omitempty"`
	Source       base64Source    `json:"source,omitzero"`
	Thinking     *string         `json:"thinking,omitempty"`
	Signature    string          `json:"signature,omitempty"`
	Data         string          `json:"data,omitempty"`
	ID           string          `json:"id,omitempty"`
	Name         string          `json:"name,omitempty"`
	Input        json.RawMessage `json:"input,omitempty"`
	ToolUseID    string          `json:"tool_use_id,omitempty"`
	Content      []contentBlock  `json:"content,omitempty"`
	IsError      bool            `json:"is_error,omitempty"`
	CacheControl cacheControl    `json:"cache_control,omitzero"`
}

type base64Source struct {
	Type      string `json:"type"`
	MediaType string `json:"media_type"`
	Data      string `json:"data"`
}

func (m messages) head(out *list, p Prefix) {
	req := messagesRequest{Model: m.cfg.Model, Stream: true, MaxTokens: m.maxTokens()}
	// The marker on the request follows the end of the history, so no stored
	// byte moves. Those on the system parts let conversations share a start.
	if m.include(historyMarker) {
		req.CacheControl = cached()
	}
	var marker cacheControl
	if m.include(systemMarkers) {
		marker = cached()
	}
	req.Thinking, req.OutputConfig.Effort = m.thinking()
	for _, tool := range p.Tools {
		req.Tools = append(req.Tools, messagesTool{tool.GetName(), tool.GetDescription(), schemaOf(tool), m.cfg.AtProvider()})
	}
	for _, text := range []string{p.Base, p.Ephemeral} {
		if !blank(text) {
			req.System = append(req.System, contentBlock{Type: "text", Text: text, CacheControl: marker})
		}
	}
	out.add(req)
}

// maxTokens gives a model that thinks all the room that it has, since a reply
// that is cut off while it thinks is paid for and says nothing.
func (m messages) maxTokens() int {
	switch model := claude(m.cfg.Model); {
	case m.cfg.MaxOutputTokens > 0:
		return m.cfg.MaxOutputTokens
	case model.adaptive() && m.include(longReplies):
		return model.outputLimit()
	}
	return min(modestMaxTokens, m.cfg.ContextWindow/4)
}

// thinking returns the settings nearest to reasoning_effort that the model accepts.
func (m messages) thinking() (_ thinkingConfig, effort string) {
	model, effort := claude(m.cfg.Model), m.cfg.ReasoningEffort
	switch {
	case effort == "none" && !model.alwaysThinks():
		return thinkingConfig{Type: "disabled"}, ""
	case effort == "none", effort == "minimal":
		effort = "low"
	}
	// Unless asked, current models keep their thinking out of the stream.
	switch {
	case !model.adaptive():
		return thinkingConfig{}, effort
	case model.writesNotes() && m.include(progressUpdates):
		return thinkingConfig{"adaptive", "updates"}, effort
	case m.include(thinkingDisplay):
		return thinkingConfig{"adaptive", "summarized"}, effort
	}
	return thinkingConfig{Type: "adaptive"}, effort
}

func (messages) user(out *list, content pieces) {
	out.add(message[contentBlock]{"user", contentBlocks(out, content)})
}

func contentBlocks(out *list, content pieces) []contentBlock {
	blocks := make([]contentBlock, len(content))
	for i, p := range content {
		if p.part == nil {
			blocks[i] = contentBlock{Type: "text", Text: p.text}
			continue
		}
		blocks[i] = contentBlock{Type: "image", Source: base64Source{"base64", p.part.GetMediaType(), out.hole(p.content)}}
		if p.isPDF() {
			blocks[i].Type = "document"
		}
	}
	return blocks
}

func (messages) reply(out *list, parts []part) {
	var blocks []json.RawMessage
	for _, p := range parts {
		switch {
		case p.Kind == textPart:
			blocks = append(blocks, encode(contentBlock{Type: "text", Text: p.text}))
		case p.Kind == callPart:
			blocks = append(blocks, encode(contentBlock{Type: "tool_use", ID: p.call.GetId(), Name: p.call.GetName(), Input: []byte(p.call.GetArguments())}))
		case p.Raw != nil:
			blocks = append(blocks, p.Raw)
		}
	}
	out.add(message[json.RawMessage]{"assistant", blocks})
}

func (messages) outputs(out *list, results []result) {
	blocks := make([]contentBlock, len(results))
	for i, r := range results {
		blocks[i] = contentBlock{Type: "tool_result", ToolUseID: r.callID, IsError: r.isError, Content: contentBlocks(out, r.content)}
	}
	out.add(message[contentBlock]{"user", blocks})
}

func (messages) takesParts(isError bool) bool { return !isError }

func (messages) bindsReasoning() bool { return true }

func (messages) toolsOff() string { return `"tool_choice":{"type":"none"}` }

type messagesEvent struct {
	Type         string
	Index        *int
	Message      struct{ Usage *messagesUsage }
	Usage        *messagesUsage
	ContentBlock struct {
		Type, Text, Thinking, Signature, Data, ID, Name string
		Input                                           json.RawMessage
	} `json:"content_block"`
	Delta struct {
		Text, Thinking, Signature string
		PartialJSON               string                                 `json:"partial_json"`
		StopReason                string                                 `json:"stop_reason"`
		StopDetails               struct{ Category, Explanation string } `json:"stop_details"`
	}
}

// messagesUsage counts the uncached input apart from the rest.
type messagesUsage struct {
	Uncached   uint64 `json:"input_tokens"`
	Cached     uint64 `json:"cache_read_input_tokens"`
	CacheWrite uint64 `json:"cache_creation_input_tokens"`
	Output     uint64 `json:"output_tokens"`
}

func (messages) reader(d *draft) func(string, []byte) error {
	// Each count is a running total, and an event may leave any out, so all
	// events decode into the one value.
	var u messagesUsage
	return func(name string, data []byte) error {
		e := messagesEvent{Usage: &u}
		e.Message.Usage = &u
		err := json.Unmarshal(data, &e)
		d.usage = tokens{u.Uncached + u.Cached + u.CacheWrite, u.Cached, u.CacheWrite, u.Output}
		switch cmp.Or(e.Type, name) {
		case "content_block_start":
			d.startBlock(&e)
		case "content_block_delta":
			d.extendBlock(&e)
		case "message_delta":
			d.sealThinking()
			d.stop(e.Delta.StopReason)
			d.objection = cmp.Or(e.Delta.StopDetails.Explanation, e.Delta.StopDetails.Category, d.objection)
		case "message_stop":
			d.sealThinking()
			d.end()
		case "error":
			return streamError(data)
		case "":
		default:
			return nil // of a kind that is not ours, whatever its fields
		}
		return err
	}
}

func (d *draft) startBlock(e *messagesEvent) {
	switch start := e.ContentBlock; start.Type {
	case "text":
		d.say(d.open(block{kind: textPart, index: e.Index}), start.Text)
	case "tool_use":
		b := d.open(block{kind: callPart, index: e.Index, id: start.ID, name: start.Name})
		// Anthropic sends {} here and the arguments as deltas; some imitations don't.
		var input map[string]json.RawMessage
		if json.Unmarshal(start.Input, &input) == nil && len(input) > 0 {
			d.write(b, string(start.Input))
		}
	case "thinking":
		d.newThought()
		d.write(d.open(block{kind: reasoningPart, index: e.Index, signature: start.Signature}), start.Thinking)
		d.think(start.Thinking)
	case "redacted_thinking":
		d.open(block{kind: reasoningPart, index: e.Index, raw: encode(contentBlock{Type: start.Type, Data: start.Data})})
	}
}

func (d *draft) extendBlock(e *messagesEvent) {
	switch b := d.latest(func(b *block) bool { return b.at(e.Index) }); {
	case b == nil:
	case b.kind == textPart:
		d.say(b, e.Delta.Text)
	case b.kind == callPart:
		d.write(b, e.Delta.PartialJSON)
	default:
		d.write(b, e.Delta.Thinking)
		d.think(e.Delta.Thinking)
		b.signature += e.Delta.Signature
		d.size += len(e.Delta.Signature)
	}
}

// sealThinking readies each signed block to be sent back.
func (d *draft) sealThinking() {
	for _, b := range d.blocks {
		if b.signature != "" && b.raw == nil {
			b.raw = encode(contentBlock{Type: "thinking", Thinking: new(string(b.content)), Signature: b.signature})
		}
	}
}
