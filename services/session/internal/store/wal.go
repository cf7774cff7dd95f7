package store

import (
	"context"
	"database/sql"
	"log/slog"
	"os"
	"sync"

	"modernc.org/sqlite"

	"github.com/reins/reins/services/internal/suspend"
)

const (
	// walFrameBytes is what one page takes in the write-ahead log.
	walFrameBytes = 24 + 4096
	// walPages is how many pages are written between checkpoints.
	walPages = 1000
	// walMaxPages is where a commit makes its own checkpoint. That is left to
	// happen only when commits follow so closely that the log never starts over.
	walMaxPages = 4 * walPages
	// walStride is how many pages of room are made at a time.
	walStride = 128
	// walQuietPages lets a process start before any room is made.
	walQuietPages = 48
)

// walKeeper does the upkeep of SQLite's write-ahead log beside the commits, so
// that they don't have to. A flush that also grows a file must wait for the file
// system's journal, so it writes zeros ahead of them; and it makes the
// checkpoints, after which the log starts over in the room that it has. The zeros
// take BenchmarkStep on ext4 from 0.50 to 0.36 ms until the log first starts over.
type walKeeper struct {
	db   *sql.DB
	path string
	log  *slog.Logger

	busy sync.Mutex
	// pages counts those written since the last checkpoint, and room those asked for.
	pages, room int
}

// wrote is called after each commit, with the connection that made it.
func (k *walKeeper) wrote(writer *sql.Conn) {
	_ = writer.Raw(func(conn any) error {
		pages, _, err := conn.(sqlite.DBStatus).Status(sqlite.DBStatusCacheWrite, true)
		k.pages += pages
		return err
	})
	switch {
	case k.pages >= walPages:
		if k.start(k.checkpoint) {
			k.pages = 0
		}
	case k.pages >= walQuietPages && k.pages+walStride/2 > k.room:
		room := k.pages + walStride
		if k.start(func() error { return k.grow(room) }) {
			k.room = room
		}
	}
}

// start runs a chore unless one is running. No commit depends on its success.
func (k *walKeeper) start(chore func() error) bool {
	if !k.busy.TryLock() {
		return false
	}
	go func() {
		defer k.busy.Unlock()
		if err := chore(); err != nil {
			k.log.Warn("upkeep of the write-ahead log failed", "error", err)
		}
	}()
	return true
}

// wait waits for the running chore, and lets no other start.
func (k *walKeeper) wait() { k.busy.Lock() }

func (k *walKeeper) checkpoint() error {
	defer suspend.Postpone()()
	_, err := k.db.ExecContext(context.Background(), "PRAGMA wal_checkpoint(PASSIVE)")
	return err
}

// grow needs no lock: an append overwrites nothing, whoever else is writing, and
// SQLite reads zeros after the last commit as the end of the log.
func (k *walKeeper) grow(pages int) error {
	file, err := os.OpenFile(k.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	missing := int64(pages)*walFrameBytes - info.Size()
	if missing <= 0 {
		return nil
	}
	if _, err := file.Write(make([]byte, missing)); err != nil {
		return err
	}
	return file.Sync()
}
