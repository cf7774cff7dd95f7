package files

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/reins/reins/services/dispatch/internal/tree"
)

const (
	searchTimeout = time.Minute
	maxResults    = 5000
	maxGlobBytes  = 1024
	maxGlobCommas = 32
	maxGlobGroups = 4
)

var errSearchTimeout = fmt.Errorf("the search took longer than %v; narrow it with path or a pattern", searchTimeout)

// A hit is a file that a search found, and for grep the lines in it.
type hit struct {
	path  string
	lines []int
}

func (h hit) results() int { return max(len(h.lines), 1) }

// A ranking keeps the first results in path order, in whatever order they are
// found. So the answer is always the same, its memory is bounded, and what comes
// after the last place need not be searched at all.
type ranking struct {
	// places is one more than are shown, which tells whether there are more.
	places int
	last   atomic.Pointer[string] // the path in the last place, once all are taken

	mu      sync.Mutex
	hits    []hit
	results int
}

func (r *ranking) add(h hit) {
	r.mu.Lock()
	defer r.mu.Unlock()
	at, _ := slices.BinarySearchFunc(r.hits, h, func(a, b hit) int { return strings.Compare(a.path, b.path) })
	r.hits, r.results = slices.Insert(r.hits, at, h), r.results+h.results()
	for r.results >= r.places {
		last := r.hits[len(r.hits)-1]
		if r.results-last.results() < r.places {
			r.last.Store(&last.path)
			return
		}
		r.hits, r.results = r.hits[:len(r.hits)-1], r.results-last.results()
	}
}

// tooLate reports whether a path, and all beneath it, comes after the last place.
func (r *ranking) tooLate(path string) bool {
	last := r.last.Load()
	return last != nil && path > *last
}

// search calls visit for each file beneath the target that fits the glob and
// could still get a place in the ranking.
func (t target) search(ctx context.Context, g glob, r *ranking, visit func(tree.Entry)) error {
	root := len(strings.TrimSuffix(t.Real, "/")) + 1
	return tree.Walk{
		Root:      t.Real,
		Workspace: t.workspace(),
		Skip: func(e tree.Entry) bool {
			return r.tooLate(e.Path) || !e.Type.IsDir() && !g.matches(e.Path[root:], e.Name) || t.view.HidesEntry(e.Path)
		},
		Visit: visit,
	}.Run(ctx)
}

// A glob picks files by name or, if it has a slash, by path. The empty one picks all.
type glob struct {
	pattern, suffix string
	byPath, negated bool
}

func parseGlob(text string) (g glob, err error) {
	text, g.negated = strings.CutPrefix(text, "!")
	if text == "." || text == "./" {
		text = "*" // No file has that name: it is the searched folder.
	}
	g.byPath = strings.Contains(text, "/")
	g.pattern = strings.TrimPrefix(text, "./")
	if strings.HasSuffix(g.pattern, "/") {
		g.pattern += "**"
	}
	g.suffix = strings.TrimPrefix(g.pattern[strings.LastIndexAny(g.pattern, `*?[]{}\`)+1:], "/")
	switch {
	case len(text) > maxGlobBytes || strings.Count(text, ",") > maxGlobCommas || strings.Count(text, "{") > maxGlobGroups:
		return g, fmt.Errorf("the glob is too complex: it may have %d bytes, %d groups in braces and %d commas", maxGlobBytes, maxGlobGroups, maxGlobCommas)
	case strings.HasPrefix(text, "/") || strings.HasPrefix(text, "../"):
		return g, fmt.Errorf("the glob %q must start at the searched folder; give that folder as path", text)
	case !doublestar.ValidatePattern(g.pattern):
		return g, fmt.Errorf("the glob %q is malformed; close each [ and {", text)
	}
	return g, nil
}

func (g glob) matches(path, name string) bool {
	if g.byPath {
		name = path
	}
	return g.pattern == "" || g.negated != (strings.HasSuffix(name, g.suffix) && doublestar.MatchUnvalidated(g.pattern, name))
}

func newRanking(limit, usual int) *ranking {
	return &ranking{places: min(cmp.Or(limit, usual), maxResults) + 1}
}

// limit is how many results are shown at most.
func (r *ranking) limit() int { return r.places - 1 }
