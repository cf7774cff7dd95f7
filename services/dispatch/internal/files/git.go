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
// host's git would later run outside any sandbox, and likewise a key command's program.
func (t target) checkGit() error {
	switch {
	case t.profile.GetUnsandboxed():
		return nil
	case t.leadsTo(t.call.Config.KeyPrograms()):
		return fmt.Errorf("%s is, or leads to, a program that Reins runs outside the sandbox to get its key, so the file tools do not change it; ask the user", t.Shown)
	case !t.steersGit():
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
	return t.leadsTo(sandbox.GitControls(t.workspace(), filepath.Dir(t.Real)))
}

// leadsTo also reports a link that leads to one of the paths, or to a folder that holds one.
func (t target) leadsTo(paths []string) bool {
	path := strings.ToLower(nofollow.Resolve(t.Entry))
	return path != strings.ToLower(t.workspace()) && slices.ContainsFunc(paths, func(other string) bool {
		other = strings.ToLower(other)
		return pathname.Within(path, other) || pathname.Within(other, path)
	})
}
