package model

import (
	"bytes"
	"encoding/json"
	"slices"
)

// sealed holds the fields in which Chat Completions servers put signed or
// encrypted reasoning. Each must come back in the message that it came with.
type sealed struct {
	// These two stream as lists of fragments: OpenRouter's and LiteLLM's.
	Details json.RawMessage `json:"reasoning_details,omitempty"`
	Blocks  json.RawMessage `json:"thinking_blocks,omitempty"`
	// These come whole.
	Extra     json.RawMessage `json:"extra_content,omitempty"`
	Opaque    json.RawMessage `json:"reasoning_opaque,omitempty"`
	Encrypted json.RawMessage `json:"encrypted_content,omitempty"`
}

func (s *sealed) empty() bool {
	return !slices.ContainsFunc([]json.RawMessage{s.Details, s.Blocks, s.Extra, s.Opaque, s.Encrypted}, filled)
}

// filled reports whether a value says anything. Servers pad chunks with those that don't.
func filled(value json.RawMessage) bool {
	return present(value) && !slices.Contains([]string{`""`, "[]", "{}"}, string(value))
}

// sealedDraft is a sealed that is still arriving.
type sealedDraft struct {
	whole           sealed
	details, blocks thoughtList
}

// add takes in a delta's fields. It returns their new readable text, and by how
// many bytes the message grew.
func (s *sealedDraft) add(delta *sealed) (text string, size int) {
	for to, from := range map[*json.RawMessage]json.RawMessage{&s.whole.Extra: delta.Extra, &s.whole.Opaque: delta.Opaque, &s.whole.Encrypted: delta.Encrypted} {
		if filled(from) {
			size += len(from) - len(*to)
			*to = from
		}
	}
	before := s.details.size + s.blocks.size
	text = s.details.add(delta.Details) + s.blocks.add(delta.Blocks)
	return text, size + s.details.size + s.blocks.size - before
}

func (s *sealedDraft) encoded() json.RawMessage {
	s.whole.Details, s.whole.Blocks = s.details.encoded(), s.blocks.encoded()
	return encode(s.whole)
}

// thoughtList joins streamed fragments into the blocks that a reply which was not
// streamed would have. A signature is valid only for a block's whole text.
type thoughtList struct {
	thoughts []*thought
	size     int
}

type thought struct {
	fields map[string]json.RawMessage
	// textKey names the field that streams, or is "" for a block that comes whole.
	textKey string
	text    []byte
}

func (l *thoughtList) add(list json.RawMessage) (added string) {
	var fragments []map[string]json.RawMessage
	if json.Unmarshal(list, &fragments) != nil {
		return ""
	}
	for _, fields := range fragments {
		if len(fields) == 0 {
			continue
		}
		key, text := streamedText(fields)
		var last *thought
		if n := len(l.thoughts); n > 0 {
			last = l.thoughts[n-1]
		}
		if last != nil && filled(fields["signature"]) && !filled(last.fields["signature"]) && text == string(last.text) && last.continuedBy(fields, "") {
			text = "" // the whole text once more, beside its signature
		}
		if last == nil || !last.continuedBy(fields, text) {
			last = &thought{fields: map[string]json.RawMessage{}, textKey: key}
			l.thoughts, l.size = append(l.thoughts, last), l.size+blockCost
		}
		for name, value := range fields {
			if old := last.fields[name]; old == nil || name != key && filled(value) {
				last.fields[name], l.size = value, l.size+len(value)-len(old)
			}
		}
		last.text, l.size, added = append(last.text, text...), l.size+len(text), added+text
	}
	return added
}

// streamedText returns the field of a fragment that arrives in pieces, and this piece.
func streamedText(fields map[string]json.RawMessage) (key, text string) {
	switch string(fields["type"]) {
	case `"reasoning.text"`:
		key = "text"
	case `"reasoning.summary"`:
		key = "summary"
	case `"thinking"`:
		key = "thinking"
	}
	if present(fields[key]) && json.Unmarshal(fields[key], &text) != nil {
		return "", ""
	}
	return key, text
}

// continuedBy cannot go by the index alone: gateways give several blocks the same one.
func (t *thought) continuedBy(fields map[string]json.RawMessage, text string) bool {
	differs := func(name string) bool {
		return filled(t.fields[name]) && filled(fields[name]) && !bytes.Equal(t.fields[name], fields[name])
	}
	key, _ := streamedText(fields)
	signed := filled(t.fields["signature"]) && !filled(fields["signature"])
	return key != "" && key == t.textKey && !slices.ContainsFunc([]string{"index", "id", "signature"}, differs) && (!signed || text == "")
}

func (l *thoughtList) encoded() json.RawMessage {
	if len(l.thoughts) == 0 {
		return nil
	}
	blocks := make([]map[string]json.RawMessage, len(l.thoughts))
	for i, t := range l.thoughts {
		if blocks[i] = t.fields; len(t.text) > 0 {
			t.fields[t.textKey] = encode(string(t.text))
		}
	}
	return encode(blocks)
}
