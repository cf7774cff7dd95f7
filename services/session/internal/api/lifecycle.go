package api

import (
	"context"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

func (s *Sessions) CreateSession(ctx context.Context, req *reinsv1.CreateSessionRequest) (*reinsv1.CreateSessionResponse, error) {
	session, err := s.engine.Create(ctx, mutation(ctx, req), req.Session)
	return &reinsv1.CreateSessionResponse{Session: session}, err
}

func (s *Sessions) UpdateSession(ctx context.Context, req *reinsv1.UpdateSessionRequest) (*reinsv1.UpdateSessionResponse, error) {
	session, err := s.engine.Update(ctx, mutation(ctx, req), req)
	return &reinsv1.UpdateSessionResponse{Session: session}, err
}

func (s *Sessions) ResumeSession(ctx context.Context, req *reinsv1.ResumeSessionRequest) (*reinsv1.ResumeSessionResponse, error) {
	session, err := s.engine.Resume(ctx, mutation(ctx, req))
	return &reinsv1.ResumeSessionResponse{Session: session}, err
}

func (s *Sessions) ForkSession(ctx context.Context, req *reinsv1.ForkSessionRequest) (*reinsv1.ForkSessionResponse, error) {
	session, err := s.engine.Fork(ctx, mutation(ctx, req), req)
	return &reinsv1.ForkSessionResponse{Session: session}, err
}

func (s *Sessions) StopSession(ctx context.Context, req *reinsv1.StopSessionRequest) (*reinsv1.StopSessionResponse, error) {
	session, err := s.engine.Stop(ctx, mutation(ctx, req))
	return &reinsv1.StopSessionResponse{Session: session}, err
}

func (s *Sessions) NewConversation(ctx context.Context, req *reinsv1.NewConversationRequest) (*reinsv1.NewConversationResponse, error) {
	session, err := s.engine.NewConversation(ctx, mutation(ctx, req))
	return &reinsv1.NewConversationResponse{Session: session}, err
}

func (s *Sessions) DeleteSession(ctx context.Context, req *reinsv1.DeleteSessionRequest) (*reinsv1.DeleteSessionResponse, error) {
	return &reinsv1.DeleteSessionResponse{}, s.engine.Delete(ctx, mutation(ctx, req))
}
