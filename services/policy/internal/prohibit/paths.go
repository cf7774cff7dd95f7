package prohibit

import (
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/reins/reins/services/internal/pathname"
)

type pathRule struct{ text, pattern string }

// pathRules files each rule under something that every path it matches must
// have: a name, or an extension. The rest are filed under "".
type pathRules struct {
	all   []pathRule
	index map[string][]pathRule
}

func compilePaths(patterns []string) pathRules {
	rules := pathRules{index: map[string][]pathRule{}}
	for _, text := range patterns {
		rule := pathRule{text, path.Clean(text)}
		rules.all = append(rules.all, rule)
		key := rules.rarestKey(pathname.Fold(rule.pattern))
		rules.index[key] = append(rules.index[key], rule)
	}
	return rules
}

func (r pathRules) rarestKey(pattern string) (best string) {
	// Braces and brackets may hold a slash, so only what precedes them is split.
	if i := strings.IndexAny(pattern, `{[\`); i >= 0 {
		pattern, _ = path.Split(pattern[:i])
	}
	for key := range strings.SplitSeq(pattern, "/") {
		if strings.ContainsAny(key, pathname.Wildcards) {
			key = path.Ext(key)
		}
		usable := strings.Trim(key, ".") != "" && !strings.ContainsAny(key, pathname.Wildcards)
		if usable && (best == "" || len(r.index[key]) <= len(r.index[best])) {
			best = key
		}
	}
	return best
}

// Path looks up a clean absolute path. A rule also covers whatever is beneath
// the paths that it matches.
func (r *Rules) Path(from Origin, target string) (text string, found bool) {
	if len(r.paths.all) == 0 {
		return "", false
	}
	target = pathname.Fold(target)
	try := func(key string) bool {
		for _, rule := range r.paths.index[key] {
			for _, pattern := range rule.absolute(from) {
				if covers(pattern, target) {
					text = rule.text
					return true
				}
			}
		}
		return false
	}
	// The empty name before the first slash finds the rules with no key.
	for name := range strings.SplitSeq(target, "/") {
		if ext := path.Ext(name); try(name) || ext != "" && ext != name && try(ext) {
			return text, true
		}
	}
	return "", false
}

// covers reports whether a pattern matches target or a folder above it.
func covers(pattern, target string) bool {
	pattern = pathname.Fold(pattern)
	for at, below := pathname.Fold(target), ""; at != below; at, below = path.Dir(at), at {
		if doublestar.MatchUnvalidated(pattern, at) {
			return true
		}
	}
	return false
}

// Patterns returns the path rules as absolute patterns.
func (r *Rules) Patterns(from Origin) []string {
	patterns := make([]string, 0, len(r.paths.all))
	for _, rule := range r.paths.all {
		patterns = append(patterns, rule.absolute(from)...)
	}
	return patterns
}

// Origin is where relative path rules start. Repository may be empty.
type Origin struct{ Workspace, Repository string }

// absolute starts a relative rule at the repository's top too, or a session in a subfolder could
// read what one at the top may not. It leaves that out where it would hide the workspace itself.
func (r pathRule) absolute(from Origin) []string {
	if path.IsAbs(r.pattern) {
		return []string{r.pattern}
	}
	own := path.Join(pathname.Quote(from.Workspace), r.pattern)
	if from.Repository == "" || strings.HasPrefix(r.pattern, "../") {
		return []string{own}
	}
	switch top := path.Join(pathname.Quote(from.Repository), r.pattern); {
	case covers(top, from.Workspace):
		return []string{own}
	case strings.HasPrefix(r.pattern, "**/"):
		return []string{top}
	default:
		return []string{own, top}
	}
}
