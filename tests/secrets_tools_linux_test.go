package tests

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/reins/reins/internal/gittest"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

func zipOf(t *testing.T, files map[string]string) string {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for name, content := range files {
		file, err := archive.Create(name)
		harness.Must(t, err)
		fmt.Fprint(file, content)
	}
	harness.Must(t, archive.Close())
	return packed.String()
}

func tarballOf(t *testing.T, name, content string) string {
	var packed bytes.Buffer
	compressed := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressed)
	harness.Must(t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}))
	fmt.Fprint(archive, content)
	harness.Must(t, archive.Close())
	harness.Must(t, compressed.Close())
	return packed.String()
}

// privateRegistry serves a git repository, and a package each for npm, pip and Go, to whoever has gittest.Token.
func privateRegistry(t *testing.T) http.Handler {
	repository, err := url.Parse(gittest.Start(t, map[string]string{"README": "from git"}).URL)
	harness.Must(t, err)
	repository.Path = ""
	const wheel = "inner-1.0-py3-none-any.whl"
	files := map[string]string{
		"/page":          "from the page",
		"/npm/inner":     `{"name": "inner", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "inner", "version": "1.0.0", "dist": {"tarball": "https://HOST/npm/inner.tgz"}}}}`,
		"/npm/inner.tgz": tarballOf(t, "package/package.json", `{"name": "inner", "version": "1.0.0", "description": "from npm"}`),
		"/simple/inner/": `<!DOCTYPE html><a href="/` + wheel + `">` + wheel + `</a>`,
		"/" + wheel: zipOf(t, map[string]string{
			"inner.py": "print('from pip')", "inner-1.0.dist-info/RECORD": "",
			"inner-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: inner\nVersion: 1.0\n",
			"inner-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		}),
		"/go/example.com/inner/@v/v1.0.0.info": `{"Version": "v1.0.0"}`,
		"/go/example.com/inner/@v/v1.0.0.mod":  "module example.com/inner\n",
		"/go/example.com/inner/@v/v1.0.0.zip":  zipOf(t, map[string]string{"example.com/inner@v1.0.0/README": "from Go"}),
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		switch content, found := files[r.URL.Path]; {
		case password != gittest.Token && r.Header.Get("Authorization") != "Bearer "+gittest.Token:
			w.Header().Set("WWW-Authenticate", `Basic realm="registry"`)
			http.Error(w, "sign in", http.StatusUnauthorized)
		case strings.HasPrefix(r.URL.Path, "/project"):
			httputil.NewSingleHostReverseProxy(repository).ServeHTTP(w, r)
		case found:
			// Tools keep the headers of what they download in their caches.
			w.Header().Set("X-Authorized-As", r.Header.Get("Authorization"))
			_, _ = io.WriteString(w, strings.ReplaceAll(content, "https://HOST", "https://"+r.Host))
		default:
			http.NotFound(w, r)
		}
	})
}

func TestToolchainsFetchFromAPrivateRegistryWithOnlyAPlaceholder(t *testing.T) {
	t.Parallel()
	for program, line := range map[string]string{
		"curl": `curl -sSf -H "Authorization: Bearer $TOKEN" https://localhost:PORT/page && curl -sSf -u "me:$TOKEN" https://localhost:PORT/page`,
		"git":  `git clone -q "https://me:$TOKEN@localhost:PORT/project" && cat project/README`,
		"npm": `echo '//localhost:PORT/npm/:_authToken=${TOKEN}' > .npmrc && echo {} > package.json &&
			npm install --fetch-retries 0 --no-audit --no-update-notifier --registry https://localhost:PORT/npm/ inner && cat node_modules/inner/package.json`,
		"pip": `"$(python3 -c 'import sys; print(sys.executable)')" -m pip install -q --no-input --disable-pip-version-check --target lib --index-url "https://me:$TOKEN@localhost:PORT/simple" inner && cat lib/inner.py`,
		// Go uses no proxy for the bare name localhost.
		"go": `export GOPROXY="https://me:$TOKEN@localhost.:PORT/go" GONOSUMDB=example.com GOFLAGS=-modcacherw GOMODCACHE=$PWD/mod &&
			go mod download example.com/inner@v1.0.0 && cat mod/example.com/inner@v1.0.0/README`,
		"java": `echo 'class Get { public static void main(String[] a) throws Exception {
			var via = java.net.URI.create(System.getenv("HTTPS_PROXY"));
			var c = java.net.URI.create(a[0]).toURL().openConnection(new java.net.Proxy(java.net.Proxy.Type.HTTP, new java.net.InetSocketAddress(via.getHost(), via.getPort())));
			c.setRequestProperty("Authorization", "Bearer " + System.getenv("TOKEN"));
			c.getInputStream().transferTo(System.out); } }' > Get.java && java -XX:TieredStopAtLevel=1 Get.java https://localhost:PORT/page`,
	} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			harness.Program(t, program)
			env := harness.New(t, "network.allow = ['localhost']\nsecrets.TOKEN = { from_env = 'REAL_TOKEN', hosts = ['localhost'] }")
			env.Vars = append(env.Vars, "REAL_TOKEN="+gittest.Token)
			line = strings.ReplaceAll(line, "PORT", portOf(httpsSite(t, env, "localhost", privateRegistry(t)).URL))
			srv := env.Serve()
			s := srv.NewSession(nil)
			results := callTools(env, s, providertest.Command("TOKEN=wrong; "+line), providertest.Command(line)).WantCalls(t, harness.Failed, harness.OK)
			harness.Contains(t, results[1].GetOutput(), "from ")
			wantNowhere(t, env, srv, s, secretSpellings(gittest.Token)...)
		})
	}
}
