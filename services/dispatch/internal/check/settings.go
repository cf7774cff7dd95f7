package check

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/shell"
)

const maxSettingsBytes = 1 << 20

// filesMaySkip reports whether a project's settings may keep a run's tests from running or from failing.
func filesMaySkip(run *shell.Run, workspace string) bool {
	for _, p := range shell.ParseArgs(run.Args).Programs {
		for _, r := range rows() {
			if !strings.Contains(r.rule, ".") || !r.is(family(p.Name), r.rule) {
				continue
			}
			for _, folder := range settingsFolders(p, run.Dir, workspace) {
				if slices.ContainsFunc(strings.Split(r.rule, ","), func(name string) bool { return r.mayMatchFile(path.Join(folder, name), workspace) }) {
					return true
				}
			}
		}
	}
	return false
}

// settingsFolders returns the places in the workspace where a program runs or that it is pointed at, and all above them.
func settingsFolders(p shell.Program, dir, workspace string) (folders []string) {
	for _, arg := range append(texts(p.Args), ".") {
		start := pathname.Absolute(dir, arg[strings.IndexByte(arg, '=')+1:])
		for at := start; pathname.Within(start, workspace) && at != "/"; at = path.Dir(at) {
			folders = append(folders, at)
		}
	}
	slices.Sort(folders)
	return slices.Compact(folders)
}

// mayMatchFile reads with the rights of Reins, so it follows no link out of the workspace.
func (r row) mayMatchFile(name, workspace string) bool {
	resolved := nofollow.Resolve(name)
	if resolved != name && !pathname.Within(resolved, workspace) {
		return pathname.Within(name, workspace)
	}
	text, err := nofollow.ReadFile(resolved, maxSettingsBytes)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENAMETOOLONG) {
		return false
	}
	return err != nil && pathname.Within(name, workspace) || len(text) == maxSettingsBytes || r.pattern().Match(text)
}
