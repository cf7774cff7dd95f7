// Package pathmatch ranks paths by how well they complete what a human has typed.
package pathmatch

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// Best keeps the best few of any number of paths. It is safe for concurrent use.
type Best struct {
	query string
	limit int

	mu      sync.Mutex
	kept    []candidate
	matches int
}

type candidate struct {
	path              string
	rank, gaps, depth int
}

func compare(a, b candidate) int {
	return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.gaps, b.gaps), cmp.Compare(a.depth, b.depth), strings.Compare(a.path, b.path))
}

// NewBest returns an empty ranking.
func NewBest(query string, limit int) *Best {
	return &Best{query: strings.ToLower(query), limit: limit}
}

// Fits reports whether a path has the query's characters in their order, in any letter case.
func (b *Best) Fits(name string) bool { return gaps(strings.ToLower(name), b.query) >= 0 }

// gaps counts the stretches of a text that lie between the query's characters, or returns -1 if it lacks one.
func gaps(text, query string) (n int) {
	for at, r := range query {
		i := strings.IndexRune(text, r)
		if i < 0 {
			return -1
		} else if i > 0 && at > 0 {
			n++
		}
		_, size := utf8.DecodeRuneInString(text[i:])
		text = text[i+size:]
	}
	return n
}

// Add takes a path that fits.
func (b *Best) Add(name string) {
	c := candidate{path: name, depth: strings.Count(name, "/")}
	c.rank, c.gaps = rank(strings.ToLower(name), b.query)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.matches++
	if at, _ := slices.BinarySearchFunc(b.kept, c, compare); at < b.limit {
		b.kept = slices.Insert(b.kept[:min(len(b.kept), b.limit-1)], at, c)
	}
}

// rank is lower for a better kind of match. One that is not in one piece also has gaps.
func rank(name, query string) (kind, inPieces int) {
	base := path.Base(name)
	switch {
	case name == query:
		return 0, 0
	case base == query:
		return 1, 0
	case query == "" && strings.HasPrefix(name, "."):
		return 3, 0 // Nobody looks for a dot file first.
	case strings.HasPrefix(base, query), strings.HasPrefix(name, query):
		return 2, 0
	case strings.Contains(base, query):
		return 3, 0
	case strings.Contains(name, query):
		return 4, 0
	}
	if n := gaps(base, query); n >= 0 {
		return 5, n
	}
	return 6, gaps(name, query)
}

// Paths returns the best paths in their order, and how many were added in all.
func (b *Best) Paths() (paths []string, matches int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range b.kept {
		paths = append(paths, c.path)
	}
	return paths, b.matches
}
