package workspace

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/gittest"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/names"
)

// diff returns the response, and its files as "KIND PATH".
func (r rig) diff(id string, paths ...string) (*reinsv1.GetDiffResponse, []string) {
	r.t.Helper()
	resp, err := r.GetDiff(r.ctx, &reinsv1.GetDiffRequest{WorkspaceId: id, Paths: paths})
	must(r.t, err)
	var files []string
	for _, file := range resp.GetFiles() {
		files = append(files, names.Of(file.GetKind())+" "+file.GetPath())
	}
	return resp, files
}

func TestTheDiffAppliesToTheBaseAndGivesWhatGitWouldCommit(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	server := gittest.Start(t, map[string]string{
		".gitignore": "*.log\nbuild/\n", "same": "same\n", "edit": "one\n", "gone": "x", "mode": "x", "to-folder": "x", "to-file/a": "x",
		"build/tracked": "one\n", "sub/.gitignore": "!keep.log\n", "latin": "caf\xe9\n",
	})
	id, dir := r.make(fromGit(server, ""))
	if _, files := r.diff(id); files != nil {
		t.Fatalf("a fresh clone differs: %v", files)
	}
	for _, name := range []string{"gone", "to-folder", "to-file"} {
		must(t, os.RemoveAll(filepath.Join(dir, name)))
	}
	gittest.Write(t, dir, map[string]string{
		"edit": "two\n", "to-folder/a": "x", "to-file": "x", "build/tracked": "two\n", "build/output": "x", "run.log": "x",
		"sub/keep.log": "x", "binary": "\x00\x01", "odd \"name\"\n\\é": "x", "latin": "th\xe9\n", "empty": "",
	})
	must(t, os.Chmod(filepath.Join(dir, "mode"), 0o755))
	must(t, os.Symlink("same", filepath.Join(dir, "link")))
	// What the agent has committed counts like the rest.
	gittest.Git(t, dir, "commit", "--quiet", "--message", "Edit", "edit")

	resp, files := r.diff(id)
	want := []string{
		"created binary", "modified build/tracked", "modified edit", "created empty", "deleted gone", "modified latin", "created link", "modified mode",
		"created odd \"name\"\n\\é", "created sub/keep.log", "created to-file", "deleted to-file/a", "deleted to-folder", "created to-folder/a",
	}
	if !slices.Equal(files, want) || resp.GetTruncated() {
		t.Errorf("got %q, truncated %v", files, resp.GetTruncated())
	}
	patch := filepath.Join(t.TempDir(), "patch")
	must(t, os.WriteFile(patch, resp.GetPatchData(), 0o600))
	server.Git("apply", "--cached", patch)
	gittest.Git(t, dir, "add", "--all")
	if got, want := server.Git("write-tree"), gittest.Git(t, dir, "write-tree"); got != want {
		t.Errorf("the patch gives tree %s, and git gives %s", got, want)
	}

	if resp, files := r.diff(id, "build", "edit"); len(files) != 2 || !strings.Contains(resp.GetPatch(), "-one\n+two\n") {
		t.Errorf("for two paths: %q\n%s", files, resp.GetPatch())
	}
}

func TestAttributesAndSubmodulesMakeNoFalseChanges(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	server := gittest.Start(t, map[string]string{".gitattributes": "*.bat text eol=crlf\n*.c ident\n", "a.bat": "one\n", "a.c": "$Id$\n"})
	server.Git("update-index", "--add", "--cacheinfo", "160000,"+server.Git("rev-parse", "HEAD")+",vendor/lib")
	server.Git("commit", "--quiet", "--message", "Add a submodule")
	id, dir := r.make(fromGit(server, ""))
	if status := gittest.Git(t, dir, "status", "--short"); status != "" {
		t.Errorf("git status: %s", status)
	}
	gittest.Write(t, dir, map[string]string{"vendor/lib/file": "x"})
	if _, files := r.diff(id); files != nil {
		t.Errorf("got %v", files)
	}
}

func TestALargeDiffIsCutBetweenFiles(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	id, dir := r.make(&reinsv1.CreateWorkspaceRequest{})
	gittest.Write(t, dir, map[string]string{"a": "small\n", "b": strings.Repeat("a line of text\n", maxPayload/15)})
	if resp, files := r.diff(id); len(files) != 2 || !resp.GetTruncated() || !strings.HasSuffix(resp.GetPatch(), "+small\n") {
		t.Errorf("got %v, truncated %v, a patch of %d bytes", files, resp.GetTruncated(), len(resp.GetPatch()))
	}
}

func TestNothingInTheWorkspaceRunsOnTheHostOrRedirectsAPush(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	server, decoy := gittest.Start(t, map[string]string{"a.txt": "one\n"}), gittest.Start(t, nil)
	id, dir := r.make(fromGit(server, ""))
	host := t.TempDir()
	trap, sprung := filepath.Join(host, "trap"), filepath.Join(host, "sprung")
	script := "#!/bin/sh\ntouch " + sprung + "\n"
	gittest.Write(t, host, map[string]string{"trap": script, "private": "a host file"})
	gittest.Git(t, dir, "init", "--quiet", "nested")
	for _, repository := range []string{dir, filepath.Join(dir, "nested")} {
		for _, key := range []string{"core.fsmonitor", "filter.x.clean", "diff.external", "diff.x.textconv", "credential.helper"} {
			gittest.Git(t, repository, "config", key, trap)
		}
	}
	gittest.Git(t, dir, "config", "remote.origin.pushurl", decoy.URL)
	gittest.Git(t, dir, "config", "url."+decoy.URL+".insteadOf", server.URL)
	gittest.Write(t, dir, map[string]string{
		"a.txt": "two\n", "nested/b.txt": "x", ".gitattributes": "* filter=x diff=x\n", ".git/hooks/pre-push": script, ".git/hooks/pre-commit": script,
	})
	must(t, os.Symlink(filepath.Join(host, "private"), filepath.Join(dir, "file-link")))
	must(t, os.Symlink(host, filepath.Join(dir, "folder-link")))
	must(t, syscall.Mkfifo(filepath.Join(dir, ".gitignore"), 0o600))

	resp, _ := r.diff(id)
	req := push(id, "fix")
	req.KeepCommits = true
	must(t, failure(r.PushBranch(r.ctx, req)))
	server.Commit(map[string]string{"upstream.txt": "x"})
	must(t, failure(r.SyncWorkspace(r.ctx, &reinsv1.SyncWorkspaceRequest{WorkspaceId: id, Credential: req.GetCredential()})))
	if _, err := os.Stat(sprung); err == nil || decoy.Requests.Load() > 0 {
		t.Fatalf("a program ran (%v), or the decoy got %d requests", err == nil, decoy.Requests.Load())
	}
	if all := resp.GetPatch() + server.Git("show", "fix"); strings.Contains(all, "a host file") {
		t.Errorf("a host file was read:\n%s", all)
	}
	if got := server.Git("ls-tree", "-r", "--name-only", "fix"); got != ".gitattributes\na.txt\nfile-link\nfolder-link\nnested/b.txt" {
		t.Errorf("pushed:\n%s", got)
	}

	must(t, os.Remove(filepath.Join(dir, ".gitignore")))
	gittest.Git(t, dir, "diff")
	if _, err := os.Stat(sprung); err != nil {
		t.Error("the traps do not work, even on a git that runs in the workspace")
	}
}

func TestADiffJustPastEachLimitIsRefusedOrTruncated(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	id, dir := r.make(&reinsv1.CreateWorkspaceRequest{})
	diff := func(paths ...string) (*reinsv1.GetDiffResponse, error) {
		return r.GetDiff(r.ctx, &reinsv1.GetDiffRequest{WorkspaceId: id, Paths: paths})
	}
	long, many := strings.Repeat("a/", maxPath/2-1)+"bb", strings.Fields(strings.Repeat("a ", maxDiffPaths))
	must(t, failure(diff(long)))
	wantFault(t, failure(diff(long+"b")), fault.LimitExceeded, "2048")
	must(t, failure(diff(many...)))
	wantFault(t, failure(diff(append(many, "a")...)), fault.LimitExceeded, "1000")

	must(t, os.WriteFile(filepath.Join(dir, "large"), make([]byte, maxPatchedFile+1), 0o600))
	if got, err := diff(); err != nil || !got.GetTruncated() || len(got.GetFiles()) != 1 || got.GetPatch() != "" {
		t.Errorf("a file too large for the patch: %v, %v", got, err)
	}
	if listed := describeChanges(nil, nil, make([]string, maxListedFiles+1), maxPayload); len(listed) != maxListedFiles {
		t.Errorf("listed %d files", len(listed))
	}
}
