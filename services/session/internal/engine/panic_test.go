package engine_test

import (
	"context"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
)

// buggy panics in the engine's next call to dispatch.
type buggy struct {
	internalv1.DispatchServiceClient
	armed atomic.Bool
}

func (b *buggy) Execute(ctx context.Context, req *internalv1.ExecuteRequest, _ ...grpc.CallOption) (*internalv1.ExecuteResponse, error) {
	if b.armed.Swap(false) {
		panic("a bug")
	}
	return b.DispatchServiceClient.Execute(ctx, req)
}

func TestAPanicEndsOneTurnAndNothingElse(t *testing.T) {
	t.Parallel()
	r, list := newRig(t, ""), pt.Tool("list_dir", nil)
	bug := &buggy{DispatchServiceClient: r.options.Dispatch}
	r.options.Dispatch = bug
	r.crash()
	call, neighbour := r.newSession(), r.newSession()
	r.send(neighbour, "work")
	waiting := r.hold()
	for _, reply := range []pt.Reply{pt.Calls(list), pt.Calls(list, list, list)} {
		bug.armed.Store(true)
		r.send(call, "work")
		r.play(reply)
		if result := r.result(call); result.Outcome != reinsv1.Outcome_OUTCOME_FAILED {
			t.Errorf("after a panic among %d calls, the result is %v", len(reply.Calls), result)
		}
		r.send(call, "again")
		r.play(reply, pt.Say("Done."))
		if result := r.result(call); result.Facts.Calls.Ok != uint32(len(reply.Calls)) {
			t.Errorf("the next turn has the result %v", result)
		}
	}
	waiting <- pt.Say("Undisturbed.")
	if result := r.result(neighbour); result.FinalText != "Undisturbed." {
		t.Errorf("the neighbour has the result %v", result)
	}
}
