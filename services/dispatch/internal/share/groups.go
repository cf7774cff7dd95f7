package share

import (
	"cmp"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/reins/reins/services/dispatch/internal/share/cgroup"
	"github.com/reins/reins/services/internal/config"
)

// Why there are no cgroups, if not for a failure.
var (
	errTurnedOff = errors.New("limits.cgroups is false")
	errNotNeeded = errors.New("there is one tenant, with no quota of memory")
)

// groups has the replica's tree of cgroups, which is made when a sandbox first needs it.
type groups struct {
	mu   sync.Mutex
	tree *cgroup.Tree
	err  error
	// pool is the memory of all sandboxes together, as of the config in tuned. 0 is no limit.
	pool  int64
	tuned *config.Config
}

// group is a tenant's cgroup.
type group struct {
	*cgroup.Group // nil if it has none
	tuned         *config.Config
	// bounded says that the kernel holds the tenant to limit, which may be 0 for none.
	bounded  bool
	limit    int64
	kills    uint64
	killedAt time.Time
	crowded  bool // see isCrowd
}

func (g *group) weight(quotas *config.Quotas) int {
	if g.crowded {
		return max(quotas.Weight()/2, 1)
	}
	return quotas.Weight()
}

// tree returns the cgroups, or why there are none.
func (k *Keeper) tree(cfg *config.Config) (_ *cgroup.Tree, pool int64, _ error) {
	switch local := cfg.Local(); {
	case !local.Limits.Cgroups:
		return nil, 0, errTurnedOff
	case !cfg.MultiTenant() && local.Quotas.MemoryBytes == 0:
		return nil, 0, errNotNeeded
	}
	g := &k.groups
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.tree == nil && g.err == nil {
		if g.tree, g.err = cgroup.Open(); g.err != nil {
			k.log.Info("no cgroups can be made, so tenants share by priorities and polling", "cause", g.err)
		}
	}
	if g.err == nil && g.tuned != cfg {
		capacity, _ := cgroup.Memory()
		if g.tuned, g.pool = cfg, 0; cfg.Local().Limits.MemoryReserveBytes > 0 {
			g.pool = capacity - reserveOf(cfg.Local().Limits.MemoryReserveBytes, capacity)
		}
		_ = g.tree.LimitMemory(g.pool) // The reserve is watched too.
	}
	return g.tree, g.pool, g.err
}

// reserveOf keeps a reserve in proportion on a small disk or machine.
func reserveOf(configured, size int64) int64 { return min(configured, size/4) }

func (g *groups) close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	tree := g.tree
	if g.tree, g.err = nil, os.ErrClosed; tree == nil {
		return nil
	}
	return tree.Close()
}

// Entries returns the files by which a new sandbox joins its tenant's cgroup, or none.
func (k *Keeper) Entries(tenant string) []*os.File {
	if k == nil {
		return nil
	}
	tree, _, err := k.tree(k.config.Current())
	if err != nil {
		return nil
	}
	t := k.tenant(tenant)
	var files []*os.File
	made, err := tree.Group(tenant)
	if err == nil {
		files, err = made.Entries()
	}
	if err != nil {
		k.log.Warn("a tenant's cgroup cannot be used, so it is held by priorities and polling", "tenant", tenant, "error", err)
		return nil
	}
	t.mu.Lock()
	t.group.Group = made
	t.mu.Unlock()
	t.tuneGroup()
	return files
}

// tuneGroup brings the cgroup up to date with the config, and the count of its kills with the kernel.
func (t *tenant) tuneGroup() {
	cfg := t.config.Current()
	t.mu.Lock()
	defer t.mu.Unlock()
	g := &t.group
	if g.Group == nil {
		return
	}
	if kills := g.Kills(); kills > g.kills {
		g.kills, g.killedAt = kills, time.Now()
		why, _ := t.kernelCause()
		t.noteEnded(why)
	}
	if g.tuned == cfg && g.bounded {
		return
	}
	// The kernel kills the largest process of a group that is full. So one tenant must not be able to
	// fill the group of all, where that may be another's.
	_, pool, _ := t.tree(cfg)
	quotas := &cfg.For(t.name).Quotas
	g.tuned, g.limit = cfg, cmp.Or(quotas.MemoryBytes, pool/4*3)
	g.bounded = errors.Join(g.Weigh(g.weight(quotas)), g.LimitMemory(g.limit)) == nil
}
