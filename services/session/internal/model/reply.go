package model

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// reply returns the finished reply and its layout. No call has a taken id.
func (d *draft) reply(taken map[string]bool) (*reinsv1.Reply, []part) {
	if d.inline != nil {
		d.emit(d.inline.flush())
	}
	lastCall := d.latest(func(b *block) bool { return b.kind == callPart })
	d.blocks = withoutRepeats(d.blocks)
	for _, b := range d.blocks {
		if b.seal != nil {
			b.raw = b.seal()
		}
	}

	reply := &reinsv1.Reply{Reasoning: d.reasoning.String(), FinishReason: d.finish}
	parts := make([]part, 0, len(d.blocks))
	used := map[string]bool{}
	var text strings.Builder
	for i, b := range d.blocks {
		p := part{Kind: b.kind, Raw: b.raw, Label: b.label}
		switch b.kind {
		case reasoningPart:
			if note := d.noteAt(i); note != "" {
				if text.Len() > 0 {
					note = "\n\n" + note
				}
				p.Len, _ = text.WriteString(note)
				d.emit("", note)
			} else if b.raw == nil && b.label == "" {
				continue // never signed, so not to be sent back
			}
		case textPart:
			said := string(b.content)
			if d.inline != nil && text.Len() == 0 {
				reasoning, answer := splitThought(said, reply.Reasoning != "")
				reply.Reasoning, p.Lead, said = cmp.Or(reply.Reasoning, reasoning), said[:len(said)-len(answer)], answer
			}
			p.Len, _ = text.WriteString(said)
		case callPart:
			call := received(b, d.finish, b == lastCall)
			for len(call.Id) < minIDLength || !validID(call.Id) || taken[call.Id] || used[call.Id] {
				call.Id = newID()
			}
			if call.Id != b.id && d.needsID(b.id) {
				p.ID = b.id
			}
			used[call.Id] = true
			reply.Calls = append(reply.Calls, call)
		}
		parts = append(parts, p)
	}
	reply.Text = text.String()
	return reply, parts
}

// noteAt returns the reasoning in a block if it is really a progress note, which
// only its place tells: it comes right before a call.
func (d *draft) noteAt(i int) string {
	if !claude(d.model).writesNotes() || len(d.blocks[i].content) == 0 {
		return ""
	}
	later := d.blocks[i+1:]
	next := slices.IndexFunc(later, func(b *block) bool { return b.kind == callPart || len(bytes.TrimSpace(b.content)) > 0 })
	if next < 0 || later[next].kind != callPart {
		return ""
	}
	return string(bytes.TrimSpace(d.blocks[i].content))
}

// needsID reports whether the server finds its reasoning by a call's id, or its
// model counts on the form of it. Other ids are free to be replaced by tidy ones.
func (d *draft) needsID(id string) bool {
	namesIt := func(b *block) bool { return b.kind == reasoningPart && bytes.Contains(b.raw, encode(id)) }
	return id != "" && (d.latest(namesIt) != nil || strings.Contains(id, "__thought__") || mentions(d.model, "kimi"))
}
