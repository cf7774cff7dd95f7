package prompt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// mostListed bounds each list of hosts, checks, files or steps.
const mostListed = 20

func hostList(hosts []string) string {
	switch {
	case len(hosts) == 0:
		return "none"
	case slices.Contains(hosts, "*"):
		return "all"
	case len(hosts) > mostListed:
		return fmt.Sprintf("%s and %d more", strings.Join(hosts[:mostListed], ", "), len(hosts)-mostListed)
	}
	return strings.Join(hosts, ", ")
}

func latest(checks []*reinsv1.Check) []*reinsv1.Check { return checks[max(0, len(checks)-mostListed):] }

// Recorded follows a call's result, and says how the host has recorded its checks.
func Recorded(checks []*reinsv1.Check) string {
	if len(checks) == 0 {
		return ""
	}
	return render("recorded", latest(checks))
}

// EndedJobs tells of background jobs that have ended, each with those of the checks that it ran.
func EndedJobs(jobs []*internalv1.Job, checks []*reinsv1.Check) string {
	type endedJob struct {
		Job    *internalv1.Job
		Checks []*reinsv1.Check
	}
	var ended []endedJob
	for _, job := range jobs {
		ended = append(ended, endedJob{job, latest(slices.DeleteFunc(slices.Clone(checks), func(c *reinsv1.Check) bool { return c.CallId != job.CallId }))})
	}
	return render("ended", ended)
}

// Facts follows the result of a call that ends the Goal.
func Facts(facts *reinsv1.Facts) string {
	files := slices.DeleteFunc(slices.Clone(facts.FilesChanged), (*reinsv1.FileChange).GetIgnored)
	return render("facts", struct {
		Checks    []*reinsv1.Check
		Files     []*reinsv1.FileChange
		MoreFiles bool
		Todos     []*reinsv1.PlanStep
	}{latest(facts.Checks), files[:min(len(files), mostListed)], len(files) > mostListed || facts.FilesIncomplete, facts.OpenTodos[:min(len(facts.OpenTodos), mostListed)]})
}
