package engine

import (
	"testing"

	"github.com/reins/reins/gen/reins/internalv1"
)

func TestInstructionsThatAnEarlierVersionPutInTheSystemPromptAreSentOnlyOnceEdited(t *testing.T) {
	t.Parallel()
	l := lookup{prompt: &internalv1.Prompt{Guidance: "Use tabs."}}
	for i, c := range []struct {
		text string
		sent int
	}{{"Use tabs.", 0}, {"Use spaces.", 1}, {"Use tabs.", 1}} {
		b := &briefing{next: &internalv1.Instructions{}}
		news := l.compare([]*internalv1.InstructionFile{{Path: "AGENTS.md", Text: c.text, Digest: uint64(len(c.text))}}, b)
		if l.known = b.next; len(news.Files) != c.sent || len(news.Gone) > 0 {
			t.Errorf("turn %d: %+v", i+1, news)
		}
	}
}
