package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/redirect"
	"github.com/reins/reins/services/internal/toolspec"
	"github.com/reins/reins/services/session/internal/prompt"
	"github.com/reins/reins/services/session/internal/state"
	"github.com/reins/reins/services/session/internal/tools"
)

// execute has dispatch run a call. What the model is told names no address.
func (a *agent) execute(call *internalv1.Call, besideOthers bool) report {
	meant := call.Call
	if !a.st.InCommand() {
		meant = tools.Meant(a.thread().Prompt.Tools, call.Call)
	}
	request := &internalv1.ExecuteRequest{
		Authority: a.authority(a.id, call), Call: meant, Epoch: a.lease.Epoch, Number: call.Number, ReadOnly: besideOthers,
		Place: a.st.Place(), Warned: a.warned,
	}
	output := a.newOutputFollower(call)
	request.Followed = output != nil && output.whole
	var response *internalv1.ExecuteResponse
	var err error
	if a.paced(true, func() {
		output.during(func() { response, err = a.send(request) })
		a.dropPartsPastQuota(response.GetResult())
	}) != nil {
		return nil
	}
	if warning := response.GetWarning(); warning != "" {
		// Going outside commits, so the user is told before the call runs.
		a.warned = warning
		a.notice(warning)
		return a.execute(call, besideOthers)
	}
	if err != nil && a.ctx.Err() == nil {
		a.e.Log.Warn("dispatch did not answer a call", "tenant", a.tenant, "session", a.session.id, "error", fault.Message(err))
	}
	notStarted := redirect.IsNotStarted(err) || response.GetPolicySilent()
	switch {
	case notStarted && a.ctx.Err() != nil:
		return a.result(call, toolspec.NotStarted(a.whyEnded()))
	case redirect.IsNotStarted(err):
		return a.result(call, toolspec.NotStarted("the service that runs tools is down. Try once more; if it happens again, stop and tell the user"))
	case fault.ReasonOf(err) == fault.OwnerChanged, fault.ReasonOf(err) == fault.WorkspaceUnavailable:
		return a.result(call, toolspec.NotStarted(fault.Message(err)))
	case err != nil && a.ctx.Err() != nil:
		return a.result(call, unknown(a.whyEnded()+", and the service that runs tools did not answer"))
	case err != nil:
		return a.result(call, unknown("the service that runs tools was lost while it had the call"))
	}
	if response.Result.Status == reinsv1.CallStatus_CALL_STATUS_OK {
		response.Result.Output += tools.Postscript(a.st.Settings.ClientTools, call.Call)
	}
	a.noteRevoked(response.Revoked)
	return func() {
		result := &reinsv1.ToolFinished{Result: response.Result, Verdicts: response.Verdicts, RunningJobs: new(uint32(len(response.Jobs.GetRunning())))}
		host := &internalv1.HostData{Jobs: a.changedJobs(response.Jobs), Changed: response.Changed, ModelText: prompt.Recorded(checksOf(call.Call, response))}
		// The agent is given the instructions of the folders that it touches, and not of those that a client's command does.
		if !a.st.InCommand() {
			host.InstructionFolders = a.st.NewFolders(a.id, response.InstructionFolders)
		}
		if proto.Size(host) == 0 {
			host = nil
		}
		a.emitWith(finished(a.id, meant, result), host)
		for _, text := range response.Notices {
			a.notice(text)
		}
	}
}

// checksOf returns the checks that a call ran, or looked in on, as the facts will have them.
func checksOf(call *reinsv1.ToolCall, response *internalv1.ExecuteResponse) []*reinsv1.Check {
	checks := response.Result.Checks
	if call.Name == jobTool {
		// That a check of a running job has no outcome yet is no news.
		checks = slices.DeleteFunc(slices.Clone(response.Result.EarlierChecks), func(check *reinsv1.Check) bool {
			isRunning := func(job *internalv1.Job) bool { return job.CallId == check.CallId && job.Ending == "" }
			return check.Status == reinsv1.CheckStatus_CHECK_STATUS_UNKNOWN && slices.ContainsFunc(response.Jobs.GetKnown(), isRunning)
		})
	} else if response.Result.ExitCode == nil && response.Result.Status == reinsv1.CallStatus_CALL_STATUS_OK {
		return nil // The job has only just begun.
	}
	return state.AsRecorded(checks, response.Changed)
}

// send makes the call, and again for as long as an outage of dispatch or policy
// is worth waiting for and nothing of the call has run.
func (r *run) send(request *internalv1.ExecuteRequest) (response *internalv1.ExecuteResponse, err error) {
	if r.ctx.Err() != nil {
		return nil, redirect.NotStarted(r.ctx.Err())
	}
	// A stop asks dispatch to end the call instead of hanging up on it, so that its
	// real outcome and partial output come back.
	ctx, hangUp := context.WithCancel(context.WithoutCancel(r.ctx))
	defer hangUp()
	defer context.AfterFunc(r.ctx, func() {
		if _, told := errors.AsType[*stop](context.Cause(r.ctx)); told {
			select {
			case <-time.After(interruptGrace):
			case <-ctx.Done():
			case <-r.e.ctx.Done():
			}
		}
		hangUp()
	})()

	cfg := r.e.Config.Current()
	attempt := func() time.Duration {
		// A dispatch that has just started knows nothing of a narrowing during the wait.
		latest := r.committed.Load()
		request.Authority.Live, request.Fence = latest.live, latest.fence
		response, err = r.e.Dispatch.Execute(ctx, request)
		if _, held := redirect.Target(err); held {
			// A replica that is stopping keeps its workspaces until its drain is over.
			return max(cfg.Local().Limits.OutageWait.Duration, cfg.Server.DrainTimeout.Duration+cfg.Storage.Lease.Duration)
		}
		return patienceIf(redirect.IsNotStarted(err), cfg)
	}
	r.e.policyOutage.Ride(r.ctx, func() time.Duration {
		r.e.dispatchOutage.Ride(r.ctx, attempt)
		return patienceIf(response.GetPolicySilent(), cfg)
	})
	return response, err
}
