package sandbox

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reins/reins/services/dispatch/internal/sandbox/guest"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/toolchain"
)

// toolchains is the rows of package toolchain, applied to the server's environment.
type toolchains struct {
	*toolchain.Host
	mounts []guest.Mount
	env    environ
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

func findToolchains(env environ) *toolchains {
	t := &toolchains{Host: toolchain.Read(env)}
	t.env = environ{"PATH=" + t.Path()}
	for _, path := range systemPaths() {
		t.mounts = append(t.mounts, expose(path)...)
	}
	for _, dir := range filepath.SplitList(t.Path()) {
		t.addPathDir(dir)
	}
	for _, row := range toolchain.All() {
		for name := range strings.FieldsSeq(row.Pass + " " + row.Paths) {
			if value := t.Get(name); value != "" {
				t.env = append(t.env, name+"="+value)
			}
		}
		for name := range strings.FieldsSeq(row.Paths) {
			t.show(t.Get(name))
		}
		for _, install := range row.Installs {
			dir := cmp.Or(t.Find("${"+install.Variable+"}"), t.Find(install.Place))
			if shown := filepath.Join(dir, install.Part); dir != "" && exists(shown) {
				if t.show(shown); install.Variable != "" {
					t.env = append(t.env, install.Variable+"="+dir)
				}
			}
		}
	}
	// In the order in which a view is read.
	slices.SortStableFunc(t.mounts, func(a, b guest.Mount) int { return strings.Compare(a.Path, b.Path) })
	return t
}

// show exposes a path, unless that would bring along the user's home or a folder shared with others.
func (t *toolchains) show(path string) {
	home := t.Get("HOME")
	for _, m := range expose(path) {
		if pathname.Within(home, m.Source) || slices.Contains([]string{"/tmp", "/var", "/var/tmp", "/etc", "/run", filepath.Join(home, ".local")}, m.Source) {
			return
		}
		t.mounts = append(t.mounts, m)
	}
}

// addPathDir shows a folder on PATH, and the installation behind each known program in it.
func (t *toolchains) addPathDir(dir string) {
	if !filepath.IsAbs(dir) || !exists(dir) {
		return
	}
	t.show(dir)
	above := filepath.Dir(dir)
	if filepath.Base(dir) == "shims" || exists(filepath.Join(above, "pyvenv.cfg")) {
		t.show(above)
		t.mounts = append(t.mounts, basePython(above)...)
	}
	for _, row := range toolchain.All() {
		for program := range strings.FieldsSeq(row.Programs) {
			path, err := filepath.EvalSymlinks(filepath.Join(dir, program))
			if err != nil || pathname.Within(path, "/usr") {
				continue
			}
			t.show(path)
			t.addInstallation(filepath.Dir(path), row.Parts)
			if resolve(dir) == filepath.Dir(path) { // a script may find the rest by the name that it was called by
				t.addInstallation(dir, row.Parts)
			}
		}
	}
}

// addInstallation shows the folder above bin, if it looks like an installation: a project's own bin
// says nothing of the rest.
func (t *toolchains) addInstallation(bin, parts string) {
	top := filepath.Dir(bin)
	switch {
	case filepath.Base(filepath.Dir(top)) == "node_modules":
		t.show(top)
	case filepath.Base(bin) == "bin" && slices.ContainsFunc([]string{"lib", "libexec", "pkg/tool"}, func(name string) bool { return exists(filepath.Join(top, name)) }):
		if parts == "" {
			t.show(top)
		} else if home := t.Get("HOME"); !pathname.Within(home, top) && top != filepath.Join(home, ".local") {
			for part := range strings.FieldsSeq(parts) {
				t.show(filepath.Join(top, part))
			}
		}
	}
}

// addToolchains gives a sandbox the toolchains, their variables and their settings files.
func (l *layout) addToolchains(t *toolchains) {
	l.support, l.env = slices.Clone(t.mounts), slices.Clone(t.env)
	for _, row := range toolchain.All() {
		entries := row.Offline
		if l.online() {
			entries = row.Online
		}
		l.setVariables(slices.Concat(row.Set, entries))
	}
	if l.spec.WholeHistory { // git needs no more
		return
	}
	l.addCaches(t)
	l.addVirtualEnvironments()

	home, err := os.OpenRoot(l.home) // commands can write here, links too
	if err != nil {
		return
	}
	defer home.Close()
	for _, file := range t.Copies {
		if file.Text != "" && (l.shareCaches || !file.Personal) && home.MkdirAll(filepath.Dir(file.Name), 0o755) == nil {
			createIn(home, file.Name, strings.NewReader(file.Text)) // one that is there is the session's own
		}
	}
}

// setVariables applies a row's entries.
func (l *layout) setVariables(entries []string) {
	for _, entry := range entries {
		l.env = l.env.with(strings.TrimSpace(os.Expand(entry, func(name string) string {
			if name == "JAVA_PROXY" {
				return l.javaProxy()
			}
			return l.env.get(name)
		})))
	}
}

// adaptToolchainsToLandlock does without the layers and the hidden files of the other tier.
func (l *layout) adaptToolchainsToLandlock() {
	for _, row := range toolchain.All() {
		l.setVariables(row.Landlock)
	}
	for _, c := range l.userCaches {
		l.useUnlayered(c)
	}
}

// javaProxy returns the options that stand in for HTTP_PROXY and its like, which Java does not read.
func (l *layout) javaProxy() string {
	host, port, _ := net.SplitHostPort(proxyAddress())
	options := fmt.Sprintf("-Dhttp.proxyHost=%s -Dhttp.proxyPort=%s -Dhttps.proxyHost=%[1]s -Dhttps.proxyPort=%[2]s", host, port)
	if slices.Contains(l.spec.Hosts, "localhost") || slices.Contains(l.spec.Hosts, "127.0.0.1") {
		options += " -Dhttp.nonProxyHosts=" // Java spares all of loopback, or none of it
	}
	return options
}
