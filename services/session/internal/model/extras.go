package model

import (
	"slices"

	"github.com/reins/reins/services/internal/config"
)

// extra is something that Reins puts in a request of its own accord, and leaves
// out for a server that refuses it. The values are stored in Replays.
type extra string

const (
	chatAPI            extra = "chat"
	summaries          extra = "summaries"
	encryptedReasoning extra = "encrypted"
	cacheRouting       extra = "cache_key"
	usageReport        extra = "usage"
	oldLimitName       extra = "limit_name"
	longReplies        extra = "long_replies"
	historyMarker      extra = "history_marker"
	systemMarkers      extra = "system_markers"
	progressUpdates    extra = "updates"
	thinkingDisplay    extra = "display"
)

// concession is how servers word the refusal of an extra, and what the human is told.
type concession struct {
	extra   extra
	phrases []string
	outcome string // continues "Backend NAME"
}

// concessions is in the order in which extras are given up.
var concessions = []concession{
	{chatAPI, []string{"/responses", "responses api"}, "does not take the request over Chat Completions, so the conversation goes on over the Responses API"},
	{summaries, []string{"reasoning.summary", "reasoning summar"}, "may not be asked for reasoning summaries, so none will be shown"},
	{encryptedReasoning, []string{"encrypted content is not supported", "reasoning.encrypted_content", "(include)"}, "has no encrypted reasoning to return, so it is no longer asked for any"},
	{cacheRouting, []string{"prompt_cache_key"}, "refused prompt_cache_key, so requests go without it"},
	{usageReport, []string{"stream_options", "include_usage"}, "refused stream_options, so any usage that it leaves out is estimated"},
	{oldLimitName, []string{"max_completion_tokens"}, "refused max_tokens, so the limit goes as max_completion_tokens"},
	{longReplies, []string{"max_tokens"}, "refused the model's full output limit, so a lower one applies; max_output_tokens sets another"},
	{historyMarker, []string{"cache_control", "automatic caching"}, "refused the request's cache marker, so the history is paid for in full each time"},
	{systemMarkers, []string{"cache_control", "messages[0].content", "messages.0.content"}, "refused the system prompt's cache markers, so requests go without them"},
	{progressUpdates, []string{"display", "anthropic-beta", "beta flag"}, "cannot tell Claude's progress notes from its reasoning, so both are shown"},
	{thinkingDisplay, []string{"display"}, "refused to show Claude's thinking, so nothing is shown between calls"},
}

// terms are a backend's settings, less the extras that its server has refused.
type terms struct {
	cfg     *config.Backend
	refused []extra
	// sent and withheld are the extras that the request's head has, and would have had.
	sent, withheld []extra
	api            config.API
}

func newTerms(cfg *config.Backend, refused []extra) *terms {
	t := &terms{cfg: cfg, refused: refused, api: cfg.API}
	if cfg.EitherAPI && !t.include(chatAPI) {
		t.api = config.OpenAIResponses
	}
	return t
}

// include reports whether an extra may go in the request, and records the answer.
func (t *terms) include(e extra) bool {
	if slices.Contains(t.refused, e) {
		t.withheld = append(t.withheld, e)
		return false
	}
	t.sent = append(t.sent, e)
	return true
}

func (t *terms) sends(e extra) bool { return slices.Contains(t.sent, e) }

// blamed returns the concession that a failure asks for, if there is one.
func (t *terms) blamed(f *failure) (concession, bool) {
	for _, c := range concessions {
		named := (f.kind == kindInvalid || f.kind == kindNotFound) && mentions(f.said, c.phrases...)
		if t.sends(c.extra) && (named || c.extra == chatAPI && f.kind == kindNotFound) {
			return c, true
		}
	}
	return concession{}, false
}
