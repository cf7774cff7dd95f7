package tests

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

func TestAnEditGivenWithLFFollowsTheFile(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	want := map[string]string{}
	for name, c := range map[string]struct{ before, after string }{
		"crlf":       {"a\r\nb\r\nc\r\n", "a\r\nb\r\nnew\r\nc\r\n"},
		"mixed":      {"a\nb\r\nc\r\nd\n", "a\nb\r\nnew\r\nc\r\nd\n"},
		"bom":        {"\uFEFFa\nb\nc\n", "\uFEFFa\nb\nnew\nc\n"},
		"unfinished": {"a\nb\nc", "a\nb\nnew\nc"},
		"script":     {"#!/bin/sh\na\nb\nc\n", "#!/bin/sh\na\nb\nnew\nc\n"},
	} {
		env.Workspace.Write(name, c.before)
		env.Model.Enqueue(editFile(name, "a\nb\nc\n", "a\nb\nnew\nc\n"))
		want[name] = c.after
	}
	env.Model.Enqueue(providertest.Say("Done."))
	expected := harness.TempDir(t)
	expected.Fill(want)

	for _, result := range env.CLI("run", "--json", "edit").Want(0).Events().Results() {
		harness.Contains(t, result.GetOutput(), "\n+new\n")
		harness.Contains(t, result.GetChanges()[0].GetDiff(), "+++ b/", "\n+new")
	}
	// A snapshot has modes too, and would show a temporary file.
	if diff := cmp.Diff(expected.Snapshot(), env.Workspace.Snapshot()); diff != "" {
		t.Error(diff)
	}
}

func TestTheModelIsToldHowToMendARefusedEdit(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "",
		readFile("a.txt"),
		editFile("a.txt", "twice", "x"),
		editFile("a.txt", "  indented", "x"),
		providertest.Use("edit_file", providertest.Args{"path": "a.txt", "old_string": "twice", "new_text": "x"}),
		providertest.Use("run_command", providertest.Args{"command": "until test -e go; do sleep 0.01; done; echo more >> a.txt", "background": true}),
		writeFile("go", ""),
		providertest.Use("job", providertest.Args{"id": 1, "wait_seconds": 60}),
		editFile("a.txt", "indented", "x"),
		readFile("a.txt"),
		editFile("a.txt", "indented", "x"),
		providertest.Say("Done."))
	env.Workspace.Write("a.txt", "twice\n\tindented\ntwice\n")

	results := env.CLI("run", "--json", "edit").Want(0).Events().WantCalls(t,
		harness.OK, harness.Failed, harness.Failed, harness.Failed, harness.OK, harness.OK, harness.OK, harness.Failed, harness.OK, harness.OK)
	harness.Contains(t, results[1].GetOutput(), "lines 1, 3", "replace_all")
	harness.Contains(t, results[2].GetOutput(), "closest", "2\t\tindented")
	harness.Contains(t, results[3].GetOutput(), `no argument "old_string"`, "old_text")
	harness.Contains(t, results[7].GetOutput(), "changed since you last read it")
	if got := env.Workspace.Read("a.txt"); got != "twice\n\tx\ntwice\nmore\n" {
		t.Errorf("the file holds %q", got)
	}
}

func TestALinkThatACommandMakesOpensNothingToTheFileTools(t *testing.T) {
	t.Parallel()
	outside := harness.TempDir(t)
	outside.Write("secret", "hunter2")
	script := []providertest.Reply{
		providertest.Run("ln -sfn " + outside.Path + " out"), readFile("out/secret"), writeFile("out/new", "x"), providertest.Say("Done."),
	}
	env := harness.New(t, "", script...)
	env.CLI("run", "--json", "go").Want(0).Events().WantCalls(t, harness.OK, harness.Denied, harness.Denied)
	if env.Model.Last().Contains("hunter2") || outside.Has("new") {
		t.Error("the link was followed")
	}

	env.Model.Enqueue(script...)
	env.CLI("run", "--json", "--permission", "full-access", "go").Want(0).Events().WantCalls(t, harness.OK, harness.OK, harness.OK)
}

func TestAHomeFolderAsTheWorkspaceKeepsItsSecrets(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "# hunter2")
	env.Workspace = env.Home
	env.Home.Fill(map[string]string{"notes": "hunter1", ".ssh/id_ed25519": "hunter2"})
	env.Model.Enqueue(
		providertest.Use("grep", providertest.Args{"pattern": `hunter\d`}),
		readFile(env.ConfigPath), writeFile(env.ConfigPath, ""), readFile(env.DataDir.Join("local.key")),
		readFile(".ssh/id_ed25519"), writeFile(".ssh/authorized_keys", "x"), writeFile(".gitconfig", "x"),
		providertest.Say("Done."))

	results := env.CLI("run", "--json", "look").Want(0).Events().Results()
	if got := results[0].GetOutput(); got != "notes:1:hunter1" {
		t.Errorf("grep found:\n%s", got)
	}
	for _, result := range results[1:] {
		if result.GetStatus() == harness.OK {
			t.Errorf("allowed: %v", result)
		}
	}
}

func TestATenantWorksOnItsOwnFilesOnly(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "[tenants.acme]",
		writeFile("src/a.txt", "one\n"), editFile("src/a.txt", "one", "two"),
		providertest.Use("grep", providertest.Args{"pattern": "two"}),
		providertest.Run("git init -q . && git add -A && git commit -qm first"),
		providertest.Use("read_git", providertest.Args{"operation": "show"}),
		providertest.Use("list_dir", providertest.Args{"path": "../.."}), readFile("/etc/passwd"),
		providertest.Say("Done."))
	acme := env.Serve().As("acme", reinsv1.Role_ROLE_MEMBER)

	results := acme.NewSession(&reinsv1.SessionOptions{Workspace: acme.NewWorkspace()}).Send("work").WantCalls(t,
		harness.OK, harness.OK, harness.OK, harness.OK, harness.OK, harness.Denied, harness.Denied)
	harness.Contains(t, results[2].GetOutput(), "src/a.txt:1:two")
	harness.Contains(t, results[4].GetOutput(), "+two")
}

func TestPlanningReadsFilesAndHistoryAndChangesNothing(t *testing.T) {
	t.Parallel()
	env := harness.New(t, `prohibit = { paths = ["**/.env"] }`)
	env.Workspace.Fill(map[string]string{"a.txt": "key one\n", ".env": "key hunter2\n", ".gitignore": "*.log\n", "b.log": "key"})
	env.Workspace.Commit()
	env.Workspace.Fill(map[string]string{"a.txt": "key two\n", ".env": "key hunter2 again\n"})
	for _, operation := range []string{"status", "diff", "log", "show"} {
		env.Model.Enqueue(providertest.Use("read_git", providertest.Args{"operation": operation}))
	}
	env.Model.Enqueue(
		providertest.Use("grep", providertest.Args{"pattern": "key"}),
		providertest.Use("find_files", providertest.Args{"pattern": "*"}),
		providertest.Say("Here is the plan."))
	before := env.Workspace.Snapshot()

	results := env.CLI("run", "--json", "--mode", "plan", "look").Want(0).Events().WantCalls(t,
		harness.OK, harness.OK, harness.OK, harness.OK, harness.OK, harness.OK)
	harness.Contains(t, results[1].GetOutput(), "-key one\n+key two")
	if got := results[4].GetOutput() + "\n" + results[5].GetOutput(); got != "a.txt:1:key two\n.gitignore\na.txt" {
		t.Errorf("the searches found:\n%s", got)
	}
	if env.Model.Last().Contains("hunter2") {
		t.Error("the prohibited file reached the model")
	}
	if diff := cmp.Diff(before, env.Workspace.Snapshot()); diff != "" {
		t.Error(diff)
	}
}

func TestAHugeFileIsPagedAndNotEdited(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", readFile("huge"), editFile("huge", "first", "x"), providertest.Say("Done."))
	env.Workspace.Write("huge", "first\n"+strings.Repeat("line\n", 100_000))
	harness.Must(t, os.Truncate(env.Workspace.Join("huge"), 8<<30)) // Sparse, so it takes no room.

	results := env.CLI("run", "--json", "look").Want(0).Events().WantCalls(t, harness.OK, harness.Failed)
	harness.Contains(t, results[0].GetOutput(), "1\tfirst\n", "Read from offset 2001")
	harness.Contains(t, results[1].GetOutput(), "larger than 16 MiB")
}
