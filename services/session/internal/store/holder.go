package store

import (
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/status"

	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/suspend"
)

// stopPatience is how long a process must stay stopped before work that is
// waiting for it fails. Tracers and CPU limiters stop a process for moments.
const stopPatience = 2 * time.Second

// StoppedError says that the session's owner is a stopped process. It may go on
// at any moment, so it keeps the session.
type StoppedError struct {
	PID int
	// Sent is set if the call had been passed to the owner before it stopped.
	Sent bool
}

func (e *StoppedError) Error() string {
	text := describeStopped(e.PID, "has this session")
	if e.Sent {
		text += ". It was passed this call, and may still carry it out"
	}
	return text
}

// GRPCStatus has a reason that clients do not retry.
func (e *StoppedError) GRPCStatus() *status.Status {
	return fault.New(fault.SessionBusy, "%s", e.Error()).With("process", strconv.Itoa(e.PID)).GRPCStatus()
}

func describeStopped(pid int, holding string) string {
	return fmt.Sprintf("process %d %s and is stopped; resume it with `fg` in its terminal or `kill -CONT %[1]d`, or end it with `kill -KILL %[1]d`", pid, holding)
}

// A StopWatch follows the process that some work is waiting for.
type StopWatch struct {
	pid   int
	since time.Time
}

// Stuck notes which process is stopped now, or 0 for none, and reports whether
// it has been so for too long.
func (w *StopWatch) Stuck(stopped int) bool {
	if stopped != w.pid {
		w.pid, w.since = stopped, time.Now()
	}
	return stopped != 0 && time.Since(w.since) >= stopPatience
}

// lockedError names the process that keeps the database locked, and the fix.
type lockedError string

func (e lockedError) Error() string { return string(e) }

// check returns an error once the holder of one of the database's locks is stuck.
func (w *StopWatch) check(holder int) error {
	if w.Stuck(ifStopped(holder)) {
		return lockedError(describeStopped(holder, "has locked the database"))
	}
	return nil
}

func ifStopped(pid int) int {
	if pid > 0 && suspend.Stopped(pid) {
		return pid
	}
	return 0
}

// lockByte takes or drops a POSIX lock on one byte of a file, without waiting.
func lockByte(file *os.File, kind int16, offset int64) error {
	return unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: kind, Start: offset, Len: 1})
}

// holderOf returns the other process whose lock is in the way of one of that kind.
// It is 0 if there is none, or if it is in another container and has no id here.
func holderOf(file *os.File, kind int16, offset int64) int {
	lock := unix.Flock_t{Type: kind, Start: offset, Len: 1}
	if unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock) != nil || lock.Type == unix.F_UNLCK {
		return 0
	}
	return max(int(lock.Pid), 0)
}
