package console

import (
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/fstest"
)

var script = strings.Repeat("console.log(1);\n", 100)

func ask(t *testing.T, method, target string, headers ...string) *httptest.ResponseRecorder {
	site := &pages{fs: fstest.MapFS{
		"dist/index.html":       {Data: []byte("<p>Hello")},
		"dist/assets/app-1f.js": {Data: []byte(script)},
		"source.ts":             {Data: []byte("not built")},
	}}
	r, w := httptest.NewRequestWithContext(t.Context(), method, target, nil), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	site.ServeHTTP(w, r)
	return w
}

func TestEveryAnswerHasThePolicyAndOnlyHashedFilesAreKept(t *testing.T) {
	for _, c := range []struct {
		method, target   string
		status           int
		cache, mediaType string
	}{
		{"GET", "/", 200, "no-cache", "text/html"},
		{"HEAD", "/?code=1", 200, "no-cache", "text/html"},
		{"GET", "/assets/app-1f.js", 200, "immutable", "javascript"},
		{"GET", "/assets/app-2e.js", 404, "no-store", "text/plain"},
		{"GET", "/assets/", 404, "no-store", "text/plain"},
		{"GET", "/assets", 404, "no-store", "text/plain"},
		{"GET", "/../source.ts", 404, "no-store", "text/plain"},
		{"POST", "/", 405, "", "text/plain"},
	} {
		w := ask(t, c.method, c.target)
		h := w.Header()
		if w.Code != c.status || !strings.Contains(h.Get("Cache-Control"), c.cache) || !strings.Contains(h.Get("Content-Type"), c.mediaType) ||
			h.Get("Content-Security-Policy") != contentPolicy || h.Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("%s %s: %d %v", c.method, c.target, w.Code, h)
		}
	}
}

func TestAFileIsCompressedOnlyForThoseWhoAccept(t *testing.T) {
	tags := map[bool]string{}
	for accept, zipped := range map[string]bool{"": false, "br": false, "gzip;q=0": false, "gzip, deflate, br": true, "br, GZIP; q=0.5": true} {
		w := ask(t, "GET", "/assets/app-1f.js", "Accept-Encoding", accept)
		var body io.Reader = w.Body
		if zipped {
			var err error
			if body, err = gzip.NewReader(body); err != nil {
				t.Fatalf("%q: %v", accept, err)
			}
		}
		if got, _ := io.ReadAll(body); string(got) != script || (w.Header().Get("Content-Encoding") == "gzip") != zipped || w.Header().Get("Vary") != "Accept-Encoding" {
			t.Errorf("%q: %v", accept, w.Header())
		}
		tags[zipped] = w.Header().Get("Etag")
	}
	for tag, want := range map[string]int{tags[false]: http.StatusNotModified, tags[true]: http.StatusOK} {
		if got := ask(t, "GET", "/assets/app-1f.js", "If-None-Match", tag).Code; got != want {
			t.Errorf("with %s: got %d, want %d", tag, got, want)
		}
	}
}
