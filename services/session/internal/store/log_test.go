package store

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/session/internal/state"
)

func eventsComeBackAsStoredAfterReopening(t *testing.T, opts Options) {
	s := open(t, opts)
	lease := create(t, s, "a")
	want := []*reinsv1.Event{notice(2, "naïve \x00 ✓"), reply(3, 0, "m", 10)}
	for _, event := range want {
		event.Cause = state.CauseOf(event)
	}
	check(t, s.Append(t.Context(), lease, events(want...)))
	if _, err := s.Create(t.Context(), "other", "a", first(idle("other", "a"))); !errors.Is(err, ErrExists) {
		t.Errorf("creating it again gave %v", err)
	}
	check(t, s.Close())
	fails(t, s.Append(t.Context(), lease, events(notice(4, "late"))), fault.StorageFailed)

	got, err := open(t, opts).Events(t.Context(), "a", 1, 10)
	check(t, err)
	same(t, got, entries(want...))
}

func eventsComeInPagesOfBoundedSize(t *testing.T, opts Options) {
	s := open(t, opts)
	mib := strings.Repeat("x", 1<<20)
	check(t, s.Append(t.Context(), create(t, s, "a"), events(notice(2, mib), notice(3, mib+mib+mib), notice(4, ""), notice(5, ""), notice(6, ""))))
	create(t, s, "next")
	for _, tc := range []struct {
		after       uint64
		limit, want int
	}{{0, 10, 2}, {2, 10, 1}, {3, 2, 2}, {3, 10, 3}, {6, 10, 0}, {1 << 63, 10, 0}} {
		got, err := s.Events(t.Context(), "a", tc.after, tc.limit)
		check(t, err)
		same(t, len(got), tc.want)
	}
}

// A writer that does not know whether its last batch was stored can get it wrong either way.
func theLogTakesNoGapAndNoRepeat(t *testing.T, opts Options) {
	s := open(t, opts)
	lease := create(t, s, "a")
	check(t, s.Append(t.Context(), lease, events(notice(2, "second"))))
	for _, batch := range []Batch{
		events(notice(2, "repeat"), notice(3, "new")),
		events(notice(4, "gap")),
		events(notice(3, "new"), notice(5, "gap")),
		events(notice(0, "unstored")),
		events(notice(3, "not UTF-8 \xff")),
	} {
		fails(t, s.Append(t.Context(), lease, batch), fault.StorageFailed)
	}
	check(t, s.Append(t.Context(), lease, events(notice(3, "third"))))
	same(t, texts(t, s, "a"), []string{"first", "second", "third"})
}

func aFailedWriteSparesItsGroup(t *testing.T, opts Options) {
	s := open(t, opts)
	good, fenced, repeating, last := create(t, s, "good"), create(t, s, "fenced"), create(t, s, "repeating"), create(t, s, "last")
	check(t, s.Append(t.Context(), repeating, events(notice(2, "second"))))
	check(t, s.Release(t.Context(), fenced))

	// One commit is held back until four writes wait behind it.
	var largest int
	entered, proceed := make(chan struct{}), make(chan struct{})
	s.queue.commit = func(group []*write) (*write, error) {
		if largest == 0 {
			close(entered)
			<-proceed
		}
		largest = max(largest, len(group))
		return s.db.commit(group)
	}
	var wg sync.WaitGroup
	wg.Go(func() { _, _ = s.Holds(t.Context(), good) })
	<-entered
	got := make([]fault.Reason, 4)
	for i, lease := range []Lease{good, fenced, repeating, last} {
		wg.Go(func() { got[i] = fault.ReasonOf(s.Append(t.Context(), lease, events(notice(2, "new")))) })
		testkit.Eventually(t, "the write waits", func() bool {
			s.queue.mu.Lock()
			defer s.queue.mu.Unlock()
			return len(s.queue.waiting) == i+1
		})
	}
	close(proceed)
	wg.Wait()

	same(t, largest, 4)
	same(t, got, []fault.Reason{0, fault.OwnerChanged, fault.StorageFailed, 0})
	same(t, texts(t, s, "good"), []string{"first", "new"})
	same(t, texts(t, s, "fenced"), []string{"first"})
	same(t, texts(t, s, "repeating"), []string{"first", "second"})
	same(t, texts(t, s, "last"), []string{"first", "new"})
}

func concurrentSessionsKeepTheirOwnOrder(t *testing.T, opts Options) {
	const sessions, steps = 12, 15
	replicas := []*Store{open(t, opts), open(t, opts)}
	var g errgroup.Group
	for i := range sessions {
		s := replicas[i%2]
		lease := createAs(t, s, idle(fmt.Sprint("tenant", i%3), fmt.Sprint(i)))
		g.Go(func() (err error) {
			for seq := uint64(2); seq < 2*steps+2 && err == nil; seq += 2 {
				err = s.Append(t.Context(), lease, events(notice(seq, fmt.Sprint(i, seq)), reply(seq+1, 0, "m", 1)))
			}
			return err
		})
	}
	check(t, g.Wait())
	for i := range sessions {
		want := []string{"first"}
		for step := range steps {
			want = append(want, fmt.Sprint(i, 2*step+2), "")
		}
		same(t, texts(t, replicas[0], fmt.Sprint(i)), want)
	}
	spend, err := replicas[0].TenantSpend(t.Context(), "tenant0")
	check(t, err)
	same(t, spend.GetRequests(), sessions/3*steps)
}

func damageStopsOneSessionOnly(t *testing.T, opts Options) {
	s := open(t, opts)
	create(t, s, "intact")
	second := ` WHERE position = ` + startOf + ` + 2`
	for id, damage := range map[string]string{
		"altered": `UPDATE events SET data = (SELECT data FROM events WHERE position = ` + startOf + ` + 3)` + second,
		"moved":   `UPDATE events SET (data, checksum) = (SELECT data, checksum FROM events WHERE position = ` + startOf + ` + 3)` + second,
		"missing": `DELETE FROM events` + second,
		"cut":     `DELETE FROM events WHERE position IN (` + startOf + ` + 2, ` + startOf + ` + 3)`,
	} {
		lease := create(t, s, id)
		check(t, s.Append(t.Context(), lease, events(answer(2, nil), notice(3, "three"))))
		tamper(t, s, damage, id)

		before, err := s.Events(t.Context(), id, 0, 10)
		check(t, err)
		same(t, len(before), 1)
		_, err = s.Events(t.Context(), id, 1, 10)
		fails(t, err, fault.SessionDamaged)
		check(t, s.MarkDamaged(t.Context(), lease))
	}
	create(t, s, "unlisted")
	tamper(t, s, `UPDATE sessions SET summary = $2 WHERE id = $1`, "unlisted", []byte{0xff})

	all, _, err := s.Sessions(t.Context(), "acme", nil, page(0, ""))
	check(t, err)
	damaged := map[string]bool{}
	for _, summary := range all {
		damaged[summary.GetId()] = summary.GetStatus() == reinsv1.SessionStatus_SESSION_STATUS_DAMAGED
	}
	same(t, damaged, map[string]bool{"intact": false, "altered": true, "moved": true, "missing": true, "cut": true, "unlisted": true})
	same(t, texts(t, s, "intact"), []string{"first"})
}

func snapshotsReplaceEachOther(t *testing.T, opts Options) {
	s := open(t, opts)
	lease := create(t, s, "a")
	latest := func() string {
		data, err := s.Snapshot(t.Context(), "a")
		check(t, err)
		return string(data)
	}
	same(t, latest(), "")
	check(t, s.Append(t.Context(), lease, Batch{Events: entries(notice(2, "")), Snapshot: []byte("old")}))
	check(t, s.Append(t.Context(), lease, Batch{Events: entries(notice(3, ""), notice(4, "")), Snapshot: []byte("new")}))
	check(t, s.Append(t.Context(), lease, events(notice(5, ""))))
	same(t, latest(), "new")
	same(t, count(t, s, "snapshots"), 1)

	tamper(t, s, `UPDATE snapshots SET seq = 5`)
	same(t, latest(), "")
}

func requestIDsBelongToTheirSession(t *testing.T, opts Options) {
	s := open(t, opts)
	create(t, s, "other")
	check(t, s.Append(t.Context(), create(t, s, "a"), Batch{Request: &Request{ID: "r\x001", Digest: []byte("digest")}}))
	for _, tc := range [][3]string{{"a", "r\x001", "digest"}, {"a", "r", ""}, {"other", "r\x001", ""}} {
		digest, found, err := s.FindRequest(t.Context(), tc[0], tc[1])
		check(t, err)
		same(t, string(digest), tc[2])
		same(t, found, tc[2] != "")
	}
}

func aForkCopiesEventsButNotTheirRecords(t *testing.T, opts Options) {
	s := open(t, opts)
	parent := create(t, s, "parent")
	check(t, s.Append(t.Context(), parent, events(reply(2, 0, "m", 5), verdict(3), notice(4, "later"))))
	fork := func(through uint64, id string) (Lease, error) {
		return s.Fork(t.Context(), parent.Tenant, parent.Session, through, id, Batch{Events: entries(notice(through+1, "forked")), Summary: idle("acme", id)})
	}
	child, err := fork(3, "child")
	check(t, err)
	if _, err := fork(3, "child"); !errors.Is(err, ErrExists) {
		t.Errorf("forking again gave %v", err)
	}
	_, err = fork(9, "beyond")
	fails(t, err, fault.StorageFailed)
	same(t, []int{count(t, s, "usage"), count(t, s, "audit"), count(t, s, "sessions")}, []int{1, 1, 2})

	check(t, s.Delete(t.Context(), parent, nil))
	check(t, s.Append(t.Context(), child, events(notice(5, "own"))))
	same(t, texts(t, s, "child"), []string{"first", "", "", "forked", "own"})
}

func deletingKeepsOnlyAuditAndUsage(t *testing.T, opts Options) {
	s := open(t, opts)
	create(t, s, "before")
	summary := idle("acme", "a")
	summary.Labels = map[string]string{"k": "v"}
	lease := createAs(t, s, summary)
	create(t, s, "after")
	check(t, s.Append(t.Context(), lease, Batch{Events: entries(reply(2, 0, "m", 5), verdict(3)), Snapshot: []byte("s"), Request: &Request{ID: "r"}}))
	check(t, s.Delete(t.Context(), lease, nil))

	_, err := s.Acquire(t.Context(), "acme", "a")
	fails(t, err, fault.NotFound)
	fails(t, s.Append(t.Context(), lease, events(notice(4, ""))), fault.OwnerChanged)
	for table, want := range map[string]int{"sessions": 2, "events": 2, "snapshots": 0, "requests": 0, "labels": 0, "usage": 1, "audit": 2} {
		same(t, fmt.Sprint(table, count(t, s, table)), fmt.Sprint(table, want))
	}
}

func theSessionQuotaHoldsUnderRaces(t *testing.T, opts Options) {
	opts.SessionQuota = func(tenant string) int { return map[string]int{"acme": 3}[tenant] }
	replicas := []*Store{open(t, opts), open(t, opts)}
	kept := create(t, replicas[0], "kept")
	var refused atomic.Int32
	var wg sync.WaitGroup
	for i := range 10 {
		for _, tenant := range []string{"acme", "free"} {
			wg.Go(func() {
				id := fmt.Sprint(tenant, i)
				if _, err := replicas[i%2].Create(t.Context(), tenant, id, first(idle(tenant, id))); err != nil {
					fails(t, err, fault.QuotaExceeded)
					refused.Add(1)
				}
			})
		}
	}
	wg.Wait()
	same(t, refused.Load(), 8)
	check(t, replicas[0].Delete(t.Context(), kept, nil))
	create(t, replicas[1], "replacement")
}

func replicasMayStartAtOnce(t *testing.T, opts Options) {
	var g errgroup.Group
	for i := range 4 {
		g.Go(func() error {
			s, err := Open(t.Context(), opts)
			if err != nil {
				return err
			}
			_, err = s.Create(t.Context(), "acme", fmt.Sprint(i), first(idle("acme", fmt.Sprint(i))))
			return errors.Join(err, s.Close())
		})
	}
	check(t, g.Wait())
	same(t, count(t, open(t, opts), "sessions"), 4)
}

func aNewerSchemaIsRefused(t *testing.T, opts Options) {
	tamper(t, open(t, opts), `INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, TRUE)`)
	if _, err := Open(t.Context(), opts); err == nil || !strings.Contains(err.Error(), "upgrade Reins") {
		t.Errorf("got %v", err)
	}
}
