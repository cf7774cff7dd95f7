package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	smallHeapBytes = 4 << 20
	largeHeapBytes = 16 << 20
)

// paceCollector lets a small heap triple between collections, so that a run of 200 steps has 7 and not 9.
// A large heap is mostly the indexes of workspaces, which last, so it may grow by only half
// between collections, which saves about 20 MiB on 100,000 files. GOGC overrides both.
func paceCollector() {
	if os.Getenv("GOGC") == "" {
		retune(0)
	}
}

// retune sets the pace for the live heap, now and after every collection.
func retune(previous int) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	percent := 100
	if size := live[0].Value.Uint64(); size < smallHeapBytes {
		percent = 200
	} else if size > largeHeapBytes {
		percent = 50
	}
	if percent != previous {
		debug.SetGCPercent(percent)
	}
	// The next collection frees this object, and so calls retune again. A smaller one could share
	// a block with another object, which would keep it alive.
	runtime.AddCleanup(new([64]byte), retune, percent)
}

const (
	idleTick = 2 * time.Second
	// busyBytes is more than timers and a metrics scrape allocate in one tick.
	busyBytes = 1 << 20
)

// releaseMemoryWhenIdle hands free memory back to the system, which Go would
// otherwise take minutes to do: once when work stops, and once more when the
// sessions of that work have left memory.
func releaseMemoryWhenIdle(ctx context.Context, sessionIdle time.Duration) {
	ticker := time.NewTicker(idleTick)
	defer ticker.Stop()
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var before uint64
	var quiet time.Duration
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		metrics.Read(allocated)
		now := allocated[0].Value.Uint64()
		if quiet += idleTick; now-before > busyBytes {
			quiet = 0
		}
		before = now
		if quiet == idleTick || quiet == sessionIdle.Truncate(idleTick)+idleTick {
			runtime.GC() // a sync.Pool lets go only at the second collection
			debug.FreeOSMemory()
		}
	}
}
