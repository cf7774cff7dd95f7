package tool

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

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
