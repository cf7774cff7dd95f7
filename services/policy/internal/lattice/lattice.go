// Package lattice is the algebra of capabilities. Each limit on an agent is a
// Caps, and what the agent may do is the meet of them all, so adding a limit
// can never allow more.
package lattice

import (
	"math"
	"slices"
)

// Caps is a set of capabilities. The zero value allows nothing.
type Caps struct {
	Read, Write Paths
	Programs    Programs
	// A host is in reach if it is in Hosts and not in DeniedHosts.
	Hosts, DeniedHosts Hosts
	// Ports are those of the host's own loopback.
	Ports Ports
	// Tools are the external ones.
	Tools Tools
	// Calls is how many tool calls a turn may make.
	Calls     uint32
	Abilities Abilities
}

// Abilities is a set of things that are allowed or not, with no degrees. The
// user of the package gives the bits their meaning.
type Abilities uint64

// Has reports whether a includes all of b.
func (a Abilities) Has(b Abilities) bool { return a&b == b }

// Top allows everything. It is the identity of Meet.
func Top() Caps {
	return Caps{
		Read:      Paths{everything},
		Write:     Paths{everything},
		Programs:  Programs{everything},
		Hosts:     Hosts{everything},
		Ports:     Ports{everything},
		Tools:     Tools{everything},
		Calls:     math.MaxUint32,
		Abilities: math.MaxUint64,
	}
}

// Meet returns what both c and d allow.
func (c Caps) Meet(d Caps) Caps {
	return Caps{
		Read:        c.Read.Meet(d.Read),
		Write:       c.Write.Meet(d.Write),
		Programs:    c.Programs.Meet(d.Programs),
		Hosts:       c.Hosts.Meet(d.Hosts),
		DeniedHosts: c.DeniedHosts.Join(d.DeniedHosts),
		Ports:       c.Ports.Meet(d.Ports),
		Tools:       c.Tools.Meet(d.Tools),
		Calls:       min(c.Calls, d.Calls),
		Abilities:   c.Abilities & d.Abilities,
	}
}

// Reaches reports whether c allows a connection to host.
func (c Caps) Reaches(host string) bool { return c.Hosts.Has(host) && !c.DeniedHosts.Has(host) }

// ReachesPort reports whether c allows a connection to a port of the host. Denying the
// host by any of its names denies its ports.
func (c Caps) ReachesPort(port string) bool {
	return c.Ports.Has(port) && !slices.ContainsFunc([]string{"localhost", "127.0.0.1", "::1"}, c.DeniedHosts.Has)
}

// Reach returns the host patterns that are at least partly in reach.
func (c Caps) Reach() Hosts { return c.Hosts.Outside(c.DeniedHosts) }
