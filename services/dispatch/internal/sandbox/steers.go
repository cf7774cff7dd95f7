package sandbox

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/reins/reins/services/internal/pathname"
)

// SteersGit reports whether a resolved path is one that a sandbox keeps read-only whatever is
// granted, because it decides what the host's git runs.
func SteersGit(workspace, path string) bool {
	survey := gitSurvey{reaches: func(string) bool { return true }, observe: func(string, bool) {}}
	survey.around([]string{workspace, filepath.Dir(path)}, os.Environ())
	return slices.ContainsFunc(survey.controls, func(c control) bool { return filepath.IsAbs(c.path) && pathname.Within(path, resolve(c.path)) })
}
