package workspace

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/reins/reins/services/dispatch/internal/history"
	"github.com/reins/reins/services/dispatch/internal/history/index"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/tree"
	"github.com/reins/reins/services/dispatch/internal/workspace/budget"
	"github.com/reins/reins/services/dispatch/internal/workspace/repo"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
)

// BaseFiles tells a history what a created workspace's base holds. Any other folder has none.
func BaseFiles(cfg *config.Source) history.BaseFiles {
	return func(ctx context.Context, tenant *config.Tenant, path string) []string {
		return volume{tenant: tenant, limits: cfg.Current().Workspaces}.baseFiles(ctx, path)
	}
}

func (v volume) baseFiles(ctx context.Context, path string) (names []string) {
	id, ok := v.owner(path)
	if !ok {
		return nil
	}
	w, err := v.open(id)
	if err != nil {
		return nil
	}
	base, _ := w.repo().Tree(ctx, w.BaseCommit) // A diff or push reports the failure.
	for name, entry := range base {
		if entry.Mode == repo.Submodule {
			name = index.BaseSubmodule(name, entry.ID)
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

// A snapshot is the files that a push of a workspace holds, at one moment, and the base that they differ from.
type snapshot struct {
	w           *workspace
	tree        string
	busy        bool
	files, base repo.Files

	history *history.History
	reader  history.Reader
	stored  map[string]history.File
	close   func()
}

// takeSnapshot takes a snapshot, which must be closed.
func (s *Service) takeSnapshot(ctx context.Context, w *workspace) (*snapshot, error) {
	var base repo.Files
	var listing errgroup.Group // It takes as long as the walk.
	listing.Go(func() (err error) {
		base, err = w.repo().Tree(ctx, w.BaseCommit)
		return err
	})
	h, release := s.histories.Open(w.volume.tenant, nofollow.Resolve(w.files()))
	seen, err := h.Look(ctx)
	if err = cmp.Or(listing.Wait(), err); err != nil {
		release()
		return nil, err
	}
	snap := &snapshot{w: w, tree: seen.Tree, busy: seen.Busy, files: repo.Files{}, base: base, history: h, reader: h.Reader(ctx), stored: map[string]history.File{}}
	snap.close = func() { snap.reader.Close(); release() }
	for _, file := range seen.Files {
		entry := repo.Entry{Mode: repo.ModeOf(file.GitMode()), ID: file.ID.String(), Size: file.Size}
		if snap.files[file.Path] = entry; entry.Mode != repo.Submodule {
			snap.stored[file.Path] = file
		}
	}
	root, err := os.OpenRoot(w.files())
	if err = fault.Volume(err); err == nil {
		defer root.Close()
		err = snap.confirm(root)
	}
	if err != nil {
		snap.close()
		return nil, err
	}
	return snap, nil
}

// confirm makes sure that no file of the base counts as changed merely because the history did not read it.
func (s *snapshot) confirm(root *os.Root) error {
	if err := s.checkNotSparse(root); err != nil {
		return err
	}
	for name, old := range s.base {
		now, exists := s.files[name]
		if !exists {
			if _, err := root.Lstat(name); errors.Is(err, fs.ErrPermission) {
				return fault.New(fault.WorkspaceUnavailable, "%q cannot be read: %v; open up the folders above it", name, fault.Cause(err))
			}
		} else if file, stored := s.stored[name]; stored && !file.Hashed && now.Size == old.Size {
			sum := objects.NewHash(objects.Blob, now.Size)
			if err := s.reader.CopyFile(sum, file); err != nil {
				return err
			}
			now.ID = hex.EncodeToString(sum.Sum(nil))
			s.files[name] = now
		}
	}
	return nil
}

// checkNotSparse refuses to take for deleted the files of the base that a sparse checkout has put away.
func (s *snapshot) checkNotSparse(root *os.Root) error {
	var skipped []string // A sparse index has a whole folder as one entry, with a final slash.
	findSkipped := sync.OnceFunc(func() {
		for _, entry := range s.w.staged() {
			if entry.Flags&tree.SkipWorktree != 0 {
				skipped = append(skipped, entry.Path)
			}
		}
	})
	for name := range s.base {
		if _, exists := s.files[name]; exists {
			continue
		}
		findSkipped()
		i, found := slices.BinarySearch(skipped, name)
		if !found && (i == 0 || !strings.HasSuffix(skipped[i-1], "/") || !strings.HasPrefix(name, skipped[i-1])) {
			continue
		}
		if _, err := root.Lstat(name); errors.Is(err, fs.ErrNotExist) {
			return fault.New(fault.GitFailed, "%.200q would count as deleted, though git only skips it; have the agent run `git sparse-checkout disable` or `git update-index --no-skip-worktree`", name)
		}
	}
	return nil
}

// inGitFolder reports whether git would refuse a path because of a ".git" in it.
func inGitFolder(name string) bool { return strings.Contains("/"+strings.ToLower(name)+"/", "/.git/") }

// commit stores in a repository the base with the changes at the given paths, and returns the commit.
func (s *snapshot) commit(ctx context.Context, r repo.Repo, paths []string) (string, error) {
	var files []history.File
	before, after, spent := repo.Files{}, repo.Files{}, budget.New("the set of changes", s.w.volume.limits)
	for _, name := range paths {
		before.Set(name, s.base[name])
		if after.Set(name, s.files[name]); len(name) > maxPath && after[name].Mode != "" {
			return "", fault.New(fault.LimitExceeded, "%.80q… has a path longer than %d bytes; move it or ignore it", name, maxPath)
		}
		if file, stored := s.stored[name]; stored {
			if err := spent.File(file.Size); err != nil {
				return "", err
			}
			files = append(files, file)
		}
	}
	ids, err := storeBlobs(ctx, r, s.reader, files)
	if err != nil {
		return "", err
	}
	for i, file := range files {
		after[file.Path] = repo.Entry{Mode: after[file.Path].Mode, ID: ids[i].String()}
	}
	return r.Edit(ctx, s.w.BaseCommit, before, after)
}

// store puts the files in the host's repository, and returns a commit of them that follows the base.
func (s *snapshot) store(ctx context.Context) (string, error) {
	return s.commit(ctx, s.w.repo(), s.base.Differences(s.files))
}

// verify makes sure that a tree of the host's repository has the snapshot's files and no others. The two ids
// differ where a file was too large to hash, or where the base spells a tree in an old way.
func (s *snapshot) verify(ctx context.Context, tree string) error {
	if tree == s.tree {
		return nil
	}
	stored, err := s.w.repo().Tree(ctx, tree)
	if err != nil {
		return err
	}
	for _, name := range stored.Differences(s.files) {
		// What was not hashed was checked against its size and times as it was read.
		if file, ok := s.stored[name]; !ok || file.Hashed || stored[name].Mode != s.files[name].Mode {
			return fault.New(fault.GitFailed, "git did not store %.200q as tree %s has it, so nothing was pushed", name, s.tree)
		}
	}
	return nil
}

// importBase makes a draft's files its base.
func (s *Service) importBase(ctx context.Context, w *workspace) error {
	// A history is found by its path, and the draft's is about to change.
	defer func() { _ = s.histories.Delete(w.volume.tenant, nofollow.Resolve(w.files())) }()
	snap, err := s.takeSnapshot(ctx, w)
	if err != nil {
		return err
	}
	defer snap.close()
	w.BaseCommit, err = snap.store(ctx)
	return err
}

func errBusy(wayOut string) error {
	return fault.New(fault.WorkspaceBusy, "a command or job in the workspace may be halfway through a change; %s", wayOut)
}
