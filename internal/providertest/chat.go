package providertest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
)

var errNotStreamed = errors.New("this provider only streams")

type chatRequest struct {
	Model         string
	Messages      []json.RawMessage
	Tools         json.RawMessage
	ToolChoice    string `json:"tool_choice"`
	Stream        bool
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	MaxTokens           int          `json:"max_tokens"`
	MaxCompletionTokens int          `json:"max_completion_tokens"`
	ReasoningEffort     string       `json:"reasoning_effort"`
	PromptCacheKey      string       `json:"prompt_cache_key"`
	CacheControl        cacheControl `json:"cache_control"`
	ResponseFormat      struct {
		Type       string
		JSONSchema struct {
			Name   string
			Strict bool
			Schema json.RawMessage
		} `json:"json_schema"`
	} `json:"response_format"`
}

type chatTool struct {
	Type     string
	Function struct {
		Name, Description string
		Parameters        json.RawMessage
	}
}

type chatMessage struct {
	Role             string
	Content          chatContent
	ReasoningContent string `json:"reasoning_content"`
	ToolCallID       string `json:"tool_call_id"`
	ToolCalls        []struct {
		ID, Type string
		Function struct{ Name, Arguments string }
	} `json:"tool_calls"`
}

// chatContent is a string, or a list of parts.
type chatContent content

type chatPart struct {
	Type, Text string
	ImageURL   struct{ URL, Detail string } `json:"image_url"`
	File       struct {
		Filename string
		Data     string `json:"file_data"`
	}
	CacheControl cacheControl `json:"cache_control"`
}

func (c *chatContent) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, &c.text)
	}
	parts, err := decodeStrict[[]chatPart](data)
	for all := (*content)(c); err == nil && len(parts) > 0; parts = parts[1:] {
		switch p := parts[0]; p.Type {
		case "text":
			err = all.addText(p.Text)
		case "image_url":
			err = all.addImageURL(p.ImageURL.URL)
		case "file":
			err = all.addPDFURL(p.File.Filename, p.File.Data)
		default:
			err = fmt.Errorf("unknown type %q", p.Type)
		}
	}
	return err
}

// decodeTools refuses an empty list, as hosted APIs do.
func decodeTools[T any](raw json.RawMessage) ([]T, error) {
	if raw == nil {
		return nil, nil
	}
	tools, err := decodeStrict[[]T](raw)
	if err == nil && len(tools) == 0 {
		err = errors.New("tools must not be empty")
	}
	return tools, err
}

func parseChat(r *Request) error {
	body, err := decodeStrict[chatRequest](r.Body)
	if err != nil {
		return err
	}
	if !body.Stream {
		return errNotStreamed
	}
	r.Model, r.CacheKey, r.OutputSchema = body.Model, body.PromptCacheKey, body.ResponseFormat.JSONSchema.Schema
	r.rawTools, r.ToolsOff = body.Tools, body.ToolChoice == "none"
	tools, err := decodeTools[chatTool](body.Tools)
	if err != nil {
		return err
	}
	for _, t := range tools {
		r.Tools = append(r.Tools, ToolDef{t.Function.Name, t.Function.Description, t.Function.Parameters})
	}
	for i, raw := range body.Messages {
		m, err := decodeStrict[chatMessage](raw)
		if err != nil {
			return fmt.Errorf("messages.%d: %w", i, err)
		}
		switch role, text := Role(m.Role), m.Content.text; {
		case role != User && len(m.Content.files) > 0:
			return fmt.Errorf("messages.%d: images and files are only allowed in messages with role user, not %s", i, role)
		case role == "system" && i == 0 && !blank(text):
			r.System, r.rawSystem = text, raw
		case role == User || role == Assistant || role == Result:
			parsed := Message{Role: role, Text: text, Files: m.Content.files, Reasoning: m.ReasoningContent, CallID: m.ToolCallID}
			for _, c := range m.ToolCalls {
				parsed.Calls = append(parsed.Calls, Call{c.ID, c.Function.Name, c.Function.Arguments})
			}
			r.sent, r.rawItems = append(r.sent, parsed), append(r.rawItems, raw)
		default:
			return fmt.Errorf("messages.%d: role %q: only one system message is allowed, first and not blank", i, m.Role)
		}
	}
	return nil
}

func streamChat(r *Request, p Reply) stream {
	chunk := func(fields object) event {
		fields["id"], fields["object"], fields["model"] = fmt.Sprintf("chatcmpl-%d", r.N), "chat.completion.chunk", r.Model
		return dataEvent(encode(fields))
	}
	delta := func(d object) event {
		return chunk(object{"choices": []object{{"index": 0, "delta": d, "finish_reason": nil}}, "usage": nil})
	}
	s := stream{content: []event{delta(object{"role": "assistant", "content": ""})}}
	for _, part := range p.split(p.Reasoning) {
		s.content = append(s.content, delta(object{"content": nil, "reasoning_content": part}))
	}
	for _, part := range p.split(p.Text) {
		s.content = append(s.content, delta(object{"content": part}))
	}
	calls := make([][]event, len(p.Calls))
	for i, c := range p.Calls {
		for _, fragment := range chatFragments(p, c) {
			calls[i] = append(calls[i], delta(object{"tool_calls": []object{p.indexed(fragment, "index", i)}}))
		}
	}
	s.content = append(s.content, p.merge(calls)...)

	if !p.Bend.has(NoFinish) {
		reason := p.reason("stop", "tool_calls", "length", "content_filter")
		s.end = append(s.end, chunk(object{"choices": []object{{"index": 0, "delta": object{}, "finish_reason": reason}}}))
	}
	if u := p.Usage; !p.Bend.has(NoUsage) {
		s.end = append(s.end, chunk(object{"choices": []object{}, "usage": object{
			"prompt_tokens": u.Input, "completion_tokens": p.listedOutput(), "total_tokens": u.Input + u.Output,
			"prompt_tokens_details":     object{"cached_tokens": u.Cached, "cache_write_tokens": u.CacheWrite},
			"completion_tokens_details": object{"reasoning_tokens": u.Reasoning},
		}}))
	}
	if !p.Bend.has(NoSentinel) {
		s.end = append(s.end, dataEvent([]byte("[DONE]")))
	}
	s.failure = dataEvent(encode(openAIError(Failure{Status: http.StatusServiceUnavailable, Message: "Overloaded"})))
	return s
}

func chatFragments(p Reply, c Call) []object {
	head := func(id string, function object) object {
		o := object{"type": "function", "function": function}
		if id != "" {
			o["id"] = id
		}
		return o
	}
	if p.Bend.has(WholeCalls) {
		return []object{head(c.ID, object{"name": c.Name, "arguments": json.RawMessage(c.Args)})}
	}
	fragments := []object{head(c.ID, object{"name": c.Name, "arguments": ""})}
	for i, part := range p.split(c.Args) {
		switch {
		case p.Bend.has(RepeatedHeads):
			fragments = append(fragments, head(c.ID, object{"name": c.Name, "arguments": part}))
		case p.Bend.has(FreshIDs):
			fragments = append(fragments, head(fmt.Sprintf("%s_%d", c.ID, i), object{"arguments": part}))
		default:
			fragments = append(fragments, object{"function": object{"arguments": part}})
		}
	}
	return fragments
}

// reason picks an API's word for why the reply ended.
func (p Reply) reason(finished, called, maxTokens, refusal string) string {
	switch {
	case p.Stop == MaxTokens:
		return maxTokens
	case p.Stop == Refusal:
		return refusal
	case len(p.Calls) > 0 && !p.Bend.has(WrongFinish):
		return called
	}
	return finished
}

func openAIError(f Failure) object {
	kind := "invalid_request_error"
	switch {
	case f.Code == codeQuota:
		kind = codeQuota
	case f.Status >= http.StatusInternalServerError:
		kind = "server_error"
	}
	return object{"error": object{"message": f.Message, "type": kind, "param": nil, "code": cmp.Or(f.Code, kind)}}
}
