package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// surveyRequest returns nil if a look at the workspace could change no fact.
func (s *session) surveyRequest() *internalv1.SurveyRequest {
	if !s.st.NeedsSurvey() && !s.jobsInDoubt {
		return nil
	}
	return &internalv1.SurveyRequest{Scope: s.scope(), Place: s.st.Place(), PassedOn: s.st.PassedOn()}
}

// survey brings the facts up to date with the workspace. lastOfTurn says that the
// turn ends next. If ctx ends with a stop that cannot wait, the facts say that they
// are incomplete, and what dispatch saw is recorded when it comes.
func (s *session) survey(ctx context.Context, lastOfTurn bool) {
	request, asOf := s.surveyRequest(), s.st.Seq
	if request == nil || s.gone != nil {
		return
	}
	answer, left := make(chan *internalv1.SurveyResponse), make(chan struct{})
	defer close(left)
	s.e.spawn(func(untilClose context.Context) {
		// Dispatch tells of each check once, so no cancel may cut off its answer.
		attempt, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		defer context.AfterFunc(untilClose, cancel)()
		seen, _ := askDispatch(ctx, s.e, func(_ context.Context, req *internalv1.SurveyRequest, _ ...grpc.CallOption) (*internalv1.SurveyResponse, error) {
			return askOnce(attempt, s.e.Dispatch.Survey, req)
		}, request)
		s.e.auditSecretUses(attempt, request.Scope, seen.GetSecretUses())
		select {
		case answer <- seen:
		case <-left:
			if seen != nil {
				s.locked(func() { s.recordSurvey(seen, asOf, false) })
			}
		}
	})
	var seen *internalv1.SurveyResponse
	if s.outside(func() { seen = awaitSurvey(ctx, answer) }) == nil {
		s.recordSurvey(seen, asOf, lastOfTurn)
	}
}

// awaitSurvey returns nil if there is no answer in time.
func awaitSurvey(ctx context.Context, answer <-chan *internalv1.SurveyResponse) *internalv1.SurveyResponse {
	select {
	case seen := <-answer:
		return seen
	case <-ctx.Done():
	}
	told, ok := errors.AsType[*stop](context.Cause(ctx))
	if !ok {
		return nil
	}
	// Once the stop's time has passed anyway, haste would only cost the facts.
	wait := time.Until(told.by)
	if wait <= 0 {
		wait = interruptGrace
	}
	select {
	case seen := <-answer:
		return seen
	case <-time.After(wait):
		return nil
	}
}

func (s *session) recordSurvey(seen *internalv1.SurveyResponse, asOf uint64, lastOfTurn bool) {
	survey, host := surveyed(seen, s.st.RunningJobs), &internalv1.HostData{Jobs: s.changedJobs(seen.GetJobs())}
	s.jobsInDoubt = s.jobsInDoubt && seen == nil
	cursor := s.st.Files.Cursor
	host.Changed = cmp.Or(seen.GetChanged(), &internalv1.Changed{After: cursor, Through: cursor, Unanswered: true})
	// A turn that goes on must also remember that its commands have been accounted for.
	if s.st.Informs(survey, host.Changed) || host.Jobs != nil || !lastOfTurn && s.st.Turn.GetUnsurveyedAt() > 0 {
		host.AsOf = asOf
		s.emitWith(&reinsv1.Event{Kind: &reinsv1.Event_WorkspaceSurveyed{WorkspaceSurveyed: survey}}, host)
	}
	s.noteRevoked(seen.GetRevoked())
}

// surveyed turns dispatch's answer into an event. With no answer, nothing can be
// said to be unchanged.
func surveyed(seen *internalv1.SurveyResponse, knownJobs uint32) *reinsv1.WorkspaceSurveyed {
	if seen == nil {
		return &reinsv1.WorkspaceSurveyed{Incomplete: true, RunningJobs: knownJobs}
	}
	return &reinsv1.WorkspaceSurveyed{
		Fingerprint: seen.Changed.GetFingerprint(), Changes: seen.Changes, Incomplete: seen.Changed == nil || seen.Changed.Incomplete,
		RunningJobs: uint32(len(seen.Jobs.GetRunning())), Checks: seen.Checks, Tree: seen.Tree, Checkpoint: seen.Checkpoint,
	}
}

// peek looks at the workspace for a reader, who stores nothing.
func (e *Engine) peek(ctx context.Context, request *internalv1.SurveyRequest) *reinsv1.WorkspaceSurveyed {
	request.Peek = true
	seen, _ := askOnce(ctx, e.Dispatch.Survey, request)
	return surveyed(seen, 0)
}

// changedJobs returns the jobs that dispatch has reported, or nil if they are as the log has them.
func (s *session) changedJobs(jobs *internalv1.Jobs) *internalv1.Jobs {
	if jobs == nil || jobs.Instance == s.st.Jobs.GetInstance() && slices.Equal(jobs.Running, s.st.Jobs.GetRunning()) &&
		slices.EqualFunc(jobs.Known, s.st.Jobs.GetKnown(), func(a, b *internalv1.Job) bool { return proto.Equal(a, b) }) {
		return nil
	}
	return jobs
}

func (s *session) noteRevoked(commands []string) {
	if len(commands) > 0 {
		s.notice("Ended, because it is no longer allowed: " + strings.Join(commands, "; "))
	}
}

// auditSecretUses adds no event, since the session may be idle or deleted.
func (e *Engine) auditSecretUses(ctx context.Context, scope *internalv1.Scope, uses []*reinsv1.Verdict) {
	if len(uses) == 0 {
		return
	}
	if err := e.Store.RecordSecretUses(ctx, scope.Tenant, scope.SessionId, uses); err != nil {
		e.Log.Error("uses of a secret are missing from the audit trail; dispatch's log has them", "session", scope.SessionId, "error", err)
	}
}

// enforced records what dispatch did on an order: in the session's log, if this replica has it.
func (e *Engine) enforced(ctx context.Context, scope *internalv1.Scope, done *internalv1.EnforceResponse) {
	e.auditSecretUses(ctx, scope, done.SecretUses)
	e.mu.Lock()
	s := e.sessions[key{scope.Tenant, scope.SessionId}]
	e.mu.Unlock()
	if s == nil {
		return
	}
	s.locked(func() {
		if !s.owned() {
			return
		}
		if s.noteRevoked(done.Revoked); int(s.st.RunningJobs) != len(done.Jobs.GetRunning()) {
			s.surveyBetweenTurns()
		}
	})
}

// surveyBetweenTurns learns in the background what has become of the session's jobs.
func (s *session) surveyBetweenTurns() {
	s.e.spawn(func(ctx context.Context) {
		s.locked(func() {
			if s.run.Load() == nil {
				s.survey(ctx, false)
			}
		})
	})
}
