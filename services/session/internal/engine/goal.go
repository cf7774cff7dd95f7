package engine

import (
	"cmp"
	"context"
	"strings"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/session/internal/admission"
	"github.com/reins/reins/services/session/internal/state"
	"github.com/reins/reins/services/session/internal/valid"
)

// SetGoal sets and arms a Goal, in place of any other.
func (e *Engine) SetGoal(ctx context.Context, call Call, objective string, budgets *reinsv1.GoalBudgets, files ...*reinsv1.Attachment) (*reinsv1.Session, error) {
	attached, err := e.attach(ctx, call, files)
	if err != nil {
		return nil, err
	}
	return e.mutate(ctx, call, func(s *session) error {
		parts, err := attached.copies()
		if err != nil {
			return err
		}
		return s.setRunnableGoal(ctx, objective, budgets, parts)
	})
}

func (s *session) setRunnableGoal(ctx context.Context, objective string, budgets *reinsv1.GoalBudgets, parts []*reinsv1.Part) error {
	if err := cmp.Or(s.limit().Text("the objective", objective), valid.Budgets(budgets), s.checkRunnable(ctx)); err != nil {
		return err
	}
	return s.setGoal(objective, budgets, parts...)
}

func (s *session) setGoal(objective string, budgets *reinsv1.GoalBudgets, parts ...*reinsv1.Part) error {
	defaults := s.e.Config.Current().Goal
	return s.changeGoal(state.GoalSet, func(*reinsv1.Goal) (*reinsv1.Goal, error) {
		return goal.Set(s.st.GoalRevision, objective, budgets, &reinsv1.GoalBudgets{
			MaxRounds: new(uint32(defaults.MaxRounds)), MaxRoundsWithoutProgress: new(uint32(defaults.MaxRoundsWithoutProgress)),
		}), nil
	}, parts...)
}

// checkRunnable tells the human now what would otherwise stop the first round.
func (s *session) checkRunnable(ctx context.Context) error {
	tenant, err := s.e.tenant(s.tenant)
	if err != nil {
		return err
	}
	_, noBackend := openableBackend(tenant, s.st.Settings.Backend, s.st.Settings.Model)
	_, noPosture := findPosture(tenant, s.st.Controls().Posture)
	return cmp.Or(noBackend, noPosture, admission.CheckSpend(ctx, s.e.Store, tenant, s.st.Usage, s.st.Origin.Caps))
}

// EditGoal changes the objective or the budgets, and keeps the rest.
func (e *Engine) EditGoal(ctx context.Context, call Call, objective string, budgets *reinsv1.GoalBudgets) (*reinsv1.Session, error) {
	return e.mutate(ctx, call, func(s *session) error {
		if err := cmp.Or(e.limit(call.Tenant).Size("the objective", objective), valid.Budgets(budgets)); err != nil {
			return err
		}
		return s.changeGoal(state.GoalEdited, func(g *reinsv1.Goal) (*reinsv1.Goal, error) {
			return goal.Edit(g, strings.TrimSpace(objective), budgets)
		})
	})
}

// PauseGoal starts no further round.
func (e *Engine) PauseGoal(ctx context.Context, call Call) (*reinsv1.Session, error) {
	return e.mutate(ctx, call, func(s *session) error {
		return s.changeGoal(state.GoalPaused, func(g *reinsv1.Goal) (*reinsv1.Goal, error) { return goal.Pause(g, goal.ByHuman) })
	})
}

// ResumeGoal arms the Goal again.
func (e *Engine) ResumeGoal(ctx context.Context, call Call) (*reinsv1.Session, error) {
	return e.mutate(ctx, call, func(s *session) error {
		if err := s.checkRunnable(ctx); err != nil {
			return err
		}
		return s.changeGoal(state.GoalResumed, goal.Resume)
	})
}

// ResumeInterrupted arms the Goal if a restore disarmed it. If not, it returns nil.
func (e *Engine) ResumeInterrupted(ctx context.Context, call Call) (*reinsv1.SessionSummary, error) {
	var armed bool
	view, err := e.mutate(ctx, call, func(s *session) error {
		if armed = goal.Interrupted(s.st.Goal()); !armed {
			return nil
		}
		if err := s.checkRunnable(ctx); err != nil {
			return err
		}
		return s.changeGoal(state.GoalResumed, goal.Rearm)
	})
	if err != nil || !armed {
		return nil, err
	}
	return view.Summary, nil
}

// ClearGoal removes the Goal, and ends its round. Queued input then runs.
func (e *Engine) ClearGoal(ctx context.Context, call Call) (*reinsv1.Session, error) {
	stop, err := with(ctx, e, call, changing, func(s *session) (storedStop, error) {
		_, err := s.apply(ctx, call, func(s *session) error {
			if s.st.Goal() == nil {
				return nil
			}
			if s.st.InRound() {
				s.halt(stopped(reinsv1.StopReason_STOP_REASON_CANCELLED, "the Goal was cleared").within(enforceWait-time.Second), false)
			}
			return s.changeGoal(state.GoalCleared, func(*reinsv1.Goal) (*reinsv1.Goal, error) { return nil, nil })
		})
		if err != nil {
			return storedStop{}, err
		}
		return s.storedStop(), nil
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := answerWithin(ctx, enforceWait)
	defer cancel()
	return e.awaitStop(ctx, call, stop)
}

// changeGoal applies a transition. One that ends the Goal carries the facts, so
// the workspace should just have been surveyed.
func (s *session) changeGoal(change string, transition func(*reinsv1.Goal) (*reinsv1.Goal, error), parts ...*reinsv1.Part) error {
	next, err := transition(s.st.Goal())
	if err != nil {
		return fault.New(fault.GoalState, "%w", err)
	}
	changed := &reinsv1.GoalChanged{Goal: next, Change: change, Parts: parts}
	if change == state.GoalCompleted || change == state.GoalBlocked {
		changed.Facts = s.st.Facts(s.st.Conversation.GoalTally)
	}
	s.emit(&reinsv1.Event{Kind: &reinsv1.Event_GoalChanged{GoalChanged: changed}})
	if r := s.run.Load(); r != nil {
		r.limitTime()
	}
	return nil
}

// haltGoal applies one of the host's own stops, which every active Goal allows.
func (s *session) haltGoal(change string, halt func(*reinsv1.Goal, string) (*reinsv1.Goal, error), reason string) {
	if s.st.Goal().GetPhase() == goal.Active {
		_ = s.changeGoal(change, func(g *reinsv1.Goal) (*reinsv1.Goal, error) { return halt(g, reason) })
	}
}

func (s *session) disarm(reason string) {
	if goal.Runnable(s.st.Goal()) {
		s.haltGoal(state.GoalDisarmed, goal.Disarm, reason)
	}
}

func (s *session) blockIfOverspent() bool {
	budget := goal.Overspent(s.st.Goal())
	if budget != "" {
		s.haltGoal(state.GoalBlocked, goal.Block, budget)
	}
	return budget != ""
}
