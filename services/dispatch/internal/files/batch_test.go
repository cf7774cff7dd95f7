package files

import (
	"maps"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/view"
)

// Each rename in turn is made to fail, by taking away the file that it would put in place.
func TestABatchThatFailsHalfWayPutsEveryFileBack(t *testing.T) {
	t.Parallel()
	for _, failing := range []string{"edited", "added", "last", ""} {
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		dir, old := nofollow.Resolve(t.TempDir()), &fstest.MapFile{Data: []byte("old")}
		must(os.CopyFS(dir, fstest.MapFS{"edited": old, "deleted": old, "last": old}))
		var b batch
		for _, name := range []string{"edited", "deleted", "added", "last"} {
			b.add(target{Path: view.Path{Real: filepath.Join(dir, name), Shown: name}})
		}
		must(b.open(t.Context()))
		for _, m := range b.members {
			var err error
			if m.present = m.slot.name != "deleted"; m.present {
				m.temp, err = m.stage("new", m.slot)
			}
			if must(err); m.slot.name == failing {
				must(os.Remove(filepath.Join(dir, m.temp)))
			}
		}
		failure := swapAll(b.members)
		b.close()

		got, want := map[string]string{}, map[string]string{"edited": "old", "deleted": "old", "last": "old"}
		if failing == "" {
			want = map[string]string{"edited": "new", "added": "new", "last": "new"}
		}
		entries, err := os.ReadDir(dir)
		must(err)
		for _, entry := range entries {
			content, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
			got[entry.Name()] = string(content)
		}
		if !maps.Equal(got, want) || (failure == nil) != (failing == "") {
			t.Errorf("with %q failing: %v, and the folder has %v", failing, failure, got)
		}
	}
}
