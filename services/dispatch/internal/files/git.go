package files

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/sandbox"
	"github.com/reins/reins/services/internal/pathname"
)

// checkGit keeps the file tools from changing the hooks and config that the
// host's git would later run outside any sandbox.
func (t target) checkGit() error {
	if t.profile.GetUnsandboxed() || !t.steersGit() {
		return nil
	}
	return fmt.Errorf("%s is among git's own files, hooks and config, which take effect outside the sandbox, so the file tools do not change it; use git commands, or ask the user", t.Shown)
}

// steersGit ignores letter case, as some file systems do.
func (t target) steersGit() bool {
	for _, path := range []string{t.Real, t.Entry} {
		if slices.Contains(strings.Split(strings.ToLower(pathname.Relative(t.workspace(), path)), "/"), ".git") {
			return true
		}
	}
	// A link that leads to a control, or to a folder that holds one, steers as much.
	path := strings.ToLower(nofollow.Resolve(t.Entry))
	return path != strings.ToLower(t.workspace()) && slices.ContainsFunc(sandbox.GitControls(t.workspace(), filepath.Dir(t.Real)), func(control string) bool {
		control = strings.ToLower(control)
		return pathname.Within(path, control) || pathname.Within(control, path)
	})
}
