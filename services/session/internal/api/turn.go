package api

import (
	"context"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

func (s *Sessions) Run(req *reinsv1.RunRequest, stream reinsv1.SessionService_RunServer) error {
	ctx := stream.Context()
	return s.engine.Run(ctx, mutation(ctx, req), req, func(event *reinsv1.Event) error {
		return stream.Send(&reinsv1.RunResponse{Event: event})
	})
}

func (s *Sessions) RunCommand(req *reinsv1.RunCommandRequest, stream reinsv1.SessionService_RunCommandServer) error {
	ctx := stream.Context()
	return s.engine.RunCommand(ctx, mutation(ctx, req), req, func(event *reinsv1.Event) error {
		return stream.Send(&reinsv1.RunCommandResponse{Event: event})
	})
}

func (s *Sessions) SendInput(ctx context.Context, req *reinsv1.SendInputRequest) (*reinsv1.SendInputResponse, error) {
	return s.engine.Send(ctx, mutation(ctx, req), &reinsv1.Input{Text: req.Text, RequestClass: req.RequestClass, OutputSchema: req.OutputSchema}, req.Attachments...)
}

func (s *Sessions) SteerTurn(ctx context.Context, req *reinsv1.SteerTurnRequest) (*reinsv1.SteerTurnResponse, error) {
	sent, err := s.engine.Send(ctx, mutation(ctx, req), &reinsv1.Input{Text: req.Text, Steer: true}, req.Attachments...)
	return &reinsv1.SteerTurnResponse{Session: sent.GetSession(), InputId: sent.GetInputId()}, err
}

func (s *Sessions) CancelTurn(ctx context.Context, req *reinsv1.CancelTurnRequest) (*reinsv1.CancelTurnResponse, error) {
	return s.engine.Cancel(ctx, mutation(ctx, req), req.InputId)
}

func (s *Sessions) AnswerInteraction(ctx context.Context, req *reinsv1.AnswerInteractionRequest) (*reinsv1.AnswerInteractionResponse, error) {
	session, err := s.engine.Answer(ctx, mutation(ctx, req), req.InteractionId, req.Answer)
	return &reinsv1.AnswerInteractionResponse{Session: session}, err
}

func (s *Sessions) RestoreFiles(ctx context.Context, req *reinsv1.RestoreFilesRequest) (*reinsv1.RestoreFilesResponse, error) {
	return s.engine.Restore(ctx, mutation(ctx, req), req)
}

func (s *Sessions) Compact(ctx context.Context, req *reinsv1.CompactRequest) (*reinsv1.CompactResponse, error) {
	session, err := s.engine.Compact(ctx, mutation(ctx, req), req.Instructions)
	return &reinsv1.CompactResponse{Session: session}, err
}
