package config

import (
	"net/url"
	"slices"
	"strings"
)

// TakesImages reports whether the model is sent images. Most servers refuse one that
// their model cannot see, and the request is then made without it. Ollama may drop it
// in silence, so there the model's name must say that it sees.
func (b *Backend) TakesImages() bool {
	if b.Images != nil {
		return *b.Images
	}
	model, seeing := strings.ToLower(b.Model), []string{"vl", "vision", "llava", "gemma3", "gemma4", "llama4", "minicpm-v", "moondream", "mistral-small3"}
	return !b.atOllama() || slices.ContainsFunc(seeing, func(word string) bool { return strings.Contains(model, word) })
}

// TakesPDFs reports whether the model is sent PDFs.
func (b *Backend) TakesPDFs() bool {
	if b.PDFs != nil {
		return *b.PDFs
	}
	return b.TakesImages() && !b.atOllama()
}

func (b *Backend) atOllama() bool {
	u, err := url.Parse(b.BaseURL)
	return err == nil && (u.Port() == "11434" || b.Name == "ollama")
}
