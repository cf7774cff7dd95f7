package api

import (
	"context"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/session/internal/engine"
)

func (s *Sessions) SetGoal(ctx context.Context, req *reinsv1.SetGoalRequest) (*reinsv1.SetGoalResponse, error) {
	var session *reinsv1.Session
	var err error
	switch {
	case !req.Edit:
		session, err = s.engine.SetGoal(ctx, mutation(ctx, req), req.Objective, req.Budgets, req.Attachments...)
	case len(req.Attachments) > 0:
		err = fault.New(fault.InvalidArgument, "attachments do not go with edit; send them with SendInput or SteerTurn")
	default:
		session, err = s.engine.EditGoal(ctx, mutation(ctx, req), req.Objective, req.Budgets)
	}
	return &reinsv1.SetGoalResponse{Session: session}, err
}

func (s *Sessions) PauseGoal(ctx context.Context, req *reinsv1.PauseGoalRequest) (*reinsv1.PauseGoalResponse, error) {
	session, err := s.engine.PauseGoal(ctx, mutation(ctx, req))
	return &reinsv1.PauseGoalResponse{Session: session}, err
}

func (s *Sessions) ResumeGoal(ctx context.Context, req *reinsv1.ResumeGoalRequest) (*reinsv1.ResumeGoalResponse, error) {
	session, err := s.engine.ResumeGoal(ctx, mutation(ctx, req))
	return &reinsv1.ResumeGoalResponse{Session: session}, err
}

func (s *Sessions) ClearGoal(ctx context.Context, req *reinsv1.ClearGoalRequest) (*reinsv1.ClearGoalResponse, error) {
	session, err := s.engine.ClearGoal(ctx, mutation(ctx, req))
	return &reinsv1.ClearGoalResponse{Session: session}, err
}

// Goals serves GoalService, for the driver.
type Goals struct {
	internalv1.UnimplementedGoalServiceServer
	engine *engine.Engine
}

// NewGoals returns the handlers of GoalService.
func NewGoals(e *engine.Engine) *Goals { return &Goals{engine: e} }

func (g *Goals) ContinueGoal(ctx context.Context, req *internalv1.ContinueGoalRequest) (*internalv1.ContinueGoalResponse, error) {
	admitted, err := g.engine.Continue(ctx, req)
	return &internalv1.ContinueGoalResponse{Admitted: admitted}, err
}
