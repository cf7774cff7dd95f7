package store

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/services/internal/fault"
)

var postgresOnly = []func(*testing.T, Options){
	aSilentReplicaLosesItsSessionsAndLearnsOfIt,
	heartbeatsOutlastTheLease,
	aRestartAtTheSameAddressWaitsForNobody,
	aHalfSentCommitDoesNotBlockItsTenant,
	aCommitThatLosesItsConnectionIsWholeOrAbsent,
}

func openAt(t *testing.T, opts Options, address string) *Store {
	t.Helper()
	opts.Address = address
	return open(t, opts)
}

func holds(t *testing.T, s *Store, lease Lease) bool {
	t.Helper()
	held, err := s.Holds(t.Context(), lease)
	check(t, err)
	return held
}

func aLiveOwnerKeepsItsSession(t *testing.T, opts Options) {
	owner, other := openAt(t, opts, "owner:1"), openAt(t, opts, "other:1")
	lease := create(t, owner, "a")

	_, err := other.Acquire(t.Context(), "acme", "a")
	owned, _ := errors.AsType[*OwnedError](err)
	same(t, owned, &OwnedError{Replica: owner.replica, Address: "owner:1"})
	_, err = other.Acquire(t.Context(), "stranger", "a")
	fails(t, err, fault.NotFound)
	fails(t, other.Append(t.Context(), lease, events(notice(2, "borrowed"))), fault.OwnerChanged)
	check(t, other.Release(t.Context(), lease))
	same(t, holds(t, owner, lease), true)

	check(t, owner.Close())
	taken, err := other.Acquire(t.Context(), "acme", "a")
	check(t, err)
	same(t, taken, Lease{Tenant: "acme", Session: "a", Epoch: 2})
}

func aNewEpochFencesTheOld(t *testing.T, opts Options) {
	s := open(t, opts)
	old := create(t, s, "a")
	current, err := s.Acquire(t.Context(), "acme", "a")
	check(t, err)

	fails(t, s.Append(t.Context(), old, events(notice(2, "stale"))), fault.OwnerChanged)
	fails(t, s.MarkDamaged(t.Context(), old), fault.OwnerChanged)
	fails(t, s.Delete(t.Context(), old, nil), fault.OwnerChanged)
	check(t, s.Release(t.Context(), old))
	same(t, holds(t, s, old), false)

	check(t, s.Append(t.Context(), current, events(notice(2, "current"))))
	same(t, texts(t, s, "a"), []string{"first", "current"})
}

func oneOfManyTakersWins(t *testing.T, opts Options) {
	takers := []*Store{open(t, opts), open(t, opts), open(t, opts)}
	for _, id := range strings.Fields("a b c d e") {
		check(t, takers[0].Release(t.Context(), create(t, takers[0], id)))
		var won atomic.Int32
		var wg sync.WaitGroup
		for _, s := range takers {
			wg.Go(func() {
				if _, err := s.Acquire(t.Context(), "acme", id); err == nil {
					won.Add(1)
				} else if !errors.As(err, new(*OwnedError)) {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		same(t, won.Load(), 1)
	}
}

func orphansAreBusySessionsWithNoLiveOwner(t *testing.T, opts Options) {
	owner, other := open(t, opts), open(t, opts)
	start := func(id string, status reinsv1.SessionStatus, armed bool) Lease {
		summary := idle("acme", id)
		summary.Status, summary.GoalArmed = status, armed
		return createAs(t, owner, summary)
	}
	start("idle", reinsv1.SessionStatus_SESSION_STATUS_IDLE, false)
	start("waiting", reinsv1.SessionStatus_SESSION_STATUS_WAITING, false)
	start("armed", reinsv1.SessionStatus_SESSION_STATUS_WAITING, true)
	start("continuing", reinsv1.SessionStatus_SESSION_STATUS_CONTINUING, true)
	start("running", reinsv1.SessionStatus_SESSION_STATUS_RUNNING, false)
	check(t, owner.Release(t.Context(), start("released", reinsv1.SessionStatus_SESSION_STATUS_RUNNING, false)))
	orphans := func() (ids []string) {
		leases, err := other.Orphans(t.Context())
		check(t, err)
		for _, lease := range leases {
			ids = append(ids, lease.Session)
		}
		return slices.Sorted(slices.Values(ids))
	}
	same(t, orphans(), []string{"released"})
	check(t, owner.Close())
	same(t, orphans(), []string{"armed", "continuing", "released", "running"})
}

func aSilentReplicaLosesItsSessionsAndLearnsOfIt(t *testing.T, opts Options) {
	silent, other := open(t, opts), open(t, opts)
	lost, kept := create(t, silent, "lost"), create(t, silent, "kept")
	beat := silent.db.(*postgresDB).beat
	before := silent.Lapses()
	check(t, beat(t.Context()))
	same(t, silent.Lapses(), before)

	tamper(t, other, `UPDATE replicas SET expires_at = now() WHERE id = $1`, silent.replica)
	_, err := other.Acquire(t.Context(), "acme", "lost")
	check(t, err)
	fails(t, silent.Append(t.Context(), lost, events(notice(2, "stale"))), fault.OwnerChanged)

	check(t, beat(t.Context()))
	same(t, silent.Lapses(), before+1)
	same(t, []bool{holds(t, silent, lost), holds(t, silent, kept)}, []bool{false, true})

	// After a pause it knows before it has reached the database.
	silent.db.(*postgresDB).goodUntil.Store(new(time.Now()))
	testkit.Eventually(t, "it counts a lapse", func() bool { return silent.Lapses() > before+1 })
}

func heartbeatsOutlastTheLease(t *testing.T, opts Options) {
	opts.Lease = 200 * time.Millisecond
	s := open(t, opts)
	time.Sleep(2 * opts.Lease)
	testkit.Eventually(t, "the replica is alive", func() bool {
		at, err := s.Locate(t.Context(), s.replica)
		return err == nil && at.Alive
	})
}

func aRestartAtTheSameAddressWaitsForNobody(t *testing.T, opts Options) {
	create(t, openAt(t, opts, "host:1"), "a")
	_, err := openAt(t, opts, "host:1").Acquire(t.Context(), "acme", "a")
	check(t, err)
}

func aHalfSentCommitDoesNotBlockItsTenant(t *testing.T, opts Options) {
	opts.Lease = 200 * time.Millisecond
	s := open(t, opts)
	conn, err := pgx.Connect(t.Context(), opts.PostgresURL+"&application_name="+applicationPrefix+"gone")
	check(t, err)
	defer conn.PgConn().Conn().Close()

	// The start of a commit, with no Sync to end it.
	wire := conn.PgConn().Frontend()
	wire.Send(&pgproto3.Parse{Query: fmt.Sprintf("SELECT pg_advisory_xact_lock(%d, %d)", lockTenants, tenantLock("acme"))})
	wire.Send(&pgproto3.Bind{})
	wire.Send(&pgproto3.Execute{})
	wire.Send(&pgproto3.Flush{})
	check(t, wire.Flush())
	_, err = wire.Receive()
	check(t, err)

	create(t, s, "a")
}

func aCommitThatLosesItsConnectionIsWholeOrAbsent(t *testing.T, opts Options) {
	s, other := open(t, opts), open(t, opts)
	lease := create(t, s, "a")
	// The commit stalls after its events, and before its usage row.
	blocker, err := other.db.reader().Begin()
	check(t, err)
	_, err = blocker.Exec(`SELECT 1 FROM tenants FOR UPDATE`)
	check(t, err)
	outcome := make(chan error)
	go func() { outcome <- s.Append(t.Context(), lease, events(notice(2, "cut off"), reply(3, 0, "m", 1))) }()
	testkit.Eventually(t, "the commit is cut off", func() bool {
		found, err := other.one(t.Context(), `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1 AND wait_event_type = 'Lock'`,
			[]any{applicationPrefix + s.replica}, new(bool))
		return found && err == nil
	})
	fails(t, <-outcome, fault.StorageFailed)
	check(t, blocker.Rollback())

	lease, err = s.Acquire(t.Context(), "acme", "a")
	check(t, err)
	check(t, s.Append(t.Context(), lease, events(notice(2, "second"))))
	same(t, texts(t, s, "a"), []string{"first", "second"})
	same(t, count(t, s, "usage"), 0)
}
