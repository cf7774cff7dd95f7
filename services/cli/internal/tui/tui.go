// Package tui is `reins chat` at a terminal. What has happened is printed into
// the terminal's own scrollback, where it can be searched and copied; only what
// still changes is drawn below it.
package tui

import (
	"context"
	"fmt"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/reins/reins/client"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/cli/internal/repl"
	"github.com/reins/reins/services/internal/inputlog"
)

// Options say what to show.
type Options struct {
	Client  *client.Client
	Session *reinsv1.Session
	Screen  render.Screen
	Budgets *reinsv1.GoalBudgets
	Choices *reinsv1.ListChoicesResponse
	Version string
	Ports   *repl.Ports
	History inputlog.Log
	// InProcess says that the services, and so the jobs, end with the chat.
	InProcess bool
	// Opening is put in the composer, and sent at once if Send is set.
	Opening string
	Send    bool
	// Retries tells of each attempt to reach the server again.
	Retries <-chan struct{}
}

// Run takes over the terminal until the human leaves or ctx ends. It returns
// the session that they were last in, as they last saw it.
func Run(ctx context.Context, opts Options) (*reinsv1.Session, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	m := newModel(ctx, opts)
	program := tea.NewProgram(m, tea.WithoutSignalHandler())
	opts.Ports.WarnTo(func(text string) { program.Send(warningMsg(text)) })
	fmt.Print(saveTitle)
	defer fmt.Print(restoreTitle)
	_, err := program.Run()
	return m.session.Session, err
}

type model struct {
	ctx    context.Context
	opts   Options
	screen render.Screen
	height int

	session    mirror
	feed       *feed
	scrollback scrollback
	composer   composer
	// selected is the menu's line that the human has moved to, if any.
	selected int
	files    fileSearch
	gauges   gauges
	shelf    shelf
	// picker and pager are nil unless they are open.
	picker *picker
	pager  *pager

	// requests go to the server one at a time, in the order they were typed.
	requests []request
	// lastRetry is when the client last failed to reach the server.
	lastRetry time.Time
	ticking   bool
	// interrupted is set by one Ctrl-C with no text to clear; a second quits.
	interrupted, quitting bool
	// away is set while the terminal says that another window has the focus.
	away          bool
	historyFailed bool
}

const none = -1

// An action runs beside the screen's loop, and may wait for the server. An effect runs in that loop.
type (
	action func(repl.Chat, context.Context) (reply, error)
	effect func(*model) tea.Cmd
)

type reply struct {
	repl.Reply
	// then may be nil.
	then effect
}

// plain is an action with no effect of its own.
func plain(act func(repl.Chat, context.Context) (repl.Reply, error)) action {
	return func(c repl.Chat, ctx context.Context) (reply, error) {
		r, err := act(c, ctx)
		return reply{Reply: r}, err
	}
}

// request is something that the human asked for.
type request struct {
	act action
	// pending is the interaction that was on the screen at the time.
	pending *reinsv1.Interaction
	// text goes back to the composer if the request fails.
	text string
}

type (
	repliedMsg struct {
		reply
		err error
		// queued is false for a cancel or Ctrl-D, which wait for nothing.
		queued bool
	}
	warningMsg string
	retryMsg   struct{}
	endedMsg   struct{}
	tickMsg    struct{}
)

func newModel(ctx context.Context, opts Options) *model {
	opts.Screen.Opener = opener
	return &model{
		ctx: ctx, opts: opts, screen: opts.Screen, session: newMirror(opts.Session), composer: newComposer(opts.Screen), selected: none,
		gauges: gauges{jobs: map[string][]*reinsv1.Job{}, stale: true}, shelf: shelf{behindCut: none},
	}
}

func (m *model) Init() tea.Cmd {
	s := m.screen
	m.scrollback.add(blockNote, render.Lines(
		s.Paint(render.Bold, "Reins")+" "+s.Paint(render.Dim, m.opts.Version),
		s.Hang("", render.Dim, render.OneLine(m.session.GetSummary().GetWorkspace()))))
	sent, err := m.opts.History.Read(m.session.GetSummary().GetWorkspace())
	if err != nil {
		m.warnOfHistory(err)
	}
	for _, entry := range sent {
		m.composer.remember(entry)
	}
	m.composer.set(m.opts.Opening)
	var opening tea.Cmd
	if m.opts.Send {
		opening = m.submit()
	}
	return tea.Batch(m.watch(), m.awaitNews, opening)
}

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	cmd := m.update(msg)
	if m.quitting {
		if m.pager = nil; m.scrollback.idle() {
			return m, tea.Quit
		}
	}
	var printing tea.Cmd
	if m.pager == nil {
		printing = m.scrollback.flush(m.screen.Width, m.height-m.maxFrame())
	}
	return m, tea.Batch(cmd, printing, m.tick(), m.searchFiles(), m.readGauges())
}

func (m *model) update(msg tea.Msg) tea.Cmd {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		m.screen.Width, m.height = msg.Width, msg.Height
		m.composer.resize(msg.Width, m.maxFrame()/2)
		if m.pager != nil {
			return m.layOut()
		}
	case tea.FocusMsg:
		m.away, m.gauges.stale = false, true
	case tea.BlurMsg:
		m.away = true
	case tea.KeyPressMsg:
		return m.key(msg)
	case tea.PasteMsg:
		if m.pager != nil {
			m.pager.search, _ = m.pager.search.Update(msg)
			break
		}
		m.selected, m.files.active = none, false
		m.composer.paste(msg.Content)
	case pageMsg:
		msg.to.loaded(msg)
	case filesMsg:
		m.foundFiles(msg)
	case readingMsg:
		return m.takeReading(msg)
	case pausedMsg:
		m.gauges.busy = false
	case feedMsg:
		return m.receive(msg)
	case repliedMsg:
		return m.replied(msg)
	case printedMsg:
		m.scrollback.printing = false
	case warningMsg:
		m.scrollback.add(blockNote, m.screen.Warning(string(msg)))
	case retryMsg:
		m.lastRetry = time.Now()
		return m.awaitNews
	case endedMsg:
		m.quitting = true
	case tickMsg:
		m.ticking = false
	}
	return nil
}

// tick keeps the spinner turning, and lets an idle client sleep.
func (m *model) tick() tea.Cmd {
	if m.ticking || !m.session.working() && !m.reconnecting() {
		return nil
	}
	m.ticking = true
	return tea.Tick(spinnerFrame, func(time.Time) tea.Msg { return tickMsg{} })
}

// reconnecting outlasts the client's longest pause between two attempts.
func (m *model) reconnecting() bool { return time.Since(m.lastRetry) < 2500*time.Millisecond }

// awaitNews listens for what comes from neither the terminal nor the session.
func (m *model) awaitNews() tea.Msg {
	select {
	case <-m.opts.Retries:
		return retryMsg{}
	case <-m.ctx.Done():
		return endedMsg{}
	}
}

func (m *model) enqueue(r request) tea.Cmd {
	r.pending = m.session.asked()
	if m.requests = append(m.requests, r); len(m.requests) > 1 {
		return nil
	}
	return m.send(r, true)
}

func (m *model) chat() repl.Chat {
	return repl.Chat{Client: m.opts.Client, Screen: m.screen, Session: m.session.GetId(), Budgets: m.opts.Budgets, Ports: m.opts.Ports, Pasted: m.composer.pasted}
}

func (m *model) send(r request, queued bool) tea.Cmd {
	chat := m.chat()
	chat.Pending = r.pending
	return func() tea.Msg {
		reply, err := r.act(chat, m.ctx)
		return repliedMsg{reply, err, queued}
	}
}

func (m *model) replied(msg repliedMsg) tea.Cmd {
	var cmds []tea.Cmd
	m.scrollback.add(blockNote, msg.Text)
	m.quitting = m.quitting || msg.Quit
	if msg.err != nil {
		m.scrollback.add(blockNote, m.screen.Error(client.Reason(msg.err), msg.err.Error()))
	}
	if msg.Switched != nil {
		if m.session = newMirror(msg.Switched); msg.SamePast {
			m.session.seen = m.session.GetCursor()
			m.scrollback.add(blockAlone, m.screen.Interaction(m.session.GetPending()))
		}
		m.gauges.stale, m.picker = true, nil
		cmds = append(cmds, m.watch())
	}
	if msg.then != nil {
		cmds = append(cmds, msg.then(m))
	}
	if !msg.queued {
		return tea.Batch(cmds...)
	}
	if msg.err != nil {
		m.composer.restore(m.requests[0].text)
	}
	if m.requests = m.requests[1:]; len(m.requests) > 0 {
		cmds = append(cmds, m.send(m.requests[0], true))
	}
	return tea.Batch(cmds...)
}
