package workspace

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/gittest"
	"github.com/reins/reins/services/internal/fault"
)

func (c cloned) syncOf(ref string) *reinsv1.SyncWorkspaceRequest {
	return &reinsv1.SyncWorkspaceRequest{WorkspaceId: c.id, Ref: ref, Credential: &reinsv1.GitCredential{Token: gittest.Token}}
}

// sync must end with the ref's commit as the base, and with a sound repository for the agent.
func (c cloned) sync(ref string) *reinsv1.SyncWorkspaceResponse {
	c.t.Helper()
	resp, err := c.SyncWorkspace(c.ctx, c.syncOf(ref))
	must(c.t, err)
	if !resp.GetSynced() || len(resp.GetConflicts()) > 0 {
		c.t.Fatalf("got %v", resp)
	}
	c.git("fsck", "--connectivity-only", "--no-dangling")
	c.git("merge-base", "--is-ancestor", resp.GetWorkspace().GetBaseCommit(), "HEAD")
	return resp
}

// onBranch commits as someone else.
func (c cloned) onBranch(branch string, files map[string]string) string {
	c.server.Git("checkout", "--quiet", branch)
	defer c.server.Git("checkout", "--quiet", "trunk")
	return c.server.Commit(files)
}

// lines is a text with room for changes that merge.
func lines(first, last string) string { return first + "\n2\n3\n4\n5\n6\n7\n8\n" + last + "\n" }

func TestASyncMergesIntoTheFilesTheCheckoutAndTheBase(t *testing.T) {
	t.Parallel()
	c := newClone(t, map[string]string{".gitignore": "dist\n", "both": lines("a", "z"), "old": lines("b", "y"), "gone": "x", "kind/f": "x", "staged": "0"})
	c.commit("Mine", map[string]string{"dist/out": "built"})
	c.write(map[string]string{"both": lines("mine", "z"), "old": lines("mine", "y"), "new": "x", "staged": "1"})
	c.git("add", "staged")
	c.server.Git("mv", "old", "renamed")
	c.server.Git("rm", "--quiet", "-r", "gone", "kind")
	must(t, os.Symlink("both", filepath.Join(c.server.Dir, "link")))
	theirs := c.server.Commit(map[string]string{"both": lines("a", "theirs"), "kind": "a file now", "tool": "#!/bin/sh\n", "dist/theirs": "x"})

	resp := c.sync("")
	c.want("the base", resp.GetWorkspace().GetBaseCommit()+c.git("rev-parse", "origin/trunk"), theirs+theirs)
	c.want("the files", c.read("link")+c.read("renamed")+c.read("kind")+c.read("gone"), lines("mine", "theirs")+lines("mine", "y")+"a file now")
	c.want("the status", c.git("status", "--short", "--branch"), "## trunk...origin/trunk [ahead 2]\n M both\n M renamed\nM  staged\n?? new")
	_, files := c.diff(c.id)
	c.want("the diff", strings.Join(files, ", "), "modified both, created dist/out, created new, modified renamed, modified staged")
	if again := c.sync(""); len(again.GetFiles()) > 0 || len(resp.GetFiles()) != 9 {
		t.Errorf("the sync changed %v, and one more %v", resp.GetFiles(), again.GetFiles())
	}
	c.push("fix", false)
	c.want("the parent", c.server.Git("rev-parse", "fix^@"), theirs)
}

func TestABranchThatMovedCanBePushedToAfterASync(t *testing.T) {
	t.Parallel()
	for _, keepCommits := range []bool{false, true} {
		c := newClone(t, map[string]string{"f": "0\n"})
		c.commit("One", map[string]string{"f": "1\n"})
		c.push("fix", keepCommits)
		review := c.onBranch("fix", map[string]string{"review": "x"})
		// Against the first base, this and the pushed line would conflict.
		c.write(map[string]string{"f": "2\n"})
		wantFault(t, failure(c.PushBranch(c.ctx, push(c.id, "fix"))), fault.GitBranchMoved, "sync")
		c.sync("fix")
		c.want("the status", c.git("status", "--short"), "M f")
		trunk := c.server.Commit(map[string]string{"trunk": "x"})
		c.sync("")
		c.push("fix", keepCommits)

		c.want("what the branch lacks", c.server.Git("rev-list", review, trunk, "^fix"), "")
		c.want("its changes", c.server.Git("diff", "--name-only", "trunk...fix")+c.server.Git("show", "fix:f"), "f\nreview2")
	}
}

func TestAConflictIsNamedAndChangesNothingUnlessItIsToBeMarked(t *testing.T) {
	t.Parallel()
	c := newClone(t, map[string]string{".gitignore": "local\n", "text": "0\n", "deleted": "0\n", "clean": "0\n"})
	c.commit("Mine", map[string]string{"text": "mine\n", "added": "x"})
	c.write(map[string]string{"deleted": "mine\n", "kind": "a file", "local": "precious"})
	c.server.Git("rm", "--quiet", "deleted")
	c.server.Commit(map[string]string{"text": "theirs\n", "clean": "theirs\n", "kind/f": "x", "local": "theirs"})
	state := func() string {
		diff, _ := c.diff(c.id)
		return diff.GetTree() + diff.GetPatch() + c.git("status", "--short", "--branch") + c.git("show-ref") + c.read("local")
	}
	before, req := state(), c.syncOf("")
	try := func(want string) {
		t.Helper()
		resp, err := c.SyncWorkspace(c.ctx, req)
		must(t, err)
		c.want("the answer", fmt.Sprint(resp.GetSynced(), resp.GetConflicts()), want)
	}
	try("false [deleted kind text]")
	req.MarkConflicts = true
	try("false [local]")
	c.want("the workspace", state(), before)
	c.push("unharmed", false)

	must(t, os.Remove(filepath.Join(c.dir, "local")))
	try("true [deleted kind text]")
	c.want("the files", c.read("text")+c.read("deleted")+c.read("kind~workspace")+c.read("clean"), "<<<<<<< workspace\nmine\n=======\ntheirs\n>>>>>>> upstream\nmine\na filetheirs\n")
	c.want("the status", c.git("status", "--short"), "A  added\nA  deleted\n M text\n?? kind~workspace")
}

func TestASyncThatWasCutOffIsFinishedAndLosesNothing(t *testing.T) {
	t.Parallel()
	c := newClone(t, map[string]string{"old": lines("a", "z"), "first": "0", "second": lines("a", "z")})
	c.write(map[string]string{"old": lines("mine", "z")})
	c.server.Git("mv", "old", "renamed")
	c.server.Commit(map[string]string{"first": "1", "second": lines("a", "theirs")})
	// The last write fails. Then some of those before it are taken back, as if it had been one of them.
	obstacle := filepath.Join(c.dir, ".git/refs/remotes/origin/trunk")
	must(t, os.RemoveAll(obstacle))
	gittest.Write(t, obstacle, map[string]string{"f": ""})
	wantFault(t, failure(c.SyncWorkspace(c.ctx, c.syncOf(""))), fault.SyncUnfinished, "")
	must(t, os.RemoveAll(obstacle))
	must(t, os.Remove(filepath.Join(c.dir, "renamed")))
	c.write(map[string]string{"second": lines("later", "z")})
	gittest.Write(t, filepath.Dir(c.dir), map[string]string{"git/refs/workspace.lock": ""})

	wantFault(t, failure(c.PushBranch(c.ctx, push(c.id, "fix"))), fault.SyncUnfinished, "sync")
	c.server.Commit(map[string]string{"third": "3"})
	c.sync("")
	c.want("the files", c.read("renamed")+c.read("first")+c.read("second")+c.read("third"), lines("mine", "z")+"1"+lines("later", "theirs")+"3")
	c.want("the status", c.git("status", "--short"), "M renamed\n M second")
	c.push("fix", false)
}

func TestAForcedPushUpstreamTakesOutItsOwnCommitsAndNeverTheAgents(t *testing.T) {
	t.Parallel()
	c := cloned{rig: newRig(t, ""), server: gittest.Start(t, map[string]string{"f": "0"})}
	c.server.Commit(map[string]string{"mistake": "x"})
	c.id, c.dir = c.make(fromGit(c.server, ""))
	c.write(map[string]string{"f": "mine"})
	c.server.Git("reset", "--quiet", "--hard", "HEAD^")
	rewritten := c.server.Commit(map[string]string{"better": "x"})
	c.sync("")
	c.push("fix", true)
	c.want("the branch", c.server.Git("rev-parse", "fix^@")+c.server.Git("ls-tree", "--name-only", "fix"), rewritten+"better\nf")

	c.onBranch("fix", map[string]string{"review": "x"})
	c.sync("fix")
	c.server.Git("branch", "--force", "fix", "trunk")
	c.sync("fix")
	c.want("the agent's file", c.read("f"), "mine")
}

func TestAShallowCloneSyncsWithABranchThatLeftEarlier(t *testing.T) {
	t.Parallel()
	c := cloned{rig: newRig(t, ""), server: gittest.Start(t, map[string]string{"dropped": "x"})}
	c.server.Git("branch", "side")
	c.onBranch("side", map[string]string{"side": "x"})
	c.server.Git("rm", "--quiet", "dropped")
	c.server.Commit(map[string]string{"trunk": "x"})
	shallow := fromGit(c.server, "")
	shallow.GetGit().Depth = 1
	c.id, c.dir = c.make(shallow)
	c.server.Commit(map[string]string{"later": "x"})
	c.sync("")
	c.sync("side")
	c.want("the files", c.git("ls-files")+c.git("status", "--short"), "later\nside\ntrunk")
}

func TestASyncNamesWhyItCannotStart(t *testing.T) {
	t.Parallel()
	c := newClone(t, map[string]string{"f": "0"})
	c.server.Git("branch", "unrelated", c.server.Git("commit-tree", "-m", "Another project", "HEAD^{tree}"))
	c.server.Commit(map[string]string{"f": "1"})
	wantFault(t, failure(c.SyncWorkspace(c.ctx, c.syncOf("nowhere"))), fault.GitRefNotFound, "nowhere")
	wantFault(t, failure(c.SyncWorkspace(c.ctx, c.syncOf("--all"))), fault.InvalidArgument, "ref")
	wantFault(t, failure(c.SyncWorkspace(c.ctx, c.syncOf("unrelated"))), fault.GitFailed, "no history")
	wantFault(t, failure(c.SyncWorkspace(c.ctx, &reinsv1.SyncWorkspaceRequest{WorkspaceId: c.id})), fault.GitAuthFailed, "")
	c.write(map[string]string{".git/MERGE_HEAD": c.git("rev-parse", "HEAD")})
	wantFault(t, failure(c.SyncWorkspace(c.ctx, c.syncOf(""))), fault.WorkspaceBusy, "merge")
	c.want("the file", c.read("f"), "0")

	// Neither a repository nor a clone is needed.
	must(t, os.RemoveAll(filepath.Join(c.dir, ".git")))
	must(t, failure(c.SyncWorkspace(c.ctx, c.syncOf(""))))
	c.want("the file", c.read("f"), "1")
	c.id, c.dir = c.make(&reinsv1.CreateWorkspaceRequest{})
	req := c.syncOf("")
	wantFault(t, failure(c.SyncWorkspace(c.ctx, req)), fault.InvalidArgument, "url")
	req.Url = c.server.URL
	must(t, failure(c.SyncWorkspace(c.ctx, req)))
	c.want("the file", c.read("f"), "1")
}

// waiting runs meanwhile when a call first waits, as it does for one of the tenant's slots.
type waiting struct {
	context.Context
	meanwhile func()
}

func (w waiting) Done() <-chan struct{} {
	w.meanwhile()
	return w.Context.Done()
}

func TestADiffThatASyncOvertakesHasNoneOfUpstreamsChanges(t *testing.T) {
	t.Parallel()
	c := newClone(t, map[string]string{"mine": "0\n", "theirs": "0\n"})
	c.write(map[string]string{"mine": "1\n"})
	c.server.Commit(map[string]string{"theirs": "1\n"})
	late := c.rig
	late.ctx = waiting{c.ctx, sync.OnceFunc(func() { c.sync("") })}
	_, files := late.diff(c.id)
	c.want("the diff", strings.Join(files, ", "), "modified mine")
	c.want("upstream's file", c.read("theirs"), "1\n")
}
