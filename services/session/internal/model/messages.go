package model

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/internal/config"
)

// messages is Anthropic's Messages API.
type messages struct{ cfg *config.Backend }

// defaultMaxTokens is within the output limit of every current Claude model.
const defaultMaxTokens = 32_000

type messagesRequest struct {
	Model        string         `json:"model"`
	MaxTokens    int            `json:"max_tokens"`
	Stream       bool           `json:"stream"`
	Thinking     thinkingConfig `json:"thinking,omitzero"`
	OutputConfig struct {
		Effort string `json:"effort"`
	} `json:"output_config,omitzero"`
	CacheControl cacheControl   `json:"cache_control"`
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

func (m messages) head(out *list, p Prefix) {
	// The marker on the request follows the end of the history, so no stored
	// byte moves. Those on the system parts let conversations share a start.
	cached := cacheControl{"ephemeral"}
	req := messagesRequest{
		Model: m.cfg.Model, Stream: true, CacheControl: cached,
		MaxTokens: cmp.Or(m.cfg.MaxOutputTokens, min(defaultMaxTokens, m.cfg.ContextWindow/4)),
	}
	req.Thinking, req.OutputConfig.Effort = m.thinking()
	for _, tool := range p.Tools {
		req.Tools = append(req.Tools, messagesTool{tool.GetName(), tool.GetDescription(), schemaOf(tool), m.cfg.AtProvider()})
	}
	for _, text := range []string{p.Base, p.Ephemeral} {
		if !blank(text) {
			req.System = append(req.System, contentBlock{Type: "text", Text: text, CacheControl: cached})
		}
	}
	out.add(req)
}

// thinking returns the settings nearest to reasoning_effort that the model accepts.
func (m messages) thinking() (_ thinkingConfig, effort string) {
	version, effort := claudeVersion(m.cfg.Model), m.cfg.ReasoningEffort
	alwaysThinks := version > 50 || mentions(m.cfg.Model, "fable", "mythos")
	switch {
	case effort == "none" && !alwaysThinks:
		return thinkingConfig{Type: "disabled"}, ""
	case effort == "none", effort == "minimal":
		effort = "low"
	}
	if version < 46 {
		return thinkingConfig{}, effort
	}
	// Unless asked, current models keep their thinking out of the stream.
	return thinkingConfig{"adaptive", "summarized"}, effort
}

// claudeVersion is 46 for Claude 4.6, however a gateway spells it, and 0 for other models.
func claudeVersion(model string) (version int) {
	_, name, _ := strings.Cut(model, "claude-")
	weight := 10
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return strings.ContainsRune("-.@:[", r) }) {
		if digit, err := strconv.Atoi(word); err == nil && len(word) == 1 {
			version, weight = version+digit*weight, weight/10
		}
	}
	return version
}

func (messages) user(out *list, text string) {
	out.add(message[contentBlock]{"user", []contentBlock{{Type: "text", Text: text}}})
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

func (messages) outputs(out *list, outputs []*internalv1.CallOutput) {
	blocks := make([]contentBlock, len(outputs))
	for i, o := range outputs {
		blocks[i] = contentBlock{Type: "tool_result", ToolUseID: o.CallId, IsError: o.IsError, Content: []contentBlock{{Type: "text", Text: o.Text}}}
	}
	out.add(message[contentBlock]{"user", blocks})
}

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
