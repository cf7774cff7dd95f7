package config

import (
	"cmp"
	"time"
)

// DefaultListen is the address of the public API when none is given.
const DefaultListen = "127.0.0.1:7070"

// Server configures the public API.
type Server struct {
	Listen string `toml:"listen"`
	TLS    TLS    `toml:"tls"`
	// Mesh states that something else encrypts all traffic to and between the
	// services, which may then use plain text beyond loopback.
	Mesh bool `toml:"mesh"`
	// DrainTimeout is how long running steps get to finish after SIGTERM.
	DrainTimeout Duration `toml:"drain_timeout"`
	// HandoverWindow is how long after SIGTERM the next server goes on with the work. 0 is never.
	HandoverWindow Duration `toml:"handover_window"`
}

// TLS names PEM files. Cert and Key come together.
type TLS struct {
	Cert string `toml:"cert"`
	Key  string `toml:"key"`
	// CA signs the other side's certificate.
	CA string `toml:"ca"`
}

func (v *Server) resolve(s section) {
	v.Listen = cmp.Or(v.Listen, DefaultListen)
	s.address("listen", v.Listen)
	v.TLS.resolve(s.in("tls"))
	if v.TLS.CA != "" && v.TLS.Cert == "" {
		s.in("tls").fail("needs cert and key")
	}
	s.duration("drain_timeout", &v.DrainTimeout, 25*time.Second)
	if !s.has("handover_window") {
		v.HandoverWindow.Duration = 2 * time.Minute
	} else if v.HandoverWindow.Duration < 0 {
		s.in("handover_window").fail("must not be negative; 0 turns it off")
	}
}

func (t *TLS) resolve(s section) {
	if (t.Cert == "") != (t.Key == "") {
		s.fail("needs both cert and key")
	}
	s.path(&t.Cert)
	s.secretPath(&t.Key)
	s.path(&t.CA)
}
