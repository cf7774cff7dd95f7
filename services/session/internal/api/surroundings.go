package api

import (
	"context"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

func (s *Sessions) ListJobs(ctx context.Context, req *reinsv1.ListJobsRequest) (*reinsv1.ListJobsResponse, error) {
	jobs, err := s.engine.Jobs(ctx, caller(ctx, req.SessionId))
	return &reinsv1.ListJobsResponse{Jobs: jobs}, err
}

func (s *Sessions) StopJob(ctx context.Context, req *reinsv1.StopJobRequest) (*reinsv1.StopJobResponse, error) {
	return &reinsv1.StopJobResponse{}, s.engine.StopJob(ctx, mutation(ctx, req), req.JobId)
}

func (s *Sessions) ReadCommandOutput(ctx context.Context, req *reinsv1.ReadCommandOutputRequest) (*reinsv1.ReadCommandOutputResponse, error) {
	return s.engine.CommandOutput(ctx, caller(ctx, req.SessionId), req)
}

func (s *Sessions) GetBranch(ctx context.Context, req *reinsv1.GetBranchRequest) (*reinsv1.GetBranchResponse, error) {
	return s.engine.Branch(ctx, caller(ctx, req.SessionId))
}

func (s *Sessions) FindFiles(ctx context.Context, req *reinsv1.FindFilesRequest) (*reinsv1.FindFilesResponse, error) {
	return s.engine.FindFiles(ctx, caller(ctx, req.SessionId), req)
}

func (s *Sessions) FetchSessionFile(ctx context.Context, req *reinsv1.FetchSessionFileRequest) (*reinsv1.FetchSessionFileResponse, error) {
	return s.engine.ReadFile(ctx, caller(ctx, req.SessionId), req)
}
