package model

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// The tightest limits among the providers, so that any history suits any backend.
const (
	maxIDLength   = 40
	maxNameLength = 64
)

// minIDLength tells a provider's random ids from counters such as "call_0",
// which come round again after the window that would catch them is compacted.
const minIDLength = 8

const noName = "unnamed"

// What the model is told about a call that cannot run.
const (
	defectCutOff   = "the reply reached its output limit before this call was complete; send it again with less content, or split the work into several calls"
	defectRefused  = "the provider stopped the reply that held this call"
	defectNoName   = "the call names no tool"
	defectNotValid = "the arguments are not a valid JSON object"
)

// received makes a call that is safe to store from what a provider sent.
func received(b *block, finish reinsv1.FinishReason, last bool) *reinsv1.ToolCall {
	name := strings.TrimSpace(b.name)
	name = strings.ToValidUTF8(name[:min(len(name), maxNameLength)], "")
	call := &reinsv1.ToolCall{Id: b.id, Name: cmp.Or(name, noName), Arguments: "{}"}
	arguments := bytes.TrimSpace(b.content)
	if quoted := ""; bytes.HasPrefix(arguments, []byte(`"`)) && json.Unmarshal(arguments, &quoted) == nil {
		arguments = bytes.TrimSpace([]byte(quoted)) // encoded once too often
	}
	switch {
	case finish == reinsv1.FinishReason_FINISH_REASON_REFUSAL:
		call.Defect = defectRefused
	case name == "":
		call.Defect = defectNoName
	case last && finish == reinsv1.FinishReason_FINISH_REASON_LENGTH:
		// Even if it parses: a server may close the object around what it has.
		call.Defect = defectCutOff
	case isObject(arguments):
		call.Arguments = strings.ToValidUTF8(string(arguments), "\uFFFD")
	case len(arguments) > 0 && string(arguments) != "null":
		call.Defect = defectNotValid
		if err := json.Unmarshal(arguments, new(json.RawMessage)); err != nil {
			call.Defect += ": " + strings.ToValidUTF8(err.Error(), "")
		}
	}
	return call
}

// withoutRepeats drops each call that the server merely sent again: it has the
// same id, and nothing that the last call with that id lacks. Equal calls with
// different ids, or with none, are the model's own, and all run.
func withoutRepeats(blocks []*block) []*block {
	latest := map[string]*block{}
	return slices.DeleteFunc(blocks, func(b *block) bool {
		if b.kind != callPart || b.id == "" {
			return false
		}
		first := latest[b.id]
		if first == nil || b.name != "" && b.name != first.name || len(b.content) > 0 && !sameJSON(b.content, first.content) {
			latest[b.id] = b
			return false
		}
		if first.raw == nil {
			first.raw, first.label = b.raw, b.label
		}
		return true
	})
}

func sameJSON(a, b []byte) bool {
	return bytes.Equal(a, b) || isObject(a) && isObject(b) && reencoded(string(a)) == reencoded(string(b))
}

// newID has nine letters and digits, the one form that Mistral's models take.
func newID() string { return rand.Text()[:9] }

// sendable returns a stored call in a form that every provider accepts.
func sendable(call *reinsv1.ToolCall, taken map[string]bool) *reinsv1.ToolCall {
	id := call.GetId()
	for n := len(taken); !validID(id) || taken[id]; n++ {
		id = fmt.Sprintf("c%08d", n)
	}
	name := strings.Map(plainRune, cmp.Or(call.GetName(), noName))
	return &reinsv1.ToolCall{Id: id, Name: name[:min(len(name), maxNameLength)], Arguments: sendableArguments(call.GetArguments())}
}

func sendableArguments(arguments string) string {
	if !isObject([]byte(arguments)) {
		return "{}"
	}
	if !strings.Contains(arguments, `\ud`) && !strings.Contains(arguments, `\uD`) {
		return strings.ToValidUTF8(arguments, "\uFFFD")
	}
	// Half a surrogate pair is JSON to Go but not to providers. Decoding mends it.
	return reencoded(arguments)
}

// reencoded returns an object with its keys in order, and no needless spaces or escapes.
func reencoded(arguments string) string {
	var value any
	d := json.NewDecoder(strings.NewReader(arguments))
	d.UseNumber()
	if d.Decode(&value) != nil {
		return "{}"
	}
	return string(encode(value))
}

func validID(id string) bool {
	return id != "" && len(id) <= maxIDLength && strings.Map(plainRune, id) == id
}

func plainRune(r rune) rune {
	if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '-' {
		return r
	}
	return '_'
}

func isObject(data []byte) bool {
	return bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) && json.Valid(data)
}
