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
	// refusedReasoning holds until a reply that records the fact is appended.
	refusedReasoning bool
	warnedTruncation bool
}

// Append adds an item, which must not change afterwards, to the history.
func (w *Window) Append(item *internalv1.Item) {
	w.history.append(item)
	if item.GetReply() != nil {
		w.refusedReasoning = false
	}
}

// Tokens estimates the size of the next request.
func (w *Window) Tokens() int {
	size := len(w.history.body.data)
	if w.reportedTokens == 0 || w.underreported() {
		return size / bytesPerToken
	}
	return w.reportedTokens + (size-w.reportedBytes)/bytesPerToken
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

	res, err = w.ask(ctx, req, false)
	if errors.Is(err, errBadReasoning) && w.history.reasoning > 0 {
		w.history.dropReasoning()
		w.refusedReasoning, w.reportedTokens = true, 0
		if res, err = w.ask(ctx, req, false); err == nil {
			res.Warnings = append(res.Warnings, "The provider refused the model's earlier reasoning, so the conversation goes on without it.")
		}
	}
	if err != nil || req.Summarize == "" {
		return res, err
	}

	// Forbidding calls costs the cache of a full window, so it is the second resort.
	if len(res.Reply.Calls) > 0 && len(w.tools) > 0 {
		first := res.Usage
		if res, err = w.ask(ctx, req, true); err != nil {
			return nil, err
		}
		res.Usage = usage.Sum(res.Usage, first)
		// Ollama ignores the ban, and others only stop parsing calls. The words
		// that lead up to a call are no summary.
		if len(res.Reply.Calls) > 0 || looksLikeCall(res.Reply.Text, w.tools) {
			res.Reply.Text = ""
		}
	}
	if res.Reply.FinishReason == reinsv1.FinishReason_FINISH_REASON_REFUSAL {
		res.Reply.Text = "" // an apology must not replace the history
	}
	res.Reply.Calls, res.Replay = nil, nil
	return res, nil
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
	res := &Response{
		Reply:  reply,
		Replay: replay{Parts: parts, Fresh: w.refusedReasoning}.stored(h.origin),
		Usage:  w.usage(d, len(body)),
	}
	if req.Summarize == "" {
		counted := int(min(d.usage.input, math.MaxInt32))
		capped := w.stoppedGrowing(counted, len(body))
		w.reportedTokens, w.reportedBytes = counted, len(body)
		res.Warnings = w.warnings(reply, capped)
		if d.objection != "" {
			res.Warnings = append(res.Warnings, fmt.Sprintf(
				"Backend %s declined: %s. If the cause is earlier in the conversation, start a new one or choose another backend.",
				w.cfg.Name, strings.TrimSuffix(d.objection, ".")))
		}
	}
	return res, nil
}

// usage estimates what the provider left out, so that budgets still bind.
func (w *Window) usage(d *draft, sent int) *reinsv1.Usage {
	t, prices := d.usage, w.cfg.Prices
	// An absurd count must not overflow the totals that it is added to.
	t.input, t.output = min(t.input, math.MaxInt32), min(t.output, math.MaxInt32)
	if t.input == 0 {
		t.input = uint64(sent / bytesPerToken)
	}
	if t.output == 0 {
		t.output = uint64(max(0, d.size-blockCost*len(d.blocks))/bytesPerToken + 1)
	}
	t.cached = min(t.cached, t.input)
	t.cacheWrite = min(t.cacheWrite, t.input-t.cached)
	// A price per million tokens is also the millionths that one token costs.
	cost := float64(t.input-t.cached-t.cacheWrite)*prices.Input + float64(t.cached)*prices.Cached +
		float64(t.cacheWrite)*prices.CacheWrite + float64(t.output)*prices.Output
	return &reinsv1.Usage{
		InputTokens: t.input, CachedTokens: t.cached, CacheWriteTokens: t.cacheWrite, OutputTokens: t.output,
		CostMicros: uint64(math.Round(cost)), Requests: 1,
	}
}

func (w *Window) warnings(reply *reinsv1.Reply, capped bool) []string {
	// No server's context is smaller, so a lower count has some other cause.
	const smallestContext = 2000
	var warnings []string
	if !w.warnedTruncation && w.reportedTokens >= smallestContext && (capped || w.underreported()) {
		w.warnedTruncation = true
		warnings = append(warnings, fmt.Sprintf(
			"Backend %s counted %d tokens of a prompt of about %d, so it is probably dropping part of the conversation. "+
				"Raise the server's context length (for Ollama, OLLAMA_CONTEXT_LENGTH), or lower the backend's context_window to match it.",
			w.cfg.Name, w.reportedTokens, w.reportedBytes/bytesPerToken))
	}
	if len(reply.Calls) == 0 && looksLikeCall(reply.Text, w.tools) {
		warnings = append(warnings,
			"The model wrote what looks like a tool call as plain text, which is never run. "+
				"Check that the model supports tools and that its server has tool-call parsing turned on.")
	}
	return warnings
}

// looksLikeCall recognises the call formats of open models, which reach the
// text when a server has no parser for them.
func looksLikeCall(text string, tools []string) bool {
	has := func(s string) bool { return strings.Contains(text, s) }
	markers := []string{"<tool_call>", "<function=", "[TOOL_CALLS]", "invoke name=", "to=functions.", "tool▁call", "<|python_tag|>"}
	marked := slices.ContainsFunc(markers, has) || has(`"name"`) && (has(`"arguments"`) || has(`"parameters"`))
	return marked && slices.ContainsFunc(tools, has)
}
