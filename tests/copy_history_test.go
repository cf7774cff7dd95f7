package tests

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/gittest"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

func TestAFoldersCopyLacksEachRepositoryThatHoldsAProhibitedFile(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	dropped := map[string]string{
		"committed": "git add .env; git commit -qm Secret",
		"deleted":   "git add .env; git commit -qm Secret; git rm -q .env; git commit -qm Gone; git gc -q",
		"reset":     "git add .env; git commit -qm Secret; git reset -q --hard HEAD^; rm -r .git/logs",
		"staged":    "git add .env; rm .env",
		"unstaged":  "git add .env; git reset -q",
		"elsewhere": "git add .env; git commit -qm Secret; git init -q --separate-git-dir=.bare",
		"sha256":    "rm -rf .git; git init -q --object-format=sha256; git add .env",
	}
	kept := map[string]string{
		"clean":  "true",
		"sample": "cp .env .env.sample; git add .env.sample; git commit -qm Sample",
		"super":  "git -c protocol.file.allow=always submodule -q add --name other ../committed lib",
	}
	for _, scripts := range []map[string]string{dropped, kept} {
		for name, script := range scripts {
			dir := env.Workspace.Join(name)
			gittest.Write(t, dir, map[string]string{"f": "x", ".env": "secret"})
			cmd := exec.Command("sh", "-ec", "git init -q; git add f; git commit -qm Start; "+script)
			cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_AUTHOR_NAME=a", "GIT_COMMITTER_NAME=a", "EMAIL=a@example.com"}
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%s: %v: %s", name, err, out)
			}
		}
	}
	blob := env.Workspace.Git("-C", "committed", "rev-parse", "HEAD:.env")
	env.Workspace.Git("init", "--quiet")
	env.Workspace.Git("hash-object", "-w", "committed/.env")
	blob = "/objects/" + blob[:2] + "/" + strings.TrimSpace(blob[2:])
	srv := env.Serve()

	for _, prohibited := range []string{"**/.env", "**/absent"} {
		parent := srv.NewSession(&reinsv1.SessionOptions{Workspace: env.Workspace.Path, Controls: &reinsv1.Controls{Prohibitions: &reinsv1.Prohibitions{Paths: []string{prohibited}}}})
		fork := srv.Session(strings.TrimSpace(env.CLI("sessions", "fork", "--copy", parent.ID, "--server", srv.Addr).Want(0).Stdout)).Get()
		want := func(name string, there bool) {
			t.Helper()
			if _, err := os.Lstat(filepath.Join(fork.GetWorkspacePath(), name)); (err == nil) != there {
				t.Errorf("with %s prohibited, %s: %v", prohibited, name, err)
			}
		}
		open := prohibited != "**/.env"
		for name := range dropped {
			want(name+"/f", true)
			want(name+"/.git", open && name != "sha256")
		}
		for name := range kept {
			want(name+"/.git/HEAD", true)
		}
		want("super/lib/.git", open)
		for _, gitDir := range []string{".git", "committed/.git", "elsewhere/.bare", "super/.git/modules/other"} {
			_, err := srv.Workspaces.ReadFile(harness.Context(t), &reinsv1.ReadFileRequest{WorkspaceId: fork.GetSummary().GetWorkspace(), Path: gitDir + blob})
			if (err == nil) != open {
				t.Errorf("with %s prohibited, reading the object in %s: %v", prohibited, gitDir, err)
			}
		}
	}
}

func TestAForkOfATurnThatACrashEndedHasWhatThatTurnWrote(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	srv := env.Serve()
	s := srv.NewSession(nil)
	agentRuns(env, s, "echo 1 > f")
	env.Model.Enqueue(pt.Run("echo 2 > f"), pt.Run("touch started; sleep 600"))
	s.Start("Go on.")
	testkit.Eventually(t, "the second command", func() bool { _, err := os.Stat(env.Workspace.Join("started")); return err == nil })
	srv.Kill()
	srv.Start()

	want := func(turn, content string) {
		t.Helper()
		fork := srv.Session(strings.TrimSpace(env.CLI("sessions", "fork", "--copy", "--turn", turn, s.ID, "--server", srv.Addr).Want(0).Stdout))
		if got := harness.DirAt(t, fork.Get().GetWorkspacePath()).Read("f"); got != content {
			t.Errorf("the fork of turn %s has %q, want %q", turn, got, content)
		}
	}
	want("2", "2\n")
	agentRuns(env, s.Skip(), "echo 3 > f")
	want("1", "1\n")
	want("2", "2\n")
	want("3", "3\n")
}
