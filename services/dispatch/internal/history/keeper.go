// Package history keeps what has happened to the files of each workspace.
//
// A workspace has one History, outside every sandbox, however many sessions use it:
//
//	objects/     git objects: the content of files, and checkpoints
//	sessions/ID  each session's journal
//	stats        a cache of the ids of unchanged files
//	horizon      the time before which turns have expired
//	lock         how the processes that have it open know of each other
//
// Its index follows the files. Each change that the index finds belongs to the
// sessions that had a Window open on that path, or else to someone else.
//
// Some words have one meaning throughout:
//
//	look         one update of the index, which returns what has changed since the last
//	held         of a file: its content is in objects/, so an undo can bring it back
//	blind        of a History: it has no index, as for a workspace past the limits
//	edit         a change that has been attributed to a session, and is in its journal
//	fingerprint  a sum over a session's files, which tells whether a check's result still stands
package history

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/reins/reins/services/internal/config"
)

const (
	// A History that nobody uses stays open for this many times as long as its first walk took, within bounds.
	idleFactor       = 2000
	minIdle, maxIdle = 30 * time.Second, 30 * time.Minute
	// sweepDelay keeps the search for expired histories out of a short run.
	sweepDelay = 10 * time.Second
)

// BaseFiles names, in order, the files that a created workspace began with. A
// submodule is named by index.BaseSubmodule.
type BaseFiles func(ctx context.Context, tenant *config.Tenant, workspace string) []string

// A Keeper has the histories that are open in this process.
type Keeper struct {
	// Shares may be set before the first use.
	Shares Shares

	config *config.Source
	log    *slog.Logger
	base   BaseFiles

	mu     sync.Mutex
	open   map[string]*History    // by folder
	sweeps map[string]*time.Timer // by the folder of a tenant's histories
	closed bool
}

// New returns a Keeper. It touches nothing until it is used.
func New(cfg *config.Source, log *slog.Logger, base BaseFiles) *Keeper {
	return &Keeper{config: cfg, log: log, base: base, open: map[string]*History{}, sweeps: map[string]*time.Timer{}}
}

func folderOf(tenant *config.Tenant, workspace string) string {
	name := sha256.Sum256([]byte(workspace))
	return filepath.Join(tenant.HistoryRoot(), hex.EncodeToString(name[:16]))
}

// Open returns the history of the workspace at a resolved path, which stays open until
// release is called. If it cannot be written, it lasts for as long as the process has it open.
func (k *Keeper) Open(tenant *config.Tenant, workspace string) (h *History, release func()) {
	dir := folderOf(tenant, workspace)
	k.mu.Lock()
	defer k.mu.Unlock()
	if root := filepath.Dir(dir); k.sweeps[root] == nil && !k.closed {
		k.sweeps[root] = time.AfterFunc(sweepDelay, func() { k.sweep(root) })
	}
	if h = k.enter(dir); h.workspace == "" {
		h.tenant, h.workspace = tenant, workspace
	}
	return h, func() { k.leave(h) }
}

// enter needs the lock.
func (k *Keeper) enter(dir string) *History {
	h := k.open[dir]
	if h == nil {
		h = newHistory(k, dir)
		h.expiry = time.AfterFunc(maxIdle, func() { k.closeIfIdle(h) })
		k.open[dir] = h
	}
	h.users++
	return h
}

func (k *Keeper) leave(h *History) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if h.users--; h.users == 0 && k.open[h.dir] == h {
		h.expiry.Reset(min(max(idleFactor*time.Duration(h.walkTime.Load()), minIdle), maxIdle))
	}
}

func (k *Keeper) closeIfIdle(h *History) {
	k.mu.Lock()
	idle := h.users == 0 && k.open[h.dir] == h
	if idle {
		delete(k.open, h.dir)
	}
	k.mu.Unlock()
	if idle {
		h.close()
	}
}

// Delete removes a workspace's history.
func (k *Keeper) Delete(tenant *config.Tenant, workspace string) error {
	dir := folderOf(tenant, workspace)
	k.mu.Lock()
	h := k.open[dir]
	delete(k.open, dir)
	k.mu.Unlock()
	if h != nil {
		h.close()
	}
	return os.RemoveAll(dir)
}

// sweep lets the turns expire in the histories that nobody uses, once a day.
func (k *Keeper) sweep(root string) {
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		dir := filepath.Join(root, entry.Name())
		if !expiryIsDue(dir, k.config.Current().History) {
			continue
		}
		k.mu.Lock()
		if k.closed {
			k.mu.Unlock()
			return
		}
		h := k.enter(dir)
		k.mu.Unlock()
		_ = h.do(context.Background(), h.collect)
		k.leave(h)
		k.closeIfIdle(h)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.closed {
		k.sweeps[root].Reset(expiryInterval)
	}
}

// Close puts every history on the disk. All windows must have been closed.
func (k *Keeper) Close() {
	k.mu.Lock()
	open := slices.Collect(maps.Values(k.open))
	for _, sweep := range k.sweeps {
		sweep.Stop()
	}
	clear(k.open)
	k.closed = true
	k.mu.Unlock()
	var closing sync.WaitGroup
	for _, h := range open {
		closing.Go(h.close)
	}
	closing.Wait()
}
