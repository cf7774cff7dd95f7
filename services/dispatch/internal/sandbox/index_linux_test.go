package sandbox

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/reins/reins/services/internal/pathname"
)

func (f *folder) count() (n int) {
	for _, inner := range f.folders {
		n += 1 + inner.count()
	}
	return n
}

func TestAnIndexKnowsWhatAWalkFinds(t *testing.T) {
	t.Parallel()
	top, runs := resolve(t.TempDir()), 0
	rapid.Check(t, func(t *rapid.T) {
		runs++
		root := filepath.Join(top, strconv.Itoa(runs))
		dir := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b"}), 1, 3), func(names []string) string {
			return filepath.Join(root, filepath.Join(names...))
		})
		_ = os.Mkdir(root, 0o755)
		var all indexes
		x, release := all.acquire([]search{{root, pathname.Quote(root) + "/**/.env"}})
		defer release()
		x.blind = rapid.IntRange(0, 4).Draw(t, "watches left") == 0
		for range 24 {
			switch path := dir.Draw(t, "folder"); rapid.SampledFrom([]string{"make", "write", "move", "remove", "look"}).Draw(t, "step") {
			case "make":
				_ = os.MkdirAll(path, 0o755)
			case "write":
				_ = os.WriteFile(filepath.Join(path, ".env"), nil, 0o644)
			case "move":
				_ = os.Rename(path, dir.Draw(t, "to"))
			case "remove":
				_ = os.RemoveAll(path)
			case "look":
				var want []string
				folders := 0
				_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error {
					if !entry.IsDir() {
						want = append(want, path)
					} else if !x.blind {
						folders++
					}
					return nil
				})
				x.update()
				if got := slices.Sorted(maps.Keys(x.snapshot())); !slices.Equal(got, want) || x.roots.count() != folders {
					t.Fatalf("got %q and %d watches, want %q and %d", got, x.roots.count(), want, folders)
				}
			}
		}
	})
}
