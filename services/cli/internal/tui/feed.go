package tui

import (
	"context"
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/reins/reins/client"
	"github.com/reins/reins/client/transcript"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
)

// feed carries one watch's events. They are taken in batches, so that a fast
// model costs one redraw for many deltas.
type feed struct {
	events chan *reinsv1.Event
	stop   context.CancelFunc
	// midRound says that the first event lies within a Goal's round. It is set before that is sent.
	midRound bool
	// err may be read once events is closed.
	err error
}

type feedMsg struct {
	from   *feed
	events []*reinsv1.Event
}

// watch follows the session from the last event that was shown.
func (m *model) watch() tea.Cmd {
	if m.feed != nil {
		m.feed.stop()
	}
	ctx, stop := context.WithCancel(m.ctx)
	f := &feed{events: make(chan *reinsv1.Event, 1024), stop: stop}
	m.feed = f
	m.opts.Ports.Follow(m.session.GetId())
	request := &reinsv1.WatchSessionRequest{SessionId: m.session.GetId(), Cursor: m.session.seen, Deltas: true, CommandOutput: true}
	go func() {
		defer close(f.events)
		first := true
		for e, err := range m.opts.Client.Watch(ctx, request) {
			if f.err = err; err != nil {
				return
			}
			if first && e.GetTurnId() != "" && e.GetTurnStarted() == nil {
				turn, _ := m.opts.Client.Sessions.GetTurn(ctx, &reinsv1.GetTurnRequest{SessionId: request.GetSessionId(), TurnId: e.GetTurnId()})
				f.midRound = turn.GetTurn().GetRound() > 0
			}
			first = false
			select {
			case f.events <- e:
			case <-ctx.Done():
				return
			}
		}
	}()
	return f.next
}

// next returns no events only when the watch has ended.
func (f *feed) next() tea.Msg {
	msg := feedMsg{from: f}
	for e := range f.events {
		if msg.events = append(msg.events, e); len(f.events) == 0 || len(msg.events) == cap(f.events) {
			break
		}
	}
	return msg
}

func (m *model) receive(msg feedMsg) tea.Cmd {
	switch {
	case msg.from != m.feed, m.ctx.Err() != nil:
		return nil
	case len(msg.events) > 0:
		if m.feed.midRound {
			m.session.goalsTurn, m.feed.midRound = true, false
		}
		var bell tea.Cmd
		for _, e := range msg.events {
			working, needed, live := m.session.working(), m.session.needed(), !m.session.replaying()
			// The client makes up a delta while the server is away, but never a stored event.
			if m.event(e); e.GetSeq() > 0 {
				m.lastRetry, m.gauges.stale = time.Time{}, true
			}
			// Of work that has merely ended, only a human who has looked away needs to hear.
			if now := m.session.needed(); live && (now != "" && now != needed || now == "" && m.away && working && !m.session.working()) {
				bell = tea.Raw("\a")
			}
		}
		return tea.Batch(m.feed.next, bell)
	case client.Unreachable(m.feed.err):
		// A human can judge how long to wait.
		m.session.order.Add(&reinsv1.Event{Kind: &reinsv1.Event_Delta{Delta: &reinsv1.Delta{Restart: true}}})
		return m.watch()
	}
	why := "the server closed it"
	if m.feed.err != nil {
		why = m.feed.err.Error()
	}
	m.session.setStatus(reinsv1.SessionStatus_SESSION_STATUS_IDLE)
	m.scrollback.add(blockNote, m.screen.Failure("No longer following this session: "+why+"\nTo try again: /resume "+m.session.GetId()))
	return nil
}

func (m *model) event(e *reinsv1.Event) {
	s, replaying, asked := m.screen, m.session.replaying(), m.session.asked()
	m.session.apply(e)
	if m.session.asked() != asked && m.picker == nil {
		m.selected = none
	}
	if e.GetTurnStarted() != nil {
		m.shelf.behindCut = none
	}
	if returned := e.GetInputReturned(); !replaying && returned != nil {
		for _, input := range slices.Backward(returned.GetInputs()) {
			if input.GetCommand() == nil {
				m.composer.restore(input.GetText())
			} else {
				// In the composer it would make a command of the messages beneath it.
				m.scrollback.add(blockNote, s.Warning("Not run: "+render.OneLine(render.Typed(input))))
			}
		}
		return
	}
	for _, ready := range m.session.order.Add(e) {
		// What waits is shown after the replay, next to its choices.
		if raised := ready.Entry.GetInteraction(); !replaying || raised == nil || raised.GetInteraction().GetId() != m.session.GetPending().GetId() {
			shown := s.Transcript(ready)
			if m.scrollback.add(blockOf(ready), shown); ready.Kind == transcript.Finished {
				m.shelve(ready.Entry, shown)
			}
		}
	}
	if facts := m.finalFacts(e); len(facts.GetChecks())+len(facts.GetFilesChanged())+len(facts.GetOpenTodos()) > 0 {
		m.scrollback.add(blockAlone, s.Facts(facts))
	}
	if replaying && !m.session.replaying() {
		m.scrollback.add(blockAlone, s.Interaction(m.session.GetPending()))
	}
}

// finalFacts are those of a Goal when it ends, and of a turn that did something outside any Goal or plan.
func (m *model) finalFacts(e *reinsv1.Event) *reinsv1.Facts {
	if changed := e.GetGoalChanged(); changed != nil {
		return changed.GetFacts()
	}
	facts := e.GetTurnEnded().GetFacts()
	if m.session.goalsTurn || m.session.goalArmed || m.session.GetControls().GetPlanGateClosed() || render.CallCounts(facts.GetCalls()) == "" {
		return nil
	}
	return facts
}
