package render

import (
	"fmt"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/names"
)

// Facts lists what the host saw. It says so when no check ran, because that is
// what a reader most needs beside a claim of success.
func (s Screen) Facts(f *reinsv1.Facts) string {
	var rows [][]string
	row := func(label, text string) { rows = append(rows, []string{"  " + s.Paint(Dim, label), text}) }
	for _, check := range f.GetChecks() {
		text := s.checkStatus(check) + "  " + OneLine(check.GetCommand())
		if check.GetByClient() {
			row("your check", text)
		} else {
			row("check", text)
		}
	}
	if len(f.GetChecks()) == 0 {
		row("checks", "none ran")
	}
	files := f.GetFilesChanged()
	for _, file := range s.fileRows(files, maxListedFiles) {
		row(file[0], file[1])
	}
	if len(files) == 0 && !f.GetFilesIncomplete() {
		row("files", "none changed")
	}
	if f.GetFilesIncomplete() {
		row("files", s.Paint(Warn, "others may have changed"))
	}
	for _, todo := range f.GetOpenTodos() {
		row("open todo", OneLine(todo.GetStep()))
	}
	if calls := CallCounts(f.GetCalls()); calls != "" {
		row("calls", calls)
	}
	return s.Hang("", Bold, "Facts seen by the host") + "\n" + s.Table(rows)
}

func (s Screen) checkStatus(c *reinsv1.Check) string {
	word := names.Of(c.GetStatus())
	switch c.GetStatus() {
	case reinsv1.CheckStatus_CHECK_STATUS_PASSED:
		return s.Paint(Good, word)
	case reinsv1.CheckStatus_CHECK_STATUS_FAILED:
		return s.Paint(Bad, word)
	case reinsv1.CheckStatus_CHECK_STATUS_STALE:
		return s.Paint(Warn, fmt.Sprintf("stale (was %s)", names.Of(c.GetLastStatus())))
	default:
		return s.Paint(Warn, word)
	}
}

// CallCounts says how the calls ended, or is empty if there were none.
func CallCounts(c *reinsv1.CallCounts) string {
	var parts []string
	add := func(n uint32, word string) {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, word))
		}
	}
	add(c.GetOk(), "ok")
	add(c.GetFailed(), "failed")
	add(c.GetDenied(), "denied")
	add(c.GetTimedOut(), "timed out")
	add(c.GetInterrupted(), "interrupted")
	add(c.GetUnknown(), "unknown")
	add(c.GetNotStarted(), "not started")
	return strings.Join(parts, ", ")
}

// Steps lists the plan ledger.
func (s Screen) Steps(steps []*reinsv1.PlanStep) string {
	lines := make([]string, len(steps))
	for i, step := range steps {
		mark, style := "[ ]", Plain
		switch step.GetStatus() {
		case reinsv1.StepStatus_STEP_STATUS_IN_PROGRESS:
			mark, style = "[>]", Accent
		case reinsv1.StepStatus_STEP_STATUS_COMPLETED:
			mark, style = "[x]", Dim
		}
		lines[i] = s.Hang(fmt.Sprintf("  %s %d. ", s.Paint(style, mark), i+1), style, OneLine(step.GetStep()))
	}
	return strings.Join(lines, "\n")
}

// Usage details what a session's model requests used.
func (s Screen) Usage(r *reinsv1.GetUsageResponse) string {
	u := r.GetUsage()
	cost := "unknown without prices in the backend's config"
	if u.GetCostMicros() > 0 || u.GetRequests() == 0 {
		cost = Cost(u.GetCostMicros())
	}
	return s.Table([][]string{
		{"Requests", fmt.Sprint(u.GetRequests())},
		{"Input", Count(u.GetInputTokens(), "token")},
		{"Cached", fmt.Sprintf("%s, a cache hit rate of %.0f%%", Count(u.GetCachedTokens(), "token"), 100*r.GetCacheHitRate())},
		{"Output", Count(u.GetOutputTokens(), "token")},
		{"Cost", cost},
		{"Context", fmt.Sprintf("%d of %d tokens", r.GetContextTokens(), r.GetContextWindow())},
	})
}

// Explanation gives policy's answer, and each layer's part in it.
func (s Screen) Explanation(e *reinsv1.Explanation) string {
	v := e.GetVerdict()
	var head string
	switch v.GetDecision() {
	case reinsv1.Decision_DECISION_ALLOW:
		head = s.Paint(Good, "Allowed.")
	case reinsv1.Decision_DECISION_ASK:
		head = s.Paint(Warn, "A human would be asked.")
	default:
		head = s.Paint(Bad, "Denied") + " by " + names.Of(v.GetLayer()) + "."
	}
	var rows [][]string
	for _, layer := range e.GetLayers() {
		says := s.Paint(Bad, "denies")
		if layer.GetAllows() {
			says = s.Paint(Good, "allows")
		}
		rows = append(rows, []string{"  " + names.Of(layer.GetLayer()), says, OneLine(layer.GetDetail())})
	}
	return Lines(s.wrap(join(" ", head, Clean(v.GetReason()), Clean(v.GetWayOut()))), s.Table(rows))
}
