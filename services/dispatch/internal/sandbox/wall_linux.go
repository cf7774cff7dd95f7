package sandbox

import (
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/reins/reins/services/dispatch/internal/sandbox/guest"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/pathrule"
)

func (b *box) wallAt(path string) Wall {
	g := b.guard
	if g == nil {
		return NoWall
	}
	l := g.layout
	if g.reportsOnly && pathname.WithinAny(path, []string{l.tmp, l.home, l.caches, "/proc"}) {
		return NoWall
	} else if g.view.shows(path) {
		path = resolve(path)
	}
	b.sending.Lock()
	defer b.sending.Unlock()
	shielded := func(op guest.Op) bool {
		for m := range g.applied {
			if m.Op == op && pathname.Within(path, m.Path) && !g.reportsOnly {
				return true
			}
		}
		return false
	}
	switch over := g.view.over(path); {
	case pathname.WithinAny(path, g.closed): // git's wrapper explains that
		return NoWall
	case shielded(guest.OpMask) || l.hides(path):
		return Hidden
	case shielded(guest.OpFreeze):
		return GitControl
	case g.view.writable(path):
		return NoWall
	case g.view.shows(path):
		return ReadOnly
	case over == blank(over.Path), over.Path == "" && !pathname.Within(path, "/sandbox"):
		return Outside
	default: // the sandbox's own
		return NoWall
	}
}

// hides reports whether a path, or a folder above it, is hidden, whether it exists or not.
func (l *layout) hides(path string) bool {
	return pathrule.Private(l.hidden).Covers(path, l.spec.Workspace) || slices.ContainsFunc(l.patterns, func(pattern string) bool {
		return doublestar.MatchUnvalidated(pattern, path) || doublestar.MatchUnvalidated(pattern+"/**", path)
	})
}
