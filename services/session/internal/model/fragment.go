package model

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"
)

// callFragment is a piece of a tool call in a Chat Completions stream.
type callFragment struct {
	Index    *int
	ID       string
	Function struct {
		Name      string
		Arguments jsonText
	}
	callAdditions
}

// jsonText is JSON that should come inside a string, and from some servers comes bare.
type jsonText string

func (t *jsonText) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || string(data) == "null" {
		return json.Unmarshal(data, (*string)(t))
	}
	*t = jsonText(data)
	return nil
}

// addFragment puts a fragment with its call. The format says that the index
// tells calls apart, but servers leave it out or repeat it, and do the same
// with ids. What holds everywhere is that a call has one name and one object.
func (d *draft) addFragment(f callFragment) {
	name, arguments := f.Function.Name, string(f.Function.Arguments)
	b := d.latest(func(b *block) bool { return b.kind == callPart && b.at(f.Index) })
	if b == nil && name == "" && f.ID != "" {
		b = d.latest(func(b *block) bool { return b.kind == callPart && b.id == f.ID && !b.nesting.closed() })
	}
	opens := strings.HasPrefix(strings.TrimSpace(arguments), "{")
	switch {
	case b == nil, name != "" && b.name != "" && name != b.name:
		b = d.open(block{kind: callPart, index: f.Index})
	case !b.nesting.closed():
	case name != "" && f.ID != "" && f.ID != b.id:
		b = d.open(block{kind: callPart, index: f.Index})
	case !opens:
	case f.ID != "" && f.ID == b.id && arguments == string(b.content):
		return // the whole call once more, after its pieces
	case name == "" && bytes.Equal(b.content, []byte("{}")):
		b.content, b.nesting = nil, nesting{} // a placeholder
	default:
		b = d.open(block{kind: callPart, index: f.Index, name: b.name})
	}
	b.id, b.name = cmp.Or(b.id, f.ID), cmp.Or(b.name, name)
	if present(f.ExtraContent) {
		b.raw, b.label = f.ExtraContent, ""
	} else if filled(f.ProviderFields) {
		b.raw, b.label = f.ProviderFields, fieldProviderFields
	}
	d.write(b, arguments)
	b.nesting.scan(arguments)
}

// nesting follows JSON text far enough to tell when its outer value has ended.
type nesting struct {
	depth                     int
	opened, inString, escaped bool
}

func (n *nesting) closed() bool { return n.opened && n.depth <= 0 }

func (n *nesting) scan(text string) {
	for _, c := range []byte(text) {
		switch {
		case n.escaped:
			n.escaped = false
		case n.inString:
			n.inString, n.escaped = c != '"', c == '\\'
		case c == '"':
			n.inString = true
		case c == '{':
			n.depth, n.opened = n.depth+1, true
		case c == '}':
			n.depth--
		}
	}
}
