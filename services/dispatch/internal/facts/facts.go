// Package facts ties each call to the history of the workspace's files, so that its
// result says what it changed, and which files its checks ran on.
package facts

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/check"
	"github.com/reins/reins/services/dispatch/internal/history"
	"github.com/reins/reins/services/dispatch/internal/tool"
)

// linking finds the programs that make hard links.
var linking = regexp.MustCompile(`\b(ln|link|linkSync|hardlink_to)\b|\bcp\b.* -(\w*l|-link)`)

// Observer returns the function that adds the recording of facts to a plan.
func Observer(keeper *history.Keeper) func(*tool.Call, tool.Plan) tool.Plan {
	return func(call *tool.Call, plan tool.Plan) tool.Plan {
		observed := plan
		observed.Run = func(ctx context.Context, permit *tool.Permit) (*reinsv1.ToolResult, error) {
			h, release := keeper.Open(call.Tenant, call.Scope.GetWorkspacePath())
			defer release()
			call.History = h.Session(call.Scope.GetSessionId())
			return observe(ctx, call, plan, permit)
		}
		return observed
	}
}

func observe(ctx context.Context, call *tool.Call, plan tool.Plan, permit *tool.Permit) (*reinsv1.ToolResult, error) {
	work := history.Work{Place: call.Place, Profile: permit.Profile, Warned: call.Warned, Process: plan.Process}
	for _, action := range permit.Actions {
		if path := action.GetWritePath(); path != "" {
			work.Paths = append(work.Paths, path)
		} else if line := action.GetCommand(); strings.Contains(line, "l") {
			work.Links = linking.MatchString(line)
		}
	}
	var watch *check.Watch
	if plan.Watch != nil {
		watch = plan.Watch()
	}
	if watch != nil {
		work.Check = &history.Check{EditsBefore: watch.EditsBefore, EditsAfter: watch.EditsAfter}
		if !plan.Background && len(call.Session.Jobs()) == 0 {
			work.Check.Prepared = watch.Prepared
		}
	}
	if !work.CanWrite() && watch == nil {
		return plan.Run(ctx, permit)
	}

	window, err := call.History.Begin(ctx, work)
	if warning, ok := errors.AsType[*history.Warning](err); ok {
		call.Warning = warning.Text
	}
	if err != nil {
		return nil, err
	}
	call.Window, permit.OnJob = window, window.Job
	var outcome history.Outcome
	result, err := func() (*reinsv1.ToolResult, error) {
		defer func() { outcome = window.End(ctx) }()
		return plan.Run(ctx, permit)
	}()
	if err != nil {
		return nil, err
	}
	call.Changed, result.MayHaveWritten = outcome.Changed, plan.Process && work.CanWrite()
	if result.EarlierChanges = outcome.Earlier; plan.Process {
		result.Changes = outcome.Own
	} else {
		result.EarlierChanges = append(result.EarlierChanges, complete(result.Changes, outcome.Own)...)
	}
	if watch != nil {
		result.Checks = tool.State[check.Pending](call.Session).Add(watch, call.ID, window.RanOn)
	}
	return result, nil
}

// complete adds to a file tool's account of its changes what the history has found of them, and returns the rest.
func complete(told, found []*reinsv1.FileChange) []*reinsv1.FileChange {
	for _, change := range told {
		i := slices.IndexFunc(found, func(other *reinsv1.FileChange) bool { return other.GetPath() == change.GetPath() })
		if change.NotRestorable = i < 0; i >= 0 {
			change.Delta, change.NotRestorable, change.Ignored = found[i].GetDelta(), found[i].GetNotRestorable(), found[i].GetIgnored()
			found = slices.Delete(found, i, i+1)
		}
	}
	return found
}
