package toolchain

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/reins/reins/internal/testkit"
)

// homeWith returns the environment of a user whose home holds the files.
func homeWith(t *testing.T, files map[string]string) []string {
	home := t.TempDir()
	for name, text := range files {
		path := filepath.Join(home, name)
		if os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
			t.Fatal("cannot write", path)
		}
	}
	theirs := Read(os.Environ())
	return []string{"HOME=" + home, "PATH=" + theirs.Path(), "RUSTUP_HOME=" + theirs.Find("$RUSTUP_HOME $HOME/.rustup"), "PYENV_ROOT=" + theirs.Find("$PYENV_ROOT $HOME/.pyenv")}
}

const mavenWithSecrets = `<?xml version="1.0" encoding="ISO-8859-1"?>
<settings xmlns="urn:example"><localRepository>${user.home}/jars</localRepository>
<servers><server><id>corp</id><password>SECRET</password></server></servers>
<proxies><proxy><host>h</host><password>SECRET</password></proxy></proxies>
<mirrors><mirror><!-- SECRET --><id>corp</id><mirrorOf>*</mirrorOf><url>https://u:SECRET@maven.example.com/m</url></mirror></mirrors>
<profiles><profile><id>p</id><properties><sonar.login>SECRET</sonar.login></properties>
<repositories><repository><id>more</id><url>https://more.example.com</url></repository></repositories></profile></profiles>
<activeProfiles><activeProfile>p</activeProfile></activeProfiles></settings>`

func TestSettingsKeepTheirRegistriesAndLoseTheirCredentials(t *testing.T) {
	t.Parallel()
	h := Read(homeWith(t, map[string]string{
		".npmrc": "\ufeffregistry = \"https://u:SECRET@npm.example.com/\"\r\n@corp:registry=https://corp.example.com/\r\n//corp.example.com/:_authToken=SECRET\r\n" +
			"_auth=SECRET\r\n; registry=SECRET\r\ncache=~/packages\r\n",
		".cargo/config.toml":   "[registries.corp]\nindex = 'sparse+https://crates.example.com/'\ntoken = 'SECRET'\n[env]\nDEPLOY_KEY = 'SECRET'\n",
		".config/uv/uv.toml":   "[[index]]\nurl = 'https://u:SECRET@uv.example.com/simple'\n",
		".config/pip/pip.conf": "[global]\nextra-index-url =\n  https://u:SECRET@a.example.com/?x=1\n  https://b.example.com\n",
		".m2/settings.xml":     mavenWithSecrets,
	}))
	all := h.Get("PIP_EXTRA_INDEX_URL") + h.Find("$NPMRC_CACHE") + h.Find("$MAVEN_LOCAL_REPOSITORY")
	for _, c := range h.Copies {
		if all += c.Text; c.Whole {
			t.Errorf("%s counts as whole", c.Name)
		}
	}
	for _, want := range []string{
		"registry=https://npm.example.com/\n", "@corp:registry=", "crates.example.com", "https://uv.example.com", "https://a.example.com/?x=1 https://b.example.com",
		"<id>corp</id>", "https://maven.example.com/m", "more.example.com", "<activeProfile>p", h.Get("HOME") + "/packages", h.Get("HOME") + "/jars",
	} {
		if !strings.Contains(all, want) {
			t.Errorf("%q is missing", want)
		}
	}
	if strings.Contains(all, "SECRET") || t.Failed() {
		t.Errorf("commands would get %s", all)
	}
}

func TestAPasswordIsRemovedWhateverItsPunctuation(t *testing.T) {
	t.Parallel()
	for value, want := range map[string]string{
		"https://u:SE,CR|ET@a.example.com/":                                 "https://a.example.com/",
		"https://a.example.com,https://u:SE,CRET@b.example.com|direct":      "https://a.example.com,https://b.example.com|direct",
		"https://u:SECRET@a.example.com|https://u:SECRET@b.example.com,off": "https://a.example.com|https://b.example.com,off",
	} {
		if got := Read([]string{"GOPROXY=" + value}).Get("GOPROXY"); got != want {
			t.Errorf("commands would get %q, want %q", got, want)
		}
	}
}

func TestNoArrangementOfLinesLetsATokenThrough(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		parts := []string{"registry=a", "registry=", "//h/:_authToken=SECRET", "_password = SECRET", "  SECRET", "[s]", "=", "#", "\"", ""}
		text := strings.Join(rapid.SliceOf(rapid.SampledFrom(parts)).Draw(t, "lines"), rapid.SampledFrom([]string{"\n", "\r\n", "\n\t"}).Draw(t, "break"))
		if kept, _ := lines("registry")([]string{text}, func(string, string) {}); strings.Contains(kept, "SECRET") {
			t.Fatalf("kept %q", kept)
		}
	})
}

func TestARegistrysNameStandsForTheHostsThatItsToolUses(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		program string
		files   map[string]string
		want    []string
		public  int // how many hosts there are with no settings
	}{
		"pypi": {"python3", map[string]string{".config/pip/pip.conf": "[global]\nindex-url = https://u:p@a.example.com/s\nextra-index-url = http://b.example.com:81"},
			[]string{"a.example.com", "b.example.com"}, 2},
		"crates": {"cargo", map[string]string{".cargo/config.toml": "[source.crates-io]\nreplace-with = 'm'\n[source.m]\nregistry = 'sparse+https://a.example.com/'"},
			[]string{"a.example.com"}, 2},
		"maven": {"mvn", map[string]string{".m2/settings.xml": mavenWithSecrets}, []string{"maven.example.com", "more.example.com"}, 1},
		"npm":   {"npm", map[string]string{".npmrc": "registry=https://a.example.com/\n@b:registry=https://b.example.com/"}, []string{"a.example.com", "b.example.com"}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if _, err := exec.LookPath(c.program); err != nil {
				testkit.Missing(t, c.program)
			}
			for _, files := range []map[string]string{c.files, nil} {
				env := homeWith(t, files)
				hosts, err := Hosts(name, append(env, "MAVEN_OPTS=-Duser.home="+Read(env).Get("HOME")))
				if slices.Sort(hosts); err != nil || files != nil && !slices.Equal(hosts, c.want) || files == nil && (len(hosts) == 0 || len(hosts) > c.public) {
					t.Errorf("with %d files: %q, %v", len(files), hosts, err)
				}
			}
			if _, err := Hosts(name, []string{"PATH=/none"}); err == nil || !strings.Contains(err.Error(), c.program) {
				t.Errorf("with no program: %v", err)
			}
		})
	}
}
