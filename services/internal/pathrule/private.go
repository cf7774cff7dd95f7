// Package pathrule says which paths are closed to an agent whatever its permission level. Policy,
// the file tools and the sandbox each enforce these rules, and none has a copy of its own.
//
// The package works on absolute, clean paths as text, and never looks at the disk.
package pathrule

import (
	"slices"

	"github.com/reins/reins/services/internal/pathname"
)

// Private lists paths that no agent may read or write, even where its workspace contains them.
// There is one exception. The workspaces that Reins keeps lie in its data folder, so a private
// folder around a workspace closes everything in it except that workspace.
type Private []string

// surrounds reports whether a private folder lies around a workspace, and so leaves it open.
func surrounds(folder, workspace string) bool {
	return folder != workspace && pathname.Within(workspace, folder)
}

// Surround reports whether one of the paths lies around a workspace.
func (p Private) Surround(workspace string) bool {
	return slices.ContainsFunc(p, func(path string) bool { return surrounds(path, workspace) })
}

// Whole returns the paths that are closed with all that they hold, for an agent in workspace.
func (p Private) Whole(workspace string) Private {
	return slices.DeleteFunc(slices.Clone(p), func(path string) bool { return surrounds(path, workspace) })
}

// Covers reports whether a path is closed to an agent in workspace.
func (p Private) Covers(path, workspace string) bool {
	return slices.ContainsFunc(p, func(private string) bool {
		return pathname.Within(path, private) && (!surrounds(private, workspace) || !pathname.Within(path, workspace))
	})
}
