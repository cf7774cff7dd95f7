package store

import (
	"context"
	"database/sql"
	"errors"
	"slices"

	"google.golang.org/grpc/status"

	"github.com/reins/reins/services/internal/fault"
)

// holdsLease is the fence. Its arguments are the session, tenant, epoch and replica.
const holdsLease = `EXISTS (SELECT 1 FROM sessions WHERE id = $1 AND tenant = $2 AND epoch = $3 AND owner = $4)`

var errOvertaken = errors.New("another replica was quicker")

// Lease is the right to write one session. It lasts until it is released, or
// until the session is acquired again, which raises the epoch.
type Lease struct {
	Tenant, Session string
	Epoch           uint64
}

// OwnedError says that a live replica has the session.
type OwnedError struct {
	Replica string
	// Address is where that replica takes calls. It is empty if it takes none.
	Address string
}

func (e *OwnedError) Error() string {
	return "another process has this session and did not take the call; try again"
}

// GRPCStatus is what a client gets if the call is not forwarded.
func (e *OwnedError) GRPCStatus() *status.Status {
	return fault.New(fault.OwnerChanged, "%s", e.Error()).GRPCStatus()
}

func errLeaseLost() error {
	return fault.New(fault.OwnerChanged, "another replica has taken over the session; try again")
}

func (s *Store) requireLease(w *write, lease Lease) {
	w.require(errLeaseLost(), holdsLease, lease.Session, lease.Tenant, int64(lease.Epoch), s.replica)
}

// Tenure says who had a session last. Whoever writes to one changes its tenure first.
type Tenure struct {
	Epoch uint64
	// Owner is empty once the lease has been released.
	Owner string
}

// Tenure returns a session's, and an *OwnedError or a *StoppedError with it if
// another live replica has the session.
func (s *Store) Tenure(ctx context.Context, tenant, id string) (t Tenure, err error) {
	found, err := s.one(ctx, `SELECT epoch, owner FROM sessions WHERE id = $1 AND tenant = $2`, []any{id, tenant}, &t.Epoch, &t.Owner)
	if err == nil && !found {
		return t, NotFound(id)
	} else if err != nil || t.Owner == "" || t.Owner == s.replica {
		return t, err
	}
	switch at, err := s.Locate(ctx, t.Owner); {
	case at.Stopped != 0:
		return t, &StoppedError{PID: at.Stopped}
	case at.Alive:
		return t, &OwnedError{Replica: t.Owner, Address: at.Address}
	default:
		return t, err
	}
}

// Tenures returns those of the sessions that exist, by id.
func (s *Store) Tenures(ctx context.Context, ids []string) (map[string]Tenure, error) {
	// Each query has the same number of arguments, so that there is one to prepare.
	const perQuery = 64
	tenures := map[string]Tenure{}
	for some := range slices.Chunk(ids, perQuery) {
		query := clauses{sql: `SELECT id, epoch, owner FROM sessions WHERE id IN (''`}
		for i := range perQuery {
			query.add(`, ?`, some[i%len(some)])
		}
		err := s.each(ctx, query.sql+`)`, query.args, func(rows *sql.Rows) error {
			var id string
			var t Tenure
			err := rows.Scan(&id, &t.Epoch, &t.Owner)
			tenures[id] = t
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return tenures, nil
}

// Elsewhere marks the storage error of a replica that does not own the session in
// question, and without the database cannot tell which one does.
func Elsewhere(err error) error {
	return fault.New(fault.StorageFailed, "no replica that was asked is running the session, and the database cannot say more: %s", fault.Message(err)).With("owner", "unknown")
}

// IsElsewhere undoes Elsewhere.
func IsElsewhere(err error) bool { return fault.Metadata(err, "owner") == "unknown" }

// Acquire leases a session to this replica under the next epoch. It fails as Tenure does.
func (s *Store) Acquire(ctx context.Context, tenant, id string) (Lease, error) {
	for {
		last, err := s.Tenure(ctx, tenant, id)
		if err != nil {
			return Lease{}, err
		}
		w := &write{tenant: tenant}
		w.require(errOvertaken, holdsLease, id, tenant, int64(last.Epoch), last.Owner)
		if last.Owner != "" && last.Owner != s.replica {
			s.db.requireDead(w, last.Owner, errOvertaken)
		}
		w.exec(`UPDATE sessions SET epoch = epoch + 1, owner = $2 WHERE id = $1`, id, s.replica)
		if err := s.apply(ctx, w); err == nil {
			return Lease{Tenant: tenant, Session: id, Epoch: last.Epoch + 1}, nil
		} else if !errors.Is(err, errOvertaken) {
			return Lease{}, err
		}
	}
}

// Release lets any replica acquire the session at once. A lost lease is no error.
func (s *Store) Release(ctx context.Context, lease Lease) error {
	w := &write{tenant: lease.Tenant}
	w.exec(`UPDATE sessions SET owner = '' WHERE id = $1 AND epoch = $2 AND owner = $3`, lease.Session, int64(lease.Epoch), s.replica)
	return s.apply(ctx, w)
}

// Holds reports whether a lease is still good. It asks as a write would, and so
// waits for a takeover that is under way.
func (s *Store) Holds(ctx context.Context, lease Lease) (bool, error) {
	w := &write{tenant: lease.Tenant}
	s.requireLease(w, lease)
	err := s.apply(ctx, w)
	if fault.ReasonOf(err) == fault.OwnerChanged {
		return false, nil
	}
	return err == nil, err
}

// Lapses grows whenever this replica may have lost leases. It does no I/O.
func (s *Store) Lapses() uint64 { return s.db.lapses() }

// Presence is what is known of a replica.
type Presence struct {
	// Alive means that it still holds its leases.
	Alive   bool
	Address string
	// Stopped is the id of its process while that is stopped, and otherwise 0. On
	// PostgreSQL it is always 0, and a stopped replica's leases run out.
	Stopped int
}

// Locate says whether a replica is alive, and where.
func (s *Store) Locate(ctx context.Context, replica string) (Presence, error) {
	at, err := s.db.locate(ctx, replica)
	return at, failed(ctx, err)
}

// Orphans returns the sessions that have work to do and no live owner to do it.
// Their leases are those of the last owner: Acquire gives a good one.
func (s *Store) Orphans(ctx context.Context) ([]Lease, error) {
	byOwner := map[string][]Lease{}
	// The statuses are SESSION_STATUS_RUNNING and SESSION_STATUS_CONTINUING.
	err := s.each(ctx, `SELECT tenant, id, epoch, owner FROM sessions
		WHERE `+isActive+` AND (status IN (2, 4) OR goal_armed = 1) AND owner <> $1`, []any{s.replica}, func(rows *sql.Rows) error {
		var lease Lease
		var owner string
		err := rows.Scan(&lease.Tenant, &lease.Session, &lease.Epoch, &owner)
		byOwner[owner] = append(byOwner[owner], lease)
		return err
	})
	if err != nil {
		return nil, err
	}
	return unattended(ctx, s, byOwner)
}

// unattended returns the items of every replica but the other live ones.
func unattended[T any](ctx context.Context, s *Store, byReplica map[string][]T) (items []T, err error) {
	for replica, its := range byReplica {
		var at Presence
		if replica != "" && replica != s.replica {
			if at, err = s.Locate(ctx, replica); err != nil {
				return nil, err
			}
		}
		if !at.Alive {
			items = append(items, its...)
		}
	}
	return items, nil
}
