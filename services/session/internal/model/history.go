package model

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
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
	// contents has each part as it is sent, by its hash.
	contents map[string][]byte
	// withheld has the numbers of the parts that the server has refused.
	withheld []int
	encoding
}

// encoding is what follows from the items.
type encoding struct {
	body      list
	reasoning int             // bytes of body that replay reasoning
	ids       map[string]bool // of the calls in body
	prompted  bool            // body ends with something for the model to answer
	replied   bool            // body has a reply
	gallery

	// The results of a reply are written together, once all are known. Input
	// that arrives among them waits, because nothing may come between.
	awaited  []awaitedCall
	deferred []*internalv1.Item
}

type awaitedCall struct {
	storedID, sentID string
	output           *internalv1.CallOutput
	parts            []*reinsv1.Part
}

func newHistory(cfg *config.Backend, p Prefix) (*history, error) {
	for _, tool := range p.Tools {
		if !isObject(schemaOf(tool)) {
			return nil, fmt.Errorf("the schema of tool %s is not a JSON object", tool.GetName())
		}
	}
	h := &history{prefix: p, terms: &terms{cfg: cfg}, origin: string(cfg.API) + " " + cfg.Model, alternate: !cfg.AtProvider()}
	h.contents = map[string][]byte{}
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
	if slices.ContainsFunc(r.Withheld, func(number int) bool { return !slices.Contains(h.withheld, number) }) {
		h.withheld = append(h.withheld, r.Withheld...)
		h.rebuild(h.terms.refused, h.plain)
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
		h.input(item)
	case *internalv1.Item_Reply:
		otherAPI := slices.Contains(r.Without, chatAPI) != slices.Contains(h.terms.withheld, chatAPI)
		if otherAPI || item.GetBeforeBreak() && h.dialect.bindsReasoning() && r.signed() {
			r = replay{}
		}
		h.reply(r.restore(content.Reply))
	case *internalv1.Item_Output:
		h.output(content.Output, item.GetParts())
	}
}

// input puts an item's parts before its words, as providers advise.
func (h *history) input(item *internalv1.Item) {
	if len(h.awaited) > 0 {
		h.deferred = append(h.deferred, item)
		return
	}
	h.ask(h.present(nil, item.GetParts()).say(item.GetUserText()))
}

func (h *history) ask(content pieces) {
	if len(content) > 0 {
		h.writeInput(&h.body, content)
		h.prompted = true
	}
}

func (h *history) writeInput(out *list, content pieces) {
	if h.prompted && h.alternate {
		h.dialect.reply(out, []part{{Kind: textPart, text: noReply}})
	}
	h.dialect.user(out, content)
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
	h.prompted, h.replied = false, true
	h.noteReply()
}

func (h *history) output(output *internalv1.CallOutput, parts []*reinsv1.Part) {
	i := slices.IndexFunc(h.awaited, func(a awaitedCall) bool { return a.output == nil && a.storedID == output.GetCallId() })
	if i < 0 {
		return
	}
	h.awaited[i].output, h.awaited[i].parts = output, parts
	if !slices.ContainsFunc(h.awaited, func(a awaitedCall) bool { return a.output == nil }) {
		h.writeResults()
	}
}

// writeResults writes a result for every awaited call, with a stand-in where none has
// come, and then the input that was deferred behind them.
func (h *history) writeResults() {
	if len(h.awaited) == 0 {
		return
	}
	results, after := make([]result, len(h.awaited)), pieces(nil)
	for i, a := range h.awaited {
		text, isError := a.output.GetText(), a.output.GetIsError()
		switch {
		case a.output == nil:
			text, isError = noResult, true
		case blank(text):
			text = noOutput
		}
		results[i] = result{a.sentID, isError, pieces{{text: text}}}
		if h.dialect.takesParts(isError) {
			results[i].content = h.present(results[i].content, a.parts)
		} else if shown := h.present(nil, a.parts); shown.onlyText() {
			results[i].content = results[i].content.say(shown[0].text)
		} else {
			after = append(after, shown...)
		}
	}
	h.dialect.outputs(&h.body, results)
	h.awaited, h.prompted = nil, true
	if len(after) > 0 {
		h.ask(append(pieces{{text: fromResults}}, after...))
	}
	for _, item := range h.deferred {
		h.input(item)
	}
	h.deferred = nil
}

// prompt makes it the model's turn.
func (h *history) prompt() {
	h.writeResults()
	if !h.prompted {
		h.ask(pieces{{text: noInput}})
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
	h.writeResults()
	body := list{data: slices.Clip(h.body.data)}
	h.writeInput(&body, pieces{{text: text}})
	if toolsOff {
		return fmt.Appendf(body.data, "],%s}", h.dialect.toolsOff())
	}
	return append(body.data, closing...)
}
