package acp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/reins/reins/client/transcript"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/cli/internal/repl"
)

const batchBytes = 64 << 10

// plain lays text out as for a pipe.
var plain render.Screen

// session is one that the editor has open. One watch shows it all that happens
// there, whichever client caused it, and a prompt only waits for that to catch up.
type session struct {
	agent *agent
	id    sdk.SessionId
	paths paths
	ports *repl.Ports
	// life ends when the session is closed, or the editor has gone.
	life context.Context
	end  context.CancelFunc
	// prompting has a token while a prompt is being answered.
	prompting chan struct{}

	// mu guards the rest, and keeps updates in order.
	mu sync.Mutex
	view
	unsent   bytes.Buffer
	selected selection
	// shown is the options' values as the editor knows them.
	shown values
	title string
	// unstarted is what the human has yet to be told of the editor's MCP servers.
	unstarted string
	// cancelPrompt is set while a prompt is being answered.
	cancelPrompt context.CancelFunc

	// cursor is the last event that the editor has been shown.
	cursor            uint64
	pending           *reinsv1.Interaction
	greeted, watching bool
	// lost is why the watch ended.
	lost error
	// moved is closed, and replaced, after each stored event and at the watch's end.
	moved chan struct{}
}

func (a *agent) newSession(state *reinsv1.Session, folder string, choices *reinsv1.ListChoicesResponse) *session {
	s := &session{
		agent: a, id: sdk.SessionId(state.GetId()), paths: paths{editor: folder, server: state.GetWorkspacePath()},
		prompting: make(chan struct{}, 1), moved: make(chan struct{}),
		view:     newView(state),
		selected: selection{choices: choices, controls: state.GetControls(), settings: state.GetSettings(), goal: state.GetGoal()},
		cursor:   state.GetCursor(), pending: state.GetPending(), title: state.GetSummary().GetTitle(),
	}
	s.life, s.end = context.WithCancel(a.life)
	s.ports = repl.NewPorts(a.Client, a.InProcess, func(text string) { a.Log.Warn(text) })
	s.ports.Follow(state.GetId())
	return s
}

func (s *session) close() {
	s.end()
	s.ports.Close()
}

// chat acts on the human's lines, who has been shown pending.
func (s *session) chat(pending *reinsv1.Interaction) repl.Chat {
	return repl.Chat{
		Client: s.agent.Client, Session: string(s.id), Pending: pending, Budgets: s.agent.Budgets, Ports: s.ports, Verbatim: true,
		// The editor has its own ways to go to another session, and to leave.
		Omitted: []string{"/resume", "/fork", "/quit"},
	}
}

func (s *session) state(ctx context.Context) (*reinsv1.Session, error) {
	r, err := s.agent.Client.Sessions.GetSession(ctx, &reinsv1.GetSessionRequest{SessionId: string(s.id)})
	return r.GetSession(), err
}

// send needs mu. A replay's updates are written many at a time.
func (s *session) send(update sdk.SessionUpdate) {
	if err := appendUpdate(&s.unsent, s.id, update); err != nil {
		s.agent.Log.Error("an update was not sent", "error", err)
	}
	s.spoke = update.AgentMessageChunk != nil || s.spoke && update.UserMessageChunk == nil
	if !s.replaying || s.unsent.Len() >= batchBytes {
		s.flush()
	}
}

func (s *session) flush() {
	if s.life.Err() == nil {
		_ = s.agent.wire.send(s.unsent.Bytes()) // A failure ends the connection.
	}
	if s.unsent.Reset(); s.unsent.Cap() > 4*batchBytes {
		s.unsent = bytes.Buffer{}
	}
}

// follow starts the watch, unless it runs.
func (s *session) follow() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.greeted {
		s.greeted = true
		s.greet()
	}
	if !s.watching {
		s.watching, s.lost = true, nil
		go s.watch(s.cursor)
	}
}

// greet tells the editor what it needs once it knows the session.
func (s *session) greet() {
	var commands []sdk.AvailableCommand
	for _, command := range s.chat(nil).Offered() {
		offered := sdk.AvailableCommand{Name: strings.TrimPrefix(command.Name, "/"), Description: command.Summary}
		if command.Arguments != "" {
			offered.Input = &sdk.AvailableCommandInput{Unstructured: &sdk.UnstructuredCommandInput{Hint: command.Arguments}}
		}
		commands = append(commands, offered)
	}
	s.send(sdk.SessionUpdate{AvailableCommandsUpdate: &sdk.SessionAvailableCommandsUpdate{AvailableCommands: commands}})
	// Any other editor is told in its first prompt, as some drop a message that comes outside one.
	if s.unstarted != "" && s.agent.takesNotices.Load() {
		s.warn(s.unstarted)
		s.unstarted = ""
	}
	if s.pending != nil {
		s.showWaiting(s.pending)
	}
}

func (s *session) watch(cursor uint64) {
	lost := errors.New("the server has stopped sending the session's events")
	for e, err := range s.agent.Client.Watch(s.life, &reinsv1.WatchSessionRequest{SessionId: string(s.id), Cursor: cursor, Deltas: true, CommandOutput: true}) {
		if err != nil {
			lost = err
			break
		}
		s.take(e)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watching, s.lost = false, lost
	s.announce()
}

func (s *session) announce() {
	close(s.moved)
	s.moved = make(chan struct{})
}

// take shows the editor one live event.
func (s *session) take(e *reinsv1.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.track(e)
	if delta := e.GetDelta(); delta != nil && e.GetAgentId() == "" {
		s.showDelta(delta)
	}
	for _, change := range s.fold.Apply(e) {
		s.show(change)
	}
	if e.GetSeq() == 0 {
		return
	}
	s.fold.Forget()
	if e.GetDepth() == 0 && (e.GetModelReplied() != nil || e.GetTurnEnded() != nil || e.GetCompacted() != nil) {
		s.endReply()
	}
	if e.GetTurnEnded() != nil || e.GetConversationStarted() != nil {
		s.showUsage()
	}
	s.showOptions()
	s.cursor = e.GetSeq()
	s.announce()
}

// track keeps what is known of the session's state in step.
func (s *session) track(e *reinsv1.Event) {
	switch kind := e.GetKind().(type) {
	case *reinsv1.Event_ControlsChanged:
		s.selected.controls = kind.ControlsChanged.GetControls()
	case *reinsv1.Event_SettingsChanged:
		s.selected.settings = kind.SettingsChanged.GetSettings()
	case *reinsv1.Event_GoalChanged:
		s.selected.goal, s.selected.goalNext = kind.GoalChanged.GetGoal(), false
	case *reinsv1.Event_ConversationStarted:
		s.selected.goal, s.pending = nil, nil
		s.showLedger(nil)
	case *reinsv1.Event_InteractionRaised:
		s.pending = kind.InteractionRaised.GetInteraction()
	case *reinsv1.Event_InteractionClosed:
		s.pending = nil
	case *reinsv1.Event_StatusChanged:
		if kind.StatusChanged.GetStatus() == reinsv1.SessionStatus_SESSION_STATUS_WAITING && s.pending == nil {
			s.findPlan()
		}
	case *reinsv1.Event_SessionUpdated:
		s.showTitle(kind.SessionUpdated.GetTitle())
	}
	if s.typed = e.GetSeq() <= s.typedUntil; s.typed {
		if input := cmp.Or(e.GetInputQueued().GetInput(), e.GetTurnStarted().GetInput(), e.GetInputDelivered().GetInput()); input != nil {
			s.own[input.GetId()] = true
		}
	}
}

// findPlan is for a session that was opened during a client's command or a compaction. Those hide
// a plan that waits, and no event raises it again.
func (s *session) findPlan() {
	if state, _ := s.state(s.life); state.GetPending().GetPlan() != nil {
		s.pending = state.GetPending()
		s.showWaiting(s.pending)
	}
}

// await returns once holds does, which is asked under mu.
func (s *session) await(ctx context.Context, holds func() bool) error {
	for {
		s.mu.Lock()
		held, lost, moved := holds(), s.lost, s.moved
		s.mu.Unlock()
		switch {
		case held:
			return nil
		case lost != nil:
			return lost
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// reach returns once the editor has been shown the event with this number.
func (s *session) reach(ctx context.Context, cursor uint64) error {
	return s.await(ctx, func() bool { return s.cursor >= cursor })
}

// replay shows the session's past. It holds a turn back until that has ended, so that each call is sent once, whole.
func (s *session) replay(ctx context.Context, state *reinsv1.Session) error {
	s.replaying = true
	defer func() { s.replaying = false }()
	var added []transcript.Change
	showAdded := func() {
		for _, change := range added {
			s.show(change)
		}
		added = added[:0]
		s.fold.Forget()
	}
	for e, err := range s.agent.Client.Watch(ctx, &reinsv1.WatchSessionRequest{SessionId: state.GetId()}) {
		if err != nil {
			return err
		}
		for _, change := range s.fold.Apply(e) {
			if change.Kind == transcript.Added || change.Kind == transcript.Closed {
				added = append(added, change)
			}
		}
		if e.GetSeq() >= state.GetCursor() {
			break
		}
		if e.GetTurnEnded() != nil {
			showAdded()
		}
	}
	showAdded()
	if len(state.GetLedger()) > 0 {
		s.showLedger(state.GetLedger())
	}
	s.showUsage()
	s.flush()
	return nil
}

func (s *session) showTitle(title string) {
	if title != s.title && title != "" {
		s.title = title
		s.send(sdk.SessionUpdate{SessionInfoUpdate: &sdk.SessionSessionInfoUpdate{Title: sdk.PatchSet(render.OneLine(title))}})
	}
}

// showUsage leaves out the cost, since the configured prices name no currency.
func (s *session) showUsage() {
	r, err := s.agent.Client.Sessions.GetUsage(s.life, &reinsv1.GetUsageRequest{SessionId: string(s.id)})
	if err == nil && r.GetContextWindow() > 0 {
		s.send(sdk.SessionUpdate{UsageUpdate: &sdk.SessionUsageUpdate{Used: int64(r.GetContextTokens()), Size: int64(r.GetContextWindow())}})
	}
}
