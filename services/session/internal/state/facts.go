package state

import (
	"cmp"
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
	facts := &reinsv1.Facts{Checks: slices.Clone(s.Conversation.Checks), Calls: proto.CloneOf(tally.GetCalls())}
	listFiles(facts, tally)
	for _, step := range s.Conversation.Thread.Ledger {
		if step.Status != reinsv1.StepStatus_STEP_STATUS_COMPLETED {
			facts.OpenTodos = append(facts.OpenTodos, step)
		}
	}
	return facts
}

func listFiles(facts *reinsv1.Facts, tally *internalv1.Tally) {
	facts.FilesChanged, facts.FilesIncomplete = nil, tally.GetFilesIncomplete()
	for _, path := range slices.Sorted(maps.Keys(tally.GetFiles())) {
		facts.FilesChanged = append(facts.FilesChanged, &reinsv1.FileChange{Path: path, Kind: tally.Files[path]})
	}
}

// Refresh brings facts up to date with a survey that is not stored.
func Refresh(facts *reinsv1.Facts, survey *reinsv1.WorkspaceSurveyed) {
	facts.Checks = addChecks(facts.Checks, survey.Checks...)
	staleChecks(facts.Checks, survey.Fingerprint)
	tally := &internalv1.Tally{FilesIncomplete: facts.FilesIncomplete || survey.Incomplete}
	addChanges(tally, facts.FilesChanged)
	addChanges(tally, survey.Changes)
	listFiles(facts, tally)
}

// MayHaveWritten reports whether a process may have changed the workspace since the last survey.
func (s State) MayHaveWritten() bool { return s.Turn.GetUnsurveyedAt() > 0 || s.RunningJobs > 0 }

// NeedsSurvey reports whether a look at the workspace could change the facts.
func (s State) NeedsSurvey() bool {
	return s.MayHaveWritten() || slices.ContainsFunc(s.Conversation.Checks, func(c *reinsv1.Check) bool { return c.Status != stale })
}

// Informs reports whether a survey says anything that the state does not.
func (s State) Informs(survey *reinsv1.WorkspaceSurveyed) bool {
	return len(survey.Changes) > 0 || len(survey.Checks) > 0 || survey.Incomplete || survey.RunningJobs != s.RunningJobs ||
		slices.ContainsFunc(s.Conversation.Checks, func(c *reinsv1.Check) bool { return outdated(c, survey.Fingerprint) })
}

func (s State) survey(e Entry, survey *reinsv1.WorkspaceSurveyed) {
	s.noteJobs(survey.RunningJobs, e.Host.GetJobs())
	s.Conversation.Checks = addChecks(s.Conversation.Checks, survey.Checks...)
	staleChecks(s.Conversation.Checks, survey.Fingerprint)
	asOf := cmp.Or(e.Host.GetAsOf(), e.Seq)
	for _, tally := range s.tallies() {
		// An answer that came too late for its own turn says nothing of the next.
		if tally == s.Turn.GetTally() && asOf < s.Turn.FirstSeq {
			continue
		}
		addChanges(tally, survey.Changes)
		tally.FilesIncomplete = tally.FilesIncomplete || survey.Incomplete
	}
	if s.Turn != nil && s.Turn.UnsurveyedAt <= asOf {
		s.Turn.UnsurveyedAt = 0
	}
}

// noteJobs takes in what dispatch reported. jobs is nil if their list is unchanged.
func (s State) noteJobs(count uint32, jobs *internalv1.Jobs) {
	// A dispatch that has restarted has neither the old jobs, nor what they and
	// other commands wrote since the last survey.
	if jobs != nil && s.Jobs != nil && jobs.Instance != s.Jobs.Instance {
		s.LostJobs = slices.Concat(s.LostJobs, s.Jobs.Running)
		for _, tally := range s.tallies() {
			tally.FilesIncomplete = tally.FilesIncomplete || s.MayHaveWritten()
		}
	}
	s.RunningJobs, s.Jobs = count, cmp.Or(jobs, s.Jobs)
}

func (s State) record(result *reinsv1.ToolResult) {
	for _, tally := range s.tallies() {
		count(tally, result.Status)
		addChanges(tally, result.EarlierChanges)
		addChanges(tally, result.Changes)
	}
	if result.MayHaveWritten {
		s.Turn.UnsurveyedAt = s.Seq
	}
	c := s.Conversation
	// These began on an older workspace, so their fingerprints say nothing of the other checks.
	c.Checks = addChecks(c.Checks, result.EarlierChecks...)
	if len(result.Changes) > 0 {
		staleChecks(c.Checks, 0)
	}
	for _, check := range result.Checks {
		staleChecks(c.Checks, check.Fingerprint)
		c.Checks = addChecks(c.Checks, check)
	}
}

// addChecks puts each run in the place of the one before it.
func addChecks(checks []*reinsv1.Check, runs ...*reinsv1.Check) []*reinsv1.Check {
	for _, run := range runs {
		checks = slices.DeleteFunc(checks, func(old *reinsv1.Check) bool { return supersedes(run, old) })
		checks = append(checks[max(len(checks)+1-maxChecks, 0):], run)
	}
	return checks
}

// supersedes also lets a run replace a stale failure of the form "A or B", which
// the logs of the first version hold.
func supersedes(check, old *reinsv1.Check) bool {
	return old.Command == check.Command || old.Status == stale && slices.Contains(strings.Split(old.Command, " or "), check.Command)
}

// tallies returns every span of work that is open.
func (s State) tallies() []*internalv1.Tally {
	tallies := append(make([]*internalv1.Tally, 0, 3), s.Conversation.Tally)
	if s.Turn.GetOnGoal() || goal.Open(s.Goal()) {
		tallies = append(tallies, s.Conversation.GoalTally)
	}
	if s.Turn != nil {
		tallies = append(tallies, s.Turn.Tally)
	}
	return tallies
}

// outdated treats the fingerprint 0, an unknown workspace, as different from all.
func outdated(check *reinsv1.Check, fingerprint uint64) bool {
	return check.Status != stale && (fingerprint == 0 || check.Fingerprint != fingerprint)
}

func staleChecks(checks []*reinsv1.Check, fingerprint uint64) {
	for i, check := range checks {
		if outdated(check, fingerprint) {
			next := proto.CloneOf(check)
			next.Status, next.LastStatus = stale, check.Status
			checks[i] = next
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
