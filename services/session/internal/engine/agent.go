package engine

import (
	"cmp"
	"context"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/session/internal/state"
)

// agent is the session's own agent, or one crew, during a run. Crews that run side
// by side each have a goroutine, and take turns with the session's lock.
type agent struct {
	*run
	id string
	// crewWindow is a crew's. The session keeps its own agent's from turn to turn.
	crewWindow *window
	// narrowedAt is the version of the controls for which renarrow last listed the tools.
	narrowedAt uint64
	// readers says which calls of the last reply cannot write, once that has been asked.
	readers map[string]bool
	// unanswered is the lookup of instructions that the last reply had to do without.
	unanswered *lookup
}

// work is the turn loop. It returns why the agent is done, or nil if it has only
// stopped working: for an answer, for a drain, or because the run was cancelled.
func (a *agent) work() *stop {
	defer a.containPanic()
	for a.mayGoOn() {
		switch {
		case len(a.state().Calls) > 0:
			a.runCalls()
		case a.st.InCommand():
			return endOfCommand(a.st.Turn.CommandResult)
		case a.e.draining.Load():
			a.drained = true
		default:
			if end := a.step(); end != nil && a.ctx.Err() == nil {
				return end
			}
		}
	}
	return nil
}

// mayGoOn reports whether another call or model request may start.
func (r *run) mayGoOn() bool {
	return r.ctx.Err() == nil && r.st.Question() == nil && !r.drained && !r.e.handingOver.Load()
}

// containPanic must be deferred. It makes a panic end the turn, and nothing else.
func (r *run) containPanic() {
	cause := recover()
	if cause == nil {
		return
	}
	r.e.logPanic(cause)
	if r.folding {
		r.fail(errFault())
	} else if r.gone == nil {
		r.halt(failed(errFault()), false)
	}
}

func (a *agent) state() *internalv1.Agent   { return a.st.Agent(a.id) }
func (a *agent) thread() *internalv1.Thread { return a.st.Thread(a.id) }
func (a *agent) isRoot() bool               { return a.id == state.Root }

// record emits an event of the agent's own work.
func (a *agent) record(e *reinsv1.Event, host *internalv1.HostData) {
	e.AgentId = a.id
	a.emitWith(e, host)
}

// authority is what policy is shown for one of the agent's calls, or with nil for its next.
func (s *session) authority(agent string, call *internalv1.Call) *internalv1.Authority {
	count := s.st.Turn.CallCount
	if call != nil {
		count = call.EarlierCalls
	}
	return &internalv1.Authority{Scope: s.scope(), Grant: s.st.Agent(agent).Grant, Live: s.st.Live, CallCount: count}
}

// callable asks policy which tools the agent can call under an authority.
func (a *agent) callable(authority *internalv1.Authority) (names []string, err error) {
	_, backend, err := a.backend()
	if err != nil {
		return nil, err
	}
	specs, now := a.thread().Prompt.Tools, situation{hasGoal: a.st.Turn.KnowsGoal, planPhase: authority.Live.PlanPhase}
	request := &internalv1.ListCallableRequest{Authority: authority, Tools: refs(specs)}
	gone := a.outside(func() {
		var listed *internalv1.ListCallableResponse
		listed, err = askPolicy(a.ctx, a.e, a.e.Policy.ListCallable, request)
		names = offered(backend, specs, listed.GetCallable(), now)
	})
	return names, cmp.Or(gone, err)
}

// whyEnded is the clause that says why the run's context has ended.
func (r *run) whyEnded() string { return context.Cause(r.ctx).Error() }
