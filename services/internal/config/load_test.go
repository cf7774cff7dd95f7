package config_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/config/configtest"
)

const backend = "[backends.main]\napi = \"openai-chat\"\nmodel = \"m\"\n"

func options(env map[string]string) config.Options {
	return config.Options{Path: "/etc/reins/reins.toml", DataDir: "/data", Getenv: func(name string) string { return env[name] }}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestAFaultNamesItsLineItsKeyAndTheFix(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"\n[permission_presets.p]\nread_only = true", `:3: unknown key "read_only" in [permission_presets.p]; choose from deny, exec_allow, fs_read, fs_write, max_calls, readonly`},
		{"[netwrk]\nallow = []", `:1: unknown key "netwrk" at the top level; choose from auth, backends,`},
		{`prohibit = { command = ["git push"] }`, `:1: unknown key "command" in [prohibit]; choose from commands, hosts, paths, tools`},
		{backend + `prohibit = { commands = ["rm"] }`, `The top-level key prohibit goes above the first [table]`},
		{"[tenants.a.quotas]\nsession = 1", `:2: unknown key "session" in [tenants.a.quotas]; choose from cost,`},
		{"[tenants.a]\nserver = {}", `:2: unknown key "server" in [tenants.a]`},
		{"[network]\nallow = \"a.com\"", `:2: network.allow: must be a list`},
		{"[goal]\nmax_rounds = \"3\"", `:2: goal.max_rounds: must be a whole number`},
		{"[goal]\n\nmax_rounds = -1", `:3: goal.max_rounds: is -1, and must be at least 0`},
		{"[limits]\ncommand_timeout = 30", `:2: limits.command_timeout: must be a time with its unit`},
		{"[limits]\ncommand_timeout = \"soon\"", `:2: limits.command_timeout: must be a time with its unit`},
		{"[limits]\njobs = 0", `:2: limits.jobs: is 0, and must be at least 1`},
		{"[goal\n", `:1: `},
		{"ceiling =\u00a0\"read-only\"", `no-break space or curly quotes`},
		{"[backends.b]\nmodel = \"m\"\napi = \"openai\"", `:3: backends.b.api: "openai" is not valid; choose from openai-chat, openai-responses, anthropic, script`},
		{"[backends.b]\napi = \"anthropic\"", `:1: backends.b: needs model`},
		{"[backends.b]", `:1: backends.b: needs api`},
		{backend + `base_url = "localhost:8080"`, `:4: backends.main.base_url: must be a URL`},
		{"default_backend = \"x\"\n" + backend, `:1: default_backend: no backend is named "x"; choose from main`},
		{"quotas.cost = 5\n" + backend, `:1: quotas: a cost quota can't bind on backend main`},
		{backend + "prices.input = 1\n[tenants.a]\nquotas.session_cost = 5", `tenants.a.quotas: a cost quota can't bind on backend main`},
		{"[modes.plan]", `:1: modes.plan: a posture can't be named off, or after an operating mode`},
		{"[modes.Off]", `:1: modes.Off: a posture can't be named`},
		{"[permission_presets.p]\nfs_read = \"src\"", `:2: permission_presets.p.fs_read: must be "all", "none" or a list`},
		{"[permission_presets.p]\nfs_write = false", `:2: permission_presets.p.fs_write: must be "all", "none" or a list`},
		{"[permission_presets.p.fs_write]", `fs_write: must be "all", "none" or a list`},
		{`prohibit.hosts = ["https://a.com"]`, `:1: prohibit.hosts: "https://a.com" is not a host`},
		{`prohibit.commands = [" "]`, `entry 1 is blank`},
		{`prohibit.paths = ["a["]`, `is not a valid pattern`},
		{`network.allow_private = ["intranet"]`, `is not an address or a range`},
		{"[mcp.m]", `mcp.m: needs either command or url`},
		{"[orchestration]\nbackends = [\"x\"]", `:2: orchestration.backends: no backend is named "x"`},
		{"[tenants.local]", `the local user is configured by the top-level keys`},
		{"[tenants.\"a.b\"]", `a tenant's name is`},
		{"[tenants.a]\nworkspace_root = \"/w\"\n[tenants.b]\nworkspace_root = \"/w/b\"", `:2: tenants.a.workspace_root: /w holds the workspaces of tenant b too`},
		{"[auth.oidc]\nissuer = \"https://id.example.com\"", `needs audience`},
		{"[auth.oidc]\nissuer = \"http://id.example.com\"\naudience = \"a\"", `must use https`},
		{"[nats]\nurls = [\"nats://n:4222\"]", `needs token_env, credentials_file or tls.cert`},
		{"[services]\npolicy = [\"policy\"]", `"policy" is not HOST:PORT`},
	} {
		_, err := config.Parse(c.text, options(nil))
		if _, ok := errors.AsType[*config.Error](err); !ok || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q:\n got %v\nwant %s", c.text, err, c.want)
		}
	}
}

func TestAllFaultsAreReportedAtOnce(t *testing.T) {
	_, err := config.Parse("[goal]\nmax_rounds = -1\n[sandbox]\ntier = \"off\"", options(nil))
	if err == nil || strings.Count(err.Error(), "/etc/reins/reins.toml:") != 2 {
		t.Fatalf("got %v", err)
	}
}

func TestOmittedDiffersFromEmpty(t *testing.T) {
	cfg := configtest.Parse(t, `
[goal]
max_rounds = 0
[permission_presets.omitted]
fs_write = "ALL"
[permission_presets.empty]
exec_allow = []
fs_read = []
fs_write = "none"
max_calls = 0
[permission_presets.listed]
fs_read = [
  "src/", # the code
]`)
	presets := cfg.Local().Presets
	equal(t, "omitted", presets["omitted"], &config.Preset{Name: "omitted"})
	empty := presets["empty"]
	if empty.ExecAllow == nil || empty.MaxCalls == nil || !empty.FSRead.Limited || !empty.FSWrite.Limited {
		t.Errorf("an empty key was taken as omitted: %+v", empty)
	}
	equal(t, "listed", presets["listed"].FSRead, config.PathScope{Limited: true, Paths: []string{"src/"}})
	equal(t, "goal", cfg.Goal, config.Goal{MaxRounds: 0, MaxRoundsWithoutProgress: 3, MinRoundsBeforeBlocked: 3})
}

func TestAPostureWithAMissingPresetWarnsAndDoesNotResolve(t *testing.T) {
	cfg := configtest.Parse(t, "[modes.broken]\npreset = \"gone\"\n[modes.fine]\nframing = \"x\"")
	if _, _, err := cfg.Local().Posture("broken"); err == nil || len(cfg.Warnings) != 1 {
		t.Errorf("got %v and warnings %q", err, cfg.Warnings)
	}
	if p, preset, err := cfg.Local().Posture("fine"); err != nil || preset != nil || p.Framing != "x" {
		t.Errorf("got %v, %v, %v", p, preset, err)
	}
}

func TestAFileSavedOnWindowsReadsTheSame(t *testing.T) {
	opts := options(nil)
	opts.Path = filepath.Join(t.TempDir(), "reins.toml")
	write(t, opts.Path, "\ufeff[Limits]\r\nCommand_Timeout = \"5 M\"\r\n[modes.a]\r\nframing = \"\"\"x\r\ny\"\"\"\r\n[skills]\r\nsearch = [\"s\"]")
	cfg, err := config.Load(opts)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "timeout", cfg.Local().Limits.CommandTimeout.Duration, 5*time.Minute)
	equal(t, "framing", cfg.Local().Postures["a"].Framing, "x\ny")
	equal(t, "search", cfg.Local().Skills.Search, []string{filepath.Join(filepath.Dir(opts.Path), "s")})
}

func TestTheDefaultFileIsNeverInTheCurrentFolder(t *testing.T) {
	workspace, home := t.TempDir(), t.TempDir()
	t.Chdir(workspace)
	for _, name := range []string{"reins.toml", "reins/reins.toml", ".config/reins/reins.toml"} {
		write(t, name, backend)
	}
	opts := config.Options{Getenv: options(map[string]string{"HOME": home, "XDG_CONFIG_HOME": "."}).Getenv}
	cfg, err := config.Load(opts)
	if err != nil || cfg.Path != "" || len(cfg.Local().Backends) != 0 {
		t.Fatalf("got %+v, %v", cfg, err)
	}
	file := filepath.Join(home, ".config/reins/reins.toml")
	equal(t, "private paths", cfg.PrivatePaths(), []string{filepath.Join(home, ".local/share/reins"), file})

	write(t, file, backend)
	if cfg, err = config.Load(opts); err != nil || cfg.Local().DefaultBackend != "main" {
		t.Fatalf("the user's own file was not read: %v", err)
	}
}

func TestANamedFileMustExist(t *testing.T) {
	opts := options(nil)
	opts.Path = filepath.Join(t.TempDir(), "gone.toml")
	if _, err := config.Load(opts); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("got %v", err)
	}
}

func TestSecretsAreNeverPrinted(t *testing.T) {
	cfg := configtest.Parse(t, "services.token_env = \"K\"\n"+backend+`api_key_env = "K"`, "K", "hunter2")
	b := cfg.Local().Backends["main"]
	if key, _ := b.APIKey(); key != "hunter2" {
		t.Fatalf("got key %q", key)
	}
	_, pasted := config.Parse(backend+`api_key_env = "sk-hunter2"`, options(nil))
	if text := fmt.Sprintf("%+v %#v %+v %v", *b, *b, cfg.Services, pasted); pasted == nil || strings.Contains(text, "hunter2") {
		t.Fatalf("got %s", text)
	}
}
