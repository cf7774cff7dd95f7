package engine

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/session/internal/state"
	"github.com/reins/reins/services/session/internal/store"
)

// How long a call waits to see its order carried out, before it says that it has not been.
const (
	cancelWait  = 850 * time.Millisecond
	enforceWait = 5 * time.Second
)

// halt tells the turn's calls to end, and with jobs all of the session's processes. It only
// records the request: the turn's run then ends the turn. A stop with no reason, as after a
// drain that hands over, ends the calls and lets the turn go on.
func (s *session) halt(why *stop, jobs bool) {
	if r := s.run.Load(); r != nil {
		r.cancel(why)
	}
	if jobs = jobs && s.st.HasCalled; s.st.Turn == nil && !jobs {
		return
	}
	requested, running := &reinsv1.StopRequested{Detail: why.detail, Jobs: jobs}, s.st.CallsRunning()
	if s.st.Turn != nil {
		requested.StopReason = why.reason
	}
	s.emit(&reinsv1.Event{Kind: &reinsv1.Event_StopRequested{StopRequested: requested}})
	if running || jobs {
		s.order(false)
	}
	if s.st.Turn.GetStopping() != nil {
		s.withdrawQuestion(why)
	}
}

// order has the next commit hold what dispatch must now enforce. With review that
// includes the controls.
func (s *session) order(review bool) {
	s.batch.Order = &store.Order{Seq: s.st.Seq, Request: &internalv1.EnforceRequest{Scope: s.scope(), Live: s.st.Live, Fence: s.st.Fence, Review: review}}
}

// answerWithin bounds a wait so that the caller is told how it ended before the caller's own deadline.
func answerWithin(ctx context.Context, wait time.Duration) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, time.Until(deadline)*9/10)
	}
	return context.WithTimeout(ctx, wait)
}

func errNotEnforced(what string) error {
	return fault.New(fault.NotEnforced, "%s is stored and not yet enforced: the processes that it ends have not been seen to end, "+
		"as dispatch or policy is slow or down. Reins keeps trying; repeat the call to learn when it holds", what)
}

// Cancel ends the running turn, and returns the input that will now not run. If it names an
// input that has no part in that turn, it withdraws only what is left of that input's work.
func (e *Engine) Cancel(ctx context.Context, call Call, input string) (*reinsv1.CancelTurnResponse, error) {
	// A turn's id, say, would otherwise succeed and stop nothing.
	if input != "" && (!strings.HasPrefix(input, "in_") || len(input) > len(newID("in"))) {
		return nil, fault.New(fault.InvalidArgument, "input_id is not the id of an input; take it from SendInput's response, or leave it out")
	}
	return e.stopWork(ctx, call, stopScope{input: input}, cancelWait)
}

// Stop is Cancel that also ends the session's background jobs.
func (e *Engine) Stop(ctx context.Context, call Call) (*reinsv1.Session, error) {
	stopped, err := e.stopWork(ctx, call, stopScope{jobs: true}, enforceWait)
	return stopped.GetSession(), err
}

// stopScope is what a stop is asked to end.
type stopScope struct {
	// input, unless it is empty, confines the stop to that input's work.
	input string
	jobs  bool
}

// spares reports whether the stop leaves alone a turn that is the work of these inputs.
func (sc stopScope) spares(turnOwners []string) bool {
	return sc.input != "" && !slices.Contains(turnOwners, sc.input)
}

// storedStop is a stop that is on disk.
type storedStop struct {
	view     *reinsv1.Session
	returned []*reinsv1.Input
	// ending is the run that is ending the turn, if there is one.
	ending *run
	// immediate says that it ended no turn and no process, so it holds as it is.
	immediate bool
	err       error
}

func (s *session) storedStop() storedStop {
	stop := storedStop{view: s.st.View(s.id)}
	if s.st.Turn.GetStopping() != nil {
		stop.ending = s.run.Load()
	}
	return stop
}

// stopWork answers within wait, whatever hangs.
func (e *Engine) stopWork(caller context.Context, call Call, scope stopScope, wait time.Duration) (*reinsv1.CancelTurnResponse, error) {
	ctx, cancel := answerWithin(caller, wait)
	defer cancel()
	// A commit cannot be abandoned, so it is only waited for.
	stored := make(chan storedStop, 1)
	e.spawn(func(context.Context) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(caller), storeTimeout)
		defer cancel()
		stop, err := with(ctx, e, call, stopping, func(s *session) (storedStop, error) { return s.storeStop(ctx, call, scope) })
		stop.err = err
		stored <- stop
	})
	var stop storedStop
	select {
	case stop = <-stored:
	case <-ctx.Done():
		if caller.Err() != nil {
			return nil, caller.Err()
		}
		stop.err = fault.New(fault.StorageFailed, "the database is slow or does not answer")
	}
	if fault.ReasonOf(stop.err) == fault.StorageFailed {
		return nil, e.stopUnstored(ctx, call, scope, stop.err)
	} else if stop.err != nil {
		return nil, stop.err
	}
	view, err := e.awaitStop(ctx, call, stop)
	return &reinsv1.CancelTurnResponse{Session: view, Returned: stop.returned}, err
}

// awaitStop returns the session once a stop holds: its turn has ended, if a run is
// ending one, and dispatch has confirmed it.
func (e *Engine) awaitStop(ctx context.Context, call Call, stop storedStop) (view *reinsv1.Session, err error) {
	if stop.immediate {
		return stop.view, nil
	}
	if view = stop.view; stop.ending != nil {
		select {
		case <-stop.ending.done:
			view, err = e.Get(ctx, call)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if err == nil {
		err = e.enforcer.Await(ctx, call.Session, false)
	}
	if err != nil && ctx.Err() != nil {
		return nil, errNotEnforced("the stop")
	}
	return view, err
}

func (s *session) storeStop(ctx context.Context, call Call, scope stopScope) (stop storedStop, err error) {
	spared := scope.spares(s.st.TurnOwners())
	if spared && s.st.Turn != nil {
		// A commit that fails ends the running turn, so an empty one goes first.
		if err := s.e.Store.Append(ctx, s.lease, store.Batch{}); fault.ReasonOf(err) == fault.StorageFailed {
			return stop, err
		}
	}
	cursor, err := s.apply(ctx, call, func(s *session) error {
		if spared {
			s.withdrawInput(scope.input)
			return nil
		}
		why := cancelled()
		if scope.jobs {
			why = stopped(why.reason, "the session was stopped").within(enforceWait - time.Second)
		}
		s.returnQueue(why)
		s.haltGoal(state.GoalPaused, goal.Pause, goal.Cancelled)
		s.halt(why, scope.jobs)
		return nil
	})
	if fault.ReasonOf(err) == fault.StorageFailed && (!spared || s.st.Turn == nil && s.hasArmedGoalOf(scope.input)) {
		// Or the Goal would go on once the database is back.
		s.fail(err)
	}
	if err != nil {
		return stop, err
	}
	// From the log, so that a repeat is told the same.
	stop = s.storedStop()
	stop.immediate = scope.input != "" && cursor == noEvents
	err = s.since(ctx, cursor, func(event *reinsv1.Event) bool {
		inputs := event.GetInputReturned().GetInputs()
		stop.returned = append(stop.returned, inputs...)
		// An input that is itself handed back is all that its cancel did.
		stop.immediate = len(inputs) > 0 && inputs[0].Id == scope.input
		return len(inputs) > 0 && event.Actor != "" && !stop.immediate
	})
	return stop, err
}

// withdrawInput cancels the work of an input that has no part in the running turn.
func (s *session) withdrawInput(id string) {
	switch i := slices.IndexFunc(s.st.Queue, func(input *reinsv1.Input) bool { return input.Id == id }); {
	case i >= 0:
		why := stopped(reinsv1.StopReason_STOP_REASON_CANCELLED, "the input was cancelled before its turn")
		if r := s.run.Load(); r != nil && i == 0 && s.st.Turn == nil {
			// The run is preparing this input's turn, and the next must not wait for that.
			r.cancel(why)
		}
		s.returnInput(s.st.Queue[i], why)
	case s.hasArmedGoalOf(id):
		s.haltGoal(state.GoalPaused, goal.Pause, goal.Cancelled)
	}
}

// hasArmedGoalOf reports whether the Goal goes on by itself, and was set in an input's turn.
func (s *session) hasArmedGoalOf(input string) bool {
	return s.st.Conversation.GoalInputId == input && goal.Runnable(s.st.Goal())
}

// awaitOrders returns once dispatch has carried out all that the session has ordered.
func (e *Engine) awaitOrders(ctx context.Context, call Call, what string) error {
	ctx, cancel := answerWithin(ctx, enforceWait)
	defer cancel()
	err := e.enforcer.Await(ctx, call.Session, true)
	if err != nil && ctx.Err() != nil {
		return errNotEnforced(what)
	}
	return err
}
