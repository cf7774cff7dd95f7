package state

import (
	"slices"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// maxUntoldJobs bounds the news that waits for the model. The oldest gives way.
const maxUntoldJobs = 32

// noteJobs takes in what dispatch reported with an event, which has no list if that is as recorded.
func (s State) noteJobs(e Entry, count uint32) {
	jobs := e.Host.GetJobs()
	switch {
	case jobs == nil:
		s.RunningJobs = count
		return
	// A dispatch that has restarted has none of the old jobs.
	case s.Jobs != nil && jobs.Instance != s.Jobs.Instance:
		s.LostJobs = slices.Concat(s.LostJobs, s.Jobs.Running)
		s.noteEnds(e, nil, jobs.Known)
	// Calls that run side by side bring their lists in any order.
	case jobs.Serial < s.Jobs.GetSerial():
		return
	default:
		s.noteEnds(e, s.Jobs.GetKnown(), jobs.Known)
	}
	s.RunningJobs, s.Jobs = count, jobs
}

// noteEnds adds each job that has newly ended to those that the model must be told of. It takes a job
// off that list when a result of the job tool shows its end to an agent that it is news for. Only
// a result counts: if a survey is the first to say that the end was shown, the result was lost.
func (s State) noteEnds(e Entry, before, now []*internalv1.Job) {
	for _, job := range now {
		var was *internalv1.Job
		if i := slices.IndexFunc(before, sameJob(job)); i >= 0 {
			was = before[i]
		}
		switch {
		case job.EndShown && !was.GetEndShown() && e.GetToolFinished() != nil && s.isNewsFor(e.AgentId, job):
			s.UntoldJobs = slices.DeleteFunc(s.UntoldJobs, sameJob(job))
		case job.Ending != "" && was.GetEnding() == "":
			s.UntoldJobs = append(s.UntoldJobs, job)
		}
	}
	for _, job := range before {
		// Dispatch forgets a session that has long been idle.
		if job.Ending == "" && !slices.ContainsFunc(now, sameJob(job)) {
			s.UntoldJobs = append(s.UntoldJobs, job)
		}
	}
	s.UntoldJobs = s.UntoldJobs[max(len(s.UntoldJobs)-maxUntoldJobs, 0):]
}

// isNewsFor is true of the crew that started a job, and of the session's own agent, which gets what no crew has been told.
func (s State) isNewsFor(agent string, job *internalv1.Job) bool {
	return agent == Root || slices.ContainsFunc(s.Thread(agent).Items, func(item *internalv1.Item) bool {
		return slices.ContainsFunc(item.GetReply().GetCalls(), func(call *reinsv1.ToolCall) bool { return call.Id == job.CallId })
	})
}

// EndedJobs returns those of whose end an agent has yet to be told.
func (s State) EndedJobs(agent string) []*internalv1.Job {
	return slices.DeleteFunc(slices.Clone(s.UntoldJobs), func(job *internalv1.Job) bool { return !s.isNewsFor(agent, job) })
}

func sameJob(job *internalv1.Job) func(*internalv1.Job) bool {
	return func(other *internalv1.Job) bool { return other.Id == job.Id && other.Started == job.Started }
}

// AwaitsJob reports whether a job was running when dispatch last told of them.
func (s State) AwaitsJob() bool {
	return slices.ContainsFunc(s.Jobs.GetKnown(), func(job *internalv1.Job) bool { return job.Ending == "" })
}
