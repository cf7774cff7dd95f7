// Package suspend makes Ctrl-Z wait until the process holds no lock that other
// processes need. A suspended process keeps its locks.
package suspend

import (
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// awake is read-locked by the work that must not be suspended halfway.
var awake sync.RWMutex

// Postpone puts off a suspension until done is called. While one is pending it
// waits, so work that has called it must not call it again.
func Postpone() (done func()) {
	awake.RLock()
	return awake.RUnlock
}

// Possible reports whether a shell could resume this process. None can if the
// process is in its terminal session's first group, as under "ssh -t host reins",
// and the kernel does not let the first process of a container stop itself.
func Possible() bool {
	session, _ := unix.Getsid(0)
	return session != syscall.Getpgrp() && os.Getpid() != 1
}

// Handle takes over SIGTSTP for the life of the process.
func Handle() {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGTSTP, syscall.SIGCONT)
	go func() {
		for received := range signals {
			if received == syscall.SIGTSTP && Possible() {
				stop(signals)
			}
		}
	}()
}

func stop(signals <-chan os.Signal) {
	awake.Lock()
	defer awake.Unlock()
	resumed := false
	for len(signals) > 0 {
		resumed = <-signals == syscall.SIGCONT
	}
	if resumed {
		return
	}
	// Go cannot give SIGTSTP its default action back.
	_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	// This thread may run on for a moment before the process stops.
	for <-signals != syscall.SIGCONT {
	}
}
