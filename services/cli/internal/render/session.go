package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/names"
)

// Session describes a session's state.
func (s Screen) Session(session *reinsv1.Session) string {
	summary, controls, settings := session.GetSummary(), session.GetControls(), session.GetSettings()
	gate := "open"
	if controls.GetPlanGateClosed() {
		gate = "closed"
	}
	var grants []string
	for _, grant := range session.GetHumanGrants() {
		grants = append(grants, Action(grant.GetAction()))
	}
	banned := controls.GetProhibitions()
	var rows [][]string
	for _, row := range [][2]string{
		{"Session", session.GetId()},
		{"Title", summary.GetTitle()},
		{"Created by", Creator(summary)},
		{"Forked from", session.GetParentSessionId()},
		{"Workspace", summary.GetWorkspace()},
		{"Labels", Labels(summary.GetLabels())},
		{"Status", Status(summary) + ", since " + Ago(summary.GetSince())},
		{"Last outcome", names.Of(summary.GetLastOutcome())},
		{"Mode", names.Of(controls.GetMode())},
		{"Permission", names.Of(controls.GetPermission())},
		{"Granted", strings.Join(grants, "; ")},
		{"Prohibited", strings.Join(slices.Concat(banned.GetCommands(), banned.GetPaths(), banned.GetHosts(), banned.GetTools()), "; ")},
		{"Posture", cmp.Or(controls.GetPosture(), "off")},
		{"Plan gate", gate},
		{"Backend", join(" ", settings.GetBackend(), settings.GetModel())},
		{"Persona", settings.GetPersona()},
		{"Used", Spend(session.GetUsage())},
	} {
		if row[1] != "" {
			rows = append(rows, []string{s.Paint(Dim, row[0]), OneLine(row[1])})
		}
	}
	for _, input := range session.GetQueue() {
		rows = append(rows, []string{s.Paint(Dim, "Queued"), s.clip(OneLine(input.GetText()))})
	}
	parts := []string{s.Table(rows)}
	if session.GetGoal() != nil {
		parts = append(parts, s.Goal(session.GetGoal()))
	}
	if len(session.GetLedger()) > 0 && session.GetPending().GetPlan() == nil {
		parts = append(parts, s.Paint(Bold, "Plan"), s.Steps(session.GetLedger()))
	}
	return Lines(append(parts, s.Interaction(session.GetPending()))...)
}

// Status says what a session is doing, and what it waits for.
func Status(summary *reinsv1.SessionSummary) string {
	if summary.GetStatus() == reinsv1.SessionStatus_SESSION_STATUS_WAITING {
		return fmt.Sprintf("waiting (%s)", OneLine(summary.GetWaitingFor()))
	}
	return names.Of(summary.GetStatus())
}

// Creator names who created a session, and says if it is private.
func Creator(summary *reinsv1.SessionSummary) string {
	if summary.GetPrivate() {
		return summary.GetCreatedBy() + " (private)"
	}
	return summary.GetCreatedBy()
}

// Labels writes labels as KEY=VALUE, in order.
func Labels(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, OneLine(key+"="+labels[key]))
	}
	return strings.Join(pairs, ",")
}

// Choices lists names with their descriptions, and marks the active one.
func (s Screen) Choices(choices []*reinsv1.Choice, active string) string {
	rows := make([][]string, len(choices))
	for i, choice := range choices {
		name := "  " + OneLine(choice.GetName())
		if choice.GetName() == active {
			name = s.Paint(Accent, "* "+OneLine(active))
		}
		rows[i] = []string{name, OneLine(choice.GetDescription())}
	}
	return s.Table(rows)
}

// Controls names a session's controls in a word or two each.
func Controls(c *reinsv1.Controls) []string {
	words := []string{names.Of(c.GetMode()), names.Of(c.GetPermission())}
	if c.GetPosture() != "" {
		words = append(words, "posture "+OneLine(c.GetPosture()))
	}
	if c.GetPlanGateClosed() {
		words = append(words, "Plan gate closed")
	}
	return words
}

// Findings is one section of a health report.
func (s Screen) Findings(title string, findings []*reinsv1.Finding) string {
	var rows [][]string
	for _, f := range findings {
		mark := s.Paint(Bad, "  ✗")
		if f.GetOk() {
			mark = s.Paint(Good, "  ✓")
		}
		rows = append(rows, []string{mark, OneLine(f.GetName()), OneLine(f.GetDetail())})
		if f.GetFix() != "" {
			rows = append(rows, []string{"", "", s.Paint(Warn, "Fix: ") + OneLine(f.GetFix())})
		}
	}
	return Lines(s.Paint(Bold, OneLine(title)), s.Table(rows))
}
