// Package store keeps sessions' logs, leases, keys, audit trails and usage in
// SQLite or PostgreSQL, with the same SQL for both.
//
// A write is a list of statements that is built before it runs. Its
// preconditions are guards among those statements, so no transaction waits for
// Go code, and the writes of many sessions share one commit.
package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reins/reins/services/internal/fault"
)

// Options say where a Store keeps its data and who opens it.
type Options struct {
	// PostgresURL chooses PostgreSQL. Without it, SQLite is kept in Dir.
	PostgresURL string
	Dir         string
	// Address is where other replicas reach this one.
	Address string
	// Lease is how long a silent replica keeps its sessions on PostgreSQL.
	Lease time.Duration
	// SessionQuota returns how many sessions a tenant may have, or 0 for any number.
	SessionQuota func(tenant string) int
	// Actor names a call's caller, for audit records that no event stands behind.
	Actor func(context.Context) string
	Log   *slog.Logger
}

// database is what differs between SQLite and PostgreSQL.
type database interface {
	// commit runs the writes durably, in one transaction, and apart from any other
	// transaction on their tenants. An error that is one write's own, and that
	// certainly left nothing behind, comes with that write.
	commit(writes []*write) (culprit *write, err error)
	locate(ctx context.Context, replica string) (Presence, error)
	// requireDead adds a guard against a replica that comes back to life.
	requireDead(w *write, replica string, refusal error)
	// oweErasure notes in a write that it deletes what must not stay in the files, and erase sees to that.
	oweErasure(w *write)
	erase() error
	// makeRoom lets the next commit use the space of those before it.
	makeRoom() error
	// nextNumber is SQL for a new session's number.
	nextNumber() string
	// indexedBy is SQL to follow a table's name, for an index that the planner would pass over.
	indexedBy(index string) string
	lapses() uint64
	reader() *sql.DB
	close() error
}

// Store is one replica's handle on the database. It is safe for concurrent use.
type Store struct {
	opts    Options
	replica string
	db      database
	queue   queue
	// reserve is nil on PostgreSQL.
	reserve *reserve
	feeds   *feeds
	eraser  *eraser
	noticed chan struct{}
	// operators is kept up to date until stop is called.
	operators atomic.Pointer[operators]
	stop      context.CancelFunc

	mu       sync.Mutex
	prepared map[string]*sql.Stmt
}

// Open creates or upgrades the database, and joins it as a new replica.
func Open(ctx context.Context, opts Options) (*Store, error) {
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	opts.Lease = cmp.Or(opts.Lease, 10*time.Second)
	s := &Store{opts: opts, replica: rand.Text(), feeds: newFeeds(), noticed: make(chan struct{}, 1), prepared: map[string]*sql.Stmt{}}
	var err error
	if opts.PostgresURL != "" {
		s.db, err = openPostgres(ctx, opts, s.replica)
	} else {
		s.reserve = &reserve{path: filepath.Join(opts.Dir, reserveFile), log: opts.Log}
		s.db, err = openSQLite(ctx, opts, s.replica, s.reserve)
	}
	if err != nil {
		return nil, err
	}
	s.queue.commit = s.db.commit
	s.startEraser()
	open, stop := context.WithCancel(context.WithoutCancel(ctx))
	if s.stop = stop; opts.PostgresURL != "" {
		go s.keepOperators(open)
	}
	if err := s.indexOldSessions(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("upgrading the database: %w", err), s.Close())
	}
	return s, nil
}

// Close waits for the writes under way, and gives up every lease.
func (s *Store) Close() error {
	s.eraser.close()
	if s.stop(); !s.queue.close() {
		return nil
	}
	return s.db.close()
}

// Ping reports whether the database answers, and has room. It also creates and refills the
// reserve file. Only a server pings, so only a server has a reserve.
func (s *Store) Ping(ctx context.Context) error {
	if s.reserve != nil {
		if err := s.reserve.refill(); err != nil {
			return err
		}
	}
	return failed(ctx, s.db.reader().PingContext(ctx))
}

// failed gives a database's error the reason and the advice that clients get.
func failed(ctx context.Context, err error) error {
	if _, explained := errors.AsType[*fault.Error](err); explained || err == nil {
		return err
	}
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return ctx.Err()
	}
	if locked, ok := errors.AsType[lockedError](err); ok {
		return fault.New(fault.StorageFailed, "%w", locked)
	}
	return fault.New(fault.StorageFailed, "storage failed: %w; check the database and its free space, then try again", err)
}

// NotFound is the error for a session that does not exist for the caller.
func NotFound(id string) error {
	return fault.New(fault.NotFound, "there is no session %.80q; list the sessions to find its id", id)
}
