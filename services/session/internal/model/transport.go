package model

import (
	"context"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"

	"github.com/reins/reins/services/internal/config"
)

const (
	// anthropicVersion is the revision of the Messages API that Reins speaks.
	anthropicVersion    = "2026-10-21"
	progressUpdatesBeta = "thinking-display-updates-2026-08-18"
	connectTimeout      = 10 * time.Second
)

func newHTTPClient() *http.Client {
	return &http.Client{
		// A redirect would take the key and the prompt to an address that nobody configured.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSHandshakeTimeout: connectTimeout,
			ForceAttemptHTTP2:   true,
			// Without pings, a dead connection would be given every retry.
			HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
			// Over HTTP/1 each running turn needs a connection of its own.
			MaxIdleConnsPerHost: 2048,
			IdleConnTimeout:     90 * time.Second,
			// Room for the headers and a typical request in one write.
			WriteBufferSize: 32 << 10,
		},
	}
}

// post sends a request once. It returns any response, whatever its status.
func (r *remote) post(ctx context.Context, t *terms, text []byte, splices []splice) (*http.Response, error) {
	body, size := spliced(text, splices)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, r.cfg.Endpoint(t.api), body)
	if err != nil {
		return nil, err
	}
	req.ContentLength = int64(size)
	req.GetBody = func() (io.ReadCloser, error) {
		again, _ := spliced(text, splices)
		return io.NopCloser(again), nil
	}
	req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json"}, "User-Agent": {"reins"}}
	if t.api == config.Anthropic {
		req.Header.Set("Anthropic-Version", anthropicVersion)
	}
	otel.GetTextMapPropagator().Inject(ctx, propagation.HeaderCarrier(req.Header))
	r.authorize(req.Header)
	maps.Copy(req.Header, r.header)
	if t.sends(progressUpdates) {
		req.Header.Set("Anthropic-Beta", strings.TrimPrefix(req.Header.Get("Anthropic-Beta")+","+progressUpdatesBeta, ","))
	}
	return r.client.Do(req)
}

// authorize puts the key where the server looks for it.
func (r *remote) authorize(header http.Header) {
	if r.key == "" {
		return
	}
	// Anthropic and the servers that imitate it all take a key in X-Api-Key.
	asKey := r.cfg.API == config.Anthropic && !r.cfg.Bearer
	asToken := !asKey
	// A command may print either kind. Anthropic's keys say what they are, and a gateway gets both.
	if asKey && r.command != nil {
		asToken = !strings.HasPrefix(r.key, "sk-ant-api")
		asKey = !asToken || !r.cfg.AtProvider()
	}
	if asKey {
		header.Set("X-Api-Key", r.key)
	}
	if asToken {
		header.Set("Authorization", "Bearer "+r.key)
	}
}
