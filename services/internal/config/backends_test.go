package config_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reins/reins/services/internal/config"
)

func defaultBackend(t *testing.T, text string, opts config.Options) (*config.Config, *config.Backend) {
	t.Helper()
	cfg, err := config.Parse(text, opts)
	if err != nil {
		t.Fatal(err)
	}
	b, err := cfg.Local().Backend("")
	if err != nil {
		t.Fatal(err)
	}
	return cfg, b
}

func TestBadCredentialsAreNamedAndNotQuoted(t *testing.T) {
	for line, want := range map[string]string{
		`headers = { "X A" = "hush" }`:                           "letters, digits and dashes",
		`headers = { X-A = "hush\nX-B: 1" }`:                     "one line",
		`headers = { content-length = "1" }`:                     "sets this header itself",
		"headers.x-a = \"1\"\nheaders_from.X-A = \"V\"":          "given twice",
		`headers_from = { X-A = "hush hush" }`:                   "name of an environment variable",
		`headers_from = { X-A = "" }`:                            "needs the name",
		`api_key_command = []`:                                   "needs a program",
		`api_key_command = "print-key"`:                          "must be a list",
		"api_key_command = [\"print-key\"]\napi_key_env = \"V\"": "remove one",
	} {
		if _, err := config.Parse(backend+line, options(nil)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v, want %s", line, err, want)
		}
	}
	_, err := config.Parse("", options(map[string]string{"OPENAI_API_KEY": "k", "OPENAI_CUSTOM_HEADERS": "X-A: 1\nhush"}))
	if err == nil || !strings.Contains(err.Error(), "OPENAI_CUSTOM_HEADERS: line 2") || strings.Contains(err.Error(), "hush") {
		t.Errorf("got %v", err)
	}
	_, b := defaultBackend(t, backend+`api_key_env = "V"`, options(map[string]string{"V": "hush\nhush"}))
	if _, err := b.APIKey(); err == nil || !strings.Contains(err.Error(), "V holds a line break") {
		t.Errorf("got %v", err)
	}
}

func TestWhatGivesAKeyIsKeptFromAgents(t *testing.T) {
	dir, elsewhere := t.TempDir(), t.TempDir()
	own, script, token, shell := filepath.Join(dir, "key"), filepath.Join(elsewhere, "key.sh"), filepath.Join(elsewhere, "token"), "/bin/sh"
	write(t, token, "hush")
	for path, content := range map[string]string{own: "compiled", script: "#!/bin/sh"} {
		if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	opts := options(nil)
	opts.Path = filepath.Join(dir, "reins.toml")
	cfg, b := defaultBackend(t, backend+`headers_from.X-A = "GATEWAY_TOKEN"`+"\n"+`api_key_command = ["./key", "`+shell+`", "`+script+`", "`+token+`"]`, opts)
	equal(t, "program", b.APIKeyCommand[0], own)
	for path, private := range map[string]bool{own: true, script: true, token: true, shell: false} {
		equal(t, path+" is private", slices.Contains(cfg.PrivatePaths(), path), private)
	}
	for _, variable := range []string{"GATEWAY_TOKEN", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS", "OPENAI_CUSTOM_HEADERS", "REINS_GIT_TOKEN"} {
		equal(t, variable+" is secret", slices.Contains(cfg.SecretVariables(), variable), true)
	}
}

func TestAzureAddressesLeadToAnAPIThatTakesTools(t *testing.T) {
	const v1 = "/openai/v1/responses"
	for address, want := range map[string][2]string{
		"https://r.openai.azure.com/":                                                    {"https://r.openai.azure.com" + v1, "gpt-6.2-sol"},
		"https://r.openai.azure.com/openai/v1":                                           {"https://r.openai.azure.com" + v1, "gpt-6.2-sol"},
		"https://r.openai.azure.com/openai/responses?api-version=1":                      {"https://r.openai.azure.com/openai/responses?api-version=1", "gpt-6.2-sol"},
		"https://r.openai.azure.com/openai/deployments/d/chat/completions?api-version=1": {"https://r.openai.azure.com" + v1, "d"},
		"https://r.cognitiveservices.azure.com/openai/deployments/d?api-version=1":       {"https://r.cognitiveservices.azure.com" + v1, "d"},
		"https://r.services.ai.azure.com/openai":                                         {"https://r.services.ai.azure.com" + v1, "gpt-6.2-sol"},
		"https://gateway.example.com/openai/deployments/d":                               {"https://gateway.example.com/openai/deployments/d/responses", "gpt-6.2-sol"},
	} {
		_, b := defaultBackend(t, "", options(map[string]string{"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": address}))
		equal(t, address, [2]string{b.Endpoint(config.OpenAIResponses), b.Model}, want)
		equal(t, "may use the Responses API", b.API == config.OpenAIResponses || b.EitherAPI, true)
	}
}

func TestOllamaIsGivenLongerToAnswer(t *testing.T) {
	for name, want := range map[string]time.Duration{"ollama": 20 * time.Minute, "anthropic": 5 * time.Minute} {
		opts := options(nil)
		opts.Backend = name
		_, b := defaultBackend(t, "", opts)
		equal(t, name, b.IdleTimeout.Duration, want)
	}
}
