package providertest

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

const maxCacheMarkers = 4

type cacheControl struct{ Type, TTL string }

type anthropicRequest struct {
	Model         string
	MaxTokens     int `json:"max_tokens"`
	System, Tools json.RawMessage
	Messages      []json.RawMessage
	ToolChoice    struct{ Type string } `json:"tool_choice"`
	Stream        bool
	Thinking      struct{ Type, Display string }
	CacheControl  cacheControl `json:"cache_control"`
	OutputConfig  struct {
		Effort string
		Format struct {
			Type   string
			Schema json.RawMessage
		}
	} `json:"output_config"`
}

type anthropicTool struct {
	Name, Description string
	InputSchema       json.RawMessage `json:"input_schema"`
	Eager             bool            `json:"eager_input_streaming"`
	CacheControl      cacheControl    `json:"cache_control"`
}

type anthropicMessage struct {
	Role    Role
	Content []anthropicBlock
}

type anthropicBlock struct {
	Type, Text string
	Source     struct {
		Type, Data string
		MediaType  string `json:"media_type"`
	}
	Thinking, Signature, Data string
	ID, Name                  string
	Input                     json.RawMessage
	ToolUseID                 string `json:"tool_use_id"`
	Content                   []anthropicBlock
	IsError                   bool         `json:"is_error"`
	CacheControl              cacheControl `json:"cache_control"`
}

func parseAnthropic(r *Request) error {
	body, err := decodeStrict[anthropicRequest](r.Body)
	switch {
	case err != nil:
		return err
	case !body.Stream:
		return errNotStreamed
	case r.Header.Get("anthropic-version") == "":
		return errors.New("the anthropic-version header is required")
	case body.MaxTokens <= 0:
		return errors.New("max_tokens is required")
	case body.Thinking.Display == "updates" && !strings.Contains(r.Header.Get("anthropic-beta"), "thinking-display-updates-2026-08-18"):
		return errors.New("thinking.adaptive.display: Input should be 'summarized' or 'omitted'")
	case bytes.Count(r.Body, []byte(`"cache_control":`)) > maxCacheMarkers:
		return fmt.Errorf("at most %d blocks may have cache_control", maxCacheMarkers)
	}
	r.Model, r.OutputSchema, r.ToolsOff = body.Model, body.OutputConfig.Format.Schema, body.ToolChoice.Type == "none"
	r.rawSystem, r.rawTools, r.rawItems = body.System, body.Tools, body.Messages
	if body.System != nil {
		blocks, err := decodeStrict[[]anthropicBlock](body.System)
		if err == nil {
			r.System, err = joinText(blocks)
		}
		if err != nil {
			return fmt.Errorf("system: %w", err)
		}
	}
	tools, err := decodeTools[anthropicTool](body.Tools)
	if err != nil {
		return err
	}
	for _, t := range tools {
		r.Tools = append(r.Tools, ToolDef{t.Name, t.Description, t.InputSchema})
	}
	for i, raw := range body.Messages {
		m, err := decodeStrict[anthropicMessage](raw)
		if err == nil {
			err = r.addAnthropicMessage(m)
		}
		if err != nil {
			return fmt.Errorf("messages.%d: %w", i, err)
		}
	}
	return nil
}

func joinText(blocks []anthropicBlock) (string, error) {
	parts := make([]string, len(blocks))
	for i, b := range blocks {
		if blank(b.Text) {
			return "", errBlank
		}
		parts[i] = b.Text
	}
	return strings.Join(parts, "\n\n"), nil
}

func anthropicContent(blocks []anthropicBlock) (c content, err error) {
	for _, b := range blocks {
		switch {
		case b.Type == "text":
			err = c.addText(b.Text)
		case (b.Type == "image" || b.Type == "document") && b.Source.Type == "base64":
			err = c.addFile(b.Source.MediaType, b.Source.Data, b.Type == "document")
		default:
			err = fmt.Errorf("a %q block cannot stand here", b.Type)
		}
		if err != nil {
			break
		}
	}
	return c, err
}

func (r *Request) addAnthropicMessage(m anthropicMessage) error {
	if len(m.Content) == 0 {
		return errBlank
	}
	if m.Role == User && m.Content[0].Type != "tool_result" {
		c, err := anthropicContent(m.Content)
		r.sent = append(r.sent, Message{Role: User, Text: c.text, Files: c.files})
		return err
	}
	before := len(r.sent)
	for _, b := range m.Content {
		if b.Type == "text" && blank(b.Text) {
			return errBlank
		}
		switch string(m.Role) + " " + b.Type {
		case "user text":
			r.sent = append(r.sent, Message{Role: User, Text: b.Text})
		case "user tool_result":
			c, err := anthropicContent(b.Content)
			if err != nil {
				return err
			} else if b.IsError && len(c.files) > 0 {
				return errors.New("all content must be type `text` if `is_error` is true")
			}
			r.sent = append(r.sent, Message{Role: Result, CallID: b.ToolUseID, Text: c.text, Files: c.files})
		case "assistant text":
			r.speaking().Text += b.Text
		case "assistant tool_use":
			said := r.speaking()
			said.Calls = append(said.Calls, Call{b.ID, b.Name, string(b.Input)})
		case "assistant thinking", "assistant redacted_thinking":
			if b.Signature+b.Data != r.signature(before, b.Thinking) {
				return errors.New("invalid `signature` in `thinking` block: it was altered, or is bound to a different conversation")
			}
			said := r.speaking()
			said.Reasoning, said.Sealed = said.Reasoning+b.Thinking, true
		default:
			return fmt.Errorf("a %s message cannot hold a %q block", m.Role, b.Type)
		}
	}
	return nil
}

// signature binds thinking to the model, the system prompt, the tools and the
// first n messages. Of those it takes the count and the two ends, which keeps
// checking a long history linear.
func (r *Request) signature(n int, thinking string) string {
	if r.prefixHash == "" {
		r.prefixHash = fmt.Sprintf("%x", sha256.Sum256(encode([]string{r.Model, r.System, string(r.rawTools)})))
	}
	if n == 0 {
		return ""
	}
	return seal(r.prefixHash, fmt.Sprint(n), r.sent[0].Text, r.sent[n-1].Text, thinking)
}

func streamAnthropic(r *Request, p Reply) stream {
	u := p.Usage
	message := object{"id": fmt.Sprintf("msg_%d", r.N), "type": "message", "role": "assistant", "model": r.Model, "content": []object{}}
	last := object{"delta": object{"stop_reason": p.reason("end_turn", "tool_use", "max_tokens", "refusal")}}
	if !p.Bend.has(NoUsage) {
		message["usage"] = object{
			"input_tokens": u.Input - u.Cached - u.CacheWrite, "output_tokens": 1,
			"cache_read_input_tokens": u.Cached, "cache_creation_input_tokens": u.CacheWrite,
		}
		last["usage"] = object{"output_tokens": u.Output, "output_tokens_details": object{"thinking_tokens": u.Reasoning}}
	}
	if p.Bend.has(NoFinish) {
		last["delta"] = object{"stop_reason": nil}
	}
	s := stream{content: []event{namedEvent("message_start", object{"message": message}), namedEvent("ping", object{})}}

	index := 0
	block := func(start object, deltas ...object) []event {
		events := []event{namedEvent("content_block_start", p.indexed(object{"content_block": start}, "index", index))}
		for _, d := range deltas {
			events = append(events, namedEvent("content_block_delta", p.indexed(object{"delta": d}, "index", index)))
		}
		index++
		return append(events, namedEvent("content_block_stop", p.indexed(object{}, "index", index-1)))
	}
	deltas := func(kind, field, text string) (ds []object) {
		for _, part := range p.split(text) {
			ds = append(ds, object{"type": kind, field: part})
		}
		return ds
	}

	switch {
	case p.Reasoning == "":
	case p.Redacted:
		s.content = append(s.content, block(object{"type": "redacted_thinking", "data": r.signature(len(r.sent), "")})...)
	default:
		signed := append(deltas("thinking_delta", "thinking", p.Reasoning),
			object{"type": "signature_delta", "signature": r.signature(len(r.sent), p.Reasoning)})
		s.content = append(s.content, block(object{"type": "thinking", "thinking": "", "signature": ""}, signed...)...)
	}
	if p.Text != "" {
		s.content = append(s.content, block(object{"type": "text", "text": ""}, deltas("text_delta", "text", p.Text)...)...)
	}
	calls := make([][]event, len(p.Calls))
	for i, c := range p.Calls {
		start := object{"type": "tool_use", "id": c.ID, "name": c.Name, "input": object{}}
		if p.Bend.has(WholeCalls) {
			start["input"] = json.RawMessage(c.Args)
			calls[i] = block(start)
		} else {
			calls[i] = block(start, deltas("input_json_delta", "partial_json", c.Args)...)
		}
	}
	s.content = append(s.content, p.merge(calls)...)

	s.end = []event{namedEvent("message_delta", last)}
	if !p.Bend.has(NoSentinel) {
		s.end = append(s.end, namedEvent("message_stop", object{}))
	}
	s.failure = namedEvent("error", object{"error": object{"type": "overloaded_error", "message": "Overloaded"}})
	return s
}

func anthropicError(f Failure) object {
	kind := "invalid_request_error"
	switch {
	case f.Code == codeQuota:
		f.Message = "Your credit balance is too low to access the API."
	case f.Code == codeOverflow:
		f.Message = "prompt is too long: 210000 tokens > 200000 maximum"
	case f.Status == http.StatusUnauthorized:
		kind = "authentication_error"
	case f.Status == http.StatusTooManyRequests:
		kind = "rate_limit_error"
	case f.Status >= http.StatusInternalServerError:
		kind = "api_error"
	}
	return object{"type": "error", "error": object{"type": kind, "message": f.Message}}
}
