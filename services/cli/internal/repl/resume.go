package repl

import (
	"context"
	"errors"
	"strconv"

	"google.golang.org/protobuf/proto"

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

// Latest returns the id of a workspace's most recently active session. It passes over
// those that are Unused, unless there is no other.
func Latest(ctx context.Context, c *client.Client, workspace string, attended bool) (string, error) {
	r, err := c.Sessions.ListSessions(ctx, &reinsv1.ListSessionsRequest{Filter: &reinsv1.SessionFilter{Workspace: workspace}})
	if err != nil {
		return "", err
	} else if len(r.GetSessions()) == 0 {
		return "", errNoneEarlier(workspace)
	}
	for _, summary := range r.GetSessions() {
		if !seemsUnused(summary) {
			return summary.GetId(), nil
		}
		switch session, err := (Chat{Client: c, Session: summary.GetId()}).state(ctx); {
		case client.Reason(err) == reinsv1.ErrorReason_ERROR_REASON_NOT_FOUND: // Its chat has just discarded it.
		case err != nil:
			return "", err
		case !Unused(session, attended):
			return summary.GetId(), nil
		}
	}
	return r.GetSessions()[0].GetId(), nil
}

func errNoneEarlier(workspace string) error {
	return Usagef("there is no earlier session in %s; `reins sessions list` shows those of other workspaces", workspace)
}

// seemsUnused judges by the summary alone. Those that the first release stored have no outcome, so
// it can hold for a session that was used, and Unused has to confirm it.
func seemsUnused(s *reinsv1.SessionSummary) bool {
	return s.GetStatus() == reinsv1.SessionStatus_SESSION_STATUS_IDLE && s.GetLastOutcome() == reinsv1.Outcome_OUTCOME_UNSPECIFIED &&
		s.GetGoalPhase() == reinsv1.GoalPhase_GOAL_PHASE_UNSPECIFIED
}

// Unused reports a session in which nothing was asked. A human at a terminal sees which controls hold.
// A script does not, so unless attended a session counts as used once a line has changed it, or if its
// controls are not the defaults: its next prompt must not go to an older one that lacks them.
func Unused(session *reinsv1.Session, attended bool) bool {
	controls := session.GetControls()
	setUp := controls.GetPlanGateClosed() || controls.GetPosture() != "" || proto.Size(controls.GetProhibitions()) > 0 ||
		controls.GetPermission() != reinsv1.PermissionLevel_PERMISSION_LEVEL_WORKSPACE_WRITE || controls.GetMode() != reinsv1.Mode_MODE_CHAT
	const created = 2 // Its creation, and its first status.
	return seemsUnused(session.GetSummary()) && len(session.GetConversations()) == 0 && (attended || session.GetCursor() <= created && !setUp)
}

func (c Chat) resume(ctx context.Context, id string) (Reply, error) {
	if id != "" {
		return c.Return(ctx, Past{Session: &reinsv1.SessionSummary{Id: id}})
	}
	all, err := c.Pasts(ctx)
	if err != nil {
		return Reply{}, err
	}
	return c.Return(ctx, all[0])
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
		return turn, nil // The server judges an id.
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
