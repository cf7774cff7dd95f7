package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
)

const (
	postgresConns = 12
	// commitTimeout bounds the wait for a database that does not answer.
	commitTimeout = time.Minute

	// The first halves of the keys of our advisory locks.
	lockMigrations = 0x7265_6900
	lockTenants    = 0x7265_6901

	// guardFailed is the code of the error that the function must raises.
	guardFailed = "P0001"
)

// postgresDB is a database that replicas on many machines share.
type postgresDB struct {
	*heartbeat
	db *sql.DB
}

func openPostgres(ctx context.Context, opts Options, replica string) (*postgresDB, error) {
	config, err := pgx.ParseConfig(opts.PostgresURL)
	if err != nil {
		// The library's error quotes the URL, and cannot hide the password in a malformed one.
		return nil, errors.New("the PostgreSQL URL is malformed; write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 10*time.Second)
	config.RuntimeParams["application_name"] = applicationPrefix + replica
	connect := func(conns int) *sql.DB {
		db := stdlib.OpenDB(*config, stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
			// Not as start-up parameters, which a pooler refuses.
			_, err := conn.Exec(ctx, `SET default_transaction_isolation = 'read committed';
				SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`)
			return err
		}))
		db.SetMaxOpenConns(conns)
		db.SetMaxIdleConns(conns)
		return db
	}

	// The heartbeat has a connection of its own, so that load cannot starve it.
	d := &postgresDB{db: connect(postgresConns), heartbeat: &heartbeat{db: connect(1), opts: opts, replica: replica}}
	if err = d.migrate(ctx); err == nil {
		err = d.start(ctx)
	}
	if err != nil {
		d.db.Close()
		d.heartbeat.db.Close()
		return nil, fmt.Errorf("opening the PostgreSQL database %s at %s: %w", config.Database, config.Host, err)
	}
	return d, nil
}

// migrate locks for itself: goose's lock does not cover the first start, and is polled in seconds.
func (d *postgresDB) migrate(ctx context.Context) error {
	tx, err := d.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := tx.ExecContext(ctx, `SELECT set_config('idle_in_transaction_session_timeout', '1min', true), pg_advisory_xact_lock($1, 0)`, lockMigrations); err != nil {
		return err
	}
	return migrate(ctx, d.db, goose.DialectPostgres, "postgres")
}

// commit sends the whole transaction at once, so it takes one round trip and
// holds no lock while this process is paused or cut off.
func (d *postgresDB) commit(writes []*write) (culprit *write, err error) {
	var locks []int32
	for _, w := range writes {
		locks = append(locks, tenantLock(w.tenant))
	}
	// Everyone locks in the same order, so there are no deadlocks.
	slices.Sort(locks)
	locks = slices.Compact(locks)

	var batch pgx.Batch
	for _, lock := range locks {
		batch.Queue(`SELECT pg_advisory_xact_lock($1, $2)`, lockTenants, lock)
	}
	for _, w := range writes {
		for _, st := range w.statements {
			if st.refusal != nil {
				st.sql = "SELECT must(" + st.sql + ")"
			}
			batch.Queue(st.sql, st.args...)
		}
	}

	ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
	defer cancel()
	conn, err := d.db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	err = conn.Raw(func(raw any) (err error) {
		results := raw.(*stdlib.Conn).Conn().SendBatch(ctx, &batch)
		culprit, err = readResults(results, len(locks), writes)
		return cmp.Or(err, results.Close())
	})
	return culprit, err
}

func tenantLock(tenant string) int32 { return int32(crc32.ChecksumIEEE([]byte(tenant))) }

// readResults finds the first statement that failed, if any did.
func readResults(results pgx.BatchResults, locks int, writes []*write) (culprit *write, err error) {
	for range locks {
		if _, err := results.Exec(); err != nil {
			return nil, err
		}
	}
	for _, w := range writes {
		for _, st := range w.statements {
			_, err := results.Exec()
			switch refused, ok := errors.AsType[*pgconn.PgError](err); {
			case err == nil:
			case !ok || refused.SeverityUnlocalized != "ERROR":
				return nil, err
			case refused.Code == guardFailed && st.refusal != nil:
				return w, st.refusal
			default:
				return w, err
			}
		}
	}
	return nil, nil
}

func (d *postgresDB) locate(ctx context.Context, replica string) (Presence, error) {
	var address string
	err := d.db.QueryRowContext(ctx, `SELECT address FROM replicas WHERE id = $1 AND expires_at > clock_timestamp()`, replica).Scan(&address)
	if errors.Is(err, sql.ErrNoRows) {
		return Presence{}, nil
	}
	return Presence{Alive: err == nil, Address: address}, err
}

func (d *postgresDB) requireDead(w *write, replica string, refusal error) {
	w.require(refusal, `NOT EXISTS (SELECT 1 FROM replicas WHERE id = $1 AND expires_at > clock_timestamp())`, replica)
}

// PostgreSQL's files are its own, and its vacuum frees what was deleted.
func (d *postgresDB) oweErasure(*write) {}
func (d *postgresDB) erase() error      { return nil }
func (d *postgresDB) makeRoom() error   { return nil }

func (d *postgresDB) nextNumber() string { return `DEFAULT` }

func (d *postgresDB) indexedBy(string) string { return "" }

func (d *postgresDB) reader() *sql.DB { return d.db }

func (d *postgresDB) close() error { return errors.Join(d.db.Close(), d.stop()) }
