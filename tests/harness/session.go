package harness

import (
	"cmp"
	"context"
	"crypto/rand"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/testkit"
)

// Session is a session as one client follows it. Settle and Until return the
// events that it has not returned before.
type Session struct {
	ID string

	client *Client
	cursor uint64
}

// NewSession creates a session. Options may be nil; the workspace defaults to the Env's.
func (c *Client) NewSession(options *reinsv1.SessionOptions) *Session {
	c.t.Helper()
	options = cmp.Or(options, &reinsv1.SessionOptions{})
	options.Workspace = cmp.Or(options.Workspace, c.workspace)
	created := Call(c.t, c.Sessions.CreateSession, &reinsv1.CreateSessionRequest{Session: options}).GetSession()
	return &Session{ID: created.GetId(), client: c, cursor: created.GetCursor()}
}

// Session follows an existing session, from its first event.
func (c *Client) Session(id string) *Session { return &Session{ID: id, client: c} }

// Via returns the session, at the same point, through another client or replica.
func (s *Session) Via(c *Client) *Session { return &Session{ID: s.ID, client: c, cursor: s.cursor} }

// Skip passes over the events so far.
func (s *Session) Skip() *Session {
	s.client.t.Helper()
	s.cursor = s.Get().GetCursor()
	return s
}

// Send is Start and Settle.
func (s *Session) Send(text string) Events {
	s.client.t.Helper()
	s.Start(text)
	return s.Settle()
}

// Start sends input and returns its id. It does not wait for the turn.
func (s *Session) Start(text string) string {
	s.client.t.Helper()
	return Call(s.client.t, s.client.Sessions.SendInput, &reinsv1.SendInputRequest{SessionId: s.ID, Text: text}).GetInputId()
}

// Answer answers the interaction that is pending, and settles.
func (s *Session) Answer(answer *reinsv1.Answer) Events {
	s.client.t.Helper()
	Call(s.client.t, s.client.Sessions.AnswerInteraction, &reinsv1.AnswerInteractionRequest{
		SessionId: s.ID, InteractionId: s.Get().GetPending().GetId(), Answer: answer,
	})
	return s.Settle()
}

// Settle waits until the session is idle or needs an answer. The last event is the result.
func (s *Session) Settle() Events {
	s.client.t.Helper()
	return s.follow(true, func(e *reinsv1.Event) bool { return e.GetResult() != nil })
}

// Until waits for an event that matches, which is the last that it returns.
func (s *Session) Until(match func(*reinsv1.Event) bool) Events {
	s.client.t.Helper()
	return s.follow(false, match)
}

func (s *Session) follow(settle bool, last func(*reinsv1.Event) bool) (events Events) {
	t := s.client.t
	t.Helper()
	ctx, cancel := context.WithCancel(Context(t))
	defer cancel()
	stream, err := s.client.Sessions.WatchSession(ctx, &reinsv1.WatchSessionRequest{SessionId: s.ID, Cursor: s.cursor, UntilSettled: settle})
	Must(t, err)
	for {
		resp, err := stream.Recv()
		if err != nil {
			t.Fatalf("watching the session: %v; so far:\n%s", err, events)
		}
		events = append(events, resp.GetEvent())
		s.cursor = max(s.cursor, resp.GetEvent().GetSeq())
		if last(resp.GetEvent()) {
			return events
		}
	}
}

// Get returns the session's state.
func (s *Session) Get() *reinsv1.Session {
	s.client.t.Helper()
	return Call(s.client.t, s.client.Sessions.GetSession, &reinsv1.GetSessionRequest{SessionId: s.ID}).GetSession()
}

// Facts returns what the host saw in the conversation.
func (s *Session) Facts() *reinsv1.Facts {
	s.client.t.Helper()
	return Call(s.client.t, s.client.Sessions.GetFacts, &reinsv1.GetFactsRequest{SessionId: s.ID}).GetFacts()
}

// History returns the whole log.
func (s *Session) History() (events Events) {
	s.client.t.Helper()
	for cursor := uint64(0); ; {
		page := Call(s.client.t, s.client.Sessions.ListEvents, &reinsv1.ListEventsRequest{SessionId: s.ID, Cursor: cursor})
		events = append(events, page.GetEvents()...)
		if cursor = page.GetNextCursor(); cursor == 0 {
			return events
		}
	}
}

// Turns returns all of the session's turns.
func (s *Session) Turns() (turns []*reinsv1.Turn) {
	s.client.t.Helper()
	for token := ""; ; {
		page := Call(s.client.t, s.client.Sessions.ListTurns, &reinsv1.ListTurnsRequest{SessionId: s.ID, PageToken: token})
		turns = append(turns, page.GetTurns()...)
		if token = page.GetNextPageToken(); token == "" {
			return turns
		}
	}
}

// SetMode sets the operating mode.
func (s *Session) SetMode(mode reinsv1.Mode) {
	s.client.t.Helper()
	Call(s.client.t, s.client.Sessions.SetMode, &reinsv1.SetModeRequest{SessionId: s.ID, Mode: mode})
}

// SetPermission sets the permission level.
func (s *Session) SetPermission(level reinsv1.PermissionLevel) {
	s.client.t.Helper()
	Call(s.client.t, s.client.Sessions.SetPermission, &reinsv1.SetPermissionRequest{SessionId: s.ID, Permission: level})
}

// SetPlanGate closes or opens the Plan gate.
func (s *Session) SetPlanGate(closed bool) {
	s.client.t.Helper()
	Call(s.client.t, s.client.Sessions.SetPlanGate, &reinsv1.SetPlanGateRequest{SessionId: s.ID, Closed: closed})
}

// SetGoal sets and arms a Goal, and returns its revision. Budgets may be nil.
func (s *Session) SetGoal(objective string, budgets *reinsv1.GoalBudgets) uint64 {
	s.client.t.Helper()
	set := Call(s.client.t, s.client.Sessions.SetGoal, &reinsv1.SetGoalRequest{SessionId: s.ID, Objective: objective, Budgets: budgets})
	return set.GetSession().GetGoal().GetRevision()
}

// Cancel ends the running turn. On a busy machine that can take more than the one
// second within which CancelTurn answers.
func (s *Session) Cancel() {
	t, request := s.client.t, &reinsv1.CancelTurnRequest{SessionId: s.ID, RequestId: rand.Text()}
	t.Helper()
	testkit.Eventually(t, "the cancel to hold", func() bool {
		_, err := s.client.Sessions.CancelTurn(Context(t), request)
		if status.Code(err) != codes.Unavailable {
			Must(t, err)
		}
		return err == nil
	})
}
