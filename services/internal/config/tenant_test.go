package config_test

import (
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reins/reins/services/internal/config"
)

const twoTenants = `
prohibit = { commands = ["git push"] }
quotas = { cost = 50 }
network = { allow = ["Shared.Example.com"], allow_private = ["10.0.0.0/8"] }
skills.search = ["/shared"]
modes.audit.preset = "look"
permission_presets.look.readonly = true
mcp.files.command = ["server"]
orchestration.backends = ["main"]
` + backend + `prices = { input = 1, output = 2 }

[tenants.plain]

[tenants.own]
ceiling = "read-only"
workspace_root = "/srv/own"
prohibit.commands = ["rm"]
quotas = { cost = 5, sessions = 0 }
network = { allow = [], allow_private = [] }
skills.search = ["/own"]
backends.eu = { api = "anthropic", model = "m", prices = { input = 0, output = 0 } }
`

func TestTenantsInheritWhatIsSafe(t *testing.T) {
	opts := options(nil)
	opts.AllowHosts, opts.Model = []string{"flag.example.com", "127.0.0.1"}, "flagged"
	cfg, err := config.Parse(twoTenants, opts)
	if err != nil {
		t.Fatal(err)
	}
	local := cfg.Local()
	plain, _ := cfg.Tenant("plain")
	own, _ := cfg.Tenant("own")

	equal(t, "ceilings", []string{local.Ceiling, plain.Ceiling, own.Ceiling}, []string{"full-access", "workspace-write", "read-only"})
	equal(t, "roots", []string{local.WorkspaceRoot, plain.WorkspaceRoot, own.WorkspaceRoot}, []string{"/data/workspaces/local", "/data/workspaces/plain", "/srv/own"})
	equal(t, "prohibitions add up", own.Prohibit.Commands, []string{"git push", "rm"})
	equal(t, "the local user's quotas", local.Quotas, config.Quotas{Cost: 50})
	equal(t, "own quotas", own.Quotas, config.Quotas{Cost: 5, RunningTurns: 256, Workspaces: 10_000, RequestRate: 1000, OpenCalls: 2000, PartBytes: 20e9})
	equal(t, "inherited cost", plain.Quotas.Cost, 50)
	equal(t, "skills", own.Skills.Search, []string{"/own", "/shared"})
	equal(t, "MCP servers", []int{len(local.MCP), len(plain.MCP)}, []int{1, 0})
	equal(t, "own backends", config.Names(own.Backends), []string{"eu"})
	equal(t, "crew backends", [][]string{plain.Orchestration.Backends, own.Orchestration.Backends}, [][]string{{"main"}, nil})
	if _, preset, err := plain.Posture("audit"); err != nil || !preset.Readonly {
		t.Errorf("inherited posture: %v, %v", preset, err)
	}

	equal(t, "flags reach the local user", local.Network.Allow, []string{"shared.example.com", "flag.example.com", "127.0.0.1"})
	equal(t, "and no tenant", plain.Network.Allow, []string{"shared.example.com"})
	equal(t, "models", []string{local.Backends["main"].Model, plain.Backends["main"].Model}, []string{"flagged", "m"})
	loopback := netip.MustParsePrefix("127.0.0.1/32")
	if !slices.Contains(local.Network.Private, loopback) || len(plain.Network.Private) != 1 || len(own.Network.Private)+len(own.Network.Allow) != 0 {
		t.Errorf("private ranges: %v, %v, %v", local.Network, plain.Network, own.Network)
	}
}

func TestOrchestrationIsOffUnlessAskedFor(t *testing.T) {
	for text, depth := range map[string]int{"": 0, "[orchestration]": 1, "orchestration.max_depth = 0": 0, "orchestration.max_depth = 2": 2} {
		cfg, err := config.Parse(text, options(nil))
		if err != nil {
			t.Fatal(err)
		}
		if o := cfg.Local().Orchestration; (o == nil) != (depth == 0) || o != nil && o.MaxDepth != depth {
			t.Errorf("%q: got %+v", text, o)
		}
	}
}

func TestTheEnvironmentChoosesABackendOnlyWhereTheFileHasNone(t *testing.T) {
	both := map[string]string{"ANTHROPIC_API_KEY": "a", "OPENAI_API_KEY": "o"}
	for _, c := range []struct {
		name, text, flag string
		env              map[string]string
		api              config.API
		key              string
	}{
		{name: "Anthropic first", env: both, api: config.Anthropic, key: "a"},
		{name: "by flag", env: both, flag: "openai", api: config.OpenAIResponses, key: "o"},
		{name: "OpenAI's own URL", env: map[string]string{"OPENAI_BASE_URL": "https://eu.api.openai.com/v1", "OPENAI_API_KEY": "k"}, api: config.OpenAIResponses, key: "k"},
		{name: "a URL alone", env: map[string]string{"OPENAI_BASE_URL": "http://127.0.0.1:1/v1"}, api: config.OpenAIChat},
		{name: "ollama takes no key", env: both, flag: "ollama", api: config.OpenAIChat},
		{name: "the file wins", env: both, text: backend, api: config.OpenAIChat},
		{name: "the first in the file", text: backend + "[backends.a]\napi = \"anthropic\"\nmodel = \"m\"", api: config.OpenAIChat},
	} {
		opts := options(c.env)
		opts.Backend = c.flag
		cfg, err := config.Parse(c.text+"\n[tenants.t]", opts)
		if err != nil {
			t.Fatalf("%s: %v", c.name, err)
		}
		b, err := cfg.Local().Backend("")
		if err != nil {
			t.Fatalf("%s: %v", c.name, err)
		}
		if key, err := b.APIKey(); b.API != c.api || key != c.key || err != nil {
			t.Errorf("%s: got %s with key %q, %v", c.name, b.API, key, err)
		}
		if tenant, _ := cfg.Tenant("t"); c.text == "" && len(tenant.Backends) > 0 {
			t.Errorf("%s: a tenant got the local user's backend", c.name)
		}
	}
}

func TestBadFlagsNameTheChoices(t *testing.T) {
	opts := options(nil)
	opts.Backend, opts.AllowHosts = "x", []string{"http://a"}
	_, err := config.Parse(backend, opts)
	for _, want := range []string{`--backend: no backend is named "x"; choose from anthropic, main, ollama, openai`, `--allow-host: "http://a" is not a host`} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAllowHostGoFollowsTheToolchainsSettings(t *testing.T) {
	t.Setenv("GOPROXY", "https://user:pw@one.example.com:8443/go|two.example.com/x,direct")
	t.Setenv("GOSUMDB", "sum.example.com+abc+A.bc")
	t.Setenv("GOENV", filepath.Join(t.TempDir(), "none"))
	opts := options(nil)
	opts.AllowHosts, opts.Getenv = []string{"go"}, os.Getenv
	cfg, err := config.Parse(backend, opts)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "hosts", cfg.Local().Network.Allow, []string{"one.example.com", "two.example.com", "sum.example.com"})
}

func TestATenantHasItsOwnSandboxChecksAndLimits(t *testing.T) {
	const shared = `
sandbox = { tier = "namespaces", read_paths = ["/opt/sdk"], pass_env = ["RED_TOKEN"] }
checks = { test = ["verify"], lint = ["tidy"], replace = true }
limits = { jobs = 3, command_timeout = "20m" }
[tenants.plain]
[tenants.own]
`
	cfg, err := config.Parse(shared+`
sandbox = { read_paths = [], pass_env = ["OWN"] }
checks.test = ["ci"]
limits.max_command_timeout = "1m"`, options(nil))
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "the local user's variables", cfg.Local().Sandbox.PassEnv, []string{"RED_TOKEN"})
	for _, name := range []string{"plain", "removed"} {
		equal(t, name, cfg.For(name).Sandbox, config.Sandbox{Tier: config.TierNamespaces, ReadPaths: []string{"/opt/sdk"}, EnclosingRepository: true})
		equal(t, name, cfg.For(name).Limits, cfg.Local().Limits)
	}
	own := cfg.For("own")
	equal(t, "own sandbox", [][]string{own.Sandbox.PassEnv, own.Sandbox.ReadPaths}, [][]string{{"OWN"}, {}})
	equal(t, "own checks", own.Checks, config.Checks{Test: []string{"ci"}, Lint: []string{"tidy"}, Replace: true})
	equal(t, "own limits", []any{own.Limits.Jobs, own.Limits.CommandTimeout.String()}, []any{3, "1m0s"})

	for _, key := range []string{`running_turns = 1`, `outage_wait = "1s"`, `session_idle = "1s"`} {
		if _, err := config.Parse(shared+"limits."+key, options(nil)); err == nil || !strings.Contains(err.Error(), "whole server") {
			t.Errorf("%s for one tenant: %v", key, err)
		}
	}
}
