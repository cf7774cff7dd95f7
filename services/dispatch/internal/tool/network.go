package tool

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/egress"
)

// Guard returns the call's way out to the network, which asks policy about each connection.
// It masks the tenant's secrets, and sends none.
func (p *Permit) Guard(tenant *config.Tenant) *egress.Guard {
	guard := &egress.Guard{Private: tenant.Network.Private, Allow: func(ctx context.Context, host string) error {
		if verdict := p.Ask(ctx, Host(host)); !Allowed(verdict) {
			return &Denial{verdict}
		}
		return nil
	}}
	guard.Secrets = &egress.Secrets{Vault: &p.runner.vault, Tenant: func() *config.Tenant { return p.runner.config.Current().For(tenant.Name) }}
	return guard
}

// UseSecret allows one request to carry a secret. The use is logged at once, and reported
// for the audit trail with the session's next result or survey.
func (p *Permit) UseSecret(ctx context.Context, host, name string) error {
	action := Host(host)
	action.Secret = name
	verdict := p.Consult(ctx, action)
	if !Allowed(verdict) {
		return &Denial{verdict}
	}
	if verdict.Action = action; !p.session.countUse(verdict) {
		return fmt.Errorf("the secret %s has gone to too many hosts since the session's last call for the audit trail to list; run any command to clear that", name)
	}
	scope := p.session.scope
	p.runner.log.InfoContext(ctx, "a secret was used", "tenant", scope.GetTenant(), "session", scope.GetSessionId(), "secret", name, "host", host)
	return nil
}

// countUse is record for the use of a secret, which is never left out: it reports whether there was room.
func (s *Session) countUse(verdict *reinsv1.Verdict) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.verdicts, func(other *reinsv1.Verdict) bool { return proto.Equal(other.GetAction(), verdict.GetAction()) })
	if i < 0 {
		if len(s.verdicts) >= 2*maxPendingVerdicts {
			return false
		}
		i, s.verdicts = len(s.verdicts), append(s.verdicts, verdict)
	}
	s.verdicts[i].Uses++
	return true
}

// TakeSecretUses returns the uses that are not yet reported. Other verdicts wait for a
// call's result, since that is what uses up a grant.
func (s *Session) TakeSecretUses() (uses []*reinsv1.Verdict) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.verdicts = slices.DeleteFunc(s.verdicts, func(verdict *reinsv1.Verdict) bool {
		if verdict.GetUses() > 0 {
			uses = append(uses, verdict)
		}
		return verdict.GetUses() > 0
	})
	return uses
}

// A Denial is policy's no to a connection.
type Denial struct{ Verdict *reinsv1.Verdict }

func (d *Denial) Error() string { return d.Verdict.GetReason() + " " + d.Verdict.GetWayOut() }
