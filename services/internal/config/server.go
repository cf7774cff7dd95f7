package config

import (
	"cmp"
	"net/url"
	"strings"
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
	// CORSOrigins are the other sites whose pages may call the API, as browsers spell them.
	CORSOrigins []string `toml:"cors_origins"`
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
	for i, origin := range v.CORSOrigins {
		if v.CORSOrigins[i] = spellOrigin(origin); v.CORSOrigins[i] == "" {
			s.in("cors_origins").fail("%q is not an origin, such as https://tools.example.com; it has no path and no *", origin)
		}
	}
	s.duration("drain_timeout", &v.DrainTimeout, 25*time.Second)
	if !s.has("handover_window") {
		v.HandoverWindow.Duration = 2 * time.Minute
	} else if v.HandoverWindow.Duration < 0 {
		s.in("handover_window").fail("must not be negative; 0 turns it off")
	}
}

// spellOrigin returns what a browser sends for a site, or "" if that is none.
func spellOrigin(site string) string {
	u, err := url.Parse(strings.ToLower(strings.TrimSuffix(site, "/")))
	if err != nil {
		return ""
	}
	origin, usualPort := url.URL{Scheme: u.Scheme, Host: u.Host}, map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	if *u != origin || usualPort == "" || u.Hostname() == "" || strings.Contains(u.Host, "*") {
		return ""
	}
	return strings.TrimSuffix(origin.String(), usualPort)
}

func (t *TLS) resolve(s section) {
	if (t.Cert == "") != (t.Key == "") {
		s.fail("needs both cert and key")
	}
	s.path(&t.Cert)
	s.secretPath(&t.Key)
	s.path(&t.CA)
}
