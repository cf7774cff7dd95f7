// Package changelist adds up changes to files into their net effect.
package changelist

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// Most is how many files a list has. It keeps a list well within one message.
const Most = 1000

// Short names for the kinds.
const (
	Created  = reinsv1.ChangeKind_CHANGE_KIND_CREATED
	Modified = reinsv1.ChangeKind_CHANGE_KIND_MODIFIED
	Deleted  = reinsv1.ChangeKind_CHANGE_KIND_DELETED
	Moved    = reinsv1.ChangeKind_CHANGE_KIND_MOVED
)

// A Net has the net change of each path. Its values are replaced, never edited.
type Net map[string]*reinsv1.FileChange

// Add takes in a later change. A path whose deltas add up to 0 is as it was, and leaves the list.
// A delta of 0 is unknown, and makes the sum unknown too, so that only the kinds can be compared.
func (n Net) Add(change *reinsv1.FileChange) {
	next := &reinsv1.FileChange{Path: change.Path, Kind: change.Kind, NotRestorable: change.NotRestorable, Ignored: change.Ignored, Delta: change.Delta}
	earlier := n[change.Path]
	n[change.Path] = next
	if earlier == nil {
		return
	}
	next.NotRestorable = earlier.NotRestorable || change.NotRestorable
	exact := earlier.Delta != 0 && change.Delta != 0
	if next.Delta = 0; exact {
		next.Delta = earlier.Delta + change.Delta
	}
	switch {
	case earlier.Kind == Created && change.Kind == Deleted, exact && next.Delta == 0:
		delete(n, change.Path)
	// The logs of the first version can tell of a command's creation after a file tool's edit.
	case earlier.Kind == Created, earlier.Kind == Modified && change.Kind == Created && !exact:
		next.Kind = Created
	case change.Kind != Deleted:
		next.Kind = Modified
	}
}

// List returns the changes by path. A deletion and a creation of the same content are one move.
func (n Net) List() (list []*reinsv1.FileChange) {
	type likeness struct {
		delta uint64
		name  string
	}
	paths, from, moved := slices.Sorted(maps.Keys(n)), map[string]string{}, map[string]bool{}
	// Of several files with one content, those that kept their name are paired first.
	for _, nameOf := range []func(string) string{path.Base, func(string) string { return "" }} {
		gone := map[likeness][]string{}
		for _, p := range paths {
			if c := n[p]; c.Kind == Deleted && c.Delta != 0 && !moved[p] {
				key := likeness{-c.Delta, nameOf(p)}
				gone[key] = append(gone[key], p)
			}
		}
		for _, p := range paths {
			if key := (likeness{n[p].Delta, nameOf(p)}); n[p].Kind == Created && from[p] == "" && len(gone[key]) > 0 {
				from[p], moved[gone[key][0]], gone[key] = gone[key][0], true, gone[key][1:]
			}
		}
	}
	for _, p := range paths {
		change := proto.CloneOf(n[p])
		if change.Delta, change.FromPath = 0, from[p]; change.FromPath != "" {
			change.Kind = Moved
		}
		if !moved[p] {
			list = append(list, change)
		}
	}
	return list
}

// Cut returns at most Most changes by path, and whether that is all. Ignored files give way first.
func Cut(changes []*reinsv1.FileChange) (some []*reinsv1.FileChange, all bool) {
	byPath := func(a, b *reinsv1.FileChange) int { return cmp.Compare(a.Path, b.Path) }
	slices.SortFunc(changes, byPath)
	if len(changes) <= Most {
		return changes, true
	}
	for _, ignored := range []bool{false, true} {
		for _, change := range changes {
			if change.Ignored == ignored && len(some) < Most {
				some = append(some, change)
			}
		}
	}
	slices.SortFunc(some, byPath)
	return some, false
}
