package state

import (
	"slices"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// Blank reports whether a reply has neither text nor calls. Providers refuse
// such a message, so it never joins the history.
func Blank(reply *reinsv1.Reply) bool {
	return len(reply.GetCalls()) == 0 && strings.TrimSpace(reply.GetText()) == ""
}

// Summary is the session as lists show it.
func (s State) Summary(id string) *reinsv1.SessionSummary {
	outcome := s.LastOutcome
	if s.Status == Waiting {
		outcome = s.outcome(nil, s.Conversation.OnGoal)
	}
	return &reinsv1.SessionSummary{
		Id:          id,
		Tenant:      s.Origin.GetTenant(),
		Workspace:   s.Origin.GetWorkspace(),
		Labels:      s.Origin.GetLabels(),
		Status:      s.Status,
		WaitingFor:  s.waitingFor(),
		Since:       s.Since,
		GoalPhase:   s.Goal().GetPhase(),
		GoalArmed:   s.Goal().GetArmed(),
		CreatedAt:   s.CreatedAt,
		LastOutcome: outcome,
		GoalReason:  s.Goal().GetReason(),
		Title:       s.Origin.GetTitle(),
		CreatedBy:   s.CreatedBy,
		CreatorId:   s.Origin.GetCreatorId(),
		Private:     s.Origin.GetPrivate(),

		EarlierConversations: uint32(len(s.EarlierConversations)),
	}
}

func (s State) waitingFor() string {
	switch pending := s.Pending(); {
	case pending.GetQuestion() != nil:
		return "question"
	case pending.GetPermission() != nil:
		return "permission"
	case pending.GetPlan() != nil:
		return "plan"
	case pending.GetClientTool() != nil:
		return "client_tool"
	case s.Status == Running:
		return "turn"
	case s.Status == Continuing:
		return "driver"
	default:
		return ""
	}
}

// View is the session as its clients see it. Later events do not change it.
func (s State) View(id string) *reinsv1.Session {
	return &reinsv1.Session{
		Id:              id,
		Summary:         s.Summary(id),
		Cursor:          s.Seq,
		Controls:        s.Controls(),
		Settings:        s.Settings,
		HumanGrants:     s.Live.HumanGrants,
		PlanPhase:       s.Live.PlanPhase,
		PickedStyle:     s.Conversation.PickedStyle,
		Ledger:          s.Conversation.Thread.Ledger,
		Goal:            s.Goal(),
		Pending:         s.Pending(),
		Queue:           slices.Clone(s.Queue),
		TurnId:          s.Turn.GetId(),
		Usage:           s.Usage,
		Caps:            s.Origin.GetCaps(),
		ParentSessionId: s.ParentSessionId,
		WorkspacePath:   s.Origin.GetWorkspacePath(),
		Conversations:   s.conversations(true),
	}
}
