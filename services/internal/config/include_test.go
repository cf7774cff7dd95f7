package config_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/reins/reins/services/internal/config"
)

const includeLine = "include = [\"tenants.d/*.toml\"]\n"

// site is a main file, its folder of tenants and a data folder.
type site struct {
	t    *testing.T
	opts config.Options
}

func newSite(t *testing.T, main string, files map[string]string) site {
	s := site{t, options(nil)}
	s.opts.Path, s.opts.DataDir = filepath.Join(t.TempDir(), "reins.toml"), t.TempDir()
	write(t, s.opts.Path, includeLine+main)
	for name, text := range files {
		write(t, s.path(name), text)
	}
	return s
}

func (s site) path(name string) string {
	return filepath.Join(filepath.Dir(s.opts.Path), "tenants.d", name)
}

func (s site) open() *config.Source {
	s.t.Helper()
	source, err := config.Open(s.opts)
	if err != nil {
		s.t.Fatal(err)
	}
	return source
}

func reload(t *testing.T, source *config.Source) *config.Config {
	t.Helper()
	if err := source.Reload(); err != nil {
		t.Fatal(err)
	}
	return source.Current()
}

func banning(tenant, command string) string {
	return "[tenants." + tenant + "]\nprohibit.commands = [\"" + command + "\"]\n"
}

func wantFault(t *testing.T, cfg *config.Config, tenant string, kept bool, text string) {
	t.Helper()
	if len(cfg.Faults) != 1 || cfg.Faults[0].Tenant != tenant || cfg.Faults[0].Kept != kept || !strings.Contains(cfg.Faults[0].Err.Error(), text) {
		t.Fatalf("got the faults %v, want one of %s (kept: %v) with %q", cfg.Faults, tenant, kept, text)
	}
}

func TestAFaultInOneTenantsFileKeepsItsLastGoodConfigAndLetsTheRestReload(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"cut off", "[tenants.a]\nprohibit.commands = [\"r", "a.toml:2"},
		{"empty", "", "halfway through a save"},
		{"unknown key", "[tenants.a]\ncieling = \"read-only\"", `unknown key "cieling"`},
		{"bad value", "[tenants.a]\nceiling = \"all\"", "a.toml:2: tenants.a.ceiling"},
		{"another tenant", "[tenants.a]\n[tenants.b]\nceiling = \"full-access\"", "a.toml:2: tenants.b cannot be set here"},
		{"another tenant, inline", "tenants = { a = {}, b = { ceiling = \"full-access\" } }", "tenants.b cannot be set here"},
		{"its name in capitals", "[tenants.a]\n[tenants.A]", "tenants.A cannot be set here"},
		{"a global key", "[tenants.a]\n[server]\nmesh = true", "a.toml:2: server cannot be set here"},
		{"the local user's key", "ceiling = \"read-only\"\n[tenants.a]", "a.toml:1: ceiling cannot be set here"},
		{"an include", includeLine + "[tenants.a]", "include cannot be set here"},
		{"another's folder", "[tenants.a]\nworkspace_root = \"/srv/b/sub\"", "shared with tenant b"},
		{"the local user's folder", "[tenants.a]\nworkspace_root = \"/srv/local\"", "shared with tenant local"},
	} {
		t.Run(c.name, func(t *testing.T) {
			const root = "workspace_root = \"/srv\"\n"
			s := newSite(t, root, map[string]string{"a.toml": banning("a", "rm"), "b.toml": banning("b", "rm")})
			source := s.open()
			write(t, s.path("a.toml"), c.text)
			write(t, s.path("b.toml"), banning("b", "mv"))
			write(t, s.opts.Path, includeLine+root+`prohibit.commands = ["dd"]`)
			running, restarted := reload(t, source), s.open().Current()
			for _, cfg := range []*config.Config{running, restarted} {
				wantFault(t, cfg, "a", true, c.want)
				equal(t, "a", cfg.For("a").Prohibit.Commands, []string{"dd", "rm"})
				equal(t, "b", cfg.For("b").Prohibit.Commands, []string{"dd", "mv"})
				equal(t, "b's ceiling", cfg.For("b").Ceiling, config.WorkspaceWrite)
			}
			equal(t, "the digest after a restart", restarted.Digest, running.Digest)

			s.opts.DataDir = t.TempDir()
			cold := s.open().Current()
			wantFault(t, cold, "a", false, c.want)
			equal(t, "with no copy", cold.TenantNames(), []string{"b", "local"})
			if !cold.Unloaded("a") || running.Unloaded("a") || cold.Digest == running.Digest || !slices.Contains(cold.PrivatePaths(), "/srv/a") {
				t.Errorf("with no copy: unloaded %v, digest %d, private %q", cold.Unloaded("a"), cold.Digest, cold.PrivatePaths())
			}

			write(t, s.path("a.toml"), banning("a", "cp"))
			mended := reload(t, source)
			equal(t, "faults once mended", len(mended.Faults), 0)
			equal(t, "a once mended", mended.For("a").Prohibit.Commands, []string{"dd", "cp"})
		})
	}
}

func TestRemovingAFileRemovesItsTenantAndLosingTheFolderDoesNot(t *testing.T) {
	s := newSite(t, "", map[string]string{"a.toml": banning("a", "rm")})
	source, folder := s.open(), s.path("")
	if err := os.Rename(folder, folder+".away"); err != nil {
		t.Fatal(err)
	}
	wantFault(t, reload(t, source), "a", true, "no such file")
	if err := os.Mkdir(folder, 0o700); err != nil {
		t.Fatal(err)
	}
	equal(t, "with no file", reload(t, source).TenantNames(), []string{"local"})
	write(t, s.path("a.toml"), "[")
	for _, cfg := range []*config.Config{reload(t, source), s.open().Current()} {
		wantFault(t, cfg, "a", false, "a.toml:1")
		equal(t, "several tenants", cfg.MultiTenant(), true)
	}
}

func TestATenantHasOneFile(t *testing.T) {
	s := newSite(t, banning("a", "rm"), map[string]string{"a.toml": banning("a", "mv")})
	cfg := s.open().Current()
	wantFault(t, cfg, "a", true, "is configured in "+s.opts.Path)
	equal(t, "a", cfg.For("a").Prohibit.Commands, []string{"rm"})

	s = newSite(t, "", map[string]string{"a.toml": banning("a", "rm")})
	write(t, filepath.Join(filepath.Dir(s.opts.Path), "more", "a.toml"), banning("a", "mv"))
	write(t, s.opts.Path, `include = ["tenants.d/*.toml", "tenants.d/a*", "more/a.toml"]`)
	wantFault(t, s.open().Current(), "a", false, "keep one")
}

func TestIncludedFilesAsPeopleSaveThem(t *testing.T) {
	s := newSite(t, "", map[string]string{
		"Payments.toml": "\ufeff[Tenants.payments]\r\n\r\n[tenants.payments.secrets.TOKEN]\r\nfrom_file = \"../token\"\r\nhosts = [\"a.example.com\"]\r\n",
		".#a.toml":      "[", "a.toml~": "[", "old.toml/b.toml": "[",
	})
	outside := filepath.Join(t.TempDir(), "c.toml")
	write(t, outside, "[tenants.c]")
	if err := os.Symlink(outside, s.path("c.toml")); err != nil {
		t.Fatal(err)
	}
	cfg := s.open().Current()
	equal(t, "faults", len(cfg.Faults), 0)
	equal(t, "tenants", cfg.TenantNames(), []string{"c", "local", "payments"})
	outside, _ = filepath.EvalSymlinks(outside)
	for _, path := range []string{s.path(""), s.path("../token"), outside} {
		if !slices.Contains(cfg.PrivatePaths(), path) {
			t.Errorf("%s is not among the private paths %q", path, cfg.PrivatePaths())
		}
	}
	for pattern, want := range map[string]string{"tenants.d": "is a folder", "*/a.toml": "only in the file's name", "tenants.d/[": "not valid"} {
		if _, err := config.Parse(`include = ["`+pattern+`"]`, s.opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", pattern, err)
		}
	}
}

func TestAMainFileThatWouldLeaveARunningTenantWithNoConfigIsRefused(t *testing.T) {
	backend := func(name string) string { return "[backends." + name + "]\napi = \"openai-chat\"\nmodel = \"m\"\n" }
	s := newSite(t, backend("old"), map[string]string{"a.toml": "[tenants.a]\ndefault_backend = \"old\""})
	source := s.open()
	write(t, s.opts.Path, includeLine+backend("new"))
	if err := source.Reload(); err == nil || !strings.Contains(err.Error(), "a.toml:2") || !source.Stale() {
		t.Fatalf("got %v", err)
	}
	write(t, s.path("a.toml"), "[tenants.a]")
	equal(t, "the backend", reload(t, source).For("a").DefaultBackend, "new")
	equal(t, "stale", source.Stale(), false)
}

func TestWatchFollowsIncludedFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, "", map[string]string{"a.toml": "[tenants.a]"})
		source := s.open()
		go source.Watch(t.Context(), nil, slog.New(slog.DiscardHandler))
		for want, change := range []func(){
			func() { os.Remove(s.path("a.toml")) },
			func() { write(t, s.path("b.toml"), "[") },
			func() { write(t, s.path("b.toml"), "[tenants.b]") },
		} {
			change()
			time.Sleep(2 * time.Second)
			cfg := source.Current()
			equal(t, "tenants, twice, and faults", 2*(len(cfg.TenantNames())-1)+len(cfg.Faults), want)
			if time.Sleep(time.Minute); source.Current() != cfg {
				t.Error("unchanged files were reloaded")
			}
		}
	})
}

func TestAWriterThatStallsBetweenTwoLinesLiftsNoProhibition(t *testing.T) {
	for _, tenant := range []string{"a", config.LocalTenant} {
		synctest.Test(t, func(t *testing.T) {
			const ban = "prohibit.commands = [\"rm\"]\n"
			s := newSite(t, "", map[string]string{"a.toml": "[tenants.a]"})
			path, head := s.path("a.toml"), "[tenants.a]\r\n"
			if tenant == config.LocalTenant {
				path, head = s.opts.Path, includeLine
			}
			write(t, path, head+ban)
			source := s.open()
			go source.Watch(t.Context(), nil, slog.New(slog.DiscardHandler))
			for _, step := range []struct {
				text         string
				wait         time.Duration
				bans, tokens int
			}{
				{head + "quotas.tokens = 7\n", 9 * time.Second, 1, 0},
				{head + "quotas.tokens = 7\n" + ban, 2 * time.Second, 1, 7},
				{head, 12 * time.Second, 0, 0},
			} {
				write(t, path, step.text)
				time.Sleep(step.wait)
				equal(t, "prohibitions after "+step.text, len(source.Current().For(tenant).Prohibit.Commands), step.bans)
				equal(t, "tokens after "+step.text, int(source.Current().For("a").Quotas.Tokens), step.tokens)
			}
		})
	}
}

func TestNoSeriesOfEditsGivesTwoTenantsOneFolderOrDropsOneThatHasAFile(t *testing.T) {
	tenants, s := []string{"a", "b", "c"}, newSite(t, `workspace_root = "/srv"`, nil)
	rapid.Check(t, func(rt *rapid.T) {
		os.RemoveAll(s.path(""))
		write(t, s.path("readme"), "")
		source := s.open()
		for range 4 {
			name, before := rapid.SampledFrom(tenants).Draw(rt, "tenant"), source.Current()
			text := rapid.SampledFrom([]string{"", "[", `workspace_root = "/x"`, `workspace_root = "/x/y"`, `workspace_root = "/srv/b"`}).Draw(rt, "text")
			write(t, s.path(name+".toml"), "[tenants."+name+"]\n"+text)
			cfg := reload(t, source)
			for _, one := range before.TenantNames() {
				if _, ok := cfg.Tenant(one); !ok {
					rt.Fatalf("%s is gone: %v", one, cfg.Faults)
				}
			}
			for _, one := range cfg.TenantNames() {
				for _, other := range cfg.TenantNames() {
					if one != other && strings.HasPrefix(cfg.For(one).WorkspaceRoot+"/", cfg.For(other).WorkspaceRoot+"/") {
						rt.Fatalf("%s has %s, within that of %s", one, cfg.For(one).WorkspaceRoot, other)
					}
				}
			}
		}
	})
}
