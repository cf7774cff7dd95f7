package tests

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/gittest"
	"github.com/reins/reins/tests/harness"
)

func (l *gitLab) patch() string {
	return harness.Call(l.t, l.Workspaces.GetDiff, &reinsv1.GetDiffRequest{WorkspaceId: l.id}).GetPatch()
}

func TestAFileThatIsNoLongerTrackedAndNowIgnoredIsNotPushed(t *testing.T) {
	withGitLab(t, map[string]string{"local.cfg": "sample\n", "conf/key": "sample\n"}, func(l *gitLab) {
		agentRuns(l.env, l.session, `printf 'local.cfg\nconf\n' > .gitignore && echo tracked | tee local.cfg conf/key`)
		harness.Contains(l.t, l.patch(), "+tracked")
		agentRuns(l.env, l.session, "git rm -rq --cached local.cfg conf && echo secret | tee local.cfg conf/key")
		if patch := l.patch(); strings.Contains(patch, "secret") {
			l.t.Errorf("the diff is:\n%s", patch)
		}
		l.wantOneTree("fix")
		if files := l.origin.Git("ls-tree", "-r", "--name-only", "fix"); files != ".gitignore" {
			l.t.Errorf("the push has %q", files)
		}
	})
}

func TestWithNoRepositoryAPushKeepsTheBasesIgnoredFiles(t *testing.T) {
	files := map[string]string{"dist/app": "built\n", "kept.log": "old\n"}
	withGitLab(t, files, func(l *gitLab) {
		const change = `printf 'dist\n*.log\n' > .gitignore && echo new | tee kept.log other.log dist/other`
		want := func(branch string) {
			l.cli("workspaces", "push", l.id, branch, "--url", l.origin.URL, "--expected-tree", l.session.Facts().GetTree(), "-m", "Change").Want(0)
			if got := l.origin.Git("ls-tree", "-r", "--name-only", branch); got != ".gitignore\ndist/app\nkept.log" {
				l.t.Errorf("%s has %q", branch, got)
			}
			l.wantPushed(branch+":kept.log", "new")
		}
		agentRuns(l.env, l.session, change)
		harness.Must(l.t, os.RemoveAll(filepath.Join(l.session.Get().GetWorkspacePath(), ".git")))
		want("deleted")

		dir := l.t.TempDir()
		gittest.Write(l.t, dir, files)
		archive, err := exec.Command("tar", "-C", dir, "-cf", "-", ".").Output()
		harness.Must(l.t, err)
		l.id = harness.Call(l.t, l.Workspaces.CreateWorkspace, &reinsv1.CreateWorkspaceRequest{Source: &reinsv1.CreateWorkspaceRequest_Archive{Archive: archive}}).GetWorkspace().GetId()
		l.session = l.NewSession(&reinsv1.SessionOptions{Workspace: l.id})
		agentRuns(l.env, l.session, change)
		want("archive")
	})
}

func TestACacheIsPushedOnlyOnceGitTracksIt(t *testing.T) {
	withGitLab(t, map[string]string{"f": "0"}, func(l *gitLab) {
		agentRuns(l.env, l.session, "mkdir __pycache__ out && echo 1 | tee f __pycache__/a out/a out/CACHEDIR.TAG")
		l.wantOneTree("untracked")
		agentRuns(l.env, l.session, "git add -f __pycache__/a out/a")
		l.wantOneTree("tracked")
		for branch, want := range map[string]string{"untracked": "f", "tracked": "__pycache__/a\nf\nout/a"} {
			if got := l.origin.Git("ls-tree", "-r", "--name-only", branch); got != want {
				l.t.Errorf("%s has %q", branch, got)
			}
		}
	})
}
