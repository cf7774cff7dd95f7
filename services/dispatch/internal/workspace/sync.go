package workspace

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/history"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/workspace/repo"
	"github.com/reins/reins/services/internal/fault"
)

// A merge takes one upstream commit into the files. It is stored before the first write, so that
// the next sync can finish it.
type merge struct {
	Ref string `json:"ref"`
	// Commit is the base to be, and Upstream the lineage's map to be.
	Commit   string            `json:"commit"`
	Upstream map[string]string `json:"upstream"`
	// Branch is the full name of the branch of the workspace's origin that Commit came from, if any.
	Branch string `json:"branch,omitempty"`
	// Replaced is the commit that the ref had before someone rewrote it, if they did.
	Replaced string `json:"replaced,omitempty"`
	// Ours is a commit of the files before the first write. Theirs has Commit's files, and follows Replaced.
	Ours   string `json:"ours"`
	Theirs string `json:"theirs"`
	// Tree is the files after the last write.
	Tree string `json:"tree"`
}

// A syncer is one call of SyncWorkspace.
type syncer struct {
	*Service
	*workspace
	req  *reinsv1.SyncWorkspaceRequest
	resp *reinsv1.SyncWorkspaceResponse
}

func (s *Service) SyncWorkspace(ctx context.Context, req *reinsv1.SyncWorkspaceRequest) (*reinsv1.SyncWorkspaceResponse, error) {
	var remote *repo.Remote
	answer, err := s.change(ctx, change{
		kind: "sync", request: req, needs: 1,
		check: func(w *workspace) (_ string, err error) {
			if remote, err = w.remote(req.GetUrl(), req.GetCredential()); err != nil {
				return "", err
			}
			return digest(remote.String(), req.GetRef(), fmt.Sprint(req.GetMarkConflicts())), nil
		},
		run: func(ctx context.Context, w *workspace) (string, error) {
			y := syncer{s, w, req, &reinsv1.SyncWorkspaceResponse{}}
			if err := y.run(ctx, remote); err != nil {
				return "", err
			}
			y.resp.Workspace = w.describe()
			answer, err := proto.Marshal(y.resp)
			return string(answer), err
		},
	})
	if err != nil {
		return nil, err
	}
	resp := &reinsv1.SyncWorkspaceResponse{}
	return resp, fault.Volume(proto.Unmarshal([]byte(answer), resp))
}

func (y syncer) run(ctx context.Context, remote *repo.Remote) error {
	if y.Unfinished != nil {
		if err := y.resume(ctx, *y.Unfinished); err != nil || y.Unfinished != nil {
			return err
		}
		// Markers have to be resolved before more is merged into them.
		if y.resp.Synced = len(y.resp.Conflicts) > 0; y.resp.Synced {
			return nil
		}
	}
	m, needed, err := y.fetch(ctx, remote)
	if !needed || err != nil {
		y.resp.Synced = err == nil
		return err
	}
	snap, tree, err := y.quietSnapshot(ctx)
	if err != nil {
		return err
	}
	defer snap.close()
	// The files have also grown from each push, which may be where upstream went on from.
	pushes, err := y.repo().PushesIn(ctx, m.Commit)
	if err != nil {
		return err
	}
	parents := slices.DeleteFunc(append(y.upstream(), pushes...), func(commit string) bool { return commit == "" })
	if m.Ours, err = y.repo().Commit(ctx, tree, parents, repo.Signature{}); err != nil {
		return err
	}
	if len(parents) > 0 {
		if err := y.ensureCommonAncestor(ctx, remote, m); err != nil {
			return err
		}
	}
	return y.merge(ctx, snap, tree, m)
}

// fetch gets the ref's commit, and says whether the files lack it.
func (y syncer) fetch(ctx context.Context, remote *repo.Remote) (m merge, needed bool, err error) {
	r, cloned := y.repo(), "HEAD"
	m.Upstream = map[string]string{}
	if maps.Copy(m.Upstream, y.Upstream); y.Source == "git" {
		if cloned = cmp.Or(r.Branch(ctx), y.GitRef, cloned); len(m.Upstream) == 0 {
			m.Upstream[y.GitURL+" "+cloned] = y.BaseCommit
		}
	}
	m.Ref = cmp.Or(y.req.GetRef(), cloned)
	if m.Commit, m.Branch, err = r.Fetch(ctx, remote, m.Ref); err != nil {
		return m, false, err
	}
	source := remote.String() + " " + cmp.Or(m.Branch, m.Ref)
	last := m.Upstream[source]
	if m.Upstream[source], m.Theirs = m.Commit, m.Commit; remote.String() != y.GitURL {
		m.Branch = ""
	}
	if last != "" {
		if follows, err := r.Follows(ctx, m.Commit, last); err != nil {
			return m, false, err
		} else if !follows {
			return m, true, y.followForcedPush(ctx, &m, last)
		}
	}
	for _, held := range y.upstream() {
		if held != "" {
			if follows, err := r.Follows(ctx, held, m.Commit); follows || err != nil {
				return m, false, err
			}
		}
	}
	return m, true, nil
}

// followForcedPush makes a merge take out what a forced push has dropped from the ref, unless that could be the agent's own work.
func (y syncer) followForcedPush(ctx context.Context, m *merge, last string) error {
	pushes, err := y.repo().PushesIn(ctx, last)
	if len(pushes) > 0 || err != nil {
		return err
	}
	m.Replaced = last
	m.Theirs, err = y.repo().Commit(ctx, m.Commit+"^{tree}", []string{last, m.Commit}, repo.Signature{})
	return err
}

// ensureCommonAncestor makes sure that the two sides have a commit in common, which a shallow clone may have cut off.
func (y syncer) ensureCommonAncestor(ctx context.Context, remote *repo.Remote, m merge) error {
	related, err := y.repo().Related(ctx, m.Ours, m.Theirs)
	if !related && err == nil && y.repo().Shallow() {
		if _, _, err = y.repo().Fetch(ctx, remote, m.Ref, repo.Deepen); err == nil {
			related, err = y.repo().Related(ctx, m.Ours, m.Theirs)
		}
	}
	if !related && err == nil {
		return fault.New(fault.GitFailed, "commit %s shares no history with the workspace; create a workspace from it instead", m.Commit)
	}
	return err
}

// quietSnapshot takes a snapshot of files that nothing is writing, and returns it with its tree in the host's repository.
func (y syncer) quietSnapshot(ctx context.Context) (snap *snapshot, tree string, err error) {
	if snap, err = y.takeSnapshot(ctx, y.workspace); err != nil {
		return nil, "", err
	}
	if snap.busy {
		err = errBusy("wait for it, or stop its session")
	} else if tree, err = snap.store(ctx); err == nil {
		return snap, tree + "^{tree}", nil
	}
	snap.close()
	return nil, "", err
}

// resume merges again, from the files as they would be if the merge that was cut off had written nothing.
func (y syncer) resume(ctx context.Context, m merge) error {
	snap, tree, err := y.quietSnapshot(ctx)
	if err != nil {
		return err
	}
	defer snap.close()
	r := y.repo()
	trees, err := r.Trees(ctx, m.Ours, m.Tree, tree)
	if err != nil {
		return err
	}
	before, after, now := trees[0], trees[1], trees[2]
	unwritten := maps.Clone(now)
	for _, name := range before.Differences(after) {
		if now[name] == after[name] {
			unwritten.Set(name, before[name])
		}
	}
	if m.Ours, err = r.Edit(ctx, m.Ours, before, unwritten); err != nil {
		return err
	}
	return y.merge(ctx, snap, tree, m)
}

// merge changes the files, which are those of tree, then the agent's checkout, and last the base.
func (y syncer) merge(ctx context.Context, snap *snapshot, tree string, m merge) (err error) {
	r := y.repo()
	var conflicts []string
	if m.Tree, conflicts, err = r.Merge(ctx, m.Ours, m.Theirs); err != nil {
		return err
	}
	if y.addConflicts(conflicts); len(conflicts) > 0 && !y.req.GetMarkConflicts() {
		return nil
	}
	trees, err := r.Trees(ctx, tree, m.Tree)
	if err != nil {
		return err
	}
	now, merged := trees[0], trees[1]
	checkout, err := snap.planCheckout(ctx, m, merged)
	if err != nil {
		return err
	}
	defer checkout.close()

	// From here on, a client that leaves does not cut the sync off.
	ctx = context.WithoutCancel(ctx)
	paths, before := now.Differences(merged), y.lineage
	reader := r.Reader(ctx)
	defer reader.Close()
	puts, err := putsFor(snap, merged, paths, reader)
	if err == nil {
		err = y.setLineage(lineage{before.BaseCommit, before.Upstream, &m})
	}
	if err == nil {
		conflicts, err = snap.history.Write(ctx, puts)
	}
	switch {
	case err != nil:
		return err
	case len(conflicts) > 0 && y.changedSince(ctx, snap):
		return y.checkFinished()
	case len(conflicts) > 0: // Ignored files are in the way, and no marker could keep them.
		y.resp.Conflicts = nil
		y.addConflicts(conflicts)
		return y.setLineage(before)
	}
	if err := checkout.write(); err != nil {
		return err
	}
	y.resp.Files = append(y.resp.Files, describeChanges(now, merged, paths, maxPayload/4)...)
	y.resp.Synced = true
	return y.setLineage(lineage{BaseCommit: m.Commit, Upstream: m.Upstream})
}

// changedSince reports whether the files may differ from a snapshot's.
func (y syncer) changedSince(ctx context.Context, snap *snapshot) bool {
	now, err := snap.history.Look(ctx)
	return err != nil || now.Tree != snap.tree
}

func (y syncer) addConflicts(paths []string) {
	for _, file := range describeChanges(nil, nil, paths, maxPayload/4) {
		y.resp.Conflicts = append(y.resp.Conflicts, file.GetPath())
	}
}

// putsFor returns the writes that give a snapshot's files the merged content at the given paths.
func putsFor(snap *snapshot, merged repo.Files, paths []string, reader *objects.Reader) (puts []history.Put, err error) {
	for _, name := range paths {
		if !filepath.IsLocal(name) || filepath.Clean(name) != name || inGitFolder(name) || len(name) > maxPath {
			return nil, fault.New(fault.GitFailed, "upstream has the path %.200q, which no checkout can hold", name)
		}
		old, was := snap.stored[name]
		put := history.Put{Path: name, Was: old.ID}
		switch entry, exists := merged[name]; {
		case exists && entry.Mode != repo.Submodule:
			put.Mode = entry.Mode.Bits()
			put.ID, _ = objects.ParseID(entry.ID)
			put.Content = func(to io.Writer) error {
				return reader.Copy(put.ID, func(objects.Kind, int64) io.Writer { return to })
			}
		case !was:
			continue
		}
		puts = append(puts, put)
	}
	return puts, nil
}
