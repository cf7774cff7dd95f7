// Package egress is the way out to the network for commands, web_fetch, git URLs, MCP URLs and webhooks.
//
// Every connection is judged twice: its host by name, before any lookup, so that a refused name
// leaks nothing through DNS; and then the very address that is dialled. Only then is the
// host's own proxy, if it has one, asked to carry it.
package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/reins/reins/services/internal/config"
)

const dialTimeout = 30 * time.Second

// Guard makes the connections that its rules allow.
type Guard struct {
	// Allow judges a host, given in lower case and without a port. Its error is the reason.
	Allow func(ctx context.Context, host string) error
	// Private lists the addresses that may be reached although they are not public.
	Private []netip.Prefix
	// Refused, if set, hears of each refusal.
	Refused func(*Refusal)
	// Secrets is optional.
	Secrets *Secrets

	// These stand in for the host's resolver and for the proxies of its environment.
	lookup   lookupFunc
	proxyFor func(*url.URL) (*url.URL, error)
}

// Refusal is a connection that the rules did not allow.
type Refusal struct {
	Host string
	// Reason says why, and what can be done.
	Reason error
}

func (r *Refusal) Error() string { return r.Reason.Error() }

func (r *Refusal) Unwrap() error { return r.Reason }

// Route is how a host that the rules allow is reached.
type Route struct {
	// Addrs are its allowed addresses. There are none if only the proxy can look it up.
	Addrs []netip.Addr
	// Proxy is nil for a direct connection.
	Proxy *url.URL

	host, port string
}

// Check judges the host of an http or https URL. A [*Refusal] says that the rules forbid it.
func (g *Guard) Check(ctx context.Context, target *url.URL) (Route, error) {
	typed := target.Hostname()
	host, ok := config.NormalHost(typed)
	if !ok || len(host) > 253 || strings.ContainsAny(typed, "*%") { // a pattern, or an address with a zone
		return Route{}, fmt.Errorf("%.100q is not a host name", typed)
	}
	if err := g.Allow(ctx, host); err != nil {
		return Route{}, g.refuse(host, err)
	}
	route := Route{host: host, port: cmp.Or(target.Port(), defaultPort(target.Scheme))}
	var err error
	if route.Proxy, err = g.proxyOf(target.Scheme, route); err != nil {
		return Route{}, err
	}
	found := g.resolve(ctx, route)
	if err := ctx.Err(); err != nil {
		return Route{}, err
	}
	for _, addr := range found {
		if addr = addr.Unmap(); public(addr) || within(addr, g.Private) {
			route.Addrs = append(route.Addrs, addr)
		} else if route.Proxy != nil {
			// The proxy looks the name up for itself, and could pick this address.
			return Route{}, g.refuseAddress(host, addr)
		}
	}
	switch {
	case len(found) > 0 && len(route.Addrs) == 0:
		return Route{}, g.refuseAddress(host, found[0].Unmap())
	case len(found) == 0 && (route.Proxy == nil || !publicName(host)):
		// The resolver's own error would name the server's DNS.
		return Route{}, fmt.Errorf("the host %s was not found", host)
	}
	return route, nil
}

func defaultPort(scheme string) string {
	if scheme == "http" {
		return "80"
	}
	return "443"
}

func within(addr netip.Addr, ranges []netip.Prefix) bool {
	return slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(addr) })
}

func (g *Guard) resolve(ctx context.Context, route Route) []netip.Addr {
	lookup := g.lookup
	if lookup == nil {
		lookup = net.DefaultResolver.LookupNetIP
	}
	if route.Proxy != nil {
		return behindProxy.resolve(ctx, lookup, route.host)
	}
	found, _ := lookup(ctx, "ip", route.host)
	return found
}

func (g *Guard) refuseAddress(host string, addr netip.Addr) error {
	return g.refuse(host, fmt.Errorf("%s leads to %s, which is not a public address; the operator can list that address in network.allow_private", host, addr))
}

func (g *Guard) refuse(host string, reason error) error {
	refusal := &Refusal{Host: host, Reason: reason}
	if g.Refused != nil {
		g.Refused(refusal)
	}
	return refusal
}

// dial connects along the route, and never looks the host up again.
func (r Route) dial(ctx context.Context) (net.Conn, error) {
	if r.Proxy != nil {
		return dialThrough(ctx, r.Proxy, net.JoinHostPort(r.host, r.port))
	}
	// Each gets a share of the time, so that a dead IPv6 route does not use it all.
	dialer := net.Dialer{Timeout: max(dialTimeout/time.Duration(len(r.Addrs)), 3*time.Second)}
	var failures []error
	for _, addr := range r.Addrs {
		conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(addr.String(), r.port))
		if err == nil {
			return conn, nil
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

// send makes one request along the route, on a connection of its own. With raw,
// a compressed body is neither asked for nor unpacked.
func (r Route) send(req *http.Request, raw bool) (*http.Response, error) {
	transport := &http.Transport{DisableKeepAlives: true, DisableCompression: raw, TLSHandshakeTimeout: dialTimeout}
	if r.Proxy != nil && req.URL.Scheme == "http" {
		return sendThrough(r.Proxy, transport, req)
	}
	transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return r.dial(ctx) }
	return transport.RoundTrip(req)
}

// Transport returns a transport that goes through the guard. It keeps no connection, so that
// each request, a redirected one too, is judged under the rules of its time.
func (g *Guard) Transport() http.RoundTripper { return transport{guard: g} }

// Client returns a client on [Guard.Transport].
func (g *Guard) Client() *http.Client { return &http.Client{Transport: g.Transport()} }

type transport struct {
	guard *Guard
	raw   bool
}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	route, mask, err := t.guard.admit(req)
	switch {
	case err != nil:
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	case mask == nil:
		return route.send(req, t.raw)
	}
	return mask.roundTrip(req, func(req *http.Request) (*http.Response, error) { return route.send(req, true) })
}

// admit judges a request, and puts secrets into it.
func (g *Guard) admit(req *http.Request) (Route, *mask, error) {
	route, err := g.Check(req.Context(), req.URL)
	if err != nil {
		return Route{}, nil, err
	}
	mask, err := g.Secrets.insert(req, &route)
	if err != nil {
		return Route{}, nil, g.refuse(route.host, err)
	}
	return route, mask, nil
}
