package history

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/reins/reins/services/dispatch/internal/history/index"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
)

// torn returns the changes that give a folder of a fresh copy what the index has. A command may have
// changed a file while it was copied and then changed it back, as "git stash" and "git stash pop" do,
// and no comparison with a checkpoint would show that. It removes such a command's passing files itself.
func (h *History) torn(folder, copied string, handled map[string]bool) (changes []index.Change) {
	entries, _ := os.ReadDir(copied)
	for _, entry := range entries {
		path, twin := filepath.Join(folder, entry.Name()), filepath.Join(copied, entry.Name())
		want := h.index.At(path)
		// What the index does not look at, such as a cache, stays if the workspace has it too.
		if _, err := os.Lstat(path); want.Exists() && want.IsFolder() != entry.IsDir() || !want.Exists() && err != nil {
			_ = nofollow.RemoveAll(twin)
		}
	}
	for _, name := range h.index.Names(folder) {
		path, twin := filepath.Join(folder, name), filepath.Join(copied, name)
		want := h.index.At(path)
		has, err := os.Lstat(twin)
		if !handled[path] && (want.IsFolder() && err != nil || want.Held && !want.IsFolder() && (err != nil || !isCopyOf(has, path))) {
			changes = append(changes, index.Change{Path: twin, After: want})
		}
		if want.IsFolder() {
			changes = append(changes, h.torn(path, twin, handled)...)
		}
	}
	return changes
}

// isCopyOf relies on a copy having its source's time.
func isCopyOf(copied fs.FileInfo, path string) bool {
	source, err := os.Lstat(path)
	return err == nil && source.Mode() == copied.Mode() && source.Size() == copied.Size() && source.ModTime().Equal(copied.ModTime())
}
