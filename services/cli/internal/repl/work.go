package repl

import (
	"context"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/goal"
)

// Work names what a result is wanted of: an input's turn, or a Goal. The zero Work
// is all that the session has to do.
type Work struct {
	InputID      string
	GoalRevision uint64
}

// Watch is the request that follows the work from a cursor to its result.
func (w Work) Watch(session string, cursor uint64) *reinsv1.WatchSessionRequest {
	return &reinsv1.WatchSessionRequest{
		SessionId: session, Cursor: cursor, InputId: w.InputID, GoalRevision: w.GoalRevision, UntilSettled: w == Work{},
	}
}

// Working reports whether a session runs a turn, or is between two rounds of a Goal.
func Working(session *reinsv1.Session) bool {
	status := session.GetSummary().GetStatus()
	return status == reinsv1.SessionStatus_SESSION_STATUS_RUNNING || status == reinsv1.SessionStatus_SESSION_STATUS_CONTINUING
}

// Queued lists the inputs that wait for turns of their own.
func Queued(session *reinsv1.Session) (all []Work) {
	for _, input := range session.GetQueue() {
		if !input.GetSteer() {
			all = append(all, Work{InputID: input.GetId()})
		}
	}
	return all
}

// goalStarted is the reply to a call that set or resumed a Goal.
func goalStarted(r interface{ GetSession() *reinsv1.Session }, err error) (Reply, error) {
	if err != nil {
		return Reply{}, err
	}
	return Reply{Work: &Work{GoalRevision: r.GetSession().GetGoal().GetRevision()}}, nil
}

// ResumeGoal arms the Goal again.
func (c Chat) ResumeGoal(ctx context.Context) (Reply, error) {
	return goalStarted(c.Client.Sessions.ResumeGoal(ctx, &reinsv1.ResumeGoalRequest{SessionId: c.Session}))
}

// turn returns the turn with an id, or with none the latest.
func (c Chat) turn(ctx context.Context, id string) (*reinsv1.Turn, error) {
	r, err := c.Client.Sessions.GetTurn(ctx, &reinsv1.GetTurnRequest{SessionId: c.Session, TurnId: id})
	return r.GetTurn(), err
}

// workOfAnswer is what an answer lets go on: the Goal that it held up, or else its turn.
func workOfAnswer(session *reinsv1.Session, round bool, inputID string) *Work {
	if g := session.GetGoal(); g != nil && (round || goal.Runnable(g)) {
		return &Work{GoalRevision: g.GetRevision()}
	}
	return &Work{InputID: inputID}
}
