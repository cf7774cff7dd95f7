package copier

import (
	"cmp"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/tree"
)

// Git takes a file with another inode or change time for one that it must read again, and a command
// that only reads cannot note the result. So each "git status" in a copy would read every file.

// noteCopy remembers which file has taken the place of a source that was just copied.
func (r *run) noteCopy(source nofollow.File, to nofollow.Dir, name string) {
	var from unix.Stat_t
	// Read after the content, the source's change time matches git's only if nothing wrote meanwhile.
	if made, err := to.Stat(name); err == nil && unix.Fstat(int(source), &from) == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.copies[tree.InodeOf(&from)] = tree.InodeOf(&made)
	}
}

// pointIndexAtCopies has the copy's index vouch for the copies of the files that it vouched for.
func (r *run) pointIndexAtCopies() error {
	path := filepath.Join(nofollow.Resolve(r.To), ".git", "index")
	index := tree.WithInodes(filepath.Dir(path), r.copies)
	info, err := os.Lstat(path)
	if index == nil || err != nil {
		return nil
	}
	// The index keeps its time, by which git knows the entries that are too young to trust.
	return failed(".git/index", writable(path, func() error {
		return cmp.Or(os.WriteFile(path, index, 0), os.Chtimes(path, time.Time{}, info.ModTime()))
	}))
}
