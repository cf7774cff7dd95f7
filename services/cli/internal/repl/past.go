package repl

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

const (
	listedSessions = 500
	// openedSessions bounds those that are loaded, to tell their conversations apart.
	openedSessions = 50
	// resumedLabel is on the fork in which an earlier conversation goes on, and names that one's last turn.
	resumedLabel = "resumed-turn"
)

// Past is a conversation that a human can go back to.
type Past struct {
	Session  *reinsv1.SessionSummary
	Title    string
	ActiveAt *timestamppb.Timestamp
	// LastTurn is set if the session has since begun another conversation.
	LastTurn string
}

// Pasts lists the workspace's other conversations, the most recently active first. It fails if there is none.
func (c Chat) Pasts(ctx context.Context) (all []Past, _ error) {
	own, err := c.state(ctx)
	if err != nil {
		return nil, err
	}
	workspace := own.GetSummary().GetWorkspace()
	r, err := c.Client.Sessions.ListSessions(ctx, &reinsv1.ListSessionsRequest{Filter: &reinsv1.SessionFilter{Workspace: workspace}, PageSize: listedSessions})
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(pastsOf(own), func(past Past) bool { return past.LastTurn == "" })
	resumed, opened := map[string]bool{}, 0
	for _, summary := range r.GetSessions() {
		if resumed[summary.GetLabels()[resumedLabel]] = true; summary.GetId() == c.Session {
			continue
		}
		if opened < openedSessions && (summary.GetEarlierConversations() > 0 || seemsUnused(summary)) {
			opened++
			// One that cannot be read is listed as it seems, and resuming it says what is wrong.
			if session, err := (Chat{Client: c.Client, Session: summary.GetId()}).state(ctx); err == nil {
				all = append(all, pastsOf(session)...)
				continue
			}
		}
		all = append(all, Past{Session: summary, Title: summary.GetTitle(), ActiveAt: summary.GetSince()})
	}
	if all = slices.DeleteFunc(all, func(past Past) bool { return past.LastTurn != "" && resumed[past.LastTurn] }); len(all) == 0 {
		return nil, errNoneEarlier(workspace)
	}
	slices.SortStableFunc(all, func(a, b Past) int { return b.ActiveAt.AsTime().Compare(a.ActiveAt.AsTime()) })
	return all, nil
}

// pastsOf leaves out a conversation in which nothing has been asked.
func pastsOf(session *reinsv1.Session) (all []Past) {
	summary := session.GetSummary()
	current := Past{Session: summary, Title: summary.GetTitle(), ActiveAt: summary.GetSince()}
	used := summary.GetStatus() != reinsv1.SessionStatus_SESSION_STATUS_IDLE || session.GetGoal() != nil
	for _, conversation := range session.GetConversations() {
		if conversation.GetCurrent() {
			current.Title, used = conversation.GetTitle(), true
		} else {
			all = append(all, Past{summary, conversation.GetTitle(), conversation.GetActiveAt(), conversation.GetLastTurnId()})
		}
	}
	if used {
		all = append(all, current)
	}
	return all
}

// Return goes back to a conversation. One that its session has left goes on in a fork, so that the later ones stay as they are.
func (c Chat) Return(ctx context.Context, past Past) (Reply, error) {
	id := past.Session.GetId()
	if past.LastTurn == "" {
		session, err := Resume(ctx, c.Client, id)
		if err != nil {
			return Reply{}, err
		}
		return Reply{Text: c.Screen.Note("Resumed session " + id + "."), Switched: session}, nil
	}
	labels := map[string]string{}
	maps.Copy(labels, past.Session.GetLabels())
	labels[resumedLabel] = past.LastTurn
	forked, err := c.Client.Sessions.ForkSession(ctx, &reinsv1.ForkSessionRequest{SessionId: id, TurnId: past.LastTurn, Labels: labels})
	if err != nil {
		return Reply{}, err
	}
	id = forked.GetSession().GetId()
	named, err := c.Client.Sessions.UpdateSession(ctx, &reinsv1.UpdateSessionRequest{SessionId: id, Title: &past.Title})
	if err != nil {
		return Reply{}, err
	}
	return Reply{Text: c.Screen.Note("Resumed an earlier conversation, which goes on as session " + id + "."), Switched: named.GetSession()}, nil
}
