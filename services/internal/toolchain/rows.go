package toolchain

import (
	"strings"
	"sync"
)

// All returns the rows, which must not be changed.
var All = sync.OnceValue(func() []Toolchain {
	return []Toolchain{
		{ // the system, and managers of many languages
			Programs: "cc git bash",
			Pass:     "LANG LC_ALL LC_CTYPE TZ CC CXX CFLAGS CXXFLAGS LDFLAGS LD_LIBRARY_PATH PKG_CONFIG_PATH",
			Paths:    "CONDA_PREFIX SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE",
			Installs: []Install{
				{Variable: "ASDF_DATA_DIR", Place: "$HOME/.asdf"},
				{Place: "$HOME/.tool-versions"},
				{Variable: "MISE_DATA_DIR", Place: "$XDG_DATA_HOME/mise"},
				{Variable: "PLAYWRIGHT_BROWSERS_PATH", Place: "$XDG_CACHE_HOME/ms-playwright"},
			},
			Caches: []Cache{
				{Home: ".cache/ccache"},
				{Home: ".cache/composer"},
				{Home: ".cache/Cypress"},
				{Home: ".cache/deno"},
				{Home: ".cache/golangci-lint"},
				{Home: ".cache/ms-playwright"},
				{Home: ".cache/node-gyp"},
				{Home: ".cache/puppeteer"},
				{Home: ".cache/pypoetry"},
				{Home: ".cache/zig"},
			},
		},
		{ // Go
			Programs: "go",
			Pass:     "GOFLAGS GOTOOLCHAIN GOEXPERIMENT GOAMD64 GOPROXY GOSUMDB GONOSUMDB GOPRIVATE GONOPROXY GOINSECURE CGO_ENABLED CGO_CFLAGS CGO_LDFLAGS",
			Paths:    "GOROOT",
			Files:    []File{{Places: []string{"$GOROOT/go.env ${prefix:go}/go.env", "$GOENV $XDG_CONFIG_HOME/go/env"}, Format: lines("")}},
			Set:      []string{"GOFLAGS=-modcacherw $GOFLAGS"}, // or a plain rm could not remove the data folder
			Projects: "go.mod go.work",
			Caches: []Cache{
				{Home: "go/pkg"},
				{
					Home: "go/pkg/mod", Place: "$GOMODCACHE $GOPATH/pkg/mod $HOME/go/pkg/mod", Variable: "GOMODCACHE",
					// Go fetches private modules past every proxy, so only the host's cache can supply those.
					Direct: true, Filled: "cache/download", Pinned: "GOPRIVATE GONOPROXY", Feed: amongGoProxies,
				},
				{Home: ".cache/go-build", Place: "$GOCACHE $XDG_CACHE_HOME/go-build", Layer: TenantLayer},
			},
			Registry: Registry{Name: "go", Ask: []string{"go", "env", "GOPROXY", "GOSUMDB"}, Find: `(?m)(?:^|[,|])(?:\w+://)?(?:[^\s,|/]*@)?(\[[^]]*\]|[\w-]+\.[\w.-]+|localhost)`},
		},
		{ // Rust
			Programs: "rustc cargo",
			Pass:     "RUSTUP_TOOLCHAIN RUSTFLAGS",
			Paths:    "CARGO_HTTP_CAINFO",
			Installs: []Install{{Variable: "RUSTUP_HOME", Place: "$HOME/.rustup"}},
			Files: []File{{
				Places: []string{"$CARGO_HOME/config.toml $HOME/.cargo/config.toml"}, Format: tables, Prefix: "CARGO_", Copy: ".cargo/config.toml", Personal: true,
			}},
			Offline:  []string{"CARGO_NET_OFFLINE=true"},
			Projects: "Cargo.toml",
			Caches: []Cache{{
				Home: ".cargo", Place: "$CARGO_HOME $HOME/.cargo", Parts: "registry git", Variable: "CARGO_HOME",
				Direct: true, Filled: "registry/index", Seed: "registry/index registry/cache git/db",
			}},
			Registry: Registry{
				Name: "crates", Ask: []string{"cargo", "search", "--help"}, Find: `(?i)default registry is (\S*\w)`, Subdomains: true,
				Others: `CARGO_(SOURCE_.*_REGISTRY|REGISTRIES_.*_INDEX)`, Replaced: "CARGO_SOURCE_CRATES_IO_REPLACE_WITH",
			},
		},
		{ // Node and npm
			Programs: "node npm", Parts: "bin lib include share node_modules package.json",
			Pass:     "npm_config_registry NPM_CONFIG_REGISTRY COREPACK_NPM_REGISTRY",
			Paths:    "NODE_EXTRA_CA_CERTS",
			Installs: []Install{{Variable: "VOLTA_HOME", Place: "$HOME/.volta"}},
			Files: []File{{
				Places: []string{"/etc/npmrc", "${prefix:node}/etc/npmrc", "$NPM_CONFIG_USERCONFIG $npm_config_userconfig $HOME/.npmrc", "$XDG_CONFIG_HOME/pnpm/rc"},
				Format: lines(`(@[\w.-]+:)?registry|ignore-scripts|legacy-peer-deps|node-linker|shamefully-hoist|auto-install-peers`),
				Prefix: "NPMRC_", Copy: ".npmrc",
			}},
			Set: []string{"npm_config_update_notifier=false"},
			Caches: []Cache{
				{
					Home: ".npm", Place: "$npm_config_cache $NPM_CONFIG_CACHE $NPMRC_CACHE $HOME/.npm", Parts: "_cacache _npx", Layer: SessionLayer,
					Variable: "npm_config_cache", Direct: true, Filled: "_cacache/content-v2",
				},
				{Home: ".cache/node/corepack", Place: "$COREPACK_HOME $XDG_CACHE_HOME/node/corepack", Layer: SessionLayer, Variable: "COREPACK_HOME", Direct: true, Filled: "v1"},
			},
			Registry: Registry{Name: "npm", Ask: []string{"npm", "config", "get", "registry"}, Find: hostInURL, Others: `NPMRC_@.*:REGISTRY`},
		},
		{ // pnpm, which would otherwise start a store in the project, as it cannot link across mounts
			Programs: "pnpm",
			Files:    []File{{Copy: ".config/pnpm/rc", Text: "store-dir=${pnpm_config_store_dir}\n"}},
			Set:      []string{"pnpm_config_store_dir=~/.local/share/pnpm/store"},
			Caches: []Cache{
				{
					Home: ".local/share/pnpm/store", Place: "$npm_config_store_dir $NPMRC_STORE_DIR $PNPM_HOME/store $XDG_DATA_HOME/pnpm/store",
					Layer: SessionLayerInPlace, Variable: "pnpm_config_store_dir",
				},
				{Home: ".local/share/pnpm/.tools", Place: "$PNPM_HOME/.tools $XDG_DATA_HOME/pnpm/.tools", Layer: SessionLayer},
				{Home: ".cache/pnpm", Place: "$XDG_CACHE_HOME/pnpm", Layer: SessionLayer},
			},
		},
		{ // Yarn, which keeps root's cache outside the home folder unless it is told otherwise
			Programs: "yarn",
			Set:      []string{"XDG_CACHE_HOME=~/.cache"},
			Caches: []Cache{
				{Home: ".cache/yarn", Place: "$YARN_CACHE_FOLDER $XDG_CACHE_HOME/yarn /usr/local/share/.cache/yarn", Layer: SessionLayer},
				{
					Home: ".yarn/berry", Place: "$YARN_GLOBAL_FOLDER $HOME/.yarn/berry", Parts: "cache metadata", Layer: SessionLayerInPlace,
					Variable: "YARN_GLOBAL_FOLDER", Direct: true, Filled: "metadata/npm",
				},
			},
		},
		{Programs: "bun deno", Caches: []Cache{{Home: ".bun/install/cache"}}},
		{Caches: []Cache{{Home: ".nuget/packages"}}},
		{Programs: "ruby", Pass: "RBENV_VERSION", Installs: []Install{{Variable: "RBENV_ROOT", Place: "$HOME/.rbenv"}}},
		{ // Python, pip and uv
			Programs: "python3 python uv",
			Pass:     "PYENV_VERSION PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_NO_INDEX PIP_TRUSTED_HOST UV_DEFAULT_INDEX UV_INDEX UV_INDEX_URL UV_EXTRA_INDEX_URL UV_NATIVE_TLS",
			Paths:    "VIRTUAL_ENV REQUESTS_CA_BUNDLE PIP_FIND_LINKS",
			Installs: []Install{
				{Variable: "PYENV_ROOT", Place: "$HOME/.pyenv"},
				{Variable: "UV_PYTHON_INSTALL_DIR", Place: "$XDG_DATA_HOME/uv/python"},
				{Variable: "UV_TOOL_DIR", Place: "$XDG_DATA_HOME/uv/tools"},
				{Variable: "PIPX_HOME", Place: "$XDG_DATA_HOME/pipx", Part: "venvs"},
				{Variable: "PYTHONUSERBASE", Place: "$HOME/.local", Part: "lib"},
			},
			Files: []File{
				{Places: []string{"/etc/pip.conf", "$HOME/.pip/pip.conf", "$XDG_CONFIG_HOME/pip/pip.conf", "$PIP_CONFIG_FILE"}, Format: lines(""), Prefix: "PIP_"},
				{Places: []string{"/etc/uv/uv.toml", "$UV_CONFIG_FILE $XDG_CONFIG_HOME/uv/uv.toml"}, Format: tables, Prefix: "UVRC_", Copy: ".config/uv/uv.toml"},
			},
			Set: []string{"UV_LINK_MODE=copy"}, // no link crosses a mount
			Caches: []Cache{
				{Home: ".cache/pip", Place: "$PIP_CACHE_DIR $XDG_CACHE_HOME/pip", Layer: SessionLayer},
				// Its links hold its own path.
				{Home: ".cache/uv", Place: "$UV_CACHE_DIR $UVRC_CACHE_DIR $XDG_CACHE_HOME/uv", Layer: SessionLayerInPlace, Variable: "UV_CACHE_DIR"},
			},
			Registry: Registry{
				Name: "pypi", Ask: []string{"python3", "-I", "-c", askPip}, Find: hostInURL,
				Others: `PIP_(EXTRA_)?INDEX_URL|UV(RC)?_(DEFAULT_|EXTRA_)?INDEX(_\d+)?(_URL)?`, Replaced: "PIP_INDEX_URL UV_DEFAULT_INDEX UV_INDEX_URL UVRC_INDEX_URL",
			},
		},
		{ // pre-commit, whose database names each hook's folder by its whole path
			Projects: ".pre-commit-config.yaml",
			Caches: []Cache{{
				Home: ".cache/pre-commit", Place: "$PRE_COMMIT_HOME $XDG_CACHE_HOME/pre-commit", Layer: SessionLayerInPlace, Variable: "PRE_COMMIT_HOME", Seed: "db.db",
			}},
		},
		{ // Java, which announces this variable at each start, and so has it only where it is of use
			Programs: "java",
			Paths:    "JAVA_HOME",
			Online:   []string{"JAVA_TOOL_OPTIONS=$JAVA_PROXY"},
		},
		{ // Maven
			Programs: "mvn", Parts: "bin boot lib conf/logging conf/maven.properties conf/maven-system.properties",
			Files: []File{{
				Places: []string{"${prefix:mvn}/conf/settings.xml", "$HOME/.m2/settings.xml"}, Format: mavenSettings, Prefix: "MAVEN_", Copy: ".m2/settings.xml",
			}, {
				Places: []string{"${prefix:mvn}/conf/logging/simplelogger.properties"}, Format: lines(".*"), Copy: ".m2/conf/logging/simplelogger.properties",
			}},
			Landlock: []string{"MAVEN_OPTS=$MAVEN_OPTS -Dmaven.conf=~/.m2/conf"},
			// A ~/.mavenrc could only be a command's, and would change what a check runs unseen.
			Set:      []string{"MAVEN_SKIP_RC=1", "MAVEN_OPTS=-Duser.home=~/ -Daether.connector.http.useSystemProperties=true $JAVA_PROXY"},
			Projects: "pom.xml",
			Caches: []Cache{
				{Home: ".m2/repository", Place: "$MAVEN_LOCAL_REPOSITORY $HOME/.m2/repository", Layer: SessionLayer, Seed: ".", Built: "../maven-metadata-local.xml"},
				{Home: ".m2/wrapper", Place: "$HOME/.m2/wrapper", Layer: SessionLayer},
			},
			// Its complaint about a plug-in that does not exist lists where it would look.
			Registry: Registry{
				Name: "maven", Ask: []string{"mvn", "--offline", "--batch-mode", "--quiet", "none:none"}, Find: `\(` + hostInURL, Others: `MAVEN_URL_\d+`,
			},
		},
		{ // Gradle, whose daemon would outlive the command, and hold the locks of a shared cache
			Programs: "gradle", Parts: "bin lib",
			Set: []string{"GRADLE_USER_HOME=~/.gradle", "GRADLE_OPTS=-Dorg.gradle.daemon=false $JAVA_PROXY"},
			Caches: []Cache{{
				Home: ".gradle", Place: "$GRADLE_USER_HOME $HOME/.gradle", Parts: "caches/modules-2 wrapper jdks", Layer: SessionLayer,
			}},
		},
	}
})

// askPip prints the index that pip uses by default, and where its files are. A Python with no pip
// installed has one in a wheel.
const askPip = `import glob, sys, sysconfig
for folder in sysconfig.get_path("stdlib") + "/ensurepip/_bundled", sysconfig.get_config_var("WHEEL_PKG_DIR"):
    sys.path += glob.glob(f"{folder}/pip-*.whl")
from pip._internal.models.index import PyPI
print(PyPI.simple_url, "https://" + PyPI.file_storage_domain)`

// amongGoProxies puts the host's cache among the proxies. Online it comes second, since it would
// otherwise pass off the versions that it holds as the latest.
func amongGoProxies(get func(string) string, cache string, online bool) string {
	proxies, own := get("GOPROXY"), "file://"+cache+"/cache/download"
	if !online || !strings.Contains(proxies, "://") {
		return "GOPROXY=" + strings.TrimSuffix(own+","+proxies, ",")
	}
	end := strings.IndexAny(proxies+",", ",|")
	return "GOPROXY=" + proxies[:end] + "|" + own + proxies[end:]
}
