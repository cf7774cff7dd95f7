package state

import (
	"slices"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// maxConversations bounds those that are listed. The log keeps them all.
const maxConversations = 100

// conversations returns the earlier ones and, if a turn has ended in it, the present one.
func (s State) conversations(current bool) []*reinsv1.Conversation {
	all := slices.Clone(s.EarlierConversations)
	if c := s.Conversation; c.LastTurnId != "" {
		all = append(all, &reinsv1.Conversation{Title: c.Title, LastTurnId: c.LastTurnId, ActiveAt: c.ActiveAt, Current: current})
	}
	return all[max(len(all)-maxConversations, 0):]
}
