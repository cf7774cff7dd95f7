package state

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/goal"
)

// These keep the facts well within one message. The oldest check gives way.
const (
	maxFiles     = 1000
	maxPathBytes = 1000
	maxChecks    = 100
)

const (
	created  = reinsv1.ChangeKind_CHANGE_KIND_CREATED
	modified = reinsv1.ChangeKind_CHANGE_KIND_MODIFIED
	deleted  = reinsv1.ChangeKind_CHANGE_KIND_DELETED
	stale    = reinsv1.CheckStatus_CHECK_STATUS_STALE
)

// Facts puts a tally beside the conversation's checks and open todos.
func (s State) Facts(tally *internalv1.Tally) *reinsv1.Facts {
	facts := &reinsv1.Facts{
		Checks:          slices.Clone(s.Conversation.Checks),
		FilesIncomplete: tally.GetFilesIncomplete(),
		Calls:           proto.CloneOf(tally.GetCalls()),
	}
	for _, path := range slices.Sorted(maps.Keys(tally.GetFiles())) {
		facts.FilesChanged = append(facts.FilesChanged, &reinsv1.FileChange{Path: path, Kind: tally.Files[path]})
	}
	for _, step := range s.Conversation.Thread.Ledger {
		if step.Status != reinsv1.StepStatus_STEP_STATUS_COMPLETED {
			facts.OpenTodos = append(facts.OpenTodos, step)
		}
	}
	return facts
}

// NeedsSurvey reports whether a look at the workspace could change the facts.
func (s State) NeedsSurvey() bool {
	return s.Turn.GetUnsurveyed() || s.RunningJobs > 0 ||
		slices.ContainsFunc(s.Conversation.Checks, func(c *reinsv1.Check) bool { return c.Status != stale })
}

// Informs reports whether a survey says anything that the state does not.
func (s State) Informs(survey *reinsv1.WorkspaceSurveyed) bool {
	return len(survey.Changes) > 0 || survey.Incomplete || survey.RunningJobs != s.RunningJobs ||
		slices.ContainsFunc(s.Conversation.Checks, func(c *reinsv1.Check) bool { return outdated(c, survey.Fingerprint) })
}

func (s State) survey(survey *reinsv1.WorkspaceSurveyed) {
	s.RunningJobs = survey.RunningJobs
	s.staleChecks(survey.Fingerprint)
	for _, tally := range s.tallies() {
		addChanges(tally, survey.Changes)
		tally.FilesIncomplete = tally.FilesIncomplete || survey.Incomplete
	}
	// A call that is still running may write after this survey.
	if s.Turn != nil && (!s.Frame().CallStarted || s.Turn.Pending != nil) {
		s.Turn.Unsurveyed = false
	}
}

func (s State) record(result *reinsv1.ToolResult) {
	for _, tally := range s.tallies() {
		count(tally, result.Status)
		addChanges(tally, result.EarlierChanges)
		addChanges(tally, result.Changes)
	}
	s.Turn.Unsurveyed = s.Turn.Unsurveyed || result.MayHaveWritten
	if len(result.Changes) > 0 {
		s.staleChecks(0)
	}
	c := s.Conversation
	for _, check := range result.Checks {
		s.staleChecks(check.Fingerprint)
		c.Checks = slices.DeleteFunc(c.Checks, func(old *reinsv1.Check) bool { return supersedes(check, old) })
		c.Checks = append(c.Checks[max(len(c.Checks)+1-maxChecks, 0):], check)
	}
}

// supersedes also lets a run replace a stale failure of the form "A or B".
func supersedes(check, old *reinsv1.Check) bool {
	return old.Command == check.Command || old.Status == stale && slices.Contains(strings.Split(old.Command, " or "), check.Command)
}

// tallies returns every span of work that is open.
func (s State) tallies() []*internalv1.Tally {
	tallies := append(make([]*internalv1.Tally, 0, 4), s.Conversation.Tally)
	if s.Turn.GetOnGoal() || goal.Open(s.Goal()) {
		tallies = append(tallies, s.Conversation.GoalTally)
	}
	for _, frame := range s.Turn.GetFrames() {
		tallies = append(tallies, frame.Tally)
	}
	return tallies
}

// outdated treats the fingerprint 0, an unknown workspace, as different from all.
func outdated(check *reinsv1.Check, fingerprint uint64) bool {
	return check.Status != stale && (fingerprint == 0 || check.Fingerprint != fingerprint)
}

func (s State) staleChecks(fingerprint uint64) {
	for i, check := range s.Conversation.Checks {
		if outdated(check, fingerprint) {
			next := proto.CloneOf(check)
			next.Status, next.LastStatus = stale, check.Status
			s.Conversation.Checks[i] = next
		}
	}
}

// addChanges keeps each file's net change over the tally's span.
func addChanges(tally *internalv1.Tally, changes []*reinsv1.FileChange) {
	for _, change := range changes {
		earlier, known := tally.Files[change.Path]
		switch {
		case !known && len(tally.Files) >= maxFiles, len(change.Path) > maxPathBytes:
			tally.FilesIncomplete = true
		case !known:
			put(&tally.Files, change.Path, change.Kind)
		case earlier == created && change.Kind == deleted:
			delete(tally.Files, change.Path)
		case earlier == created:
		case change.Kind == deleted:
			tally.Files[change.Path] = deleted
		case earlier == modified && change.Kind == created:
			// A command created it, which is learnt after a file tool's edit of it.
			tally.Files[change.Path] = created
		default:
			tally.Files[change.Path] = modified
		}
	}
}

func count(tally *internalv1.Tally, status reinsv1.CallStatus) {
	if tally.Calls == nil {
		tally.Calls = &reinsv1.CallCounts{}
	}
	switch calls := tally.Calls; status {
	case reinsv1.CallStatus_CALL_STATUS_OK:
		calls.Ok++
	case reinsv1.CallStatus_CALL_STATUS_FAILED:
		calls.Failed++
	case reinsv1.CallStatus_CALL_STATUS_DENIED:
		calls.Denied++
	case reinsv1.CallStatus_CALL_STATUS_TIMED_OUT:
		calls.TimedOut++
	case reinsv1.CallStatus_CALL_STATUS_INTERRUPTED:
		calls.Interrupted++
	case reinsv1.CallStatus_CALL_STATUS_NOT_STARTED:
		calls.NotStarted++
	default:
		calls.Unknown++
	}
}
