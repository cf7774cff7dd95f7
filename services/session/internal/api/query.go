package api

import (
	"context"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

func (s *Sessions) GetSession(ctx context.Context, req *reinsv1.GetSessionRequest) (*reinsv1.GetSessionResponse, error) {
	session, err := s.engine.Get(ctx, caller(ctx, req.SessionId))
	return &reinsv1.GetSessionResponse{Session: session}, err
}

func (s *Sessions) GetTurn(ctx context.Context, req *reinsv1.GetTurnRequest) (*reinsv1.GetTurnResponse, error) {
	turn, err := s.engine.Turn(ctx, caller(ctx, req.SessionId), req)
	return &reinsv1.GetTurnResponse{Turn: turn}, err
}

func (s *Sessions) ListTurns(ctx context.Context, req *reinsv1.ListTurnsRequest) (*reinsv1.ListTurnsResponse, error) {
	return s.engine.Turns(ctx, caller(ctx, req.SessionId), req)
}

func (s *Sessions) GetFacts(ctx context.Context, req *reinsv1.GetFactsRequest) (*reinsv1.GetFactsResponse, error) {
	return s.engine.Facts(ctx, caller(ctx, req.SessionId))
}

func (s *Sessions) GetTurnDiff(ctx context.Context, req *reinsv1.GetTurnDiffRequest) (*reinsv1.GetTurnDiffResponse, error) {
	return s.engine.Diff(ctx, caller(ctx, req.SessionId), req)
}

func (s *Sessions) GetPart(ctx context.Context, req *reinsv1.GetPartRequest) (*reinsv1.GetPartResponse, error) {
	return s.engine.Part(ctx, caller(ctx, req.SessionId), req.Hash, req.Offset)
}

func (s *Sessions) GetUsage(ctx context.Context, req *reinsv1.GetUsageRequest) (*reinsv1.GetUsageResponse, error) {
	return s.engine.Usage(ctx, caller(ctx, req.SessionId))
}

func (s *Sessions) Explain(ctx context.Context, req *reinsv1.ExplainRequest) (*reinsv1.ExplainResponse, error) {
	explanation, err := s.engine.Explain(ctx, caller(ctx, req.SessionId), req)
	return &reinsv1.ExplainResponse{Explanation: explanation}, err
}

func (s *Sessions) ListChoices(ctx context.Context, _ *reinsv1.ListChoicesRequest) (*reinsv1.ListChoicesResponse, error) {
	return s.engine.Choices(caller(ctx, ""))
}

func (s *Sessions) CheckHealth(ctx context.Context, _ *reinsv1.CheckHealthRequest) (*reinsv1.CheckHealthResponse, error) {
	return s.engine.Health(ctx, caller(ctx, ""))
}

func (s *Sessions) ListEvents(ctx context.Context, req *reinsv1.ListEventsRequest) (*reinsv1.ListEventsResponse, error) {
	return s.engine.Events(ctx, caller(ctx, req.SessionId), req.Cursor, req.PageSize)
}

func (s *Sessions) WatchSession(req *reinsv1.WatchSessionRequest, stream reinsv1.SessionService_WatchSessionServer) error {
	ctx := stream.Context()
	return s.engine.Watch(ctx, caller(ctx, req.SessionId), req, func(event *reinsv1.Event) error {
		return stream.Send(&reinsv1.WatchSessionResponse{Event: event})
	})
}
