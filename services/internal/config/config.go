// Package config reads and checks the TOML file that configures Reins, and the tenants' files that it includes.
//
// A Config is complete and never changes: defaults are filled in, paths are
// absolute and each tenant's view is resolved. Callers must not modify it.
package config

import (
	"cmp"
	"maps"
	"slices"
)

// Config holds the settings of a deployment. What differs between tenants is
// reached through Tenant.
type Config struct {
	// Path is the file that was read, or empty if there was none.
	Path string `toml:"-"`
	// DataDir is the folder for the database, keys and caches.
	DataDir string `toml:"-"`
	// User is where the local user's own instructions and skills are.
	User User `toml:"-"`
	// Warnings describe settings that are legal but will fail when used.
	Warnings []string `toml:"-"`
	// Faults are those of included files, by tenant. They leave the rest in force.
	Faults []Fault `toml:"-"`
	// Digest is the same in all processes that have the same texts in force. A float64 holds it exactly.
	Digest int64 `toml:"-"`

	// Include lists patterns of files, each of which configures one tenant.
	Include []string `toml:"include"`

	Goal       Goal       `toml:"goal"`
	Workspaces Workspaces `toml:"workspaces"`
	History    History    `toml:"history"`
	Server     Server     `toml:"server"`
	Auth       Auth       `toml:"auth"`
	Storage    Storage    `toml:"storage"`
	NATS       NATS       `toml:"nats"`
	Services   Services   `toml:"services"`
	Telemetry  Telemetry  `toml:"telemetry"`

	tenants map[string]*Tenant
	// unlisted has what a tenant with an empty table would inherit.
	unlisted    *Tenant
	private     privatePaths
	keySearch   *searchPath
	keyPrograms []string
	secrets     []string
	included    map[string]tenantFile
	text        string // of the main file
	stamp       string
	blank       bool
}

// Tenant returns the resolved settings of a tenant. LocalTenant always exists.
func (c *Config) Tenant(name string) (*Tenant, bool) {
	t, ok := c.tenants[name]
	return t, ok
}

// For is Tenant for work that may outlive its tenant's table. A tenant that is not
// in the file gets what every tenant inherits, and nothing of the local user's own.
func (c *Config) For(name string) *Tenant { return cmp.Or(c.tenants[name], c.unlisted) }

// Local returns the settings of the local user.
func (c *Config) Local() *Tenant { return c.tenants[LocalTenant] }

// TenantNames lists every tenant, the local one included, in order.
func (c *Config) TenantNames() []string { return Names(c.tenants) }

// MultiTenant reports whether there is a tenant besides the local user.
func (c *Config) MultiTenant() bool { return len(c.tenants) > 1 || len(c.Faults) > 0 }

// Names returns the keys of one of the config's tables, in order.
func Names[V any](table map[string]V) []string { return slices.Sorted(maps.Keys(table)) }

// document is the file's shape: its top level is also the local user's table.
type document struct {
	Config
	Tenant
	Tenants map[string]*Tenant `toml:"tenants"`
}

func (d *document) resolve(s section, opts Options) *Config {
	c := d.Config
	c.Path, c.DataDir, s.dataDir = s.file, opts.DataDir, opts.DataDir
	c.User = newUser(opts)
	c.Goal.resolve(s.in("goal"))
	c.Workspaces.resolve(s.in("workspaces"))
	c.History.resolve(s.in("history"))
	c.Server.resolve(s.in("server"))
	c.Auth.resolve(s.in("auth"))
	c.Storage.resolve(s.in("storage"))
	c.NATS.resolve(s.in("nats"))
	c.Services.resolve(s.in("services"))
	c.Telemetry.resolve(s.in("telemetry"))
	tenants, defaults := resolveTenants(s, &d.Tenant, d.Tenants, opts)
	c.tenants, c.unlisted = tenants, defaults.unlisted()
	c.include(s, defaults, opts)
	c.checkSharedTools(s)
	c.Warnings, c.blank = s.warnings, len(s.lines) == 0
	own := append(s.private, c.DataDir)
	if opts.Path != "" {
		own = append(own, opts.Path)
	}
	c.private, c.secrets = newPrivatePaths(&c, own), s.secrets
	c.keySearch, c.keyPrograms = s.keySearch, s.keyPrograms
	return &c
}
