package workspace

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/tree"
	"github.com/reins/reins/services/dispatch/internal/workspace/budget"
	"github.com/reins/reins/services/dispatch/internal/workspace/copier"
	"github.com/reins/reins/services/dispatch/internal/workspace/repo"
	"github.com/reins/reins/services/internal/fault"
)

func (s *Service) CopyWorkspace(ctx context.Context, req *reinsv1.CopyWorkspaceRequest) (*reinsv1.CopyWorkspaceResponse, error) {
	v, err := s.volume(ctx)
	if err == nil {
		err = checkID(req.GetWorkspaceId())
	}
	if err != nil {
		return nil, err
	}
	w, err := s.create(ctx, v, req.GetRequestId(), req.GetLabels(), duplicate{id: req.GetWorkspaceId()})
	if err != nil {
		return nil, err
	}
	return &reinsv1.CopyWorkspaceResponse{Workspace: w.describe()}, nil
}

// A duplicate takes the files, the base and the pushes of another workspace.
type duplicate struct {
	id string
	// fork is set if the copy is for one.
	fork *fork
}

func (d duplicate) receive(context.Context, *workspace) (string, error) { return d.id, nil }

func (d duplicate) fill(ctx context.Context, s *Service, w *workspace) error {
	source, unlock, err := w.volume.openLocked(ctx, d.id, shared)
	if err != nil {
		return err
	}
	defer unlock()
	w.Source, w.GitURL, w.GitRef, w.lineage, w.CopiedFrom = source.Source, source.GitURL, source.GitRef, source.lineage, source.ID
	if len(w.Labels) == 0 {
		w.Labels = source.Labels
	}
	removeAll(w.repo().Dir)
	// The files may be as large as the limits allow, and the history as large again.
	unlimited := w.volume.limits
	unlimited.MaxBytes, unlimited.MaxFiles = 1<<62, 1<<30
	err = errCopy(copier.Copy{From: nofollow.Resolve(source.repo().Dir), To: w.repo().Dir, Budget: budget.New("", unlimited)}.Run(ctx))
	from := nofollow.Resolve(source.files())
	var asOf time.Time
	switch {
	case err != nil:
	case d.fork != nil:
		// Its prohibited files may be in the base, and a push of the copy must not delete them.
		asOf, err = d.fork.copy(ctx, s, w, func(name string) bool { d.fork.hides(name); return false })
	default:
		err = s.copyUndisturbed(ctx, w, from, nil)
	}
	// What a deletion took away meanwhile would be missing from the copy.
	if _, gone := w.volume.open(d.id); gone != nil || err != nil {
		return cmp.Or(gone, err)
	}
	// With a later base or push as its parent, a push of the earlier files would silently undo that.
	if !asOf.IsZero() {
		if w.lineage, err = source.lineageAt(asOf); err != nil {
			return err
		}
		if err := w.repo().ForgetPushes(asOf); err != nil {
			return fault.Volume(err)
		}
	}
	outside, err := tree.LoadOutside(from)
	if err == nil {
		err = outside.Save(w.files())
	}
	if err != nil {
		return fault.Volume(err)
	}
	return w.relocate(ctx, from)
}

// copyUndisturbed copies files that nothing is writing into a draft.
func (s *Service) copyUndisturbed(ctx context.Context, w *workspace, from string, skip func(name string) bool) error {
	h, release := s.histories.Open(w.volume.tenant, from)
	defer release()
	whole, err := h.Undisturbed(ctx, func() error { return w.copyFiles(ctx, from, w.files(), skip) })
	if !whole && err == nil {
		return errBusy("wait for it, or stop its session")
	}
	return err
}

func (w *workspace) copyFiles(ctx context.Context, from, to string, skip func(name string) bool) error {
	return errCopy(copier.Copy{From: from, To: to, Skip: skip, Budget: budget.New("the workspace", w.volume.limits)}.Run(ctx))
}

// finalPath is where a draft's files will be once it is published.
func (w *workspace) finalPath() string {
	return nofollow.Resolve(filepath.Join(w.volume.path(w.ID), "files"))
}

// relocate makes a draft's files, which were copied from a folder, stand alone.
func (w *workspace) relocate(ctx context.Context, from string) error {
	dir := nofollow.Resolve(w.files())
	var failure error
	err := copier.Move{Dir: dir, From: from, To: w.finalPath(), Tracked: func() []string {
		var base repo.Files
		base, failure = w.repo().Tree(ctx, w.BaseCommit)
		return slices.AppendSeq(tree.Tracked(filepath.Join(dir, ".git")), maps.Keys(base))
	}}.Run(ctx)
	return cmp.Or(failure, errCopy(err))
}

func errCopy(err error) error {
	if err == nil || fault.ReasonOf(err) != 0 || errors.Is(err, context.Canceled) {
		return err
	}
	if file, ok := errors.AsType[*fs.PathError](err); ok && file.Op == "copy" {
		switch {
		case errors.Is(err, fs.ErrPermission):
			return fault.New(fault.WorkspaceUnavailable, "%q cannot be copied: %v; make it readable, or delete it", file.Path, file.Err)
		case errors.Is(err, syscall.ELOOP) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EINVAL):
			return fault.New(fault.WorkspaceBusy, "%q changed while it was being copied; try again", file.Path)
		}
	}
	return fault.Volume(err)
}
