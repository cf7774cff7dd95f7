package sandbox

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/services/internal/config"
)

// eachKind runs a test on both tiers and with no sandbox.
func eachKind(t *testing.T, test func(t *testing.T, r *rig)) {
	eachTier(t, test)
	t.Run("unconfined", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, "")
		r.spec.Unconfined = true
		test(t, r)
	})
}

// daemon is a script that leaves its process group and its parent, ignores TERM, and holds a
// pipe open for as long as it lives.
func daemon(name string) string {
	return fmt.Sprintf(`mkfifo %[1]s; (setsid bash -c 'trap "" TERM; exec 3<>%[1]s; touch %[1]s.up; sleep 300' &)`, name)
}

func (r *rig) alive(name string) bool {
	fd, err := unix.Open(r.path(name), unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err == nil {
		closeFDs([]int{fd})
	}
	return err == nil
}

func TestExitCodesAndOutputAreTheCommandsOwn(t *testing.T) {
	eachKind(t, func(t *testing.T, r *rig) {
		for script, want := range map[string]int{"true": 0, "exit 42": 42, "kill -9 $$": 137} {
			if _, exit := r.run(script); exit != (Exit{Code: want}) {
				t.Errorf("%s: %+v, want code %d", script, exit, want)
			}
		}
		r.expect(`echo 1; echo 2 >&2; cat; echo 3; pwd`, "1\n2\n3\n"+r.workspace)
		r.expect(`ls /proc/self/fd | xargs`, "0 1 2 3")
		r.expect(`cat /proc/self/timerslack_ns`, "50000")
	})
}

func TestAProgramRunsByItsArguments(t *testing.T) {
	eachKind(t, func(t *testing.T, r *rig) {
		r.mkdir("sub")
		var out, errs bytes.Buffer
		exit, err := r.pool.Run(t.Context(), r.spec, Command{
			Args: []string{"sh", "-c", `cat; echo "$1 $HOME $NEW ${PWD##*/}" >&2`, "sh", "a; b"},
			Dir:  r.path("sub"), Env: []string{"HOME=/h", "NEW=n"}, Stdin: strings.NewReader("in"), Stdout: &out, Stderr: &errs,
		})
		if err != nil || exit.Code != 0 || out.String() != "in" || errs.String() != "a; b /h n sub\n" {
			t.Errorf("got %+v, %v, %q, %q", exit, err, &out, &errs)
		}
		errs.Reset()
		r.write("no-such-program", "#!/bin/sh\n")
		exit, err = r.pool.Run(t.Context(), r.spec, Command{Args: []string{"no-such-program"}, Stderr: &errs})
		if err != nil || exit.Code != 127 || !strings.Contains(errs.String(), "cannot run no-such-program") {
			t.Errorf("got %+v, %v, %q", exit, err, &errs)
		}
	})
}

func TestALongLivedProcessTalksOverPipes(t *testing.T) {
	eachKind(t, func(t *testing.T, r *rig) {
		stdin, requests, _ := os.Pipe()
		replies, stdout, _ := os.Pipe()
		defer replies.Close()
		process, err := r.pool.Start(r.spec, Command{Args: []string{"cat"}, Stdin: stdin, Stdout: stdout})
		_, _ = stdin.Close(), stdout.Close()
		if err != nil {
			t.Fatal(err)
		}
		lines := bufio.NewScanner(replies)
		for _, line := range []string{"one", "two"} {
			if _, _ = io.WriteString(requests, line+"\n"); !lines.Scan() || lines.Text() != line {
				t.Fatalf("got %q, want %q", lines.Text(), line)
			}
		}
		_ = requests.Close()
		if exit := process.Wait(t.Context()); exit != (Exit{}) {
			t.Errorf("got %+v", exit)
		}
	})
}

func TestCancelEndsTheWholeTreeAndNothingElse(t *testing.T) {
	eachKind(t, func(t *testing.T, r *rig) {
		r.mustRun(daemon("bystander"))
		var out bytes.Buffer
		cmd := bash(`echo partial; trap "" TERM; ` + daemon("grandchild") + `; sleep 300`)
		cmd.Stdout = &out
		process, err := r.pool.Start(r.spec, cmd)
		if err != nil {
			t.Fatal(err)
		}
		r.await("bystander.up")
		r.await("grandchild.up")
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if exit := process.Wait(ctx); !exit.Stopped || out.String() != "partial\n" {
			t.Errorf("got %+v and %q", exit, &out)
		}
		if r.alive("grandchild") || !r.alive("bystander") {
			t.Errorf("alive: the grandchild %v, the bystander %v", r.alive("grandchild"), r.alive("bystander"))
		}
	})
}

func TestWhatACommandLeavesRunningNeitherHoldsItNorDies(t *testing.T) {
	eachKind(t, func(t *testing.T, r *rig) {
		r.expect(`(until test -e go; do sleep .01; done; head -c 1000000 /dev/zero && touch survived) & echo done`, "done")
		r.write("go", "")
		r.await("survived")
	})
}

func TestEndingASandboxEndsItsProcessesAndTellsItsKeeper(t *testing.T) {
	eachKind(t, func(t *testing.T, r *rig) {
		var end func()
		var kept, gone atomic.Int32
		r.spec.Keep = func(f func()) func() { end = f; kept.Add(1); return func() { gone.Add(1) } }
		r.mustRun(daemon("orphan"))
		job := r.start("sleep 300")
		r.await("orphan.up")
		end()
		if exit := job.Wait(t.Context()); !exit.Stopped || r.alive("orphan") || kept.Load() != 1 || gone.Load() == 0 {
			t.Errorf("the job: %+v; the orphan is alive: %v; kept %d, gone %d", exit, r.alive("orphan"), kept.Load(), gone.Load())
		}
		r.mustRun("true")
	})
}

func TestAnIdleSandboxIsDroppedButNotOneWithAJob(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		r.pool.idle = 20 * time.Millisecond
		busy := r.start("touch busy; sleep 300")
		r.await("busy")
		var gone atomic.Bool
		r.spec.Session, r.spec.Keep = "idle", func(func()) func() { return func() { gone.Store(true) } }
		r.mustRun("echo kept > $TMPDIR/f")
		testkit.Eventually(r.t, "the idle sandbox is dropped", gone.Load)
		select {
		case <-busy.done:
			t.Error("the job was ended")
		default:
		}
		r.expect("cat $TMPDIR/f", "kept")
	})
}

func TestPastTheWarmLimitOnlyASandboxWithProcessesIsKept(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		r.pool.warm, r.pool.idle = 1, time.Hour
		var gone sync.Map
		for _, step := range [][2]string{{"within", "true"}, {"lingering", "sleep 300 &"}, {"past", "echo kept > $TMPDIR/f"}} {
			r.spec.Session, r.spec.Keep = step[0], func(func()) func() { return func() { gone.Store(step[0], true) } }
			r.mustRun(step[1])
		}
		dropped := func(session string) bool { _, ok := gone.Load(session); return ok }
		testkit.Eventually(r.t, "the sandbox past the limit is dropped", func() bool { return dropped("past") })
		if dropped("within") || dropped("lingering") {
			t.Errorf("dropped within the limit: %t; with a process in it: %t", dropped("within"), dropped("lingering"))
		}
		r.expect("cat $TMPDIR/f", "kept")
	})
}

func TestTheFirstProcessOutlivesItsCommandsSignals(t *testing.T) {
	r := namespacesRig(t)
	r.mustRun("test $PPID = 1")
	r.expect(`for s in ABRT TERM QUIT SEGV HUP KILL STOP; do kill -$s 1; done; echo alive`, "alive")
	r.mustFail("cat /proc/1/environ", "ls /proc/1/fd/3")
}

func TestALostSandboxIsReportedAndReplaced(t *testing.T) {
	eachKind(t, func(t *testing.T, r *rig) {
		job := r.start(daemon("orphan") + "; sleep 300")
		r.await("orphan.up")
		if err := unix.Kill(job.box.link.group, unix.SIGKILL); err != nil {
			t.Fatal(err)
		}
		if exit := job.Wait(t.Context()); exit.Code != -1 || exit.Stopped || !strings.Contains(exit.Note, "sandbox ended") {
			t.Errorf("got %+v", exit)
		}
		testkit.Eventually(r.t, "the orphan is gone", func() bool { return !r.alive("orphan") })
		r.expect("echo again", "again")
	})
}

func TestACommandPastALimitIsKilledAndToldWhy(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		r.configure("[limits]\nprocesses = 12\nmemory_bytes = 33554432", r.root)
		r.mustRun(`for i in 1 2 3 4; do sleep .25 & done; x=$(head -c 1000000 /dev/zero | tr '\0' x); wait`)
		for script, limit := range map[string]string{
			`for i in $(seq 13); do sleep 300 & done; wait`: "limits.processes",
			`dd if=/dev/zero bs=40M count=1 | sleep 300`:    "limits.memory_bytes",
		} {
			if _, exit := r.run(script); exit.Code != 137 || !strings.Contains(exit.Note, limit) {
				t.Errorf("%s: %+v", script, exit)
			}
		}
	})
}

func TestCommandsHaveNoPrivileges(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		r.expect(`grep -E '^(CapPrm|CapEff|CapAmb|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2 | xargs`,
			"0000000000000000 0000000000000000 0000000000000000 1 2")
		if missingTiers()[config.TierNamespaces] == nil {
			r.stops("unshare --user true")
		}
	})
}

func TestManySessionsRunAtOnce(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		var wg sync.WaitGroup
		for i := range 16 {
			wg.Go(func() {
				spec := r.spec
				spec.Session = fmt.Sprint(i / 2)
				for n := range 5 {
					var out bytes.Buffer
					cmd := bash(fmt.Sprint("echo ", i, n))
					cmd.Stdout = &out
					if _, err := r.pool.Run(t.Context(), spec, cmd); err != nil || out.String() != fmt.Sprintln(i, n) {
						t.Errorf("got %q, %v", &out, err)
					}
				}
			})
		}
		wg.Wait()
	})
}

// It is not parallel, so that it counts only its own.
func TestAClosedPoolLeavesNoDescriptorOrGoroutine(t *testing.T) {
	count := func() int { entries, _ := os.ReadDir("/proc/self/fd"); return len(entries) }
	r := newRig(t, "")
	r.mustRun("true") // the runtime's poller stays open
	r.pool.Close()
	descriptors, others := count(), goleak.IgnoreCurrent()

	for _, tier := range []config.Tier{config.TierLandlock, config.TierNamespaces} {
		r = newRig(t, tier)
		if tier == config.TierNamespaces {
			r.hide("**/.env")
		}
		r.mustRun("sleep 300 &")
		r.start("sleep 300")
		r.pool.Close()
	}
	testkit.Eventually(r.t, "all is closed", func() bool { return count() <= descriptors && goleak.Find(others) == nil })
}

func TestTheKernelCapsASandboxsThreads(t *testing.T) {
	r := namespacesRig(t)
	r.configure("[limits]\nprocesses = 300", r.root)
	r.expect("ulimit -Hu", "1200")
	if os.Geteuid() == 0 && kernelAtLeast(6, 14) {
		r.expect("cat /proc/sys/kernel/pid_max", "1500")
		if host, _ := os.ReadFile("/proc/sys/kernel/pid_max"); string(host) == "1500\n" {
			t.Error("the host's limit changed")
		}
	}
}

func TestTheWeakerTierServesOneTenantOnly(t *testing.T) {
	t.Parallel()
	r := newRig(t, config.TierLandlock)
	r.mustRun("true")
	r.configure("[tenants.a]", r.root)
	r.refuses("several tenants", "docs/sandbox.md")
}

func TestTheScratchSpaceOfLongIdleSessionsExpires(t *testing.T) {
	t.Parallel()
	data, now := t.TempDir(), time.Now()
	for session, age := range map[string]time.Duration{"own": 9, "old": 8, "recent": 6} {
		dir, then := sessionDir(data, "t", session), now.Add(-age*24*time.Hour)
		if os.MkdirAll(dir+"/tmp", 0o700) != nil || os.Chtimes(dir+"/tmp", then, then) != nil || os.Chtimes(dir, then, then) != nil {
			t.Fatal("cannot set up", dir)
		}
	}
	if dir, then := sessionDir(data, "t", "no tmp"), now.Add(-8*24*time.Hour); os.Mkdir(dir, 0o700) != nil || os.Chtimes(dir, then, then) != nil {
		t.Fatal("cannot set up", dir)
	}
	expireScratch(data, "t", "own", now)
	for session, want := range map[string]bool{"own": true, "no tmp": false, "old": false, "recent": true} {
		if exists(sessionDir(data, "t", session)) != want {
			t.Errorf("%s: kept is not %v", session, want)
		}
	}
}
