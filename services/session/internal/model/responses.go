package model

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

// responses is OpenAI's Responses API, used so that the provider stores nothing.
type responses struct{ *terms }

type responsesRequest struct {
	Model           string          `json:"model"`
	Stream          bool            `json:"stream"`
	Store           bool            `json:"store"`
	Include         []string        `json:"include,omitempty"`
	Reasoning       reasoningConfig `json:"reasoning,omitzero"`
	MaxOutputTokens int             `json:"max_output_tokens,omitempty"`
	PromptCacheKey  string          `json:"prompt_cache_key,omitempty"`
	Tools           []responsesTool `json:"tools,omitempty"`
	Instructions    string          `json:"instructions,omitempty"`
	Input           emptyHistory    `json:"input"`
}

type reasoningConfig struct {
	Effort  string `json:"effort"`
	Summary string `json:"summary,omitempty"`
}

type responsesTool struct {
	Type string `json:"type"`
	functionSpec
	// Strict would make every optional argument required.
	Strict bool `json:"strict"`
}

// inputItem has no id: with nothing stored, an id would refer to nothing.
type inputItem struct {
	Type      string `json:"type"`
	Role      string `json:"role,omitempty"`
	Phase     string `json:"phase,omitempty"`
	Content   string `json:"content,omitempty"`
	CallID    string `json:"call_id,omitempty"`
	Name      string `json:"name,omitempty"`
	Arguments string `json:"arguments,omitempty"`
	Output    string `json:"output,omitempty"`
}

// partedItem is an item whose content or output is a list of parts.
type partedItem struct {
	inputItem
	Content []inputPart `json:"content,omitempty"`
	Output  []inputPart `json:"output,omitempty"`
}

type inputPart struct {
	Type     string `json:"type"`
	Text     string `json:"text,omitempty"`
	ImageURL string `json:"image_url,omitempty"`
	Detail   string `json:"detail,omitempty"`
	FileName string `json:"filename,omitempty"`
	FileData string `json:"file_data,omitempty"`
}

type reasoningItem struct {
	Type             string      `json:"type"`
	ID               string      `json:"id,omitempty"`
	Summary          []typedText `json:"summary"`
	Content          []typedText `json:"content,omitempty"`
	EncryptedContent string      `json:"encrypted_content,omitempty"`
}

type typedText struct {
	Type    string `json:"type"`
	Text    string `json:"text"`
	Refusal string `json:"refusal,omitempty"`
}

func (r responses) head(out *list, p Prefix) {
	req := responsesRequest{
		Model: r.cfg.Model, Stream: true, MaxOutputTokens: r.cfg.MaxOutputTokens,
		Instructions: p.system(),
	}
	if r.include(cacheRouting) {
		req.PromptCacheKey = p.cacheKey()
	}
	// The GPT-4 models have no reasoning, and refuse a request for it.
	if !strings.HasPrefix(r.cfg.Model, "gpt-4") && r.include(encryptedReasoning) {
		req.Include = []string{"reasoning.encrypted_content"}
	}
	if req.Reasoning.Effort = r.cfg.ReasoningEffort; req.Reasoning.Effort != "" && req.Reasoning.Effort != "none" && r.include(summaries) {
		req.Reasoning.Summary = "auto"
	}
	for _, tool := range p.Tools {
		req.Tools = append(req.Tools, responsesTool{Type: "function", functionSpec: functionSpec{tool.GetName(), tool.GetDescription(), schemaOf(tool)}})
	}
	out.add(req)
}

func (responses) user(out *list, content pieces) {
	if content.onlyText() {
		out.add(inputItem{Type: "message", Role: "user", Content: content[0].text})
	} else {
		out.add(partedItem{inputItem: inputItem{Type: "message", Role: "user"}, Content: inputParts(out, content)})
	}
}

func inputParts(out *list, content pieces) []inputPart {
	parts := make([]inputPart, len(content))
	for i, p := range content {
		switch {
		case p.part == nil:
			parts[i] = inputPart{Type: "input_text", Text: p.text}
		case p.isPDF():
			parts[i] = inputPart{Type: "input_file", FileName: p.fileName(), FileData: p.url(out)}
		default:
			parts[i] = inputPart{Type: "input_image", ImageURL: p.url(out), Detail: "auto"}
		}
	}
	return parts
}

func (responses) reply(out *list, parts []part) {
	for _, p := range parts {
		switch {
		case p.Kind == textPart:
			out.add(inputItem{Type: "message", Role: "assistant", Phase: p.Label, Content: p.text})
		case p.Kind == callPart:
			out.add(inputItem{Type: "function_call", CallID: p.call.GetId(), Name: p.call.GetName(), Arguments: p.call.GetArguments()})
		case p.Raw != nil:
			out.add(p.Raw)
		}
	}
}

func (responses) outputs(out *list, results []result) {
	for _, r := range results {
		item := inputItem{Type: "function_call_output", CallID: r.callID}
		if r.content.onlyText() {
			item.Output = r.content[0].text
			out.add(item)
		} else {
			out.add(partedItem{inputItem: item, Output: inputParts(out, r.content)})
		}
	}
}

func (responses) takesParts(bool) bool { return true }

func (responses) bindsReasoning() bool { return false }

func (responses) toolsOff() string { return `"tool_choice":"none"` }

type responsesEvent struct {
	Type     string
	Delta    string
	Item     outputItem
	Index    int `json:"output_index"`
	Response struct {
		Output            []outputItem
		Error             json.RawMessage
		IncompleteDetails struct{ Reason string } `json:"incomplete_details"`
		Usage             struct {
			InputTokens  uint64        `json:"input_tokens"`
			OutputTokens uint64        `json:"output_tokens"`
			Details      cacheDetails  `json:"input_tokens_details"`
			TotalTokens  uint64        `json:"total_tokens"`
			Output       outputDetails `json:"output_tokens_details"`
		}
	}
}

type outputItem struct {
	Type, ID, Phase, Name string
	CallID                string `json:"call_id"`
	Arguments             jsonText
	Summary, Content      []typedText
	EncryptedContent      string `json:"encrypted_content"`

	index int
}

// reader shows the deltas as they come, but builds the reply from whole items,
// so that no fragment has to be matched to its call.
func (r responses) reader(d *draft) func(string, []byte) error {
	var items []outputItem
	shown := &block{kind: textPart}
	return func(name string, data []byte) error {
		// These repeat the instructions and tools, and say nothing of use.
		if name == "response.created" || name == "response.in_progress" || string(data) == "[DONE]\n" {
			return nil
		}
		var e responsesEvent
		err := json.Unmarshal(data, &e)
		switch kind := cmp.Or(e.Type, name); kind {
		case "response.output_text.delta", "response.refusal.delta":
			d.say(shown, e.Delta)
		case "response.reasoning_summary_text.delta", "response.reasoning_text.delta":
			d.think(e.Delta)
		case "response.reasoning_summary_part.added":
			d.newThought()
		case "response.function_call_arguments.delta":
			d.size += len(e.Delta)
		case "response.output_item.done":
			d.size += len(data)
			e.Item.index = e.Index
			items = append(items, e.Item)
		case "response.completed", "response.incomplete":
			if len(e.Response.Output) > len(items) {
				items = e.Response.Output
			}
			slices.SortStableFunc(items, func(a, b outputItem) int { return cmp.Compare(a.index, b.index) })
			d.size = d.reasoning.Len() // the items are about to be counted again
			for _, item := range items {
				d.addItem(item)
			}
			if len(shown.content) > 0 && d.latest(func(b *block) bool { return b.kind == textPart }) == nil {
				d.open(*shown)
			}
			u := e.Response.Usage
			// llama.cpp calls a reply complete even when the limit has cut it off.
			atLimit := !r.cfg.AtProvider() && r.cfg.MaxOutputTokens > 0 && u.OutputTokens == uint64(r.cfg.MaxOutputTokens)
			if kind == "response.incomplete" || atLimit {
				d.stop(cmp.Or(e.Response.IncompleteDetails.Reason, "max_output_tokens"))
			}
			d.usage = tokens{u.InputTokens, u.Details.Cached, u.Details.CacheWrite, u.OutputTokens}.reconciled(u.TotalTokens, u.Output.Reasoning)
			d.end()
		case "response.failed":
			return streamError(e.Response.Error)
		case "error":
			return streamError(data)
		case "":
		default:
			return nil // of a kind that is not ours, whatever its fields
		}
		return err
	}
}

func (d *draft) addItem(item outputItem) {
	switch item.Type {
	case "function_call":
		d.open(block{kind: callPart, id: item.CallID, name: item.Name, content: []byte(item.Arguments)})
	case "message":
		b := d.open(block{kind: textPart, label: item.Phase})
		for _, content := range item.Content {
			d.write(b, content.Text+content.Refusal)
			if content.Refusal != "" {
				d.stop("refusal")
			}
		}
	case "reasoning":
		if d.reasoning.Len() == 0 {
			for _, part := range slices.Concat(item.Summary, item.Content) {
				d.reasoning.WriteString(part.Text)
			}
		}
		// Without either, the item would only name something that was not stored.
		if item.EncryptedContent != "" || len(item.Content) > 0 {
			summary := append([]typedText{}, item.Summary...)
			d.open(block{kind: reasoningPart, raw: encode(reasoningItem{item.Type, item.ID, summary, item.Content, item.EncryptedContent})})
		}
	}
}
