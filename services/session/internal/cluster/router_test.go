package cluster

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/redirect"
	"github.com/reins/reins/services/internal/rpc"
)

// dispatcher answers its nth call as answer says.
type dispatcher struct {
	internalv1.UnimplementedDispatchServiceServer
	address string
	kill    func()
	calls   atomic.Int32
	answer  func(ctx context.Context, d *dispatcher, n int32) error
}

func newDispatcher(t *testing.T, answer func(context.Context, *dispatcher, int32) error) *dispatcher {
	listener := listen(t)
	d := &dispatcher{address: listener.Addr().String(), answer: answer}
	d.kill = serve(t, listener, rpc.ServerOptions{}, func(r grpc.ServiceRegistrar) { internalv1.RegisterDispatchServiceServer(r, d) })
	return d
}

func (d *dispatcher) Execute(ctx context.Context, _ *internalv1.ExecuteRequest) (*internalv1.ExecuteResponse, error) {
	return &internalv1.ExecuteResponse{}, d.answer(ctx, d, d.calls.Add(1))
}

func (d *dispatcher) Enforce(ctx context.Context, _ *internalv1.EnforceRequest) (*internalv1.EnforceResponse, error) {
	return &internalv1.EnforceResponse{}, d.answer(ctx, d, d.calls.Add(1))
}

func succeed(context.Context, *dispatcher, int32) error { return nil }

func crash(ctx context.Context, d *dispatcher, _ int32) error {
	d.kill()
	<-ctx.Done()
	return ctx.Err()
}

// routed returns calls through a Router, whose first replica redirects so many
// times to holder, and then serves the workspace itself.
func routed(t *testing.T, holder *dispatcher, redirects int32, patience time.Duration) (first *dispatcher, execute, enforce func() error) {
	first = newDispatcher(t, func(_ context.Context, _ *dispatcher, n int32) error {
		if n <= redirects {
			return redirect.To(holder.address)
		}
		return nil
	})
	router := NewRouter(connect(t, first.address), dial, patience)
	t.Cleanup(router.Close)
	client, scope := internalv1.NewDispatchServiceClient(router), &internalv1.Scope{WorkspacePath: "/w"}
	execute = func() error {
		_, err := client.Execute(t.Context(), &internalv1.ExecuteRequest{Authority: &internalv1.Authority{Scope: scope}})
		return err
	}
	enforce = func() error {
		_, err := client.Enforce(t.Context(), &internalv1.EnforceRequest{Scope: scope})
		return err
	}
	return first, execute, enforce
}

func TestARedirectIsFollowedAndRemembered(t *testing.T) {
	t.Parallel()
	holder := newDispatcher(t, succeed)
	first, execute, enforce := routed(t, holder, 100, time.Minute)
	check(t, execute())
	check(t, enforce())
	same(t, [2]int32{first.calls.Load(), holder.calls.Load()}, [2]int32{1, 2})
}

func TestACallThatMayHaveRunIsNotSentAgain(t *testing.T) {
	t.Parallel()
	holder := newDispatcher(t, crash)
	first, execute, _ := routed(t, holder, 1, time.Minute)
	same(t, fault.ReasonOf(execute()), fault.ServiceUnavailable)
	same(t, [2]int32{first.calls.Load(), holder.calls.Load()}, [2]int32{1, 1})
	check(t, execute())
}

func TestOtherCallsAreSentAgainAfterACrash(t *testing.T) {
	t.Parallel()
	first, _, enforce := routed(t, newDispatcher(t, crash), 1, time.Minute)
	check(t, enforce())
	same(t, first.calls.Load(), 2)
}

func TestACallThatWasNeverSentWaitsForTheTakeover(t *testing.T) {
	t.Parallel()
	holder := newDispatcher(t, succeed)
	holder.kill()
	first, execute, _ := routed(t, holder, 1, time.Minute)
	check(t, execute())
	same(t, [2]int32{first.calls.Load(), holder.calls.Load()}, [2]int32{2, 0})
}

func TestAHolderThatNeverLetsGoCostsABoundedWait(t *testing.T) {
	t.Parallel()
	holder := newDispatcher(t, succeed)
	holder.kill()
	_, execute, _ := routed(t, holder, 1<<30, 50*time.Millisecond)
	same(t, fault.ReasonOf(execute()), fault.ServiceUnavailable)
}
