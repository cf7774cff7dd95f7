package config

import (
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/reins/reins/services/internal/textfile"
)

// The bounds of a secret's value. A shorter one would be found, and masked, in text that has nothing to do with it.
const (
	minSecretBytes = 8
	maxSecretBytes = 16 << 10
)

// A HostSecret is a credential that commands use without seeing it. They get a
// placeholder, for which the proxy puts the value into requests to its hosts.
type HostSecret struct {
	// Name is that of the variable that holds the placeholder.
	Name     string `toml:"-"`
	FromEnv  string `toml:"from_env"`
	FromFile string `toml:"from_file"`
	// Hosts are written as in [Network.Allow], but "*" is not one, and each may end in ":PORT".
	Hosts []string `toml:"hosts"`

	fromEnv Secret
}

// Placeholder is the same in every run, so a command may save it in a file. It needs
// no escaping in a URL, and holds no other secret's placeholder.
func (h *HostSecret) Placeholder() string { return "reins-secret-" + h.Name + "-placeholder" }

// IsFor reports whether a host, in its normal spelling, is one of the secret's on some port.
func (h *HostSecret) IsFor(host string) bool { return len(h.portsOf(host)) > 0 }

// MayGoTo reports whether the secret may be sent to a port of a host. An entry with no port means
// any on which a certificate proves the host. In the clear it means 80, since anyone may listen on another.
func (h *HostSecret) MayGoTo(host, port string, encrypted bool) bool {
	ports := h.portsOf(host)
	return slices.Contains(ports, port) || slices.Contains(ports, "") && (encrypted || port == "80")
}

// portsOf returns the port, or "", of each entry that matches a host.
func (h *HostSecret) portsOf(host string) (ports []string) {
	for _, entry := range h.Hosts {
		pattern, port := cutPort(entry)
		if suffix, wild := strings.CutPrefix(pattern, "*"); host == pattern || wild && strings.HasSuffix(host, suffix) {
			ports = append(ports, port)
		}
	}
	return ports
}

// cutPort returns the whole entry as the host unless it ends in a valid port.
func cutPort(entry string) (host, port string) {
	host, port, _ = net.SplitHostPort(entry)
	number, err := ParsePort(port)
	if err != nil {
		return entry, ""
	}
	return host, fmt.Sprint(number)
}

// Value reads the secret as it is now. Its errors may be shown to a tenant.
func (h *HostSecret) Value() (Secret, error) {
	value, source := h.fromEnv.Reveal(), "the variable that its from_env names"
	if h.FromFile != "" {
		text, err := textfile.Read(h.FromFile)
		if source = "the file that its from_file names"; err != nil {
			return Secret{}, fmt.Errorf("the secret %s is missing: Reins cannot read %s", h.Name, source)
		}
		value = strings.TrimSpace(text)
	}
	switch {
	case value == "":
		return Secret{}, fmt.Errorf("the secret %s is missing: Reins finds nothing in %s", h.Name, source)
	case len(value) < minSecretBytes || len(value) > maxSecretBytes || strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r == 0x7f }):
		return Secret{}, fmt.Errorf("the secret %s cannot be used: %s must hold one line of %d to %d bytes", h.Name, source, minSecretBytes, maxSecretBytes)
	}
	return NewSecret(value), nil
}

func (h *HostSecret) resolve(s section, name string) {
	h.Name = name
	upper := strings.ToUpper(name)
	switch {
	case strings.Trim(upper, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") != "" || len(upper) != len(name) || strings.IndexAny(name, "0123456789") == 0:
		s.fail("a secret is named after the variable that commands get, such as NPM_TOKEN")
	case slices.Contains([]string{"PATH", "HOME", "TMPDIR", "SHELL", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"}, upper):
		s.fail("the sandbox needs that variable for itself; choose another name")
	}
	if (h.FromEnv == "") == (h.FromFile == "") {
		s.fail("needs either from_env or from_file")
	}
	h.fromEnv = s.secret("from_env", h.FromEnv)
	s.secretPath(&h.FromFile)
	if len(h.Hosts) == 0 {
		s.fail(`needs hosts, such as ["registry.example.com"]`)
	}
	for i, typed := range h.Hosts {
		pattern, port := cutPort(strings.TrimSpace(typed))
		host, ok := NormalHost(pattern)
		if h.Hosts[i] = host; port != "" {
			h.Hosts[i] = net.JoinHostPort(host, port)
		}
		if !ok {
			// The error gives only its place, since a URL pasted here may hold the value.
			s.in("hosts").fail(`entry %d is not a host; write it like "example.com", "*.example.com" or "example.com:8443", in ASCII and with no scheme or path`, i+1)
		} else if strings.HasPrefix(host, "*") && strings.Count(host, ".") < 2 {
			s.in("hosts").fail("%q would send the secret to anyone; name the host", host)
		}
	}
}
