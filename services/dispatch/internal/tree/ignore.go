package tree

import (
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/reins/reins/services/internal/pathname"
)

const maxIgnoreBytes = 1 << 20

// ignores is one ignore file, and through outer those that it overrides.
type ignores struct {
	outer *ignores
	dir   int // the length of its folder's path, with the final slash
	rules []rule
}

// A rule is one line of an ignore file.
type rule struct {
	// glob is matched against the name or, if anchored, the path from the
	// file's folder. It starts with prefix, ends with suffix and has inner in it,
	// which rules out nearly every name at a small part of the cost of a match.
	glob, prefix, inner, suffix string
	anchored                    bool
	// plain says that the glob is just prefix*suffix, or with exact a literal.
	plain, exact     bool
	negated, folders bool
}

// ignored reports whether git would ignore an entry of a folder that it does not.
func (g *ignores) ignored(path, name string, isDir bool) bool {
	for ; g != nil; g = g.outer {
		for i := len(g.rules) - 1; i >= 0; i-- {
			r, subject := &g.rules[i], name
			if r.anchored {
				subject = path[g.dir:]
			}
			if (isDir || !r.folders) && r.matches(subject) {
				return !r.negated
			}
		}
	}
	return false
}

func (r *rule) matches(subject string) bool {
	if r.exact {
		return subject == r.prefix
	}
	if !strings.HasSuffix(subject, r.suffix) || !strings.HasPrefix(subject, r.prefix) {
		return false
	}
	if r.plain {
		return len(subject) >= len(r.prefix)+len(r.suffix)
	}
	return strings.Contains(subject, r.inner) && doublestar.MatchUnvalidated(r.glob, subject)
}

// with adds the rules of the ignore file at path, which apply from dir down.
// Like git, it takes a file that is a link or can't be read for an empty one.
func (g *ignores) with(dir, path string) *ignores {
	text := readUpTo(filepath.Join(dir, path), maxIgnoreBytes)
	if len(text) == 0 {
		return g
	}
	inner := &ignores{outer: g, dir: len(withSlash(dir))}
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\uFEFF")) {
		if r, ok := parseRule(strings.TrimRight(line, "\r\n")); ok {
			inner.rules = append(inner.rules, r)
		}
	}
	return inner
}

// repository starts afresh: the rules of an outer repository don't reach into an inner one.
func repository(dir string) *ignores { return (*ignores)(nil).with(dir, ".git/info/exclude") }

func parseRule(line string) (r rule, ok bool) {
	for strings.HasSuffix(line, " ") && !strings.HasSuffix(line, `\ `) {
		line = line[:len(line)-1]
	}
	if strings.HasPrefix(line, "#") {
		return r, false
	}
	line, r.negated = strings.CutPrefix(line, "!")
	line, r.folders = strings.CutSuffix(line, "/")
	r.anchored = strings.Contains(line, "/")
	line = strings.TrimPrefix(line, "/")
	if strings.HasSuffix(line, "/**") {
		line += "/*" // To git it means what is inside, not the folder itself.
	}

	const special = `*?[]\`
	first, last := strings.IndexAny(line, special), strings.LastIndexAny(line, special)
	if first < 0 {
		r.prefix, r.exact = line, true
		return r, line != ""
	}
	r.prefix, r.suffix = line[:first], strings.TrimPrefix(line[last+1:], "/")
	if head, _, _ := strings.Cut(line, "["); !strings.Contains(head, `\`) {
		for part := range strings.FieldsFuncSeq(head, func(c rune) bool { return c == '*' || c == '?' || c == '/' }) {
			if len(part) >= len(r.inner) {
				r.inner = part
			}
		}
	}
	r.plain = first == last && line[first] == '*' && !r.anchored
	r.glob = globSyntax.Replace(line)
	return r, doublestar.ValidatePattern(r.glob)
}

// globSyntax turns git's patterns into doublestar's: to git, braces are plain.
var globSyntax = strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, `{`, `\{`, `}`, `\}`,
	"[:digit:]", "0-9", "[:lower:]", "a-z", "[:upper:]", "A-Z", "[:alpha:]", "a-zA-Z", "[:alnum:]", "a-zA-Z0-9")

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
	rules, dir := repository(top), top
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

// Match reports whether an entry of the folder last entered is ignored.
func (i Ignores) Match(path string, isDir bool) bool {
	return i.rules.ignored(path, filepath.Base(path), isDir)
}
