package model

import (
	"bytes"
	"cmp"
	"context"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/reins/reins/services/internal/config"
)

// anthropicVersion is the revision of the Messages API that Reins speaks.
const anthropicVersion = "2026-10-21"

func newHTTPClient() *http.Client {
	return &http.Client{
		// A redirect would take the key and the prompt to an address that nobody configured.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: 15 * time.Second}).DialContext,
			TLSHandshakeTimeout: 15 * time.Second,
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

// endpoint is the URL that a backend's requests go to.
func endpoint(cfg *config.Backend) string {
	root, path := "https://api.openai.com/v1", "/chat/completions"
	switch cfg.API {
	case config.OpenAIResponses:
		path = "/responses"
	case config.Anthropic:
		root, path = "https://api.anthropic.com", "/v1/messages"
	}
	// Azure and some gateways take a query.
	base, query, _ := strings.Cut(cfg.BaseURL, "?")
	return strings.TrimSuffix(cmp.Or(base, root)+path+"?"+query, "?")
}

// post sends a request once. It returns any response, whatever its status.
func (r *remote) post(ctx context.Context, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint(r.cfg), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json"}, "User-Agent": {"reins"}}
	if r.cfg.API == config.Anthropic {
		req.Header.Set("Anthropic-Version", anthropicVersion)
	}
	switch {
	case r.key == "":
	case r.cfg.API == config.Anthropic:
		// Anthropic and the servers that imitate it all take this header.
		req.Header.Set("X-Api-Key", r.key)
	default:
		req.Header.Set("Authorization", "Bearer "+r.key)
	}
	return r.client.Do(req)
}
