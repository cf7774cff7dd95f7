package workspace

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/workspace/repo"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/workspaceid"
)

const (
	recordFile = "record.json"
	tempDir    = ".tmp"
)

// A volume is one tenant's workspace root.
type volume struct {
	tenant *config.Tenant
	limits config.Workspaces
	// caller is the ID of the client that is being served, whose own its request ids are.
	caller string
}

// A workspace is a folder of a volume, finished or not.
type workspace struct {
	record
	volume volume
	dir    string
}

// record is what is stored about a workspace.
type record struct {
	ID         string            `json:"id"`
	Labels     map[string]string `json:"labels,omitempty"`
	Source     string            `json:"source"`
	GitURL     string            `json:"git_url,omitempty"`
	GitRef     string            `json:"git_ref,omitempty"`
	CopiedFrom string            `json:"copied_from,omitempty"`
	CreatedAt  time.Time         `json:"created_at"`
	lineage
	// Request is a digest of what was asked for, to tell a repeat from a reused request id.
	Request string `json:"request"`
}

func (r record) describe() *reinsv1.Workspace {
	return &reinsv1.Workspace{
		Id: r.ID, Labels: r.Labels, Source: r.Source, GitUrl: r.GitURL, GitRef: r.GitRef,
		BaseCommit: r.BaseCommit, CopiedFrom: r.CopiedFrom, CreatedAt: timestamppb.New(r.CreatedAt),
	}
}

func (r record) hasLabels(labels map[string]string) bool {
	for key, want := range labels {
		if got, ok := r.Labels[key]; !ok || got != want {
			return false
		}
	}
	return true
}

func (w *workspace) files() string { return filepath.Join(w.dir, "files") }

func (w *workspace) repo() repo.Repo {
	return repo.Repo{Dir: filepath.Join(w.dir, "git"), Limits: w.volume.limits}
}

// newID is the same for the same seed, and random for none.
func newID(seed string) string { return workspaceid.From(cmp.Or(seed, rand.Text())) }

func checkID(id string) error {
	switch {
	case id == "":
		return fault.New(fault.InvalidArgument, "workspace_id is required")
	case !workspaceid.Is(id):
		return workspaceid.NotFound(id)
	}
	return nil
}

func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:])
}

func (v volume) path(name string) string { return filepath.Join(v.tenant.WorkspaceRoot, name) }

func (v volume) temp(name string) string { return filepath.Join(v.path(tempDir), name) }

func (v volume) open(id string) (*workspace, error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	w := &workspace{volume: v, dir: v.path(id)}
	data, err := os.ReadFile(filepath.Join(w.dir, recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, workspaceid.NotFound(id)
	} else if err == nil {
		err = json.Unmarshal(data, &w.record)
	}
	return w, fault.Volume(err)
}

// ids lists the finished workspaces, in order.
func (v volume) ids() (ids []string, err error) {
	entries, err := os.ReadDir(v.path(""))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if workspaceid.Is(entry.Name()) {
			ids = append(ids, entry.Name())
		}
	}
	return ids, fault.Volume(err)
}

// prepare makes the volume's folders, and clears what a crash has left there.
func (v volume) prepare() error {
	if err := os.MkdirAll(v.path(tempDir), 0o700); err != nil {
		return fault.Volume(err)
	}
	entries, _ := os.ReadDir(v.path(tempDir))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > 24*time.Hour+v.limits.Timeout.Duration {
			removeAll(v.temp(entry.Name()))
		}
	}
	return nil
}

// removeAll also removes what an agent has made read-only. What still resists
// is in the temporary folder, where a later sweep tries again.
func removeAll(dir string) { _ = nofollow.RemoveAll(dir) }

// A lockMode says whether others may hold a lock too.
type lockMode int

const (
	shared    lockMode = syscall.LOCK_SH
	exclusive lockMode = syscall.LOCK_EX
)

// openLocked opens a workspace, whose base and pushes then stay as they are for everyone else.
func (v volume) openLocked(ctx context.Context, id string, mode lockMode) (w *workspace, unlock func(), err error) {
	if w, err = v.open(id); err != nil {
		return nil, nil, err
	}
	if unlock, err = lock(ctx, w.dir, mode); err != nil {
		return nil, nil, err
	}
	if w, err = v.open(id); err != nil {
		unlock()
	}
	return w, unlock, err
}

// lock takes the lock on dir, which all replicas share.
func lock(ctx context.Context, dir string, mode lockMode) (unlock func(), err error) {
	file, err := os.OpenFile(filepath.Join(dir, ".lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fault.Volume(err)
	}
	// A blocking flock could not be cancelled.
	for {
		err := syscall.Flock(int(file.Fd()), int(mode)|syscall.LOCK_NB)
		switch {
		case err == nil:
			return func() {
				// Closing alone would leave it held by a child that is between fork and exec.
				_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
				file.Close()
			}, nil
		case !errors.Is(err, syscall.EWOULDBLOCK):
			file.Close()
			return nil, fault.Volume(err)
		case ctx.Err() != nil:
			file.Close()
			return nil, context.Cause(ctx)
		}
		time.Sleep(2 * time.Millisecond)
	}
}

// flushAll flushes a folder and all beneath it. Flushes that overlap share the file
// system's journal commits. For many files one flush of the whole volume is far quicker,
// but it also waits for what others have written.
func flushAll(ctx context.Context, dir string) error {
	const many = 500
	var paths []string
	var flushed bool
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() && !entry.Type().IsRegular() {
			return err
		}
		if paths = append(paths, path); len(paths) == many {
			if flushed = flushVolume(dir); flushed {
				return fs.SkipAll
			}
		}
		return ctx.Err()
	})
	if err != nil || flushed {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for _, path := range paths {
		group.Go(func() error { return cmp.Or(ctx.Err(), objects.Flush(path)) })
	}
	return group.Wait()
}
