// Package driver keeps armed Goals going. For each idle event it decides
// whether another round may start, and tells session.
//
// It keeps no state, and session admits an answer only while the event is
// current. So any number of drivers may run, and any may die at any time.
package driver

import (
	"context"
	"log/slog"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/internal/bus"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/goal"
)

const answerTimeout = 10 * time.Second

// Run answers idle events until ctx ends.
func Run(ctx context.Context, events *bus.Bus, goals internalv1.GoalServiceClient, log *slog.Logger) {
	events.ConsumeIdle(ctx, func(ctx context.Context, event *internalv1.IdleEvent) error {
		err := answer(ctx, goals, event)
		if err != nil && ctx.Err() == nil {
			log.WarnContext(ctx, "an idle event was not answered, and will come again", "session", event.GetSessionId(), "error", fault.Message(err))
		}
		return err
	})
}

func answer(ctx context.Context, goals internalv1.GoalServiceClient, event *internalv1.IdleEvent) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	_, err := goals.ContinueGoal(ctx, &internalv1.ContinueGoalRequest{
		Tenant:      event.GetTenant(),
		SessionId:   event.GetSessionId(),
		Revision:    event.GetGoal().GetRevision(),
		IdlePoint:   event.GetIdlePoint(),
		BlockReason: goal.Exhausted(event.GetGoal()),
	})
	switch fault.ReasonOf(err) {
	case fault.NotFound, fault.SessionDamaged:
		return nil // no answer will ever be admitted
	}
	return err
}
