package workspace

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/dispatch/internal/history"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/sandbox"
	"github.com/reins/reins/services/dispatch/internal/tree"
	"github.com/reins/reins/services/dispatch/internal/view"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/pathrule"
	"github.com/reins/reins/services/internal/toolspec"
	"github.com/reins/reins/services/internal/workspaceid"
)

// prohibitedFile keeps a fork's added prohibitions, for a repeat of its request.
const prohibitedFile = "prohibited.json"

// Fork copies a session's workspace for its fork. The profile is that of a read of the whole workspace.
func (s *Service) Fork(ctx context.Context, req *internalv1.ForkWorkspaceRequest, profile *internalv1.Profile) (*internalv1.ForkWorkspaceResponse, error) {
	scope := req.GetAuthority().GetScope()
	v, err := s.volumeOf(scope.GetTenant(), workspaceid.Fork)
	if err != nil {
		return nil, err
	}
	f := &fork{cfg: s.config.Current(), from: scope.GetWorkspacePath(), profile: profile, req: req}
	w, err := s.create(ctx, v, req.GetForkId(), nil, f)
	if err != nil {
		return nil, err
	}
	resp := &internalv1.ForkWorkspaceResponse{Workspace: w.describe(), Path: w.finalPath()}
	data, err := os.ReadFile(filepath.Join(w.dir, prohibitedFile))
	if err == nil {
		err = json.Unmarshal(data, &resp.ProhibitedPaths)
	}
	return resp, fault.Volume(err)
}

// A fork is a copy of a created workspace or of the local user's folder.
type fork struct {
	cfg     *config.Config
	from    string
	profile *internalv1.Profile
	req     *internalv1.ForkWorkspaceRequest

	hidden, private *view.View
	mu              sync.Mutex
	found           []string // the hidden paths, relative, less those that are private
}

func (f *fork) receive(context.Context, *workspace) (string, error) {
	return digest(append([]string{f.from}, f.profile.GetDeniedPaths()...)...), nil
}

func (f *fork) fill(ctx context.Context, s *Service, w *workspace) (err error) {
	f.hidden, f.private = view.New(f.cfg, f.from, f.profile), view.New(f.cfg, f.from, nil)
	if source, created := w.volume.owner(f.from); created {
		err = duplicate{source, f}.fill(ctx, s, w)
	} else {
		err = f.fillFromFolder(ctx, s, w)
	}
	if err != nil {
		return err
	}
	data, _ := json.Marshal(f.prohibitions(w)) // strings, which cannot fail
	return fault.Volume(os.WriteFile(filepath.Join(w.dir, prohibitedFile), data, 0o600))
}

// copy gives a draft the files of the fork's last turn. It returns their time, or none for the present ones.
func (f *fork) copy(ctx context.Context, s *Service, w *workspace, skip func(name string) bool) (asOf time.Time, err error) {
	var busy error
	if f.req.GetPresent() {
		if busy = s.copyUndisturbed(ctx, w, f.from, skip); fault.ReasonOf(busy) != fault.WorkspaceBusy {
			return asOf, busy
		}
		removeAll(w.files())
	}
	if err := w.copyFiles(ctx, f.from, w.files(), skip); err != nil {
		return asOf, err
	}
	h, release := s.histories.Open(w.volume.tenant, f.from)
	defer release()
	scope, dir := f.req.GetAuthority().GetScope(), nofollow.Resolve(w.files())
	if asOf, err = h.Session(scope.GetSessionId()).Rewind(ctx, history.PlaceOf(scope, f.req.GetPlace()), dir); asOf.IsZero() || err != nil {
		return asOf, cmp.Or(err, busy)
	}
	// The checkpoint may hold what has been prohibited since, or what another session may read.
	return asOf, fault.Volume(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == dir || !skip(path[len(dir)+1:]) {
			return err
		}
		if err := nofollow.RemoveAll(path); err != nil || !entry.IsDir() {
			return err
		}
		return fs.SkipDir
	}))
}

func (f *fork) hides(name string) bool {
	path := filepath.Join(f.from, name)
	if !f.hidden.HidesEntry(path) {
		return false
	}
	if !f.private.HidesEntry(path) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.found = append(f.found, name)
	}
	return true
}

// fillFromFolder leaves out all that is hidden, since any key of the tenant can read a created workspace.
func (f *fork) fillFromFolder(ctx context.Context, s *Service, w *workspace) error {
	if !w.volume.tenant.IsLocal() {
		return fault.New(fault.WorkspaceUnavailable, "the session's workspace is no longer on the tenant's volume")
	}
	w.Source, w.CopiedFrom = "folder", f.from
	_, err := f.copy(ctx, s, w, f.hides)
	if _, gone := os.Stat(f.from); gone != nil {
		return fault.New(fault.WorkspaceUnavailable, "the workspace %s cannot be copied: %v", f.from, fault.Cause(gone))
	}
	if err == nil {
		err = f.takeLinkedRepository(ctx, w)
	}
	if err == nil {
		err = w.relocate(ctx, f.from)
	}
	if err == nil {
		err = f.dropProhibitedHistories(ctx, w)
	}
	if err != nil {
		return err
	}
	_, noRepository := os.Lstat(filepath.Join(w.files(), ".git"))
	if err := tree.OutsideOf(f.from, sandbox.ExcludesFile(ctx, f.from), noRepository == nil).Save(w.files()); err != nil {
		return fault.Volume(err)
	}
	return s.importBase(ctx, w)
}

// takeLinkedRepository gives the copy of a linked worktree or a submodule a repository of its own.
func (f *fork) takeLinkedRepository(ctx context.Context, w *workspace) error {
	own, common, ok := sandbox.LinkedRepository(f.from)
	if !ok || f.hidden.Hides(common) {
		return nil
	}
	dir := filepath.Join(w.files(), ".git")
	if err := os.RemoveAll(dir); err != nil {
		return fault.Volume(err)
	}
	// All else in the common folder is the state of another working tree.
	sharedByAll := []string{"objects", "refs", "packed-refs", "reftable", "shallow", "config", "hooks", "info", "logs/refs", "lfs"}
	err := w.copyFiles(ctx, common, dir, func(name string) bool {
		return f.hidden.HidesEntry(filepath.Join(common, name)) || own != common && name != "logs" && !pathname.WithinAny(name, sharedByAll)
	})
	if err == nil && own != common {
		err = w.copyFiles(ctx, own, dir, func(name string) bool {
			return f.hidden.HidesEntry(filepath.Join(own, name)) || pathname.WithinAny(name, append([]string{"commondir", "gitdir", "locked"}, sharedByAll...))
		})
	}
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return fault.Volume(err)
	}
	defer root.Close()
	elsewhere := regexp.MustCompile(`(?im)^[ \t]*(worktree|bare)[ \t]*=.*\n?`)
	for _, name := range []string{"config", "config.worktree"} {
		settings, err := root.ReadFile(name)
		if err == nil {
			err = root.WriteFile(name, elsewhere.ReplaceAll(settings, nil), 0o644)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fault.Volume(err)
		}
	}
	return nil
}

// prohibitions returns the path rules that keep closed to the fork what was closed to its parent.
// A relative rule now starts at the copy, but an absolute one still names the source.
func (f *fork) prohibitions(w *workspace) (rules []string) {
	to := w.finalPath()
	moved := &internalv1.Profile{}
	for _, pattern := range f.profile.GetDeniedPaths() {
		relative, inside := strings.CutPrefix(pattern, pathname.Quote(f.from)+"/")
		if f.isPrivate(pattern) {
			continue
		}
		if !inside {
			moved.DeniedPaths = append(moved.DeniedPaths, pattern)
			continue
		}
		moved.DeniedPaths = append(moved.DeniedPaths, pathname.Quote(to)+"/"+relative)
		rules = append(rules, relativeRule(relative))
	}
	// Some rules reach the source through a link, or with a wildcard above it.
	covered := view.New(f.cfg, to, moved)
	for _, name := range f.found {
		if !covered.Hides(filepath.Join(to, name)) {
			rules = append(rules, relativeRule(strings.ReplaceAll(toolspec.Valid(pathname.Quote(name)), "\uFFFD", "*")))
		}
	}
	slices.Sort(rules)
	return slices.DeleteFunc(slices.Compact(rules), func(rule string) bool { return slices.Contains(w.volume.tenant.Prohibit.Paths, rule) })
}

// isPrivate reports whether a denied pattern names what is closed to every session.
func (f *fork) isPrivate(pattern string) bool {
	path, plain := pathrule.Plain(pattern)
	return plain && f.private.Hides(path)
}

// relativeRule escapes a first character that has a meaning of its own in a rule.
func relativeRule(pattern string) string {
	if strings.IndexAny(pattern, "!~ ") == 0 {
		return `\` + pattern
	}
	return pattern
}

// owner returns the id of the volume's workspace whose files lie at a resolved path.
func (v volume) owner(path string) (id string, ok bool) {
	id = filepath.Base(filepath.Dir(path))
	return id, workspaceid.Is(id) && nofollow.Resolve(filepath.Join(v.path(id), "files")) == path
}
