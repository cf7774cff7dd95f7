// Package workspace implements WorkspaceService on dispatch's volume.
//
// Everything is kept in the tenant's workspace root, so any replica can take any call:
//
//	ID/files         what agents work in, and all that a sandbox sees
//	ID/git           the host's own repository: the base, and what was pushed
//	ID/record.json   the description
//	ID/lineage-TIME  the base until the sync at that time
//	.tmp             unfinished work and recent deletions, cleared after a day
package workspace

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/history"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/share"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/internal/label"
	"github.com/reins/reins/services/internal/workspaceid"
)

const (
	// jobsPerTenant bounds the clones, uploads, copies, diffs, syncs and pushes that run at once. Others wait.
	jobsPerTenant = 4
	// maxHeldBytes bounds the archives that a tenant's jobs, waiting or not, keep in memory.
	maxHeldBytes = 256 << 20
	// maxPayload keeps a response within the 4 MiB that gRPC clients take by default.
	maxPayload = 2 << 20
)

// Service is the WorkspaceServiceServer that session's front calls.
type Service struct {
	reinsv1.UnimplementedWorkspaceServiceServer
	config    *config.Source
	histories *history.Keeper
	shares    *share.Keeper

	mu     sync.Mutex
	queues map[string]queue // by tenant
}

type queue struct{ slots, bytes *semaphore.Weighted }

// New returns a Service. It touches nothing until it is called.
func New(cfg *config.Source, histories *history.Keeper, shares *share.Keeper) *Service {
	return &Service{config: cfg, histories: histories, shares: shares, queues: map[string]queue{}}
}

// Find returns the resolved path of the folder that agents work in, for one of the tenant's workspaces.
func Find(tenant *config.Tenant, id string) (string, error) {
	w, err := volume{tenant: tenant}.open(id)
	if err != nil {
		return "", err
	}
	return nofollow.Resolve(w.files()), nil
}

func (s *Service) volume(ctx context.Context) (volume, error) {
	return s.volumeOf(identity.ForwardedTenant(ctx), identity.ForwardedCaller(ctx))
}

func (s *Service) volumeOf(name, caller string) (volume, error) {
	cfg := s.config.Current()
	tenant, ok := cfg.Tenant(name)
	if !ok {
		return volume{}, fault.New(fault.Forbidden, "the caller's tenant is not in dispatch's config; ask the operator")
	}
	return volume{tenant, cfg.Workspaces, caller}, nil
}

func (s *Service) open(ctx context.Context, id string) (*workspace, error) {
	v, err := s.volume(ctx)
	if err != nil {
		return nil, err
	}
	return v.open(id)
}

// job waits for one of the tenant's slots, and starts the time limit. It refuses
// to wait with more bytes held in memory than the tenant may have.
func (s *Service) job(ctx context.Context, v volume, held int) (_ context.Context, done func(), err error) {
	s.mu.Lock()
	q, ok := s.queues[v.tenant.Name]
	if !ok {
		q = queue{semaphore.NewWeighted(jobsPerTenant), semaphore.NewWeighted(maxHeldBytes)}
		s.queues[v.tenant.Name] = q
	}
	s.mu.Unlock()
	if !q.bytes.TryAcquire(int64(held)) {
		return nil, nil, fault.New(fault.RateLimited, "too many of the tenant's archives are waiting; try again, or use UploadWorkspace with small chunks")
	}
	if err := q.slots.Acquire(ctx, 1); err != nil {
		q.bytes.Release(int64(held))
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, v.limits.Timeout.Duration,
		fault.New(fault.LimitExceeded, "this took longer than %v; ask for less, or have the operator raise workspaces.timeout", v.limits.Timeout))
	return ctx, func() { cancel(); q.slots.Release(1); q.bytes.Release(int64(held)) }, nil
}

func (s *Service) GetWorkspace(ctx context.Context, req *reinsv1.GetWorkspaceRequest) (*reinsv1.GetWorkspaceResponse, error) {
	w, err := s.open(ctx, req.GetWorkspaceId())
	if err != nil {
		return nil, err
	}
	return &reinsv1.GetWorkspaceResponse{Workspace: w.describe()}, nil
}

func (s *Service) ListWorkspaces(ctx context.Context, req *reinsv1.ListWorkspacesRequest) (*reinsv1.ListWorkspacesResponse, error) {
	v, err := s.volume(ctx)
	if err != nil {
		return nil, err
	}
	if token := req.GetPageToken(); token != "" && !workspaceid.Is(token) {
		return nil, errPageToken()
	}
	ids, err := v.ids()
	if err != nil {
		return nil, err
	}
	start, _ := slices.BinarySearch(ids, req.GetPageToken())
	resp, size := &reinsv1.ListWorkspacesResponse{}, 0
	for _, id := range ids[start:] {
		// One that is damaged, or has just been deleted, must not hide the others.
		w, err := v.open(id)
		if err != nil || !w.hasLabels(req.GetLabels()) {
			continue
		}
		if len(resp.Workspaces) == int(min(cmp.Or(req.GetPageSize(), 50), 500)) || size > maxPayload {
			resp.NextPageToken = id
			break
		}
		described := w.describe()
		resp.Workspaces, size = append(resp.Workspaces, described), size+proto.Size(described)
	}
	return resp, nil
}

func (s *Service) DeleteWorkspace(ctx context.Context, req *reinsv1.DeleteWorkspaceRequest) (*reinsv1.DeleteWorkspaceResponse, error) {
	v, err := s.volume(ctx)
	if err != nil {
		return nil, err
	}
	id := req.GetWorkspaceId()
	if err := cmp.Or(label.CheckRequestID(req.GetRequestId()), checkID(id)); err != nil {
		return nil, err
	}
	if err := v.prepare(); err != nil {
		return nil, err
	}
	receipt := v.temp("deleted-" + digest(id, v.caller, req.GetRequestId()))
	trash := v.temp(newID(""))
	// First, so that nothing is left if the call ends here: a repeat would not find the workspace.
	if err := s.histories.Delete(v.tenant, nofollow.Resolve(filepath.Join(v.path(id), "files"))); err != nil {
		return nil, fault.Volume(err)
	}
	defer s.shares.Writes(v.tenant.Name, trash)
	if err = os.Rename(v.path(id), trash); errors.Is(err, syscall.ENOSPC) { // A new name can need a block.
		removeAll(filepath.Join(v.path(id), "files"))
		removeAll(filepath.Join(v.path(id), "git"))
		err = os.Rename(v.path(id), trash)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if _, err := os.Stat(receipt); err != nil {
			return nil, workspaceid.NotFound(id)
		}
	case err != nil:
		return nil, fault.Volume(err)
	case req.GetRequestId() != "":
		// A full disk must not prevent a deletion. Without the receipt, a repeat is NOT_FOUND.
		_ = os.WriteFile(receipt, nil, 0o600)
	}
	removeAll(trash)
	return &reinsv1.DeleteWorkspaceResponse{}, nil
}

func errPageToken() error {
	return fault.New(fault.InvalidArgument, "page_token is not from this listing; leave it out to start again")
}

func errReused() error {
	return fault.New(fault.RequestIDReused, "this request_id was already used for a different request; use a new one")
}
