package model

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/internal/config"
)

// What stands in for an item that is missing or blank, since providers refuse
// a whole conversation for one such gap.
const (
	noInput  = "(continue)"
	noOutput = "(no output)"
	noResult = "(no result was recorded)"
	noReply  = "(no reply yet)"
)

const closing = "]}"

// history turns items into the body of a request that a provider will accept,
// whatever the items are. The same items always give the same bytes.
type history struct {
	prefix  Prefix
	terms   *terms
	dialect dialect
	origin  string // of the Replays that this backend can read
	// alternate is set for a server that may refuse input which follows input
	// or results, as many chat templates do. A stand-in reply then goes between:
	// joining the two would change a message that has already been sent.
	alternate bool

	items []*internalv1.Item
	// plain counts the leading items that are sent without their reasoning.
	plain int
	encoding
}

// encoding is what follows from the items.
type encoding struct {
	body      list
	reasoning int             // bytes of body that replay reasoning
	ids       map[string]bool // of the calls in body
	prompted  bool            // body ends with something for the model to answer

	// The results of a reply are written together, once all are known. Input
	// that arrives among them waits, because nothing may come between.
	awaited  []awaitedCall
	deferred []string
}

type awaitedCall struct {
	storedID, sentID string
	output           *internalv1.CallOutput
}

func newHistory(cfg *config.Backend, p Prefix) (*history, error) {
	for _, tool := range p.Tools {
		if !isObject(schemaOf(tool)) {
			return nil, fmt.Errorf("the schema of tool %s is not a JSON object", tool.GetName())
		}
	}
	h := &history{prefix: p, terms: &terms{cfg: cfg}, origin: string(cfg.API) + " " + cfg.Model, alternate: !cfg.AtProvider()}
	h.rebuild(nil, 0)
	return h, nil
}

// append also repeats what the request behind a reply had to give up, so that a
// history which is loaded again has the same bytes.
func (h *history) append(item *internalv1.Item) {
	r := h.replayOf(item)
	if slices.ContainsFunc(r.Without, h.terms.sends) {
		h.rebuild(slices.Concat(h.terms.refused, r.Without), h.plain)
	}
	if r.Fresh && h.plain < len(h.items) {
		h.rebuild(h.terms.refused, len(h.items))
	}
	h.items = append(h.items, item)
	h.encode(item, r)
}

// rebuild encodes everything again: without the refused extras, and without the
// reasoning of the first plain items.
func (h *history) rebuild(refused []extra, plain int) {
	h.terms, h.plain = newTerms(h.terms.cfg, refused), plain
	h.dialect, h.encoding = dialectOf(h.terms), encoding{ids: map[string]bool{}}
	h.dialect.head(&h.body, h.prefix)
	h.body.data = bytes.TrimSuffix(h.body.data, []byte(closing))
	for i, item := range h.items {
		if i < plain {
			h.encode(item, replay{})
		} else {
			h.encode(item, h.replayOf(item))
		}
	}
}

// replayOf returns an item's Replay, if it is from this backend.
func (h *history) replayOf(item *internalv1.Item) replay {
	var r replay
	if item.GetReplay().GetOrigin() != h.origin || json.Unmarshal(item.GetReplay().GetData(), &r) != nil {
		return replay{}
	}
	return r
}

func (h *history) encode(item *internalv1.Item, r replay) {
	switch content := item.GetContent().(type) {
	case *internalv1.Item_UserText:
		h.input(content.UserText)
	case *internalv1.Item_Reply:
		otherAPI := slices.Contains(r.Without, chatAPI) != slices.Contains(h.terms.withheld, chatAPI)
		if otherAPI || item.GetBeforeBreak() && h.dialect.bindsReasoning() && r.signed() {
			r = replay{}
		}
		h.reply(r.restore(content.Reply))
	case *internalv1.Item_Output:
		h.output(content.Output)
	}
}

func (h *history) input(text string) {
	switch {
	case blank(text):
	case len(h.awaited) > 0:
		h.deferred = append(h.deferred, text)
	default:
		h.writeInput(&h.body, text)
		h.prompted = true
	}
}

func (h *history) writeInput(out *list, text string) {
	if h.prompted && h.alternate {
		h.dialect.reply(out, []part{{Kind: textPart, text: noReply}})
	}
	h.dialect.user(out, text)
}

func (h *history) reply(parts []part) {
	if len(parts) == 0 {
		return
	}
	h.prompt()
	for i := range parts {
		p := &parts[i]
		switch p.Kind {
		case reasoningPart:
			h.reasoning += len(p.Raw) + len(p.text)
		case textPart:
			h.reasoning += len(p.Lead)
		case callPart:
			stored := p.call
			p.call = sendable(stored, h.ids)
			h.ids[p.call.GetId()] = true
			if p.ID != "" && !h.ids[p.ID] {
				p.call.Id, h.ids[p.ID] = p.ID, true
			}
			h.reasoning += len(p.Raw) + len(p.ID)
			h.awaited = append(h.awaited, awaitedCall{storedID: stored.GetId(), sentID: p.call.GetId()})
		}
	}
	h.dialect.reply(&h.body, parts)
	h.prompted = false
}

func (h *history) output(output *internalv1.CallOutput) {
	i := slices.IndexFunc(h.awaited, func(a awaitedCall) bool { return a.output == nil && a.storedID == output.GetCallId() })
	if i < 0 {
		return
	}
	h.awaited[i].output = output
	if !slices.ContainsFunc(h.awaited, func(a awaitedCall) bool { return a.output == nil }) {
		h.settle()
	}
}

// settle gives every awaited call a result.
func (h *history) settle() {
	if len(h.awaited) == 0 {
		return
	}
	outputs := make([]*internalv1.CallOutput, len(h.awaited))
	for i, a := range h.awaited {
		outputs[i] = &internalv1.CallOutput{CallId: a.sentID, Text: a.output.GetText(), IsError: a.output.GetIsError()}
		switch {
		case a.output == nil:
			outputs[i].Text, outputs[i].IsError = noResult, true
		case blank(a.output.GetText()):
			outputs[i].Text = noOutput
		}
	}
	h.dialect.outputs(&h.body, outputs)
	h.awaited, h.prompted = nil, true
	for _, text := range h.deferred {
		h.input(text)
	}
	h.deferred = nil
}

// prompt makes it the model's turn.
func (h *history) prompt() {
	h.settle()
	if !h.prompted {
		h.input(noInput)
	}
}

// request returns the body of the next request. It shares memory with the
// history, so it is good only until the next append, unless detach is called.
func (h *history) request() []byte {
	h.prompt()
	h.body.data = slices.Grow(h.body.data, len(closing))
	return append(h.body.data, closing...)
}

// detach leaves the last request's bytes alone from now on, for a transport
// that gave up on it and may still be reading them.
func (h *history) detach() { h.body.data = slices.Clip(h.body.data) }

// requestWith returns a request that has one more user message.
func (h *history) requestWith(text string, toolsOff bool) []byte {
	h.settle()
	body := list{slices.Clip(h.body.data)}
	h.writeInput(&body, text)
	if toolsOff {
		return fmt.Appendf(body.data, "],%s}", h.dialect.toolsOff())
	}
	return append(body.data, closing...)
}
