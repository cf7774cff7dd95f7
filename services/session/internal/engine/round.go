package engine

import (
	"cmp"
	"context"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/session/internal/prompt"
	"github.com/reins/reins/services/session/internal/state"
)

// The wait before an idle event is published again doubles, up to maxRepublish.
const (
	defaultRepublish = 250 * time.Millisecond
	maxRepublish     = 4 * time.Second
)

// announcer publishes one idle point until it is no longer current.
type announcer struct {
	revision, idlePoint uint64
	cancel              context.CancelFunc
}

func (a *announcer) stop() {
	if a.cancel != nil {
		a.cancel()
	}
	*a = announcer{}
}

// announce follows each commit. It stops publishing an idle event that is no longer current, and
// starts on a new one if an armed Goal waits for its next round.
func (s *session) announce() {
	if s.st.Admits(s.announcer.revision, s.announcer.idlePoint) {
		return
	}
	s.announcer.stop()
	if s.st.Status != state.Continuing {
		return
	}
	event := &internalv1.IdleEvent{Tenant: s.tenant, SessionId: s.id, IdlePoint: s.st.IdlePoint, Goal: proto.CloneOf(s.st.Goal())}
	event.Goal.Objective, event.Goal.Declaration = "", ""
	ctx, cancel := context.WithCancel(s.context())
	s.announcer = announcer{revision: event.Goal.Revision, idlePoint: event.IdlePoint, cancel: cancel}
	s.e.spawn(func(context.Context) {
		first := cmp.Or(s.e.Republish, defaultRepublish)
		for wait := first; ctx.Err() == nil; wait = min(2*wait, maxRepublish) {
			if err := s.e.Idle.PublishIdle(ctx, event); err != nil && ctx.Err() == nil && wait == first {
				s.e.Log.Warn("a Goal's next round waits for NATS", "session", s.id, "error", err)
			}
			select {
			case <-ctx.Done():
			case <-time.After(wait):
			}
		}
	})
}

// Continue acts on the driver's answer to an idle event, if that is still current.
func (e *Engine) Continue(ctx context.Context, req *internalv1.ContinueGoalRequest) (admitted bool, err error) {
	admitted, err = with(ctx, e, Call{Tenant: req.Tenant, Session: req.SessionId}, reading, func(s *session) (bool, error) {
		// A session whose Goal is armed has an owner, or has just been given one.
		if !s.owned() || !s.st.Admits(req.Revision, req.IdlePoint) {
			return false, nil
		}
		if err := s.continueGoal(ctx, req); err != nil {
			return false, err
		}
		s.trace = trace.SpanContextFromContext(ctx)
		s.advance()
		return true, s.flush()
	})
	if reason := fault.ReasonOf(err); reason == fault.NotFound || reason == fault.SessionDamaged {
		return false, nil
	}
	return admitted, err
}

func (s *session) continueGoal(ctx context.Context, req *internalv1.ContinueGoalRequest) error {
	// The budgets bind even if a driver says otherwise.
	if reason := cmp.Or(goal.Exhausted(s.st.Goal()), req.BlockReason); reason != "" {
		if s.survey(ctx, false); s.gone != nil || !s.st.Admits(req.Revision, req.IdlePoint) {
			return errStale
		}
		s.haltGoal(state.GoalBlocked, goal.Block, reason)
		return nil
	}
	round := s.st.Goal().GetSpent().GetRounds() + 1
	err := s.startTurn(ctx, opening{origin: reinsv1.TurnOrigin_TURN_ORIGIN_ROUND, round: round, request: prompt.Round(round)})
	switch fault.ReasonOf(err) {
	case fault.PostureUnresolved, fault.BackendUnresolved, fault.QuotaExceeded, fault.InvalidArgument, fault.Forbidden, fault.WorkspaceUnavailable:
		s.logFailure(failed(err))
		s.notice("The Goal's next round could not start: " + fault.Message(err))
		s.disarm(goal.TurnFailed)
		return nil
	default:
		// An outage or a full server passes, and the idle event will come again.
		return err
	}
}
