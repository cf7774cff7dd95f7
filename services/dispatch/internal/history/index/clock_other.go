//go:build !linux

package index

import "time"

// fileClock reads the clock that stamps files.
func fileClock() int64 { return time.Now().UnixNano() }
