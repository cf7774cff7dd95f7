package sandbox

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reins/reins/services/dispatch/internal/sandbox/guest"
	"github.com/reins/reins/services/internal/pathname"
)

// toolchains is what every command is given of the host so that it can build things. It comes
// from the server's environment alone, never from a workspace.
type toolchains struct {
	mounts []guest.Mount
	env    environ
	host   environ
	goEnv  environ // Go's settings, wherever they were made
}

// sharedCaches names the folders under the home folder that a tenant's sessions share.
func sharedCaches() []string {
	return strings.Fields(`.cache go/pkg .cargo/registry .cargo/git .m2/repository .gradle/caches .gradle/wrapper
		.npm/_cacache .npm/_npx .local/share/pnpm/store .yarn/berry/cache .bun/install/cache .nuget/packages`)
}

// systemPaths takes chosen files from /etc, since the rest may hold the server's secrets.
func systemPaths() []string {
	paths := strings.Fields(`/usr /bin /sbin /lib /lib32 /lib64 /nix/store /gnu/store /home/linuxbrew/.linuxbrew /sys/devices/system/cpu`)
	wanted := strings.Fields(`alternatives ld.so.cache localtime os-release protocols services mime.types fonts R perl php
		crypto-policies ca-certificates ssl/certs ssl/cert.pem ssl/openssl.cnf maven/m2.conf maven/logging
		pki/ca-trust pki/java pki/tls/certs pki/tls/cert.pem pki/tls/openssl.cnf`)
	entries, _ := os.ReadDir("/etc")
	for _, entry := range entries {
		for _, name := range wanted {
			if first, _, _ := strings.Cut(name, "/"); first == entry.Name() {
				paths = append(paths, "/etc/"+name)
			}
		}
		if strings.HasPrefix(entry.Name(), "java") || strings.HasPrefix(entry.Name(), "ld-musl-") {
			paths = append(paths, "/etc/"+entry.Name())
		}
	}
	return paths
}

func findToolchains(host environ) *toolchains {
	t := &toolchains{host: host}
	for _, path := range systemPaths() {
		t.mounts = append(t.mounts, expose(path)...)
	}
	t.env = host.pick(strings.Fields(`LANG LC_ALL LC_CTYPE TZ CC CXX CFLAGS CXXFLAGS LDFLAGS LD_LIBRARY_PATH PKG_CONFIG_PATH
		PYENV_VERSION RBENV_VERSION RUSTUP_TOOLCHAIN RUSTFLAGS`)...).with("PATH="+host.path(), "npm_config_update_notifier=false")
	for _, dir := range filepath.SplitList(host.path()) {
		t.addPathDir(dir)
	}
	t.addManagers()
	for _, entry := range host.pick(strings.Fields(`GOROOT JAVA_HOME VIRTUAL_ENV CONDA_PREFIX
		SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE CARGO_HTTP_CAINFO`)...) {
		_, path, _ := strings.Cut(entry, "=")
		t.show(path)
		t.env = append(t.env, entry)
	}
	t.goEnv = readGoSettings(host)
	return t
}

// show exposes a path, unless that would bring along the user's home or a folder shared with others.
func (t *toolchains) show(path string) {
	home := t.host.get("HOME")
	for _, m := range expose(path) {
		if pathname.Within(home, m.Source) || slices.Contains([]string{"/tmp", "/var", "/var/tmp", "/etc", "/run", filepath.Join(home, ".local")}, m.Source) {
			return
		}
		t.mounts = append(t.mounts, m)
	}
}

// addPathDir shows a folder on PATH, and the installation behind each known program in it.
func (t *toolchains) addPathDir(dir string) {
	if !exists(dir) {
		return
	}
	t.show(dir)
	above := filepath.Dir(dir)
	if filepath.Base(dir) == "shims" || exists(filepath.Join(above, "pyvenv.cfg")) {
		t.show(above)
	}
	for _, program := range []string{"go", "node", "npm", "python3", "python", "rustc", "cargo", "java", "ruby", "bun", "deno", "cc", "git", "bash"} {
		path := filepath.Join(dir, program)
		if !exists(path) {
			continue
		}
		path = resolve(path)
		if pathname.Within(path, "/usr") {
			continue
		}
		t.show(path)
		// Only a folder that looks like an installation: a project's own bin says nothing of the rest.
		if bin := filepath.Dir(path); filepath.Base(bin) == "bin" && slices.ContainsFunc([]string{"lib", "libexec", "pkg/tool"},
			func(name string) bool { return exists(filepath.Join(bin, "..", name)) }) {
			t.show(filepath.Dir(bin))
		}
	}
}

// addManagers shows what version managers have installed. They look for it under HOME, which is
// another folder in the sandbox, so each is told where it is.
func (t *toolchains) addManagers() {
	for _, m := range []struct{ variable, underHome, part string }{
		{"RUSTUP_HOME", ".rustup", ""},
		{"PYENV_ROOT", ".pyenv", ""},
		{"RBENV_ROOT", ".rbenv", ""},
		{"VOLTA_HOME", ".volta", ""},
		{"ASDF_DATA_DIR", ".asdf", ""},
		{"MISE_DATA_DIR", ".local/share/mise", ""},
		{"UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", ""},
		{"UV_TOOL_DIR", ".local/share/uv/tools", ""},
		{"PIPX_HOME", ".local/share/pipx", "venvs"},
		{"PYTHONUSERBASE", ".local", "lib"},
		{"PLAYWRIGHT_BROWSERS_PATH", ".cache/ms-playwright", ""},
	} {
		if dir := t.host.dir(m.variable, m.underHome); dir != "" && exists(filepath.Join(dir, m.part)) {
			t.show(filepath.Join(dir, m.part))
			t.env = append(t.env, m.variable+"="+dir)
		}
	}
	t.show(t.host.dir("", ".tool-versions"))
}

func (e environ) path() string {
	return cmp.Or(e.get("PATH"), "/usr/local/bin:/usr/bin:/bin")
}

func (e environ) lookPath(program string) string {
	for _, dir := range filepath.SplitList(e.path()) {
		if path := filepath.Join(dir, program); filepath.IsAbs(path) && exists(path) {
			return path
		}
	}
	return ""
}
