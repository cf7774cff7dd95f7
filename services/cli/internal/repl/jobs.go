package repl

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
)

// Jobs returns the session's jobs, those that have lately ended too.
func (c Chat) Jobs(ctx context.Context) ([]*reinsv1.Job, error) {
	r, err := c.Client.Sessions.ListJobs(ctx, &reinsv1.ListJobsRequest{SessionId: c.Session})
	return r.GetJobs(), err
}

// Running returns those of some jobs that have not ended.
func Running(jobs []*reinsv1.Job) []*reinsv1.Job {
	return slices.DeleteFunc(slices.Clone(jobs), func(job *reinsv1.Job) bool { return job.GetEnding() != "" })
}

// Job returns the job with a number.
func (c Chat) Job(ctx context.Context, number string) (*reinsv1.Job, error) {
	id, err := strconv.ParseUint(number, 10, 32)
	if err != nil {
		return nil, Usagef("give a job's number, as in /jobs 1 or /jobs stop 1")
	}
	jobs, err := c.Jobs(ctx)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(jobs, func(job *reinsv1.Job) bool { return uint64(job.GetId()) == id }); i >= 0 {
		return jobs[i], nil
	}
	return nil, Usagef("there is no job %d; /jobs lists them", id)
}

func (c Chat) jobs(ctx context.Context, argument string) (Reply, error) {
	if argument == "" {
		jobs, err := c.Jobs(ctx)
		if err != nil {
			return Reply{}, err
		}
		return Reply{Text: c.Screen.Jobs(jobs)}, nil
	}
	word, number := cutWord(argument)
	if word != "stop" {
		number = argument
	}
	job, err := c.Job(ctx, number)
	switch {
	case err != nil:
		return Reply{}, err
	case word != "stop":
		output, err := c.Output(ctx, job.GetCallId())
		return Reply{Text: render.Lines(strings.TrimRight(render.Clean(output), "\n"), c.Screen.Note(render.JobState(job)))}, err
	case job.GetEnding() != "":
		return Reply{Text: c.Screen.Note(render.JobState(job))}, nil
	}
	return done(c.Client.Sessions.StopJob(ctx, &reinsv1.StopJobRequest{SessionId: c.Session, JobId: job.GetId()}))
}

// Output returns what a job or a long command has printed so far. Of a very long one it keeps the start and the end.
func (c Chat) Output(ctx context.Context, callID string) (string, error) {
	var text strings.Builder
	request, end := &reinsv1.ReadCommandOutputRequest{SessionId: c.Session, CallId: callID}, uint64(0)
	for next := uint64(0); next == 0 || next < end; {
		page, err := c.Client.Sessions.ReadCommandOutput(ctx, request)
		if err != nil {
			return "", err
		} else if page.GetNextOffset() <= next {
			break
		}
		// What a job prints from now on is not waited for.
		if end == 0 {
			end = page.GetSize()
		}
		if page.GetOffset() > next {
			fmt.Fprintf(&text, "\n[%d bytes are left out here.]\n", page.GetOffset()-next)
		}
		text.WriteString(page.GetText())
		if next, request.Offset = page.GetNextOffset(), page.GetNextOffset(); next >= maxWholeBytes/2 {
			request.Offset = max(next, end-min(end, maxWholeBytes/2))
		}
	}
	return text.String(), nil
}

// CompleteJobs is Complete for the argument of /jobs.
func CompleteJobs(jobs []*reinsv1.Job, start string) (lines []*reinsv1.Choice) {
	offer := func(verb string, jobs []*reinsv1.Job) {
		for _, job := range jobs {
			if line := fmt.Sprint("/jobs ", verb, job.GetId()); strings.HasPrefix(line, start) {
				lines = append(lines, &reinsv1.Choice{Name: line, Description: job.GetCommand()})
			}
		}
	}
	offer("", jobs)
	offer("stop ", Running(jobs))
	return lines
}
