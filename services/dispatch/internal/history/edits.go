package history

import (
	"encoding/binary"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/history/index"
	"github.com/reins/reins/services/dispatch/internal/history/journal"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/internal/changelist"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/toolspec"
)

// maxIgnoredChanges is how many changes in one ignored folder are listed one by one.
const maxIgnoredChanges = 100

// An edit is a change that a session made.
type edit struct {
	index.Change
	// shared says that another session may have made it instead.
	shared bool
	// found says that an undo was to make it, and someone else had done so.
	found bool
}

// encode returns edits as the journal has them. Those of installed dependencies, which may be
// very many and cannot be undone, become one for each folder.
func encode(edits []edit) (encoded []*internalv1.JournalEdit) {
	version := func(v index.Version) *internalv1.JournalVersion {
		if !v.Exists() {
			return nil
		}
		return &internalv1.JournalVersion{Mode: v.Mode, Id: v.ID[:], Held: v.Held}
	}
	add := func(e edit) {
		encoded = append(encoded, &internalv1.JournalEdit{
			Path: []byte(e.Path), Before: version(e.Before), After: version(e.After), Zone: uint32(e.Zone), GroupLength: uint32(len(e.Group)), Shared: e.shared, Found: e.found,
		})
	}
	groups := map[string][]edit{}
	for _, e := range edits {
		if e.Zone == index.Dependencies && (!e.Before.Held || e.Before.IsFolder()) {
			groups[e.Group] = append(groups[e.Group], e)
		} else {
			add(e)
		}
	}
	for group, members := range groups {
		whole, sum := edit{Change: index.Change{Path: group, Zone: index.Dependencies, Group: group}}, sumUp(group, members)
		if sum.Kind != changelist.Created {
			whole.Before.Mode = unix.S_IFREG
		}
		if sum.Kind != changelist.Deleted {
			whole.After.Mode = unix.S_IFREG
			binary.BigEndian.PutUint64(whole.After.ID[:], sum.Delta)
		}
		add(whole)
	}
	return encoded
}

func decode(records []*journal.Record) (edits []edit) {
	version := func(v *internalv1.JournalVersion) index.Version {
		var id objects.ID
		copy(id[:], v.GetId())
		return index.Version{Mode: v.GetMode(), ID: id, Held: v.GetHeld()}
	}
	for _, record := range records {
		for _, e := range record.Edits {
			path := string(e.Path)
			change := index.Change{Path: path, Before: version(e.Before), After: version(e.After), Zone: index.Zone(e.Zone), Group: path[:min(int(e.GroupLength), len(path))]}
			edits = append(edits, edit{change, e.Shared, e.Found})
		}
	}
	return edits
}

// made is decode without the edits that an undo only found.
func made(records ...*journal.Record) []edit {
	return slices.DeleteFunc(decode(records), func(e edit) bool { return e.found })
}

// net returns for each path, in order, one edit from its first state to its last, unless they are the same.
func net(edits []edit) []edit {
	byPath := map[string]edit{}
	for _, e := range edits {
		if first, again := byPath[e.Path]; again {
			e.Before = first.Before
		}
		byPath[e.Path] = e
	}
	var all []edit
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		if e := byPath[path]; !e.Before.Same(e.After) {
			all = append(all, e)
		}
	}
	return all
}

func restorable(c index.Change) bool {
	return (c.Before.Held || !c.Before.Exists()) && (c.After.Held || !c.After.Exists())
}

func isObject(c index.Change) bool {
	_, loose := index.LooseObject(c.Path)
	_, pack := index.Pack(c.Path)
	return c.Zone == index.Git && (loose || pack)
}

// describe lists net edits as a human wants to see them. single has those that are listed by their own paths.
func (h *History) describe(edits []edit) (changes changelist.Net, single []edit) {
	groups := map[string][]edit{}
	for _, e := range edits {
		groups[e.Group] = append(groups[e.Group], e)
	}
	changes = changelist.Net{}
	add := func(path string, change *reinsv1.FileChange) {
		change.Path = h.shown(path) + change.Path
		changes.Add(change)
	}
	for group, members := range groups {
		if zone := members[0].Zone; zone == index.Git || zone != index.Source && len(members) > maxIgnoredChanges {
			if sum := sumUp(group, members); sum.Delta != 0 {
				add(group, sum)
			}
			continue
		}
		for _, e := range members {
			if change := describeOne(e.Change); change != nil {
				// A folder's mode must not add up with a file that has its name before or after it.
				if e.Before.IsFolder() && e.After.IsFolder() {
					change.Path = "/"
				}
				add(e.Path, change)
				single = append(single, e)
			}
		}
	}
	return changes, single
}

func (h *History) shown(path string) string {
	return toolspec.Valid(pathname.Relative(h.workspace, path))
}

// describeOne returns nil for a folder that has come or gone: the files in it say so.
func describeOne(c index.Change) *reinsv1.FileChange {
	// The name is left out, so that a move's two halves add up to nothing.
	before, after := c.Before.Digest(""), c.After.Digest("")
	change := &reinsv1.FileChange{Kind: changelist.Modified, Delta: after - before, NotRestorable: !restorable(c), Ignored: c.Zone != index.Source}
	switch {
	case c.Before.IsFolder() && c.After.IsFolder():
		change.Delta = uint64(c.After.Mode) - uint64(c.Before.Mode)
	case before == 0 && after == 0:
		return nil
	case before == 0:
		change.Kind = changelist.Created
	case after == 0:
		change.Kind = changelist.Deleted
	}
	return change
}

// sumUp returns the one change that stands for those in a folder. Its delta is 0 if they are not worth a mention.
func sumUp(group string, members []edit) *reinsv1.FileChange {
	sum := &reinsv1.FileChange{Kind: changelist.Modified, Ignored: members[0].Zone != index.Git}
	var lostObject bool
	for _, e := range members {
		switch {
		case e.Path == group && !e.Before.Exists():
			sum.Kind = changelist.Created
		case e.Path == group && !e.After.Exists():
			sum.Kind = changelist.Deleted
		}
		// An undo leaves new objects where they are, so they count for nothing.
		if sum.NotRestorable = sum.NotRestorable || !restorable(e.Change); isObject(e.Change) {
			lostObject = lostObject || e.Before.Exists()
		} else {
			sum.Delta += e.Delta()
		}
	}
	if sum.Delta == 0 && (lostObject || sum.Kind != changelist.Modified) {
		sum.Delta = 1
	}
	return sum
}

// changesAfter returns the session's changes after one cursor and through another, or with 0 through the last.
func (s *Session) changesAfter(after, through uint64) ([]*reinsv1.FileChange, *internalv1.Changed) {
	records := slices.DeleteFunc(s.journal.After(after), func(r *journal.Record) bool { return through > 0 && r.Number > through })
	changed := &internalv1.Changed{After: after, Through: after, Fingerprint: s.fingerprint(), Incomplete: s.index == nil}
	for _, r := range records {
		changed.Through, changed.Incomplete = max(changed.Through, r.Number), changed.Incomplete || r.Incomplete
	}
	described, _ := s.describe(net(decode(records)))
	changes, all := changelist.Cut(slices.Collect(maps.Values(described)))
	changed.Incomplete = changed.Incomplete || !all
	return changes, changed
}
