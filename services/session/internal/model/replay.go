package model

import (
	"encoding/json"
	"slices"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// replay is the stored content of a Replay: what a Reply leaves out of the
// provider's message, and needs in order to be sent back as it came.
type replay struct {
	Parts []part `json:"parts,omitempty"`
	// Fresh records that the provider refused the reasoning of the earlier
	// replies, and wrote this one without it.
	Fresh bool `json:"fresh,omitempty"`
	// Without lists the extras that the provider had refused, and wrote this one without.
	Without []extra `json:"without,omitempty"`
	// Withheld has the numbers of the images and PDFs that the provider refused on the way to this one.
	Withheld []int `json:"withheld,omitempty"`
}

type partKind string

const (
	reasoningPart partKind = "reasoning"
	textPart      partKind = "text"
	callPart      partKind = "call"
)

// part is one block of a reply. Text and calls are stored once, in the Reply;
// a part only keeps their place.
type part struct {
	Kind partKind `json:"kind"`
	// Raw is a reasoning block, or a provider's addition to a call, ready to send.
	Raw json.RawMessage `json:"raw,omitempty"`
	// Label is the phase of a text, or the field that carried readable reasoning
	// or a call's Raw.
	Label string `json:"label,omitempty"`
	// Len is the part's share of the Reply's text, in bytes. Reasoning has one if
	// it was a note for the human.
	Len int `json:"len,omitempty"`
	// Lead is the reasoning that a text began with, tags and all.
	Lead string `json:"lead,omitempty"`
	// ID is the provider's id for a call, if it needs that back and the Reply has another.
	ID string `json:"id,omitempty"`

	text string
	call *reinsv1.ToolCall
}

// signed reports whether any of the reasoning is in a form that the provider checks.
func (r replay) signed() bool {
	return slices.ContainsFunc(r.Parts, func(p part) bool { return p.Kind == reasoningPart && p.Raw != nil })
}

// restore returns the parts of a reply that are fit to send, with their content.
func (r replay) restore(reply *reinsv1.Reply) []part {
	parts, ok := fill(r.Parts, reply)
	if !ok {
		parts = []part{{Kind: textPart, text: reply.GetText()}}
		for _, call := range reply.GetCalls() {
			parts = append(parts, part{Kind: callPart, call: call})
		}
	}
	parts = slices.DeleteFunc(parts, func(p part) bool { return p.Kind == textPart && blank(p.text) })
	// Providers refuse reasoning that leads to nothing.
	if blank(reply.GetText()) && len(reply.GetCalls()) == 0 {
		return nil
	}
	for len(parts) > 0 && parts[len(parts)-1].Kind == reasoningPart {
		parts = parts[:len(parts)-1]
	}
	return parts
}

// fill deals a reply's content out to parts, and reports whether they matched.
func fill(parts []part, reply *reinsv1.Reply) ([]part, bool) {
	text, calls := reply.GetText(), reply.GetCalls()
	for i := range parts {
		p := &parts[i]
		if p.Len < 0 || p.Len > len(text) {
			return nil, false
		}
		share := text[:p.Len]
		switch text = text[p.Len:]; {
		case p.Kind == reasoningPart && p.Raw != nil:
		case p.Kind == reasoningPart:
			p.text = reply.GetReasoning()
		case p.Kind == textPart:
			p.text = p.Lead + share
		case p.Kind == callPart && len(calls) > 0:
			p.call, calls = calls[0], calls[1:]
		default:
			return nil, false
		}
	}
	return parts, text == "" && len(calls) == 0
}

// stored returns nil when the Reply alone says it all.
func (r replay) stored(origin string) *internalv1.Replay {
	adds := func(p part) bool { return p.Raw != nil || p.Label != "" || p.Lead != "" || p.ID != "" }
	if !r.Fresh && len(r.Without)+len(r.Withheld) == 0 && !slices.ContainsFunc(r.Parts, adds) {
		return nil
	}
	return &internalv1.Replay{Origin: origin, Data: encode(r)}
}

func encode(value any) json.RawMessage {
	var out list
	out.add(value)
	return out.data
}
