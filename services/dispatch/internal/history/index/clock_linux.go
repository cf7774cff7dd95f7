package index

import "golang.org/x/sys/unix"

// fileClock reads the clock that stamps files, which moves in ticks of a few milliseconds.
func fileClock() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // With 0, no stamp is trusted.
	return now.Nano()
}
