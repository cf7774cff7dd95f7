// Package ledger adds up the disk space of one tenant's folders.
//
// It keeps a figure for each part, such as a workspace or a session's folder, and walks again
// only the parts that were touched.
package ledger

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/reins/reins/services/dispatch/internal/nofollow"
)

// A Ledger is for one goroutine at a time. The zero value knows nothing yet.
type Ledger struct{ parts map[string]int64 }

// Update returns the size of all that is in the folders, each entry of which is a part. One of the
// folders may be an entry of another. It walks the parts that are new, and those that hold a
// touched path or lie directly in one.
func (l *Ledger) Update(ctx context.Context, folders []string, touched map[string]bool) (total int64) {
	folders = slices.Clone(folders)
	for i := range folders {
		folders[i] = nofollow.Resolve(folders[i])
	}
	stale := map[string]bool{}
	for path := range touched {
		path = nofollow.Resolve(path)
		for path != "/" && !slices.Contains(folders, path) && !slices.Contains(folders, filepath.Dir(path)) {
			path = filepath.Dir(path)
		}
		stale[path] = true
	}
	parts := make(map[string]int64, len(l.parts))
	for _, folder := range folders {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			part := filepath.Join(folder, entry.Name())
			if slices.Contains(folders, part) {
				continue
			}
			size, known := l.parts[part]
			if !known || stale[part] || stale[folder] {
				size = measure(ctx, part)
			}
			parts[part] = size
			total += size
		}
	}
	l.parts = parts
	return total
}
