package tests

import (
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/tests/harness"
)

// wantOneTree pushes a new branch, whose tree must be that of the diff and the facts, and returns it.
func (l *gitLab) wantOneTree(branch string) string {
	l.t.Helper()
	tree := l.tree()
	harness.Must(l.t, l.push(branch, tree))
	if pushed, facts := l.origin.Git("rev-parse", branch+"^{tree}"), l.session.Facts().GetTree(); pushed != tree || facts != tree {
		l.t.Errorf("%s has tree %s, the diff %s and the facts %s", branch, pushed, tree, facts)
	}
	return tree
}

func TestATreeNamesTheSubmodulesThatArePushed(t *testing.T) {
	withGitLab(t, map[string]string{".gitmodules": "[submodule \"lib\"]\r\n\tpath=deps/lib\r\n", "deps/lib/a": "x", "Makefile": "test:\n\ttrue\n"}, func(l *gitLab) {
		stage := func(digit string) string {
			return "git update-index --add --cacheinfo 160000," + strings.Repeat(digit, 40) + ",deps/lib"
		}
		for _, step := range []struct{ branch, command, want string }{
			{"linked", "git rm -rq --cached deps/lib && " + stage("1"), "commit 1111"},
			{"moved", stage("2"), "commit 2222"},
		} {
			agentRuns(l.env, l.session, "make test")
			checked := l.session.Facts().GetChecks()[0].GetTree()
			agentRuns(l.env, l.session, step.command)
			harness.WantReason(l.t, l.push(step.branch, checked), "TREE_CHANGED")
			if status := l.session.Facts().GetChecks()[0].GetStatus(); status != reinsv1.CheckStatus_CHECK_STATUS_STALE {
				l.t.Errorf("%s: the check is %v", step.branch, status)
			}
			l.wantOneTree(step.branch)
			harness.Contains(l.t, l.origin.Git("ls-tree", "-r", step.branch), step.want)
		}

		// Here the submodule is the base's.
		l.id = strings.TrimSpace(l.cli("workspaces", "create", "--git", l.origin.URL, "--ref", "moved").Want(0).Stdout)
		l.session = l.NewSession(&reinsv1.SessionOptions{Workspace: l.id})
		agentRuns(l.env, l.session, "echo x > f")
		before := l.tree()
		agentRuns(l.env, l.session, "echo inside > deps/lib/b && mkdir .GIT && echo x > .GIT/f")
		if after := l.wantOneTree("inside"); after != before {
			l.t.Errorf("files that are not pushed changed the tree from %s to %s", before, after)
		}
		agentRuns(l.env, l.session, "git rm -q --cached deps/lib && git add deps/lib/b")
		l.wantOneTree("absorbed")
		l.wantPushed("absorbed:deps/lib/b", "inside")
	})
}

func TestManyLargeAndSmallFilesArePushedWhole(t *testing.T) {
	withGitLab(t, map[string]string{"folder/a": "x", "file": "y"}, func(l *gitLab) {
		agentRuns(l.env, l.session, "rm -r folder file; mkdir file; echo z | tee folder file/a; for i in 1 2 3 4; do yes $i | head -c 5000000 > large$i; seq $i > large$i.txt; done")
		l.wantOneTree("large")
		if size := l.origin.Git("cat-file", "-s", "large:large4"); size != "5000000" {
			t.Errorf("the pushed file has %s bytes", size)
		}
	})
}
