package store

import (
	"database/sql"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
)

func TestDataFilesArePrivateInAFolderOfAnyName(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "my data?x=%20#é")
	create(t, open(t, Options{Dir: dir}), "a")
	var files int
	check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if files++; err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
	same(t, files, 7) // two folders, the roster's locks, this replica's file, the database, its log and the log's index
}

func TestADeadProcessLosesItsSessionsAtOnce(t *testing.T) {
	t.Parallel()
	opts := Options{Dir: t.TempDir()}
	dead, other := open(t, opts), open(t, opts)
	create(t, dead, "a")
	_, err := other.Acquire(t.Context(), "acme", "a")
	fails(t, err, fault.OwnerChanged)

	// All that a kill leaves behind is a file with no lock.
	roster := dead.db.(*sqliteDB).roster
	check(t, flock(roster.mine, syscall.LOCK_UN))
	_, err = other.Acquire(t.Context(), "acme", "a")
	check(t, err)
}

func TestAFileThatIsNoDatabaseIsNamedAndLeftAlone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path, content := filepath.Join(dir, databaseFile), strings.Repeat("not a database\n", 100)
	check(t, os.WriteFile(path, []byte(content), 0o600))
	if _, err := Open(t.Context(), Options{Dir: dir}); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v", err)
	}
	data, err := os.ReadFile(path)
	check(t, err)
	same(t, string(data), content)
}

func TestAFullDatabaseFailsCleanlyAndRecovers(t *testing.T) {
	t.Parallel()
	s := open(t, Options{Dir: t.TempDir()})
	lease, big := create(t, s, "a"), events(notice(2, strings.Repeat("x", 100_000)))
	limit := func(pages int) {
		_, err := s.db.(*sqliteDB).writer.ExecContext(t.Context(), fmt.Sprint("PRAGMA max_page_count = ", pages))
		check(t, err)
	}
	limit(1)
	fails(t, s.Append(t.Context(), lease, big), fault.StorageFailed)
	same(t, texts(t, s, "a"), []string{"first"})
	limit(1 << 20)
	check(t, s.Append(t.Context(), lease, big))
}

func TestTheWriteAheadLogIsReusedAndSurvivesACrash(t *testing.T) {
	t.Parallel()
	const commits = 100
	dir := t.TempDir()
	s := open(t, Options{Dir: dir})
	lease, wal := create(t, s, "a"), s.db.(*sqliteDB).wal
	for seq := range uint64(commits) {
		check(t, s.Append(t.Context(), lease, events(notice(seq+2, strings.Repeat("x", 100_000)))))
		wal.busy.Lock()
		wal.busy.Unlock() //nolint:staticcheck // waits for the chore
	}
	info, err := os.Stat(wal.path)
	check(t, err)
	if info.Size() > (walPages+walStride)*walFrameBytes {
		t.Errorf("the log grew to %d bytes", info.Size())
	}

	crashed := t.TempDir()
	check(t, os.CopyFS(crashed, os.DirFS(dir)))
	same(t, len(texts(t, open(t, Options{Dir: crashed}), "a")), 1+commits)
}

// A list that neither sorts nor scans takes the same time for any number of sessions.
func TestListsAreReadInOrderFromAnIndex(t *testing.T) {
	t.Parallel()
	s := open(t, Options{Dir: t.TempDir()})
	tamper(t, s, `WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < $1) INSERT INTO labels SELECT $2, i FROM n`,
		rareLabel, labelDigest("acme", "common", ""))
	for index, filter := range map[string]*reinsv1.SessionFilter{
		"sessions_recent":       {Labels: map[string]string{"common": ""}},
		"sessions_active":       {Status: reinsv1.SessionStatus_SESSION_STATUS_WAITING},
		"sessions_by_goal":      {GoalPhase: reinsv1.GoalPhase_GOAL_PHASE_BLOCKED},
		"sessions_by_workspace": {Workspace: "w"},
		"INTEGER PRIMARY KEY":   {Labels: map[string]string{"rare": ""}},
	} {
		query, err := s.sessionsQuery(t.Context(), "acme", filter)
		check(t, err)
		query.add(`AND (since, number) < (1, 1) ORDER BY since DESC, number DESC`)
		plan := planOf(t, s, query)
		_, few := filter.GetLabels()["rare"]
		if !strings.Contains(plan, index) || strings.Contains(plan, "SCAN") || strings.Contains(plan, "TEMP") && !few {
			t.Errorf("%v is not read from %s:\n%s", filter, index, plan)
		}
	}
}

func planOf(t *testing.T, s *Store, query clauses) (plan string) {
	check(t, s.each(t.Context(), "EXPLAIN QUERY PLAN "+query.sql, query.args, func(rows *sql.Rows) error {
		var step string
		err := rows.Scan(new(int), new(int), new(int), &step)
		plan += step + "\n"
		return err
	}))
	return plan
}

func TestTheAuditTrailAndTheOperatorsListAreReadInOrderFromAnIndex(t *testing.T) {
	t.Parallel()
	s := open(t, Options{Dir: t.TempDir()})
	all, err := s.sessionsQuery(t.Context(), AllTenants, nil)
	check(t, err)
	audit := func(req *reinsv1.ListAuditRecordsRequest) clauses {
		query := s.auditQuery("acme", req)
		return query.with(`AND (at, session, seq) > (1, 'a', 1) ORDER BY at, session, seq`)
	}
	for index, query := range map[string]clauses{
		"sessions_of_all":  all.with(`AND (since, number) < (1, 1) ORDER BY since DESC, number DESC`),
		"audit_by_session": audit(&reinsv1.ListAuditRecordsRequest{SessionId: "a"}),
		"audit_by_kind":    audit(&reinsv1.ListAuditRecordsRequest{Kind: reinsv1.AuditKind_AUDIT_KIND_KEY}),
	} {
		if plan := planOf(t, s, query); !strings.Contains(plan, index) || strings.Contains(plan, "SCAN") || strings.Contains(plan, "TEMP") {
			t.Errorf("%s is not read from %s:\n%s", query.sql, index, plan)
		}
	}
}

// step makes the two commits of a tool call.
func step(b *testing.B, s *Store, lease Lease, seq uint64) {
	check(b, s.Append(b.Context(), lease, events(reply(seq, 0, "model", 100), notice(seq+1, strings.Repeat("x", 150)))))
	check(b, s.Append(b.Context(), lease, events(verdict(seq+2))))
}

func BenchmarkStep(b *testing.B) {
	s := open(b, Options{Dir: b.TempDir()})
	lease := create(b, s, "a")
	for seq := uint64(2); b.Loop(); seq += 3 {
		step(b, s, lease, seq)
	}
}

func BenchmarkConcurrentSteps(b *testing.B) {
	s := open(b, Options{Dir: b.TempDir()})
	var sessions atomic.Int32
	b.SetParallelism(16)
	b.RunParallel(func(pb *testing.PB) {
		lease := create(b, s, fmt.Sprint(sessions.Add(1)))
		for seq := uint64(2); pb.Next(); seq += 3 {
			step(b, s, lease, seq)
		}
	})
}

func BenchmarkFirstStart(b *testing.B) {
	for b.Loop() {
		s := open(b, Options{Dir: b.TempDir()})
		create(b, s, "a")
	}
}
