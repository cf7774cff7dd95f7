package prompt

import "github.com/reins/reins/services/internal/config"

// Offers reports whether a conversation that begins with the persona, on a backend that
// prefers the given editor, gets a tool. It gets one editor at most.
func (p Persona) Offers(tool, editor string) bool {
	// A patch also creates and deletes, so it stands in for edit_file only where that adds nothing.
	patches := p.Has(config.ApplyPatch) || p.Has(config.EditFile) && p.Has("write_file") && p.Has("delete_file")
	patches = patches && (editor == config.ApplyPatch || !p.Has(config.EditFile))
	switch tool {
	case config.ApplyPatch:
		return patches
	case config.EditFile:
		return !patches && p.Has(tool)
	}
	return p.Has(tool)
}
