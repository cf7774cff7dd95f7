// Package webhook tells a tenant's receivers that work has ended or needs a human.
//
// The commit that records such a thing also puts a notice in the tenant's feed. For each
// webhook one replica follows that feed from a stored cursor, and posts what it finds.
package webhook

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/internal/names"
	"github.com/reins/reins/services/session/internal/state"
	"github.com/reins/reins/services/session/internal/store"
)

// eventsLost goes to every webhook that may have missed something, whatever it asks for.
const eventsLost = "events.lost"

// payload is the body of a delivery. It has ids, numbers and words of the
// contracts, and no field for anything that a human or a model wrote.
type payload struct {
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      data      `json:"data"`
}

type data struct {
	Tenant        string   `json:"tenant"`
	SessionID     string   `json:"session_id,omitempty"`
	Seq           uint64   `json:"seq,omitempty"`
	TurnID        string   `json:"turn_id,omitempty"`
	InputIDs      []string `json:"input_ids,omitempty"`
	Origin        string   `json:"origin,omitempty"`
	Outcome       string   `json:"outcome,omitempty"`
	StopReason    string   `json:"stop_reason,omitempty"`
	GoalRevision  uint64   `json:"goal_revision,omitempty"`
	GoalPhase     string   `json:"goal_phase,omitempty"`
	GoalReason    string   `json:"goal_reason,omitempty"`
	InteractionID string   `json:"interaction_id,omitempty"`
	WaitingFor    string   `json:"waiting_for,omitempty"`
}

// GoalAtWork returns the revision at which the Goal was set, or 0 if none is at work. Its
// work ends with its last turn, and not before, so that the files and the facts are final.
func GoalAtWork(st state.State) uint64 {
	if goal.Runnable(st.Goal()) || st.Turn.GetOnGoal() {
		return st.Conversation.GoalFirstRevision
	}
	return 0
}

// A list gathers the notices of one moment of a session.
type list struct {
	tenant  *config.Tenant
	session string
	st      state.State
	seq     uint64
	at      time.Time
	notices []store.Notice
}

func (l *list) add(kind string, d data) {
	if to := l.tenant.WebhooksFor(kind, l.st.Origin.GetPrivate()); len(to) > 0 {
		d.Tenant, d.SessionID, d.Seq = l.tenant.Name, l.session, l.seq
		l.notices = append(l.notices, newNotice(payload{kind, l.at, d}, fmt.Sprint(l.session, l.seq, l.at.UnixNano()), to))
	}
}

// Notices returns what an event, which st has just taken in, means to the tenant's
// webhooks. goalBefore is what GoalAtWork returned before that event.
func Notices(tenant *config.Tenant, session string, e *reinsv1.Event, st state.State, goalBefore uint64) []store.Notice {
	if len(tenant.Webhooks) == 0 {
		return nil
	}
	l := list{tenant: tenant, session: session, st: st, seq: e.Seq, at: e.Time.AsTime()}
	if e.GetTurnEnded() != nil {
		l.add(config.TurnEnded, ofTurn(st.Conversation.LastTurn))
	} else if returned := e.GetInputReturned(); returned != nil {
		l.add(config.InputReturned, data{InputIDs: inputIDs(returned.Inputs...), Outcome: names.Of(st.Returned.Outcome), StopReason: names.Of(returned.Reason)})
	}
	goalNow := GoalAtWork(st)
	switch change := e.GetGoalChanged().GetChange(); {
	case st.Status == reinsv1.SessionStatus_SESSION_STATUS_UNSPECIFIED:
		// A fork is being made, with its parent's Goal, which never ran in it.
	case goalBefore != 0 && goalBefore != goalNow:
		l.add(config.GoalEnded, ofGoal(st, goalBefore))
	// The model can also end a Goal that is not armed, in a human's turn.
	case goalBefore == 0 && change == state.GoalCompleted:
		l.add(config.GoalEnded, goalData(st, e.TurnId, reinsv1.Outcome_OUTCOME_COMPLETED))
	case goalBefore == 0 && change == state.GoalBlocked:
		l.add(config.GoalEnded, goalData(st, e.TurnId, reinsv1.Outcome_OUTCOME_GOAL_STOPPED))
	}
	if st.Pending() != nil && beginsWait(e, st) {
		l.add(config.HumanNeeded, data{TurnID: e.TurnId, InteractionID: st.Pending().Id, WaitingFor: st.Summary(session).WaitingFor, GoalRevision: goalNow})
	}
	return l.notices
}

// Deleted returns the notices of the work that ends with a session, and leaves no event.
func Deleted(tenant *config.Tenant, session string, st state.State) []store.Notice {
	l := list{tenant: tenant, session: session, st: st, seq: st.Seq + 1, at: time.Now().UTC()}
	const cancelled, stopped = reinsv1.Outcome_OUTCOME_CANCELLED, reinsv1.StopReason_STOP_REASON_CANCELLED
	if len(st.Queue) > 0 {
		l.add(config.InputReturned, data{InputIDs: inputIDs(st.Queue...), Outcome: names.Of(cancelled), StopReason: names.Of(stopped)})
	}
	if turn := st.RunningTurn(); turn != nil {
		turn.Outcome, turn.StopReason = cancelled, stopped
		l.add(config.TurnEnded, ofTurn(turn))
	}
	if revision := GoalAtWork(st); revision != 0 {
		l.add(config.GoalEnded, data{GoalRevision: revision, Outcome: names.Of(cancelled), GoalReason: "deleted"})
	}
	return l.notices
}

// beginsWait tells a new wait from a plan that still waits after a client's command. A plan
// is raised within its turn, and can be answered once that has ended.
func beginsWait(e *reinsv1.Event, st state.State) bool {
	if e.GetTurnEnded() != nil {
		outcome := st.Conversation.LastTurn.Outcome
		return outcome == reinsv1.Outcome_OUTCOME_PLAN_READY || outcome == reinsv1.Outcome_OUTCOME_NEEDS_HUMAN
	}
	return e.GetInteractionRaised() != nil || e.GetSessionForked() != nil
}

func ofTurn(turn *reinsv1.Turn) data {
	return data{
		TurnID: turn.Id, InputIDs: append(inputIDs(turn.Input), turn.SteeringInputIds...),
		Origin: names.Of(turn.Origin), Outcome: names.Of(turn.Outcome), StopReason: names.Of(turn.StopReason),
	}
}

// ofGoal gives the outcome that a client which follows the Goal gets.
func ofGoal(st state.State, revision uint64) data {
	if st.Goal() == nil || st.Conversation.GoalFirstRevision != revision {
		return data{GoalRevision: revision, Outcome: names.Of(reinsv1.Outcome_OUTCOME_CANCELLED), GoalReason: "cleared"}
	}
	result := (&state.Follower{GoalRevision: revision}).Result(st)
	return goalData(st, result.GetTurnId(), result.GetOutcome())
}

func goalData(st state.State, turn string, outcome reinsv1.Outcome) data {
	return data{
		GoalRevision: st.Conversation.GoalFirstRevision, TurnID: turn, Outcome: names.Of(outcome),
		GoalPhase: names.Of(st.Goal().Phase), GoalReason: st.Goal().Reason,
	}
}

func inputIDs(inputs ...*reinsv1.Input) (ids []string) {
	for _, input := range inputs {
		if input.GetId() != "" {
			ids = append(ids, input.Id)
		}
	}
	return ids
}

// lossNotice says that the changes in a stretch of the feed could not all be read.
func lossNotice(id store.WebhookID, after, through int64, now time.Time) store.Notice {
	notice := newNotice(payload{eventsLost, now.UTC(), data{Tenant: id.Tenant}}, fmt.Sprint(id, after, through), nil)
	notice.Position = after + 1
	return notice
}

// refusalNotice names an event that was given up. It returns false for one that only told of another loss.
func refusalNotice(refused store.Notice, now time.Time) (store.Notice, bool) {
	var lost payload
	if json.Unmarshal(refused.Body, &lost) != nil || lost.Type == eventsLost {
		return store.Notice{}, false
	}
	notice := newNotice(payload{eventsLost, now.UTC(), data{Tenant: lost.Data.Tenant, SessionID: lost.Data.SessionID, Seq: lost.Data.Seq}}, refused.ID, nil)
	notice.Position = refused.Position
	return notice, true
}

// newNotice makes the id from the type and from what tells this event from others of that type.
func newNotice(p payload, identity string, to []string) store.Notice {
	body, _ := json.Marshal(p) // plain data, which cannot fail
	sum := sha256.Sum256([]byte(p.Type + " " + identity))
	return store.Notice{ID: fmt.Sprintf("msg_%x", sum[:16]), Session: p.Data.SessionID, At: p.Timestamp.UnixMicro(), To: to, Body: body}
}
