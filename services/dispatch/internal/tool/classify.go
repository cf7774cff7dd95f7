package tool

import (
	"context"
	"sync"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// Classify says which calls cannot write. A command that passes is then run with a
// profile that lets it write nothing, so a wrong guess about it fails and cannot race.
func (r *Runner) Classify(ctx context.Context, req *internalv1.ClassifyRequest) (*internalv1.ClassifyResponse, error) {
	scope := req.GetAuthority().GetScope()
	session, leave, err := r.Session(scope)
	if err != nil {
		return nil, err
	}
	defer leave()
	walls := func(ref *internalv1.ToolRef, readOnly bool) *internalv1.Profile {
		answer, _ := r.authorize(ctx, &internalv1.AuthorizeRequest{Authority: req.GetAuthority(), Tool: ref, ReadOnly: readOnly})
		return answer.GetProfile()
	}
	// An agent's commands all get the same walls, so policy is asked for one of them.
	var usual, narrowed *internalv1.Profile
	var once sync.Once
	resp := &internalv1.ClassifyResponse{}
	for _, given := range req.GetCalls() {
		ref, plan, mistake := r.prepare(r.newCall(scope, session, given), given)
		onlyReads := func() bool { return plan.OnlyReads != nil && plan.OnlyReads() }
		var readOnly bool
		switch kind := ref.GetKind(); {
		case kind == reinsv1.ToolKind_TOOL_KIND_READ, kind == reinsv1.ToolKind_TOOL_KIND_FETCH:
			readOnly = true
		case mistake != nil, plan.Background:
		case kind == reinsv1.ToolKind_TOOL_KIND_COMMAND:
			once.Do(func() { usual, narrowed = walls(ref, false), walls(ref, true) })
			readOnly = writesNothing(usual) || writesNothing(narrowed) && onlyReads()
		default:
			readOnly = onlyReads()
		}
		resp.ReadOnly = append(resp.ReadOnly, readOnly)
	}
	return resp, nil
}

// writesNothing is false of a call that was refused, and so has no profile.
func writesNothing(profile *internalv1.Profile) bool {
	return profile != nil && !profile.Unsandboxed && len(profile.WritePaths) == 0
}
