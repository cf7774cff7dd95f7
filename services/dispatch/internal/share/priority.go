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

// niceFor returns the priority at which so many threads together weigh as much as one would by
// itself, or less if the tenant's weight is below the highest. Each step takes away a fifth.
func niceFor(threads, weight, highest int) int {
	const lowest, step = 19, 1.25
	return min(int(math.Round(math.Log(float64(threads*highest)/float64(weight))/math.Log(step))), lowest)
}

// renice stands in for cgroups. When the tenants want more processors than there are, it lowers
// the priority of each one's threads by how many it has. An ordinary user cannot raise a priority
// again, so it leaves alone those that sleep: the make that starts the next compiler, for one.
func (k *Keeper) renice(active []*tenant) {
	began := time.Now()
	if began.Before(k.reniceAt) || !k.config.Current().MultiTenant() {
		return
	}
	defer func() { k.reniceAt = time.Now().Add(min(max(relaxed/2, 20*time.Since(began)), time.Second)) }()

	runnable, total, highest := map[*tenant][]procs.Thread{}, 0, new(config.Quotas).Weight()
	for _, t := range active {
		for _, s := range t.busy() {
			if !s.Grouped {
				runnable[t] = append(runnable[t], procs.Runnable(s.pids())...)
			}
		}
		total, highest = total+len(runnable[t]), max(highest, t.quotas().Weight())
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
