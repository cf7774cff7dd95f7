package tests

import (
	"bytes"
	"database/sql"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

// A shellJob is a command in a process group of its own, as a shell starts it.
type shellJob struct {
	t   *testing.T
	pid int
}

func startShellJob(t *testing.T, env *harness.Env, args ...string) shellJob {
	cmd := env.Command(args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	harness.Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return shellJob{t, cmd.Process.Pid}
}

func (j shellJob) send(signal syscall.Signal) { harness.Must(j.t, syscall.Kill(j.pid, signal)) }

// awaitStop waits until every thread has stopped.
func (j shellJob) awaitStop() {
	testkit.Eventually(j.t, "the process to stop", func() bool {
		threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", j.pid))
		harness.Must(j.t, err)
		for _, thread := range threads {
			if stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/stat", j.pid, thread.Name())); !bytes.Contains(stat, []byte(") T ")) {
				return false
			}
		}
		return true
	})
}

// advice is what an error says of the job while it is stopped.
func (j shellJob) advice() []string {
	return []string{fmt.Sprint("process ", j.pid), "is stopped", fmt.Sprint("kill -CONT ", j.pid)}
}

// holds reports whether the job has locked a byte of a file.
func (j shellJob) holds(path string, offset int64) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: offset, Len: 1}
	harness.Must(j.t, unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock))
	return lock.Type != unix.F_UNLCK && int(lock.Pid) == j.pid
}

// busyEnv has a model that never lets go of the prompt "Work.", and ends any other turn at once.
func busyEnv(t *testing.T) *harness.Env {
	return harness.NewFunc(t, "limits.steps_per_turn = 1_000_000", func(r *pt.Request) pt.Reply {
		if r.Contains("Work.") {
			return pt.Use("update_plan", pt.Args{"plan": []pt.Args{{"step": fmt.Sprint("Step ", r.N), "status": "pending"}}})
		}
		return pt.Say("Done.")
	})
}

// The bytes of reins.db-shm that a process locks while it writes, and while it has the database open.
const sqliteWriteLock, sqliteOpenLock = 120, 128

// stopInACommit lets the job work, signals it as it writes, and reports whether it stopped with the lock.
func (j shellJob) stopInACommit(env *harness.Env, signal syscall.Signal) bool {
	writing := func() bool { return j.holds(env.DataDir.Join("reins.db-shm"), sqliteWriteLock) }
	requests := env.Model.Count()
	j.send(syscall.SIGCONT)
	env.Model.Wait(requests + 2)
	testkit.Eventually(j.t, "a commit", func() bool {
		for range 100 { // A commit is over too soon for one look.
			if writing() {
				return true
			}
		}
		return false
	})
	j.send(signal)
	j.awaitStop()
	return writing()
}

func TestCtrlZLeavesTheDatabaseToOthersAndAnyOtherStopIsNamed(t *testing.T) {
	t.Parallel()
	env := busyEnv(t)
	srv := env.Serve()
	s := srv.NewSession(nil)
	busy := startShellJob(t, env, "run", "Work.")
	env.Model.Wait(1)
	for range 30 {
		if busy.stopInACommit(env, syscall.SIGTSTP) {
			t.Fatal("Ctrl-Z has stopped the process with the write lock")
		}
	}
	env.CLI("run", "Hello.").Want(0, "Done.")

	testkit.Eventually(t, "SIGSTOP to catch a commit", func() bool { return busy.stopInACommit(env, syscall.SIGSTOP) })
	if out := env.CLI("run", "Hello.").Want(1, busy.advice()...); strings.Contains(out.String(), "free space") {
		t.Errorf("the disk is blamed: %s", out)
	}
	_, err := srv.Sessions.SendInput(harness.Context(t), &reinsv1.SendInputRequest{SessionId: s.ID, Text: "Hello."})
	harness.WantReason(t, err, "STORAGE_FAILED", busy.advice()...)
	env.CLI("sessions", "list").Want(0, s.ID)

	busy.send(syscall.SIGKILL)
	testkit.Eventually(t, "the server to have kept its own locks while it looked for the other's", func() bool {
		return shellJob{t, srv.PID()}.holds(env.DataDir.Join("reins.db-shm"), sqliteOpenLock)
	})
	s.Send("Hello.").WantOutcome(t, reinsv1.Outcome_OUTCOME_COMPLETED)
}

func TestCtrlZLetsAProcessFinishJoiningAndAnyOtherStopIsNamed(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTSTP, syscall.SIGSTOP} {
		t.Run(unix.SignalName(signal), func(t *testing.T) {
			t.Parallel()
			env := busyEnv(t)
			env.CLI("run", "Hello.").Want(0)
			// While the test has the database to itself, a process that starts stays in the middle of joining.
			db, err := sql.Open("sqlite", env.DataDir.Join("reins.db"))
			harness.Must(t, err)
			defer db.Close()
			_, err = db.Exec("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
			harness.Must(t, err)
			joiner := startShellJob(t, env, "run", "Work.")
			testkit.Eventually(t, "the process to begin joining", func() bool { return joiner.holds(env.DataDir.Join("replicas.lock"), 0) })
			if joiner.send(signal); signal == syscall.SIGSTOP {
				joiner.awaitStop()
			}
			harness.Must(t, db.Close())
			joiner.awaitStop()

			if signal == syscall.SIGSTOP {
				if out := env.CLI("run", "Hello.").Want(1, joiner.advice()...); strings.Contains(out.String(), "--server") {
					t.Errorf("a server is blamed: %s", out)
				}
				joiner.send(syscall.SIGCONT)
			}
			env.CLI("run", "Hello.").Want(0, "Done.")
		})
	}
}

func TestACallForASessionWhoseOwnerIsStoppedNamesTheProcess(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	env := harness.New(t, "", pt.Reply{Text: "First.", Hold: release}, pt.Say("Second."))
	srv := env.Serve()
	owner := startShellJob(t, env, "run", "Hello.")
	env.Model.Wait(1)
	id := harness.Call(t, srv.Sessions.ListSessions, &reinsv1.ListSessionsRequest{}).GetSessions()[0].GetId()
	forwarded := harness.Call(t, srv.Sessions.Run, &reinsv1.RunRequest{SessionId: id, Prompt: "And then?"})
	testkit.Eventually(t, "the owner to queue the input", func() bool { return len(srv.Session(id).Get().GetQueue()) == 1 })

	owner.send(syscall.SIGTSTP)
	owner.awaitStop()
	_, err := srv.Sessions.SetMode(harness.Context(t), &reinsv1.SetModeRequest{SessionId: id, Mode: reinsv1.Mode_MODE_DEV})
	harness.WantReason(t, err, "SESSION_BUSY", owner.advice()...)
	env.CLI("run", "-c", "Hello again.").Want(1, owner.advice()...)
	env.Pipe("Hello again.\n", "chat", "-c").Want(1, owner.advice()...)
	for err = nil; err == nil; {
		_, err = forwarded.Recv()
	}
	harness.WantReason(t, err, "SESSION_BUSY", append(owner.advice(), "may still")...)

	owner.send(syscall.SIGCONT)
	srv.Session(id).SetMode(reinsv1.Mode_MODE_DEV)
	close(release)
	harness.Contains(t, env.Model.Wait(2).LastUser(), "And then?")
}

func TestCtrlZSuspendsAChatOnlyWhereAShellCanResumeIt(t *testing.T) {
	t.Parallel()
	env := busyEnv(t)
	term := openTerminal(t, env, 100)
	term.press("C-z")
	term.send("Hello.")
	term.await("Done.")

	term.tmux("new-window", "bash", "--norc")
	term.send(harness.Binary(t) + " chat; echo \"[$((6*7))]\"")
	term.await("───")
	term.press("C-z")
	term.await("Stopped", "[42]")
	env.CLI("run", "Hello.").Want(0, "Done.")
	term.send(`clear; fg; echo "[exit $?]"`)
	term.await("───")
	term.send("Hello.")
	term.await("Done.")
	term.press("C-d")
	term.await("[exit 0]")
	term.tmux("kill-window")
}
