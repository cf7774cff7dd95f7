package share

import (
	"math"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/reins/reins/services/dispatch/internal/share/procs"
	"github.com/reins/reins/services/internal/config"
)

// ownNice is that of dispatch, with which every command starts.
var ownNice = sync.OnceValue(func() int {
	raw, err := syscall.Getpriority(syscall.PRIO_PROCESS, 0)
	if err != nil {
		return 0
	}
	return 20 - raw // as Linux gives it
})

// isCrowd is true of far more threads than there are processors. A crowd has one waiting on every
// processor at every moment, and so would get more than its part beside a build, whose short
// processes are often two on one processor and none on another. So its weight is halved.
func isCrowd(threads int) bool { return threads > 2*runtime.GOMAXPROCS(0) }

// niceFor returns the priority at which so many threads together weigh as much as one on each
// processor would, or less if the tenant's weight is below the highest. Each step takes away a fifth.
func niceFor(threads, weight, highest int) int {
	const lowest, step = 19, 1.25
	excess := max(float64(threads)/float64(runtime.GOMAXPROCS(0)), 1) * float64(highest) / float64(weight)
	if isCrowd(threads) {
		excess *= 2
	}
	return min(int(math.Round(math.Log(excess)/math.Log(step))), lowest)
}

// prioritize looks at how many threads of each tenant want a processor.
func (k *Keeper) prioritize(active []*tenant) {
	began := time.Now()
	if began.Before(k.prioritizeAt) || !k.config.Current().MultiTenant() {
		return
	}
	defer func() { k.prioritizeAt = time.Now().Add(min(max(longInterval/2, 20*time.Since(began)), time.Second)) }()

	loose := map[*tenant][]procs.Thread{}
	for _, t := range active {
		grouped := 0
		for _, s := range t.busy() {
			if !s.Grouped {
				loose[t] = append(loose[t], procs.Runnable(s.pids())...)
			} else if len(active) > 1 {
				grouped += len(procs.Runnable(s.pids()))
			}
		}
		t.setCrowded(isCrowd(grouped))
	}
	renice(loose)
}

func (t *tenant) setCrowded(crowded bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if g := &t.group; g.Group != nil && g.crowded != crowded {
		g.crowded = crowded
		_ = g.Weigh(g.weight(t.quotas())) // The next change tries again.
	}
}

// renice stands in for cgroups. When the tenants want more processors than there are, it lowers
// the priority of each one's threads by how many it has. An ordinary user cannot raise a priority
// again, so it leaves alone those that sleep: the make that starts the next compiler, for one.
func renice(runnable map[*tenant][]procs.Thread) {
	total, highest := 0, new(config.Quotas).Weight()
	for t, threads := range runnable {
		if total += len(threads); len(threads) > 0 {
			highest = max(highest, t.quotas().Weight())
		}
	}
	if total <= runtime.GOMAXPROCS(0) {
		return
	}
	for t, threads := range runnable {
		weight, sessions := min(t.quotas().Weight(), highest), map[int]procs.Thread{}
		for _, thread := range threads {
			thread.Renice(ownNice() + niceFor(len(threads), weight, highest))
			sessions[thread.Session] = thread
		}
		for _, thread := range sessions {
			thread.ReniceSession(niceFor(len(sessions), weight, highest))
		}
	}
}
