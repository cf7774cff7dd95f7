package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
)

// API is the protocol that a backend speaks.
type API string

// The APIs.
const (
	OpenAIChat      API = "openai-chat"
	OpenAIResponses API = "openai-responses"
	Anthropic       API = "anthropic"
	Script          API = "script"
)

// PromptLayout says how much of the prompt stays the same between turns.
type PromptLayout string

// The layouts.
const (
	LayoutStable PromptLayout = "stable"
	LayoutNarrow PromptLayout = "narrow"
)

// Backend is a model and the way to reach it.
type Backend struct {
	Name string `toml:"-"`
	API  API    `toml:"api"`
	// EitherAPI is set where OpenAIChat is only a guess, which gives way to
	// OpenAIResponses if the server asks for that.
	EitherAPI bool `toml:"-"`
	// BaseURL is empty for the provider's own endpoint.
	BaseURL string `toml:"base_url"`
	Model   string `toml:"model"`
	Credentials
	// Script is the file of replies that the script API plays.
	Script string `toml:"script"`

	ContextWindow int `toml:"context_window"`
	// MaxOutputTokens is 0 to leave the choice to the API.
	MaxOutputTokens int          `toml:"max_output_tokens"`
	PromptLayout    PromptLayout `toml:"prompt_layout"`
	// EditTool is empty to go by the model; see Editor.
	EditTool string `toml:"edit_tool"`
	// ReasoningEffort is passed to the provider; empty leaves it out.
	ReasoningEffort string `toml:"reasoning_effort"`
	Prices          Prices `toml:"prices"`
	// Images and PDFs are nil where the file leaves them out; see TakesImages and TakesPDFs.
	Images *bool `toml:"images"`
	PDFs   *bool `toml:"pdfs"`
	// IdleTimeout is the longest silence allowed within a reply.
	IdleTimeout Duration `toml:"idle_timeout"`
	// MaxAttempts is 0 to let the kind of failure decide how long to go on.
	MaxAttempts int `toml:"max_attempts"`

	// priced tells a backend that is free from one whose prices are not known.
	priced bool
}

// Prices are per million tokens. The two cache prices default to Input.
type Prices struct {
	Input      float64 `toml:"input"`
	Cached     float64 `toml:"cached"`
	CacheWrite float64 `toml:"cache_write"`
	Output     float64 `toml:"output"`
}

// Equal reports whether two backends have the same settings and secrets.
func (b *Backend) Equal(other *Backend) bool { return reflect.DeepEqual(b, other) }

func (b *Backend) resolve(s section, name string) {
	b.Name = name
	if b.API == "" {
		s.fail("needs api: one of openai-chat, openai-responses, anthropic, script")
	}
	oneOf(s, "api", &b.API, OpenAIChat, OpenAIResponses, Anthropic, Script)
	oneOf(s, "prompt_layout", &b.PromptLayout, LayoutStable, LayoutNarrow)
	oneOf(s, "edit_tool", &b.EditTool, "", EditFile, ApplyPatch)
	oneOf(s, "reasoning_effort", &b.ReasoningEffort, "", "none", "minimal", "low", "medium", "high", "xhigh", "max")
	b.Model = strings.TrimSpace(b.Model)
	s.path(&b.Script)
	switch {
	case b.API == Script && b.Script == "":
		s.fail("needs script: the file of replies to play")
	case b.API != Script && b.Script != "":
		s.in("script").fail(`is only for api = "script"`)
	case b.API != Script && b.Model == "":
		s.fail("needs model: the name that the provider knows it by")
	}
	if b.BaseURL != "" {
		s.httpURL("base_url", &b.BaseURL)
		b.trimEndpoint()
	}
	b.Credentials.resolve(s)
	atLeast(s, "context_window", &b.ContextWindow, 1024, 128_000)
	atLeast(s, "max_output_tokens", &b.MaxOutputTokens, 0, 0)
	if b.MaxOutputTokens >= b.ContextWindow {
		s.in("max_output_tokens").fail("must be less than context_window, which is %d", b.ContextWindow)
	}
	s.duration("idle_timeout", &b.IdleTimeout, 5*time.Minute)
	atLeast(s, "max_attempts", &b.MaxAttempts, 1, 0)

	prices, p := s.in("prices"), &b.Prices
	b.priced = prices.has("input") && prices.has("output")
	atLeast(prices, "input", &p.Input, 0, 0)
	atLeast(prices, "cached", &p.Cached, 0, p.Input)
	atLeast(prices, "cache_write", &p.CacheWrite, 0, p.Input)
	atLeast(prices, "output", &p.Output, 0, 0)
}

// Backend returns the named backend, or the default one for "".
func (t *Tenant) Backend(name string) (*Backend, error) {
	if name == "" {
		name = t.DefaultBackend
	}
	if b, ok := t.Backends[name]; ok {
		return b, nil
	}
	if t.Name == LocalTenant && slices.Contains(builtinBackends(), name) {
		return nil, fmt.Errorf("backend %s is not set up for this run; pass --backend %[1]s, or add [backends.%[1]s] to the config", name)
	}
	if len(t.Backends) == 0 {
		return nil, fmt.Errorf("no model is configured: set ANTHROPIC_API_KEY or OPENAI_API_KEY, pass --backend ollama, or add [backends.NAME] to the config")
	}
	return nil, fmt.Errorf("no backend is named %q; choose from %s", name, strings.Join(Names(t.Backends), ", "))
}

// resolveDefaultBackend gives a tenant that has backends of its own no others,
// so that its prompts go only where its table says.
func (t *Tenant) resolveDefaultBackend(s section, shared *Tenant) {
	if len(t.Backends) == 0 {
		t.Backends = shared.Backends
		if t.DefaultBackend == "" {
			t.DefaultBackend = shared.DefaultBackend
			return
		}
	}
	switch names := Names(t.Backends); {
	case t.DefaultBackend != "":
		if _, err := t.Backend(t.DefaultBackend); err != nil {
			s.in("default_backend").fail("%v", err)
		}
	case len(names) == 1:
		t.DefaultBackend = names[0]
	default:
		// The one written first, as a reader would expect.
		line := func(name string) int { return s.lines[keyID(s.in("backends", name).key)] }
		for _, name := range names {
			if t.DefaultBackend == "" || line(name) < line(t.DefaultBackend) {
				t.DefaultBackend = name
			}
		}
	}
}
