package sandbox

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// Toolchains keep their caches in the tenant's home. The local user's own downloads are shown as
// well, read-only, so that what builds offline on the host does here: directly while the sandbox
// has none of its own, and otherwise as a source for the tenant's cache.
//
// In a value of layout.env, "~/" stands for the sandbox's home.

func (l *layout) addCaches(t *toolchains) {
	l.addGo(t)
	if l.shareCaches {
		l.addCargo(t.host)
	}
	if registry := npmRegistry(t.host); registry != "" {
		l.env = l.env.with("npm_config_registry=" + registry)
	}
	if index := t.host.get("PIP_INDEX_URL"); index != "" {
		l.env = l.env.with("PIP_INDEX_URL=" + withoutCredentials(index))
	}
	if !l.online() {
		l.env = l.env.with("CARGO_NET_OFFLINE=true")
	}
}

func (l *layout) online() bool { return len(l.spec.Hosts) > 0 }

// readGoSettings reads the files that `go env` does, without the cost of running it.
func readGoSettings(host environ) environ {
	var settings environ
	goRoot := cmp.Or(host.get("GOROOT"), filepath.Dir(filepath.Dir(resolve(host.lookPath("go")))))
	for _, file := range []string{
		filepath.Join(goRoot, "go.env"),
		cmp.Or(host.get("GOENV"), filepath.Join(host.dir("XDG_CONFIG_HOME", ".config"), "go", "env")),
	} {
		for line := range strings.Lines(readSmall(file)) {
			if filepath.IsAbs(file) && strings.Contains(line, "=") {
				settings = settings.with(strings.TrimSpace(line))
			}
		}
	}
	for _, entry := range host {
		if (strings.HasPrefix(entry, "GO") || strings.HasPrefix(entry, "CGO_")) && !strings.HasSuffix(entry, "=") {
			settings = settings.with(entry)
		}
	}
	return settings.with(host.pick("HOME", "XDG_CACHE_HOME")...)
}

func (l *layout) addGo(t *toolchains) {
	settings := t.goEnv
	l.env = l.env.with(settings.pick(strings.Fields(`GOFLAGS GOTOOLCHAIN GOEXPERIMENT GOAMD64 GOSUMDB GONOSUMDB GOPRIVATE GONOPROXY
		GOINSECURE CGO_ENABLED CGO_CFLAGS CGO_LDFLAGS`)...)...)
	proxies := withoutCredentials(settings.get("GOPROXY"))
	goPath, _, _ := strings.Cut(settings.dir("GOPATH", "go"), ":")
	modules := cmp.Or(settings.get("GOMODCACHE"), filepath.Join(goPath, "pkg", "mod"))

	l.hostGoCache = cmp.Or(settings.get("GOCACHE"), filepath.Join(settings.dir("XDG_CACHE_HOME", ".cache"), "go-build"))

	// Go fetches private modules past every proxy, so only the host's cache can supply those.
	private := settings.get("GOPRIVATE")+settings.get("GONOPROXY") != ""
	shared := l.shareCaches && filepath.IsAbs(modules) && exists(modules)
	if shared {
		l.support = append(l.support, expose(modules)...)
	}
	if shared && (private || !l.online() && !exists(filepath.Join(l.caches, "go", "pkg", "mod", "cache", "download"))) {
		l.env = l.env.with("GOMODCACHE=" + modules)
	} else {
		// Without -modcacherw, a plain rm could not remove the data folder.
		l.env = l.env.with(strings.TrimSpace("GOFLAGS=-modcacherw " + settings.get("GOFLAGS")))
		if shared {
			proxies = addGoProxy(proxies, "file://"+filepath.Join(modules, "cache", "download"), l.online())
		}
	}
	if proxies != "" {
		l.env = l.env.with("GOPROXY=" + proxies)
	}
}

// addGoProxy puts the host's cache among the proxies. Online it comes second, since it would
// otherwise pass off the versions that it holds as the latest.
func addGoProxy(proxies, cache string, online bool) string {
	if !online || !strings.Contains(proxies, "://") {
		return strings.TrimSuffix(cache+","+proxies, ",")
	}
	end := strings.IndexAny(proxies+",", ",|")
	return proxies[:end] + "|" + cache + proxies[end:]
}

func (l *layout) addCargo(host environ) {
	theirs, ours := host.dir("CARGO_HOME", ".cargo"), filepath.Join(l.caches, ".cargo")
	if theirs == "" || !exists(theirs) {
		return
	}
	for _, part := range []string{"registry", "git"} {
		l.support = append(l.support, expose(filepath.Join(theirs, part))...)
	}
	settings := filepath.Join(theirs, "config.toml")
	if text := readSmall(settings); !exists(settings) || strings.Contains(text, "token") || withoutCredentials(text) != text {
		settings = ""
	}
	l.support = append(l.support, expose(settings)...)
	if !l.online() && !exists(filepath.Join(ours, "registry", "index")) {
		if exists(filepath.Join(theirs, "registry")) || settings != "" {
			l.env = l.env.with("CARGO_HOME=" + theirs)
		}
	} else if exists(filepath.Join(l.spec.Workspace, "Cargo.toml")) {
		seedCargo(l.home, theirs, settings)
		seedCargo(l.caches, theirs, "", "registry/index", "registry/cache", "git/db")
	}
}

// seedCargo gives the tenant's cache what the host's has and it lacks: links to the archives
// and the settings, and copies of the small files that Cargo rewrites.
func seedCargo(home, theirs, settings string, parts ...string) {
	root, err := os.OpenRoot(home) // commands can write here, links too
	if err != nil {
		return
	}
	defer root.Close()
	add := func(name string, create func(name string) error) {
		name = filepath.Join(".cargo", name)
		if _, err := root.Lstat(name); err != nil && root.MkdirAll(filepath.Dir(name), 0o755) == nil {
			_ = create(name) // Cargo downloads what is missing
		}
	}
	if settings != "" {
		add("config.toml", func(name string) error { return root.Symlink(settings, name) })
	}
	for _, part := range parts {
		_ = fs.WalkDir(os.DirFS(theirs), part, func(path string, entry fs.DirEntry, err error) error {
			if source := filepath.Join(theirs, path); err == nil {
				add(path, func(name string) error {
					if ext := filepath.Ext(path); entry.IsDir() {
						return root.Mkdir(name, 0o755)
					} else if ext == ".crate" || ext == ".pack" || ext == ".idx" {
						return root.Symlink(source, name)
					}
					return root.WriteFile(name, []byte(readSmall(source)), 0o644)
				})
			}
			return nil
		})
	}
}

// npmRegistry returns the registry that the server's user has chosen, if they have.
func npmRegistry(host environ) string {
	if registry := cmp.Or(host.get("npm_config_registry"), host.get("NPM_CONFIG_REGISTRY")); registry != "" {
		return withoutCredentials(registry)
	}
	prefix := filepath.Dir(filepath.Dir(resolve(cmp.Or(host.lookPath("node"), "/"))))
	for _, file := range []string{host.dir("NPM_CONFIG_USERCONFIG", ".npmrc"), filepath.Join(prefix, "etc", "npmrc"), "/etc/npmrc"} {
		for line := range strings.Lines(readSmall(file)) {
			if key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "registry" {
				return withoutCredentials(strings.Trim(value, " \t\r\n\"'"))
			}
		}
	}
	return ""
}

// withoutCredentials removes the user and password from each URL in text.
func withoutCredentials(text string) string {
	if !strings.Contains(text, "@") {
		return text
	}
	return regexp.MustCompile(`://[^/\s,|]*@`).ReplaceAllString(text, "://")
}
