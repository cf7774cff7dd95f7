package config

import (
	"regexp"
	"sync"
)

// The tools that change a part of a file. A conversation is offered one of them.
const (
	EditFile   = "edit_file"
	ApplyPatch = "apply_patch"
)

// openAIModel also matches behind a gateway's prefix, as in "openai/gpt-5" and "ft:gpt-4.1".
var openAIModel = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(^|[/:.])(gpt-?(\d|oss)|chatgpt|codex|o\d(-|$))`)
})

// Editor returns the tool with which the backend's model edits files. A session
// may name another model, so the default is not settled when the config is read.
func (b *Backend) Editor() string {
	switch {
	case b.EditTool != "":
		return b.EditTool
	case openAIModel().MatchString(b.Model), (b.API == OpenAIChat || b.API == OpenAIResponses) && b.AtProvider():
		return ApplyPatch
	}
	return EditFile
}
