package config

// Tier names a set of walls around commands.
type Tier string

// The tiers. TierAuto takes the strongest that the host offers.
const (
	TierAuto       Tier = "auto"
	TierNamespaces Tier = "namespaces"
	TierLandlock   Tier = "landlock"
)

// Sandbox configures what commands run in.
type Sandbox struct {
	Tier Tier `toml:"tier"`
	// ReadPaths are shown read-only to every command, as toolchains are.
	ReadPaths []string `toml:"read_paths"`
	// PassEnv names the variables of Reins that commands see. It is never inherited.
	PassEnv []string `toml:"pass_env"`
	// PrivateCaches keeps the local user's download and build caches from commands, which otherwise
	// read them so that a project builds offline.
	PrivateCaches bool `toml:"private_caches"`
	// EnclosingRepository lets the local user's sessions read the repository above their workspace.
	EnclosingRepository bool `toml:"enclosing_repository"`
	// ShowProhibitedHistory lets commands use a repository whose history holds a prohibited path.
	ShowProhibitedHistory bool `toml:"show_prohibited_history"`
}

func (b *Sandbox) resolve(s section, shared Sandbox) {
	inherit(s, "tier", &b.Tier, shared.Tier)
	oneOf(s, "tier", &b.Tier, TierAuto, TierNamespaces, TierLandlock)
	s.paths("read_paths", b.ReadPaths)
	inherit(s, "read_paths", &b.ReadPaths, shared.ReadPaths)
	s.words("pass_env", b.PassEnv)
	inherit(s, "enclosing_repository", &b.EnclosingRepository, true)
	inherit(s, "show_prohibited_history", &b.ShowProhibitedHistory, shared.ShowProhibitedHistory)
}

// SecretVariables names the variables of Reins that hold its keys. No command
// sees them, not even one that runs with no sandbox.
func (c *Config) SecretVariables() []string {
	return append([]string{
		"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS", "OPENAI_API_KEY", "OPENAI_CUSTOM_HEADERS",
		"REINS_API_KEY", "REINS_GIT_TOKEN",
		"OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS", "OTEL_EXPORTER_OTLP_METRICS_HEADERS",
	}, c.secrets...)
}
