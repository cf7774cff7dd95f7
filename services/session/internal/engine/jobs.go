package engine

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// Jobs returns a session's jobs as dispatch has them now.
func (e *Engine) Jobs(ctx context.Context, call Call) (jobs []*reinsv1.Job, _ error) {
	scope, err := e.Scope(ctx, call)
	if err != nil {
		return nil, err
	}
	found, err := askOnce(ctx, e.Dispatch.Describe, &internalv1.DescribeRequest{Authority: &internalv1.Authority{Scope: scope}})
	for _, job := range found.GetJobs().GetKnown() {
		jobs = append(jobs, &reinsv1.Job{
			Id: job.Id, Command: job.Command, StartedAt: timestamppb.New(time.Unix(0, job.Started)), Ending: job.Ending, CallId: job.CallId,
		})
	}
	return jobs, err
}

// StopJob ends one job, and notes in the log who did.
func (e *Engine) StopJob(ctx context.Context, call Call, id uint32) error {
	var ended *internalv1.EndJobResponse
	_, err := e.mutate(ctx, call, func(s *session) (err error) {
		// A second try must not forget that the first one ended it.
		if request := (&internalv1.EndJobRequest{Scope: s.scope(), Id: id}); ended == nil {
			if s.outside(func() { ended, err = askOnce(ctx, e.Dispatch.EndJob, request) }) != nil {
				return errStale
			} else if err != nil {
				return err
			}
		}
		if _, repeated, err := e.findRequest(ctx, s.id, call); err != nil {
			return err
		} else if repeated {
			return errStale
		}
		if ended.Command != "" {
			s.notice(fmt.Sprintf("Job %d was stopped: %s", id, ended.Command))
			s.surveyBetweenTurns()
		}
		return nil
	})
	return err
}

// CommandOutput returns a page of what a job or a long command has printed.
func (e *Engine) CommandOutput(ctx context.Context, call Call, req *reinsv1.ReadCommandOutputRequest) (*reinsv1.ReadCommandOutputResponse, error) {
	scope, err := e.Scope(ctx, call)
	if err != nil {
		return nil, err
	}
	kept, err := askOnce(ctx, e.Dispatch.ReadKeptOutput, &internalv1.ReadKeptOutputRequest{Scope: scope, CallId: req.CallId, Offset: req.Offset})
	return kept.GetOutput(), err
}
