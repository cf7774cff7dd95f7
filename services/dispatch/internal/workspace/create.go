package workspace

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/workspace/repo"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/label"
	"github.com/reins/reins/services/internal/workspaceid"
)

// A source is where a new workspace's files come from.
type source interface {
	// receive takes in the rest of the request, and returns a digest of it.
	receive(context.Context, *workspace) (string, error)
	// fill makes the workspace's files and sets its base.
	fill(context.Context, *Service, *workspace) error
}

func (s *Service) CreateWorkspace(ctx context.Context, req *reinsv1.CreateWorkspaceRequest) (*reinsv1.CreateWorkspaceResponse, error) {
	var from source = empty{}
	switch given := req.GetSource().(type) {
	case *reinsv1.CreateWorkspaceRequest_Archive:
		from = upload{first: given.Archive}
	case *reinsv1.CreateWorkspaceRequest_Git:
		from = &clone{GitSource: given.Git}
	}
	v, err := s.volume(ctx)
	if err != nil {
		return nil, err
	}
	w, err := s.create(ctx, v, req.GetRequestId(), req.GetLabels(), from)
	if err != nil {
		return nil, err
	}
	return &reinsv1.CreateWorkspaceResponse{Workspace: w.describe()}, nil
}

// create builds a workspace out of sight and then renames it into place, so that
// it is either whole or absent, after a power failure too.
func (s *Service) create(ctx context.Context, v volume, requestID string, labels map[string]string, from source) (_ *workspace, err error) {
	if err := cmp.Or(label.CheckRequestID(requestID), label.Check(labels), v.prepare()); err != nil {
		return nil, err
	}
	if _, quick := from.(empty); !quick {
		archive, _ := from.(upload)
		var done func()
		if ctx, done, err = s.job(ctx, v, len(archive.first)); err != nil {
			return nil, err
		}
		defer done()
	}
	draft := &workspace{volume: v, dir: v.temp(newID(""))}
	draft.ID, draft.Labels, draft.CreatedAt = newID(""), labels, time.Now().UTC()
	if requestID != "" {
		draft.ID = workspaceid.Of(v.tenant.Name, v.caller, requestID)
	}
	// A repeat of a request that has made its workspace needs no room.
	if _, missing := v.open(draft.ID); missing != nil {
		if err := s.takeRoom(ctx, v, 1); err != nil {
			return nil, err
		}
		var done func()
		ctx, done = s.shares.Watch(ctx, v.tenant.Name, draft.dir)
		defer done()
	}
	defer removeAll(draft.dir)
	if err := draft.repo().Init(); err != nil {
		return nil, fault.Volume(err)
	}
	received, err := from.receive(ctx, draft)
	if err != nil {
		return nil, err
	}
	draft.Request = digest(received, fmt.Sprintf("%q", labels))
	// The first version gave a request id to the whole tenant.
	if earlier, err := v.open(newID(digest(v.tenant.Name, requestID))); err == nil && earlier.Request == draft.Request {
		return earlier, nil
	}
	if earlier, err := v.admit(draft); earlier != nil || err != nil {
		return earlier, err
	}
	if err := from.fill(ctx, s, draft); err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	if err := s.checkFit(ctx, draft); err != nil {
		return nil, err
	}
	return v.publish(ctx, draft)
}

// admit returns the workspace that an earlier try of the same request made, if
// there is one, and otherwise checks that there is room for another.
func (v volume) admit(draft *workspace) (*workspace, error) {
	switch earlier, err := v.open(draft.ID); {
	case err == nil && earlier.Request == draft.Request:
		return earlier, nil
	case err == nil:
		return nil, errReused()
	case fault.ReasonOf(err) != fault.NotFound:
		return nil, err
	}
	quota := v.tenant.Quotas.Workspaces
	if quota == 0 {
		return nil, nil
	}
	ids, err := v.ids()
	if len(ids) >= quota {
		return nil, fault.New(fault.QuotaExceeded, "the tenant has its quota of %d workspaces; delete one, or have the operator raise quotas.workspaces", quota)
	}
	return nil, err
}

func (v volume) publish(ctx context.Context, draft *workspace) (*workspace, error) {
	data, err := json.Marshal(draft.record)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(os.WriteFile(filepath.Join(draft.dir, recordFile), data, 0o600), flushAll(ctx, draft.dir)); err != nil {
		return nil, cmp.Or(context.Cause(ctx), fault.Volume(err))
	}
	unlock, err := lock(ctx, v.path(""), exclusive)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if earlier, err := v.admit(draft); earlier != nil || err != nil {
		return earlier, err
	}
	if err := errors.Join(os.Rename(draft.dir, v.path(draft.ID)), objects.Flush(v.path(""))); err != nil {
		return nil, fault.Volume(err)
	}
	return v.open(draft.ID)
}

type empty struct{}

func (empty) receive(context.Context, *workspace) (string, error) { return "", nil }

func (empty) fill(_ context.Context, _ *Service, w *workspace) error {
	w.Source = "empty"
	return fault.Volume(os.Mkdir(w.files(), 0o755))
}

type clone struct {
	*reinsv1.GitSource
	remote *repo.Remote
}

// The credential is no part of the digest: a retry may carry a newer one.
func (c *clone) receive(_ context.Context, w *workspace) (_ string, err error) {
	c.remote, err = repo.NewRemote(c.GetUrl(), c.GetCredential(), w.volume.tenant.Network.Private)
	return digest(c.GetUrl(), c.GetRef(), fmt.Sprint(c.GetDepth())), err
}

func (c *clone) fill(ctx context.Context, _ *Service, w *workspace) (err error) {
	w.Source, w.GitURL, w.GitRef = "git", c.remote.String(), c.GetRef()
	w.BaseCommit, err = w.repo().Clone(ctx, c.remote, c.GetRef(), c.GetDepth(), w.files())
	return err
}
