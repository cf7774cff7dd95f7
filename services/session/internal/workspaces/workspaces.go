// Package workspaces is the public front of WorkspaceService. The files are on
// dispatch's volume, so it passes each call there in the caller's tenant's name,
// and puts those that change something in the audit trail.
package workspaces

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/internal/label"
	"github.com/reins/reins/services/internal/workspaceid"
	"github.com/reins/reins/services/session/internal/store"
)

// Front is a WorkspaceServiceServer.
type Front struct {
	reinsv1.UnimplementedWorkspaceServiceServer
	dispatch reinsv1.WorkspaceServiceClient
	store    *store.Store
}

// New returns a Front for any of dispatch's replicas.
func New(dispatch reinsv1.WorkspaceServiceClient, s *store.Store) *Front {
	return &Front{dispatch: dispatch, store: s}
}

func (f *Front) CreateWorkspace(ctx context.Context, req *reinsv1.CreateWorkspaceRequest) (*reinsv1.CreateWorkspaceResponse, error) {
	resp, err := f.dispatch.CreateWorkspace(identity.OnBehalf(ctx), req)
	if err != nil {
		return nil, err
	}
	return resp, f.recordUnlessOld(ctx, req.GetRequestId(), resp.GetWorkspace())
}

// recordUnlessOld passes over a workspace that the first version made under the request id. It may be another caller's.
func (f *Front) recordUnlessOld(ctx context.Context, requestID string, made *reinsv1.Workspace) error {
	if caller := identity.From(ctx); requestID != "" && made.GetId() != workspaceid.Of(caller.Tenant, caller.ID, requestID) {
		return nil
	}
	return f.Record(ctx, made)
}

// Record notes that the caller created a workspace.
func (f *Front) Record(ctx context.Context, made *reinsv1.Workspace) error {
	return f.store.RecordWorkspace(ctx, identity.From(ctx).Tenant, made)
}

// Discard deletes a workspace that was made for a session that then was not. If that fails, the client can list and delete it.
func (f *Front) Discard(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	_, _ = f.DeleteWorkspace(ctx, &reinsv1.DeleteWorkspaceRequest{WorkspaceId: id})
}

func (f *Front) UploadWorkspace(in grpc.ClientStreamingServer[reinsv1.UploadWorkspaceRequest, reinsv1.UploadWorkspaceResponse]) error {
	// Leaving early cancels, so that dispatch never takes half an upload for the whole.
	ctx, cancel := context.WithCancel(identity.OnBehalf(in.Context()))
	defer cancel()
	out, err := f.dispatch.UploadWorkspace(ctx)
	if err != nil {
		return err
	}
	var first *reinsv1.UploadWorkspaceRequest
	for err == nil {
		var part *reinsv1.UploadWorkspaceRequest
		if part, err = in.Recv(); err == nil {
			first, err = cmp.Or(first, part), out.Send(part)
		}
	}
	// Either the client has sent all, or dispatch has already answered.
	if !errors.Is(err, io.EOF) {
		return err
	}
	resp, err := out.CloseAndRecv()
	if err != nil {
		return err
	}
	if err := f.recordUnlessOld(ctx, first.GetRequestId(), resp.GetWorkspace()); err != nil {
		return err
	}
	return in.SendAndClose(resp)
}

func (f *Front) GetWorkspace(ctx context.Context, req *reinsv1.GetWorkspaceRequest) (*reinsv1.GetWorkspaceResponse, error) {
	return f.dispatch.GetWorkspace(identity.OnBehalf(ctx), req)
}

// DeleteWorkspace refuses while a session could still have a process there.
func (f *Front) DeleteWorkspace(ctx context.Context, req *reinsv1.DeleteWorkspaceRequest) (*reinsv1.DeleteWorkspaceResponse, error) {
	if err := label.CheckRequestID(req.GetRequestId()); err != nil {
		return nil, err
	}
	_, err := f.GetWorkspace(ctx, &reinsv1.GetWorkspaceRequest{WorkspaceId: req.GetWorkspaceId()})
	switch reason := fault.ReasonOf(err); {
	case err == nil, reason == fault.StorageFailed: // a damaged one must be able to go
		err = f.store.RetireWorkspace(ctx, identity.From(ctx).Tenant, req.GetWorkspaceId())
	case reason == fault.NotFound: // dispatch knows whether this is a retry
		err = nil
	}
	if err != nil {
		return nil, err
	}
	return f.deleteFiles(ctx, req)
}

func (f *Front) ListFiles(ctx context.Context, req *reinsv1.ListFilesRequest) (*reinsv1.ListFilesResponse, error) {
	return f.dispatch.ListFiles(identity.OnBehalf(ctx), req)
}

func (f *Front) ReadFile(ctx context.Context, req *reinsv1.ReadFileRequest) (*reinsv1.ReadFileResponse, error) {
	return f.dispatch.ReadFile(identity.OnBehalf(ctx), req)
}

func (f *Front) WriteFile(ctx context.Context, req *reinsv1.WriteFileRequest) (*reinsv1.WriteFileResponse, error) {
	resp, err := f.dispatch.WriteFile(identity.OnBehalf(ctx), req)
	if err != nil {
		return nil, err
	}
	return resp, f.audit(ctx, &reinsv1.AuditRecord{Action: "written", SubjectId: req.GetWorkspaceId()})
}

func (f *Front) SyncWorkspace(ctx context.Context, req *reinsv1.SyncWorkspaceRequest) (*reinsv1.SyncWorkspaceResponse, error) {
	resp, err := f.dispatch.SyncWorkspace(identity.OnBehalf(ctx), req)
	if err != nil || !resp.GetSynced() {
		return resp, err
	}
	return resp, f.audit(ctx, &reinsv1.AuditRecord{Action: "synced", SubjectId: req.GetWorkspaceId(), GitUrl: req.GetUrl(), GitRef: req.GetRef()})
}

func (f *Front) audit(ctx context.Context, record *reinsv1.AuditRecord) error {
	return f.store.RecordWorkspaceChange(ctx, identity.From(ctx).Tenant, record)
}

func (f *Front) GetDiff(ctx context.Context, req *reinsv1.GetDiffRequest) (*reinsv1.GetDiffResponse, error) {
	return f.dispatch.GetDiff(identity.OnBehalf(ctx), req)
}

func (f *Front) PushBranch(ctx context.Context, req *reinsv1.PushBranchRequest) (*reinsv1.PushBranchResponse, error) {
	resp, err := f.dispatch.PushBranch(identity.OnBehalf(ctx), req)
	if err != nil {
		return nil, err
	}
	return resp, f.audit(ctx, &reinsv1.AuditRecord{Action: "pushed", SubjectId: req.GetWorkspaceId(), GitUrl: req.GetUrl(), GitRef: req.GetBranch()})
}
