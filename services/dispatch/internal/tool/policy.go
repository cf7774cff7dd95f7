package tool

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/toolspec"
)

// policyTimeout is how long policy may be silent before that counts as a no.
const policyTimeout = 10 * time.Second

// ReadFileRef names read_file to policy, for a read that Reins makes on a session's behalf.
func ReadFileRef() *internalv1.ToolRef {
	return &internalv1.ToolRef{Name: "read_file", Kind: reinsv1.ToolKind_TOOL_KIND_READ}
}

// RunCommandRef names run_command to policy, to learn the walls that a command would have.
func RunCommandRef() *internalv1.ToolRef {
	return &internalv1.ToolRef{Name: "run_command", Kind: reinsv1.ToolKind_TOOL_KIND_COMMAND}
}

// Judge asks policy about actions that no call of the model's stands behind. It returns
// their profile, or nil if they are refused, with an error if that is for want of an answer.
func (r *Runner) Judge(ctx context.Context, authority *internalv1.Authority, ref *internalv1.ToolRef, actions ...*reinsv1.Action) (*internalv1.Profile, error) {
	answer, answered := r.authorize(ctx, &internalv1.AuthorizeRequest{Authority: authority, Tool: ref, Actions: actions})
	switch {
	case !answered:
		return nil, status.Error(codes.Unavailable, "the policy service did not answer")
	case !Allowed(answer.GetVerdict()):
		return nil, nil
	}
	return answer.GetProfile(), nil
}

// Authorize is Judge for a caller to whom silence is a refusal.
func (r *Runner) Authorize(ctx context.Context, authority *internalv1.Authority, ref *internalv1.ToolRef, actions ...*reinsv1.Action) *internalv1.Profile {
	profile, _ := r.Judge(ctx, authority, ref, actions...)
	return profile
}

// authorize always returns a verdict, which is a no if policy has not answered.
func (r *Runner) authorize(ctx context.Context, req *internalv1.AuthorizeRequest, opts ...grpc.CallOption) (_ *internalv1.AuthorizeResponse, answered bool) {
	bounded, cancel := context.WithTimeout(ctx, policyTimeout)
	defer cancel()
	answer, err := r.policy.Authorize(bounded, req, opts...)
	if err != nil || answer.GetVerdict() == nil {
		if ctx.Err() == nil && r.outageLog.Allow() {
			r.log.WarnContext(ctx, "policy did not answer, so no call starts", "error", err)
		}
		return &internalv1.AuthorizeResponse{Verdict: toolspec.PolicySilent()}, false
	}
	return answer, true
}
