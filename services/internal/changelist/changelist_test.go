package changelist

import (
	"maps"
	"os"
	"testing"

	"pgregory.net/rapid"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/testkit"
)

func TestMain(m *testing.M) {
	testkit.SeedProperties()
	os.Exit(m.Run())
}

func TestTheListTurnsTheFirstFilesIntoTheLast(t *testing.T) {
	t.Parallel()
	name, content := rapid.SampledFrom([]string{"a", "b", "d/a", "d/c"}), rapid.SampledFrom([]uint64{1e3, 1e6, 1e9})
	rapid.Check(t, func(t *rapid.T) {
		first := rapid.MapOf(name, content).Draw(t, "first")
		files, net := maps.Clone(first), Net{}
		for range rapid.IntRange(0, 8).Draw(t, "changes") {
			path, after := name.Draw(t, "path"), rapid.OneOf(content, rapid.Just[uint64](0)).Draw(t, "after")
			change := &reinsv1.FileChange{Path: path, Kind: Modified, Delta: after - files[path]}
			if files[path] == 0 {
				change.Kind = Created
			} else if after == 0 {
				change.Kind = Deleted
			}
			if files[path] = after; change.Delta != 0 {
				net.Add(change)
			}
		}
		for _, c := range net.List() {
			before, after := first[c.Path], files[c.Path]
			if right := map[reinsv1.ChangeKind]bool{
				Created: before == 0 && after != 0, Deleted: before != 0 && after == 0, Modified: before != 0 && after != 0 && before != after,
				Moved: before == 0 && after == first[c.FromPath] && files[c.FromPath] == 0,
			}; !right[c.Kind] {
				t.Fatalf("%v, from %v to %v", c, first, files)
			}
			first[c.Path], first[c.FromPath] = after, 0
		}
		for path, after := range files {
			if first[path] != after {
				t.Fatalf("%s is not in %v", path, net.List())
			}
		}
	})
}

func TestChangesWithoutDeltasAddUpByTheirKinds(t *testing.T) {
	t.Parallel()
	const none = reinsv1.ChangeKind_CHANGE_KIND_UNSPECIFIED
	for _, tc := range [][3]reinsv1.ChangeKind{
		{Created, Modified, Created},
		{Created, Deleted, none},
		{Modified, Modified, Modified},
		{Modified, Deleted, Deleted},
		{Modified, Created, Created},
		{Deleted, Created, Modified},
	} {
		net := Net{}
		net.Add(&reinsv1.FileChange{Path: "a", Kind: tc[0]})
		if net.Add(&reinsv1.FileChange{Path: "a", Kind: tc[1]}); net["a"].GetKind() != tc[2] {
			t.Errorf("%v then %v is %v, want %v", tc[0], tc[1], net["a"], tc[2])
		}
	}
}
