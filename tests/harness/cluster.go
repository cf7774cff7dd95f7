package harness

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Replicas says how many of each part a Cluster has. Zero means one.
type Replicas struct{ Session, Policy, Dispatch, Driver, NATS int }

// Cluster is the services as separate processes, with an external NATS. They
// share the Env's data folder, and its SQLite unless the config has [storage].
type Cluster struct {
	Session                  []*Server
	Policy, Dispatch, Driver []*Process
	NATS                     []*NATS
}

// ServiceToken is how a Cluster's services know each other.
const ServiceToken = "service-token-for-tests-0123456789abcdef"

// Cluster starts the services apart, and waits until all are serving.
func (e *Env) Cluster(n Replicas) *Cluster {
	e.T.Helper()
	prepare := func(service string, count int) (processes []*Process) {
		for range cmp.Or(count, 1) {
			processes = append(processes, e.Process("serve", service))
		}
		return processes
	}
	c := &Cluster{NATS: StartNATS(e.T, cmp.Or(n.NATS, 1))}
	c.Policy, c.Dispatch, c.Driver = prepare("policy", n.Policy), prepare("dispatch", n.Dispatch), prepare("driver", n.Driver)
	sessions := prepare("session", n.Session)

	addr := func(p *Process) string { return p.Addr }
	e.Vars = append(e.Vars, "REINS_SERVICE_TOKEN="+ServiceToken, "REINS_NATS_TOKEN="+NATSToken)
	e.clusterConfig = fmt.Sprintf(`[services]
session = %s
policy = %s
dispatch = %s
token_env = "REINS_SERVICE_TOKEN"

[nats]
urls = %s
token_env = "REINS_NATS_TOKEN"
replicas = %d
`, array(sessions, addr), array(c.Policy, addr), array(c.Dispatch, addr), array(c.NATS, (*NATS).URL), len(c.NATS))

	for _, stage := range [][]*Process{c.Policy, c.Dispatch, slices.Concat(sessions, c.Driver)} {
		for _, p := range stage {
			p.Launch()
		}
		for _, p := range stage {
			p.WaitReady()
		}
	}
	for _, p := range sessions {
		c.Session = append(c.Session, &Server{p, p.Dial(e.LocalKey())})
	}
	return c
}

// Processes returns every replica of every service.
func (c *Cluster) Processes() []*Process {
	all := slices.Concat(c.Policy, c.Dispatch, c.Driver)
	for _, server := range c.Session {
		all = append(all, server.Process)
	}
	return all
}

// array writes a TOML array of strings.
func array[T any](items []T, text func(T) string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = fmt.Sprintf("%q", text(item))
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
