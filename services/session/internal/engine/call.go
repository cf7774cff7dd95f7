package engine

import (
	"context"
	"slices"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/toolspec"
)

// interruptGrace is how long dispatch gets to report on a call that was interrupted.
const interruptGrace = 10 * time.Second

// call runs the working agent's next call. Afterwards that has its result, or
// the turn waits for an answer, or a crew has started.
func (r *run) call(call *reinsv1.ToolCall) {
	r.emitWork(&reinsv1.Event{Kind: &reinsv1.Event_ToolStarted{ToolStarted: &reinsv1.ToolStarted{Call: call}}})
	ref := findRef(r.st.Thread().Prompt.Tools, call.Name)
	own := slices.IndexFunc(r.e.ownTools, func(tool ownTool) bool { return tool.name == call.Name })
	switch {
	case call.Defect != "" || ref.Kind == reinsv1.ToolKind_TOOL_KIND_UNSPECIFIED:
		r.perform(ref, refuse("The call did not run: %s", call.Defect))
	case own >= 0:
		r.perform(ref, r.e.ownTools[own].describe(r, call.Arguments))
	case call.Name == useCapability:
		r.useCapability(ref, call)
	default:
		r.execute(call, "")
	}
}

// execute has dispatch run a call, and adds a postscript to what a success says.
func (r *run) execute(call *reinsv1.ToolCall, postscript string) {
	request := &internalv1.ExecuteRequest{Authority: r.authority(), Call: call, Epoch: r.lease.Epoch}
	var response *internalv1.ExecuteResponse
	var err error
	gone := r.outside(func() {
		// A cancel asks dispatch to end the call instead of hanging up on it, so that
		// its real outcome and partial output come back.
		ctx, hangUp := context.WithCancel(context.WithoutCancel(r.ctx))
		defer hangUp()
		defer context.AfterFunc(r.ctx, func() {
			timer := time.AfterFunc(interruptGrace, hangUp)
			defer timer.Stop()
			r.interruptCall(ctx, request.Authority.Scope)
			<-ctx.Done()
		})()
		response, err = r.e.Dispatch.Execute(ctx, request)
	})
	switch {
	case gone != nil:
	case fault.ReasonOf(err) == fault.OwnerChanged:
		r.finishCall(toolspec.Result(reinsv1.CallStatus_CALL_STATUS_NOT_STARTED, "Not started: "+fault.Message(err)))
	case err != nil:
		r.finishCall(unknown(fault.Message(err)))
	default:
		if response.Result.Status == reinsv1.CallStatus_CALL_STATUS_OK {
			response.Result.Output += postscript
		}
		r.emitResult(&reinsv1.ToolFinished{Result: response.Result, Verdicts: response.Verdicts, RunningJobs: &response.RunningJobs})
	}
}

func (s *session) interruptCall(ctx context.Context, scope *internalv1.Scope) {
	if _, err := ask(ctx, s.e.Dispatch.Interrupt, &internalv1.InterruptRequest{Scope: scope}); err != nil && ctx.Err() == nil {
		s.e.Log.Warn("could not interrupt a call", "session", s.id, "error", err)
	}
}

func unknown(cause string) *reinsv1.ToolResult {
	result := toolspec.Result(reinsv1.CallStatus_CALL_STATUS_UNKNOWN,
		"The outcome is unknown: the call may have run in whole, in part or not at all. Check before you repeat it. Cause: "+cause)
	result.MayHaveWritten = true
	return result
}

// finishCall gives the working agent's current call its one result.
func (s *session) finishCall(result *reinsv1.ToolResult, verdicts ...*reinsv1.Verdict) {
	s.emitResult(&reinsv1.ToolFinished{Result: result, Verdicts: verdicts})
}

func (s *session) emitResult(finished *reinsv1.ToolFinished) {
	call := s.st.Frame().Calls[0]
	finished.CallId, finished.Tool = call.Id, call.Name
	s.emitWork(&reinsv1.Event{Kind: &reinsv1.Event_ToolFinished{ToolFinished: finished}})
}
