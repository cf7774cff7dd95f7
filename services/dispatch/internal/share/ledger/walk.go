package ledger

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/dispatch/internal/nofollow"
)

const (
	// EntryBytes is the least that a file or folder counts for, since a disk can also run out of those.
	EntryBytes = 4096
	// maxDepth bounds the descriptors that a walk holds.
	maxDepth = 128
)

// measure follows no link. A file with several names counts for its part under each.
func measure(ctx context.Context, path string) int64 {
	dir, err := nofollow.OpenDir(filepath.Dir(path))
	if err != nil {
		return 0
	}
	defer dir.Close()
	w := walk{ctx: ctx}
	if w.entry(dir, filepath.Base(path), 0); w.barred {
		return max(w.bytes, measureBarred(ctx, path))
	}
	return w.bytes
}

type walk struct {
	ctx   context.Context
	bytes int64
	// barred says that a folder was closed to its owner, or lay too deep.
	barred bool
}

func (w *walk) entry(dir nofollow.Dir, name string, depth int) {
	stat, err := dir.Stat(name)
	if err != nil {
		w.barred = w.barred || errors.Is(err, fs.ErrPermission)
		return
	}
	bytes := max(stat.Blocks*512, EntryBytes)
	if nofollow.Kind(stat) != unix.S_IFDIR {
		w.bytes += bytes / max(int64(stat.Nlink), 1)
		return
	}
	w.bytes += bytes
	folder, err := dir.Folder(name)
	if w.barred = w.barred || errors.Is(err, fs.ErrPermission) || depth == maxDepth; err != nil {
		return
	}
	defer folder.Close()
	for inside := nofollow.Dir(folder.Fd()); err == nil && depth < maxDepth && w.ctx.Err() == nil; {
		var names []string
		names, err = folder.Readdirnames(1024)
		for _, name := range names {
			w.entry(inside, name, depth+1)
		}
	}
}
