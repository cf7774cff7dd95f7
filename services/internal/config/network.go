package config

import (
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/reins/reins/services/internal/toolchain"
)

// Network says which hosts agents reach under workspace-write.
type Network struct {
	// Allow lists hosts in lower case: "a.example.com", "*.example.com", an address, or "*".
	Allow []string `toml:"allow"`
	// Ask lists, like Allow, the hosts that a member may grant when the agent asks for them.
	Ask []string `toml:"ask"`
	// HostPorts lists the TCP ports of the host's loopback that commands reach as their own. It is never inherited.
	HostPorts []uint16 `toml:"host_ports"`
	// AllowPrivate is the text of Private.
	AllowPrivate []string `toml:"allow_private"`
	// Private lists the loopback, private and link-local ranges that an
	// allowed host may resolve to.
	Private []netip.Prefix `toml:"-"`
	// Trusted is the part of Private that allow_private lists. A secret may go there unencrypted.
	Trusted []netip.Prefix `toml:"-"`
}

// resolve inherits each list that the tenant does not write for itself.
func (n *Network) resolve(s section, shared Network) {
	s.hosts("allow", n.Allow)
	inherit(s, "allow", &n.Allow, shared.Allow)
	s.ports("host_ports", n.HostPorts)
	s.hosts("ask", n.Ask)
	inherit(s, "ask", &n.Ask, shared.Ask)
	inherit(s, "allow_private", &n.AllowPrivate, shared.AllowPrivate)
	// An address that the operator spells out in allow or ask need not be listed twice.
	for _, host := range slices.Concat(n.Allow, n.Ask) {
		n.Private = append(n.Private, parseRanges(host)...)
	}
	for _, text := range n.AllowPrivate {
		prefixes := parseRanges(text)
		if prefixes == nil && s.has("allow_private") {
			s.in("allow_private").fail("%q is not an address or a range such as 10.0.0.0/8", text)
		}
		n.Private, n.Trusted = append(n.Private, prefixes...), append(n.Trusted, prefixes...)
	}
}

// ProxyPort is where commands find the proxy. It is above the ports that the kernel hands out by itself.
const ProxyPort = 61080

func (s section) ports(key string, list []uint16) {
	for _, port := range list {
		if port == 0 || port == ProxyPort {
			s.in(key).fail("%d cannot be used; a port is from 1 to 65535, and %d is the sandbox's proxy", port, ProxyPort)
		}
	}
}

// IsLoopback reports whether host, a name or an address, is this machine alone.
func IsLoopback(host string) bool {
	ranges := parseRanges(host)
	return len(ranges) > 0 && ranges[0].IsSingleIP() && ranges[0].Addr().IsLoopback()
}

func parseRanges(text string) []netip.Prefix {
	text = strings.TrimSpace(text)
	if text == "localhost" {
		return slices.Concat(parseRanges("127.0.0.1"), parseRanges("::1"))
	}
	if addr, err := netip.ParseAddr(text); err == nil {
		return []netip.Prefix{netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen())}
	}
	if prefix, err := netip.ParsePrefix(text); err == nil {
		return []netip.Prefix{prefix.Masked()}
	}
	return nil
}

// hosts normalises host patterns. A URL or a port is refused, since a rule
// that never matches would be a hole in a list of denials.
func (s section) hosts(key string, list []string) {
	copy(list, s.rules(key, list, hostRule))
}

// applyHostFlags adds --allow-host. Whoever passes it is the operator, so an
// address that it spells out may be a private one.
func (n *Network) applyHostFlags(s section, flags []string) {
	for _, flag := range flags {
		hosts, err := toolchain.Hosts(flag, os.Environ())
		if err != nil {
			s.in("--allow-host").fail("%v", err)
		}
		s.hosts("--allow-host", hosts)
		n.Allow = slices.Concat(n.Allow, hosts)
		for _, host := range hosts {
			n.Private = slices.Concat(n.Private, parseRanges(host))
		}
	}
}
