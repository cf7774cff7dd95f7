package config

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

const anthropicToken = "ANTHROPIC_AUTH_TOKEN"

func builtinBackends() []string { return []string{"anthropic", "ollama", "openai"} }

// builtinBackend returns a backend that needs no file, or nil.
func builtinBackend(s section, name string) *Backend {
	var b Backend
	switch name {
	case "anthropic":
		b = Backend{API: Anthropic, Model: "claude-opus-5-5", ContextWindow: 200_000}
		if b.APIKeyEnv = "ANTHROPIC_API_KEY"; s.getenv(b.APIKeyEnv) == "" && s.getenv(anthropicToken) != "" {
			b.APIKeyEnv, b.Bearer = anthropicToken, true
		}
		// A key that is meant for a gateway must not go to the provider instead.
		b.BaseURL = s.getenv("ANTHROPIC_BASE_URL")
		b.HeadersFrom = map[string]string{"Anthropic-Workspace-Id": "ANTHROPIC_WORKSPACE_ID"}
	case "openai":
		b = Backend{API: OpenAIResponses, BaseURL: strings.TrimSpace(s.getenv("OPENAI_BASE_URL")), ContextWindow: 272_000}
		b.Model, b.APIKeyEnv = cmp.Or(b.azureDeployment(), "gpt-6.2-sol"), "OPENAI_API_KEY"
		b.HeadersFrom = map[string]string{"Openai-Organization": "OPENAI_ORG_ID", "Openai-Project": "OPENAI_PROJECT_ID"}
		// Compatible servers all speak Chat Completions, and many take no key. But the
		// address may also lead to OpenAI's current models, which refuse tools over it.
		if !b.AtProvider() {
			b.API, b.EitherAPI, b.ContextWindow = OpenAIChat, true, 128_000
			if s.getenv(b.APIKeyEnv) == "" {
				b.APIKeyEnv = ""
			}
		}
	case "ollama":
		b = Backend{API: OpenAIChat, BaseURL: "http://127.0.0.1:11434/v1", Model: "qwen3-coder", ContextWindow: 32_768, PromptLayout: LayoutNarrow}
		// Ollama is silent while it loads the model, reads the prompt and writes a call.
		b.IdleTimeout.Duration = 20 * time.Minute
	default:
		return nil
	}
	if url := strings.TrimSpace(b.BaseURL); url != "" && !isHTTPURL(url) {
		s.httpURL(strings.ToUpper(name)+"_BASE_URL", &url)
		return &b
	}
	maps.DeleteFunc(b.HeadersFrom, func(_, variable string) bool { return strings.TrimSpace(s.getenv(variable)) == "" })
	window, patience := b.ContextWindow, b.IdleTimeout
	b.resolve(s.in("backend "+name+" from the environment"), name)
	b.ContextWindow, b.IdleTimeout = window, cmp.Or(patience, b.IdleTimeout)
	if name != "ollama" {
		b.addCustomHeaders(s, strings.ToUpper(name)+"_CUSTOM_HEADERS")
	}
	return &b
}

// addCustomHeaders reads a variable in the form that the vendors' own clients
// take: "Name: value", one to a line. An error never quotes it.
func (c *Credentials) addCustomHeaders(s section, variable string) {
	for i, line := range strings.Split(s.getenv(variable), "\n") {
		name, value, found := strings.Cut(line, ":")
		name, value = http.CanonicalHeaderKey(strings.TrimSpace(name)), strings.TrimSpace(value)
		switch fault := headerNameFault(name); {
		case !found && name != "":
			s.in(variable).fail(`line %d must be "Name: value"`, i+1)
		case value == "":
		case fault != "":
			s.in(variable).fail("line %d: %s", i+1, fault)
		default:
			c.HeadersFrom[name], c.secretHeaders[name] = variable, NewSecret(value)
		}
	}
}

// applyBackendFlags looks at the environment only where the file names no
// backend, or where --backend asks for a built-in one.
func (t *Tenant) applyBackendFlags(s section, opts Options) {
	t.Backends = overlay(t.Backends, nil) // tenants share the original
	if len(t.Backends) == 0 {
		if s.getenv("ANTHROPIC_API_KEY") != "" {
			t.Backends["anthropic"], t.DefaultBackend = builtinBackend(s, "anthropic"), "anthropic"
		}
		if s.getenv("OPENAI_API_KEY") != "" || s.getenv("OPENAI_BASE_URL") != "" {
			t.Backends["openai"], t.DefaultBackend = builtinBackend(s, "openai"), cmp.Or(t.DefaultBackend, "openai")
		}
		if s.getenv(anthropicToken) != "" && t.Backends["anthropic"] == nil {
			t.Backends["anthropic"], t.DefaultBackend = builtinBackend(s, "anthropic"), cmp.Or(t.DefaultBackend, "anthropic")
		}
	}
	if name := opts.Backend; name != "" {
		b := t.Backends[name]
		if b == nil {
			b = builtinBackend(s, name)
		}
		if b == nil {
			choices := slices.Compact(slices.Sorted(slices.Values(append(Names(t.Backends), builtinBackends()...))))
			s.in("--backend").fail("no backend is named %q; choose from %s", name, strings.Join(choices, ", "))
			return
		}
		t.Backends[name], t.DefaultBackend = b, name
	}
	if opts.Model != "" {
		b, err := t.Backend("")
		if err != nil {
			s.in("--model").fail("%v", err)
			return
		}
		changed := *b
		changed.Model = opts.Model
		t.Backends[b.Name] = &changed
	}
}
