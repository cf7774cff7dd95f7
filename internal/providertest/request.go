package providertest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

const bytesPerToken = 4

// Request is one request, as received and in a form common to the APIs.
type Request struct {
	N      int // position among the server's requests, from 1
	API    API
	Header http.Header
	Body   []byte
	Gone   <-chan struct{} // closed once the client has left or been answered

	Model        string
	System       string // the system parts, joined by blank lines
	Tools        []ToolDef
	Messages     []Message // without any StandIn
	CacheKey     string
	OutputSchema json.RawMessage
	ToolsOff     bool // the tools are defined, but tool_choice forbids calls

	// The cacheable parts, as sent.
	rawSystem, rawTools json.RawMessage
	rawItems            []json.RawMessage

	sent       []Message // as on the wire
	prefixHash string    // computed once, for signatures
}

// ToolDef is a tool that a request offers.
type ToolDef struct {
	Name, Description string
	Schema            json.RawMessage
}

// Role says who a Message is from.
type Role string

// The roles. Each tool result is a message of its own, whatever the API.
const (
	User      Role = "user"
	Assistant Role = "assistant"
	Result    Role = "tool"
)

// StandIn is the reply that Reins puts between two messages of its own, so that
// the roles alternate.
const StandIn = "(no reply yet)"

// Message is one item of a request's history.
type Message struct {
	Role  Role
	Text  string
	Files []File // User and Result

	Reasoning string // Assistant: the readable reasoning that was replayed
	Sealed    bool   // Assistant: signed or encrypted reasoning was replayed
	Calls     []Call // Assistant

	CallID string // Result
}

// Tokens is the size of the request by this provider's count.
func (r *Request) Tokens() int {
	text, tokens := len(r.Body), 0
	for _, f := range r.Files() {
		text, tokens = text-f.encodedBytes, tokens+f.tokens(r.API)
	}
	return text/bytesPerToken + tokens
}

// ToolNames lists the tools offered, in order.
func (r *Request) ToolNames() []string {
	names := make([]string, len(r.Tools))
	for i, tool := range r.Tools {
		names[i] = tool.Name
	}
	return names
}

// LastUser returns the text of the latest user message. Like Step, it passes over word of a
// job's end, which can come at any step.
func (r *Request) LastUser() string { return r.last(User) }

// LastResult returns the text of the latest tool result, or "".
func (r *Request) LastResult() string { return r.last(Result) }

func (r *Request) last(role Role) string {
	for _, m := range slices.Backward(r.Messages) {
		if m.Role == role && !m.tellsOfJob() {
			return m.Text
		}
	}
	return ""
}

func (m Message) tellsOfJob() bool { return m.Role == User && strings.HasPrefix(m.Text, "[Host: job ") }

// Results returns the text of each tool result since the model last spoke.
func (r *Request) Results() []string {
	var results []string
	for _, m := range r.Messages {
		switch m.Role {
		case Assistant:
			results = nil
		case Result:
			results = append(results, m.Text)
		}
	}
	return results
}

// Step counts the model's replies since the latest user message: it is 0 in
// the first request of a turn.
func (r *Request) Step() int {
	step := 0
	for _, m := range r.Messages {
		switch {
		case m.Role == User && !m.tellsOfJob():
			step = 0
		case m.Role == Assistant:
			step++
		}
	}
	return step
}

// Contains reports whether the system prompt or any message holds text.
func (r *Request) Contains(text string) bool {
	return strings.Contains(r.System, text) ||
		slices.ContainsFunc(r.Messages, func(m Message) bool { return strings.Contains(m.Text, text) })
}

// Extends returns nil if the tools, system prompt and history of prev open
// this request byte for byte, and otherwise says where they part.
func (r *Request) Extends(prev *Request) error {
	switch {
	case r.API != prev.API || r.Model != prev.Model:
		return errors.New("the backend changed")
	case !bytes.Equal(r.rawTools, prev.rawTools):
		return errors.New("the tools changed")
	case !bytes.Equal(r.rawSystem, prev.rawSystem):
		return errors.New("the system prompt changed")
	case len(r.rawItems) < len(prev.rawItems):
		return fmt.Errorf("the history shrank from %d items to %d", len(prev.rawItems), len(r.rawItems))
	}
	for i, item := range prev.rawItems {
		if !bytes.Equal(item, r.rawItems[i]) {
			return fmt.Errorf("item %d changed from %.300s to %.300s", i, item, r.rawItems[i])
		}
	}
	return nil
}
