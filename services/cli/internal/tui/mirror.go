package tui

import (
	"cmp"
	"slices"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/cli/internal/repl"
	"github.com/reins/reins/services/internal/clip"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/internal/usage"
)

// replayedEvents is how much of a resumed session's past is shown.
const replayedEvents = 200

// mirror keeps what the screen shows of a session in step with its events.
type mirror struct {
	*reinsv1.Session
	// seen is the last event that was shown. It trails the cursor during a replay.
	seen uint64

	order render.Order
	// replayedPlan is the plan that a replay has raised, and not closed.
	replayedPlan *reinsv1.Interaction
	since        time.Time
	// goalArmed and goalsTurn are as of the last event that was shown. The facts of a Goal's turn come with the Goal's end.
	goalArmed, goalsTurn bool
}

func newMirror(session *reinsv1.Session) mirror {
	return mirror{
		Session: session,
		seen:    session.GetCursor() - min(session.GetCursor(), replayedEvents),
		since:   session.GetSummary().GetSince().AsTime(),
	}
}

func (m *mirror) replaying() bool { return m.seen < m.GetCursor() }

// asked is the interaction that the human has been shown and has yet to answer.
func (m *mirror) asked() *reinsv1.Interaction {
	if m.replaying() {
		return nil
	}
	return m.GetPending()
}

func (m *mirror) working() bool { return repl.Working(m.Session) }

// cancellable leaves out a waiting plan, whose turn is over.
func (m *mirror) cancellable() bool {
	return m.working() || m.GetPending() != nil && m.GetPending().GetPlan() == nil
}

func (m *mirror) setStatus(status reinsv1.SessionStatus) {
	was := m.working()
	if m.Summary.Status = status; !was {
		m.since = time.Now()
	}
}

func (m *mirror) apply(e *reinsv1.Event) {
	m.seen = max(m.seen, e.GetSeq())
	if started := e.GetTurnStarted(); started != nil {
		m.goalsTurn = started.GetRound() > 0
	} else if changed := e.GetGoalChanged(); changed != nil {
		m.goalArmed, m.goalsTurn = goal.Runnable(changed.GetGoal()), m.goalsTurn || changed.GetFacts() != nil
	} else if e.GetConversationStarted() != nil {
		m.goalArmed = false
	}
	if e.GetSeq() <= m.GetCursor() {
		m.findPlan(e)
		return
	}
	m.Cursor = e.GetSeq()
	switch kind := e.GetKind().(type) {
	case *reinsv1.Event_StatusChanged:
		m.setStatus(kind.StatusChanged.GetStatus())
	case *reinsv1.Event_ControlsChanged:
		m.Controls = kind.ControlsChanged.GetControls()
	case *reinsv1.Event_SettingsChanged:
		m.Settings = kind.SettingsChanged.GetSettings()
	case *reinsv1.Event_SessionUpdated:
		m.Summary.Title = kind.SessionUpdated.GetTitle()
	case *reinsv1.Event_ConversationStarted:
		m.Goal, m.Pending, m.Summary.Title = nil, nil, ""
	case *reinsv1.Event_GoalChanged:
		m.Goal = kind.GoalChanged.GetGoal()
	case *reinsv1.Event_InteractionRaised:
		m.Pending = kind.InteractionRaised.GetInteraction()
	case *reinsv1.Event_InteractionClosed:
		m.Pending = nil
	case *reinsv1.Event_InputQueued:
		m.Queue = append(m.Queue, kind.InputQueued.GetInput())
	case *reinsv1.Event_InputDelivered:
		m.dequeue(kind.InputDelivered.GetInput())
	case *reinsv1.Event_InputReturned:
		m.dequeue(kind.InputReturned.GetInputs()...)
	case *reinsv1.Event_TurnStarted:
		input := kind.TurnStarted.GetInput()
		// No event tells of the title that a first prompt gives.
		if m.dequeue(input); m.Summary.GetTitle() == "" && input.GetCommand() == nil {
			m.Summary.Title = clip.Head(cmp.Or(input.GetText(), m.Goal.GetObjective()), 4*titleCells)
		}
		if round := kind.TurnStarted.GetRound(); round > 0 && m.Goal != nil {
			m.Goal.Spent = &reinsv1.GoalSpend{Rounds: round}
		}
	}
	if used := usage.RequestOf(e).GetUsage(); used != nil {
		m.Usage = usage.Sum(m.Usage, used)
	}
}

// findPlan is for a session that was opened during a client's command or a compaction. Those hide
// a plan that waits, and no event raises it again.
func (m *mirror) findPlan(replayed *reinsv1.Event) {
	if raised := replayed.GetInteractionRaised().GetInteraction(); raised.GetPlan() != nil {
		m.replayedPlan = raised
	} else if replayed.GetInteractionClosed() != nil || replayed.GetConversationStarted() != nil {
		m.replayedPlan = nil
	}
	if replayed.GetSeq() == m.GetCursor() && m.GetTurnId() != "" {
		m.Pending = cmp.Or(m.Pending, m.replayedPlan)
	}
}

func (m *mirror) dequeue(inputs ...*reinsv1.Input) {
	for _, gone := range inputs {
		m.Queue = slices.DeleteFunc(m.Queue, func(queued *reinsv1.Input) bool { return queued.GetId() == gone.GetId() })
	}
}
