package state

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/changelist"
	"github.com/reins/reins/services/internal/goal"
)

// These keep the facts well within one message.
const (
	maxPathBytes = 1000
	maxChecks    = 100
)

const stale = reinsv1.CheckStatus_CHECK_STATUS_STALE

// Facts puts a tally beside the conversation's checks and open todos.
func (s State) Facts(tally *internalv1.Tally) *reinsv1.Facts {
	facts := &reinsv1.Facts{
		Checks: slices.Clone(s.Conversation.Checks), Calls: proto.CloneOf(tally.GetCalls()), Tree: s.Files.GetTree(),
		FilesChanged: changelist.Net(tally.GetChanges()).List(), FilesIncomplete: tally.GetFilesIncomplete() || s.Files.GetBehind(),
	}
	for _, step := range s.Conversation.Thread.Ledger {
		if step.Status != reinsv1.StepStatus_STEP_STATUS_COMPLETED {
			facts.OpenTodos = append(facts.OpenTodos, step)
		}
	}
	return facts
}

// FactsAfter returns a function that gives the conversation's facts as a survey which is
// not stored would leave them. It needs no lock.
func (s State) FactsAfter() func(*reinsv1.WorkspaceSurveyed) *reinsv1.Facts {
	facts, tally := s.Facts(s.Conversation.Tally), proto.CloneOf(s.Conversation.Tally)
	return func(survey *reinsv1.WorkspaceSurveyed) *reinsv1.Facts {
		facts.Checks = addChecks(facts.Checks, survey.Checks...)
		Refresh(facts, survey)
		addChanges(tally, survey.Changes)
		facts.FilesChanged, facts.FilesIncomplete = changelist.Net(tally.Changes).List(), tally.FilesIncomplete || survey.Incomplete
		return facts
	}
}

// Refresh compares the checks of facts with a survey that is not stored.
func Refresh(facts *reinsv1.Facts, survey *reinsv1.WorkspaceSurveyed) {
	compareChecks(facts.Checks, survey.Fingerprint)
	facts.Tree = survey.Tree
}

// Place tells dispatch how much of the session's journal the log has, and how long the log is.
func (s State) Place() *internalv1.Place {
	return &internalv1.Place{Cursor: s.Files.GetCursor(), CursorSeq: s.Files.GetCursorSeq(), Seq: s.Seq}
}

// NeedsSurvey reports whether a look at the workspace could change the facts.
func (s State) NeedsSurvey() bool {
	return s.Turn.GetUnsurveyedAt() > 0 || s.RunningJobs > 0 || s.Files.GetBehind() ||
		slices.ContainsFunc(s.Conversation.Checks, func(c *reinsv1.Check) bool { return c.Status != stale })
}

// PassedOn returns the fingerprints of the files on which a check has passed, stale or not.
func (s State) PassedOn() (fingerprints []uint64) {
	for _, c := range s.Conversation.Checks {
		if cmp.Or(c.LastStatus, c.Status) == reinsv1.CheckStatus_CHECK_STATUS_PASSED {
			fingerprints = append(fingerprints, c.Fingerprint)
		}
	}
	return fingerprints
}

// Informs reports whether a survey says anything that the state does not.
func (s State) Informs(survey *reinsv1.WorkspaceSurveyed, changed *internalv1.Changed) bool {
	return changed.Through != changed.After || len(survey.Checks) > 0 || survey.Incomplete || survey.RunningJobs != s.RunningJobs ||
		s.Files.GetBehind() || survey.Tree != s.Files.GetTree() || survey.Checkpoint != "" && survey.Checkpoint != s.Files.GetCheckpoint() ||
		slices.ContainsFunc(s.Conversation.Checks, func(c *reinsv1.Check) bool { return compared(c, survey.Fingerprint) != c })
}

func (s State) survey(e Entry, survey *reinsv1.WorkspaceSurveyed) {
	s.noteJobs(e, survey.RunningJobs)
	s.Conversation.Checks = addChecks(s.Conversation.Checks, survey.Checks...)
	asOf := cmp.Or(e.Host.GetAsOf(), e.Seq)
	// An answer that came too late for its own turn says nothing of the next.
	tallies := slices.DeleteFunc(s.tallies(), func(tally *internalv1.Tally) bool { return tally == s.Turn.GetTally() && asOf < s.Turn.FirstSeq })
	if !s.takeChanges(e, tallies, survey.Changes, survey.Incomplete) {
		return
	}
	compareChecks(s.Conversation.Checks, survey.Fingerprint)
	s.Files.Tree, s.Files.Checkpoint = survey.Tree, cmp.Or(survey.Checkpoint, s.Files.Checkpoint)
	if s.Turn != nil && s.Turn.UnsurveyedAt <= asOf {
		s.Turn.UnsurveyedAt = 0
	}
}

// takeChanges adds changes to tallies, and moves the cursor into dispatch's journal past them. Answers can
// arrive out of order, so it refuses a list that does not start at the cursor. Nothing is lost
// by that, since dispatch's next answer lists all that follows the cursor.
func (s State) takeChanges(e Entry, tallies []*internalv1.Tally, changes []*reinsv1.FileChange, incomplete bool) bool {
	files, changed := s.Files, e.Host.GetChanged()
	switch {
	case changed == nil:
		// Changes with no place in the journal, as in the first version's events, cannot be undone.
		if incomplete || len(changes) > 0 {
			files.UnrecordedAt = e.Seq
		}
	case changed.After != files.Cursor:
		return false
	case changed.Through > files.Cursor:
		files.Cursor, files.CursorSeq = changed.Through, e.Seq
		fallthrough
	default:
		files.Behind, incomplete = changed.Unanswered, changed.Incomplete
	}
	for _, tally := range tallies {
		addChanges(tally, changes)
		tally.FilesIncomplete = tally.FilesIncomplete || incomplete
	}
	return true
}

// addToFacts counts a call's result, and takes in its changes and checks.
func (s State) addToFacts(e Entry, result *reinsv1.ToolResult) {
	c, tallies, changed := s.Conversation, s.tallies(), e.Host.GetChanged()
	for _, tally := range tallies {
		count(tally, result.Status)
	}
	s.takeChanges(e, tallies, slices.Concat(result.EarlierChanges, result.Changes), false)
	if result.MayHaveWritten || changed != nil {
		s.Turn.UnsurveyedAt = s.Seq
	}
	// These began on an older workspace, so their fingerprints say nothing of the other checks.
	c.Checks = addChecks(c.Checks, result.EarlierChecks...)
	if changed != nil {
		c.Checks = addChecks(c.Checks, result.Checks...)
		compareChecks(c.Checks, changed.Fingerprint)
		return
	}
	if len(result.Changes) > 0 {
		compareChecks(c.Checks, 0)
	}
	for _, check := range result.Checks {
		compareChecks(c.Checks, check.Fingerprint)
		c.Checks = addChecks(c.Checks, check)
	}
}

// addChecks puts each run in the place of the one before it. In a full list the oldest check gives way, and a failure last.
func addChecks(checks []*reinsv1.Check, runs ...*reinsv1.Check) []*reinsv1.Check {
	for _, run := range runs {
		// Results are folded in the order of their calls, which is not that in which dispatch gave them.
		if slices.ContainsFunc(checks, func(known *reinsv1.Check) bool {
			return known.Command == run.Command && known.Series == run.Series && known.Serial > run.Serial
		}) {
			continue
		}
		checks = slices.DeleteFunc(checks, func(old *reinsv1.Check) bool { return supersedes(run, old) })
		if len(checks) >= maxChecks {
			i := max(0, slices.IndexFunc(checks, func(c *reinsv1.Check) bool { return c.Status != reinsv1.CheckStatus_CHECK_STATUS_FAILED }))
			checks = slices.Delete(checks, i, i+1)
		}
		checks = append(checks, run)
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

// compared returns a check as it stands on the files with a fingerprint, and the check itself
// if that is no news. The fingerprint 0, of unknown files, is different from all.
func compared(check *reinsv1.Check, fingerprint uint64) *reinsv1.Check {
	holds := fingerprint != 0 && check.Fingerprint == fingerprint
	if holds == (check.Status != stale) {
		return check
	}
	next := proto.CloneOf(check)
	if next.Status, next.LastStatus = stale, check.Status; holds {
		next.Status, next.LastStatus = check.LastStatus, reinsv1.CheckStatus_CHECK_STATUS_UNSPECIFIED
	}
	return next
}

// AsRecorded returns a result's checks as they stand on the files that its call left. changed is nil if it could not write.
func AsRecorded(checks []*reinsv1.Check, changed *internalv1.Changed) []*reinsv1.Check {
	checks = slices.Clone(checks)
	for i, check := range checks {
		if checks[i] = compared(check, check.Fingerprint); changed != nil {
			checks[i] = compared(check, changed.Fingerprint)
		}
	}
	return checks
}

func compareChecks(checks []*reinsv1.Check, fingerprint uint64) {
	for i, check := range checks {
		checks[i] = compared(check, fingerprint)
	}
}

// addChanges keeps each file's net change over the tally's span.
func addChanges(tally *internalv1.Tally, changes []*reinsv1.FileChange) {
	for _, change := range changes {
		if tally.Changes == nil {
			tally.Changes = changelist.Net{}
		}
		if tally.Changes[change.Path] == nil && len(tally.Changes) >= changelist.Most || len(change.Path) > maxPathBytes {
			tally.FilesIncomplete = true
		} else {
			changelist.Net(tally.Changes).Add(change)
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
