// Package view applies a call's profile to the tools that run inside dispatch,
// as the sandbox applies it to commands. It decides nothing about permissions:
// policy has judged the path that a call names, and a View hides what the
// profile excludes beneath it, and the secrets that the sandbox hides.
package view

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/sandbox"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/pathname"
)

// processes would give away the environment, and so the keys, of Reins itself.
const processes = "/proc/[0-9]*"

// A View tells hidden paths from the others. All paths are absolute and clean.
type View struct {
	workspace string
	private   []string
	denied    []pattern
}

// New returns the view of a workspace under a profile, which may be nil.
func New(cfg *config.Config, workspace string, profile *internalv1.Profile) *View {
	v := &View{workspace: pathname.Fold(workspace), denied: []pattern{compile(processes)}}
	// The private paths count as written too, or one could be reached by first
	// deleting a link on the way to it.
	for _, path := range slices.Concat(sandbox.Secrets(cfg, profile), cfg.PrivatePaths()) {
		if path = pathname.Fold(path); !slices.Contains(v.private, path) {
			v.private = append(v.private, path)
		}
	}
	folders := map[string]string{workspace: workspace}
	for _, text := range profile.GetDeniedPaths() {
		v.denied = append(v.denied, compile(pathname.Fold(text)))
		// Paths are judged with their links resolved, so a rule's must be too.
		base, rest := doublestar.SplitPattern(text)
		if folders[base] == "" {
			folders[base] = nofollow.Resolve(base)
		}
		start := folders[base]
		if !strings.ContainsAny(rest, pathname.Wildcards) {
			if _, err := os.Readlink(filepath.Join(start, rest)); err == nil {
				start, rest = nofollow.Resolve(filepath.Join(start, rest)), ""
			}
		}
		if start != base && !pathname.Within(workspace, filepath.Join(start, rest)) {
			v.denied = append(v.denied, compile(pathname.Fold(filepath.Join(pathname.Quote(start), rest))))
		}
	}
	return v
}

// Hides reports whether a path, or a folder above it, is hidden.
func (v *View) Hides(path string) bool {
	path = pathname.Fold(path)
	for above := path; len(above) > 1; above = filepath.Dir(above) {
		if v.prohibits(above) {
			return true
		}
	}
	return v.isPrivate(path)
}

// HidesEntry is Hides for an entry of a folder that is known not to be hidden.
func (v *View) HidesEntry(path string) bool {
	path = pathname.Fold(path)
	return v.prohibits(path) || v.isPrivate(path)
}

func (v *View) prohibits(path string) bool {
	for i := range v.denied {
		if v.denied[i].matches(path) {
			return true
		}
	}
	return false
}

// isPrivate makes one exception: the workspaces that Reins keeps lie in its data folder.
func (v *View) isPrivate(path string) bool {
	for _, private := range v.private {
		if pathname.Within(path, private) && (private == v.workspace || !pathname.Within(v.workspace, private) || !pathname.Within(path, v.workspace)) {
			return true
		}
	}
	return false
}

// Check returns an error if a path that a call names is hidden.
func (v *View) Check(p Path) error {
	if v.Hides(p.Real) || v.Hides(p.Entry) || p.typed != p.Entry && v.Hides(p.typed) {
		return fmt.Errorf("%s is out of reach: it is prohibited, holds the user's credentials, or belongs to Reins itself. Go on without it, or ask the user", p.Shown)
	}
	return nil
}

// A pattern is a doublestar pattern with its literal parts, which rule out
// nearly every path at a small part of the cost of a match.
type pattern struct{ text, prefix, inner, suffix string }

func compile(text string) pattern {
	first, last := strings.IndexAny(text, pathname.Wildcards), strings.LastIndexAny(text, pathname.Wildcards)
	if first < 0 {
		return pattern{text: text, prefix: text, suffix: text}
	}
	// The slashes beside "**" may match nothing.
	p := pattern{text: text, prefix: strings.TrimSuffix(text[:first], "/"), suffix: strings.Trim(text[last+1:], "/")}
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

func (p *pattern) matches(path string) bool {
	return strings.HasSuffix(path, p.suffix) && strings.HasPrefix(path, p.prefix) &&
		strings.Contains(path[len(p.prefix):], p.inner) && doublestar.MatchUnvalidated(p.text, path)
}
