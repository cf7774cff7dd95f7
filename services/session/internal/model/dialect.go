package model

import (
	"bytes"
	"encoding/json"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
)

// dialect is the wire format of one API. What it is given to encode is already
// valid: nothing is blank, and ids, names and arguments are well formed.
type dialect interface {
	// head writes a request whose last field is the history, empty.
	head(out *list, p Prefix)
	user(out *list, content pieces)
	reply(out *list, parts []part)
	// outputs writes the results of all the calls of one reply.
	outputs(out *list, results []result)
	// takesParts reports whether a result may hold images and PDFs.
	takesParts(isError bool) bool
	// bindsReasoning reports whether signed reasoning is valid only after the
	// exact prefix that produced it.
	bindsReasoning() bool
	// toolsOff is the request field that forbids calls.
	toolsOff() string
	// reader returns a function that adds one event of a stream to d.
	reader(d *draft) func(event string, data []byte) error
}

// result is what the model is told about a call.
type result struct {
	callID  string
	isError bool
	content pieces
}

func dialectOf(t *terms) dialect {
	switch t.api {
	case config.OpenAIResponses:
		return responses{t}
	case config.Anthropic:
		return messages{t}
	default:
		// A script sends nothing, but its Window still has a size.
		return chat{t}
	}
}

// list is JSON text that ends inside an open array.
type list struct {
	data    []byte
	splices []splice
	holes   [][]byte
}

// add appends a value, whose raw JSON must be valid.
func (l *list) add(value any) {
	if n := len(l.data); n > 0 && l.data[n-1] != '[' {
		l.data = append(l.data, ',')
	}
	start, e := len(l.data), json.NewEncoder(l)
	e.SetEscapeHTML(false)
	if err := e.Encode(value); err != nil {
		panic("model: " + err.Error())
	}
	l.data = bytes.TrimSuffix(l.data, []byte("\n"))
	l.cutHoles(start)
}

func (l *list) Write(p []byte) (int, error) {
	l.data = append(l.data, p...)
	return len(p), nil
}

// emptyHistory encodes as [].
type emptyHistory [0]struct{}

// system joins the two parts of the system prompt, for APIs that take one.
func (p Prefix) system() string {
	return strings.TrimSpace(p.Base + "\n\n" + p.Ephemeral)
}

// cacheKey fits the key to OpenAI's limit.
func (p Prefix) cacheKey() string {
	const longest = 64
	return p.CacheKey[max(0, len(p.CacheKey)-longest):]
}

func schemaOf(tool *reinsv1.ToolSpec) json.RawMessage {
	if tool.GetInputSchema() == "" {
		return json.RawMessage(`{"type":"object","properties":{}}`)
	}
	return json.RawMessage(tool.GetInputSchema())
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }
