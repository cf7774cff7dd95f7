package render

import (
	"fmt"
	"strings"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// Jobs lists background jobs.
func (s Screen) Jobs(jobs []*reinsv1.Job) string {
	if len(jobs) == 0 {
		return s.Note("There are no jobs.")
	}
	var rows [][]string
	for _, job := range jobs {
		state := s.Paint(Dim, jobEnding(job))
		if job.GetEnding() == "" {
			state = s.Paint(Good, "running") + s.Paint(Dim, " "+max(time.Since(job.GetStartedAt().AsTime()), 0).Truncate(time.Second).String())
		}
		rows = append(rows, []string{s.Paint(Accent, fmt.Sprintf("%3d", job.GetId())), state, OneLine(job.GetCommand())})
	}
	return s.Table(rows)
}

// JobState says in a line how a job stands.
func JobState(job *reinsv1.Job) string {
	state := "is running"
	if job.GetEnding() != "" {
		state = "has ended (" + jobEnding(job) + ")"
	}
	return fmt.Sprintf("Job %d %s: %s", job.GetId(), state, OneLine(job.GetCommand()))
}

// jobEnding leaves out the advice that is meant for a model.
func jobEnding(job *reinsv1.Job) string {
	ending := job.GetEnding()
	if i := strings.IndexAny(ending, ",;"); i >= 0 {
		ending = ending[:i]
	}
	return OneLine(ending)
}
