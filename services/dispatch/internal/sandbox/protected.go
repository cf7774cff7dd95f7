package sandbox

import (
	"os"
	"path/filepath"

	"github.com/reins/reins/services/internal/pathname"
)

// GitControls lists, with links resolved, the workspace's git folders and whatever else decides
// which config and hooks the host's git uses there, whether it exists or not.
func GitControls(workspace string) []string {
	own, common := gitDirs(workspace)
	paths := []string{filepath.Join(workspace, ".git")}
	if exists(filepath.Join(common, "objects")) && !pathname.Within(workspace, common) {
		paths = append(paths, own, common)
	}
	survey := gitSurvey{
		reaches: func(path string) bool { return pathname.Within(path, workspace) || pathname.Within(path, common) },
		observe: func(string, bool) {},
	}
	survey.workspace(workspace, os.Environ())
	for _, c := range survey.controls {
		if path := resolve(c.path); filepath.IsAbs(path) && !pathname.WithinAny(path, paths) {
			paths = append(paths, path)
		}
	}
	return paths
}
