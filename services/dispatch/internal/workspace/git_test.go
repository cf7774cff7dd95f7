package workspace

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/gittest"
	"github.com/reins/reins/services/internal/fault"
)

func fromURL(url, ref, token string) *reinsv1.CreateWorkspaceRequest {
	source := &reinsv1.GitSource{Url: url, Ref: ref, Credential: &reinsv1.GitCredential{Token: token}}
	return &reinsv1.CreateWorkspaceRequest{Source: &reinsv1.CreateWorkspaceRequest_Git{Git: source}}
}

func fromGit(server *gittest.Server, ref string) *reinsv1.CreateWorkspaceRequest {
	return fromURL(server.URL, ref, gittest.Token+"\n")
}

func push(id, branch string) *reinsv1.PushBranchRequest {
	return &reinsv1.PushBranchRequest{WorkspaceId: id, Branch: branch, Message: "Fix it", Credential: &reinsv1.GitCredential{Token: gittest.Token}}
}

func TestCloneChecksOutAnyKindOfRef(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	server := gittest.Start(t, map[string]string{"f": "1"})
	old := server.Git("rev-parse", "HEAD")
	server.Git("branch", "feature/x")
	server.Git("tag", "--annotate", "--message", "One", "v1")
	server.Git("update-ref", "refs/pull/7/head", old)
	latest := server.Commit(map[string]string{"f": "2"})

	for ref, want := range map[string]string{
		"": latest + " trunk", "feature/x": old + " feature/x", "v1": old + " HEAD", "refs/pull/7/head": old + " HEAD", old: old + " HEAD",
	} {
		_, dir := r.make(fromGit(server, ref))
		got := gittest.Git(t, dir, "rev-parse", "HEAD", "--abbrev-ref", "HEAD") + gittest.Git(t, dir, "status", "--short")
		if got = strings.ReplaceAll(got, "\n", " "); got != want {
			t.Errorf("ref %q: got %s, want %s", ref, got, want)
		}
	}
}

func TestAFailedCloneNamesItsCauseAndLeavesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	server := gittest.Start(t, nil)
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") }))
	defer page.Close()
	failing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	defer failing.Close()
	hangingUp := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer hangingUp.Close()
	for _, c := range []struct {
		req    *reinsv1.CreateWorkspaceRequest
		reason fault.Reason
		text   string
	}{
		{fromURL(server.URL, "", ""), fault.GitAuthFailed, "pass a credential"},
		{fromURL(server.URL, "", "wrong"), fault.GitAuthFailed, "refused access"},
		{fromURL(server.URL+"-x", "", gittest.Token), fault.GitRepositoryNotFound, "no repository"},
		{fromURL(page.URL, "", ""), fault.GitRepositoryNotFound, "clone URL"},
		{fromGit(server, "nowhere"), fault.GitRefNotFound, "nowhere"},
		{fromGit(server, strings.Repeat("12", 20)), fault.GitRefNotFound, "1212"},
		{fromURL(failing.URL, "", ""), fault.GitUnreachable, "502"},
		{fromURL(hangingUp.URL, "", ""), fault.GitUnreachable, "cannot reach"},
		{fromGit(server, "--upload-pack=x"), fault.InvalidArgument, "ref"},
		{fromGit(server, "trunk:refs/heads/x"), fault.InvalidArgument, "ref"},
		{fromURL(server.Dir, "", ""), fault.InvalidArgument, "https://"},
		{fromURL("file://localhost"+server.Dir, "", ""), fault.InvalidArgument, "https://"},
		{fromURL(strings.Replace(server.URL, "//", "//me:"+gittest.Token+"@", 1), "", ""), fault.InvalidArgument, "credential"},
	} {
		_, err := r.CreateWorkspace(r.ctx, c.req)
		if wantFault(t, err, c.reason, c.text); strings.Contains(fmt.Sprint(err), gittest.Token) {
			t.Errorf("the error has the token: %v", err)
		}
	}
	r.wantNothingLeft()
}

func TestAPrivateAddressNeedsTheOperatorsListing(t *testing.T) {
	t.Parallel()
	listed := newRig(t, "")
	other := listed.as("b")
	server := gittest.Start(t, nil)
	wantFault(t, failure(other.CreateWorkspace(other.ctx, fromGit(server, ""))), fault.GitAddressRefused, "allow_private")
	id, _ := other.make(fromArchive(map[string]string{"f": "x"}))
	req := push(id, "x")
	req.Url = server.URL
	wantFault(t, failure(other.PushBranch(other.ctx, req)), fault.GitAddressRefused, "allow_private")
	if server.Requests.Load() > 0 {
		t.Error("the server was reached")
	}
	listed.make(fromGit(server, ""))
}

func TestARedirectIsCheckedAgainAndCarriesNoCredential(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	server := gittest.Start(t, nil)
	via := func(target string) error {
		moved := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			http.Redirect(w, req, target+req.URL.RequestURI(), http.StatusMovedPermanently)
		}))
		defer moved.Close()
		return failure(r.CreateWorkspace(r.ctx, fromURL(moved.URL, "", gittest.Token)))
	}
	wantFault(t, via(server.URL), fault.GitAuthFailed, "refused access")
	server.Public.Store(true)
	must(t, via(server.URL))
	wantFault(t, via(strings.Replace(server.URL, "127.0.0.1", "[::1]", 1)), fault.GitAddressRefused, "allow_private")
}

func TestACloneStopsAtTheLimits(t *testing.T) {
	t.Parallel()
	r := newRig(t, "workspaces = { max_bytes = 20000, max_files = 100 }")
	var noise strings.Builder
	for noise.Len() < 40000 {
		noise.WriteString(rand.Text())
	}
	server := gittest.Start(t, map[string]string{"f": noise.String()})
	server.Commit(map[string]string{"f": "small"})
	wantFault(t, failure(r.CreateWorkspace(r.ctx, fromGit(server, ""))), fault.LimitExceeded, "history")

	// Thirty small trees, each naming the last one twice, are a billion files.
	tree := server.Git("rev-parse", "HEAD^{tree}")
	for range 30 {
		mktree := exec.Command("git", "-C", server.Dir, "mktree")
		mktree.Stdin = strings.NewReader(fmt.Sprintf("040000 tree %s\ta\n040000 tree %[1]s\tb\n", tree))
		out, err := mktree.Output()
		must(t, err)
		tree = strings.TrimSpace(string(out))
	}
	server.Git("branch", "huge", server.Git("commit-tree", "-m", "Huge", tree))
	wantFault(t, failure(r.CreateWorkspace(r.ctx, fromGit(server, "huge"))), fault.LimitExceeded, "workspaces.max_files")
	r.wantNothingLeft()

	shallow := fromGit(server, "")
	shallow.GetGit().Depth = 1
	id, dir := r.make(shallow)
	gittest.Write(t, dir, map[string]string{"f": "changed"})
	must(t, failure(r.PushBranch(r.ctx, push(id, "from-shallow"))))
}

func TestPushesFollowEachOtherAndNeverForce(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	server := gittest.Start(t, map[string]string{"f": "0"})
	id, dir := r.make(fromGit(server, ""))
	pushed := func(req *reinsv1.PushBranchRequest) string {
		t.Helper()
		resp, err := r.PushBranch(r.ctx, req)
		must(t, err)
		return resp.GetCommit()
	}
	wantFault(t, failure(r.PushBranch(r.ctx, push(id, "fix"))), fault.NothingToPush, "nothing to push")

	gittest.Write(t, dir, map[string]string{"f": "1", "extra": "x"})
	req := push(id, "fix")
	req.RequestId, req.AuthorName, req.AuthorEmail = "first", "CI Bot", "bot@example.com"
	first := pushed(req)
	if again := pushed(push(id, "fix")); again != first {
		t.Errorf("the same files made another commit")
	}
	gittest.Write(t, dir, map[string]string{"f": "2"})
	must(t, os.Remove(filepath.Join(dir, "extra")))
	if again := pushed(req); again != first {
		t.Errorf("the same request made another commit")
	}
	req.Branch = "other"
	wantFault(t, failure(r.PushBranch(r.ctx, req)), fault.RequestIDReused, "")

	second := pushed(push(id, "fix"))
	want := second + " Reins Fix it\n" + first + " CI Bot Fix it"
	if got := server.Git("log", "--format=%H %an %s", "trunk..fix"); got != want || server.Git("diff", "--name-only", "trunk", "fix") != "f" {
		t.Errorf("the branch has:\n%s", got)
	}

	theirs := server.Commit(map[string]string{"g": "x"})
	server.Git("branch", "theirs")
	wantFault(t, failure(r.PushBranch(r.ctx, push(id, "theirs"))), fault.GitBranchMoved, "push to a new one")
	for _, branch := range []string{"", "+theirs", "a:theirs", "--force", "*"} {
		wantFault(t, failure(r.PushBranch(r.ctx, push(id, branch))), fault.InvalidArgument, "branch")
	}
	if server.Git("rev-parse", "theirs") != theirs {
		t.Error("someone else's branch moved")
	}
}

func TestAWorkspaceThatWasNotClonedPushesToTheURLGiven(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	server := gittest.Start(t, nil)
	for branch, source := range map[string]*reinsv1.CreateWorkspaceRequest{"empty": {}, "archive": fromArchive(map[string]string{"f": "0"})} {
		id, dir := r.make(source)
		gittest.Write(t, dir, map[string]string{"f": "1"})
		req := push(id, branch)
		wantFault(t, failure(r.PushBranch(r.ctx, req)), fault.InvalidArgument, "url")
		req.Url = server.URL
		must(t, failure(r.PushBranch(r.ctx, req)))
		if got := server.Git("show", branch+":f"); got != "1" {
			t.Errorf("%s: got %q", branch, got)
		}
	}
}

func TestAPushTooLargeForGitsBufferArrivesWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	server := gittest.Start(t, nil)
	id, dir := r.make(fromGit(server, ""))
	noise := make([]byte, 3<<20)
	_, _ = rand.Read(noise)
	gittest.Write(t, dir, map[string]string{"large": string(noise)})
	must(t, failure(r.PushBranch(r.ctx, push(id, "large"))))
	_, again := r.make(fromGit(server, "large"))
	if got, err := os.ReadFile(filepath.Join(again, "large")); string(got) != string(noise) {
		t.Errorf("got %d bytes back, %v", len(got), err)
	}
}

func TestAServersRefusalIsPassedOnLessTheCredential(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	server := gittest.Start(t, nil)
	gittest.Write(t, server.Dir, map[string]string{".git/hooks/pre-receive": "#!/bin/sh\necho no pushes with " + gittest.Token + "\nexit 1\n"})
	id, dir := r.make(fromGit(server, ""))
	gittest.Write(t, dir, map[string]string{"f": "1"})
	wantFault(t, failure(r.PushBranch(r.ctx, push(id, "fix"))), fault.GitPushRejected, "no pushes with [credential]")
}
