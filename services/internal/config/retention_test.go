package config

import (
	"strings"
	"testing"
	"time"
)

func parseAlone(t *testing.T, text string) (*Config, error) {
	return Parse(text, Options{Path: "/etc/reins.toml", DataDir: t.TempDir(), Getenv: func(string) string { return "" }})
}

func TestRetentionIsInheritedKeyByKey(t *testing.T) {
	t.Parallel()
	cfg, err := parseAlone(t, "retention = { sessions = \"30 D\", audit = \"12h\" }\n[tenants.a]\n[tenants.b]\nretention = { sessions = \"0s\", audit = \"400d\" }")
	if err != nil || len(cfg.Warnings) > 0 {
		t.Fatal(err, cfg)
	}
	const day = 24 * time.Hour
	for name, want := range map[string]Retention{
		"local": {Sessions: Duration{30 * day}, Audit: Duration{12 * time.Hour}},
		"a":     {Sessions: Duration{30 * day}, Audit: Duration{12 * time.Hour}},
		"b":     {Audit: Duration{400 * day}},
	} {
		if got := cfg.For(name).Retention; got != want {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
	if cfg, _ := parseAlone(t, ""); cfg.Local().Retention.Shortest() != 0 {
		t.Error("something expires by default")
	}
}

func TestSettingsThatWouldMisleadAreReported(t *testing.T) {
	t.Parallel()
	const server = "mcp.files.command = [\"x\"]\n"
	const oidc = "[auth.oidc]\nissuer = \"https://a.example\"\naudience = \"reins\"\n"
	for text, want := range map[string]string{
		`retention.sessions = "6m"`:                                                         `retention.sessions: deletes after only 6m0s`,
		`retention.sessions = "-1h"`:                                                        `must be at least 0`,
		`retention.sessions = "999999d"`:                                                    `a time with its unit`,
		`retention.sessions = 30`:                                                           `a time with its unit`,
		`prohibit.tools = ["Bash"]`:                                                         `:1: prohibit.tools: "Bash" names no built-in tool`,
		`prohibit.tools = ["file.*"]` + "\n" + server:                                       `"file.*" names no`,
		`prohibit.tools = ["grep.x"]`:                                                       `"grep.x" names no`,
		server + "[tenants.a]\nprohibit.tools = [\"files.write\"]":                          `:3: tenants.a.prohibit.tools: "files.write" names no`,
		"prohibit.tools = [\"files.write\"]\n[tenants.a]\n" + server:                        ``,
		`prohibit.tools = ["Web_Fetch", "apply_patch", "files.*", "files"]` + "\n" + server: ``,
		oidc + `roles = { leads = "operator" }`:                                             `auth.oidc.roles.leads: "operator" is not valid`,
		oidc + `roles = { leads = "" }`:                                                     `needs a role`,
		oidc + `tenants = { all = "local" }`:                                                `other than local`,
	} {
		var got string
		if cfg, err := parseAlone(t, text); err != nil {
			got = err.Error()
		} else {
			got = strings.Join(cfg.Warnings, "\n")
		}
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}
