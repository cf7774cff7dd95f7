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
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/pathrule"
)

// processes would give away the environment, and so the keys, of Reins itself.
const processes = "/proc/[0-9]*"

// A View tells hidden paths from the others. All paths are absolute and clean.
type View struct {
	workspace string
	private   pathrule.Private
	denied    []pathrule.Pattern
	tmp       string // the session's folder on the host, if the view is of that
}

// New returns the view of a workspace under a profile, which may be nil.
func New(cfg *config.Config, workspace string, profile *internalv1.Profile) *View {
	v := &View{workspace: pathname.Fold(workspace), denied: []pathrule.Pattern{pathrule.Compile(processes)}}
	private := cfg.PrivatePaths()
	if !profile.GetUnsandboxed() {
		roots := slices.Concat(profile.GetReadPaths(), profile.GetWritePaths())
		private = slices.Concat(private, pathrule.Credentials(nofollow.Resolve(os.Getenv("HOME")), roots))
	}
	// The private paths count as written too, or one could be reached by first
	// deleting a link on the way to it.
	for _, path := range private {
		v.private = append(v.private, pathname.Fold(path), pathname.Fold(nofollow.Resolve(path)))
	}
	v.private = slices.Compact(v.private)
	folders := map[string]string{workspace: workspace}
	for _, text := range profile.GetDeniedPaths() {
		v.denied = append(v.denied, pathrule.Compile(pathname.Fold(text)))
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
			v.denied = append(v.denied, pathrule.Compile(pathname.Fold(filepath.Join(pathname.Quote(start), rest))))
		}
	}
	return v
}

// Hides reports whether a path, or a folder above it, is hidden.
func (v *View) Hides(path string) bool {
	path = pathname.Fold(rebase(path, v.tmp, pathrule.Tmp))
	for above := path; len(above) > 1; above = above[:max(strings.LastIndexByte(above, '/'), 0)] {
		if v.prohibits(above) {
			return true
		}
	}
	return v.private.Covers(path, v.workspace)
}

// HidesEntry is Hides for an entry of a folder that is known not to be hidden.
func (v *View) HidesEntry(path string) bool {
	path = pathname.Fold(rebase(path, v.tmp, pathrule.Tmp))
	return v.prohibits(path) || v.private.Covers(path, v.workspace)
}

func (v *View) prohibits(path string) bool {
	for i := range v.denied {
		if v.denied[i].Matches(path) {
			return true
		}
	}
	return false
}

// CheckLink is Check for the name of a link in the workspace, whatever it leads to.
func (v *View) CheckLink(p Path) error {
	if p.meant() == p.typed {
		return nil
	}
	return v.Check(Path{Real: p.typed, Entry: p.typed, Shown: p.Shown, typed: p.typed})
}

// Check returns an error if a path that a call names is hidden.
func (v *View) Check(p Path) error {
	if v.Hides(p.Real) || v.Hides(p.Entry) || p.typed != p.Entry && v.Hides(p.typed) {
		return fmt.Errorf("%s is out of reach: it is prohibited, holds the user's credentials, or belongs to Reins itself. Go on without it, or ask the user", p.Shown)
	}
	return nil
}
