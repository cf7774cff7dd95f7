package main

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func TestASmallHeapGetsMoreHeadroomAndALargeOneLess(t *testing.T) {
	t.Setenv("GOGC", "")
	await := func(what string, holds func(percent uint64) bool) {
		t.Helper()
		pace := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
			runtime.GC()
			if metrics.Read(pace); holds(pace[0].Value.Uint64()) {
				return
			} else if time.Now().After(deadline) {
				t.Fatalf("with %s, GOGC is %d", what, pace[0].Value.Uint64())
			}
		}
	}
	paceCollector()
	large := make([]byte, 2*largeHeapBytes)
	await("a large heap", func(percent uint64) bool { return percent < 100 })
	runtime.KeepAlive(large)
	await("a small heap", func(percent uint64) bool { return percent > 100 })
}
