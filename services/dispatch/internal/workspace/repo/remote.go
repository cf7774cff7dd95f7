package repo

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/egress"
	"github.com/reins/reins/services/internal/fault"
)

// A Remote is a repository that a tenant named, and the way to sign in to it.
type Remote struct {
	url     *url.URL
	token   config.Secret
	basic   config.Secret // the user and token, encoded for the header
	guard   *egress.Guard
	private []netip.Prefix
}

// NewRemote checks a URL. Private lists the non-public addresses that it may lead to.
func NewRemote(rawURL string, credential *reinsv1.GitCredential, private []netip.Prefix) (*Remote, error) {
	// These errors never repeat the URL, which may hold a password.
	u, err := url.Parse(strings.TrimSpace(rawURL))
	switch {
	case err != nil || len(rawURL) > 2048 || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http":
		return nil, fault.New(fault.InvalidArgument, "the git URL must look like https://example.com/team/project.git; ssh and local paths are not supported")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return nil, fault.New(fault.InvalidArgument, "the git URL is stored, so it cannot hold a user, a password or a query; pass those as the credential")
	}
	anyHost := func(context.Context, string) error { return nil }
	r := &Remote{url: u, guard: &egress.Guard{Allow: anyHost, Private: private}, private: private}
	// A token read from a file ends in a newline.
	if token := strings.TrimSpace(credential.GetToken()); token != "" {
		pair := cmp.Or(credential.GetUsername(), "x-access-token") + ":" + token
		r.token, r.basic = config.NewSecret(token), config.NewSecret(base64.StdEncoding.EncodeToString([]byte(pair)))
	}
	return r, nil
}

// String returns the URL.
func (r *Remote) String() string { return r.url.String() }

// check refuses an address that is out of bounds, and a credential that would
// cross a public network in the clear.
func (r *Remote) check(ctx context.Context) error {
	route, err := r.guard.Check(ctx, r.url)
	if err != nil {
		return r.unreachable(err)
	}
	public := func(addr netip.Addr) bool {
		return !slices.ContainsFunc(r.private, func(p netip.Prefix) bool { return p.Contains(addr.Unmap()) })
	}
	if r.url.Scheme == "http" && r.token.Reveal() != "" && (route.Proxy != nil || slices.ContainsFunc(route.Addrs, public)) {
		return fault.New(fault.InvalidArgument, "a credential for %s would travel unencrypted; use an https URL", r.url.Host)
	}
	return nil
}

func (r *Remote) unreachable(err error) error {
	reason := fault.GitUnreachable
	if _, refused := errors.AsType[*egress.Refusal](err); refused {
		reason = fault.GitAddressRefused
	}
	return fault.New(reason, "cannot reach %s: %v", r, err)
}

// redact removes the credential from what a server said, in case it was echoed.
func (r *Remote) redact(text string) string {
	if r.token.Reveal() == "" {
		return text
	}
	return strings.NewReplacer(r.basic.Reveal(), "[credential]", r.token.Reveal(), "[credential]").Replace(text)
}

// signer adds the credential to requests for the remote's own scheme, host and
// port, and so to none that a redirect sends elsewhere.
type signer struct {
	remote *Remote
	next   http.RoundTripper
}

func (s signer) RoundTrip(req *http.Request) (*http.Response, error) {
	if own := s.remote.url; req.URL.Scheme == own.Scheme && req.URL.Host == own.Host && s.remote.token.Reveal() != "" {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", "Basic "+s.remote.basic.Reveal())
	}
	return s.next.RoundTrip(req)
}
