package workspaces

import (
	"cmp"
	"context"
	"crypto/rand"

	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/internal/label"
	"github.com/reins/reins/services/internal/workspaceid"
)

// The bounds of a page of workspaces, as dispatch has them.
const (
	defaultPage, maxPage = 50, 500
	maxPageBytes         = 2 << 20
)

// ListWorkspaces leaves out those that do not exist for the caller. A page token is the
// id of the next workspace, so it too must be that of one which does.
func (f *Front) ListWorkspaces(ctx context.Context, req *reinsv1.ListWorkspacesRequest) (*reinsv1.ListWorkspacesResponse, error) {
	size, taken := int(min(cmp.Or(req.GetPageSize(), defaultPage), maxPage)), 0
	resp, ask := &reinsv1.ListWorkspacesResponse{}, proto.CloneOf(req)
	for ask.PageSize = uint32(size + 1); ; ask.PageSize = maxPage {
		page, err := f.dispatch.ListWorkspaces(identity.OnBehalf(ctx), ask)
		all := page.GetWorkspaces()
		if len(all) == 0 {
			return resp, err
		}
		hidden, err := f.store.HiddenWorkspaces(ctx, all[0].GetId(), all[len(all)-1].GetId())
		if err != nil {
			return nil, err
		}
		for _, w := range all {
			if hidden[w.GetId()] {
				continue
			} else if len(resp.Workspaces) == size || taken > maxPageBytes {
				resp.NextPageToken = w.GetId()
				return resp, nil
			}
			resp.Workspaces, taken = append(resp.Workspaces, w), taken+proto.Size(w)
		}
		if ask.PageToken = page.GetNextPageToken(); ask.PageToken == "" {
			return resp, nil
		}
	}
}

// CopyWorkspace makes the copy of a private workspace private to the caller.
func (f *Front) CopyWorkspace(ctx context.Context, req *reinsv1.CopyWorkspaceRequest) (*reinsv1.CopyWorkspaceResponse, error) {
	caller := identity.From(ctx)
	privateTo, err := f.store.WorkspacePrivateTo(ctx, caller.Tenant, req.GetWorkspaceId())
	if err = cmp.Or(err, label.CheckRequestID(req.GetRequestId())); err != nil {
		return nil, err
	}
	req.RequestId = cmp.Or(req.GetRequestId(), rand.Text())
	id := workspaceid.Of(caller.Tenant, caller.ID, req.GetRequestId())
	if privateTo != "" {
		if err := f.Reserve(ctx, id); err != nil {
			return nil, err
		}
	}
	resp, err := f.dispatch.CopyWorkspace(identity.OnBehalf(ctx), req)
	if err != nil {
		return nil, err
	}
	if now, err := f.store.WorkspacePrivateTo(ctx, caller.Tenant, req.GetWorkspaceId()); err != nil {
		return nil, err
	} else if privateTo == "" && now != "" {
		f.Discard(ctx, id)
		return nil, fault.New(fault.WorkspaceBusy, "the workspace became private while it was being copied; try again")
	}
	return resp, f.Record(ctx, resp.GetWorkspace())
}

// Reserve makes a workspace that is yet to be made private to the caller.
func (f *Front) Reserve(ctx context.Context, id string) error {
	return f.store.ReserveWorkspace(ctx, id)
}
