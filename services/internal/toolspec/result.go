package toolspec

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/clip"
	"github.com/reins/reins/services/internal/names"
)

// Result makes a result whose output is valid UTF-8 and never blank, since
// providers refuse a blank block.
func Result(status reinsv1.CallStatus, output string) *reinsv1.ToolResult {
	if strings.TrimSpace(output) == "" {
		output = "(no output)"
	}
	return &reinsv1.ToolResult{Status: status, Output: Valid(output)}
}

// OK is the result of a call that succeeded.
func OK(output string) *reinsv1.ToolResult {
	return Result(reinsv1.CallStatus_CALL_STATUS_OK, output)
}

// Failed is the result of a call that went wrong. It formats as fmt.Sprintf does.
func Failed(format string, args ...any) *reinsv1.ToolResult {
	return Result(reinsv1.CallStatus_CALL_STATUS_FAILED, "Error: "+fmt.Sprintf(format, args...))
}

// Denied is the result of a call that policy refused. It names the layer that
// decided and the way out.
func Denied(verdict *reinsv1.Verdict) *reinsv1.ToolResult {
	by := cmp.Or(names.Of(verdict.GetLayer()), "policy")
	text := fmt.Sprintf("Denied (%s): %s %s", strings.ReplaceAll(by, "-", " "), verdict.GetReason(), verdict.GetWayOut())
	return Result(reinsv1.CallStatus_CALL_STATUS_DENIED, strings.TrimSpace(text))
}

// NotStarted is the result of a call of which nothing ran. why is a clause.
func NotStarted(why string) *reinsv1.ToolResult {
	return Result(reinsv1.CallStatus_CALL_STATUS_NOT_STARTED, "Not started: "+why+".")
}

// PolicySilent is the verdict to act on when policy gives none.
func PolicySilent() *reinsv1.Verdict {
	return &reinsv1.Verdict{
		Decision: reinsv1.Decision_DECISION_DENY,
		Rule:     "no answer from policy",
		Reason:   "The policy service did not answer, so nothing ran.",
		WayOut:   "Try once more; if it happens again, stop and tell the user that the policy service is down.",
	}
}

// Valid replaces the bytes of text that are not UTF-8.
func Valid(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// Clip returns text as valid UTF-8 of at most limit bytes. From a longer text
// it keeps the head and the tail, and says between them how much is missing.
func Clip(text string, limit int) string {
	text = Valid(text)
	if len(text) <= limit {
		return text
	}
	room := limit - len(omitted(len(text)))
	if room <= 0 {
		return clip.Head(text, limit)
	}
	head, tail := clip.Head(text, room/2), text[len(text)-(room-room/2):]
	tail = strings.ToValidUTF8(tail, "") // it may start within a character
	return head + omitted(len(text)-len(head)-len(tail)) + tail
}

func omitted(bytes int) string { return fmt.Sprintf("\n[… %d bytes omitted …]\n", bytes) }
