// Package state folds a session's events into its state, and answers questions
// about that state. It does no I/O.
//
// Events are shared with watchers and the store, so the fold never changes a
// message that came from one: it replaces it.
package state

import (
	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/goal"
)

// The statuses.
const (
	Idle       = reinsv1.SessionStatus_SESSION_STATUS_IDLE
	Running    = reinsv1.SessionStatus_SESSION_STATUS_RUNNING
	Waiting    = reinsv1.SessionStatus_SESSION_STATUS_WAITING
	Continuing = reinsv1.SessionStatus_SESSION_STATUS_CONTINUING
)

// State is a session as its events so far make it.
type State struct {
	*internalv1.SessionState
}

// New returns the state before the first event.
func New() State {
	return State{&internalv1.SessionState{Live: &internalv1.LiveControls{}, Conversation: newConversation()}}
}

// Restore reads a snapshot.
func Restore(snapshot []byte) (State, error) {
	s := State{&internalv1.SessionState{}}
	return s, proto.Unmarshal(snapshot, s.SessionState)
}

// Snapshot encodes the state for Restore.
func (s State) Snapshot() ([]byte, error) {
	return proto.Marshal(s.SessionState)
}

func newConversation() *internalv1.ConversationState {
	return &internalv1.ConversationState{Thread: &internalv1.Thread{}, Tally: &internalv1.Tally{}, GoalTally: &internalv1.Tally{}}
}

// Controls returns the human's controls.
func (s State) Controls() *reinsv1.Controls { return s.Live.GetControls() }

// Goal returns the conversation's Goal, or nil.
func (s State) Goal() *reinsv1.Goal { return s.Conversation.Goal }

// Depth is 0 while the session's own agent works, 1 while its crew does, and so on.
func (s State) Depth() int { return max(len(s.Turn.GetFrames())-1, 0) }

// Frame returns the working agent's part of the turn. There must be a turn.
func (s State) Frame() *internalv1.Frame { return s.Turn.Frames[s.Depth()] }

// Thread returns the working agent's thread. It is replaced, never edited,
// whenever the next request stops being an extension of the last.
func (s State) Thread() *internalv1.Thread {
	if s.Depth() == 0 {
		return s.Conversation.Thread
	}
	return s.Frame().Thread
}

// Pending returns what waits for an answer, or nil.
func (s State) Pending() *reinsv1.Interaction {
	if s.Turn != nil {
		return s.Turn.Pending
	}
	return s.Conversation.Plan
}

// InRound reports whether the running turn was started by the driver.
func (s State) InRound() bool { return s.Turn.GetStarted().GetRound() != 0 }

// DueStatus is the status that the rest of the state implies. Its order is the
// order of precedence: a pending answer, a turn and queued input all hold a Goal.
func (s State) DueStatus() reinsv1.SessionStatus {
	switch {
	case s.Pending() != nil:
		return Waiting
	case s.Turn != nil || len(s.Queue) > 0:
		return Running
	case goal.Runnable(s.Goal()):
		return Continuing
	default:
		return Idle
	}
}

// Settled reports whether nothing more will happen until a client acts.
func (s State) Settled() bool { return s.Status == Idle || s.Status == Waiting }

// Admits reports whether an idle event is still current.
func (s State) Admits(revision, idlePoint uint64) bool {
	return s.Status == Continuing && s.IdlePoint == idlePoint && s.Goal().GetRevision() == revision
}
