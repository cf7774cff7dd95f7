package workspaces

import (
	"context"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/internal/workspaceid"
)

// Expire deletes one of the caller's tenant's workspaces, unless it has a session or has been used since a time.
func (f *Front) Expire(ctx context.Context, id string, unusedSince time.Time) (deleted bool, err error) {
	if err = f.store.RetireUnused(ctx, identity.From(ctx).Tenant, id, unusedSince); err == nil {
		_, err = f.deleteFiles(ctx, &reinsv1.DeleteWorkspaceRequest{WorkspaceId: id})
	}
	if reason := fault.ReasonOf(err); reason == fault.WorkspaceUnavailable || reason == fault.NotFound {
		return false, nil
	}
	return err == nil, err
}

// deleteFiles follows a workspace's retirement.
func (f *Front) deleteFiles(ctx context.Context, req *reinsv1.DeleteWorkspaceRequest) (*reinsv1.DeleteWorkspaceResponse, error) {
	resp, err := f.dispatch.DeleteWorkspace(identity.OnBehalf(ctx), req)
	if workspaceid.Is(req.GetWorkspaceId()) && (err == nil || fault.ReasonOf(err) == fault.NotFound) {
		// What is left of it otherwise is its id and its creator's.
		_ = f.store.ForgetWorkspace(ctx, identity.From(ctx).Tenant, req.GetWorkspaceId())
	}
	return resp, err
}

// NoteAll gives each of the caller's tenant's workspaces an age, if it has none.
func (f *Front) NoteAll(ctx context.Context) error {
	for req := (&reinsv1.ListWorkspacesRequest{PageSize: maxPage}); ; {
		page, err := f.dispatch.ListWorkspaces(identity.OnBehalf(ctx), req)
		if err != nil {
			return err
		}
		var ids []string
		for _, w := range page.GetWorkspaces() {
			ids = append(ids, w.GetId())
		}
		if err := f.store.NoteWorkspaces(ctx, identity.From(ctx).Tenant, ids); err != nil || page.GetNextPageToken() == "" {
			return err
		}
		req.PageToken = page.GetNextPageToken()
	}
}
