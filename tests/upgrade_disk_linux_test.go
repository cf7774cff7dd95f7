package tests

import (
	"os"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/mediatest"
	"github.com/reins/reins/tests/harness"
)

func TestUpgradeWaitsForRoomToRewriteTheDatabase(t *testing.T) {
	t.Parallel()
	// userVersion is where SQLite's header has the last byte of user_version, which the rewrite sets.
	const userVersion = 63
	env := ownersEnv(t, "")
	free := onSmallDisk(t, env, 96)
	srv := env.Serve()
	s := srv.NewSession(nil)
	for i := range 3 {
		partsSend(t, srv.Client, s, "Look.", mediatest.PDF(1+i, strings.Repeat("x", 2<<20)))
		s.Settle()
	}
	srv.Stop()
	database, filler := env.DataDir.Join("reins.db"), env.DataDir.Join("filler")
	data, err := os.ReadFile(database)
	harness.Must(t, err)
	data[userVersion] = 0
	harness.Must(t, os.WriteFile(database, data, 0o600))
	harness.Must(t, os.WriteFile(filler, make([]byte, free()-int64(len(data))*3/2), 0o600))

	for _, want := range []byte{0, 1} {
		srv.Start()
		if harness.Call(t, srv.Sessions.GetSession, &reinsv1.GetSessionRequest{SessionId: s.ID}); free() < int64(len(data)) {
			t.Fatalf("the start has left %d bytes free", free())
		}
		srv.Stop()
		now, err := os.ReadFile(database)
		if harness.Must(t, err); now[userVersion] != want {
			t.Fatalf("user_version is %d, want %d", now[userVersion], want)
		}
		harness.Must(t, os.RemoveAll(filler))
	}
}
