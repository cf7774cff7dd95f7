package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fair"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/internal/toolspec"
	"github.com/reins/reins/services/session/internal/outage"
	"github.com/reins/reins/services/session/internal/schema"
	"github.com/reins/reins/services/session/internal/state"
)

// run is one stretch of work on a turn, on a goroutine that holds the session's
// lock except while it is outside. It keeps nothing that matters beyond the state.
// So it can end while the turn waits for a human or is handed over, and another
// run can go on, in another process if need be.
type run struct {
	*session
	ctx    context.Context
	cancel context.CancelCauseFunc
	done   chan struct{}
	// restoring marks a run that only ends the turn which an earlier owner left.
	restoring bool
	// drained says that a drain has refused an agent its next step, so the agents above it stop too.
	drained bool
	// asking counts the model requests under way, by backend.
	asking map[string]int
	// place is the run's place at the pacer's gate, or nil.
	place *fair.Place
	clock
}

// advance starts whatever the state now calls for, except a Goal round, which is
// the driver's to ask for. The run gets the lock once the caller has flushed, and
// finds its context ended if that failed.
func (s *session) advance() {
	due := s.st.Busy() && s.st.Question() == nil && !s.e.draining.Load()
	if s.run.Load() != nil || !due && s.st.Turn.GetStopping() == nil {
		return
	}
	r := &run{session: s, done: make(chan struct{}), asking: map[string]int{}}
	work, ctx := r.startQueued, s.context()
	if s.st.Turn != nil {
		work, ctx = r.workOnTurn, outage.Observed(s.traceTurn(), r.reportOutage)
	}
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	s.run.Store(r)
	s.holdSlot()
	s.e.spawn(func(context.Context) {
		defer close(r.done)
		defer r.cancel(nil)
		s.locked(func() {
			work()
			if r.place.Leave(); s.gone == nil {
				s.run.Store(nil)
				s.lastUse = time.Now()
				s.releaseSlot()
				s.advance()
			}
		})
	})
}

// startQueued starts the turn of the input at the head of the queue.
func (r *run) startQueued() {
	if r.st.Turn != nil || len(r.st.Queue) == 0 {
		return
	}
	err := r.startInput(r.ctx, r.st.Queue[0])
	if err != nil && !errors.Is(err, errStale) && r.ctx.Err() == nil && !r.e.draining.Load() {
		r.logFailure(failed(err))
		r.returnQueue(failed(err))
		r.disarm(goal.TurnFailed)
	}
}

// workOnTurn works until the turn ends, waits for an answer or is left for another server.
func (r *run) workOnTurn() {
	var end *stop
	defer func() { endSpan(r.ctx, end) }()
	if stopping := r.st.Turn.Stopping; stopping != nil {
		r.cancel(stopOf(stopping))
	}
	r.limitTime()
	end = (&agent{run: r, id: state.Root}).work()
	r.stopTimer()
	if r.gone != nil {
		return
	}
	if end = r.ending(end); end != nil {
		r.abandon(state.Root, end)
	} else if r.st.Question() != nil {
		return
	}
	// The next server may have another dispatch, which has not seen this turn's commands.
	if r.survey(r.ctx, end != nil); r.gone != nil {
		return
	}
	// A stop that came during the survey has the last word.
	if end = r.ending(end); end != nil {
		r.abandon(state.Root, end)
		r.endTurn(end)
	}
}

// ending returns why the turn ends, given why its agent has stopped, or nil if it goes on.
func (r *run) ending(own *stop) *stop {
	told, _ := errors.AsType[*stop](context.Cause(r.ctx))
	switch stopping := r.st.Turn.Stopping; {
	case stopping != nil && (told == nil || !told.is(stopping.StopReason)):
		return stopOf(stopping)
	case told != nil && !told.is(reinsv1.StopReason_STOP_REASON_UNSPECIFIED):
		return told
	}
	return own
}

// abandon gives a result to each call of an agent that has none, and ends its crews.
func (s *session) abandon(agent string, end *stop) {
	for _, call := range openCalls(s.st.Agent(agent).Calls) {
		switch {
		case call.CrewId != "":
			s.abandon(call.CrewId, end)
			s.endCrew(call.CrewId, end)
		case s.st.Question().GetAgentId() == agent && s.st.Pending().GetCallId() == call.Call.Id:
			s.withdrawQuestion(end)
		case call.Number != 0:
			s.finishCall(agent, call.Call, unknown(end.detail))
		default:
			s.finishCall(agent, call.Call, toolspec.NotStarted(end.detail))
		}
	}
}

func openCalls(calls []*internalv1.Call) (open []*internalv1.Call) {
	for _, call := range calls {
		if call.Output == nil {
			open = append(open, call)
		}
	}
	return open
}

// endTurn records how the turn went. Each of its calls has its result.
func (s *session) endTurn(end *stop) {
	turn, root := s.st.Turn, s.st.Agent(state.Root)
	normal := end.is(reinsv1.StopReason_STOP_REASON_COMPLETED)
	ended := &reinsv1.TurnEnded{
		StopReason: end.reason, Detail: end.detail, FinalText: root.FinalText,
		Facts: s.st.Facts(turn.Tally), Usage: root.Usage, Duration: turn.Elapsed, CommandResult: turn.CommandResult,
	}
	failure := !normal && !end.is(reinsv1.StopReason_STOP_REASON_CANCELLED)
	if failure {
		s.logFailure(end)
	}
	if s.st.InCommand() {
		s.endCommand(ended)
		return
	}
	if normal && turn.Started.Input.GetOutputSchema() != "" {
		ended.FinalText = schema.Unfence(ended.FinalText)
	}
	if normal && s.st.Controls().PlanGateClosed && !slices.ContainsFunc(s.st.Queue, isPrompt) && !s.compacting() {
		plan := &reinsv1.PlanRevision{Revision: s.st.PlanRevision + 1, Steps: s.st.Thread(state.Root).Ledger, Text: ended.FinalText}
		s.raise(state.Root, &reinsv1.Interaction{Kind: &reinsv1.Interaction_Plan{Plan: plan}}, nil)
	}
	// A round that says nothing has made no progress, which has its own limit.
	stalled := end.is(reinsv1.StopReason_STOP_REASON_EMPTY_REPLY) && s.st.InRound()
	s.emit(&reinsv1.Event{Kind: &reinsv1.Event_TurnEnded{TurnEnded: ended}})
	s.e.meters.countTurn(s.tenant, end.reason)
	switch {
	case !failure || stalled:
	case end.is(reinsv1.StopReason_STOP_REASON_BUDGET) && s.blockIfOverspent():
	default:
		s.disarm(goal.TurnFailed)
	}
}
