package config

import (
	"path/filepath"
	"slices"

	"github.com/reins/reins/services/internal/pathname"
)

// privatePaths is what no agent may read or write, even where its workspace
// contains it. An agent whose workspace lies inside one of them sees only that workspace.
type privatePaths struct {
	// server holds the data folder, the config file (or the place where one would
	// be looked for) and the key files that it names.
	server []string
	// tenants holds the workspace roots of all but the local user.
	tenants []string
	// all covers both, with one entry for all the roots that share a folder in the data folder.
	all []string
}

func newPrivatePaths(c *Config, server []string) privatePaths {
	// The local user may work in its own root, but no agent may touch the histories there.
	if root := c.Local().WorkspaceRoot; !pathname.Within(root, c.DataDir) {
		server = append(slices.Clip(server), c.Local().HistoryRoot())
	}
	p := privatePaths{server: server, all: slices.Clone(server)}
	for _, name := range c.TenantNames() {
		if name == LocalTenant {
			continue
		}
		root := c.tenants[name].WorkspaceRoot
		p.tenants = append(p.tenants, root)
		if parent := filepath.Dir(root); pathname.Within(parent, c.DataDir) {
			root = parent // It may be a link that leads out of the data folder.
		}
		if !slices.Contains(p.all, root) {
			p.all = append(p.all, root)
		}
	}
	return p
}

// PrivatePaths covers all that belongs to Reins or to a tenant, for the walls
// around any agent. Its links are not resolved.
func (c *Config) PrivatePaths() []string { return c.private.all }

// PrivatePathsFor lists the private paths that a tenant's agent could name, in
// order, both as written and with their links resolved. Only the local user's
// can reach beyond its workspace, so only it is told where the others' are.
func (c *Config) PrivatePathsFor(t *Tenant) []string {
	paths := slices.Clone(c.private.server)
	if t.IsLocal() {
		paths = append(paths, c.private.tenants...)
	}
	for _, path := range paths {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			paths = append(paths, resolved)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}
