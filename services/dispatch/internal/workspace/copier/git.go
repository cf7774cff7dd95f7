package copier

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/internal/pathname"
)

// repository mends a .git, so that no git command in the copy changes another repository or working tree.
func (m Move) repository(name string, kind fs.FileMode) error {
	var target string
	switch kind {
	case fs.ModeDir:
		return m.gitFolder(name)
	case fs.ModeSymlink:
		target, _ = os.Readlink(m.path(name))
	default:
		target = strings.TrimSpace(strings.TrimPrefix(string(m.text(name)), "gitdir:"))
	}
	switch {
	case m.leadsOut(path.Dir(name), target):
		return m.remove(name)
	case kind == fs.ModeSymlink:
		return m.relink(name)
	}
	return m.rewrite(name)
}

// gitFolder also mends the folders of the repository's submodules and linked worktrees.
func (m Move) gitFolder(at string) error {
	entries, err := os.ReadDir(m.path(at))
	if err != nil {
		return err
	}
	// A submodule may have any name, so "objects" and "hooks" are git's own only beside a HEAD.
	top := slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == "HEAD" })
	for _, entry := range entries {
		name, base := path.Join(at, entry.Name()), entry.Name()
		switch {
		case entry.Type() == fs.ModeSymlink:
			if target, _ := os.Readlink(m.path(name)); m.leadsOut(at, target) && base != "hooks" && path.Base(at) != "hooks" {
				err = m.remove(name)
			} else {
				err = m.relink(name)
			}
		case top && base == "objects":
			err = m.rewrite(path.Join(name, "info", "alternates"))
		case entry.IsDir():
			err = m.gitFolder(name)
		case strings.HasSuffix(base, ".lock"): // Its holder works on the source.
			err = m.remove(name)
		case top && (base == "gitdir" || base == "commondir") && m.leadsOut(at, strings.TrimSpace(string(m.text(name)))):
			// Through the record of a worktree elsewhere, git would repair or remove that worktree.
			return m.remove(at)
		case slices.Contains([]string{"gitdir", "commondir", "config", "config.worktree"}, base) || path.Base(at) == "hooks":
			err = m.rewrite(name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// leadsOut reports whether a path, which starts at the folder at if it is relative, leaves the workspace.
func (m Move) leadsOut(at, target string) bool {
	if filepath.IsAbs(target) {
		// Only the source's own name is rewritten.
		inside, ok := strings.CutPrefix(target, m.From+"/")
		if at, target = ".", inside; !ok {
			return true
		}
	}
	return !pathname.WithinAny(nofollow.Resolve(m.path(at)+"/"+target), []string{m.Dir, m.From, m.To})
}
