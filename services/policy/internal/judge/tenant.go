package judge

import (
	"github.com/reins/reins/services/policy/internal/grant"
	"github.com/reins/reins/services/policy/internal/lattice"
	"github.com/reins/reins/services/policy/internal/prohibit"
)

// A Tenant is a tenant's settings, indexed once for all its turns.
type Tenant struct {
	*grant.Settings
	hosts         lattice.Hosts
	readOnlyTools lattice.Tools
	rules         *prohibit.Rules
}

// NewTenant indexes settings.
func NewTenant(settings *grant.Settings) *Tenant {
	var readOnly []string
	for _, name := range settings.ReadOnlyTools {
		readOnly = append(readOnly, mcpPrefix+name)
	}
	return &Tenant{
		Settings:      settings,
		hosts:         lattice.NewHosts(settings.Hosts...),
		readOnlyTools: lattice.NewTools(readOnly...),
		rules:         prohibit.Compile(settings.Prohibit),
	}
}
