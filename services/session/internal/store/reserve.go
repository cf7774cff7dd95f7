package store

import (
	"errors"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/space"
)

const (
	reserveFile  = "reins.reserve"
	reserveBytes = 16 << 20
	// reserveStep is how much is given up at a time, since whatever has filled the disk may take it too.
	reserveStep = 1 << 20
)

// A reserve is a file beside SQLite's that holds disk space for it. Even a deletion has to be
// written, so on a full disk nobody could otherwise stop a session, delete one or revoke a key.
// Any commit may have its first half, so that a turn rides out a disk that is full for a moment.
// After that no work starts until there is room again.
type reserve struct {
	path string
	log  *slog.Logger

	mu    sync.Mutex
	short atomic.Bool
}

// isFull is true of the failures that a full disk causes, none of which has committed anything.
func isFull(err error) bool {
	failure, ok := errors.AsType[*sqlite.Error](err)
	return ok && (failure.Code()&0xff == sqlite3.SQLITE_FULL || failure.Code() == sqlite3.SQLITE_IOERR_SHMSIZE)
}

func (r *reserve) size() int64 {
	if info, err := os.Stat(r.path); err == nil {
		return info.Size()
	}
	return 0
}

// release gives up a step, and reports whether there was one.
func (r *reserve) release() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	size := r.size()
	left := max(size-reserveStep, 0)
	if left < reserveBytes/2 && !r.short.Swap(true) {
		r.log.Error("the disk of the data folder is full, so no work starts; stopping and deleting still work")
	}
	return size > 0 && os.Truncate(r.path, left) == nil
}

// releaseIfFull makes room for the files that opening the database creates.
func (r *reserve) releaseIfFull() {
	if disk := space.Of(r.path); disk.Size > 0 && disk.FreeBytes < reserveStep {
		r.release()
	}
}

// refill makes the reserve whole if the disk has room for that and a little more, and fails if it is full.
func (r *reserve) refill() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	disk, size := space.Of(r.path), r.size()
	switch roomy := disk.Size == 0 || disk.FreeBytes >= reserveBytes-size+2*reserveStep; {
	case !roomy && (r.short.Load() || disk.FreeBytes < 2*reserveStep):
		return fault.New(fault.DiskFull, "the disk of the server's data folder is full; delete sessions or workspaces, or have the operator make room")
	case roomy && size < reserveBytes:
		// Without it Reins is only as well off as any program on a full disk.
		if file, err := os.OpenFile(r.path, os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
			_ = space.Allocate(file, size, reserveBytes)
			file.Close()
		}
	}
	r.short.Store(false)
	return nil
}

// CheckRoom fails while the disk is too full for new work. It costs nothing until a commit has found it so.
func (s *Store) CheckRoom() error {
	if s.reserve == nil || !s.reserve.short.Load() {
		return nil
	}
	return s.reserve.refill()
}
