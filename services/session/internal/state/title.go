package state

import (
	"cmp"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/clip"
)

// A title that comes from a prompt has at most titleRunes characters, and is
// taken from the first titleSource bytes after any blank space.
const (
	titleRunes  = 60
	titleSource = 4096
)

// takeTitle gives a session or a conversation that has no title one from a human's prompt or objective.
func (s State) takeTitle(e Entry) {
	if s.Origin == nil || s.Origin.Title != "" && s.Conversation.Title != "" {
		return
	}
	var text string
	if started := e.GetTurnStarted(); started.GetOrigin() != reinsv1.TurnOrigin_TURN_ORIGIN_COMPACTION && started.GetInput().GetCommand() == nil {
		text = started.GetInput().GetText()
	}
	if changed := e.GetGoalChanged(); changed.GetChange() == GoalSet && e.Cause == reinsv1.Cause_CAUSE_HUMAN {
		text = changed.Goal.GetObjective()
	}
	title := titleOf(text)
	if s.Conversation.Title = cmp.Or(s.Conversation.Title, title); title != "" && s.Origin.Title == "" {
		s.Origin = proto.CloneOf(s.Origin)
		s.Origin.Title = title
	}
}

// titleOf returns the start of a prompt, as one line.
func titleOf(prompt string) string {
	line := []rune(OneLine(clip.Head(strings.TrimLeftFunc(prompt, isBlank), titleSource)))
	if len(line) <= titleRunes {
		return string(line)
	}
	return strings.TrimSpace(string(line[:titleRunes-1])) + "…"
}

// OneLine puts one space for each run of spaces and control characters, and none at the ends.
func OneLine(text string) string { return strings.Join(strings.FieldsFunc(text, isBlank), " ") }

func isBlank(r rune) bool {
	return unicode.IsSpace(r) || unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || r == '\uFEFF'
}
