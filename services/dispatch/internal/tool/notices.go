package tool

import (
	"slices"
	"sync"
)

const maxNotices = 32

// notices are the sentences that a session's user has been, or is about to be, told.
type notices struct {
	mu    sync.Mutex
	texts []string
	sent  int
}

// Notify tells the user something with the next result, unless they have been told before.
func (s *Session) Notify(text string) {
	n := State[notices](s)
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.texts) < maxNotices && !slices.Contains(n.texts, text) {
		n.texts = append(n.texts, text)
	}
}

func (s *Session) takeNotices() []string {
	n := State[notices](s)
	n.mu.Lock()
	defer n.mu.Unlock()
	unsent := slices.Clone(n.texts[n.sent:])
	n.sent = len(n.texts)
	return unsent
}
