package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

// Each of these takes 96 MiB in its own way, and keeps it for as long as $1 says.
func memoryHogs() map[string]string {
	python := func(code string) string {
		return fmt.Sprintf(`python3 -c 'import mmap, os, sys, time; mib = bytes(1 << 20)
%s
time.sleep(float(sys.argv[1]))' $1`, code)
	}
	return map[string]string{
		"a shared mapping": python("m = mmap.mmap(-1, 96 << 20)\nfor _ in range(96): m.write(mib)"),
		"a file in memory": python("f = os.memfd_create(\"f\")\nfor _ in range(96): os.write(f, mib)"),
	}
}

func TestSharedMemoryCountsTowardsACommandsLimit(t *testing.T) {
	t.Parallel()
	harness.Program(t, "python3")
	srv := sharesEnv(t, "[tenants.roomy]\n[tenants.capped]\nlimits.memory_bytes = 67_108_864").Serve()
	roomy, capped := newTeam(t, srv, "roomy"), newTeam(t, srv, "capped")
	for _, hog := range memoryHogs() {
		roomy.do("set -- 0.6; "+hog, harness.OK)
		capped.do("set -- 300; "+hog, harness.Failed, "limits.memory_bytes")
	}
	// Five processes that map the same 16 MiB have 16.
	capped.do(`python3 -c 'import mmap, os, time
m = mmap.mmap(-1, 16 << 20)
first = all(os.fork() for _ in range(4))
for i in range(0, len(m), 4096): m[i] = 1
time.sleep(.7 if first else .5)'`, harness.OK)
}

func TestATenantsCommandsShareItsQuotaOfMemory(t *testing.T) {
	withAndWithoutCgroups(t, func(t *testing.T, limits string) {
		harness.Program(t, "python3")
		env := sharesEnv(t, limits+"[tenants.roomy]\n[tenants.capped]\nquotas.memory_bytes = 67_108_864")
		srv := env.Serve()
		roomy, capped := newTeam(t, srv, "roomy"), newTeam(t, srv, "capped")
		hogs := memoryHogs()
		hogs["/dev/shm"] = "head -c 96M /dev/zero > /dev/shm/f && sleep $1"
		for _, hog := range hogs {
			capped.do("set -- 300; "+hog, harness.Failed, "quotas.memory_bytes", "64 MiB")
			// What is in /dev/shm goes only with its sandbox.
			testkit.Eventually(t, "the memory to be free", func() bool {
				return capped.session.Send("do: test ! -e /dev/shm/f").Results()[0].GetStatus() == harness.OK
			})
			capped.works()
		}

		// Each of these two fits, in sessions of their own. The larger is ended.
		hold := func(mebibytes int, seconds float64) string {
			return fmt.Sprintf(`python3 -c 'import os, time; x = b"x" * (%d << 20); os.makedirs("/tmp/held", exist_ok=True); time.sleep(%g)'`, mebibytes, seconds)
		}
		other := capped.another()
		ownJob(t, other.Client, other.session, hold(16, 300))
		other.do("until [ -e /tmp/held ]; do sleep .02; done", harness.OK)
		capped.do(hold(48, 300), harness.Failed, "quotas.memory_bytes")
		roomy.do(hold(96, 0.3), harness.OK)

		env.Config = strings.Replace(env.Config, "67_108_864", "0", 1)
		srv.Reload()
		capped.do("sleep .3; "+hold(96, 0.3), harness.OK)
	})
}

func TestACheckThatLostAProcessToTheKernelHasNotPassed(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{
		"in a tenant's cgroup": "[tenants.capped]\nquotas.memory_bytes = 67_108_864",
		"in the server's":      "[limits]\ncgroups = false\nmemory_reserve_bytes = 0\n[tenants.capped]",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := sharesEnv(t, config)
			if inOwnCgroups(t, env, 256) == nil {
				t.Skip("no version 1 cgroup can be made here")
			}
			capped := newTeam(t, env.Serve(), "capped")
			const hog = "head -c 300M /dev/zero | tail -n 1 >/dev/null"
			capped.do(`printf 'build:\n\t@true\ntest:\n\t@(%s) & wait\n' '`+hog+`' > Makefile`, harness.OK)
			checks := capped.do("make build && sleep .2 && make test", harness.OK).Results()[0].GetChecks()
			if len(checks) != 2 || checks[0].GetStatus() != reinsv1.CheckStatus_CHECK_STATUS_PASSED || !strings.Contains(checks[1].GetWhyUnknown(), "killed") {
				t.Errorf("the checks are %v", checks)
			}
			if checks := capped.do("make build", harness.OK).Results()[0].GetChecks(); checks[0].GetStatus() != reinsv1.CheckStatus_CHECK_STATUS_PASSED {
				t.Errorf("afterwards they are %v", checks)
			}
		})
	}
}

func TestOneUsersCommandMayGoIntoTheReserveOfMemory(t *testing.T) {
	t.Parallel()
	harness.Program(t, "python3")
	env := sharesEnv(t, "")
	own := inOwnCgroups(t, env, 512) // so the reserve is 128 MiB, of which 32 are kept
	if own == nil {
		t.Skip("no version 1 cgroup can be made here")
	}
	srv := env.Serve()
	user := &team{Client: srv.Client, t: t, session: srv.NewSession(nil)}
	user.works()
	stat, err := os.ReadFile(own["memory"] + "/memory.stat")
	harness.Must(t, err)
	var used int
	_, rest, _ := strings.Cut(string(stat), "total_rss ")
	_, err = fmt.Sscan(rest, &used)
	harness.Must(t, err)
	user.do(fmt.Sprintf(`python3 -c 'import time; x = b"x" * %d; time.sleep(.5)'`, (512-90)*mebibyte-used), harness.OK)
}

func TestTheModelHearsWhyAJobWasKilled(t *testing.T) {
	t.Parallel()
	env := harness.NewFunc(t, "[limits]\nmemory_bytes = 67_108_864", modelSaysDone)
	env.Model.Enqueue(startJob("(head -c 96M /dev/zero; sleep 300) | tail"))
	s := env.Serve().NewSession(nil)
	testkit.Eventually(t, "word of the job", func() bool { s.Send("go"); return timesTold(env, "has ended") > 0 })
	if timesTold(env, "exit code 137. The command was killed for using more than 64 MiB") != 1 {
		t.Errorf("the model was told %v", env.Model.Last().Messages)
	}
}

func TestEachTenantHasACgroupThatGoesWithTheServer(t *testing.T) {
	t.Parallel()
	env := sharesEnv(t, "[tenants.light]\n[tenants.heavy]\nquotas = { cpu_weight = 300, memory_bytes = 134_217_728 }")
	own := inOwnCgroups(t, env, 1024)
	srv := env.Serve()
	light, heavy := newTeam(t, srv, "light"), newTeam(t, srv, "heavy")
	if own == nil {
		light.works()
		t.Skipf("no version 1 cgroup can be made here; the doctor says: %s", light.finding("shares").GetDetail())
	}
	env.CLI("doctor", "--server", srv.Addr).Want(0, "cgroups (version 1)")
	light.do("grep -c /tenant-light$ /proc/self/cgroup", harness.OK, "2")
	heavy.do("grep -c /tenant-heavy$ /proc/self/cgroup", harness.OK, "2")
	trees := func() []string {
		cpu, _ := filepath.Glob(own["cpu"] + "/reins-*")
		memory, _ := filepath.Glob(own["memory"] + "/reins-*")
		return append(cpu, memory...)
	}
	first := trees()
	setting := func(path string) string {
		text, _ := os.ReadFile(path)
		return strings.TrimSpace(string(text))
	}
	for path, want := range map[string]int{
		first[0] + "/tenant-light/cpu.shares":            1024,
		first[0] + "/tenant-heavy/cpu.shares":            3072,
		first[1] + "/memory.limit_in_bytes":              768 * mebibyte,
		first[1] + "/tenant-light/memory.limit_in_bytes": 576 * mebibyte,
		first[1] + "/tenant-heavy/memory.limit_in_bytes": 128 * mebibyte,
	} {
		if got := setting(path); got != fmt.Sprint(want) {
			t.Errorf("%s is %s, want %d", path, got, want)
		}
	}

	// A second server leaves a living one's alone, and removes what a crash has left.
	neighbour := sharesEnv(t, "[tenants.other]")
	neighbour.Launcher = env.Launcher
	second := neighbour.Serve()
	newTeam(t, second, "other").works()
	if len(trees()) != 4 {
		t.Fatalf("beside a second server there are %v", trees())
	}
	ownJob(t, heavy.Client, heavy.session, "sleep 300")
	second.Stop()
	srv.Kill()
	testkit.Eventually(t, "the sandboxes to end", func() bool {
		return setting(first[0]+"/tenant-heavy/tasks")+setting(first[0]+"/tenant-light/tasks") == ""
	})
	srv.Start()
	light.session.Skip()
	light.works()
	if now := trees(); len(now) != 2 || now[0] == first[0] {
		t.Errorf("after a crash there are %v, where there were %v", now, first)
	}
	if srv.Stop(); len(trees()) > 0 {
		t.Errorf("after a stop there are %v", trees())
	}
}

// The speed that comes of it is for the benchmarks.
func TestWithoutCgroupsACrowdOfThreadsLosesPriority(t *testing.T) {
	t.Parallel()
	env := sharesEnv(t, "[limits]\ncgroups = false\n[tenants.quiet]\n[tenants.busy]")
	env.Vars = append(env.Vars, "GOMAXPROCS=2")
	srv := env.Serve()
	quiet, busy := newTeam(t, srv, "quiet"), newTeam(t, srv, "busy")
	harness.Contains(t, quiet.finding("shares").GetDetail(), "priorities and polling", "limits.cgroups")
	own := strings.TrimSpace(quiet.do("nice", harness.OK).Results()[0].GetOutput()[:2])
	// Each loop ends once it has been moved down.
	busy.do(`for i in {1..8}; do (until read -a stat < /proc/$BASHPID/stat && ((stat[18] > `+own+`)); do :; done) & done; wait`, harness.OK)
	quiet.do(`for ((i = 0; i < 100000; i++)); do :; done; read -a stat < /proc/$$/stat; ((stat[18] == `+own+`))`, harness.OK)
	busy.do("[ $(nice) = "+own+" ]", harness.OK)
}

func TestAQuietTenantFinishesEveryTurnBesideAGreedyOne(t *testing.T) {
	withAndWithoutCgroups(t, func(t *testing.T, limits string) {
		// The limit on a command is only there in case the reserve fails.
		env := sharesEnv(t, limits+"memory_bytes = 1_073_741_824\n[tenants.quiet]\n[tenants.greedy]\n")
		onSmallDisk(t, env, 128)
		memoryKey := "limits.memory_reserve_bytes"
		if inOwnCgroups(t, env, 640) == nil {
			env.Config, memoryKey = env.Config+"quotas.memory_bytes = 268_435_456", "quotas.memory_bytes"
		}
		srv := env.Serve()
		quiet, burner := newTeam(t, srv, "quiet"), newTeam(t, srv, "greedy")
		filler, hoarder := burner.another(), burner.another()
		quiet.works()

		ownJob(t, burner.Client, burner.session, fmt.Sprintf("for i in {1..%d}; do timeout 60 sh -c 'while :; do :; done' & done; wait", 2*runtime.NumCPU()))
		filler.session.Start("do: cat /dev/zero > /tmp/fill")
		hoarder.session.Start("do: while head -c 16M /dev/zero; do sleep .01; done | tail")
		done := func(m *team) bool {
			return m.session.Get().GetSummary().GetStatus() == reinsv1.SessionStatus_SESSION_STATUS_IDLE
		}
		// Many more turns would use up the quiet tenant's own allowance on this small disk.
		for turns := 0; turns < 60 && (turns < 5 || !done(filler) || !done(hoarder)); turns++ {
			quiet.works()
			time.Sleep(50 * time.Millisecond)
		}
		filled, hoarded := filler.session.Settle(), hoarder.session.Settle()
		quiet.another().works()

		harness.Contains(t, filled.WantCalls(t, harness.Failed)[0].GetOutput(), diskReserveKey)
		harness.Contains(t, hoarded.WantCalls(t, harness.Failed)[0].GetOutput(), memoryKey)
		harness.Call(t, burner.Sessions.StopSession, &reinsv1.StopSessionRequest{SessionId: burner.session.ID})
	})
}

func TestStepsTakeTurnsOnlyBesideAnotherTenant(t *testing.T) {
	t.Parallel()
	env, metrics := sharesEnv(t, "[tenants.quiet]\n[tenants.busy]"), harness.FreeAddr(t)
	env.Vars = append(env.Vars, "GOMAXPROCS=1") // so there are two places
	srv := env.Serve("--metrics-listen", metrics)
	crowd := []*team{newTeam(t, srv, "busy")}
	for range 7 {
		crowd = append(crowd, crowd[0].another())
	}
	waits := func(tenant string) bool {
		return strings.Contains(probePage(metrics+"/metrics"), `reins_share_wait_seconds_total{reins_tenant="`+tenant+`"}`)
	}
	work := func(meanwhile func()) {
		for _, m := range crowd {
			m.session.Start("do: sleep .03")
		}
		meanwhile()
		for _, m := range crowd {
			m.session.Settle().WantCalls(t, harness.OK)
		}
	}
	if work(func() {}); waits("busy") {
		t.Error("a tenant that was alone had to wait")
	}
	quiet := newTeam(t, srv, "quiet")
	testkit.Eventually(t, "the crowd to wait", func() bool {
		work(quiet.works)
		return waits("busy")
	})
	if waits("quiet") {
		t.Error("the tenant with one session had to wait")
	}
}
