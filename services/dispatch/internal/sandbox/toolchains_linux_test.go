package sandbox

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/reins/reins/services/internal/config"
)

// withHostToolchains gives the rig the toolchains of whoever runs the tests, but not their home.
func (r *rig) withHostToolchains(programs ...string) {
	r.t.Helper()
	r.needs(programs...)
	host := environ(os.Environ())
	r.env = r.env.with("RUSTUP_HOME="+host.dir("RUSTUP_HOME", ".rustup"), "PYENV_ROOT="+host.dir("PYENV_ROOT", ".pyenv"))
	r.configure("", r.root)
}

// onHost runs a script with no sandbox.
func (r *rig) onHost(script string) string {
	r.t.Helper()
	open := *r
	open.spec.Unconfined = true
	return open.mustRun(script)
}

func TestAGoProjectBuildsFromTheUsersModuleCache(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		var module bytes.Buffer
		archive := zip.NewWriter(&module)
		file, _ := archive.Create("example.com/dep@v1.0.0/dep.go")
		_, _ = file.Write([]byte("package dep\nconst N = 1\n"))
		_ = archive.Close()
		r.write("../origin/example.com/dep/@v/v1.0.0.zip", module.String())
		r.write("../origin/example.com/dep/@v/v1.0.0.mod", "module example.com/dep\n")
		r.write("../origin/example.com/dep/@v/v1.0.0.info", `{"Version": "v1.0.0"}`)
		r.write("go.mod", "module m\ngo 1.22\nrequire example.com/dep v1.0.0\n")
		r.write("m.go", "package m\nimport \"example.com/dep\"\nconst N = dep.N\n")
		proxy := fmt.Sprint("127.0.0.1:", r.server())
		r.write("../.config/go/env", "GOSUMDB=off\nGOFLAGS=-modcacherw\nGOPROXY=http://user:dummy@"+proxy+"\n")
		r.write("../.config/go/telemetry/mode", "off")
		r.write(filepath.Join(tenantDir(r.cfg.DataDir, "local"), "home/.config/go/telemetry/mode"), "off")
		r.withHostToolchains("go")
		r.onHost("GOPROXY=file://" + r.path("../origin") + " go mod tidy")

		const compiles = "go build -x ./... 2>&1 | grep -c '/compile '; test ${PIPESTATUS[0]} = 0"
		r.expect(compiles, "2")
		r.end()
		r.expect(compiles, "0")
		r.expect("go env GOPROXY", "http://"+proxy)
		r.stops("touch " + r.path("../go/pkg/mod/new"))

		// Once online the tenant has a cache of its own, which the user's still feeds.
		r.spec.Hosts = []string{"example.com"}
		r.mustRun("go build ./... && touch $(go env GOMODCACHE)/new")
		r.spec.Hosts = nil
		r.end()
		r.mustRun("go build ./... && test -e $(go env GOMODCACHE)/new")
	})
}

func TestTheUsersBuildCacheIsReadButNeverWritten(t *testing.T) {
	r := namespacesRig(t)
	r.write("go.mod", "module m\n")
	entry := r.write("../.cache/go-build/00/entry", "theirs")
	r.expect("cat ~/.cache/go-build/00/entry; echo ours > ~/.cache/go-build/00/entry", "theirs")
	r.end()
	r.expect("cat ~/.cache/go-build/00/entry", "ours")
	if r.read(entry) != "theirs" {
		t.Error("the user's cache was written")
	}

	r.tier = ""
	r.configure("[sandbox]\nprivate_caches = true", r.root)
	r.mustFail("cat ~/.cache/go-build/00/entry")
}

func TestNodeTestsRun(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		r.withHostToolchains("node", "npm")
		r.write("package.json", `{"scripts": {"test": "node test.js"}}`)
		r.write("test.js", `console.log(require("child_process").execSync("echo passed").toString())`)
		r.expect("npm test --silent", "passed")
	})
}

func TestAVirtualEnvironmentRuns(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		r.withHostToolchains("python3")
		r.onHost("python3 -m venv --without-pip .venv")
		r.expect(`.venv/bin/python -c 'import ssl, sys, tempfile; tempfile.mkstemp(); print(sys.prefix)'`, r.path(".venv"))
	})
}

// crateRegistry serves one crate, as Cargo's sparse protocol has it.
func crateRegistry() *httptest.Server {
	var crate bytes.Buffer
	zipped := gzip.NewWriter(&crate)
	archive := tar.NewWriter(zipped)
	_ = archive.AddFS(fstest.MapFS{
		"dep-1.0.0/Cargo.toml": {Data: []byte("[package]\nname = 'dep'\nversion = '1.0.0'\n"), Mode: 0o644},
		"dep-1.0.0/src/lib.rs": {Data: []byte("pub fn f() {}\n"), Mode: 0o644},
		"dep-1.0.0":            {Mode: os.ModeDir | 0o755},
		"dep-1.0.0/src":        {Mode: os.ModeDir | 0o755},
	})
	_, _ = archive.Close(), zipped.Close()
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"1"`)
		switch r.URL.Path {
		case "/config.json":
			fmt.Fprintf(w, `{"dl": "http://%s/crates"}`, r.Host)
		case "/3/d/dep":
			fmt.Fprintf(w, `{"name": "dep", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`, sha256.Sum256(crate.Bytes()))
		default:
			_, _ = w.Write(crate.Bytes())
		}
	}))
}

func TestARustProjectBuildsFromTheUsersCrates(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		if _, err := exec.LookPath("cargo"); errors.Is(err, exec.ErrNotFound) {
			t.Skip(err)
		}
		r.withHostToolchains("cc")
		registry := crateRegistry()
		defer registry.Close()
		r.write("../.cargo/config.toml", "[source.crates-io]\nreplace-with = 'own'\n[source.own]\nregistry = 'sparse+"+registry.URL+"/'\n")
		r.write("Cargo.toml", "[package]\nname = 'p'\nversion = '0.1.0'\nedition = '2021'\n[dependencies]\ndep = '1'\n")
		r.write("src/lib.rs", "#[test]\nfn passes() { dep::f() }\n")
		r.onHost("cargo fetch")
		if out := r.mustRun("cargo test --lib"); !strings.Contains(out, "1 passed") {
			t.Error(out)
		}
		r.spec.Hosts = []string{"example.com"}
		r.mustRun("cargo fetch && test -d ~/.cargo/registry/src")
	})
}

func TestCargoIsGivenTheUsersCratesButNotTheirToken(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		r.write("Cargo.toml", "")
		r.write("../.cargo/registry/cache/index/dep-1.0.0.crate", "crate")
		token := r.write("../.cargo/credentials.toml", "token = 'dummy'")
		for _, r.spec.Hosts = range [][]string{nil, {"example.com"}} {
			r.expect("cat ${CARGO_HOME:-~/.cargo}/registry/cache/index/dep-1.0.0.crate", "crate")
			r.stops("cat " + token)
		}
		r.mustRun("touch ~/.cargo/registry/cache/index/new-1.0.0.crate")
	})
}

func TestAToolchainIsFoundWhereverItIsInstalled(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		r.write("../sdk/node-1/bin/node", "#!/bin/sh\ncat \"$(dirname \"$(readlink -f \"$0\")\")/../lib/version\"\n")
		r.write("../sdk/node-1/lib/version", "linked")
		r.mkdir("../.local/bin")
		if err := os.Symlink(r.path("../sdk/node-1/bin/node"), r.path("../.local/bin/node")); err != nil {
			t.Fatal(err)
		}
		r.write("../.manager/shims/ruby", "#!/bin/sh\ncat \"$(dirname \"$0\")/../version\"\n")
		r.write("../.manager/version", "shimmed")
		r.write("../other/bin/tool", "#!/bin/sh\necho plain\n")
		path := slices.Concat([]string{r.home, r.path("../.local/bin"), r.path("../.manager/shims"), r.path("../other/bin")}, []string{r.env.get("PATH")})
		r.env = r.env.with("PATH=" + strings.Join(path, ":"))
		r.configure("", r.root)
		r.expect("node; ruby; tool", "linkedshimmedplain")
		r.stops("cat "+r.write("../other/notes", "x"), "cat "+r.write("../.local/share/notes", "x"), "touch "+r.path("../sdk/node-1/lib/new"))
	})
}

func TestOnlyTheLocalUserIsGivenTheUsersCachesAndName(t *testing.T) {
	t.Parallel()
	r := newRig(t, config.TierNamespaces)
	read := "cat " + r.write("../go/pkg/mod/private", "x") + " || git config user.name | grep -x User"
	r.write("../.gitconfig", "[user]\nname = User\n")
	r.configure("[tenants.a]", r.root)
	r.mustRun(read)
	r.spec.Tenant = "a"
	r.mustFail(read)
}
