package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/gittest"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

func (l *gitLab) push(branch, expectedTree string) error {
	_, err := l.Workspaces.PushBranch(harness.Context(l.t), &reinsv1.PushBranchRequest{
		WorkspaceId: l.id, Branch: branch, Message: "Change it", ExpectedTree: expectedTree, Credential: &reinsv1.GitCredential{Token: gittest.Token},
	})
	return err
}

func (l *gitLab) tree() string {
	return harness.Call(l.t, l.Workspaces.GetDiff, &reinsv1.GetDiffRequest{WorkspaceId: l.id}).GetTree()
}

func (l *gitLab) wantPushed(object, want string) {
	l.t.Helper()
	if got := l.origin.Git("show", object); got != want {
		l.t.Errorf("%s is %q, want %q", object, got, want)
	}
}

func TestAPushIsOfTheTreeThatWasCheckedWithAllThatWasCommitted(t *testing.T) {
	withGitLab(t, map[string]string{".gitignore": "dist\n", "Makefile": "test:\n\ttrue\n"}, func(l *gitLab) {
		agentRuns(l.env, l.session, "mkdir dist && echo built > dist/app && git add -f dist && git commit -qm Build && echo more > f")
		agentRuns(l.env, l.session, "make test")
		facts := l.session.Facts()
		checked := facts.GetChecks()[0].GetTree()
		if checked != facts.GetTree() || checked != l.tree() {
			l.t.Fatalf("the diff has tree %s, and the facts are %v", l.tree(), facts)
		}
		harness.Must(l.t, l.push("squashed", checked))
		l.cli("workspaces", "push", l.id, "kept", "--keep-commits", "--expected-tree", checked, "-m", "The rest").Want(0)
		for _, branch := range []string{"squashed", "kept"} {
			l.wantPushed(branch+":dist/app", "built")
			harness.Contains(l.t, l.origin.Git("rev-parse", branch+"^{tree}"), checked)
		}
		harness.Contains(l.t, l.origin.Git("log", "--format=%s", "kept"), "The rest\nBuild\n")

		l.env.Pipe("unchecked\n", append([]string{"workspaces", "write", l.id, "f"}, l.server...)...).Want(0)
		harness.WantReason(l.t, l.push("late", checked), "TREE_CHANGED", l.tree())
		l.cli("workspaces", "push", l.id, "late", "--expected-tree", checked, "-m", "Late").Want(1, "check them again")
		l.cli("workspaces", "push", l.id, "late", "--expected-tree", "", "-m", "Late").Want(2, "--expected-tree is empty")
		if status := l.session.Facts().GetChecks()[0].GetStatus(); status != reinsv1.CheckStatus_CHECK_STATUS_STALE {
			l.t.Errorf("after a client's write the check is %v", status)
		}
	})
}

func TestNoPushCopyOrSyncTakesAHalfWrittenFile(t *testing.T) {
	withGitLab(t, map[string]string{".gitignore": "go-on\n"}, func(l *gitLab) {
		agentRuns(l.env, l.session, "echo first > f")
		checked := l.tree()
		l.origin.Commit(map[string]string{"upstream": "x"})
		l.env.Model.Enqueue(pt.Run("echo half > f; until [ -e go-on ]; do sleep 0.05; done; echo whole >> f"), pt.Say("Done."))
		l.session.Start("Write it.")
		testkit.Eventually(l.t, "the first half", func() bool { return l.cli("workspaces", "cat", l.id, "f").Stdout == "half\n" })

		// With the services apart, these reach both replicas of dispatch.
		for range 2 {
			harness.WantReason(l.t, l.push("fix", ""), "WORKSPACE_BUSY", "expected_tree")
		}
		harness.WantReason(l.t, l.push("fix", checked), "TREE_CHANGED")
		l.cli("workspaces", "push", l.id, "fix", "-m", "Half").Want(1, "halfway")
		l.cli("workspaces", "copy", l.id).Want(1, "halfway")
		l.cli("workspaces", "sync", l.id).Want(1, "halfway")
		fork := harness.Call(l.t, l.Sessions.ForkSession, &reinsv1.ForkSessionRequest{SessionId: l.session.ID, CopyWorkspace: true})
		l.cli("workspaces", "cat", fork.GetSession().GetSummary().GetWorkspace(), "f").Want(0, "first")

		harness.Call(l.t, l.Workspaces.WriteFile, &reinsv1.WriteFileRequest{WorkspaceId: l.id, Path: "go-on"})
		l.session.Settle()
		harness.Must(l.t, l.push("fix", ""))
		l.wantPushed("fix:f", "half\nwhole")

		l.env.Model.Enqueue(pt.Use("run_command", pt.Args{"command": "sleep 600", "background": true}), pt.Say("It runs."))
		l.session.Send("Start the server.")
		harness.WantReason(l.t, l.push("beside-a-job", ""), "WORKSPACE_BUSY")
		harness.Must(l.t, l.push("beside-a-job", l.tree()))
	})
}

func TestABranchThatSomeoneAddedToIsSyncedAndPushedTo(t *testing.T) {
	withGitLab(t, map[string]string{"f": "0\n"}, func(l *gitLab) {
		review := func(files map[string]string) {
			l.origin.Git("checkout", "--quiet", "fix")
			l.origin.Commit(files)
			l.origin.Git("checkout", "--quiet", "trunk")
		}
		agentRuns(l.env, l.session, "echo 1 > f")
		harness.Must(l.t, l.push("fix", ""))
		review(map[string]string{"review": "one\n"})
		agentRuns(l.env, l.session, "echo 2 > f")
		harness.WantReason(l.t, l.push("fix", ""), "GIT_BRANCH_MOVED", "sync")
		harness.Call(l.t, l.Workspaces.SyncWorkspace, &reinsv1.SyncWorkspaceRequest{WorkspaceId: l.id, Ref: "fix", Credential: &reinsv1.GitCredential{Token: gittest.Token}})
		harness.Must(l.t, l.push("fix", ""))
		l.wantPushed("fix:review", "one")
		harness.Contains(l.t, agentRuns(l.env, l.session, "echo $(git status --short) $(git log -1 --format=%s); echo mine > f"), "M f Change the files")
		if changed := l.session.Facts().GetFilesChanged(); strings.Contains(fmt.Sprint(changed), "review") {
			l.t.Errorf("upstream's change counts as the agent's: %v", changed)
		}

		review(map[string]string{"f": "theirs\n"})
		l.cli("workspaces", "push", l.id, "fix", "-m", "Again").Want(1, "sync")
		l.cli("workspaces", "sync", l.id, "fix").Want(1, "conflict: f", "nothing was changed")
		l.cli("workspaces", "sync", l.id, "fix", "--mark-conflicts").Want(0, "conflict: f", l.origin.Git("rev-parse", "fix"))
		harness.Contains(l.t, agentRuns(l.env, l.session, "cat f; echo both > f"), "mine\n=======\ntheirs")
		l.cli("workspaces", "push", l.id, "fix", "-m", "Again").Want(0)
		l.wantPushed("fix:f", "both")
	})
}

func TestAKillDuringASyncLosesNothing(t *testing.T) {
	t.Parallel()
	const count = 300
	version := func(last string) map[string]string {
		files := map[string]string{}
		for i := range count {
			files[fmt.Sprintf("f%03d", i)] = "first\n2\n3\n4\n5\n6\n" + last + "\n"
		}
		return files
	}
	origin := gittest.Start(t, version("old"))
	origin.Public.Store(true)
	env := harness.New(t, `network.allow_private = ["127.0.0.1"]`)
	srv := env.Serve()
	id := strings.TrimSpace(env.CLI("workspaces", "create", "--git", origin.URL, "--server", srv.Addr).Want(0).Stdout)
	s := srv.NewSession(&reinsv1.SessionOptions{Workspace: id})
	agentRuns(env, s, "sed -i s/first/mine/ f*")
	origin.Commit(version("new"))

	first := filepath.Join(s.Get().GetWorkspacePath(), "f000")
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = srv.Workspaces.SyncWorkspace(harness.Context(t), &reinsv1.SyncWorkspaceRequest{WorkspaceId: id})
	}()
	for waiting := true; waiting; {
		select {
		case <-ended:
			waiting = false
		default:
			text, _ := os.ReadFile(first)
			waiting = !strings.Contains(string(text), "new")
		}
	}
	srv.Kill()
	<-ended
	srv.Start()

	env.CLI("workspaces", "sync", id, "--server", srv.Addr).Want(0)
	harness.Contains(t, agentRuns(env, s.Skip(), "echo $(cat f* | grep -c -e mine -e new) $(git diff | grep -c '^[-+][a-z]') $(ls -A | wc -l)"), fmt.Sprint(2*count, 2*count, count+1))
}

func TestAnUndoAfterASyncKeepsUpstreamsChangesAndASoundRepository(t *testing.T) {
	withGitLab(t, map[string]string{"f": "0\n"}, func(l *gitLab) {
		agentRuns(l.env, l.session, "echo 1 > f && git commit -qam One")
		l.origin.Commit(map[string]string{"upstream": "x\n"})
		l.cli("workspaces", "sync", l.id).Want(0)
		harness.Call(l.t, l.Sessions.RestoreFiles, &reinsv1.RestoreFilesRequest{SessionId: l.session.ID})
		harness.Contains(l.t, agentRuns(l.env, l.session.Skip(), "git fsck --no-dangling && echo $(cat f upstream) $(git status --short) ."), "0 x M f .")
		harness.WantReason(l.t, l.push("fix", ""), "NOTHING_TO_PUSH")
	})
}
