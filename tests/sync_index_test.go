package tests

import (
	"testing"

	"github.com/reins/reins/internal/gittest"
	"github.com/reins/reins/tests/harness"
)

func TestASyncKeepsWhatGitsIndexSaysOrChangesNothing(t *testing.T) {
	withGitLab(t, map[string]string{"assumed": "0", "skipped": "0", "dir/both": "0", "dropped": "0"}, func(l *gitLab) {
		git := func(args ...string) string { return gittest.Git(l.t, l.session.Get().GetWorkspacePath(), args...) }
		agentRuns(l.env, l.session, "git update-index --skip-worktree skipped dir/both dropped && git update-index --assume-unchanged assumed dir/both && echo x > new")
		l.origin.Git("rm", "--quiet", "dropped")
		l.origin.Commit(map[string]string{"dir/both": "1"})

		git("update-index", "--split-index")
		l.cli("workspaces", "sync", l.id).Want(1, "--no-split-index")
		git("update-index", "--no-split-index")
		git("add", "-N", "new")
		l.cli("workspaces", "sync", l.id).Want(1, `intent to add "new"`)
		l.cli("workspaces", "cat", l.id, "dir/both").Want(0, "0")
		git("add", "new")

		l.cli("workspaces", "sync", l.id).Want(0)
		l.cli("workspaces", "cat", l.id, "dir/both").Want(0, "1")
		if got := git("ls-files", "-v"); got != "h assumed\ns dir/both\nH new\nS skipped" {
			l.t.Errorf("the index has:\n%s", got)
		}
	})
}

func TestWhatASparseCheckoutPutsAwayIsNotPushedAsDeleted(t *testing.T) {
	withGitLab(t, map[string]string{"here/f": "0", "away/f": "0"}, func(l *gitLab) {
		git := func(args ...string) { gittest.Git(l.t, l.session.Get().GetWorkspacePath(), args...) }
		agentRuns(l.env, l.session, "echo 1 > here/f")
		for _, kind := range []string{"--no-sparse-index", "--sparse-index"} {
			git("sparse-checkout", "set", "--cone", kind, "here")
			harness.WantReason(l.t, l.push("fix", ""), "GIT_FAILED", "away/f", "sparse-checkout disable")
		}
		git("sparse-checkout", "disable")
		harness.Must(l.t, l.push("fix", ""))
		l.wantPushed("fix:away/f", "0")
	})
}
