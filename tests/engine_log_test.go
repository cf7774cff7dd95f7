package tests

import (
	"database/sql"
	"hash/crc32"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/pgtest"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

// openDatabase opens the PostgreSQL database at url, or with none the Env's SQLite.
func openDatabase(t *testing.T, env *harness.Env, url string) *sql.DB {
	t.Helper()
	driver := "pgx"
	if url == "" {
		driver, url = "sqlite", "file:"+env.DataDir.Join("reins.db")+"?_pragma=busy_timeout(60000)"
	}
	db, err := sql.Open(driver, url)
	harness.Must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

type storedLease struct {
	epoch int
	owner string
}

func leaseOf(t *testing.T, db *sql.DB, s *harness.Session) (lease storedLease) {
	t.Helper()
	harness.Must(t, db.QueryRow(`SELECT epoch, owner FROM sessions WHERE id = $1`, s.ID).Scan(&lease.epoch, &lease.owner))
	return lease
}

func storedChecksum(seq uint64, data []byte) uint32 {
	return crc32.Update(uint32(seq), crc32.IEEETable, data)
}

func TestReadingTakesNoLeaseAndAWatcherSeesWhatAnotherReplicaThenRuns(t *testing.T) {
	t.Parallel()
	for _, database := range []string{"sqlite", "postgres"} {
		t.Run(database, func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, "", writeFile("a", "x"), pt.Say("One."), pt.Say("Two."), pt.Say("Three."))
			var url string
			if database == "postgres" {
				url = pgtest.Start(t).Database(t)
				env.Config = failoverConfig(url, "1h")
			}
			c := env.Cluster(harness.Replicas{Session: 2})
			a, b, db := c.Session[0], c.Session[1], openDatabase(t, env, url)
			s := a.NewSession(nil)
			input := s.Start("First.")
			s.Settle()
			a.Restart()
			before, cursor := leaseOf(t, db, s), s.Get().GetCursor()

			for _, srv := range c.Session {
				reader := srv.Session(s.ID)
				reader.Settle()
				reader.Facts()
				wantTurnsAsInTheLog(t, srv.Client, s.ID)
				harness.Call(t, srv.Sessions.GetUsage, &reinsv1.GetUsageRequest{SessionId: s.ID})
				harness.Call(t, srv.Sessions.Explain, &reinsv1.ExplainRequest{SessionId: s.ID, Tool: "read_file"})
				harness.ToResult(t, harness.Call(t, srv.Sessions.WatchSession, &reinsv1.WatchSessionRequest{SessionId: s.ID, InputId: input}))
			}
			watch := harness.Call(t, b.Sessions.WatchSession, &reinsv1.WatchSessionRequest{SessionId: s.ID, Cursor: cursor - 1})
			harness.Must(t, errorOf(watch.Recv()))
			if after := leaseOf(t, db, s); after != before || after.owner != "" {
				t.Fatalf("reading changed the lease from %v to %v", before, after)
			}

			wantWatched := func(text string) {
				t.Helper()
				for ended := false; !ended; {
					resp, err := watch.Recv()
					harness.Must(t, err)
					if cursor++; resp.GetEvent().GetSeq() != cursor {
						t.Fatalf("want event %d, got %v", cursor, resp)
					}
					ended = resp.GetEvent().GetTurnEnded().GetFinalText() == text
				}
			}
			s.Send("Second.")
			if after := leaseOf(t, db, s); after.epoch != before.epoch+1 {
				t.Errorf("a turn changed the lease from %v to %v", before, after)
			}
			wantWatched("Two.")
			a.Stop()
			s.Via(b.Client).Send("Third.")
			wantWatched("Three.")
		})
	}
}

func TestAReplicaNeitherOwnsNorShowsASessionWithAnEventOfAnUnknownKind(t *testing.T) {
	t.Parallel()
	env := storageEnv(t, "")
	srv := env.Serve()
	// The two sessions gain the same event, but for the number of its kind.
	known, newer := srv.NewSession(nil), srv.NewSession(nil)
	kinds := map[*harness.Session]protowire.Number{known: 37, newer: 999}
	seq := known.Get().GetCursor() + 1
	srv.Stop()
	for s, kind := range kinds {
		data, err := proto.Marshal(&reinsv1.Event{Seq: seq, Cause: reinsv1.Cause_CAUSE_HOST})
		harness.Must(t, err)
		data = protowire.AppendBytes(protowire.AppendTag(data, kind, protowire.BytesType), nil)
		storageEdit(t, env, `INSERT INTO events (position, epoch, checksum, data) SELECT (number << 32) + ?, epoch, ?, ? FROM sessions WHERE id = ?`,
			seq, storedChecksum(seq, data), data, s.ID)
	}
	srv.Start()
	db, ctx, id := openDatabase(t, env, ""), harness.Context(t), newer.ID
	before := leaseOf(t, db, newer)

	for _, err := range []error{
		errorOf(srv.Sessions.GetSession(ctx, &reinsv1.GetSessionRequest{SessionId: id})),
		errorOf(srv.Sessions.ListEvents(ctx, &reinsv1.ListEventsRequest{SessionId: id})),
		errorOf(srv.Sessions.ListTurns(ctx, &reinsv1.ListTurnsRequest{SessionId: id})),
		errorOf(harness.Call(t, srv.Sessions.WatchSession, &reinsv1.WatchSessionRequest{SessionId: id}).Recv()),
		errorOf(srv.Sessions.SendInput(ctx, &reinsv1.SendInputRequest{SessionId: id, Text: "Go."})),
		errorOf(srv.Sessions.ForkSession(ctx, &reinsv1.ForkSessionRequest{SessionId: id})),
		errorOf(srv.Sessions.StopSession(ctx, &reinsv1.StopSessionRequest{SessionId: id})),
		errorOf(srv.Sessions.DeleteSession(ctx, &reinsv1.DeleteSessionRequest{SessionId: id})),
	} {
		harness.WantReason(t, err, "UPGRADE_NEEDED", "upgrade")
	}
	idle := harness.Call(t, srv.Sessions.ListSessions, &reinsv1.ListSessionsRequest{Filter: &reinsv1.SessionFilter{Status: reinsv1.SessionStatus_SESSION_STATUS_IDLE}})
	if after := leaseOf(t, db, newer); after != before || len(idle.GetSessions()) != 2 {
		t.Errorf("the lease went from %v to %v, and the idle sessions are %v", before, after, idle)
	}
	known.Send("Go.").WantOutcome(t, goalCompleted)
}

func TestASnapshotOfAnotherVersionIsIgnored(t *testing.T) {
	t.Parallel()
	env := storageEnv(t, "")
	srv := env.Serve()
	s, db := srv.NewSession(nil), openDatabase(t, env, "")
	var seq uint64
	var data []byte
	for len(data) == 0 {
		for range 100 {
			s.SetMode(reinsv1.Mode_MODE_CHAT)
		}
		if err := db.QueryRow(`SELECT seq, data FROM snapshots`).Scan(&seq, &data); err != nil && s.Get().GetCursor() > 2000 {
			t.Fatal(err)
		}
	}
	snapshot := &internalv1.SessionState{}
	harness.Must(t, proto.Unmarshal(data, snapshot))
	// Only the snapshot says this, so it shows whether the snapshot was read.
	snapshot.Usage = &reinsv1.Usage{Requests: 7}

	current := snapshot.GetVersion()
	for version, want := range map[uint32]uint64{current: 7, current + 1: 0, 0: 0} {
		srv.Stop()
		snapshot.Version = version
		data, err := proto.Marshal(snapshot)
		harness.Must(t, err)
		storageEdit(t, env, `UPDATE snapshots SET checksum = ?, data = ?`, storedChecksum(seq, data), data)
		srv.Start()
		if got := s.Get(); got.GetUsage().GetRequests() != want || got.GetControls().GetMode() != reinsv1.Mode_MODE_CHAT {
			t.Errorf("with a snapshot of version %d, the session is %v", version, got)
		}
	}
}
