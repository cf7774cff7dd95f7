package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"

	"github.com/reins/reins/services/internal/suspend"
)

const (
	databaseFile = "reins.db"
	// sqliteReaders bounds the connections that read, besides the one that writes.
	sqliteReaders = 4
	// readerIdle is when one that is not needed gives its memory back.
	readerIdle = 10 * time.Second
	// writerBusyMillis is how long the writer waits for a lock at a time. Between two
	// waits it sees who has the lock, and can be suspended.
	writerBusyMillis = 200
)

// sqliteDB is a database file that the processes of one machine share.
type sqliteDB struct {
	*roster
	db      *sql.DB
	wal     *walKeeper
	reserve *reserve

	// file is the eraser's. Like the waiter's, it is closed only after SQLite's own.
	file *os.File

	// writing guards the rest, for which the queue's leader and the eraser compete.
	writing  sync.Mutex
	writer   *sql.Conn
	waiter   lockWaiter
	prepared map[string]*sql.Stmt
}

func openSQLite(ctx context.Context, opts Options, replica string, spare *reserve) (_ *sqliteDB, err error) {
	path, err := filepath.Abs(filepath.Join(opts.Dir, databaseFile))
	if err != nil {
		return nil, err
	}
	d := &sqliteDB{prepared: map[string]*sql.Stmt{}, waiter: lockWaiter{path: path}, reserve: spare}
	spare.releaseIfFull()
	d.roster, err = joinRoster(ctx, filepath.Join(opts.Dir, "replicas"), replica, opts.Address, func() error { return d.open(ctx, path, opts.Log) })
	if err != nil {
		if d.db != nil {
			d.db.Close()
		}
		d.waiter.close()
		return nil, fmt.Errorf("opening the database %s: %w", path, err)
	}
	d.wal = &walKeeper{db: d.db, path: path + "-wal", log: opts.Log}
	return d, nil
}

func (d *sqliteDB) open(ctx context.Context, path string, log *slog.Logger) (err error) {
	// fdatasync is as durable as fsync, and spares the file system a journal commit.
	// Where there is none, as on macOS, fullfsync applies instead.
	_, _ = sqlite.Fdatasync(true)

	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := createSQLite(ctx, path); err != nil {
			return err
		}
	}
	// The system caches the file too, so each connection keeps only the pages that it is working on.
	d.db, err = connectSQLite(path, "cache_size(-256)", "busy_timeout(2000)", "journal_mode(WAL)", "synchronous(FULL)", "fullfsync(ON)", "temp_store(MEMORY)",
		"secure_delete(ON)", fmt.Sprintf("wal_autocheckpoint(%d)", walMaxPages), fmt.Sprintf("journal_size_limit(%d)", 2*walMaxPages*walFrameBytes))
	if err != nil {
		return err
	}
	d.db.SetMaxOpenConns(1 + sqliteReaders)
	d.db.SetMaxIdleConns(1 + sqliteReaders)
	d.db.SetConnMaxIdleTime(readerIdle)
	if err := d.waiter.retry(func() error { return migrate(ctx, d.db, goose.DialectSQLite3, "sqlite") }); err != nil {
		return err
	}
	if d.writer, err = d.db.Conn(ctx); err != nil {
		return err
	}
	if err := d.vacuumOnce(ctx); err != nil {
		log.Warn("the database could not be rewritten, so its free space keeps what the first version deleted; the next start tries again", "error", err)
	}
	return d.setBusyTimeout(writerBusyMillis)
}

// createSQLite builds the database aside and moves it into place. That takes one
// flush where building it in place takes one for each step.
func createSQLite(ctx context.Context, path string) error {
	// SQLite gives the files that it adds the permissions of this one.
	file, err := os.OpenFile(path+".new", os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	db, err := connectSQLite(file.Name(), "journal_mode(MEMORY)", "synchronous(OFF)")
	if err != nil {
		return err
	}
	db.SetMaxOpenConns(1)
	if err = migrate(ctx, db, goose.DialectSQLite3, "sqlite"); err == nil {
		_, err = db.ExecContext(ctx, fmt.Sprintf("PRAGMA user_version = %d; PRAGMA journal_mode = WAL", vacuumed))
	}
	if err := errors.Join(err, db.Close(), file.Sync()); err != nil {
		return err
	}
	// SQLite flushes the folder with its first commit.
	return os.Rename(file.Name(), path)
}

func connectSQLite(path string, pragmas ...string) (*sql.DB, error) {
	name := url.URL{Scheme: "file", Path: path, RawQuery: url.Values{"_pragma": pragmas}.Encode()}
	connector, err := sqlite.NewConnector(name.String())
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

// begin takes the write lock, and puts off Ctrl-Z until done is called.
func (d *sqliteDB) begin() (done func(), err error) {
	err = d.waiter.retry(func() error {
		done = suspend.Postpone()
		err := d.run(statement{sql: "BEGIN IMMEDIATE"})
		if err != nil {
			done()
		}
		return err
	})
	return done, err
}

func (d *sqliteDB) commit(writes []*write) (culprit *write, err error) {
	err = d.transact(func() error {
		culprit = nil
		for _, w := range writes {
			for _, st := range w.statements {
				if err := d.run(st); err != nil {
					culprit = w
					return err
				}
			}
		}
		return nil
	})
	return culprit, err
}

// transact commits what work does on the writer, unless it fails. On a full disk work runs again.
func (d *sqliteDB) transact(work func() error) error {
	d.writing.Lock()
	defer d.writing.Unlock()
	for {
		if err := d.attempt(work); !isFull(err) || !d.reserve.release() {
			return err
		}
		time.Sleep(20 * time.Millisecond) // for dispatch to end a command that is filling it
	}
}

func (d *sqliteDB) attempt(work func() error) error {
	done, err := d.begin()
	if err != nil {
		return err
	}
	defer done()
	if err = work(); err == nil {
		err = d.run(statement{sql: "COMMIT"})
	}
	if err != nil {
		// This fails only if SQLite has rolled back already, as it does on a full disk.
		_ = d.run(statement{sql: "ROLLBACK"})
		return err
	}
	d.wal.wrote(d.writer)
	return nil
}

func (d *sqliteDB) run(st statement) (err error) {
	stmt := d.prepared[st.sql]
	if stmt == nil {
		query := st.sql
		if st.refusal != nil {
			query = "SELECT " + query
		}
		if stmt, err = d.writer.PrepareContext(context.Background(), query); err != nil {
			return err
		}
		d.prepared[st.sql] = stmt
	}
	if st.refusal == nil {
		_, err = stmt.Exec(st.args...)
		return err
	}
	var holds bool
	if err := stmt.QueryRow(st.args...).Scan(&holds); err != nil || holds {
		return err
	}
	return st.refusal
}

// A process holds its lock until it ends, so it neither lapses nor comes back.
func (d *sqliteDB) lapses() uint64                    { return 0 }
func (d *sqliteDB) requireDead(*write, string, error) {}

// nextNumber passes over those of deleted sessions that have remains, which SQLite itself would use again.
func (d *sqliteDB) nextNumber() string {
	return `1 + max((SELECT coalesce(max(number), 0) FROM sessions), (SELECT coalesce(max(number), 0) FROM remains))`
}

func (d *sqliteDB) indexedBy(index string) string { return `INDEXED BY ` + index }

func (d *sqliteDB) makeRoom() error { return d.wal.checkpoint() }

func (d *sqliteDB) reader() *sql.DB { return d.db }

func (d *sqliteDB) close() error {
	d.wal.wait()
	// The last connection to close locks the whole file.
	defer suspend.Postpone()()
	defer d.waiter.close()
	defer d.file.Close()
	for _, stmt := range d.prepared {
		stmt.Close()
	}
	return errors.Join(d.writer.Close(), d.db.Close(), d.leave())
}
