package engine

import (
	"context"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/internal/toolspec"
)

// run is the goroutine that works on a turn. It holds the session's lock except
// while it waits for the model or a tool. It keeps nothing that matters outside
// the state, so it can exit while the turn waits for a human, and another can
// carry on, in another process if need be.
type run struct {
	*session
	ctx    context.Context
	cancel context.CancelCauseFunc
	done   chan struct{}
	timer  *time.Timer
	// narrowedAt is the version of the controls that a narrow prompt was last made for.
	narrowedAt uint64
}

// loop works until the turn ends, and says why, or until it waits for an answer,
// and returns nil.
func (r *run) loop() *stop {
	for {
		var end *stop
		switch {
		case r.ctx.Err() != nil:
			return failed(context.Cause(r.ctx))
		case r.st.Pending() != nil:
			return nil
		case len(r.st.Frame().Calls) > 0:
			r.call(r.st.Frame().Calls[0])
		case r.e.draining.Load():
			return shutdown()
		default:
			end = r.step()
		}
		switch {
		case end == nil || r.ctx.Err() != nil:
		case r.st.Depth() > 0:
			r.endCrew(end)
			r.narrowedAt = 0
		default:
			return end
		}
	}
}

// launch starts a goroutine on the turn. It gets the lock once the caller has
// flushed, and finds its context ended if that failed.
func (s *session) launch() {
	ctx, span := s.traceTurn()
	r := &run{session: s, done: make(chan struct{})}
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	s.run = r
	s.holdSlot()
	s.e.background.Go(func() {
		defer close(r.done)
		defer r.cancel(nil)
		s.mu.Lock()
		defer s.mu.Unlock()
		r.limitTime()
		end := r.loop()
		r.stopTimer()
		endSpan(span, end)
		if s.gone != nil {
			return
		}
		if end != nil {
			s.endTurn(ctx, end)
		} else {
			// Whoever must answer is shown the facts.
			s.survey(ctx)
		}
		s.run, s.lastUse = nil, time.Now()
		s.releaseSlot()
		s.advance()
		_ = s.flush() // a failure evicts, logs and tells the watchers
	})
}

// endTurn gives every open call its result, and records how the turn went.
func (s *session) endTurn(ctx context.Context, end *stop) {
	for s.abandonCalls(end); s.st.Depth() > 0; s.abandonCalls(end) {
		s.endCrew(end)
	}
	s.survey(ctx)
	turn, frame := s.st.Turn, s.st.Frame()
	normal := end.is(reinsv1.StopReason_STOP_REASON_COMPLETED)
	ended := &reinsv1.TurnEnded{
		StopReason: end.reason, Detail: end.detail, FinalText: frame.FinalText,
		Facts: s.st.Facts(frame.Tally), Usage: frame.Usage, Duration: turn.Elapsed,
	}
	if normal && turn.Started.Input.GetOutputSchema() != "" {
		ended.FinalText = unfence(ended.FinalText)
	}
	if normal && s.st.Controls().PlanGateClosed && len(s.st.Queue) == 0 && !s.compacting() {
		s.raisePlan(ended.FinalText)
	}
	// A round that says nothing has made no progress, which has its own limit.
	goesOn := normal || end.is(reinsv1.StopReason_STOP_REASON_CANCELLED) ||
		end.is(reinsv1.StopReason_STOP_REASON_EMPTY_REPLY) && s.st.InRound()
	s.emit(&reinsv1.Event{Kind: &reinsv1.Event_TurnEnded{TurnEnded: ended}})
	s.e.meters.countTurn(s.tenant, end.reason)
	switch {
	case goesOn:
	case end.is(reinsv1.StopReason_STOP_REASON_BUDGET) && s.blockIfOverspent():
	case s.e.draining.Load():
		s.disarm(goal.Shutdown)
	default:
		s.disarm(goal.TurnFailed)
	}
}

// abandonCalls gives a result to each call of the working agent that has none.
func (s *session) abandonCalls(end *stop) {
	if pending := s.st.Turn.Pending; pending != nil {
		verdict := s.st.Turn.PendingVerdict
		s.withdraw(pending)
		s.finishCall(toolspec.Result(reinsv1.CallStatus_CALL_STATUS_INTERRUPTED, "No answer came: "+end.detail+"."), verdict)
	}
	if s.st.Frame().CallStarted {
		s.finishCall(unknown(end.detail))
	}
	for len(s.st.Frame().Calls) > 0 {
		s.finishCall(toolspec.Result(reinsv1.CallStatus_CALL_STATUS_NOT_STARTED, "Not started: "+end.detail+"."))
	}
}

// survey brings the facts up to date with the workspace. It keeps the lock, so
// that no check can finish between the look and its record.
func (s *session) survey(ctx context.Context) {
	if !s.st.NeedsSurvey() {
		return
	}
	// With no answer, nothing can be said to be unchanged.
	survey := &reinsv1.WorkspaceSurveyed{Incomplete: true, RunningJobs: s.st.RunningJobs}
	request := &internalv1.SurveyRequest{Scope: s.scope(), MayHaveWritten: s.st.Turn.GetUnsurveyed() || s.st.RunningJobs > 0}
	if seen, err := ask(context.WithoutCancel(ctx), s.e.Dispatch.Survey, request); err == nil {
		survey = &reinsv1.WorkspaceSurveyed{Fingerprint: seen.Fingerprint, Changes: seen.Changes, Incomplete: seen.Incomplete, RunningJobs: seen.RunningJobs}
	}
	if s.st.Informs(survey) {
		s.emit(&reinsv1.Event{Kind: &reinsv1.Event_WorkspaceSurveyed{WorkspaceSurveyed: survey}})
	}
}
