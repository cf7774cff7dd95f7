package pathrule

import (
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/reins/reins/services/internal/pathname"
)

// A Pattern is a doublestar pattern with its literal parts, which rule out
// nearly every path at a small part of the cost of a match.
type Pattern struct{ text, prefix, inner, suffix string }

// Compile prepares a valid pattern.
func Compile(text string) Pattern {
	first, last := strings.IndexAny(text, pathname.Wildcards), strings.LastIndexAny(text, pathname.Wildcards)
	if first < 0 {
		return Pattern{text: text, prefix: text, suffix: text}
	}
	// The slashes beside "**" may match nothing.
	p := Pattern{text: text, prefix: strings.TrimSuffix(text[:first], "/"), suffix: strings.Trim(text[last+1:], "/")}
	middle := text[first:last]
	if group := strings.IndexAny(middle, `[]{}\`); group >= 0 {
		middle = middle[:group]
	}
	for literal := range strings.FieldsFuncSeq(middle, func(r rune) bool { return r == '*' || r == '?' }) {
		if literal = strings.Trim(literal, "/"); len(literal) > len(p.inner) {
			p.inner = literal
		}
	}
	return p
}

// Matches reports whether the pattern matches path itself.
func (p *Pattern) Matches(path string) bool {
	return strings.HasSuffix(path, p.suffix) && strings.HasPrefix(path, p.prefix) &&
		strings.Contains(path[len(p.prefix):], p.inner) && doublestar.MatchUnvalidated(p.text, path)
}

// Plain returns the one path that a pattern matches, if it has no wildcards.
func Plain(pattern string) (string, bool) {
	var path strings.Builder
	for i := 0; i < len(pattern); i++ {
		if strings.IndexByte("*?[{", pattern[i]) >= 0 {
			return "", false
		} else if pattern[i] == '\\' && i+1 < len(pattern) {
			i++
		}
		path.WriteByte(pattern[i])
	}
	return filepath.Clean("/" + path.String()), true
}
