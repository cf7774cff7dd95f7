package tests

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

// builtExample returns the path of a file that `make examples` leaves.
func builtExample(t *testing.T, name string) string {
	path := filepath.Join(harness.Root(), "examples", name)
	if _, err := os.Stat(path); err != nil {
		testkit.Missing(t, "make examples")
	}
	return path
}

func runExample(t *testing.T, key, stdin, program string, args ...string) harness.Output {
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stdin = []string{"REINS_API_KEY=" + key}, strings.NewReader(stdin)
	return harness.Run(t, cmd)
}

func TestTheTypeScriptExampleAsksItsUserAndBelievesOnlyTheFacts(t *testing.T) {
	t.Parallel()
	script, node := builtExample(t, "typescript/build/approve.js"), harness.Program(t, "node")
	env := harness.New(t, `checks.test = ["sh test.sh"]`)
	env.Workspace.Write("test.sh", "test -e fixed")
	srv, outside := env.Serve(), harness.TempDir(t)
	run := func(key, typed string) harness.Output {
		return runExample(t, key, typed, node, script, "http://"+srv.Addr, env.Workspace.Path, "Fix the test.")
	}
	note := outside.Join("note")
	request := pt.Use("request_permissions", pt.Args{"write_paths": []string{note}, "reason": "To leave a note."})

	env.Model.Enqueue(request, writeFile(note, "x"), pt.Run("sh test.sh"), pt.Say("All pass.\x1b[2J"))
	out := run(env.LocalKey(), "").Want(1, note, "The model says: All pass.", "The host saw: sh test.sh: FAILED")
	if outside.Has("note") || strings.Contains(out.Stdout, "\x1b") {
		t.Errorf("silence was a yes, or the model reached the terminal:\n%s", out)
	}
	env.Model.Enqueue(pt.Use("ask_user", pt.Args{"question": "Which way?"}), request, writeFile(note, "x"), pt.Run("touch fixed"), pt.Run("sh test.sh"), pt.Say("Fixed."))
	run(env.LocalKey(), "The short way\ny\n").Want(0, "Which way?", "calls run_command", "The host saw: sh test.sh: PASSED")
	if !outside.Has("note") || !env.Model.Last().Contains("The short way") {
		t.Error("an answer did not arrive")
	}
	run("reins_wrong", "").Want(1, "the key is unknown")
}

func TestThePythonExampleRunsAToolOfItsOwnAndPrintsACheckedAnswer(t *testing.T) {
	t.Parallel()
	builtExample(t, "python/reins/v1/session_pb2_grpc.py")
	script, python := builtExample(t, "python/triage.py"), builtExample(t, "python/.venv/bin/python")
	read := func(id string) pt.Reply {
		return pt.Use("use_capability", pt.Args{"name": "read_ticket", "arguments": pt.Args{"id": id}})
	}
	env := harness.New(t, "[tenants.support]",
		read("T-2"), read("T-1"), pt.Say(`{"file": "sum.go", "severity": "dire"}`), pt.Say(`{"file": "sum.go", "severity": "high"}`))
	env.Home.Write("tickets.json", `{"T-1": "Totals are too low."}`)
	srv := env.Serve()
	member := srv.As("support", reinsv1.Role_ROLE_MEMBER)
	run := func(key string) harness.Output {
		return runExample(t, key, "", python, "-B", script, srv.Addr, member.NewWorkspace(), env.Home.Join("tickets.json"), "T-1")
	}
	run(member.Key).Want(0, `{"file": "sum.go", "severity": "high"}`)
	harness.Contains(t, string(env.Model.Last().Body), "no such ticket", "Totals are too low.")
	run(srv.As("support", reinsv1.Role_ROLE_VIEWER).Key).Want(1, "PERMISSION_DENIED", "needs the role member")
}
