package repl

import (
	"context"
	"errors"
	"strconv"

	"github.com/reins/reins/client"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
)

// Resume takes a session up again. If a turn is running in it, the client joins that turn.
func Resume(ctx context.Context, c *client.Client, id string) (*reinsv1.Session, error) {
	r, err := c.Sessions.ResumeSession(ctx, &reinsv1.ResumeSessionRequest{SessionId: id})
	// A session whose process is suspended is busy too, and can be read but not joined.
	if busy, ok := errors.AsType[*client.Error](err); ok && busy.Reason == reinsv1.ErrorReason_ERROR_REASON_SESSION_BUSY && busy.Metadata["process"] == "" {
		return Chat{Client: c, Session: id}.state(ctx)
	}
	return r.GetSession(), err
}

// Latest returns the id of a workspace's most recently active session, other than one.
func Latest(ctx context.Context, c *client.Client, workspace, except string) (string, error) {
	r, err := c.Sessions.ListSessions(ctx, &reinsv1.ListSessionsRequest{Filter: &reinsv1.SessionFilter{Workspace: workspace}, PageSize: 2})
	if err != nil {
		return "", err
	}
	for _, session := range r.GetSessions() {
		if session.GetId() != except {
			return session.GetId(), nil
		}
	}
	return "", Usagef("there is no earlier session in %s; `reins sessions list` shows those of other workspaces", workspace)
}

func (c Chat) resume(ctx context.Context, id string) (Reply, error) {
	if id == "" {
		current, err := c.state(ctx)
		if err != nil {
			return Reply{}, err
		}
		if id, err = Latest(ctx, c.Client, current.GetSummary().GetWorkspace(), c.Session); err != nil {
			return Reply{}, err
		}
	}
	session, err := Resume(ctx, c.Client, id)
	if err != nil {
		return Reply{}, err
	}
	return Reply{Text: c.Screen.Note("Resumed session " + id + "."), Switched: session}, nil
}

func (c Chat) fork(ctx context.Context, turn string) (Reply, error) {
	turn, err := c.TurnID(ctx, turn)
	if err != nil {
		return Reply{}, err
	}
	r, err := c.Client.Sessions.ForkSession(ctx, &reinsv1.ForkSessionRequest{SessionId: c.Session, TurnId: turn})
	if err != nil {
		return Reply{}, err
	}
	text := "Now in session " + r.GetSession().GetId() + ", a fork of " + c.Session + ". The two share their files."
	return Reply{Text: c.Screen.Note(text), Switched: r.GetSession(), SamePast: turn == ""}, nil
}

const maxTurnsPage = 500

// TurnID returns the id of a finished turn that is given by its number, as `reins
// sessions turns` shows it. Any other name is returned as it is.
func (c Chat) TurnID(ctx context.Context, turn string) (string, error) {
	number, notNumber := strconv.Atoi(turn)
	if notNumber != nil {
		return turn, nil //nolint:nilerr // The server judges an id.
	}
	finished, request := 0, &reinsv1.ListTurnsRequest{SessionId: c.Session, PageSize: uint32(min(max(number, 1), maxTurnsPage))}
	for more := true; more; more = request.GetPageToken() != "" {
		page, err := c.Client.Sessions.ListTurns(ctx, request)
		if err != nil {
			return "", err
		}
		for _, t := range page.GetTurns() {
			if t.GetLastSeq() == 0 {
				break
			}
			if finished++; finished == number {
				return t.GetId(), nil
			}
		}
		request.PageToken, request.PageSize = page.GetNextPageToken(), maxTurnsPage
	}
	return "", Usagef("there is no turn %d; the session has finished %s, counted from 1", number, render.Count(finished, "turn"))
}
