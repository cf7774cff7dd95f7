package workspace

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/gittest"
	"github.com/reins/reins/services/internal/fault"
)

// A clone is a workspace of server's default branch.
type cloned struct {
	rig
	server  *gittest.Server
	id, dir string
}

func newClone(t *testing.T, files map[string]string) cloned {
	c := cloned{rig: newRig(t, ""), server: gittest.Start(t, files)}
	c.id, c.dir = c.make(fromGit(c.server, ""))
	return c
}

func (c cloned) git(args ...string) string {
	c.t.Helper()
	return gittest.Git(c.t, c.dir, args...)
}

func (c cloned) write(files map[string]string) { gittest.Write(c.t, c.dir, files) }

// commit is the agent's.
func (c cloned) commit(message string, files map[string]string) {
	c.write(files)
	c.git("add", "--all", "--force")
	c.git("commit", "--quiet", "--message", message)
}

func (c cloned) push(branch string, keepCommits bool) {
	c.t.Helper()
	req := push(c.id, branch)
	req.KeepCommits = keepCommits
	must(c.t, failure(c.PushBranch(c.ctx, req)))
}

func (c cloned) want(what, got, want string) {
	c.t.Helper()
	if got != want {
		c.t.Errorf("%s: got\n%s\nwant\n%s", what, got, want)
	}
}

func TestAPushWithAnExpectedTreeIsOfThatTreeOrOfNone(t *testing.T) {
	t.Parallel()
	c := newClone(t, map[string]string{".gitignore": "*.log\n", "f": "0"})
	c.write(map[string]string{"f": "1"})
	checked, _ := c.diff(c.id, "elsewhere")
	req := push(c.id, "fix")
	req.ExpectedTree = checked.GetTree()

	c.write(map[string]string{"f": "2"})
	_, err := c.PushBranch(c.ctx, req)
	now, _ := c.diff(c.id)
	wantFault(t, err, fault.TreeChanged, now.GetTree())
	c.want("the branches", c.server.Git("branch", "--list", "fix"), "")

	c.write(map[string]string{"f": "1", "run.log": "x"})
	must(t, failure(c.PushBranch(c.ctx, req)))
	c.want("the pushed tree", c.server.Git("rev-parse", "fix^{tree}"), checked.GetTree())
	req.ExpectedTree = "HEAD"
	wantFault(t, failure(c.PushBranch(c.ctx, req)), fault.InvalidArgument, "expected_tree")
}

func TestKeptCommitsArePushedAsTheyAreAndNeverForced(t *testing.T) {
	t.Parallel()
	c := newClone(t, map[string]string{"f": "0"})
	log := func() string { return c.server.Git("log", "--topo-order", "--format=%s", "trunk..fix") }
	bare := &reinsv1.PushBranchRequest{WorkspaceId: c.id, Branch: "fix", KeepCommits: true, Credential: push("", "").GetCredential()}
	wantFault(t, failure(c.PushBranch(c.ctx, bare)), fault.NothingToPush, "")

	c.commit("One", map[string]string{"f": "1"})
	c.git("gc", "--quiet")
	c.commit("Two", map[string]string{"sub/g": "2"})
	must(t, failure(c.PushBranch(c.ctx, bare)))
	c.want("the tip", c.server.Git("rev-parse", "fix"), c.git("rev-parse", "HEAD"))

	c.write(map[string]string{"f": "uncommitted"})
	wantFault(t, failure(c.PushBranch(c.ctx, bare)), fault.InvalidArgument, "message")
	c.push("fix", true)
	c.want("the log", log(), "Fix it\nTwo\nOne")

	before := c.server.Git("rev-parse", "fix")
	c.git("commit", "--quiet", "--all", "--amend", "--message", "Two, again")
	c.push("fix", true)
	c.want("the parents", c.server.Git("rev-parse", "fix^1", "fix^2"), before+"\n"+c.git("rev-parse", "HEAD"))
	c.want("the files", c.server.Git("rev-parse", "fix^{tree}"), c.git("rev-parse", "HEAD^{tree}"))
}

func TestAMalformedCommitIsNeverPushed(t *testing.T) {
	t.Parallel()
	c := newClone(t, map[string]string{"f": "0"})
	mktree := exec.Command("git", "-C", c.dir, "mktree")
	mktree.Stdin = strings.NewReader("040000 tree " + c.git("rev-parse", "HEAD^{tree}") + "\t.git\n")
	tree, err := mktree.Output()
	must(t, err)
	c.git("update-ref", "HEAD", c.git("commit-tree", "-p", "HEAD", "-m", "Odd", strings.TrimSpace(string(tree))))
	c.write(map[string]string{"f": "1"})
	req := push(c.id, "fix")
	req.KeepCommits = true
	wantFault(t, failure(c.PushBranch(c.ctx, req)), fault.GitFailed, "hasDotgit")
	c.push("fix", false)
}

func TestARepositoryThatTheAgentMadeIsPushedWithItsOwnHistory(t *testing.T) {
	t.Parallel()
	c := cloned{rig: newRig(t, ""), server: gittest.Start(t, nil)}
	c.id, c.dir = c.make(fromArchive(map[string]string{"f": "0"}))
	c.git("init", "--quiet")
	c.commit("Start", map[string]string{"g": "1"})
	req := push(c.id, "new")
	req.Url, req.KeepCommits = c.server.URL, true
	must(t, failure(c.PushBranch(c.ctx, req)))
	c.want("the log", c.server.Git("log", "--format=%s", "new"), "Start")
}

func TestAPushHasWhatTheAgentCommittedWhateverIsIgnored(t *testing.T) {
	t.Parallel()
	c := newClone(t, map[string]string{".gitignore": "dist\nnode_modules\n", ".gitmodules": "[submodule \"lib\"]\n\tpath = lib\n\turl = ../lib\n"})
	old := c.git("rev-parse", "HEAD")
	c.write(map[string]string{"dist/app.js": "x", "node_modules/a/patched.js": "x", "node_modules/a/other.js": "x", "lib/file": "x"})
	c.git("add", "--force", "dist", "node_modules/a/patched.js")
	c.git("update-index", "--add", "--cacheinfo", "160000,"+old+",lib")
	c.git("commit", "--quiet", "--message", "Build")
	c.push("fix", false)
	c.want("the files", c.server.Git("ls-tree", "-r", "fix"), c.git("ls-tree", "-r", "HEAD"))
}

func TestARepositoryAroundTheVolumeHidesNothingFromAPush(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	id, dir := r.make(&reinsv1.CreateWorkspaceRequest{})
	volume := filepath.Dir(filepath.Dir(dir))
	gittest.Git(t, volume, "init", "--quiet")
	gittest.Write(t, volume, map[string]string{".gitignore": "*.txt\n"})
	gittest.Write(t, dir, map[string]string{"notes.txt": "x"})
	if _, files := r.diff(id); len(files) != 1 {
		t.Errorf("the diff has %v", files)
	}
}

func TestWriteFileReplacesAFileAndFollowsNoLink(t *testing.T) {
	t.Parallel()
	c := newClone(t, map[string]string{"run": "#!/bin/sh\n", "folder/f": "x"})
	outside := t.TempDir()
	gittest.Write(t, outside, map[string]string{"f": "outside"})
	must(t, os.Symlink(outside, filepath.Join(c.dir, "out")))
	must(t, os.Symlink(filepath.Join(outside, "f"), filepath.Join(c.dir, "link")))
	write := func(request, path, text string) error {
		return failure(c.WriteFile(c.ctx, &reinsv1.WriteFileRequest{RequestId: request, WorkspaceId: c.id, Path: path, Content: &reinsv1.WriteFileRequest_Text{Text: text}}))
	}
	for _, path := range []string{"run", "link", "new/deep/é", "node_modules/a/b", "__pycache__/a"} {
		must(t, write("", path, "one\r\n"))
		must(t, write("", path, "two\r\n"))
		c.want(path, c.read(path), "two\r\n")
	}
	must(t, failure(c.WriteFile(c.ctx, &reinsv1.WriteFileRequest{WorkspaceId: c.id, Path: "folder/f", Executable: new(true)})))
	c.want("the modes", c.git("diff", "--summary"), "mode change 100644 => 100755 folder/f")

	for _, path := range []string{"", "folder", "other/", "../record.json", outside + "/f", "out/f", "run/f", ".git/config", "a/.GIT/hooks/x", "a\x00", strings.Repeat("a", 256)} {
		wantFault(t, write("", path, "x"), fault.InvalidArgument, "")
	}
	if got, _ := os.ReadFile(filepath.Join(outside, "f")); string(got) != "outside" {
		t.Errorf("the file outside has %q", got)
	}
	wantFault(t, write("", "large", strings.Repeat("x", maxWrittenFile+1)), fault.LimitExceeded, "")

	must(t, write("once", "ticket", "first"))
	c.write(map[string]string{"ticket": "the agent's"})
	must(t, write("once", "ticket", "first"))
	wantFault(t, write("once", "ticket", "second"), fault.RequestIDReused, "")
	c.want("after a repeat", c.read("ticket"), "the agent's")
}

func (c cloned) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(c.dir, name))
	return string(data)
}

func TestAFileTooLargeForTheHistoryIsInADiffOnlyIfItHasChanged(t *testing.T) {
	t.Parallel()
	large := strings.Repeat("a line\n", 1000)
	c := cloned{rig: newRig(t, "history.max_file_bytes = 1024"), server: gittest.Start(t, map[string]string{"same": large, "mine": large, "theirs": large})}
	c.id, c.dir = c.make(fromGit(c.server, ""))
	c.write(map[string]string{"mine": strings.ToUpper(large)})
	c.server.Commit(map[string]string{"theirs": large + "more\n"})
	c.sync("")
	_, files := c.diff(c.id)
	c.want("the diff", strings.Join(files, ", "), "modified mine")
	c.push("fix", false)
	c.want("the push", c.server.Git("diff", "--name-only", "trunk", "fix"), "mine")
}

func TestAFolderThatCannotBeReadIsNotPushedAsDeleted(t *testing.T) {
	t.Parallel()
	if os.Geteuid() == 0 {
		t.Skip("root can read every folder")
	}
	c := newClone(t, map[string]string{"closed/f": "x"})
	c.write(map[string]string{"g": "x"})
	must(t, os.Chmod(filepath.Join(c.dir, "closed"), 0))
	wantFault(t, failure(c.PushBranch(c.ctx, push(c.id, "fix"))), fault.WorkspaceUnavailable, "closed/f")
	wantFault(t, failure(c.CopyWorkspace(c.ctx, &reinsv1.CopyWorkspaceRequest{WorkspaceId: c.id})), fault.WorkspaceUnavailable, "closed")
	must(t, os.Chmod(filepath.Join(c.dir, "closed"), 0o700))
	c.push("fix", false)
}

func TestAPushThatADeletionOvertakesDoesNotBringTheWorkspaceBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	id, dir := r.make(fromArchive(map[string]string{"f": "0"}))
	gittest.Write(t, dir, map[string]string{"f": "1"})
	w, err := r.open(r.ctx, id)
	must(t, err)
	snap, err := r.takeSnapshot(r.ctx, w)
	must(t, err)
	defer snap.close()
	must(t, failure(r.DeleteWorkspace(r.ctx, &reinsv1.DeleteWorkspaceRequest{WorkspaceId: id})))
	if _, err := snap.store(r.ctx); err == nil {
		t.Error("the files were stored")
	}
	r.wantNothingLeft()
}
