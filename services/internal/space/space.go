// Package space says how full a disk is.
package space

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A Disk is the state of one file system.
type Disk struct {
	// ID is the same for two folders on it.
	ID unix.Fsid
	// Size is 0 if nothing is known. FreeBytes leaves out what is kept for root.
	Size, FreeBytes int64
	// Files and FreeFiles are 0 where there is no fixed number of them.
	Files, FreeFiles int64
	// InMemory marks a tmpfs.
	InMemory bool
}

// Of looks at the disk that holds a path, or would if it were made.
func Of(path string) Disk {
	const tmpfs = 0x01021994
	var stat unix.Statfs_t
	if err := unix.Statfs(path, &stat); errors.Is(err, fs.ErrNotExist) && path != filepath.Dir(path) {
		return Of(filepath.Dir(path))
	} else if err != nil {
		return Disk{}
	}
	block := int64(stat.Bsize) //nolint:unconvert // It has 32 bits on macOS.
	return Disk{
		ID: stat.Fsid, Size: int64(stat.Blocks) * block, FreeBytes: int64(stat.Bavail) * block,
		Files: int64(stat.Files), FreeFiles: int64(stat.Ffree), InMemory: stat.Type == tmpfs,
	}
}

// Free is FreeBytes, or less if a smaller part of the files is left.
func (d Disk) Free() int64 {
	if d.Files <= 0 || d.FreeFiles < 0 {
		return d.FreeBytes
	}
	return min(d.FreeBytes, int64(float64(d.Size)*float64(d.FreeFiles)/float64(d.Files)))
}

// Show writes a size of disk or memory for people.
func Show(bytes int64) string {
	switch {
	case bytes >= 10<<30:
		return fmt.Sprint(bytes>>30, " GiB")
	case bytes >= 1<<20:
		return fmt.Sprint(bytes>>20, " MiB")
	default:
		return fmt.Sprint(max(bytes, 0)>>10, " KiB")
	}
}

func fill(file *os.File, from, to int64) error {
	_, err := file.WriteAt(make([]byte, to-from), from)
	return err
}
