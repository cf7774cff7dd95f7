package state

import (
	"slices"

	"github.com/reins/reins/gen/reins/internalv1"
)

// maxUntoldJobs bounds the news that waits for the model. The oldest gives way.
const maxUntoldJobs = 32

// noteJobs takes in what dispatch reported. jobs is nil if they are as recorded.
func (s State) noteJobs(count uint32, jobs *internalv1.Jobs) {
	switch s.RunningJobs = count; {
	case jobs == nil:
		return
	// A dispatch that has restarted has none of the old jobs.
	case s.Jobs != nil && jobs.Instance != s.Jobs.Instance:
		s.LostJobs = slices.Concat(s.LostJobs, s.Jobs.Running)
		s.noteEnds(nil, jobs.Known)
	// Calls that run side by side bring their lists in any order.
	case jobs.Serial < s.Jobs.GetSerial():
		return
	default:
		s.noteEnds(s.Jobs.GetKnown(), jobs.Known)
	}
	s.Jobs = jobs
}

// noteEnds keeps for the model each end that is new, unless the job tool has shown it.
func (s State) noteEnds(before, now []*internalv1.Job) {
	for _, job := range now {
		switch i := slices.IndexFunc(before, sameJob(job)); {
		case job.EndShown:
			s.UntoldJobs = slices.DeleteFunc(s.UntoldJobs, sameJob(job))
		case job.Ending != "" && (i < 0 || before[i].Ending == ""):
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

func sameJob(job *internalv1.Job) func(*internalv1.Job) bool {
	return func(other *internalv1.Job) bool { return other.Id == job.Id && other.Started == job.Started }
}

// AwaitsJob reports whether a job was running when dispatch last told of them.
func (s State) AwaitsJob() bool {
	return slices.ContainsFunc(s.Jobs.GetKnown(), func(job *internalv1.Job) bool { return job.Ending == "" })
}
