package tree

import (
	"path/filepath"
	"strings"

	"github.com/reins/reins/services/internal/pathname"
)

const (
	maxIgnoreBytes = 1 << 20
	excludeFile    = ".git/info/exclude"
)

// ignores is one ignore file, and through outer those that it overrides.
type ignores struct {
	outer *ignores
	dir   int    // the length of its folder's path, with the final slash
	way   string // in a copy, the path to it from the folder that had the file; see Outside
	text  []byte
	rules []rule
}

// ignored reports whether git would ignore an entry of a folder that it does not.
func (g *ignores) ignored(path, name string, isDir bool) bool {
	for ; g != nil; g = g.outer {
		for i := len(g.rules) - 1; i >= 0; i-- {
			r, subject := &g.rules[i], name
			if r.anchored {
				subject = g.way + path[g.dir:]
			}
			if (isDir || !r.folders) && r.matches(subject) {
				return !r.negated
			}
		}
	}
	return false
}

// with adds the rules of the ignore file at path, which apply from dir down.
// Like git, it takes a file that is a link or can't be read for an empty one.
func (g *ignores) with(dir, path string) *ignores {
	return g.withText(dir, "", readUpTo(filepath.Join(dir, path), maxIgnoreBytes))
}

func (g *ignores) withText(dir, way string, text []byte) *ignores {
	if len(text) == 0 {
		return g
	}
	inner := &ignores{outer: g, dir: len(withSlash(dir)), way: way, text: text}
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\uFEFF")) {
		if r, ok := parseRule(line); ok {
			inner.rules = append(inner.rules, r)
		}
	}
	return inner
}

// repository starts afresh: the rules of an outer repository don't reach into an inner one.
func repository(dir string) *ignores { return (*ignores)(nil).with(dir, excludeFile) }

// inherited returns the rules that reach root from the folders above it, up to
// its repository's top or, with no repository, the workspace. Rules that ignore
// root itself are dropped: whoever names an ignored folder means to look inside.
func inherited(root, workspace string) *ignores {
	top := root
	if pathname.Within(root, workspace) {
		top = workspace
	}
	if repo, ok := Repository(root); ok {
		top = repo
	}
	return repository(top).down(top, root)
}

// down adds the .gitignore of top, and of each folder between it and root.
func (g *ignores) down(top, root string) *ignores {
	rules, dir := g, top
	for name := range strings.SplitSeq(root[len(top):], "/") {
		if name == "" {
			continue
		}
		rules = rules.with(dir, ".gitignore")
		if dir = filepath.Join(dir, name); rules.ignored(dir, name, true) {
			rules = nil
		}
	}
	return rules
}

func withSlash(dir string) string { return strings.TrimSuffix(dir, "/") + "/" }

// Ignores is the rules in force in a folder, for a caller that walks by itself.
// The zero value ignores nothing.
type Ignores struct{ rules *ignores }

// IgnoresAbove returns the rules that reach a folder from its repository's top.
func IgnoresAbove(dir string) Ignores { return Ignores{inherited(dir, dir)} }

// Enter adds the .gitignore of a folder, given by its resolved path.
func (i Ignores) Enter(dir string) Ignores { return Ignores{i.rules.with(dir, ".gitignore")} }

// EnterRepository adds the info/exclude of the repository at top.
func (i Ignores) EnterRepository(top string) Ignores { return Ignores{i.rules.with(top, excludeFile)} }

// Match reports whether an entry of the folder last entered is ignored.
func (i Ignores) Match(path string, isDir bool) bool {
	return i.rules.ignored(path, filepath.Base(path), isDir)
}
