package engine

import (
	"context"
	"slices"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// describeWait is how long a header waits for dispatch. It does without what that would have said.
const describeWait = time.Second

// describeSurroundings asks dispatch about the repository, the allowed hosts and the jobs. It returns nil
// if there is no answer, and must not be called with a session's lock held.
func (e *Engine) describeSurroundings(ctx context.Context, authority *internalv1.Authority, specs []*reinsv1.ToolSpec, callable []string) *internalv1.DescribeResponse {
	ctx, cancel := context.WithTimeout(ctx, describeWait)
	defer cancel()
	usable := slices.DeleteFunc(refs(specs), func(ref *internalv1.ToolRef) bool { return !slices.Contains(callable, ref.Name) })
	found, _ := e.Dispatch.Describe(ctx, &internalv1.DescribeRequest{Authority: authority, Callable: usable})
	return found
}
