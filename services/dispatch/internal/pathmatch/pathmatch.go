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
	path        string
	rank, depth int
}

func compare(a, b candidate) int {
	return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.depth, b.depth), strings.Compare(a.path, b.path))
}

// NewBest returns an empty ranking.
func NewBest(query string, limit int) *Best {
	return &Best{query: strings.ToLower(query), limit: limit}
}

// Fits reports whether a path has the query's characters in their order, in any letter case.
func (b *Best) Fits(name string) bool { return scattered(strings.ToLower(name), b.query) }

func scattered(text, query string) bool {
	for _, r := range query {
		i := strings.IndexRune(text, r)
		if i < 0 {
			return false
		}
		_, size := utf8.DecodeRuneInString(text[i:])
		text = text[i+size:]
	}
	return true
}

// Add takes a path that fits.
func (b *Best) Add(name string) {
	c := candidate{name, rank(strings.ToLower(name), b.query), strings.Count(name, "/")}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.matches++
	if at, _ := slices.BinarySearchFunc(b.kept, c, compare); at < b.limit {
		b.kept = slices.Insert(b.kept[:min(len(b.kept), b.limit-1)], at, c)
	}
}

// rank is lower for a better match.
func rank(name, query string) int {
	base := path.Base(name)
	switch {
	case name == query:
		return 0
	case base == query:
		return 1
	case strings.HasPrefix(base, query), strings.HasPrefix(name, query):
		if strings.HasPrefix(name, ".") && query == "" {
			return 3 // Nobody looks for a dot file first.
		}
		return 2
	case strings.Contains(base, query):
		return 3
	case strings.Contains(name, query):
		return 4
	case scattered(base, query):
		return 5
	default:
		return 6
	}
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
