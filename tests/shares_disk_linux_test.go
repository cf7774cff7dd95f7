package tests

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc/health/grpc_health_v1"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

const (
	diskReserveKey = "limits.disk_reserve_bytes"
	diskQuotaKey   = "quotas.disk_bytes"
	// trickle writes small files for ever, each from a process that is soon gone.
	trickle = "i=0; while :; do i=$((i+1)); head -c 500000 /dev/zero > $place/$i; sleep .01; done"
)

func isServing(t *testing.T, c *harness.Client) bool {
	health := harness.Call(t, grpc_health_v1.NewHealthClient(c.Conn).Check, &grpc_health_v1.HealthCheckRequest{})
	return health.GetStatus() == grpc_health_v1.HealthCheckResponse_SERVING
}

func TestFillingTheDiskFailsOnlyThatCommand(t *testing.T) {
	t.Parallel()
	env := sharesEnv(t, "[tenants.quiet]\n[tenants.greedy]")
	free := onSmallDisk(t, env, 128) // so the reserve is 32 MiB, and an allowance 4
	srv := env.Serve()
	quiet, greedy := newTeam(t, srv, "quiet"), newTeam(t, srv, "greedy")
	quiet.works()

	greedy.do("fallocate -l 100M /tmp/at-once", harness.Failed, "not supported")
	greedy.do("fallocate -l 1M /tmp/at-once", harness.OK)
	greedy.do("cat /dev/zero > /tmp/fill", harness.Failed, diskReserveKey)
	quiet.works()
	greedy.works()

	// Nor does it get the rest bit by bit, by any way of writing.
	for _, place := range []string{"/tmp/more", "~/more", "more"} {
		greedy.do("cat /dev/zero > "+place, harness.Failed, diskReserveKey)
	}
	greedy.do(`write_file {"path": "a", "content": "a"}`, harness.Failed, diskReserveKey)
	_, err := greedy.Workspaces.CreateWorkspace(harness.Context(t), &reinsv1.CreateWorkspaceRequest{})
	harness.WantReason(t, err, "DISK_FULL", diskReserveKey)
	if left := free(); left < 12*mebibyte {
		t.Errorf("only %d bytes are left", left)
	}
	quiet.works()
	quiet.another().works()
	if disk := quiet.finding("disk"); disk.GetOk() || !strings.Contains(disk.GetFix(), diskReserveKey) || !isServing(t, srv.Client) {
		t.Errorf("the doctor says %v, or the server is not serving", disk)
	}

	greedy.do("rm /tmp/fill", harness.OK)
	greedy.do("head -c 10M /dev/zero > /tmp/again", harness.OK)
	if disk := greedy.finding("disk"); !disk.GetOk() {
		t.Errorf("with room again, the doctor says %v", disk)
	}
	greedy.do("place=/tmp; "+trickle, harness.Failed, "was killed", diskReserveKey)
	quiet.works()
}

// leaveFree fills the small disk from outside, or frees some of what it has filled.
func leaveFree(t *testing.T, env *harness.Env, free func() int64, mebibytes int64) {
	t.Helper()
	filler, err := os.Create(env.DataDir.Join("filler"))
	harness.Must(t, err)
	defer filler.Close()
	harness.Must(t, syscall.Fallocate(int(filler.Fd()), 0, 0, free()-mebibytes*mebibyte))
}

func TestARepackWaitsForRoomOnTheDisk(t *testing.T) {
	t.Parallel()
	env := sharesEnv(t, "")
	free := onSmallDisk(t, env, 128)
	srv := env.Serve()
	user := func() *team { return &team{Client: srv.Client, t: t, session: srv.NewSession(nil)} }
	remove := func(m *team) {
		harness.Call(t, srv.Sessions.DeleteSession, &reinsv1.DeleteSessionRequest{SessionId: m.session.ID})
	}
	stays, first, second := user(), user(), user()
	stays.do("for i in 1 2 3; do head -c 4M /dev/urandom > kept$i; done", harness.OK)
	first.do("head -c 4M /dev/urandom > gone", harness.OK)
	first.do("rm gone", harness.OK)
	second.works()

	// The copy of what stays would not fit, and what git had written of it would be left behind.
	leaveFree(t, env, free, 10)
	if remove(first); free() < 8*mebibyte {
		t.Fatalf("only %d bytes are left", free())
	}
	leaveFree(t, env, free, 50)
	if remove(second); free() < 52*mebibyte {
		t.Errorf("with room, the deleted session's file is still held: %d bytes are free", free())
	}
}

func TestOneUserGoesOnWorkingOnANearlyFullDisk(t *testing.T) {
	t.Parallel()
	env := sharesEnv(t, "")
	free := onSmallDisk(t, env, 256) // so the reserve is 64 MiB
	env.Workspace.Fill(map[string]string{"source": "words\n", "large": strings.Repeat("x", 16*mebibyte)})
	srv := env.Serve()
	user := &team{Client: srv.Client, t: t, session: srv.NewSession(nil)}
	user.works()

	leaveFree(t, env, free, 24)
	user.do("echo more >> large", harness.OK)
	leaveFree(t, env, free, 7)
	user.do(`text=$(tr a-z A-Z < source); echo "$text" > source; cat source`, harness.OK, "WORDS")
	user.do(`write_file {"path": "new", "content": "new"}`, harness.OK)
	user.do("while head -c 50000 /dev/zero; do sleep .01; done > /tmp/fill", harness.Failed, "was killed", diskReserveKey)
}

func TestOnAFullDiskStopDeleteAndRevokeWork(t *testing.T) {
	t.Parallel()
	env := sharesEnv(t, "[limits]\ndisk_reserve_bytes = 0\n[tenants.quiet]\n[tenants.greedy]")
	free := onSmallDisk(t, env, 64)
	srv := env.Serve()
	quiet, greedy := newTeam(t, srv, "quiet"), newTeam(t, srv, "greedy")
	doomed, busy := quiet.another(), quiet.another()
	doomed.works()
	quiet.works()
	ownJob(t, busy.Client, busy.session, "sleep 300")
	leaked := harness.Call(t, quiet.Admin.CreateKey, &reinsv1.CreateKeyRequest{Name: "leaked"})
	testkit.Eventually(t, "the database's reserve", func() bool { return env.DataDir.Has("reins.reserve") })

	// With no reserve, a command does take everything.
	greedy.do("cat /dev/zero > /tmp/fill", harness.Failed, "No space left")
	// This stands for a program outside Reins that takes whatever comes free.
	filler, err := os.Create(env.DataDir.Join("filler"))
	harness.Must(t, err)
	defer filler.Close()
	fill := func() {
		for err := error(nil); !errors.Is(err, syscall.ENOSPC); {
			_, err = filler.Write(make([]byte, 4096))
		}
		if free() > 2*mebibyte {
			t.Fatal("the disk is not full")
		}
	}
	fill()
	testkit.Eventually(t, "health to tell of it", func() bool { return !isServing(t, srv.Client) })

	// New work is refused before it has used up what stopping and deleting need.
	testkit.Eventually(t, "new work to be refused", func() bool {
		fill()
		_, err = quiet.Sessions.CreateSession(harness.Context(t), &reinsv1.CreateSessionRequest{Session: &reinsv1.SessionOptions{Workspace: quiet.workspace}})
		return err != nil
	})
	harness.WantReason(t, err, "DISK_FULL")
	_, err = quiet.Sessions.SendInput(harness.Context(t), &reinsv1.SendInputRequest{SessionId: quiet.session.ID, Text: "do: true"})
	harness.WantReason(t, err, "DISK_FULL")

	fill()
	harness.Call(t, busy.Sessions.StopSession, &reinsv1.StopSessionRequest{SessionId: busy.session.ID})
	fill()
	harness.Call(t, quiet.Admin.RevokeKey, &reinsv1.RevokeKeyRequest{KeyId: leaked.GetKey().GetId()})
	_, err = srv.Dial(leaked.GetSecret()).Sessions.ListSessions(harness.Context(t), &reinsv1.ListSessionsRequest{})
	harness.WantReason(t, err, "UNAUTHENTICATED")
	fill()
	harness.Call(t, doomed.Sessions.DeleteSession, &reinsv1.DeleteSessionRequest{SessionId: doomed.session.ID})
	fill()
	harness.Call(t, doomed.Workspaces.DeleteWorkspace, &reinsv1.DeleteWorkspaceRequest{WorkspaceId: doomed.workspace})

	// A server also starts there, and deleting the session that filled the disk ends it all.
	srv.Kill()
	fill()
	srv.Launch()
	harness.Call(t, greedy.Sessions.DeleteSession, &reinsv1.DeleteSessionRequest{SessionId: greedy.session.ID})
	harness.Must(t, filler.Truncate(0))
	srv.WaitReady()
	quiet.works()
}

// zerosArchive is small, and unpacks to one large file.
func zerosArchive(t *testing.T, size int) []byte {
	var packed bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	archive := tar.NewWriter(zipped)
	harness.Must(t, archive.WriteHeader(&tar.Header{Name: "zeros", Mode: 0o644, Size: int64(size)}))
	_, err := archive.Write(make([]byte, size))
	harness.Must(t, errors.Join(err, archive.Close(), zipped.Close()))
	return packed.Bytes()
}

func TestPastItsDiskQuotaATenantCanOnlyReadAndDelete(t *testing.T) {
	t.Parallel()
	env := sharesEnv(t, "[tenants.free]\n[tenants.capped]\nquotas.disk_bytes = 8_388_608")
	srv := env.Serve()
	free, capped := newTeam(t, srv, "free"), newTeam(t, srv, "capped")
	capped.do("echo kept > kept; echo spare > spare; git init -q; git add kept", harness.OK)
	free.do("head -c 12M /dev/zero > /tmp/big", harness.OK)

	capped.do("head -c 12M /dev/zero | tr '\\0' x", harness.OK) // Its saved output stays within the quota.
	capped.works()
	harness.Call(t, capped.Sessions.DeleteSession, &reinsv1.DeleteSessionRequest{SessionId: capped.session.ID})
	capped.session = capped.NewSession(&reinsv1.SessionOptions{Workspace: capped.workspace})

	for _, place := range []string{"/tmp/big", "~/big", "~/.cache/big", "big"} {
		capped.do("head -c 12M /dev/zero > "+place, harness.Failed, diskQuotaKey, "8 MiB")
		capped.do("echo more > more", harness.Failed, diskQuotaKey)
		capped.do("cat kept; rm "+place, harness.OK, "kept")
		capped.works()
	}

	// Whether it is ended or has just finished, it is told.
	harness.Contains(t, capped.session.Send("do: head -c 5M /dev/zero | tee /tmp/a > /tmp/b").Results()[0].GetOutput(), diskQuotaKey)
	capped.do(`write_file {"path": "kept", "content": "lost"}`, harness.Failed, "nothing was written", diskQuotaKey)
	capped.do("git add spare; test ! -e .git/index.lock && cat kept", harness.OK, "kept", diskQuotaKey)
	_, err := capped.Workspaces.WriteFile(harness.Context(t), &reinsv1.WriteFileRequest{WorkspaceId: capped.workspace, Path: "kept", Content: &reinsv1.WriteFileRequest_Text{Text: "lost"}})
	harness.WantReason(t, err, "QUOTA_EXCEEDED", diskQuotaKey)
	_, err = capped.Workspaces.CopyWorkspace(harness.Context(t), &reinsv1.CopyWorkspaceRequest{WorkspaceId: capped.workspace})
	harness.WantReason(t, err, "QUOTA_EXCEEDED", diskQuotaKey)
	if disk := capped.finding("disk"); disk.GetOk() || !capped.finding("commands").GetOk() {
		t.Errorf("the doctor says %v, or blames the sandbox", disk)
	}
	free.works()

	// The count is the same after a restart.
	srv.Restart()
	capped.do("echo more >> kept", harness.Failed, diskQuotaKey)
	capped.do(`delete_file {"path": "spare"}`, harness.OK)
	capped.do(`delete_file {"path": "/tmp/a"}`, harness.OK)
	capped.do(`write_file {"path": "new", "content": "new"}`, harness.OK)
	capped.do("cat kept new", harness.OK, "kept\nnew")

	// What would go past it is not kept.
	large := &reinsv1.CreateWorkspaceRequest{Source: &reinsv1.CreateWorkspaceRequest_Archive{Archive: zerosArchive(t, 6*mebibyte)}}
	_, err = capped.Workspaces.CreateWorkspace(harness.Context(t), large)
	harness.WantReason(t, err, "QUOTA_EXCEEDED", diskQuotaKey)
	capped.works()
	harness.Call(t, capped.Sessions.DeleteSession, &reinsv1.DeleteSessionRequest{SessionId: capped.session.ID})
	harness.Call(t, capped.Workspaces.CreateWorkspace, large)
}

func TestACommandThatOutgrowsTheDiskQuotaIsEnded(t *testing.T) {
	t.Parallel()
	for name, command := range map[string]string{
		"small files":     "mkdir /tmp/d; place=/tmp/d; " + trickle,
		"a closed folder": "mkdir -m 300 /tmp/d; place=/tmp/d; " + trickle,
		"deleted files":   "mkdir /tmp/d; for i in 1 2 3 4; do exec {f}> /tmp/d/f; rm /tmp/d/f; head -c 1M /dev/zero >&$f; done; sleep 300",
		"empty folders":   "for i in {1..500}; do mkdir -p /tmp/d/$i/{1..40}; sleep .02; done; sleep 300",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			capped := newTeam(t, sharesEnv(t, "[tenants.capped]\nquotas.disk_bytes = 2_097_152").Serve(), "capped")
			capped.do(command, harness.Failed, "was killed", diskQuotaKey)
			capped.do("chmod 700 /tmp/d; rm -r /tmp/d", harness.OK)
			capped.works()
		})
	}
}

func TestAJobThatWritesNothingOutlivesAnotherCommandsExcess(t *testing.T) {
	t.Parallel()
	capped := newTeam(t, sharesEnv(t, "[tenants.capped]\nquotas.disk_bytes = 8_388_608").Serve(), "capped")
	ownJob(t, capped.Client, capped.session, "until [ -e /tmp/ask ]; do sleep .05; done; mkdir /tmp/alive")
	capped.do("place=/tmp; "+trickle, harness.Failed, "was killed", diskQuotaKey)
	capped.do("mkdir /tmp/ask; until [ -e /tmp/alive ]; do sleep .05; done", harness.OK)
}

func TestTheHistoryCountsTowardsTheDiskQuotaAndKeepsWithinIt(t *testing.T) {
	t.Parallel()
	capped := newTeam(t, sharesEnv(t, "[tenants.capped]\nquotas.disk_bytes = 8_388_608").Serve(), "capped")
	used := func() string { return capped.finding("disk").GetDetail() }
	restorable := func(command string) bool {
		return !capped.do(command, harness.OK).Results()[0].GetChanges()[0].GetNotRestorable()
	}
	if !restorable("head -c 2M /dev/urandom > first") {
		t.Error("a file that there is room for is not held")
	}
	harness.Contains(t, used(), "4 MiB of its 8 MiB")
	if restorable("head -c 3M /dev/urandom > second") {
		t.Error("a file that there is no room for is held")
	}
	harness.Contains(t, used(), "7 MiB of its 8 MiB")
	harness.Contains(t, capped.do("rm second", harness.OK).String(), "cannot be undone", diskQuotaKey)
}
