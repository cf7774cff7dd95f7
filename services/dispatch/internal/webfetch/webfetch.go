// Package webfetch holds the web_fetch tool.
package webfetch

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/html/charset"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/internal/clip"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/egress"
	"github.com/reins/reins/services/internal/toolspec"
)

const (
	maxBody = 8 << 20
	timeout = time.Minute
)

//go:embed web_fetch.txt
var description string

type arguments struct {
	URL    string `json:"url"`
	Offset int    `json:"offset,omitempty" min:"0" doc:"The byte of a long page to go on from."`
}

// Tool returns web_fetch.
func Tool() tool.Tool {
	return toolspec.Define("web_fetch", reinsv1.ToolKind_TOOL_KIND_FETCH, description, prepare)
}

func prepare(call *tool.Call, args arguments) (tool.Plan, error) {
	target, err := url.Parse(strings.TrimSpace(args.URL))
	if err != nil || target.Scheme != "http" && target.Scheme != "https" || target.Hostname() == "" {
		return tool.Plan{}, fmt.Errorf("url must start with http:// or https:// and name a host, and %.100q does not", args.URL)
	}
	host, _ := config.NormalHost(target.Hostname()) // policy refuses one that is malformed
	return tool.Plan{
		Actions: []*reinsv1.Action{tool.Host(host)},
		Run: func(ctx context.Context, permit *tool.Permit) (*reinsv1.ToolResult, error) {
			guard := permit.Guard(call.Tenant)
			ask := guard.Allow
			guard.Allow = func(ctx context.Context, next string) error {
				if next == host { // policy has just allowed it
					return nil
				}
				return ask(ctx, next)
			}
			result, err := fetch(ctx, guard.Client(), target, args.Offset, call.Tenant.Limits.ToolOutputBytes)
			if refusal, ok := errors.AsType[*egress.Refusal](err); ok {
				text := fmt.Sprintf("Denied: the request led to %s, which is blocked: %v", refusal.Host, refusal)
				return toolspec.Result(reinsv1.CallStatus_CALL_STATUS_DENIED, text), nil
			}
			return result, err
		},
	}, nil
}

func fetch(ctx context.Context, client *http.Client, target *url.URL, offset, limit int) (*reinsv1.ToolResult, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", "reins")
	req.Header.Set("Accept", "text/markdown, text/html;q=0.9, text/*;q=0.8, */*;q=0.5")
	client.Timeout = timeout
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxBody+1))
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", resp.Request.URL.Redacted(), err)
	}
	text, err := readable(body[:min(len(body), maxBody)], resp.Header.Get("Content-Type"), resp.Request.URL)
	if err != nil {
		return nil, err
	}
	if len(body) > maxBody {
		text += fmt.Sprintf("\n[Only the first %d MiB were fetched.]", maxBody>>20)
	}

	heading := fmt.Sprintf("%.300s: HTTP %d\n\n", resp.Request.URL.Redacted(), resp.StatusCode)
	result := toolspec.OK(heading + page(text, offset, max(limit-len(heading)-100, 1)))
	if resp.StatusCode >= http.StatusBadRequest {
		result.Status = reinsv1.CallStatus_CALL_STATUS_FAILED
	}
	return result, nil
}

func page(text string, offset, room int) string {
	if offset > len(text) {
		return fmt.Sprintf("[The text has only %d bytes.]", len(text))
	} else if len(text)-offset <= room {
		return text[offset:]
	}
	part := clip.Head(text[offset:], room)
	next := offset + max(len(part), 1)
	return fmt.Sprintf("%s\n[%d more bytes; go on with offset=%d]", part, len(text)-next, next)
}

func readable(body []byte, contentType string, base *url.URL) (string, error) {
	if len(body) == 0 {
		return "", nil
	}
	sniffed := http.DetectContentType(body)
	if !strings.HasPrefix(sniffed, "text/") {
		return "", fmt.Errorf("%s is not text (%s); download it with a command instead", base.Redacted(), sniffed)
	}
	kind, params, err := mime.ParseMediaType(contentType)
	if err != nil {
		kind, _, _ = mime.ParseMediaType(sniffed)
	}
	if params["charset"] == "" && kind != "text/html" {
		contentType = "text/plain; charset=utf-8" // JSON and source files seldom say so
	}
	decoded, err := charset.NewReader(bytes.NewReader(body), contentType)
	if err != nil {
		return "", err
	}
	if kind == "text/html" || kind == "application/xhtml+xml" {
		return htmlText(decoded, base)
	}
	text, err := io.ReadAll(decoded)
	return string(text), err
}
