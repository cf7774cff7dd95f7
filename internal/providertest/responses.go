package providertest

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

type responsesRequest struct {
	Model           string
	Instructions    json.RawMessage
	Input           []json.RawMessage
	Tools           json.RawMessage
	ToolChoice      string `json:"tool_choice"`
	Stream          bool
	Store           *bool
	Include         []string
	Reasoning       struct{ Effort, Summary string }
	MaxOutputTokens int    `json:"max_output_tokens"`
	PromptCacheKey  string `json:"prompt_cache_key"`
	Text            struct {
		Format struct {
			Type, Name string
			Strict     bool
			Schema     json.RawMessage
		}
	}
}

type responsesTool struct {
	Type, Name, Description string
	Parameters              json.RawMessage
	Strict                  *bool
}

type responsesItem struct {
	Type, ID, Role, Phase, Status string
	Content, Output               responsesContent
	Name, Arguments               string
	CallID                        string `json:"call_id"`
	Summary                       *[]struct{ Type, Text string }
	EncryptedContent              string `json:"encrypted_content"`
}

// responsesContent is a string, or a list of parts.
type responsesContent content

type responsesPart struct {
	Type, Text, Detail, Filename string
	ImageURL                     string `json:"image_url"`
	FileData                     string `json:"file_data"`
}

func (c *responsesContent) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, &c.text)
	}
	parts, err := decodeStrict[[]responsesPart](data)
	for all := (*content)(c); err == nil && len(parts) > 0; parts = parts[1:] {
		switch p := parts[0]; {
		case p.Type == "input_text":
			err = all.addText(p.Text)
		case p.Type == "input_image" && slices.Contains([]string{"low", "high", "auto", "original"}, p.Detail):
			err = all.addImageURL(p.ImageURL)
		case p.Type == "input_file":
			err = all.addPDFURL(p.Filename, p.FileData)
		default:
			err = fmt.Errorf("a part of type %q is unknown, or lacks its detail", p.Type)
		}
	}
	return err
}

// seal stands for a provider's signature or encryption.
func seal(parts ...string) string { return fmt.Sprintf("%x", sha256.Sum256(encode(parts))) }

func parseResponses(r *Request) error {
	body, err := decodeStrict[responsesRequest](r.Body)
	switch {
	case err != nil:
		return err
	case !body.Stream:
		return errNotStreamed
	case body.Store == nil || *body.Store:
		return errors.New("this provider keeps nothing: store must be false")
	}
	r.Model, r.CacheKey, r.OutputSchema = body.Model, body.PromptCacheKey, body.Text.Format.Schema
	r.rawSystem, r.rawTools, r.rawItems = body.Instructions, body.Tools, body.Input
	r.ToolsOff = body.ToolChoice == "none"
	if body.Instructions != nil {
		if r.System, err = decodeStrict[string](body.Instructions); err != nil {
			return fmt.Errorf("instructions: %w", err)
		}
	}
	tools, err := decodeTools[responsesTool](body.Tools)
	if err != nil {
		return err
	}
	for _, t := range tools {
		if t.Strict == nil {
			return fmt.Errorf("tool %q: strict is required", t.Name)
		}
		r.Tools = append(r.Tools, ToolDef{t.Name, t.Description, t.Parameters})
	}
	for i, raw := range body.Input {
		item, err := decodeStrict[responsesItem](raw)
		if err == nil {
			err = r.addResponsesItem(item)
		}
		if err != nil {
			return fmt.Errorf("input.%d: %w", i, err)
		}
	}
	return nil
}

func (r *Request) addResponsesItem(item responsesItem) error {
	switch {
	case item.Type == "function_call_output":
		r.sent = append(r.sent, Message{Role: Result, CallID: item.CallID, Text: item.Output.text, Files: item.Output.files})
	case item.Type == "function_call":
		m := r.speaking()
		m.Calls = append(m.Calls, Call{item.CallID, item.Name, item.Arguments})
	case item.Type == "reasoning":
		if item.Summary == nil {
			return errors.New("summary is required")
		}
		var summary strings.Builder
		for _, part := range *item.Summary {
			summary.WriteString(part.Text)
		}
		if item.EncryptedContent != seal(r.Model, item.ID, summary.String()) {
			return fmt.Errorf("the encrypted content for item %s could not be verified", item.ID)
		}
		m := r.speaking()
		m.Reasoning, m.Sealed = m.Reasoning+summary.String(), true
	case item.Type != "message":
		return fmt.Errorf("unknown type %q", item.Type)
	case blank(item.Content.text) && len(item.Content.files) == 0:
		return errBlank
	case Role(item.Role) == User:
		r.sent = append(r.sent, Message{Role: User, Text: item.Content.text, Files: item.Content.files})
	case Role(item.Role) == Assistant && len(item.Content.files) == 0:
		r.speaking().Text += item.Content.text
	default:
		return fmt.Errorf("role %q: the system prompt belongs in instructions", item.Role)
	}
	return nil
}

// speaking returns the assistant message under way, starting one if needed.
func (r *Request) speaking() *Message {
	if n := len(r.sent); n == 0 || r.sent[n-1].Role != Assistant {
		r.sent = append(r.sent, Message{Role: Assistant})
	}
	return &r.sent[len(r.sent)-1]
}

func streamResponses(r *Request, p Reply) stream {
	id := fmt.Sprintf("resp_%d", r.N)
	s := stream{content: []event{namedEvent("response.created", object{"response": object{"id": id, "status": "in_progress"}})}}
	output := []object{}
	item := func(added, done object, deltaEvent, text string) []event {
		at := func(o object) object { return p.indexed(o, "output_index", len(output)) }
		var events []event
		if !p.Bend.has(WholeCalls) || done["type"] != "function_call" {
			added["type"], added["id"] = done["type"], done["id"]
			events = append(events, namedEvent("response.output_item.added", at(object{"item": added})))
			for _, part := range p.split(text) {
				events = append(events, namedEvent(deltaEvent, at(object{"item_id": done["id"], "delta": part})))
			}
		}
		events = append(events, namedEvent("response.output_item.done", at(object{"item": done})))
		output = append(output, done)
		return events
	}

	if p.Reasoning != "" {
		itemID, shown, summary := fmt.Sprintf("rs_%d", r.N), "", []object{}
		if !p.Redacted {
			shown, summary = p.Reasoning, []object{{"type": "summary_text", "text": p.Reasoning}}
		}
		done := object{"type": "reasoning", "id": itemID, "summary": summary, "encrypted_content": seal(r.Model, itemID, shown)}
		added := object{"summary": []object{}, "encrypted_content": "incomplete"}
		s.content = append(s.content, item(added, done, "response.reasoning_summary_text.delta", shown)...)
	}
	if p.Text != "" {
		phase := "final_answer"
		if len(p.Calls) > 0 {
			phase = "commentary"
		}
		done := object{
			"type": "message", "id": fmt.Sprintf("msg_%d", r.N), "role": "assistant", "status": "completed", "phase": phase,
			"content": []object{{"type": "output_text", "text": p.Text, "annotations": []object{}}},
		}
		s.content = append(s.content, item(object{"role": "assistant", "content": []object{}}, done, "response.output_text.delta", p.Text)...)
	}
	calls := make([][]event, len(p.Calls))
	for i, c := range p.Calls {
		done := object{"type": "function_call", "id": fmt.Sprintf("fc_%d_%d", r.N, i), "call_id": c.ID, "name": c.Name, "arguments": c.Args}
		calls[i] = item(object{"call_id": c.ID, "name": c.Name, "arguments": ""}, done, "response.function_call_arguments.delta", c.Args)
	}
	s.content = append(s.content, p.merge(calls)...)

	status, response := "completed", object{"id": id, "output": output}
	if reason := p.reason("", "", "max_output_tokens", "content_filter"); reason != "" {
		status, response["incomplete_details"] = "incomplete", object{"reason": reason}
	}
	if !p.Bend.has(NoFinish) {
		response["status"] = status
	}
	if u := p.Usage; !p.Bend.has(NoUsage) {
		response["usage"] = object{
			"input_tokens": u.Input, "output_tokens": p.listedOutput(), "total_tokens": u.Input + u.Output,
			"input_tokens_details":  object{"cached_tokens": u.Cached, "cache_write_tokens": u.CacheWrite},
			"output_tokens_details": object{"reasoning_tokens": u.Reasoning},
		}
	}
	s.end = []event{namedEvent("response."+status, object{"response": response})}
	s.failure = namedEvent("response.failed", object{"response": object{
		"id": id, "status": "failed", "error": object{"code": "server_error", "message": "Overloaded"},
	}})
	return s
}
