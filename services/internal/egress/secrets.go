package egress

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/reins/reins/services/internal/config"
)

// Secrets are a tenant's secrets, as one guard handles them. Whatever comes from a
// secret's hosts is masked, since a server may repeat what an earlier request sent.
type Secrets struct {
	Vault *Vault
	// Tenant returns the settings as they are now, since a job outlives a reload.
	Tenant func() *config.Tenant
	// Authority, if set, opens the tunnels to the secrets' hosts.
	Authority *Authority
	// Use, if set, lets values take the place of placeholders. It is asked before each use.
	Use func(ctx context.Context, host, name string) error
}

// forHost returns the secrets that name a host. A guard with no Secrets has none.
func (s *Secrets) forHost(host string) (tenant *config.Tenant, secrets []*config.HostSecret) {
	if s == nil {
		return nil, nil
	}
	tenant = s.Tenant()
	for _, name := range config.Names(tenant.Secrets) {
		if tenant.Secrets[name].IsFor(host) {
			secrets = append(secrets, tenant.Secrets[name])
		}
	}
	return tenant, secrets
}

// insert puts values into a request that is the caller's own copy, and may make its route
// direct. It returns the mask for the answer, which is nil if the host has no secrets.
func (s *Secrets) insert(req *http.Request, route *Route) (*mask, error) {
	tenant, secrets := s.forHost(route.host)
	if len(secrets) == 0 {
		return nil, nil
	}
	if req.Host != "" && !route.isNamedBy(req.Host) {
		return nil, errors.New("the request's Host header names another host or port, which is not allowed for a host that has secrets")
	}
	var hidden []string
	for _, secret := range secrets {
		value, missing := secret.Value()
		for _, known := range s.Vault.remember(secretKey{tenant.Name, secret.Name}, value) {
			hidden = append(hidden, known, passwordIn(known))
		}
		if s.Use == nil {
			continue
		}
		encoded, used := replace(req.Header, secret.Placeholder(), value.Reveal())
		switch {
		case !used:
			continue
		case missing != nil:
			return nil, missing
		case req.URL.Scheme != "https":
			untrusted := func(addr netip.Addr) bool { return !within(addr, tenant.Network.Trusted) }
			route.Proxy = nil // The host's proxy would see the value.
			if len(route.Addrs) == 0 || slices.ContainsFunc(route.Addrs, untrusted) {
				return nil, fmt.Errorf("the secret %s would travel unencrypted; use https, or have the operator list the host's address in network.allow_private", secret.Name)
			}
		}
		if !secret.MayGoTo(route.host, route.port, req.URL.Scheme == "https") {
			return nil, fmt.Errorf("the secret %s is not for port %s of that host; the operator can add %q to its hosts",
				secret.Name, route.port, net.JoinHostPort(route.host, route.port))
		}
		if err := s.Use(req.Context(), route.host, secret.Name); err != nil {
			return nil, err
		}
		hidden = append(hidden, encoded...)
	}
	return newMask(hidden...), nil
}

// isNamedBy judges a Host header, since a shared front end passes a request on to whichever site that names.
func (r Route) isNamedBy(header string) bool {
	named := url.URL{Host: header}
	host, _ := config.NormalHost(named.Hostname())
	return host == r.host && cmp.Or(named.Port(), r.port) == r.port
}

// replace puts a value in each place of a placeholder, inside Basic authentication
// too. It returns the credentials that it has encoded anew.
func replace(header http.Header, placeholder, value string) (encoded []string, used bool) {
	for _, lines := range header {
		for i, line := range lines {
			scheme, credential, _ := strings.Cut(line, " ")
			pair, err := base64.RawStdEncoding.DecodeString(strings.Trim(credential, " ="))
			if err == nil && strings.EqualFold(scheme, "Basic") && strings.Contains(string(pair), placeholder) {
				credential = base64.StdEncoding.EncodeToString([]byte(strings.ReplaceAll(string(pair), placeholder, value)))
				lines[i], encoded, used = scheme+" "+credential, append(encoded, credential), true
			} else if strings.Contains(line, placeholder) {
				lines[i], used = strings.ReplaceAll(line, placeholder, value), true
			}
		}
	}
	return encoded, used
}
