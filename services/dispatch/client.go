package dispatch

import (
	"context"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/dispatch/internal/command"
)

// EndJob stops one job, and returns when it is gone.
func (s *Service) EndJob(_ context.Context, req *internalv1.EndJobRequest) (*internalv1.EndJobResponse, error) {
	session, leave, err := s.runner.Session(req.GetScope())
	if err != nil {
		return nil, err
	}
	defer leave()
	line, err := command.EndJob(session, int(req.GetId()))
	return &internalv1.EndJobResponse{Command: line}, err
}

// ReadKeptOutput returns a page of what a job or a long command has printed.
func (s *Service) ReadKeptOutput(_ context.Context, req *internalv1.ReadKeptOutputRequest) (*internalv1.ReadKeptOutputResponse, error) {
	session, leave, err := s.runner.Session(req.GetScope())
	if err != nil {
		return nil, err
	}
	defer leave()
	output, err := command.ReadKept(session, req.GetCallId(), req.GetOffset())
	return &internalv1.ReadKeptOutputResponse{Output: output}, err
}

// MatchFiles completes a file's name.
func (s *Service) MatchFiles(ctx context.Context, req *internalv1.MatchFilesRequest) (*internalv1.MatchFilesResponse, error) {
	found, err := s.project(ctx, req.GetAuthority()).Match(req.GetQuery(), int(req.GetLimit()))
	return &internalv1.MatchFilesResponse{Found: found}, err
}

// FetchFile returns a page of a file that the session may read.
func (s *Service) FetchFile(ctx context.Context, req *internalv1.FetchFileRequest) (*internalv1.FetchFileResponse, error) {
	file, err := s.project(ctx, req.GetAuthority()).Fetch(req.GetPath(), req.GetOffset())
	return &internalv1.FetchFileResponse{File: file}, err
}

// ReadOutput returns what a running command has printed since an offset.
func (s *Service) ReadOutput(ctx context.Context, req *internalv1.ReadOutputRequest) (*internalv1.ReadOutputResponse, error) {
	session, leave, err := s.runner.Session(req.GetScope())
	if err != nil {
		return nil, err
	}
	defer leave()
	return &internalv1.ReadOutputResponse{Piece: command.ReadOutput(ctx, session, req.GetNumber(), int64(req.GetOffset()))}, nil
}
