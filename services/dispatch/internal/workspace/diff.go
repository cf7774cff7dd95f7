package workspace

import (
	"context"
	"slices"
	"unicode/utf8"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/workspace/repo"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/toolspec"
)

const (
	maxDiffPaths   = 1000
	maxListedFiles = 5000
	// maxPatchedFile bounds git's memory, which holds both versions of a file.
	maxPatchedFile = 16 << 20
)

func (s *Service) GetDiff(ctx context.Context, req *reinsv1.GetDiffRequest) (*reinsv1.GetDiffResponse, error) {
	w, err := s.open(ctx, req.GetWorkspaceId())
	if err != nil {
		return nil, err
	}
	if len(req.GetPaths()) > maxDiffPaths {
		return nil, fault.New(fault.LimitExceeded, "a diff takes at most %d paths; name their folders instead", maxDiffPaths)
	}
	paths := make([]string, len(req.GetPaths()))
	for i, name := range req.GetPaths() {
		if paths[i], err = local(name); err != nil {
			return nil, err
		}
	}
	ctx, done, err := s.job(ctx, w.volume, 0)
	if err != nil {
		return nil, err
	}
	defer done()
	snap, err := s.snapshotBetweenSyncs(ctx, w)
	if err != nil {
		return nil, err
	}
	defer snap.close()
	changes := slices.DeleteFunc(snap.base.Differences(snap.files), func(name string) bool {
		return len(paths) > 0 && !slices.ContainsFunc(paths, func(p string) bool { return within(name, p) || within(p, name) })
	})
	resp := &reinsv1.GetDiffResponse{Tree: snap.tree, Files: describeChanges(snap.base, snap.files, changes, maxPayload/2)}
	if len(changes) == 0 {
		return resp, nil
	}
	patched := slices.DeleteFunc(changes[:len(resp.Files)], func(name string) bool { return max(snap.base[name].Size, snap.files[name].Size) > maxPatchedFile })

	// A diff is a read, so what it stores is thrown away.
	scratch, err := w.repo().Overlay(w.volume.temp(newID("")))
	defer removeAll(scratch.Dir)
	if err != nil {
		return nil, fault.Volume(err)
	}
	commit, err := snap.commit(ctx, scratch, patched)
	if err != nil {
		return nil, err
	}
	patch, cut, err := scratch.Patch(ctx, snap.w.BaseCommit, commit, maxPayload)
	if err != nil {
		return nil, err
	}
	resp.Truncated = cut || len(patched) < len(changes)
	if resp.Content = (&reinsv1.GetDiffResponse_PatchData{PatchData: patch}); utf8.Valid(patch) {
		resp.Content = &reinsv1.GetDiffResponse_Patch{Patch: string(patch)}
	}
	return resp, nil
}

// snapshotBetweenSyncs takes a snapshot whose files and base belong together. It takes the
// workspace's lock only if a sync has come between, so that a diff waits for no git server.
func (s *Service) snapshotBetweenSyncs(ctx context.Context, w *workspace) (*snapshot, error) {
	snap, err := s.takeSnapshot(ctx, w)
	if err != nil {
		return nil, err
	}
	if now, err := w.volume.open(w.ID); err == nil && now.BaseCommit == w.BaseCommit && now.Unfinished == nil {
		return snap, nil
	}
	snap.close()
	w, unlock, err := w.volume.openLocked(ctx, w.ID, shared)
	if err != nil {
		return nil, err
	}
	defer unlock()
	return s.takeSnapshot(ctx, w)
}

// describeChanges lists what happened at each path, for as many as fit in room bytes.
func describeChanges(before, after repo.Files, paths []string, room int) (files []*reinsv1.FileChange) {
	for _, name := range paths[:min(len(paths), maxListedFiles)] {
		file := &reinsv1.FileChange{Path: toolspec.Valid(name), Kind: reinsv1.ChangeKind_CHANGE_KIND_MODIFIED}
		if _, was := before[name]; !was {
			file.Kind = reinsv1.ChangeKind_CHANGE_KIND_CREATED
		} else if _, is := after[name]; !is {
			file.Kind = reinsv1.ChangeKind_CHANGE_KIND_DELETED
		}
		if room -= len(file.Path); room < 0 {
			break
		}
		files = append(files, file)
	}
	return files
}
