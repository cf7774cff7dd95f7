package store

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// busyPatience is how long a process that is running may keep the database locked.
const busyPatience = 30 * time.Second

// sqliteLocks are the bytes on which SQLite takes the locks that keep others
// out: a writer's, and that of a process which has the whole file to itself.
var sqliteLocks = [...]struct {
	suffix string
	offset int64
}{{"-shm", 120}, {"", 1<<30 + 2}}

// lockWaiter waits for SQLite's locks, and names the process that does not let go.
type lockWaiter struct {
	path  string
	watch StopWatch
	// Closing a file drops every POSIX lock that the process has on it, SQLite's
	// too. So these are opened when first needed, and closed only after SQLite's own.
	files [len(sqliteLocks)]*os.File
}

// retry repeats try for as long as it finds the database locked and there is hope.
func (l *lockWaiter) retry(try func() error) error {
	for start := time.Now(); ; {
		err := try()
		if failure, ok := errors.AsType[*sqlite.Error](err); !ok || failure.Code()&0xff != sqlite3.SQLITE_BUSY {
			l.watch = StopWatch{}
			return err
		}
		holder := l.holder()
		if err := l.watch.check(holder); err != nil {
			return err
		}
		if time.Since(start) > busyPatience {
			who := "another process"
			if holder != 0 {
				who = fmt.Sprint("process ", holder)
			}
			return lockedError(fmt.Sprintf("%s has kept the database locked for %v; let it finish or end it, then try again", who, busyPatience))
		}
		// SQLite does not wait for every kind of lock.
		time.Sleep(time.Millisecond)
	}
}

func (l *lockWaiter) holder() int {
	for i, lock := range sqliteLocks {
		// Until this process has connected, another may replace the file.
		if l.files[i] == nil || isDeleted(l.files[i]) {
			l.files[i].Close()
			l.files[i], _ = os.Open(l.path + lock.suffix)
		}
		if l.files[i] != nil {
			if pid := holderOf(l.files[i], unix.F_RDLCK, lock.offset); pid != 0 {
				return pid
			}
		}
	}
	return 0
}

func isDeleted(file *os.File) bool {
	var stat unix.Stat_t
	return unix.Fstat(int(file.Fd()), &stat) == nil && stat.Nlink == 0
}

// close must not be called while a connection is open.
func (l *lockWaiter) close() {
	for _, file := range l.files {
		file.Close()
	}
}
