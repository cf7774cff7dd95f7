package command

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/reins/reins/services/dispatch/internal/tool"
)

// The ways in which programs say that a connection or a listener failed, and name a port.
var (
	noConnection = lazyPattern(`(?i)connection refused|econnrefused|couldn't connect|could not connect|can't connect|network is unreachable|enetunreach|closed the connection|empty reply|connection reset`)
	portInUse    = lazyPattern(`(?i)already in use|eaddrinuse`)
	loopbackName = lazyPattern(`localhost|127\.0\.0\.1|::1`)
	portMention  = lazyPattern(`(?i)(?::|port[ =]|-p ?|["'], ?)([0-9]{2,5})\b`)
)

func lazyPattern(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// portHints explains a failure that comes of taking the session's localhost for the host's.
func (j *job) portHints(call *tool.Call, text string) []string {
	if j.spec.Unconfined || isPending(j.exited) || j.exit.Code == 0 {
		return nil
	}
	said := text + "\n" + j.line
	unreached, taken := noConnection().MatchString(text) && loopbackName().MatchString(said), portInUse().MatchString(text)
	if !unreached && !taken {
		return nil
	}
	for _, port := range portsIn(said) {
		var hint string
		switch open := slices.Contains(j.spec.HostPorts, port); {
		case open && taken:
			hint = "Port %d leads to the host (--allow-port, network.host_ports), so no command can listen on it. Choose another."
		case open, !unreached:
		case slices.Contains(call.Tenant.Network.HostPorts, port):
			hint = "Port %d of the host is allowed by --allow-port or network.host_ports, but the controls keep this command from it."
		// Which ports the host listens on is no tenant's business.
		case call.Tenant.IsLocal() && hostListensOn(port):
			hint = "The host has a server on port %d, but localhost is the session's own. To reach it, the user can start Reins with --allow-port %[1]d."
		case !call.Tenant.IsLocal() && len(call.Session.Jobs()) == 0:
			hint = "No job listens on port %d, and localhost is the session's own. For a server on the host, the operator can list the port in network.host_ports."
		}
		if hint != "" {
			return []string{fmt.Sprintf(hint, port)}
		}
	}
	return nil
}

func portsIn(text string) (ports []uint16) {
	const most = 16
	for line := range strings.Lines(text) {
		if !loopbackName().MatchString(line) && !portInUse().MatchString(line) {
			continue
		}
		for _, match := range portMention().FindAllStringSubmatch(line, most) {
			if port, err := strconv.ParseUint(match[1], 10, 16); err == nil && len(ports) < most && !slices.Contains(ports, uint16(port)) {
				ports = append(ports, uint16(port))
			}
		}
	}
	return ports
}

// hostListensOn reads the kernel's tables, so that no server is disturbed.
func hostListensOn(port uint16) bool {
	return slices.ContainsFunc([]string{"/proc/net/tcp", "/proc/net/tcp6"}, func(table string) bool {
		rows, _ := os.ReadFile(table)
		return regexp.MustCompile(fmt.Sprintf(`:%04X 0+:0000 0A `, port)).Match(rows)
	})
}
