package engine

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/internal/usage"
	"github.com/reins/reins/services/session/internal/admission"
)

// failedStepsFactor gives a model that fails in ever new ways longer than one
// that repeats itself, since it may be on to something.
const failedStepsFactor = 4

// checkBounds returns why the host allows the agent no further model request, or nil.
func (a *agent) checkBounds(tenant *config.Tenant) *stop {
	limits, turn, own := a.limits(), a.st.Turn, a.state()
	if int(turn.Steps) >= limits.StepsPerTurn {
		return stopped(reinsv1.StopReason_STOP_REASON_STEP_LIMIT, "the turn reached its limit of %d steps; send a message to carry on", limits.StepsPerTurn)
	}
	for _, failures := range own.Failures {
		if int(failures) >= limits.RepeatedFailures {
			return stopped(reinsv1.StopReason_STOP_REASON_REPEATED_FAILURE, "the same call failed %d times with no progress in between; see its result, and say how to go on", failures)
		}
	}
	if int(own.FailedSteps) >= failedStepsFactor*limits.RepeatedFailures {
		return stopped(reinsv1.StopReason_STOP_REASON_REPEATED_FAILURE, "calls failed in %d steps with no progress in between; see their results, and say how to go on", own.FailedSteps)
	}
	for agent := range a.st.Lineage(a.id) {
		if agent.Crew != nil && usage.Tokens(agent.Usage) >= agent.Crew.MaxTokens {
			return stopped(reinsv1.StopReason_STOP_REASON_BUDGET, "the crew has spent its %d tokens", agent.Crew.MaxTokens)
		}
	}
	if budget := goal.Overspent(a.st.Goal()); turn.OnGoal && budget != "" {
		return overspent(budget)
	}
	switch err := admission.CheckSpend(a.ctx, a.e.Store, tenant, a.st.Usage, a.st.Origin.Caps); {
	case fault.ReasonOf(err) == fault.QuotaExceeded:
		return stopped(reinsv1.StopReason_STOP_REASON_BUDGET, "%v", err)
	case err != nil:
		return failed(err)
	}
	return nil
}

func overspent(budget string) *stop {
	return stopped(reinsv1.StopReason_STOP_REASON_BUDGET, "the Goal has spent its %s budget; resume it for a fresh allowance", budget)
}

// clock holds a run to its Goal's time.
type clock struct {
	timer *time.Timer
	// stalled counts the calls that wait for a service, and stalledAt is when the first began to.
	stalled   int
	stalledAt time.Time
}

// limitTime ends even a running call when the Goal, as it now is, runs out of time.
func (r *run) limitTime() {
	r.stopTimer()
	left, limited := goal.TimeLeft(r.st.Goal())
	if !limited || !r.st.Turn.GetOnGoal() || r.stalled > 0 {
		return
	}
	// The margin keeps the timer behind the wall clock that the Goal is charged by.
	due := r.st.Turn.Clock.AsTime().Add(left).Add(time.Millisecond)
	var timer *time.Timer
	timer = time.AfterFunc(time.Until(due), func() {
		defer r.e.survivePanic()
		r.locked(func() {
			if r.timer == timer && r.ctx.Err() == nil {
				r.halt(overspent(goal.MaxTime), false)
			}
		})
	})
	r.timer = timer
}

func (r *run) stopTimer() {
	if r.timer != nil {
		r.timer.Stop()
		r.timer = nil
	}
}

// reportOutage is the run's outage.Observer. It tells the human why nothing happens, and
// keeps the wait out of the turn's and the Goal's time.
func (r *run) reportOutage(service string, since time.Time) (over func()) {
	whileRunning := func(f func()) {
		r.locked(func() {
			if r.run.Load() == r {
				f()
			}
		})
	}
	whileRunning(func() {
		if r.stalled++; r.stalled == 1 {
			r.stalledAt = since
			r.stopTimer()
			r.notice("Waiting for the " + service + " service, which does not answer.")
		}
	})
	return func() {
		whileRunning(func() {
			if r.stalled--; r.stalled == 0 {
				waited := time.Since(r.stalledAt)
				notice := &reinsv1.Notice{Text: fmt.Sprintf("Waited %v for the %s service.", waited.Round(100*time.Millisecond), service)}
				r.emitWith(&reinsv1.Event{Kind: &reinsv1.Event_Notice{Notice: notice}}, &internalv1.HostData{Outage: durationpb.New(waited)})
				r.limitTime()
			}
		})
	}
}
