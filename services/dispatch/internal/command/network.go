package command

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/reins/reins/services/dispatch/internal/sandbox"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/egress"
)

// connect gives a sandbox its ways out: the proxy, the host's ports, and the placeholders of the tenant's secrets.
func connect(spec *sandbox.Spec, call *tool.Call, permit *tool.Permit) (err error) {
	guard := permit.Guard(call.Tenant)
	guard.Refused, spec.Proxy = tool.State[jobs](call.Session).refused, guard.ServeConn
	for _, port := range permit.Profile.GetHostPorts() {
		spec.HostPorts = append(spec.HostPorts, uint16(port))
	}
	spec.HostPort = func(port uint16, conn net.Conn) {
		if err := reachHost(permit, port, conn); err != nil {
			guard.Refused(&egress.Refusal{Host: fmt.Sprint("port ", port, " of the host"), Reason: err})
			_ = conn.Close()
		}
	}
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

// reachHost joins a command's connection to the same port of the host's loopback.
func reachHost(permit *tool.Permit, port uint16, near net.Conn) error {
	if verdict := permit.Ask(context.Background(), tool.HostPort(port)); !tool.Allowed(verdict) {
		return errors.New(verdict.GetReason())
	}
	for _, ip := range []string{"127.0.0.1", "::1"} {
		if far, err := net.DialTimeout("tcp", net.JoinHostPort(ip, fmt.Sprint(port)), 10*time.Second); err == nil {
			egress.Join(near, far)
			return nil
		}
	}
	return errors.New("--allow-port or network.host_ports allows it, but nothing listens there on the host's loopback; ask the user to start that server")
}
