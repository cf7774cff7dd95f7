package history

import (
	"crypto/rand"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// The bytes of the lock file that a process holds a shared lock on.
const (
	// using is held while it has the history open.
	using = iota
	// calling is held while one of its calls can write, and working while a job can.
	calling
	working
)

// A lock is how processes that share a history know of each other. Without its
// file, a process takes itself to be alone.
type lock struct {
	file *os.File
	// token is written to the file when the process starts a call, and then the count of its calls.
	token string
	calls uint64
	held  [3]bool
}

// openLock waits for a process that has the history to itself, and may be removing it.
func openLock(dir string) (l lock, err error) {
	path := filepath.Join(dir, "lock")
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if err = os.MkdirAll(filepath.Join(dir, "sessions"), 0o700); err == nil {
			l.file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
		}
		if os.IsNotExist(err) {
			continue
		} else if err != nil {
			return lock{}, err
		}
		l.token, err = rand.Text(), l.control(setLock, unix.F_RDLCK, using).err
		opened, _ := l.file.Stat()
		if current, _ := os.Stat(path); err == nil && os.SameFile(opened, current) {
			return l, nil
		}
		if l.file.Close(); err != nil && err != unix.EAGAIN && err != unix.EACCES { //nolint:errorlint // It is the bare errno.
			break
		}
	}
	return lock{}, err
}

type lockAnswer struct {
	unix.Flock_t
	err error
}

func (l *lock) control(command int, kind int16, at int64) lockAnswer {
	answer := lockAnswer{Flock_t: unix.Flock_t{Type: kind, Start: at, Len: 1}, err: os.ErrClosed}
	if l.file != nil {
		answer.err = unix.FcntlFlock(l.file.Fd(), command, &answer.Flock_t)
	}
	return answer
}

func (l *lock) set(at int64, held bool) {
	if l.held[at] == held {
		return
	}
	if l.held[at] = held; held {
		l.control(setLock, unix.F_RDLCK, at)
	} else {
		l.control(setLock, unix.F_UNLCK, at)
	}
}

// others reports whether another process holds a byte.
func (l *lock) others(at int64) bool {
	answer := l.control(getLock, unix.F_WRLCK, at)
	return answer.err == nil && answer.Type != unix.F_UNLCK
}

// overtaken reports whether another process has called sign since this one last did.
func (l *lock) overtaken() bool {
	return l.file != nil && !strings.HasPrefix(l.signature(), l.token)
}

// sign records in the lock file that this process is starting a call, an edit or an undo.
func (l *lock) sign() {
	if l.calls++; l.file != nil {
		_, _ = l.file.WriteAt(binary.BigEndian.AppendUint64([]byte(l.token), l.calls), 0)
	}
}

// signature differs after any process has called sign.
func (l *lock) signature() string {
	last := make([]byte, len(l.token)+8)
	if l.file != nil {
		_, _ = l.file.ReadAt(last, 0)
	}
	return string(last)
}

// alone runs f if no other process has the history open, and keeps them out meanwhile.
func (l *lock) alone(f func()) {
	if l.control(setLock, unix.F_WRLCK, using).err == nil {
		defer l.control(setLock, unix.F_RDLCK, using)
		f()
	}
}

func (l *lock) close() {
	if l.file != nil {
		// Closing alone would leave the locks with a child that is between fork and exec.
		_ = unix.FcntlFlock(l.file.Fd(), setLock, &unix.Flock_t{Type: unix.F_UNLCK})
		l.file.Close()
		l.file = nil
	}
}
