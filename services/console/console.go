// Package console serves the web console, whose built files are in the binary.
// The page is a client of the public API like any other, so nothing here needs a credential.
package console

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"mime"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"
)

//go:embed all:dist
var built embed.FS

// contentPolicy lets the page run only its own files, and reach only its own server. Images
// from blob: and data: are those that it has fetched through the API.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob: data:; font-src 'self'; " +
	"connect-src 'self'; manifest-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// Handler returns the console's pages. It reads and compresses a file when that is first asked for.
func Handler() http.Handler { return &pages{fs: built} }

type pages struct {
	fs fs.FS
	// files has a func() file for each name that has been found.
	files sync.Map
}

// A file is ready to be sent.
type file struct {
	mediaType, digest string
	// zipped is nil if compression gains little.
	plain, zipped []byte
}

func (p *pages) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("X-Frame-Options", "DENY")
	h.Set("X-Content-Type-Options", "nosniff")
	// An issuer's code is in the page's URL for a moment.
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")

	name := cmp.Or(strings.TrimPrefix(r.URL.Path, "/"), "index.html")
	f, found := p.open(name)
	switch {
	case !found:
		// Another replica may have the file during a deploy, so the miss must not be kept.
		h.Set("Cache-Control", "no-store")
		http.Error(w, "There is no such page. The console is at /, and an RPC at a path such as /reins.v1.SessionService/ListSessions.", http.StatusNotFound)
		return
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		h.Set("Allow", "GET, HEAD")
		http.Error(w, "A page takes only GET and HEAD. An RPC has a path such as /reins.v1.SessionService/ListSessions.", http.StatusMethodNotAllowed)
		return
	case strings.HasPrefix(name, "assets/"): // Their names change with their content.
		h.Set("Cache-Control", "public, max-age=31536000, immutable")
	default:
		h.Set("Cache-Control", "no-cache")
	}
	content, tag := f.plain, f.digest
	if f.zipped != nil && acceptsGzip(r) {
		content, tag = f.zipped, tag+"-gzip"
		h.Set("Content-Encoding", "gzip")
	}
	h.Add("Vary", "Accept-Encoding")
	h.Set("Content-Type", f.mediaType)
	h.Set("Etag", strconv.Quote(tag))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}

func (p *pages) open(name string) (file, bool) {
	load, known := p.files.Load(name)
	if !known {
		plain, err := fs.ReadFile(p.fs, "dist/"+name)
		if err != nil {
			return file{}, false
		}
		load, _ = p.files.LoadOrStore(name, sync.OnceValue(func() file { return prepare(name, plain) }))
	}
	return load.(func() file)(), true
}

func prepare(name string, plain []byte) file {
	sum := sha256.Sum256(plain)
	f := file{plain: plain, digest: fmt.Sprintf("%x", sum[:12]), mediaType: cmp.Or(mime.TypeByExtension(path.Ext(name)), http.DetectContentType(plain))}
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = zipper.Write(plain) // A buffer takes all.
	if zipper.Close() == nil && zipped.Len() < len(plain)*9/10 {
		f.zipped = zipped.Bytes()
	}
	return f
}

func acceptsGzip(r *http.Request) bool {
	for entry := range strings.SplitSeq(strings.Join(r.Header.Values("Accept-Encoding"), ","), ",") {
		if coding, params, _ := mime.ParseMediaType(entry); coding == "gzip" {
			weight, err := strconv.ParseFloat(cmp.Or(params["q"], "1"), 64)
			return err == nil && weight > 0
		}
	}
	return false
}
