package model

import (
	"math"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// tokens are a provider's counts. Input includes both kinds of cached tokens.
type tokens struct{ input, cached, cacheWrite, output uint64 }

type cacheDetails struct {
	Cached     uint64 `json:"cached_tokens"`
	CacheWrite uint64 `json:"cache_write_tokens"`
}

type outputDetails struct {
	Reasoning uint64 `json:"reasoning_tokens"`
}

// reconciled mends counts in the form of OpenAI's APIs. Some servers leave the
// cache out of the input, or the reasoning out of the output, and bill for both.
func (t tokens) reconciled(total, reasoning uint64) tokens {
	if cache := t.cached + t.cacheWrite; cache > t.input {
		t.input += cache
	}
	if total == 0 && reasoning > t.output {
		t.output += reasoning
	}
	if t.input > 0 && total > t.input {
		t.output = max(t.output, total-t.input)
	}
	t.output = max(t.output, reasoning)
	return t
}

// usage estimates what the provider left out, so that budgets still bind.
func (w *Window) usage(d *draft, sent int) *reinsv1.Usage {
	t, prices := d.usage, w.cfg.Prices
	// An absurd count must not overflow the totals that it is added to.
	t.input, t.output = min(t.input, math.MaxInt32), min(t.output, math.MaxInt32)
	if t.input == 0 {
		t.input = uint64(sent/bytesPerToken + w.history.total.tokens)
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
