package engine

import (
	"context"
	"slices"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/toolspec"
	"github.com/reins/reins/services/session/internal/tools"
)

// A report records a call's result. It is nil if there is none to record.
type report func()

func (r report) emit() {
	if r != nil {
		r()
	}
}

// runCalls runs the agent's next call, together with its neighbours if none of them
// can write. So a call that may write, ask a human or change a control waits for
// those before it, and those after it wait for it.
func (a *agent) runCalls() {
	switch group := a.nextGroup(); {
	case !a.mayGoOn():
	case len(group) == 1:
		a.start(group[0])
		a.runCall(group[0], false).emit()
	default:
		a.runSideBySide(group)
	}
}

// runSideBySide records the results in the order of the calls, so that the log reads
// as if they had run in turn. Those that are ready together share a commit.
func (a *agent) runSideBySide(group []*internalv1.Call) {
	most, ended := a.limits().ParallelCalls, make(chan int, len(group))
	reports, done := make([]report, len(group)), make([]bool, len(group))
	var started, running, reported int
	for {
		for ; running < most && started < len(group) && a.mayGoOn(); started, running = started+1, running+1 {
			i := started
			a.start(group[i])
			a.e.spawn(func(context.Context) {
				defer func() { ended <- i }()
				a.locked(func() {
					defer a.containPanic()
					reports[i] = a.runCall(group[i], true)
				})
			})
		}
		var first int
		if running == 0 || a.outside(func() { first = <-ended }) != nil {
			return
		}
		done[first], running = true, running-1
		for ; len(ended) > 0; running-- {
			done[<-ended] = true
		}
		for ; reported < started && done[reported]; reported++ {
			reports[reported].emit()
		}
	}
}

// nextGroup returns the first call that has no result, and those that may run beside it.
func (a *agent) nextGroup() []*internalv1.Call {
	calls := a.state().Calls
	if len(calls) == 1 || a.st.HasGrantForOneCall() || a.limits().ParallelCalls == 1 {
		return calls[:1]
	}
	if a.readers == nil {
		a.readers = a.findReaders(openCalls(calls))
	}
	size := slices.IndexFunc(calls, func(call *internalv1.Call) bool { return call.Output == nil && !a.readers[call.Call.Id] })
	if size < 0 {
		size = len(calls)
	}
	return openCalls(calls[:max(size, 1)])
}

// findReaders says which calls cannot write. If dispatch does not answer, its calls count as ones that can.
func (a *agent) findReaders(calls []*internalv1.Call) map[string]bool {
	readers, request := map[string]bool{}, &internalv1.ClassifyRequest{Authority: a.authority(a.id, nil)}
	for _, call := range calls {
		if plan, own := a.prepare(call.Call); own {
			readers[call.Call.Id] = plan.OnlyReads
		} else if findRef(a.thread().Prompt.Tools, call.Call.Name).Kind != reinsv1.ToolKind_TOOL_KIND_WRITE {
			request.Calls = append(request.Calls, call.Call)
		}
	}
	if len(request.Calls) > 0 {
		_ = a.outside(func() { // if the session is gone, the run's context has ended
			found, _ := askDispatch(a.ctx, a.e, a.e.Dispatch.Classify, request)
			for i, readOnly := range found.GetReadOnly() {
				readers[request.Calls[i].Id] = readOnly
			}
		})
	}
	return readers
}

// start records that a call begins, unless it is a crew's that an earlier run began.
func (a *agent) start(call *internalv1.Call) {
	if call.CrewId == "" {
		a.record(&reinsv1.Event{Kind: &reinsv1.Event_ToolStarted{ToolStarted: &reinsv1.ToolStarted{Call: call.Call}}}, nil)
	}
}

// runCall takes a call that has started as far as it can go: to its result, to a
// question, or to where its crew stops working.
func (a *agent) runCall(call *internalv1.Call, besideOthers bool) report {
	if a.st.InCommand() {
		return a.execute(call, false)
	}
	if call.CrewId == "" {
		plan, own := a.prepare(call.Call)
		if !own {
			if done, held := a.holdBack(call); held {
				return done
			}
			return a.execute(call, besideOthers)
		}
		if done := a.perform(call, plan); call.CrewId == "" {
			return done
		}
	}
	end := (&agent{run: a.run, id: call.CrewId}).work()
	if end == nil {
		return nil
	}
	return func() { a.endCrew(call.CrewId, end) }
}

// result returns the report of a result that session made itself, which has no jobs or changes to record.
func (a *agent) result(call *internalv1.Call, result *reinsv1.ToolResult, verdicts ...*reinsv1.Verdict) report {
	return func() { a.finishCall(a.id, call.Call, result, verdicts...) }
}

// prepare returns the plan of a call that session answers itself, or false for one of dispatch's.
func (a *agent) prepare(call *reinsv1.ToolCall) (tools.Plan, bool) {
	tenant, err := a.e.tenant(a.tenant)
	switch {
	case err != nil:
		return tools.Refuse("%v", err), true
	case call.Defect != "" || findRef(a.thread().Prompt.Tools, call.Name).Kind == reinsv1.ToolKind_TOOL_KIND_UNSPECIFIED:
		return tools.Refuse("The call did not run: %s", call.Defect), true
	case tools.RunsPatchProgram(a.thread().Prompt.Tools, call):
		return tools.Refuse("Nothing ran: apply_patch is a tool, not a program. Call it with paths from the workspace, and run the rest as a command of its own."), true
	}
	return tools.Prepare(&tools.Call{
		Config: a.e.Config.Current(), Tenant: tenant, Workspace: a.st.Origin.WorkspacePath,
		Ledger: a.thread().Ledger, ClientTools: a.st.Settings.ClientTools, PlanPhase: a.st.Live.PlanPhase,
		Goal: a.st.Goal(), KnowsGoal: a.st.Turn.KnowsGoal, Round: a.st.Turn.Started.Round,
	}, call)
}

func unknown(cause string) *reinsv1.ToolResult {
	result := toolspec.Result(reinsv1.CallStatus_CALL_STATUS_UNKNOWN,
		"The outcome is unknown: the call may have run in whole, in part or not at all. Check before you repeat it. Cause: "+cause)
	result.MayHaveWritten = true
	return result
}

// finishCall gives a call its one result.
func (s *session) finishCall(agent string, call *reinsv1.ToolCall, result *reinsv1.ToolResult, verdicts ...*reinsv1.Verdict) {
	s.emit(finished(agent, call, &reinsv1.ToolFinished{Result: result, Verdicts: verdicts}))
}

func finished(agent string, call *reinsv1.ToolCall, result *reinsv1.ToolFinished) *reinsv1.Event {
	result.CallId, result.Tool = call.Id, call.Name
	return &reinsv1.Event{AgentId: agent, Kind: &reinsv1.Event_ToolFinished{ToolFinished: result}}
}

func (s *session) clip(result *reinsv1.ToolResult) *reinsv1.ToolResult {
	result.Output = toolspec.Clip(result.Output, s.limits().ToolOutputBytes)
	return result
}
