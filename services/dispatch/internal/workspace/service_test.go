package workspace

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"google.golang.org/grpc/metadata"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/gittest"
	"github.com/reins/reins/services/dispatch/internal/history"
	"github.com/reins/reins/services/dispatch/internal/share"
	"github.com/reins/reins/services/internal/config/configtest"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/identity"
)

// rig is the service as session calls it for the tenant "a".
type rig struct {
	*Service
	t   *testing.T
	ctx context.Context
}

func newRig(t *testing.T, settings string) rig {
	source := configtest.Source(t, settings+"\n[tenants.a]\nnetwork.allow_private = [\"127.0.0.1\"]\n[tenants.b]")
	histories := history.New(source, slog.New(slog.DiscardHandler), BaseFiles(source))
	t.Cleanup(histories.Close)
	shares := share.New(source, slog.New(slog.DiscardHandler), func(string) []string { return nil })
	t.Cleanup(shares.Close)
	return rig{Service: New(source, histories, shares), t: t}.as("a")
}

func (r rig) as(tenant string) rig {
	sent, _ := metadata.FromOutgoingContext(identity.OnBehalf(identity.With(r.t.Context(), identity.Principal{Tenant: tenant})))
	r.ctx = identity.With(metadata.NewIncomingContext(r.t.Context(), sent), identity.Principal{Role: identity.Service})
	return r
}

// make returns a new workspace's id and folder.
func (r rig) make(req *reinsv1.CreateWorkspaceRequest) (id, dir string) {
	r.t.Helper()
	created, err := r.CreateWorkspace(r.ctx, req)
	must(r.t, err)
	w, err := r.open(r.ctx, created.GetWorkspace().GetId())
	must(r.t, err)
	return w.ID, w.files()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantFault(t *testing.T, err error, reason fault.Reason, text string) {
	t.Helper()
	if fault.ReasonOf(err) != reason || !strings.Contains(fmt.Sprint(err), text) {
		t.Errorf("got %v (%v), want %v with %q", fault.ReasonOf(err), err, reason, text)
	}
}

func failure[T any](_ T, err error) error { return err }

func fromArchive(files map[string]string) *reinsv1.CreateWorkspaceRequest {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for name, content := range files {
		_ = w.WriteHeader(&tar.Header{Name: name, Size: int64(len(content))})
		_, _ = w.Write([]byte(content))
	}
	_ = w.Close()
	return &reinsv1.CreateWorkspaceRequest{Source: &reinsv1.CreateWorkspaceRequest_Archive{Archive: out.Bytes()}}
}

func TestAnotherTenantsWorkspaceIsNotFound(t *testing.T) {
	t.Parallel()
	a := newRig(t, "")
	id, _ := a.make(fromArchive(map[string]string{"f": "x"}))
	b := a.as("b")
	for _, id := range []string{id, "../a/" + id, tempDir} {
		for _, err := range []error{
			failure(b.GetWorkspace(b.ctx, &reinsv1.GetWorkspaceRequest{WorkspaceId: id})),
			failure(b.ListFiles(b.ctx, &reinsv1.ListFilesRequest{WorkspaceId: id})),
			failure(b.ReadFile(b.ctx, &reinsv1.ReadFileRequest{WorkspaceId: id, Path: "f"})),
			failure(b.GetDiff(b.ctx, &reinsv1.GetDiffRequest{WorkspaceId: id})),
			failure(b.PushBranch(b.ctx, &reinsv1.PushBranchRequest{WorkspaceId: id})),
			failure(b.SyncWorkspace(b.ctx, &reinsv1.SyncWorkspaceRequest{WorkspaceId: id})),
			failure(b.CopyWorkspace(b.ctx, &reinsv1.CopyWorkspaceRequest{WorkspaceId: id})),
			failure(b.WriteFile(b.ctx, &reinsv1.WriteFileRequest{WorkspaceId: id, Path: "f"})),
			failure(b.DeleteWorkspace(b.ctx, &reinsv1.DeleteWorkspaceRequest{WorkspaceId: id, RequestId: "r"})),
		} {
			wantFault(t, err, fault.NotFound, "no workspace")
		}
	}
	if listed, err := b.ListWorkspaces(b.ctx, &reinsv1.ListWorkspacesRequest{}); err != nil || len(listed.GetWorkspaces()) > 0 {
		t.Errorf("the other tenant lists %v, %v", listed, err)
	}
	must(t, failure(a.ReadFile(a.ctx, &reinsv1.ReadFileRequest{WorkspaceId: id, Path: "f"})))

	// Only a service is believed about the tenant.
	client := identity.With(a.ctx, identity.Principal{Tenant: "b", Role: identity.Admin})
	wantFault(t, failure(a.GetWorkspace(client, &reinsv1.GetWorkspaceRequest{WorkspaceId: id})), fault.Forbidden, "")
}

func TestRepeatedRequestsActOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, "quotas.workspaces = 1")
	req := &reinsv1.CreateWorkspaceRequest{RequestId: "one", Labels: map[string]string{"k": "v"}}
	id, dir := r.make(req)
	if again, _ := r.make(req); again != id {
		t.Errorf("the repeat made %s beside %s", again, id)
	}
	wantFault(t, failure(r.CreateWorkspace(r.ctx, &reinsv1.CreateWorkspaceRequest{RequestId: "one"})), fault.RequestIDReused, "")

	gittest.Write(t, dir, map[string]string{"locked/file": "x"})
	must(t, os.Chmod(filepath.Join(dir, "locked"), 0))
	for range 2 {
		must(t, failure(r.DeleteWorkspace(r.ctx, &reinsv1.DeleteWorkspaceRequest{RequestId: "two", WorkspaceId: id})))
	}
	wantFault(t, failure(r.DeleteWorkspace(r.ctx, &reinsv1.DeleteWorkspaceRequest{WorkspaceId: id})), fault.NotFound, "")
	r.wantNothingLeft()
}

func (r rig) wantNothingLeft() {
	r.t.Helper()
	v, _ := r.volume(r.ctx)
	whole, _ := filepath.Glob(v.path("ws_" + "*"))
	if partial, _ := filepath.Glob(v.temp("ws_" + "*")); len(whole)+len(partial) > 0 {
		r.t.Errorf("left on the volume: %v %v", whole, partial)
	}
}

func TestTheQuotaHoldsAcrossRacingReplicas(t *testing.T) {
	t.Parallel()
	r := newRig(t, "quotas.workspaces = 3")
	var made atomic.Int32
	var racing sync.WaitGroup
	for range 12 {
		racing.Go(func() {
			if _, err := New(r.config, r.histories, r.shares).CreateWorkspace(r.ctx, &reinsv1.CreateWorkspaceRequest{}); err == nil {
				made.Add(1)
			} else {
				wantFault(t, err, fault.QuotaExceeded, "quotas.workspaces")
			}
		})
	}
	if racing.Wait(); made.Load() != 3 {
		t.Errorf("%d were made", made.Load())
	}
}

func TestListWorkspacesPagesThroughThoseWithTheLabels(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	labels := map[string]string{"team": "x"}
	var want, got []string
	for range 5 {
		id, _ := r.make(&reinsv1.CreateWorkspaceRequest{Labels: labels})
		want = append(want, id)
		r.make(&reinsv1.CreateWorkspaceRequest{})
	}
	for req := (&reinsv1.ListWorkspacesRequest{Labels: labels, PageSize: 2}); ; {
		page, err := r.ListWorkspaces(r.ctx, req)
		must(t, err)
		for _, w := range page.GetWorkspaces() {
			got = append(got, w.GetId())
		}
		if req.PageToken = page.GetNextPageToken(); req.PageToken == "" {
			break
		}
	}
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestListFilesGivesTheSameListAtAnyPageSize(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	id, _ := r.make(fromArchive(map[string]string{"a/b/c": "", "a/d": "", "a.txt": "", "a-b/\xff": "", ".git/config": "", "z": ""}))
	want := []string{".git", "a", "a/b", "a/b/c", "a/d", "a-b", "a-b/\uFFFD", "a.txt", "z"}
	for size := range uint32(4) {
		var got []string
		for req := (&reinsv1.ListFilesRequest{WorkspaceId: id, Recursive: true, PageSize: size}); ; {
			page, err := r.ListFiles(r.ctx, req)
			must(t, err)
			for _, file := range page.GetFiles() {
				got = append(got, file.GetPath())
			}
			if req.PageToken = page.GetNextPageToken(); req.PageToken == "" {
				break
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("page size %d: got %q", size, got)
		}
	}
}

func TestReadFileReturnsEveryByteInParts(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	id, dir := r.make(&reinsv1.CreateWorkspaceRequest{})
	text := strings.Repeat("€", maxPayload/2)
	gittest.Write(t, dir, map[string]string{"text": text, "data": "\xff\x00"})
	var got string
	for req := (&reinsv1.ReadFileRequest{WorkspaceId: id, Path: "./text"}); ; {
		part, err := r.ReadFile(r.ctx, req)
		must(t, err)
		if got, req.Offset = got+part.GetText(), part.GetNextOffset(); req.Offset == 0 {
			break
		}
	}
	if got != text {
		t.Errorf("got %d bytes of %d", len(got), len(text))
	}
	if part, err := r.ReadFile(r.ctx, &reinsv1.ReadFileRequest{WorkspaceId: id, Path: "data"}); string(part.GetData()) != "\xff\x00" {
		t.Errorf("got %v, %v", part, err)
	}
}

func TestReadsFollowNoLinkOutAndWaitForNoPipe(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	id, dir := r.make(fromArchive(map[string]string{"real": "x"}))
	must(t, os.Symlink("real", filepath.Join(dir, "inward")))
	must(t, os.Symlink("..", filepath.Join(dir, "up")))
	must(t, os.Symlink(filepath.Join(dir, "..", recordFile), filepath.Join(dir, "absolute")))
	must(t, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	must(t, failure(os.ReadFile(filepath.Join(dir, "up", recordFile))))

	must(t, failure(r.ReadFile(r.ctx, &reinsv1.ReadFileRequest{WorkspaceId: id, Path: "inward"})))
	for _, path := range []string{"../" + recordFile, "up/" + recordFile, "up", "absolute", "pipe", filepath.Join(dir, "real")} {
		wantFault(t, failure(r.ReadFile(r.ctx, &reinsv1.ReadFileRequest{WorkspaceId: id, Path: path})), fault.InvalidArgument, "")
		wantFault(t, failure(r.ListFiles(r.ctx, &reinsv1.ListFilesRequest{WorkspaceId: id, Path: path})), fault.InvalidArgument, "")
	}
	wantFault(t, failure(r.ReadFile(r.ctx, &reinsv1.ReadFileRequest{WorkspaceId: id, Path: "missing"})), fault.NotFound, "missing")
}

func TestARefusedArchiveLeavesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, "workspaces.max_bytes = 4096")
	wantFault(t, failure(r.CreateWorkspace(r.ctx, fromArchive(map[string]string{"big": strings.Repeat("x", 4097)}))), fault.LimitExceeded, "workspaces.max_bytes")
	wantFault(t, failure(r.CreateWorkspace(r.ctx, fromArchive(map[string]string{"../x": ""}))), fault.InvalidArgument, "outside")
	r.wantNothingLeft()
}

func TestArchivesPastTheMemoryBoundAreRefusedAndNotQueued(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	v, err := r.volume(r.ctx)
	must(t, err)
	_, done, err := r.job(r.ctx, v, maxHeldBytes)
	must(t, err)
	small := fromArchive(map[string]string{"a": "a"})
	wantFault(t, failure(r.CreateWorkspace(r.ctx, small)), fault.RateLimited, "UploadWorkspace")
	r.as("b").make(small)
	done()
	r.make(small)
}
