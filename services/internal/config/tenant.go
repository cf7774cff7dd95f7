package config

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// LocalTenant is the tenant of the user who runs Reins. The file's top-level
// keys are its settings.
const LocalTenant = "local"

// The permission levels, as the file spells them.
const (
	ReadOnly       = "read-only"
	WorkspaceWrite = "workspace-write"
	FullAccess     = "full-access"
)

// Tenant is everything that is configured for one tenant, with what it
// inherits already merged in.
type Tenant struct {
	Name string `toml:"-"`
	// Ceiling is the highest permission level that takes effect.
	Ceiling string `toml:"ceiling"`
	// WorkspaceRoot is the folder for the workspaces that the tenant creates.
	WorkspaceRoot string `toml:"workspace_root"`
	Quotas        Quotas `toml:"quotas"`
	// Retention says when its data is deleted.
	Retention Retention `toml:"retention"`
	// Prohibit holds the operator's rules and then the tenant's own.
	Prohibit Prohibit `toml:"prohibit"`

	// DefaultBackend is a key of Backends, or empty if there are none.
	DefaultBackend string                 `toml:"default_backend"`
	Backends       map[string]*Backend    `toml:"backends"`
	Postures       map[string]*Posture    `toml:"modes"`
	Presets        map[string]*Preset     `toml:"permission_presets"`
	Personas       map[string]*Persona    `toml:"personas"`
	MCP            map[string]*MCP        `toml:"mcp"`
	Network        Network                `toml:"network"`
	Skills         Skills                 `toml:"skills"`
	Sandbox        Sandbox                `toml:"sandbox"`
	Checks         Checks                 `toml:"checks"`
	Limits         Limits                 `toml:"limits"`
	Secrets        map[string]*HostSecret `toml:"secrets"`
	Webhooks       map[string]*Webhook    `toml:"webhooks"`
	// Orchestration is nil when crew is off.
	Orchestration *Orchestration `toml:"orchestration"`
}

// IsLocal reports whether t is the local user.
func (t *Tenant) IsLocal() bool { return t.Name == LocalTenant }

// Skills says where skills are kept.
type Skills struct {
	// Search lists folders of NAME/SKILL.md. The first match wins.
	Search []string `toml:"search"`
}

// tenantDefaults is what the top level gives to every other tenant.
type tenantDefaults struct {
	shared Tenant
	// roots is the folder of the workspace roots.
	roots string
}

func (d tenantDefaults) rootOf(name string) string { return filepath.Join(d.roots, name) }

func (d tenantDefaults) unlisted() *Tenant {
	t := &Tenant{}
	t.resolve(section{checker: &checker{}}, &d.shared)
	return t
}

// resolve checks the table of a tenant other than the local user.
func (d tenantDefaults) resolve(s section, name string, t *Tenant) {
	if name == LocalTenant {
		s.fail("the local user is configured by the top-level keys; choose another name")
	} else if !isName(name, isLowerAlphanumeric, "_-") {
		s.fail("a tenant's name is up to 64 lower-case letters, digits, dashes and underscores")
	}
	s.path(&t.WorkspaceRoot)
	t.Name, t.WorkspaceRoot = name, cmp.Or(t.WorkspaceRoot, d.rootOf(name))
	t.resolve(s, &d.shared)
	refuseReplicaLimits(s.in("limits"))
	checkProhibitedTools(s, t.Prohibit.Tools[len(d.shared.Prohibit.Tools):], Names(t.MCP))
	t.checkCrewBackends(s)
	t.checkCostQuotas(s)
}

func resolveTenants(s section, local *Tenant, others map[string]*Tenant, opts Options) (all map[string]*Tenant, defaults tenantDefaults) {
	s.path(&local.WorkspaceRoot)
	defaults.roots = cmp.Or(local.WorkspaceRoot, filepath.Join(opts.DataDir, "workspaces"))
	local.Name, local.WorkspaceRoot = LocalTenant, defaults.rootOf(LocalTenant)
	local.Ceiling = cmp.Or(local.Ceiling, FullAccess)
	local.resolve(s, &Tenant{Limits: defaultLimits})

	defaults.shared = *local
	defaults.shared.Quotas = local.Quotas.forTenants(s.in("quotas"))
	all = overlay(others, map[string]*Tenant{LocalTenant: local})
	for _, name := range Names(others) {
		defaults.resolve(s.in("tenants", name), name, others[name])
	}
	checkRootsApart(s, all)

	// After the copy, so that no tenant inherits the local user's own keys or flags.
	local.applyBackendFlags(s, opts)
	local.Network.applyHostFlags(s, opts.AllowHosts)
	s.ports("--allow-port", opts.AllowPorts)
	local.Network.HostPorts = slices.Concat(local.Network.HostPorts, opts.AllowPorts)
	local.checkCrewBackends(s)
	local.checkCostQuotas(s)
	return all, defaults
}

// resolve checks the tenant's own keys and merges in those of shared. The
// ceiling, MCP servers, secrets, webhooks, host ports and pass_env are never inherited: the first is wide for the
// local user, and the others carry credentials and host paths.
func (t *Tenant) resolve(s section, shared *Tenant) {
	if strings.EqualFold(t.Ceiling, "yolo") {
		t.Ceiling = FullAccess
	}
	oneOf(s, "ceiling", &t.Ceiling, WorkspaceWrite, ReadOnly, FullAccess)
	t.Quotas.resolve(s.in("quotas"), shared.Quotas)
	t.Retention.resolve(s.in("retention"), shared.Retention)
	t.Prohibit.resolve(s.in("prohibit"), shared.Prohibit)
	t.Network.resolve(s.in("network"), shared.Network)
	t.Sandbox.resolve(s.in("sandbox"), shared.Sandbox)
	t.Checks.resolve(s.in("checks"), shared.Checks)
	t.Limits.resolve(s.in("limits"), shared.Limits)
	s.in("skills").paths("search", t.Skills.Search)
	t.Skills.Search = slices.Concat(t.Skills.Search, shared.Skills.Search)

	each(s.in("backends"), t.Backends, (*Backend).resolve)
	each(s.in("permission_presets"), t.Presets, (*Preset).resolve)
	each(s.in("personas"), t.Personas, (*Persona).resolve)
	each(s.in("mcp"), t.MCP, (*MCP).resolve)
	each(s.in("secrets"), t.Secrets, (*HostSecret).resolve)
	each(s.in("webhooks"), t.Webhooks, (*Webhook).resolve)
	t.Presets = overlay(shared.Presets, t.Presets)
	t.Personas = overlay(shared.Personas, t.Personas)
	each(s.in("modes"), t.Postures, func(p *Posture, s section, name string) { p.resolve(s, name, t) })
	t.Postures = overlay(shared.Postures, t.Postures)
	t.resolveDefaultBackend(s, shared)
	t.Orchestration = t.Orchestration.resolve(s.in("orchestration"), shared.Orchestration)
}

func each[V any](s section, table map[string]*V, resolve func(*V, section, string)) {
	for _, name := range Names(table) {
		s.in(name).name()
		resolve(table[name], s.in(name), name)
	}
}

func overlay[V any](under, over map[string]V) map[string]V {
	merged := make(map[string]V, len(under)+len(over))
	maps.Copy(merged, under)
	maps.Copy(merged, over)
	return merged
}

// checkRootsApart keeps one tenant's files out of another's workspaces.
func checkRootsApart(s section, tenants map[string]*Tenant) {
	owners := map[string]string{}
	for _, name := range Names(tenants) {
		owners[tenants[name].WorkspaceRoot] = name
	}
	for _, name := range Names(tenants) {
		for dir, below := tenants[name].WorkspaceRoot, ""; dir != below; dir, below = filepath.Dir(dir), dir {
			if owner, ok := owners[dir]; ok && owner != name {
				s.in("tenants", owner, "workspace_root").fail("%s holds the workspaces of tenant %s too; give each tenant its own folder", dir, name)
			}
		}
	}
}
