package store

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/reins/reins/services/internal/space"
	"github.com/reins/reins/services/internal/suspend"
)

// A deleted row outlives its deletion in three places. The secure_delete setting zeroes the space
// that it had. The write-ahead log has it until the log is truncated. And when SQLite moves rows between
// pages it leaves copies in the unused middle of a page, which no setting clears: they are found by
// reading the file, and zeroed through SQLite, in ordinary commits.
const (
	// zeroBatch is how many pages one commit zeroes, and scanBatch how many are read at a time.
	zeroBatch, scanBatch = 64, 256
	// Below maxErasablePages, no page but a b-tree's starts with the byte of a b-tree's type.
	maxErasablePages = 1 << 25
	// truncateTries is how often a truncation waits a few milliseconds for readers, with writers kept out.
	truncateTries = 20
	// vacuumed is the user_version of a database in which all was written with secure_delete, or has been rewritten.
	vacuumed = 1
)

// pagesAreKnown holds if a page's first byte tells a b-tree's from all others. Its argument is maxErasablePages.
const pagesAreKnown = `(SELECT page_count < $1 AND auto_vacuum = 0 FROM pragma_page_count, pragma_auto_vacuum)`

var (
	errLogInUse     = errors.New("a read keeps the write-ahead log in use")
	errPagesUnknown = errors.New("the database has grown too large, or been given auto_vacuum")
)

func (d *sqliteDB) oweErasure(w *write) { w.exec(`INSERT INTO erasures DEFAULT VALUES`) }

func (d *sqliteDB) erase() error {
	var owed int64
	if err := d.db.QueryRow(`SELECT coalesce(max(number), 0) FROM erasures`).Scan(&owed); err != nil || owed == 0 {
		return err
	}
	// First, so that the file has every page as the deletion left it.
	if err := d.truncateLog(); err != nil {
		return err
	}
	pages, err := d.pagesWithLeftovers()
	if err != nil {
		return err
	}
	for some := range slices.Chunk(pages, zeroBatch) {
		if err := d.zeroLeftovers(some); err != nil {
			return err
		}
	}
	if len(pages) > 0 {
		if err := d.truncateLog(); err != nil {
			return err
		}
	}
	w := &write{}
	w.exec(`DELETE FROM erasures WHERE number <= $1`, owed)
	_, err = d.commit([]*write{w})
	return err
}

// unusedPart returns the bytes between a b-tree page's cell pointers and its cells, and nil for any other page.
func unusedPart(page []byte) []byte {
	var header int
	switch page[0] {
	case 2, 5: // interior
		header = 12
	case 10, 13: // leaf
		header = 8
	default:
		return nil
	}
	// An end of 0 stands for 65,536.
	start, end := header+2*int(binary.BigEndian.Uint16(page[3:])), cmp.Or(int(binary.BigEndian.Uint16(page[5:])), 1<<16)
	if start > end || end > len(page) {
		return nil
	}
	return page[start:end]
}

// pagesWithLeftovers reads the file itself, with no lock, so its answer is only a list of pages to look at.
func (d *sqliteDB) pagesWithLeftovers() (numbers []int64, err error) {
	var size int64
	var known bool
	if err := d.db.QueryRow(`SELECT page_size, `+pagesAreKnown+` FROM pragma_page_size`, maxErasablePages).Scan(&size, &known); err != nil {
		return nil, err
	} else if !known {
		d.wal.log.Warn("the database has auto_vacuum or is too large, so only VACUUM clears its pages of the last copies of deleted rows")
		return nil, nil
	}
	if d.file == nil {
		if d.file, err = os.Open(d.waiter.path); err != nil {
			return nil, err
		}
	}
	buffer, zeros := make([]byte, scanBatch*size), make([]byte, size)
	// The first page holds only the schema.
	for number := int64(2); err == nil; {
		var n int
		n, err = d.file.ReadAt(buffer, (number-1)*size)
		for page := range slices.Chunk(buffer[:int64(n)/size*size], int(size)) {
			if !bytes.HasPrefix(zeros, unusedPart(page)) {
				numbers = append(numbers, number)
			}
			number++
		}
	}
	if errors.Is(err, io.EOF) {
		return numbers, nil
	}
	return nil, err
}

func (d *sqliteDB) zeroLeftovers(numbers []int64) error {
	return d.transact(func() error {
		// Again, under the lock: a page that is mistaken for a b-tree's would lose its data.
		if err := d.run(statement{sql: pagesAreKnown, args: []any{maxErasablePages}, refusal: errPagesUnknown}); err != nil {
			return err
		}
		for _, number := range numbers {
			var page []byte
			err := d.writer.QueryRowContext(context.Background(), `SELECT data FROM sqlite_dbpage WHERE pgno = $1`, number).Scan(&page)
			if err == nil {
				clear(unusedPart(page))
				err = d.run(statement{sql: `UPDATE sqlite_dbpage SET data = $2 WHERE pgno = $1`, args: []any{number, page}})
			}
			if err != nil && !errors.Is(err, sql.ErrNoRows) {
				return err
			}
		}
		return nil
	})
}

// truncateLog moves the write-ahead log into the database, and empties its file.
func (d *sqliteDB) truncateLog() error {
	for range truncateTries {
		// This does most of the work beside the commits.
		if err := d.wal.checkpoint(); err != nil {
			return err
		}
		if err := d.tryTruncate(); !errors.Is(err, errLogInUse) {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
	return errLogInUse
}

func (d *sqliteDB) tryTruncate() error {
	d.writing.Lock()
	defer d.writing.Unlock()
	defer suspend.Postpone()()
	var busy, frames, moved int
	err := errors.Join(d.setBusyTimeout(5), d.writer.QueryRowContext(context.Background(), `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, &frames, &moved), d.setBusyTimeout(writerBusyMillis))
	if err == nil && busy != 0 {
		return errLogInUse
	} else if err == nil {
		d.wal.pages, d.wal.room = 0, 0
	}
	return err
}

// setBusyTimeout sets how many milliseconds the writer waits for a lock at a time.
func (d *sqliteDB) setBusyTimeout(milliseconds int) error {
	_, err := d.writer.ExecContext(context.Background(), fmt.Sprint("PRAGMA busy_timeout = ", milliseconds))
	return err
}

// vacuumOnce rewrites a database of the first version, whose free space holds all that was ever deleted or moved.
func (d *sqliteDB) vacuumOnce(ctx context.Context) error {
	var version int
	if err := d.writer.QueryRowContext(ctx, `PRAGMA user_version`).Scan(&version); err != nil || version >= vacuumed {
		return err
	}
	// The copy passes through a temporary file and the write-ahead log. Running out of room would fail others' writes too.
	var size int64
	if err := d.writer.QueryRowContext(ctx, `SELECT page_size * (page_count - freelist_count) FROM pragma_page_size, pragma_page_count, pragma_freelist_count`).Scan(&size); err != nil {
		return err
	}
	if disk, need := space.Of(d.waiter.path), 2*size+size/10; disk.Size > 0 && disk.FreeBytes < need {
		return fmt.Errorf("that needs %s free, and its disk has %s", space.Show(need), space.Show(disk.FreeBytes))
	}
	// The copy may be larger than memory.
	_, err := d.writer.ExecContext(ctx, fmt.Sprint(`PRAGMA temp_store = FILE; VACUUM; INSERT INTO erasures DEFAULT VALUES; PRAGMA user_version = `, vacuumed))
	// Even a rewrite that failed leaves the log as large as it got.
	_, restoring := d.writer.ExecContext(context.WithoutCancel(ctx), `PRAGMA temp_store = MEMORY; PRAGMA wal_checkpoint(TRUNCATE)`)
	return errors.Join(err, restoring)
}
