package tests

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

func backgroundCall(command string) providertest.Call {
	return providertest.Tool("run_command", providertest.Args{"command": command, "background": true})
}

func jobCall(args providertest.Args) providertest.Call { return providertest.Tool("job", args) }

// stubbornDaemon leaves its parent and its process group and ignores TERM. It holds a pipe in the
// workspace open, by which daemonAlive can tell that it lives.
const stubbornDaemon = `mkfifo pulse; (setsid bash -c 'trap "" TERM; exec 3<>pulse; touch up; sleep 600' &); until test -e up; do sleep .01; done`

func daemonAlive(env *harness.Env) bool { return pulseIn(env.Workspace) }

func pulseIn(workspace harness.Dir) bool {
	pipe, err := os.OpenFile(workspace.Join("pulse"), os.O_WRONLY|syscall.O_NONBLOCK, 0)
	return err == nil && pipe.Close() == nil
}

func TestProjectsPassTheirTestsWithNoSetUpAndStayClean(t *testing.T) {
	t.Parallel()
	golang := harness.GoProject()
	golang.Files[golang.Source] = strings.Replace(golang.Files[golang.Source], golang.Bug, golang.Fix, 1)
	for program, project := range map[string]struct {
		files             map[string]string
		first, second, ok string
	}{
		"go":  {golang.Files, "go test ./...", "go test ./...", "(cached)"},
		"npm": {map[string]string{"package.json": `{"scripts": {"test": "node -p 6*7"}}`}, "npm test", "npm test", "42"},
		"cargo": {map[string]string{
			"Cargo.toml": "[package]\nname = 'p'\nversion = '0.1.0'\n",
			"src/lib.rs": "#[test]\nfn passes() {}\n",
			".gitignore": "/target\n/Cargo.lock\n",
		}, "cargo test --lib", "cargo test --lib --verbose", "Fresh p"},
	} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			if _, err := exec.LookPath(program); err != nil {
				t.Skip(err)
			}
			env := harness.New(t, "")
			home, _ := os.UserHomeDir()
			cache, err := exec.Command("go", "env", "GOCACHE").Output()
			harness.Must(t, err)
			env.Vars = append(env.Vars, "GOCACHE="+strings.TrimSpace(string(cache)),
				"RUSTUP_HOME="+cmp.Or(os.Getenv("RUSTUP_HOME"), filepath.Join(home, ".rustup")))
			env.Workspace.Fill(project.files)
			env.Workspace.Commit()
			results := callTools(env, env.Serve().NewSession(nil), providertest.Command(project.first), providertest.Command(project.second)).
				WantCalls(t, harness.OK, harness.OK)
			harness.Contains(t, results[1].GetOutput(), project.ok)
			if status := env.Workspace.Git("status", "--short"); strings.TrimSpace(status) != "" {
				t.Errorf("git status: %s", status)
			}
		})
	}
}

func TestScratchFilesAndLargeCommandsWork(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	results := callTools(env, env.Serve().NewSession(nil),
		providertest.Command(`head -c 5 /dev/urandom > "$(mktemp /tmp/kept.XXXX)" 2>/dev/null`),
		providertest.Command("wc -c < /tmp/kept.*"),
		providertest.Command("cat > big <<'END'\n"+strings.Repeat("$line\n", 22_000)+"END\ncat; wc -l < big; exit 3"),
	).WantCalls(t, harness.OK, harness.OK, harness.Failed)
	if got := results[1].GetOutput(); got != "5\n[exit code 0]" {
		t.Errorf("the next command found %q", got)
	}
	if got := results[2]; got.GetOutput() != "22000\n[exit code 3]" || got.GetExitCode() != 3 {
		t.Errorf("a large here-document gave %v", got)
	}
}

func TestACommandThatPrints500MBCostsLittleMemory(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	srv := env.Serve()
	s := srv.NewSession(nil)
	peakMB := func() int {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", srv.PID()))
		harness.Must(t, err)
		kB, _ := strconv.Atoi(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(string(status))[1])
		return kB >> 10
	}
	callTools(env, s, providertest.Command("true"))
	before := peakMB()
	results := callTools(env, s,
		providertest.Command(`printf first; seq -s, 30000; head -c 500000000 /dev/zero; printf last; exit 7`),
		jobCall(providertest.Args{"id": 1, "offset": 100_000}),
	).WantCalls(t, harness.Failed, harness.OK)
	if grown := peakMB() - before; grown >= 50 {
		t.Errorf("the server grew by %d MB", grown)
	}
	got := results[0].GetOutput()
	if !strings.HasPrefix(got, "first1,2,") || !strings.HasSuffix(got, "last\n[exit code 7]") || results[0].GetExitCode() != 7 ||
		!regexp.MustCompile(`\[… 500\d{6} bytes omitted; read them with job\(id=1, offset=\d+\), or search `).MatchString(got) {
		t.Errorf("got %.40q ... %q", got, got[len(got)-40:])
	}
	harness.Contains(t, results[1].GetOutput(), ",20000,20001,", "go on with offset=")
}

func TestATimeOutEndsAGrandchildThatIgnoresTERM(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	s := env.Serve().NewSession(nil)
	// On a busy machine the daemon may need more than one second to get going.
	for seconds := 1; !env.Workspace.Has("up"); seconds *= 2 {
		_ = os.Remove(env.Workspace.Join("pulse"))
		result := callTools(env, s, providertest.Tool("run_command", providertest.Args{
			"command": "echo partial; " + stubbornDaemon + "; sleep 600", "timeout_seconds": seconds,
		})).WantCalls(t, reinsv1.CallStatus_CALL_STATUS_TIMED_OUT)[0]
		if result.ExitCode != nil || daemonAlive(env) {
			t.Fatalf("got %v; the daemon is alive: %v", result, daemonAlive(env))
		} else if env.Workspace.Has("up") {
			harness.Contains(t, result.GetOutput(), "partial\n[timed out after")
		}
	}
}

func TestCancelEndsAGrandchildThatIgnoresTERM(t *testing.T) {
	t.Parallel()
	for _, level := range []reinsv1.PermissionLevel{reinsv1.PermissionLevel_PERMISSION_LEVEL_WORKSPACE_WRITE, reinsv1.PermissionLevel_PERMISSION_LEVEL_FULL_ACCESS} {
		env := harness.New(t, "", providertest.Run("echo partial; "+stubbornDaemon+"; sleep 600"))
		s := env.Serve().NewSession(&reinsv1.SessionOptions{Controls: &reinsv1.Controls{Permission: level}})
		s.Start("Go on.")
		testkit.Eventually(t, "the daemon runs", func() bool { return daemonAlive(env) })
		s.Cancel()
		harness.Contains(t, s.Settle().WantCalls(t, reinsv1.CallStatus_CALL_STATUS_INTERRUPTED)[0].GetOutput(), "partial\n", "cancelled")
		if daemonAlive(env) {
			t.Errorf("%v: the daemon outlived the cancel", level)
		}
	}
}

func TestNothingOutlivesTheServer(t *testing.T) {
	t.Parallel()
	for _, config := range []string{"", "[sandbox]\ntier = 'landlock'"} {
		env := harness.New(t, config)
		srv := env.Serve()
		callTools(env, srv.NewSession(nil), providertest.Command(stubbornDaemon)).WantCalls(t, harness.OK)
		if !daemonAlive(env) {
			t.Fatal("the daemon did not outlive its command")
		}
		srv.Kill()
		testkit.Eventually(t, "the daemon is gone", func() bool { return !daemonAlive(env) })
	}
}

func TestNarrowingEndsWhatACommandLeftRunning(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	s := env.Serve().NewSession(nil)
	callTools(env, s, providertest.Command(stubbornDaemon)).WantCalls(t, harness.OK)
	s.SetPermission(reinsv1.PermissionLevel_PERMISSION_LEVEL_FULL_ACCESS)
	if !daemonAlive(env) {
		t.Fatal("widening ended it")
	}
	s.SetPermission(reinsv1.PermissionLevel_PERMISSION_LEVEL_READ_ONLY)
	if daemonAlive(env) {
		t.Error("it outlived the narrowing")
	}
}

func TestJobsRunOnAndCanBeReadWaitedForAndStopped(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "[limits]\njobs = 2")
	s := env.Serve().NewSession(nil)
	results := callTools(env, s,
		backgroundCall("echo one; touch said; until test -e go; do sleep .01; done; echo two; exit 4"),
		backgroundCall(stubbornDaemon+"; sleep 600"),
		backgroundCall("true"),
		providertest.Command("until test -e said -a -e up; do sleep .01; done"),
	).WantCalls(t, harness.OK, harness.OK, harness.Failed, harness.OK)
	harness.Contains(t, results[1].GetOutput(), "job 2")
	harness.Contains(t, results[2].GetOutput(), "limits.jobs")
	testkit.Eventually(t, "the job's first line is read", func() bool {
		return callTools(env, s, jobCall(providertest.Args{"id": 1})).Results()[0].GetOutput() == "one\n[job 1: still running]"
	})

	results = callTools(env, s,
		providertest.Command("touch go"),
		jobCall(providertest.Args{"id": 1, "wait_seconds": 100}),
		jobCall(providertest.Args{"id": 2, "action": "stop"}),
		jobCall(providertest.Args{}),
		jobCall(providertest.Args{"id": 9}),
		backgroundCall("true"),
	).WantCalls(t, harness.OK, harness.OK, harness.OK, harness.OK, harness.Failed, harness.OK)
	if got := results[1].GetOutput(); got != "two\n[job 1: exit code 4]" || daemonAlive(env) {
		t.Errorf("the first job gave %q; the second's daemon is alive: %v", got, daemonAlive(env))
	}
	harness.Contains(t, results[3].GetOutput(), "job 1: exit code 4", "job 2: stopped")
	harness.Contains(t, results[4].GetOutput(), "no job 9")
}

func TestAFailureThatTheSandboxCausesIsExplained(t *testing.T) {
	t.Parallel()
	env := harness.New(t, `prohibit = { paths = ["**/.env"] }`+"\n[limits]\nprocesses = 8")
	env.Workspace.Write("f", "x")
	env.Workspace.Commit()
	env.Workspace.Write("sub/.env", "dummy")
	s := env.Serve().NewSession(nil)
	for command, hint := range map[string]string{
		"git remote add origin ../elsewhere":           "config and hooks are read-only",
		"cat sub/.env":                                 `the prohibition "**/.env"`,
		"echo x > .env":                                `the prohibition "**/.env"`,
		"touch " + env.Home.Join("new"):                "does not show " + env.Home.Join("new"),
		"touch ../beside":                              "covers only the workspace",
		"for i in $(seq 9); do sleep 600 & done; wait": "limits.processes",
	} {
		harness.Contains(t, callTools(env, s, providertest.Command(command)).WantCalls(t, harness.Failed)[0].GetOutput(), hint)
	}
	s.SetPermission(reinsv1.PermissionLevel_PERMISSION_LEVEL_READ_ONLY)
	harness.Contains(t, callTools(env, s, providertest.Command("touch f")).WantCalls(t, harness.Failed)[0].GetOutput(), "ran read-only")
}

func TestBadCommandArgumentsAreNamed(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	results := callTools(env, env.Serve().NewSession(nil),
		providertest.Command(" "),
		providertest.Command("echo \x00"),
		providertest.Tool("run_command", providertest.Args{"command": "true", "timeout_seconds": 7201}),
		providertest.Tool("run_command", providertest.Args{"command": "true", "timeout_seconds": 7200}),
	).WantCalls(t, harness.Failed, harness.Failed, harness.Failed, harness.OK)
	for i, want := range []string{"empty", "NUL", "from 1 to 7200"} {
		harness.Contains(t, results[i].GetOutput(), want)
	}
}

func TestDoctorNamesTheTier(t *testing.T) {
	t.Parallel()
	harness.New(t, "").CLI("doctor").Want(0, "namespaces", "go version")
	out := harness.New(t, "[sandbox]\ntier = 'landlock'").CLI("doctor")
	harness.Contains(t, out.Stdout, "landlock", "no local test servers")
	harness.New(t, "[sandbox]\ntier = 'landlock'\n[tenants.other]").CLI("doctor").Want(1, "several tenants")
}
