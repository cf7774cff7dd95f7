package capability

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"

	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/egress"
)

// closeWait is how long a server gets to hear that its session has ended.
const closeWait = 500 * time.Millisecond

// A remote is a server that is reached by streamable HTTP.
type remote struct {
	mcp.StreamableClientTransport
	origin    *url.URL
	headers   map[string]string
	version   atomic.Pointer[string] // behind a tap, the SDK's transport does not learn it
	transport http.RoundTripper
	open      context.Context // ends when the link is closed
	abort     context.CancelFunc
}

func dial(server *config.MCP, tenant *config.Tenant) (link, error) {
	headers, err := server.Headers()
	if err != nil {
		return nil, err
	}
	origin, err := url.Parse(server.URL)
	if err != nil {
		return nil, err
	}
	guard := &egress.Guard{Allow: func(context.Context, string) error { return nil }, Private: tenant.Network.Private}
	if tenant.IsLocal() {
		// The operator spelled this address out for their own use.
		guard.Private = slices.Concat(guard.Private, server.Addresses())
	}
	r := &remote{origin: origin, headers: headers, transport: guard.Transport()}
	r.open, r.abort = context.WithCancel(context.Background())
	r.Endpoint, r.HTTPClient = server.URL, &http.Client{Transport: r}
	r.MaxRetries, r.DisableStandaloneSSE, r.MaxEventSize = 2, true, maxMessage
	return r, nil
}

// A statusError is an HTTP error in answer to a request.
type statusError struct {
	code    int
	said    string
	expired bool // the server no longer knows the session, and so did not act on the request
}

func (e *statusError) Error() string {
	text := fmt.Sprintf("HTTP %d %s", e.code, http.StatusText(e.code))
	if e.said != "" {
		text += ": " + e.said
	}
	return text
}

// RoundTrip turns an HTTP error into a failure of the one request. The SDK would
// end the session for most, and with it the other calls and the server's state.
func (r *remote) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := r.send(req)
	if err != nil || resp.StatusCode < http.StatusBadRequest || req.Method != http.MethodPost || exchangeOf(req.Context()) == nil {
		return resp, err
	}
	defer resp.Body.Close()
	said, _ := io.ReadAll(resp.Body) // What arrived is all there is to show.
	var answer struct{ Error *jsonrpc.Error }
	if json.Unmarshal(said, &answer) == nil && answer.Error != nil {
		said = []byte(describe(answer.Error))
	}
	return nil, &statusError{code: resp.StatusCode, said: strings.TrimSpace(string(said)), expired: r.expired(req, resp.StatusCode)}
}

// expired reports whether status was about the request's session. The protocol
// has 404 for a session that has ended, and many servers send 400. A tool that
// has run may fail with either, so it counts only if a listing fails alike.
func (r *remote) expired(req *http.Request, status int) bool {
	if req.Header.Get("Mcp-Session-Id") == "" || status != http.StatusNotFound && status != http.StatusBadRequest {
		return false
	}
	listing := fmt.Sprintf(`{"jsonrpc":"2.0","id":%q,"method":"tools/list","params":{}}`, rand.Text())
	probe := req.Clone(req.Context())
	probe.Body, probe.GetBody, probe.ContentLength = io.NopCloser(strings.NewReader(listing)), nil, int64(len(listing))
	resp, err := r.send(probe)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode == status
}

// send adds the operator's headers, which no redirect may carry elsewhere.
func (r *remote) send(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme != r.origin.Scheme || req.URL.Host != r.origin.Host {
		return nil, errors.New("it redirects to another server; put that server's URL in the config")
	}
	if r.open.Err() != nil {
		return nil, errStopped
	}
	ctx, cancel := context.WithCancel(req.Context())
	detach := context.AfterFunc(r.open, cancel)
	req = req.Clone(ctx)
	if version := r.version.Load(); version != nil {
		req.Header.Set("Mcp-Protocol-Version", *version)
	}
	otel.GetTextMapPropagator().Inject(ctx, propagation.HeaderCarrier(req.Header))
	for name, value := range r.headers {
		req.Header.Set(name, value)
	}
	resp, err := r.transport.RoundTrip(req)
	if err != nil {
		detach()
		cancel()
		return nil, err
	}
	resp.Body = body{http.MaxBytesReader(nil, resp.Body, maxMessage), func() { detach(); cancel() }}
	return resp, nil
}

type body struct {
	io.ReadCloser
	closed func()
}

func (b body) Close() error {
	defer b.closed()
	return b.ReadCloser.Close()
}

func (r *remote) setVersion(version string) { r.version.Store(&version) }

func (*remote) unread() bool { return false }

func (r *remote) close(session *mcp.ClientSession) {
	if session != nil {
		defer time.AfterFunc(closeWait, r.abort).Stop()
		_ = session.Close()
	}
	r.abort()
}

func (*remote) lastWords() string { return "" }

func (r *remote) secrets() (all []string) {
	for _, value := range r.headers {
		// Of "Bearer KEY", the key.
		all = append(all, value[strings.LastIndexByte(value, ' ')+1:])
	}
	// Some servers take their key in the URL, which errors repeat.
	return append(all, r.origin.RawQuery)
}
