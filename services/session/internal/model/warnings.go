package model

import (
	"fmt"
	"slices"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// warnings tells the human of what a server does wrong without reporting an error.
func (w *Window) warnings(reply *reinsv1.Reply, capped bool) []string {
	// No server's context is smaller, so a lower count has some other cause.
	const smallestContext = 2000
	var warnings []string
	if !w.warnedOfCount && len(reply.Calls) == 0 && w.countLeavesOutTools() {
		w.warnedOfCount = true
		warnings = append(warnings, fmt.Sprintf(
			"Backend %s counted %d tokens of a prompt of about %d, so it is probably not showing the model its tools. "+
				"Choose a model whose chat template supports tools, or give the server such a template.",
			w.cfg.Name, w.reportedTokens, w.reportedBytes/bytesPerToken))
	}
	if !w.warnedOfCount && w.reportedTokens >= smallestContext && (capped || w.underreported()) {
		w.warnedOfCount = true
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

// countLeavesOutTools reports whether the provider's count fits the request only
// without its tools. That can be told while they are most of it.
func (w *Window) countLeavesOutTools() bool {
	tools := 0
	for _, tool := range w.history.prefix.Tools {
		tools += len(tool.GetDescription()) + len(tool.GetInputSchema())
	}
	rest := (w.reportedBytes - tools) / bytesPerToken
	return len(w.history.ids) == 0 && w.underreported() && rest/3 < w.reportedTokens && w.reportedTokens < rest*5/4
}

// callMarkers are in the call formats of open models, which reach the text when
// a server has no parser for them.
func callMarkers() []string {
	return []string{"<tool_call>", "<function=", "[TOOL_CALLS]", "invoke name=", "to=functions.", "tool▁call", "<|python_tag|>"}
}

// opensWithCall reports whether text is a call from its start, of whatever tool.
func opensWithCall(text string) bool {
	return slices.ContainsFunc(callMarkers(), func(marker string) bool { return strings.HasPrefix(strings.TrimSpace(text), marker) })
}

// looksLikeCall reports whether text seems to hold a call of one of the tools.
func looksLikeCall(text string, tools []string) bool {
	has := func(s string) bool { return strings.Contains(text, s) }
	marked := slices.ContainsFunc(callMarkers(), has) || has(`"name"`) && (has(`"arguments"`) || has(`"parameters"`))
	return marked && slices.ContainsFunc(tools, has)
}
