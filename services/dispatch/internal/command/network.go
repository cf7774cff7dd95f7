package command

import (
	"github.com/reins/reins/services/dispatch/internal/sandbox"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/internal/config"
)

// connect gives a sandbox its way out: the proxy, and the placeholders of the tenant's secrets.
func connect(spec *sandbox.Spec, call *tool.Call, permit *tool.Permit) (err error) {
	guard := permit.Guard(call.Tenant)
	guard.Refused, spec.Proxy = tool.State[jobs](call.Session).refused, guard.ServeConn
	if len(call.Tenant.Secrets) == 0 {
		return nil
	}
	secrets := guard.Secrets
	if secrets.Authority, err = secrets.Vault.Authority(); err != nil {
		return err
	}
	secrets.Use, spec.Authority = permit.UseSecret, secrets.Authority.Certificate()
	for _, name := range config.Names(call.Tenant.Secrets) {
		spec.Placeholders = append(spec.Placeholders, name+"="+call.Tenant.Secrets[name].Placeholder())
	}
	return nil
}
