package driver_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/driver"
	"github.com/reins/reins/services/internal/bus"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/internal/rpc"
)

// stoppingSession hands over each request, and turns it away.
type stoppingSession struct {
	internalv1.UnimplementedGoalServiceServer
	requests chan *internalv1.ContinueGoalRequest
}

func (s stoppingSession) ContinueGoal(ctx context.Context, req *internalv1.ContinueGoalRequest) (*internalv1.ContinueGoalResponse, error) {
	select {
	case s.requests <- req:
	case <-ctx.Done():
	}
	return nil, fault.New(fault.ServiceUnavailable, "stopping")
}

func TestTheDriverRepeatsItsDecisionUntilSessionTakesIt(t *testing.T) {
	for rounds, reason := range map[uint32]string{1: "", 2: "max_rounds"} {
		t.Run("reason="+reason, func(t *testing.T) {
			t.Parallel()
			log, session := slog.New(slog.DiscardHandler), stoppingSession{requests: make(chan *internalv1.ContinueGoalRequest)}
			server := rpc.NewServer(rpc.ServerOptions{Guard: identity.Services{Token: "t"}, Log: log})
			internalv1.RegisterGoalServiceServer(server, session)
			events := bus.Embedded(t.TempDir(), log)
			var running sync.WaitGroup
			t.Cleanup(events.Close)
			t.Cleanup(running.Wait)
			running.Go(func() {
				driver.Run(t.Context(), events, internalv1.NewGoalServiceClient(server.Connect(identity.ServiceHeader, "t")), log)
			})

			event := &internalv1.IdleEvent{Tenant: "a", SessionId: "s", IdlePoint: 9, Goal: &reinsv1.Goal{
				Revision: 4, Budgets: &reinsv1.GoalBudgets{MaxRounds: proto.Uint32(2)}, Spent: &reinsv1.GoalSpend{Rounds: rounds},
			}}
			err := events.PublishIdle(t.Context(), event)
			for attempt := 0; err != nil && attempt < 30; attempt++ {
				err = events.PublishIdle(t.Context(), event)
			}
			if err != nil {
				t.Fatal(err)
			}
			want := &internalv1.ContinueGoalRequest{Tenant: "a", SessionId: "s", Revision: 4, IdlePoint: 9, BlockReason: reason}
			for range 2 {
				if got := <-session.requests; !proto.Equal(got, want) {
					t.Fatalf("got %v, want %v", got, want)
				}
			}
		})
	}
}
