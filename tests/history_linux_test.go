package tests

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

const nobody = 65534

// historyOf returns the folder of the one history that there is.
func historyOf(t *testing.T, env *harness.Env) harness.Dir {
	t.Helper()
	found := histories(t, env)
	if len(found) != 1 {
		t.Fatalf("histories: %q", found)
	}
	return harness.DirAt(t, found[0])
}

func histories(t *testing.T, env *harness.Env) []string {
	found, err := filepath.Glob(env.DataDir.Join("workspaces/*/.history/*"))
	harness.Must(t, err)
	return found
}

// killInUndo kills the server as soon as an undo changes an entry of a folder, or else once it has answered.
func killInUndo(t *testing.T, server *harness.Server, dir harness.Dir, request *reinsv1.RestoreFilesRequest) {
	fd, err := syscall.InotifyInit1(syscall.IN_CLOEXEC | syscall.IN_NONBLOCK)
	harness.Must(t, err)
	events := os.NewFile(uintptr(fd), "inotify")
	_, err = syscall.InotifyAddWatch(fd, dir.Path, syscall.IN_MOVED_TO|syscall.IN_DELETE)
	harness.Must(t, err)
	ctx, cancel := context.WithCancel(harness.Context(t))
	answered := make(chan struct{})
	go func() {
		_, _ = server.Sessions.RestoreFiles(ctx, request)
		events.Close()
		close(answered)
	}()
	_, _ = events.Read(make([]byte, 4096))
	server.Kill()
	cancel()
	<-answered
}

// stored returns all that a history holds: its objects, and its other files as they are.
func stored(t *testing.T, env *harness.Env) string {
	t.Helper()
	history := historyOf(t, env)
	return history.Git("--git-dir", ".", "cat-file", "--batch-all-objects", "--batch") + fmt.Sprint(history.Snapshot())
}

func undoRequest(s *harness.Session) *reinsv1.RestoreFilesRequest {
	return &reinsv1.RestoreFilesRequest{SessionId: s.ID}
}

func undo(t *testing.T, srv *harness.Server, request *reinsv1.RestoreFilesRequest) *reinsv1.FilesRestored {
	t.Helper()
	return harness.Call(t, srv.Sessions.RestoreFiles, request).GetResult()
}

func wantFile(t *testing.T, dir harness.Dir, name, want string) {
	t.Helper()
	if got := dir.Read(name); got != want {
		t.Fatalf("%s has %.100q, want %.100q", name, got, want)
	}
}

// cliTurn runs a turn in a process of its own, and returns the session's id. That is empty for a new session.
func cliTurn(env *harness.Env, id string, calls ...pt.Reply) string {
	env.T.Helper()
	env.Model.Enqueue(append(calls, pt.Say("Done."))...)
	args := []string{"run", "--json", "Go on."}
	if id != "" {
		args = append(args, "--session", id)
	}
	return env.CLI(args...).Want(0).Events()[0].GetSessionId()
}

func TestTheCommandLineShowsUndoesAndRedoesTurns(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "[history]\nmax_ignored_bytes = 100",
		pt.Run("mv old new; echo 2 > a; echo 2 > b; rm big.log; mkdir out; touch out/{1..9}"), pt.Say("Done."))
	dir := env.Workspace
	dir.Fill(map[string]string{"old": "moved\n", "a": "1\n", "b": "1\n", ".gitignore": "out\n*.log\n", "big.log": strings.Repeat("x", 101)})
	shown := env.CLI("run", "Go on.").Want(0, "└ moved old → new", "ignored   10 files: big.log, out/ (1 not restorable)").Stderr
	if strings.Contains(shown, "out/1") {
		t.Errorf("ignored files are listed one by one:\n%s", shown)
	}
	id := regexp.MustCompile(`ses_\w+`).FindString(env.CLI("sessions", "list").Want(0).Stdout)
	cliTurn(env, id, editFile("a", "2", "3"))
	env.CLI("sessions", "turns", id).Want(0, "\n1  ", "\n2  ")

	file := func(content string) node { return node{0o644, content} }
	wantPatch(t, env.CLI("sessions", "diff", id, "--turn", "2").Want(0, "modified  a").Stdout, edits{"a": {file("2\n"), file("3\n")}})
	wantPatch(t, env.CLI("sessions", "diff", id, "a", "b").Want(0).Stdout, edits{"a": {file("1\n"), file("3\n")}, "b": {file("1\n"), file("2\n")}})
	for _, turn := range []string{"0", "-1", "3", "", "turn_none", "99999999999"} {
		env.CLI("sessions", "undo", id, "--turn="+turn).Want(2)
	}
	env.CLI("sessions", "undo", id, "--turn", "1", "--redo").Want(2)
	env.CLI("sessions", "undo", id, "--redo").Want(1, "no undo to take back")

	dir.Write("b", "a human's\n")
	before := dir.Snapshot()
	left := []string{"except for 2 paths", "b: someone else has changed it since", "big.log: the history does not hold it"}
	if env.CLI("sessions", "undo", id, "--turn", "1", "--dry-run").Want(3, append(left, "Would undo 2 turns")...); !maps.Equal(dir.Snapshot(), before) {
		t.Error("a dry run changed the files")
	}
	env.CLI("sessions", "undo", id, "--turn", "1").Want(3, append(left, "Undid 2 turns", "new → old")...)
	wantFile(t, dir, "a", "1\n")
	wantFile(t, dir, "b", "a human's\n")
	env.CLI("sessions", "undo", id).Want(1, "nothing to undo")
	if env.CLI("sessions", "undo", id, "--redo").Want(0, "Redid 2 turns"); !maps.Equal(dir.Snapshot(), before) {
		t.Errorf("after the redo: %q", dir.Snapshot())
	}
	env.CLI("sessions", "watch", id).Want(0, "Undid 2 turns", "Redid 2 turns")

	env.Pipe("/diff 2\n/undo\n/redo\n/undo 2\n/diff\n", "chat", "--session", id).Want(0, "-2\n+3\n", "Undid 1 turn", "Redid 1 turn", "-1\n+2\n")
	wantFile(t, dir, "a", "2\n")
}

func TestTheModelIsToldOfAnUndoAndARepeatedRequestUndoesOnce(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	srv := env.Serve()
	s := srv.NewSession(nil)
	for _, content := range []string{"1", "2", "3", "4", "5"} {
		factsTurn(env, s, writeFile("counted", content))
	}
	request := &reinsv1.RestoreFilesRequest{SessionId: s.ID, RequestId: "once"}
	var calls sync.WaitGroup
	for _, r := range []*reinsv1.RestoreFilesRequest{request, request, request, undoRequest(s)} {
		calls.Go(func() {
			if resp, err := srv.Sessions.RestoreFiles(t.Context(), r); len(resp.GetResult().GetRestored()) != 1 {
				t.Errorf("%v, %v", resp, err)
			}
		})
	}
	calls.Wait()
	srv.Restart()
	undo(t, srv, request)
	wantFile(t, env.Workspace, "counted", "3")
	if events := harness.All(s.History(), (*reinsv1.Event).GetFilesRestored); len(events) != 2 {
		t.Errorf("events: %v", events)
	}
	if env.Model.Last().Contains("undid") {
		t.Error("the model was told before the undo")
	}
	factsTurn(env, s.Skip())
	harness.Contains(t, string(env.Model.Last().Body), "The user undid changes of yours", `\"counted\"`)

	// A fork has its parent's turns and undos, and ids of its own.
	fork := srv.Session(harness.Call(t, srv.Sessions.ForkSession, &reinsv1.ForkSessionRequest{SessionId: s.ID}).GetSession().GetId())
	harness.Call(t, srv.Sessions.DeleteSession, &reinsv1.DeleteSessionRequest{SessionId: s.ID})
	testkit.Eventually(t, "the parent's journal to go", func() bool { return !historyOf(t, env).Has("sessions/" + s.ID + ".log") })
	undo(t, srv, &reinsv1.RestoreFilesRequest{SessionId: fork.ID, RequestId: "once"})
	wantFile(t, env.Workspace, "counted", "2")
}

func TestACrashInAnUndoLosesNothingAndARepeatFinishesIt(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	for i := range 300 {
		env.Workspace.Write(fmt.Sprintf("folder%d/file%d", i%10, i), fmt.Sprint(i))
	}
	env.Workspace.Fill(map[string]string{"swapped": "a file", "earlier": "0"})
	env.Workspace.Commit()
	srv, camera := env.Serve(), newCamera(t, env.Workspace)
	s := srv.NewSession(nil)
	s.SetPermission(reinsv1.PermissionLevel_PERMISSION_LEVEL_FULL_ACCESS)
	factsTurn(env, s, readFile("earlier"), writeFile("earlier", "1"))
	before := camera.take()
	factsTurn(env, s, pt.Run("rm -rf .git swapped folder[0-4]; mkdir swapped; echo x > swapped/in; mv folder5 moved; sed -i s/^/x/ folder*/*"))
	after := camera.take()

	killInUndo(t, srv, env.Workspace, undoRequest(s))
	halfway := camera.take()
	for name, n := range halfway {
		if n.isFile() && n != before[name] && n != after[name] && !strings.Contains(name, ".reins-") && name != ".git/index" {
			t.Errorf("after the crash %s is %v", name, n)
		}
	}
	t.Logf("the crash came after %d of %d changes", len(after.to(halfway)), len(after.to(before)))
	srv.Start()
	// On a busy machine the undo may have been quicker than the signal.
	if len(harness.All(s.History(), (*reinsv1.Event).GetFilesRestored)) == 0 {
		if result := undo(t, srv, undoRequest(s)); len(result.GetKept()) > 0 {
			t.Errorf("left alone: %v", result.GetKept())
		}
	}
	camera.want("after the repeat", before)
	if got := listedKinds(s.Facts().GetFilesChanged()); !maps.Equal(got, map[string]string{"earlier": "modified"}) {
		t.Errorf("changed: %q", got)
	}
	undo(t, srv, &reinsv1.RestoreFilesRequest{SessionId: s.ID, Redo: true})
	camera.want("after the redo", after)
}

func TestWhatOthersDidAroundACrashIsNotTheCommands(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	srv := env.Serve()
	made := harness.Call(t, srv.Workspaces.CreateWorkspace, &reinsv1.CreateWorkspaceRequest{}).GetWorkspace().GetId()
	s, other := srv.NewSession(&reinsv1.SessionOptions{Workspace: made}), srv.NewSession(&reinsv1.SessionOptions{Workspace: made})
	dir := harness.DirAt(t, s.Get().GetWorkspacePath())
	dir.Fill(map[string]string{"agent/gone": "1", "human/gone": "2"})
	env.Model.Enqueue(pt.Run("until test -e " + signals + "/go; do mkdir -p " + signals + "; sleep 0.01; done; rm agent/gone; echo a > by-command; sleep 600"))
	s.Start("Go on.")
	testkit.Eventually(t, "the command to start", func() bool { return dir.Has(signals) })
	harness.Call(t, srv.Workspaces.WriteFile, &reinsv1.WriteFileRequest{WorkspaceId: made, Path: "by-client"})
	factsTurn(env, other, writeFile("by-other", "b"))
	dir.Write(signals+"/go", "")
	testkit.Eventually(t, "the command's write", func() bool { return dir.Has("by-command") })
	awaitSignOfLife(t, env, s.ID)
	srv.Kill()
	time.Sleep(300 * time.Millisecond) // What is done right after a crash cannot be told from the command's last write.
	harness.Must(t, os.Remove(dir.Join("human/gone")))
	srv.Start()
	s.Settle()
	if facts := s.Facts(); !maps.Equal(listedKinds(facts.GetFilesChanged()), map[string]string{"agent/gone": "deleted", "by-command": "created"}) || !facts.GetFilesIncomplete() {
		t.Errorf("facts: %v", facts)
	}
	undo(t, srv, undoRequest(s))
	for name, want := range map[string]bool{"by-client": true, "by-other": true, "agent/gone": true, "by-command": false, "human/gone": false} {
		if dir.Has(name) != want {
			t.Errorf("after the undo, %s is there: %v", name, !want)
		}
	}
}

func TestAnUndoGivesNoFileAnotherOwnerToRunAs(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	dir, owner := env.Workspace, cmp.Or(os.Geteuid(), nobody)
	dir.Fill(map[string]string{"sub/gone": "#!gone", "stays": "#!stays"})
	harness.Run(t, exec.Command("chown", "-R", fmt.Sprint(owner), dir.Path)).Want(0)
	harness.Run(t, exec.Command("chmod", "4755", dir.Join("sub/gone"), dir.Join("stays"))).Want(0)
	env.Model.Enqueue(pt.Run("rm -r sub; echo more >> stays; chmod 4755 stays"), pt.Say("Done."))
	env.CLI("sessions", "undo", env.CLI("run", "--json", "--permission", "full-access", "Go on.").Want(0).Events()[0].GetSessionId()).Want(0)
	for name, want := range map[string]fs.FileMode{"sub": fs.ModeDir | 0o755, "sub/gone": 0o755, "stays": fs.ModeSetuid | 0o755} {
		info, err := os.Stat(dir.Join(name))
		if harness.Must(t, err); info.Mode() != want || int(info.Sys().(*syscall.Stat_t).Uid) != owner {
			t.Errorf("%s is %v, of user %d", name, info.Mode(), info.Sys().(*syscall.Stat_t).Uid)
		}
	}
}

func TestAnUndoWhoseAnswerWasLostIsNotFollowedByAnother(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	srv := env.Cluster(harness.Replicas{}).Session[0]
	s := srv.NewSession(nil)
	factsTurn(env, s, writeFile("a", "1"))
	factsTurn(env, s, writeFile("a", "2"), pt.Run("touch {1..200}"))
	// The session service dies at the undo's first change, and dispatch goes on.
	killInUndo(t, srv, env.Workspace, undoRequest(s))
	testkit.Eventually(t, "dispatch to finish", func() bool { return !env.Workspace.Has("1") })
	srv.Start()
	if len(harness.All(s.History(), (*reinsv1.Event).GetFilesRestored)) == 0 {
		testkit.Eventually(t, "the session to be taken over", func() bool {
			_, err := srv.Sessions.RestoreFiles(harness.Context(t), undoRequest(s))
			return err == nil
		})
	}
	wantFile(t, env.Workspace, "a", "1")
}

func TestADamagedOrExpiredCheckpointIsRefusedByNameAndChangesNothing(t *testing.T) {
	t.Parallel()
	packs := func(t *testing.T, env *harness.Env, change func(path string) error) {
		found, err := filepath.Glob(historyOf(t, env).Join("objects/pack/*.pack"))
		for _, path := range found {
			err = errors.Join(err, change(path))
		}
		harness.Must(t, err)
	}
	for name, c := range map[string]struct {
		spoil func(*testing.T, *harness.Env)
		says  string
	}{
		"whole":   {func(*testing.T, *harness.Env) {}, ""},
		"expired": {func(_ *testing.T, env *harness.Env) { env.Config = "[history]\nmax_age = '1ms'" }, "has expired"},
		"deleted": {func(t *testing.T, env *harness.Env) { packs(t, env, os.Remove) }, "is damaged"},
		"overwritten": {func(t *testing.T, env *harness.Env) {
			packs(t, env, func(path string) error {
				data, err := os.ReadFile(path)
				clear(data[12:])
				return errors.Join(err, os.Remove(path), os.WriteFile(path, data, 0o600))
			})
		}, "is damaged"},
		"without its journal": {func(t *testing.T, env *harness.Env) { harness.Must(t, os.RemoveAll(historyOf(t, env).Path)) }, "is missing"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, "")
			env.Workspace.Fill(map[string]string{"a": "first\n", "b": "first\n"})
			id := cliTurn(env, "", pt.Run("echo second > a; rm b; touch c"))
			c.spoil(t, env)
			before := env.Workspace.Snapshot()
			if c.says == "" {
				env.CLI("sessions", "undo", id).Want(0)
				wantFile(t, env.Workspace, "b", "first\n")
				return
			}
			srv := env.Serve()
			for _, request := range []*reinsv1.RestoreFilesRequest{{}, {Turn: 1}, {DryRun: true}} {
				request.SessionId = id
				_, err := srv.Sessions.RestoreFiles(harness.Context(t), request)
				if harness.WantReason(t, err, "CHECKPOINT_UNAVAILABLE", c.says); c.says != "is missing" {
					harness.Contains(t, err.Error(), srv.Session(id).Turns()[0].GetId())
				}
			}
			env.CLI("sessions", "diff", id, "--turn", "1", "--server", srv.Addr).Want(1, c.says)
			if !maps.Equal(env.Workspace.Snapshot(), before) {
				t.Errorf("the files changed: %q", env.Workspace.Snapshot())
			}
		})
	}
}

// noise returns bytes that do not compress.
func noise(size int) string {
	data := make([]byte, size)
	rand.Read(data)
	return string(data)
}

func TestTheUserIsToldBeforeAWriteThatCannotBeUndone(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, config, says string }{
		{"all is well", "", ""},
		{"no place", "", "cannot be written"},
		{"too many files", "[history]\nmax_files = 2", "history.max_files"},
		{"too many bytes", "[history]\nmax_bytes = 20000", "history.max_bytes"},
	} {
		for tool, call := range map[string]pt.Reply{"a command": pt.Run("echo new > a"), "a file tool": editFile("a", "old", "new")} {
			t.Run(c.name+", "+tool, func(t *testing.T) {
				t.Parallel()
				env := harness.New(t, c.config, call, writeFile("d", "more"), pt.Say("Done."))
				env.Workspace.Fill(map[string]string{"a": "old\n", "b": noise(15000), "c": noise(15000)})
				if c.name == "no place" {
					env.DataDir.Write("workspaces/local/.history", "in the way")
				}
				events := env.CLI("run", "--json", "Go on.").Want(0).Events()
				events.WantCalls(t, harness.OK, harness.OK)
				notices := slices.DeleteFunc(slices.Clone(events), func(e *reinsv1.Event) bool { return !strings.Contains(e.GetNotice().GetText(), "undone") })
				if len(notices) != min(len(c.says), 1) {
					t.Fatalf("notices: %v", events)
				} else if c.says == "" {
					return
				}
				harness.Contains(t, notices[0].GetNotice().GetText(), c.says)
				written, err := os.Stat(env.Workspace.Join("a"))
				harness.Must(t, err)
				// A file's time is that of the clock's last tick, up to 10 ms before the write.
				if told := notices[0]; told.GetSeq() > events[slices.IndexFunc(events, harness.Is((*reinsv1.Event).GetToolFinished))].GetSeq() ||
					told.GetTime().AsTime().After(written.ModTime().Add(10*time.Millisecond)) {
					t.Errorf("the file was written at %v, and the notice is %v", written.ModTime(), told)
				}
			})
		}
	}
}

func TestAHistoryStaysWithinItsSizeAndTheLatestTurnCanBeUndone(t *testing.T) {
	t.Parallel()
	const limit, file = 1_000_000, 100_000
	env := harness.New(t, fmt.Sprint("[history]\nmax_bytes = ", limit))
	env.Workspace.Write("blob", noise(file))
	srv := env.Serve()
	s := srv.NewSession(nil)
	for turn := range 30 {
		before := env.Workspace.Read("blob")
		factsTurn(env, s, pt.Run(fmt.Sprint("head -c ", file, " /dev/urandom > blob")))
		request := undoRequest(s)
		request.DryRun = turn < 29
		if result := undo(t, srv, request); len(result.GetRestored()) != 1 || len(result.GetKept()) > 0 {
			t.Fatalf("after turn %d: %v", turn+1, result)
		} else if !request.GetDryRun() {
			wantFile(t, env.Workspace, "blob", before)
		}
		var size int64
		_ = filepath.Walk(historyOf(t, env).Path, func(_ string, info fs.FileInfo, err error) error {
			if err == nil && !info.IsDir() {
				size += info.Size()
			}
			return nil
		})
		if size > limit+file {
			t.Fatalf("after turn %d the history has %d bytes", turn+1, size)
		}
	}
	_, err := srv.Sessions.RestoreFiles(harness.Context(t), &reinsv1.RestoreFilesRequest{SessionId: s.ID, Turn: 1})
	harness.WantReason(t, err, "CHECKPOINT_UNAVAILABLE", "has expired")
	if notices := harness.All(s.History(), (*reinsv1.Event).GetNotice); len(notices) > 0 {
		t.Errorf("notices: %v", notices)
	}
}

func TestAHistoryHoldsNothingProhibitedAndGoesWithItsSessions(t *testing.T) {
	t.Parallel()
	for _, served := range []bool{false, true} {
		t.Run(fmt.Sprint("served ", served), func(t *testing.T) {
			t.Parallel()
			d := door{t: t, env: harness.New(t, "[prohibit]\npaths = ['**/.env', '**/keys']"), useCLI: true, permission: "workspace-write"}
			if d.dir = d.env.Workspace; served {
				d.server = d.env.Serve()
			}
			d.dir.Fill(map[string]string{".env": "prohibited-1", "sub/keys/one": "prohibited-2", "open": "allowed-1"})
			other := d
			other.turn(writeFile("other", "x"))
			d.turn(writeFile("note", "canary-1"), pt.Run("echo canary-2 > note2"))
			d.dir.Write(".env", "prohibited-3")
			d.turn(pt.Run("rm note note2"))
			d.cli("sessions", "diff", d.id, "--turn", "1").Want(0, "canary-1")
			all := stored(t, d.env)
			if harness.Contains(t, all, "allowed-1", "canary-1", "canary-2"); strings.Contains(all, "prohibited-") {
				t.Error("a prohibited file is in the history")
			}

			d.cli("sessions", "delete", d.id).Want(0)
			if strings.Contains(stored(t, d.env), "canary-") {
				t.Error("what only the deleted session wrote is still in the history")
			}
			other.undo()
			if d.cli("sessions", "delete", other.id).Want(0); len(histories(t, d.env)) > 0 {
				t.Errorf("the history outlives its sessions: %q", historyOf(t, d.env).Snapshot())
			}
		})
	}
}

func TestAGrantedFolderAndTheRepositoryAboveAreListedAndUndone(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	top, beside := env.Workspace, harness.TempDir(t)
	inMonorepo(env, top)
	beside.Write("b", "old\n")
	cameras := []camera{newCamera(t, top), newCamera(t, beside)}
	before := []picture{cameras[0].take(), cameras[1].take()}
	srv := env.Serve()
	s := srv.NewSession(nil)
	env.Model.Enqueue(pt.Calls(askToWrite(top.Path)), pt.Calls(askToWrite(beside.Path)), pt.Calls(
		pt.Command("echo changed | tee ../util/a index.js "+beside.Join("b")+" && git commit -qam changed"),
		pt.Tool("write_file", pt.Args{"path": beside.Join("sub/new"), "content": "new"}),
	), pt.Say("Done."))
	s.Send("Go on.")
	s.Answer(permitForSession)
	facts := s.Answer(permitForSession).Result().GetFacts()
	want := map[string]string{
		"index.js": "modified", top.Join("packages/util/a"): "modified", top.Join(".git"): "modified", beside.Join("b"): "modified", beside.Join("sub/new"): "created",
	}
	if got := listedKinds(facts.GetFilesChanged()); !maps.Equal(got, want) {
		t.Errorf("changed: %q, want %q", got, want)
	}
	env.CLI("sessions", "diff", s.ID, "--server", srv.Addr).Want(0, "--- a/../util/a", "--- a/index.js")
	srv.Restart()
	undo(t, srv, undoRequest(s))
	for i, camera := range cameras {
		camera.want("after the undo", before[i])
	}
}

func TestAChangeThatEitherOfTwoSessionsMayHaveMadeIsLeftAlone(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", pt.Run("touch "+signals+"/ready; until test -e "+signals+"/go; do sleep 0.01; done"))
	env.Workspace.Sub(signals)
	srv := env.Serve()
	waiting, s := srv.NewSession(nil), srv.NewSession(nil)
	waiting.Start("Wait.")
	testkit.Eventually(t, "the command to start", func() bool { return env.Workspace.Has(signals + "/ready") })
	_, err := srv.Sessions.RestoreFiles(harness.Context(t), undoRequest(waiting))
	harness.WantReason(t, err, "SESSION_BUSY")
	factsTurn(env, s, pt.Run("echo x > by-command"), writeFile("by-tool", "y"))
	env.CLI("sessions", "undo", s.ID, "--server", srv.Addr).Want(3, "by-command: another session's command may have changed it")
	if env.Workspace.Has("by-tool") || !env.Workspace.Has("by-command") {
		t.Errorf("after the undo: %q", env.Workspace.Snapshot())
	}
	waiting.Cancel()
}

func TestAnUndoDoesNotMakeAMovedWorkspaceAnew(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	dir := harness.TempDir(t).Sub("project")
	dir.Write("sub/a", "1")
	srv := env.Serve()
	s := srv.NewSession(&reinsv1.SessionOptions{Workspace: dir.Path})
	factsTurn(env, s, pt.Run("rm sub/a"))
	harness.Must(t, os.Rename(dir.Path, dir.Path+"-moved"))
	_, err := srv.Sessions.RestoreFiles(harness.Context(t), undoRequest(s))
	if harness.WantReason(t, err, "WORKSPACE_UNAVAILABLE"); dir.Has(".") {
		t.Fatal("the workspace is there again")
	}
	harness.Must(t, os.Rename(dir.Path+"-moved", dir.Path))
	undo(t, srv, undoRequest(s))
	wantFile(t, dir, "sub/a", "1")
}

func TestAnUndoRestoresNoBranchWhoseCommitsSomeoneHasPruned(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	dir := env.Workspace
	dir.Commit()
	dir.Git("branch", "topic", dir.Git("commit-tree", "-m", "Only here", "HEAD^{tree}"))
	id := cliTurn(env, "", pt.Run("git update-ref -d refs/heads/topic"))
	env.CLI("sessions", "undo", id, "--dry-run").Want(0, "modified  .git")
	dir.Git("prune")
	env.CLI("sessions", "undo", id).Want(3, ".git: someone else has changed it since")
	dir.Git("fsck")
}

// Root reads and writes whatever the modes say, so then this test runs the binary as nobody.
func TestAnOrdinaryUserCanUndoWhatClosedFilesAndFolders(t *testing.T) {
	t.Parallel()
	top := harness.TempDir(t)
	env := harness.NewIn(top, "", nil)
	dir := env.Workspace
	dir.Fill(map[string]string{"file": "1", "both": "1", "closed/in": "1", "closed/deep/er": "1", "locked/in": "1", "locked/gone": "1", "frozen/in": "1"})
	harness.Must(t, os.Chmod(dir.Join("locked"), 0o555))
	env.WriteConfig()
	cli := env.CLI
	if os.Geteuid() == 0 {
		harness.Run(t, exec.Command("cp", harness.Binary(t), top.Join("reins"))).Want(0)
		harness.Run(t, exec.Command("chown", "-R", fmt.Sprint(nobody, ":", nobody), top.Path)).Want(0)
		cli = func(args ...string) harness.Output {
			cmd := env.Command(args...)
			cmd.Path, cmd.SysProcAttr = top.Join("reins"), &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
			return harness.Run(t, cmd)
		}
	}
	camera := newCamera(t, dir)
	before := camera.take()
	for _, c := range []struct {
		script     string
		incomplete bool
	}{
		{"chmod u+w locked; rm locked/gone; echo 2 | tee locked/in locked/new; chmod u-w locked; echo 2 > frozen/in; chmod -R a-w frozen", false},
		{"mkdir -p cache/mod; echo 2 > cache/mod/go.mod; chmod -R a-w cache; chmod -R u+w locked; rm -r locked", false},
		{"chmod 000 file; echo 2 | tee both new; chmod 000 both new", false},
		// Nothing can see what was done in a folder that its owner may not enter.
		{"echo 2 | tee closed/in closed/new closed/deep/er; chmod 000 closed/deep/er closed/deep closed", true},
	} {
		env.Model.Enqueue(pt.Run("set -e; "+c.script), pt.Say("Done."))
		events := cli("run", "--json", "Go on.").Want(0).Events()
		if events.WantCalls(t, harness.OK); events.Result().GetFacts().GetFilesIncomplete() != c.incomplete {
			t.Errorf("%s: %v", c.script, events.Result().GetFacts())
		}
		cli("sessions", "undo", events[0].GetSessionId()).Want(0)
		camera.want(c.script, before)
		cli("sessions", "diff", events[0].GetSessionId()).Want(0, "No file changed.")
	}

	// What comes to light in a folder that was closed is not the agent's to take back.
	harness.Must(t, os.Chmod(dir.Join("closed"), 0))
	env.Model.Enqueue(pt.Run("chmod 755 closed"), pt.Say("Done."))
	cli("sessions", "undo", cli("run", "--json", "Go on.").Want(0).Events()[0].GetSessionId()).Want(0, "modified  closed/")
	harness.Must(t, os.Chmod(dir.Join("closed"), 0o755))
	camera.want("after the folder was opened", before)
}
