// Package state folds a session's events into its state, and answers questions
// about that state. It does no I/O.
//
// Events are shared with watchers and the store, so the fold never changes a
// message that came from one: it replaces it.
package state

import (
	"iter"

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

// version must grow whenever the fold, the state's messages or the kinds of event
// change. A snapshot of another version is ignored, and the log is folded anew.
const version = 10

// Root is the id of the session's own agent.
const Root = ""

// State is a session as its events so far make it.
type State struct {
	*internalv1.SessionState
}

// New returns the state before the first event.
func New() State {
	return State{&internalv1.SessionState{Version: version, Live: &internalv1.LiveControls{}, Conversation: newConversation(), Files: &internalv1.Files{}}}
}

// Restore reads a snapshot. For one that is absent, unreadable or of another
// version it returns New: the log has all that a snapshot has.
func Restore(snapshot []byte) State {
	s := State{&internalv1.SessionState{}}
	if proto.Unmarshal(snapshot, s.SessionState) != nil || s.Version != version {
		return New()
	}
	return s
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

// Agent returns an agent's part of the turn, or nil if it has none.
func (s State) Agent(id string) *internalv1.Agent { return s.Turn.GetAgents()[id] }

// Thread returns an agent's thread. It is replaced, never edited, whenever the
// next request stops being an extension of the last.
func (s State) Thread(agent string) *internalv1.Thread {
	if agent == Root {
		return s.Conversation.Thread
	}
	return s.Agent(agent).Thread
}

// Lineage yields an agent, then the one that started it, and so on to the root.
func (s State) Lineage(id string) iter.Seq[*internalv1.Agent] {
	return func(yield func(*internalv1.Agent) bool) {
		for agent := s.Agent(id); yield(agent) && agent.Id != Root; {
			agent = s.Agent(agent.Crew.ParentAgentId)
		}
	}
}

// Call returns an agent's call that has no result yet, or nil.
func (s State) Call(agent, id string) *internalv1.Call {
	for _, call := range s.Agent(agent).GetCalls() {
		if call.Call.Id == id && call.Output == nil {
			return call
		}
	}
	return nil
}

// CallsRunning reports whether a call has started that has no result, and waits
// for neither an answer nor a crew.
func (s State) CallsRunning() bool {
	running := -len(s.Turn.GetQuestions())
	for _, agent := range s.Turn.GetAgents() {
		for _, call := range agent.Calls {
			if call.Number != 0 && call.Output == nil && call.CrewId == "" {
				running++
			}
		}
	}
	return running > 0
}

// Question returns what a call of the turn waits for, or nil. A call that asks
// runs alone, so there is at most one.
func (s State) Question() *internalv1.Question {
	for _, question := range s.Turn.GetQuestions() {
		return question
	}
	return nil
}

// Pending returns what waits for an answer, or nil.
func (s State) Pending() *reinsv1.Interaction {
	if s.Turn != nil {
		return s.Question().GetInteraction()
	}
	return s.Conversation.Plan
}

// Busy reports whether there is a turn, or input that is about to start one.
func (s State) Busy() bool { return s.Turn != nil || len(s.Queue) > 0 }

// NeedsOwner reports whether the session has work that goes on with no client's help.
func (s State) NeedsOwner() bool { return s.Status == Running || goal.Runnable(s.Goal()) }

// InRound reports whether the running turn was started by the driver.
func (s State) InRound() bool { return s.Turn.GetStarted().GetRound() != 0 }

// InCommand reports whether the running turn is a client's own command.
func (s State) InCommand() bool { return s.Turn.GetStarted().GetInput().GetCommand() != nil }

// DueStatus is the status that the rest of the state implies. Its order is the
// order of precedence: a pending answer, a turn and queued input all hold a Goal.
func (s State) DueStatus() reinsv1.SessionStatus {
	switch {
	case s.Pending() != nil:
		return Waiting
	case s.Busy():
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
