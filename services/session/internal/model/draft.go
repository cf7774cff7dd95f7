package model

import (
	"encoding/json"
	"slices"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// blockCost is what a block counts toward a reply's size beside its content.
const blockCost = 256

// draft is a reply that is still arriving.
type draft struct {
	onDelta func(*reinsv1.Delta)
	model   string
	// inline is set if the text may begin with reasoning. It parts the deltas.
	inline *splitter

	blocks    []*block
	reasoning strings.Builder // the readable kind
	finish    reinsv1.FinishReason
	objection string // the provider's reason for a refusal
	usage     tokens
	size      int
	streamed  bool // onDelta has been called
	ended     bool // the stream's last event has arrived
}

// block is a part that is still arriving.
type block struct {
	kind    partKind
	index   *int // the provider's, if it gave one
	content []byte
	raw     json.RawMessage
	seal    func() json.RawMessage // gives raw, if that is known only at the end
	label   string

	id, name  string  // of a call
	nesting   nesting // of a call's arguments
	signature string  // of reasoning
}

func (d *draft) open(b block) *block {
	d.size += blockCost + len(b.content) + len(b.raw)
	d.blocks = append(d.blocks, &b)
	return &b
}

func (d *draft) write(b *block, content string) {
	d.size += len(content)
	b.content = append(b.content, content...)
}

// latest returns the newest block that matches, or nil.
func (d *draft) latest(matches func(*block) bool) *block {
	for _, b := range slices.Backward(d.blocks) {
		if matches(b) {
			return b
		}
	}
	return nil
}

// at reports whether an event with the given index may belong to the block.
func (b *block) at(index *int) bool { return index == nil || b.index == nil || *index == *b.index }

func (d *draft) say(b *block, text string) {
	if text != "" {
		d.write(b, text)
		if d.inline == nil {
			d.emit("", text)
		} else {
			d.emit(d.inline.feed(text))
		}
	}
}

func (d *draft) think(text string) {
	if text != "" {
		d.size += len(text)
		d.reasoning.WriteString(text)
		d.emit(text, "")
	}
}

// newThought sets the next readable reasoning apart from any before it.
func (d *draft) newThought() {
	if d.reasoning.Len() > 0 && !strings.HasSuffix(d.reasoning.String(), "\n\n") {
		d.think("\n\n")
	}
}

func (d *draft) emit(reasoning, text string) {
	if d.onDelta != nil && (reasoning != "" || text != "") {
		d.streamed = true
		d.onDelta(&reinsv1.Delta{Reasoning: reasoning, Text: text})
	}
}

// end notes that the stream's last event has arrived.
func (d *draft) end() {
	d.ended = true
	if !d.finished() {
		d.finish = reinsv1.FinishReason_FINISH_REASON_STOP
	}
}

// finished reports whether the provider has said that the content is whole.
func (d *draft) finished() bool { return d.finish != reinsv1.FinishReason_FINISH_REASON_UNSPECIFIED }

// stop records a provider's word for why the reply ended. Whether there are
// calls is never taken from it: servers get that wrong.
func (d *draft) stop(reason string) {
	switch reason {
	case "":
	case "length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded":
		d.finish = reinsv1.FinishReason_FINISH_REASON_LENGTH
	case "content_filter", "refusal":
		d.finish = reinsv1.FinishReason_FINISH_REASON_REFUSAL
	default:
		if !d.finished() {
			d.finish = reinsv1.FinishReason_FINISH_REASON_STOP
		}
	}
}
