package sandbox

import (
	"bytes"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/reins/reins/internal/testkit"
)

func (r *rig) output(cmd Command) (string, Exit, *Process) {
	r.t.Helper()
	var out bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &out
	process, err := r.pool.Start(r.spec, cmd)
	if err != nil {
		r.t.Fatal(err)
	}
	exit := process.Wait(r.t.Context())
	return out.String(), exit, process
}

// spare runs a script, and returns the id of the shell that then waits for the next.
func (r *rig) spare() (id uint32) {
	r.t.Helper()
	_, _, process := r.output(Command{Script: "true"})
	testkit.Eventually(r.t, "a shell waits", func() bool {
		process.box.sending.Lock()
		defer process.box.sending.Unlock()
		if process.box.spare != nil {
			id = process.box.spare.id
		}
		return id != 0
	})
	return id
}

func TestAScriptRunsAsUnderBashDashC(t *testing.T) {
	const level = `sh -c 'echo $SHLVL'` // one less if the shell has replaced itself
	piped := []string{
		"exit 3", "false", `echo "$0" $# $- $_ $? $SECONDS $LINENO $OLDPWD ${#BASH_SOURCE[@]} ${#FUNCNAME[@]}`, `echo "$BASH_EXECUTION_STRING"`,
		"cat; read x; echo $?", "ls /proc/self/fd", "env | sort", "type fg; shopt; set -o; trap; hash; compgen -v; :", "alias x=echo; x hi",
		"nope", "./nope", "set -x; echo a", "echo ${x?unset}; echo on", "echo a # comment", "# nothing", `echo '\' "é'" $'\t'`,
		"kill -TERM $$", `sh -c 'kill -KILL $$'`, "grep ^Sig[BI] /proc/self/status", "yes | head -1", "trap 'echo bye' EXIT; " + level,
		level, level + "\n", "true && " + level, "cd /; " + level, "true\n\n" + level, "shopt -s extglob\necho @(a|b)", "cd /\n! pwd", "cd /\n{ pwd; } >&2", "cat <<E\n$LINENO\nE\n" + level,
		"true\nnope\n\nnope", "nope\nnope\n# end", "nope\necho $LINENO", "echo 'a\nb'\nnope", "cat <<E\nnope\nE", "cat <<'E' | cat\n$x\nE\n", "cat <<E\n$(echo a)\nE", "if true; then\n nope\nfi", "echo a \\\n b\nnope",
		"false\necho $?", "false\nexit", "echo a b\necho $_", "f() { echo $?; }\nfalse\nf", "false\n# comment", "true &&\n nope",
		"set -e\nfalse && true\necho on", "set -e\nfalse\necho never", "echo $((1/0))\necho on", "echo a\r\necho b\r\n", "exec >/dev/null\necho a",
		"shopt -s expand_aliases\nalias x=echo\nx hi", "cat <<E | wc -c\n" + strings.Repeat("long line\n", 10_000) + "E",
	}
	plain := []string{"echo )", "echo a\nif", `echo a\`, "set -ex\necho a\necho b", "trap 'echo failed' ERR\nfalse", "cat <<E\nopen"}
	eachKind(t, func(t *testing.T, r *rig) {
		for i, script := range append(piped, plain...) {
			want, wantExit, _ := r.output(bash(script))
			cold, coldExit, _ := r.output(Command{Script: script})
			spare := r.spare()
			ahead, aheadExit, process := r.output(Command{Script: script})
			if cold != want || ahead != want || coldExit != wantExit || aheadExit != wantExit {
				t.Errorf("%.80q: got %q, %+v and from a waiting shell %q, %+v; want %q, %+v", script, cold, coldExit, ahead, aheadExit, want, wantExit)
			}
			if used := process.id == spare; used != (i < len(piped)) {
				t.Errorf("%.80q: the waiting shell was used: %v", script, used)
			}
		}
	})
}

func TestAScriptIsInNoProcessesArguments(t *testing.T) {
	eachKind(t, func(t *testing.T, r *rig) {
		r.needs("pgrep")
		find := "pgrep -f server-" + strings.ReplaceAll(r.root, "/", "-") + " || echo none"
		for _, script := range []string{find, "true\n" + find + "\ntrue", "for i in 1; do\n" + find + "\ndone"} {
			if out, _, _ := r.output(Command{Script: script}); out != "none\n" {
				t.Errorf("%q found %s", script, out)
			}
		}
		for _, script := range []string{find, strings.TrimSuffix(find, " || echo none"), "eval '" + find + "'", "echo $(" + find + ")", strings.Replace(find, "||", "2>&1 ||", 1)} {
			r.pool.host.spares.scripts.Add(1e6) // other sessions are busy
			if out, _, _ := r.output(Command{Script: script}); out != "none\n" && out != "" {
				t.Errorf("on a busy server, %q found %s", script, out)
			}
		}
		if out, _, _ := r.output(bash(find)); out == "none\n" {
			t.Error("the search finds no shell even under bash -c")
		}
	})
}

func TestAWaitingShellIsNotUsedOnceItIsOutOfDate(t *testing.T) {
	eachKind(t, func(t *testing.T, r *rig) {
		shows := func(cmd Command, want string) {
			t.Helper()
			if out, _, _ := r.output(cmd); out != want {
				t.Errorf("%s printed %q, want %q", cmd.Script, out, want)
			}
		}
		r.spare()
		shows(Command{Script: "echo $X", Env: []string{"X=set"}}, "set\n")
		r.spare()
		shows(Command{Script: "cat", Stdin: strings.NewReader("input")}, "input")
		r.spare()
		shows(Command{Script: "echo $X", Env: []string{"BASH_ENV=" + r.write("startup", "X=own")}}, "own\n")
		shows(Command{Script: "echo ssh", Env: []string{"SSH_CLIENT=a"}}, "ssh\n")

		r.spare()
		ours, theirs, _ := os.Pipe()
		defer ours.Close()
		shows(Command{Script: "echo report >&47", Report: theirs}, "")
		_ = theirs.Close()
		if report, _ := io.ReadAll(ours); string(report) != "report\n" {
			t.Errorf("the report is %q", report)
		}

		r.spare()
		if err := os.Rename(r.workspace, r.workspace+".old"); err != nil {
			t.Fatal(err)
		}
		r.write("new", "")
		shows(Command{Script: "ls"}, "new\n")
	})
}

func TestNoShellIsStartedAheadOnABusyServerOrPastTheLimit(t *testing.T) {
	r := namespacesRig(t)
	_, _, process := r.output(Command{Script: "true"})
	r.pool.host.spares.scripts.Add(1e6)
	if _, _, ahead := process.box.pipeScript(Command{Script: "true; ps"}); ahead {
		t.Error("a busy server starts shells ahead")
	}
	r.spare()
	r.pool.host.spares.waiting.Add(maxSpareShells)
	_, _, process = r.inSession("late").output(Command{Script: "true"})
	process.box.startSpare()
	process.box.sending.Lock()
	defer process.box.sending.Unlock()
	if process.box.spare != nil {
		t.Error("a shell waits past the limit")
	}
}

func TestAWaitingShellMeetsNewShields(t *testing.T) {
	r := namespacesRig(t)
	r.git("init")
	r.spare()
	r.write(".git/config", r.read(".git/config"))
	if out, exit, _ := r.output(Command{Script: "echo >> .git/config"}); exit.Code == 0 {
		t.Errorf("git's config was written: %s", out)
	}
}

func TestAWaitingShellGoesWithItsSandboxAndDoesNotKeepIt(t *testing.T) {
	eachKind(t, func(t *testing.T, r *rig) {
		r.spare()
		r.end()
		if n := r.pool.host.spares.waiting.Load(); n != 0 {
			t.Errorf("%d shells wait", n)
		}
		r.pool.idle = 1
		_, _, process := r.output(Command{Script: "true"})
		testkit.Eventually(t, "the sandbox is dropped", process.box.isGone)
	})
}

func TestAScriptIsStoppedAndLimitedLikeAnyCommand(t *testing.T) {
	r := namespacesRig(t)
	r.configure("[limits]\nprocesses = 20", r.root)
	r.spare()
	if _, exit, _ := r.output(Command{Script: "for i in {1..40}; do sleep 300 & done; wait"}); !strings.Contains(exit.Note, "limits.processes") {
		t.Errorf("got %+v", exit)
	}
	r.spare()
	process, err := r.pool.Start(r.spec, Command{Script: "trap 'touch told; exit' TERM; touch up; sleep 300 & wait"})
	if err != nil {
		t.Fatal(err)
	}
	r.await("up")
	if process.Stop(); !exists(r.path("told")) {
		t.Error("the script got no SIGTERM")
	}
}
