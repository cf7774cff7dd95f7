package tree

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/internal/pathname"
)

// Repository returns the nearest folder at or above dir that has a .git.
func Repository(dir string) (top string, ok bool) {
	for ; ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir, true
		}
		if dir == filepath.Dir(dir) {
			return "", false
		}
	}
}

// GitDir returns the git folder of the repository whose top is given.
func GitDir(top string) string {
	dir := filepath.Join(top, ".git")
	if target, linked := strings.CutPrefix(string(readUpTo(dir, maxPathBytes)), "gitdir:"); linked {
		dir = pathname.Absolute(top, strings.TrimSpace(target))
	}
	return nofollow.Resolve(dir)
}

// CommonDir returns the folder that has the objects, refs, config and hooks of a git folder. That is
// the git folder itself, unless it is a linked worktree's.
func CommonDir(gitDir string) string {
	if above := filepath.Dir(gitDir); filepath.Base(above) == "worktrees" {
		return filepath.Dir(above)
	}
	return gitDir
}

// WorktreeState returns what a linked worktree has of its own in its repository: its git folder, and the
// branch that it is on. It returns nothing unless the repository points back at the worktree.
func WorktreeState(top string) []string {
	own := GitDir(top)
	common := CommonDir(own)
	line := func(name string) string {
		return strings.TrimSpace(string(readUpTo(filepath.Join(own, name), maxPathBytes)))
	}
	if common == own || nofollow.Resolve(pathname.Absolute(own, line("gitdir"))) != filepath.Join(top, ".git") {
		return nil
	}
	branch, onOne := strings.CutPrefix(line("HEAD"), "ref: ")
	if onOne && strings.HasPrefix(filepath.Clean(branch), "refs/heads/") {
		return []string{own, filepath.Join(common, branch), filepath.Join(common, "logs", branch)}
	}
	return []string{own}
}

var submodulePath = regexp.MustCompile(`(?im)^[ \t]*path[ \t]*=[ \t]*"?(.*?)"?[ \t\r]*$`)

// Submodules returns the paths that the .gitmodules in a folder declares.
func Submodules(top string) (paths []string) {
	const maxBytes = 1 << 20
	for _, match := range submodulePath.FindAllSubmatch(readUpTo(filepath.Join(top, ".gitmodules"), maxBytes), -1) {
		paths = append(paths, string(match[1]))
	}
	return paths
}

// readUpTo takes a file that cannot be read for an empty one, as git does with most of its own.
func readUpTo(path string, limit int64) []byte {
	data, _ := nofollow.ReadFile(path, limit)
	return data
}
