package model

import (
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/services/internal/config"
)

// roundTripper serves responses from memory, so that a test can use a fake clock
// and any address. No response is a refused connection.
type roundTripper func(*http.Request) *http.Response

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) {
	if res := f(r); res != nil {
		return res, nil
	}
	return nil, syscall.ECONNREFUSED
}

func openInMemory(t testing.TB, table string, serve roundTripper) *talk {
	return openServed(t, backend(t, "[backends.main]\n"+table), serve)
}

func openServed(t testing.TB, cfg *config.Backend, serve roundTripper) *talk {
	backends := NewBackends()
	backends.client.Transport = serve
	w, err := backends.Open(cfg, testPrefix())
	must(t, err)
	return (&talk{Window: w, t: t}).say("go")
}

const (
	inMemory   = "base_url = \"http://127.0.0.1/v1\"\nmodel = \"m\"\n"
	memoryChat = inMemory + "api = \"openai-chat\"\n"
)

func memoryTable(api pt.API) string { return inMemory + "api = \"" + string(api) + "\"\n" }

func respond(status int, body string, header ...string) *http.Response {
	res := &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}
	if header != nil {
		res.Header.Set(header[0], header[1])
	}
	return res
}

func streaming(events ...string) *http.Response {
	return respond(http.StatusOK, "data: "+strings.Join(events, "\n\ndata: ")+"\n\n")
}

// saying is the shortest stream in which the API says text.
func saying(api pt.API, text string) *http.Response {
	switch api {
	case pt.Responses:
		return streaming(`{"type":"response.output_text.delta","delta":"`+text+`"}`, `{"type":"response.completed"}`)
	case pt.Anthropic:
		return streaming(`{"type":"content_block_start","content_block":{"type":"text","text":"`+text+`"}}`, `{"type":"message_stop"}`)
	}
	return streaming(chatDelta(`{"content":"`+text+`"}`), "[DONE]")
}

func bodyOf(r *http.Request) string {
	body, _ := io.ReadAll(r.Body)
	return string(body)
}
