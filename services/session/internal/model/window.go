package model

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/usage"
)

const bytesPerToken = 4

// source is where replies come from: a server or a script.
type source interface {
	answer(ctx context.Context, h *history, body []byte, req Request) (*draft, error)
}

// Window is the part of a conversation that is sent to one backend after one
// Prefix. It is not safe for concurrent use.
type Window struct {
	cfg         *config.Backend
	source      source
	instruments *instruments
	history     *history
	tools       []string

	// The size of the last request by the provider's count, and in bytes.
	reportedTokens, reportedBytes int
	// reportedParts is the estimate for its images and PDFs, which the bytes leave out.
	reportedParts int
	// refusedReasoning, and the numbers of refused parts, hold until a reply that records them is appended.
	refusedReasoning bool
	unrecorded       []int
	warnedOfCount    bool
}

// Append adds an item, which must not change afterwards, to the history.
func (w *Window) Append(item *internalv1.Item) {
	w.history.append(item)
	if item.GetReply() != nil {
		w.refusedReasoning, w.unrecorded = false, nil
	}
}

// Tokens estimates the size of the next request.
func (w *Window) Tokens() int {
	size, parts := len(w.history.body.data), w.history.total.tokens
	if w.reportedTokens == 0 || w.underreported() {
		return size/bytesPerToken + parts
	}
	return w.reportedTokens + (size-w.reportedBytes)/bytesPerToken + parts - w.reportedParts
}

// underreported reports whether the provider counted far less than was sent.
// Replayed reasoning is left out, since providers may skip it.
func (w *Window) underreported() bool {
	return 2*w.reportedTokens < (w.reportedBytes-w.history.reasoning)/bytesPerToken
}

// stoppedGrowing reports whether a request that is clearly longer than the last
// was counted as no longer. A server that drops old messages shows that at once,
// long before its count is far off. One that skips old reasoning is allowed for.
func (w *Window) stoppedGrowing(tokens, size int) bool {
	return size-w.reportedBytes > w.reportedBytes/20 && tokens+w.history.reasoning/2 <= w.reportedTokens
}

// Complete asks the model for its next reply, and retries what may pass. It
// does not append the reply. If ctx ends, it returns the cause.
func (w *Window) Complete(ctx context.Context, req Request) (res *Response, err error) {
	ctx, observe := w.instruments.start(ctx, w.cfg)
	defer func() { observe(res, err) }()

	res, err = w.negotiate(ctx, req)
	if err != nil || req.Summarize == "" {
		return res, err
	}

	// Forbidding calls costs the cache of a full window, so it is the second resort.
	if len(res.Reply.Calls) > 0 && len(w.tools) > 0 {
		first := res.Usage
		if res, err = w.ask(ctx, req, true); err != nil {
			if req.OnDiscard != nil {
				req.OnDiscard(first)
			}
			return nil, err
		}
		res.Usage = usage.Sum(res.Usage, first)
		// Ollama ignores the ban, and others only stop parsing calls. The words
		// that lead up to a call are no summary.
		if len(res.Reply.Calls) > 0 || looksLikeCall(res.Reply.Text, w.tools) {
			res.Reply.Text = ""
		}
	}
	if res.Reply.FinishReason == reinsv1.FinishReason_FINISH_REASON_REFUSAL || opensWithCall(res.Reply.Text) {
		res.Reply.Text = "" // neither an apology nor a call may replace the history
	}
	res.Reply.Calls, res.Replay = nil, nil
	return res, nil
}

// negotiate asks, and asks again without whatever the server refuses and can be
// done without. If that is no use, nothing is given up.
func (w *Window) negotiate(ctx context.Context, req Request) (*Response, error) {
	h := w.history
	refused, plain, refusedReasoning := h.terms.refused, h.plain, w.refusedReasoning
	withheld, unrecorded := h.withheld, w.unrecorded
	var warnings []string
	var previous error
	for {
		res, err := w.ask(ctx, req, false)
		if err == nil {
			res.Warnings = append(warnings, res.Warnings...)
			return res, nil
		}
		if warning := w.concede(err); warning != "" {
			warnings, previous, w.reportedTokens = append(warnings, warning), err, 0
			continue
		}
		if previous == nil {
			return nil, err
		}
		// A server that lacks the other API has said more about the first.
		if f, ok := errors.AsType[*failure](err); ok && f.kind == kindNotFound && slices.Equal(h.terms.refused[len(refused):], []extra{chatAPI}) {
			err = previous
		}
		w.refusedReasoning, h.withheld, w.unrecorded = refusedReasoning, withheld, unrecorded
		h.rebuild(refused, plain)
		return nil, err
	}
}

// concede takes out of the request what err objects to, and returns a warning
// that says so, or "" if there is nothing to take out.
func (w *Window) concede(err error) string {
	f, ok := errors.AsType[*failure](err)
	if !ok {
		return ""
	}
	h := w.history
	if h.blamesParts(f) {
		if warning := w.withhold(f); warning != "" {
			return warning
		}
	}
	if c, ok := h.terms.blamed(f); ok {
		h.rebuild(append(slices.Clip(h.terms.refused), c.extra), h.plain)
		return fmt.Sprintf("Backend %s %s.", w.cfg.Name, c.outcome)
	}
	if errors.Is(err, errBadReasoning) && h.reasoning > 0 {
		h.rebuild(h.terms.refused, len(h.items))
		w.refusedReasoning = true
		return "The provider refused the model's earlier reasoning, so the conversation goes on without it."
	}
	if mayBlameParts(f) {
		return w.withhold(f)
	}
	return ""
}

func (w *Window) ask(ctx context.Context, req Request, toolsOff bool) (*Response, error) {
	h := w.history
	var body []byte
	if req.Summarize == "" {
		body = h.request()
	} else {
		body = h.requestWith(req.Summarize, toolsOff)
	}
	req.discard = func(d *draft) {
		if req.OnDiscard != nil {
			req.OnDiscard(w.usage(d, len(body)))
		}
	}
	d, err := w.source.answer(ctx, h, body, req)
	if err != nil {
		return nil, err
	}
	reply, parts := d.reply(h.ids)
	// A small model copies the stand-in that it takes for its own earlier reply.
	// That is no answer, and as a summary it would erase the history.
	if h.alternate && len(reply.Calls) == 0 && strings.TrimSpace(reply.Text) == noReply {
		reply.Text, parts = "", nil
	}
	res := &Response{
		Reply:  reply,
		Replay: replay{Parts: parts, Fresh: w.refusedReasoning, Without: h.terms.withheld, Withheld: w.unrecorded}.stored(h.origin),
		Usage:  w.usage(d, len(body)),
	}
	if req.Summarize == "" {
		counted := int(min(d.usage.input, math.MaxInt32))
		capped := w.stoppedGrowing(counted, len(body))
		w.reportedTokens, w.reportedBytes, w.reportedParts = counted, len(body), h.total.tokens
		res.Warnings = append(h.unshownWarning(), w.warnings(reply, capped)...)
		if d.objection != "" {
			res.Warnings = append(res.Warnings, fmt.Sprintf(
				"Backend %s declined: %s. If the cause is earlier in the conversation, start a new one or choose another backend.",
				w.cfg.Name, strings.TrimSuffix(d.objection, ".")))
		}
	}
	return res, nil
}
