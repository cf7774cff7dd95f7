package policy

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"sync"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/names"
	"github.com/reins/reins/services/policy/internal/grant"
	"github.com/reins/reins/services/policy/internal/judge"
)

// maxInline is the size up to which a grant carries the tenant's settings.
const maxInline = 4 << 10

type tenant struct {
	config  *config.Tenant
	indexed *judge.Tenant
	digest  string
	inline  *grant.Settings // nil if too large for a grant
}

// tenants indexes the tenants of one config, each on first use.
type tenants struct {
	config *config.Config
	byName map[string]func() *tenant
}

func (s *Service) tenant(name string) (*tenant, error) {
	all := s.tenants.Load()
	if cfg := s.config.Current(); all == nil || all.config != cfg {
		all = &tenants{config: cfg, byName: map[string]func() *tenant{}}
		for _, name := range cfg.TenantNames() {
			all.byName[name] = sync.OnceValue(func() *tenant { return newTenant(cfg, name) })
		}
		s.tenants.Store(all)
	}
	index, ok := all.byName[name]
	if !ok {
		return nil, fault.New(fault.Forbidden, "the tenant %q is not in the config", name)
	}
	return index(), nil
}

func newTenant(cfg *config.Config, name string) *tenant {
	t, _ := cfg.Tenant(name)
	settings := settingsOf(cfg, t)
	encoded, _ := json.Marshal(settings) // plain data, which cannot fail
	digest := sha256.Sum256(encoded)
	indexed := &tenant{config: t, indexed: judge.NewTenant(settings), digest: base64.RawStdEncoding.EncodeToString(digest[:18])}
	if len(encoded) <= maxInline {
		indexed.inline = settings
	}
	return indexed
}

func settingsOf(cfg *config.Config, t *config.Tenant) *grant.Settings {
	ceiling, _ := names.Parse[reinsv1.PermissionLevel](t.Ceiling) // config has checked it
	settings := &grant.Settings{
		Ceiling:    ceiling,
		HostPaths:  t.IsLocal(),
		SoleTenant: !cfg.MultiTenant(),
		Hosts:      t.Network.Allow,
		HasSecrets: len(t.Secrets) > 0,
		HostPorts:  t.Network.HostPorts,
		AskHosts:   t.Network.Ask,
		Prohibit:   t.Prohibit,
		Private:    cfg.PrivatePathsFor(t),
	}
	settings.ReadsRepository = t.IsLocal() && t.Sandbox.EnclosingRepository
	if t.Orchestration != nil {
		settings.CrewDepth = t.Orchestration.MaxDepth
	}
	for _, name := range config.Names(t.MCP) {
		for _, tool := range t.MCP[name].ReadOnlyTools {
			settings.ReadOnlyTools = append(settings.ReadOnlyTools, name+"."+tool)
		}
		if hosts := t.MCP[name].Hosts; len(hosts) > 0 {
			if settings.ServerHosts == nil {
				settings.ServerHosts = map[string][]string{}
			}
			settings.ServerHosts[name] = hosts
		}
		if u, err := url.Parse(t.MCP[name].URL); err == nil && u.Host != "" {
			if settings.RemoteTools == nil {
				settings.RemoteTools = map[string]string{}
			}
			settings.RemoteTools[name], _ = config.NormalHost(u.Hostname())
		}
	}
	return settings
}
