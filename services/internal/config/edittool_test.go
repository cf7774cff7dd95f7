package config_test

import (
	"testing"

	"github.com/reins/reins/services/internal/config"
)

func TestOpenAIsModelsGetApplyPatchUnlessTheBackendSaysOtherwise(t *testing.T) {
	t.Parallel()
	for want, models := range map[string][]string{
		config.ApplyPatch: {"gpt-5", "openai/GPT-4.1-mini", "ft:gpt-4o:org", "o3", "o4-mini", "codex-mini-latest", "gpt-oss:20b", "openai.gpt-oss-120b-1:0"},
		config.EditFile:   {"claude-opus-5-5", "qwen3-coder", "marco-o1", "EleutherAI/gpt-neox", "olmo2"},
	} {
		for _, model := range models {
			b := config.Backend{API: config.OpenAIChat, BaseURL: "http://127.0.0.1/v1", Model: model}
			equal(t, model, b.Editor(), want)
			b.EditTool = config.EditFile
			equal(t, model+", as configured", b.Editor(), config.EditFile)
		}
	}
	equal(t, "a deployment's own name", (&config.Backend{API: config.OpenAIResponses, BaseURL: "https://a.openai.azure.com", Model: "prod"}).Editor(), config.ApplyPatch)
}
