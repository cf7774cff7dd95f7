package egress

import (
	"net/netip"
	"slices"
	"strings"
)

// public reports whether an address belongs to the Internet at large.
func public(addr netip.Addr) bool {
	addr = addr.Unmap()
	if !addr.IsGlobalUnicast() || addr.IsPrivate() || addr.Zone() != "" {
		return false
	}
	in := func(ranges ...string) bool {
		for _, r := range ranges {
			if netip.MustParsePrefix(r).Contains(addr) {
				return true
			}
		}
		return false
	}
	bytes := addr.As16()
	switch {
	case addr.Is4():
		return !in(
			"0.0.0.0/8",        // this network
			"100.64.0.0/10",    // carriers, overlay networks and some clouds' metadata
			"168.63.129.16/32", // Azure's host agent
			"192.0.0.0/24",     // protocol assignments
			"198.18.0.0/15",    // benchmarks, and the stand-in addresses of some VPNs
			"240.0.0.0/4",      // reserved
		)
	case in("64:ff9b::/96"): // NAT64 and 6to4 stand for the IPv4 address inside them
		return public(netip.AddrFrom4([4]byte(bytes[12:])))
	case in("2002::/16"):
		return public(netip.AddrFrom4([4]byte(bytes[2:6])))
	default:
		return in("2000::/3") && !in("2001::/32") // Teredo
	}
}

// publicName reports whether a name could be one of the Internet's. Other resolvers
// take a name such as "127.1" for an address, and complete one that has no dot.
func publicName(host string) bool {
	dot := strings.LastIndexByte(host, '.')
	top := host[dot+1:]
	return dot > 0 && top[0] >= 'a' && !slices.Contains([]string{"localhost", "localdomain", "local", "internal", "arpa"}, top)
}
