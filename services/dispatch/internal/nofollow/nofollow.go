// Package nofollow opens files without following symbolic links.
//
// A path is first resolved, then judged, and then opened one name at a time,
// refusing any link. So what is opened is what was judged, even if a running
// command swaps a folder for a link in between.
package nofollow

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// ErrNotRegular is the error for a device, pipe or socket.
var ErrNotRegular = errors.New("not a regular file")

const maxLinks = 40

// Resolve returns an absolute path without its links. What does not exist is
// kept as it is, so a dangling link resolves to the file that it would create.
// A loop is left unresolved, and then fails to open.
func Resolve(path string) string { return ResolveWith(path, os.Readlink) }

// ResolveWith is Resolve in a tree whose links readlink reads.
func ResolveWith(path string, readlink func(string) (string, error)) string {
	resolved, rest := "/", path
	for links := 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(resolved, name)
		target, err := readlink(next)
		if err != nil || links == maxLinks {
			resolved = next
			continue
		}
		links++
		if rest = target + "/" + rest; filepath.IsAbs(target) {
			resolved = "/"
		}
	}
	return resolved
}

// A Dir is an open folder. Its methods take the name of one entry.
type Dir int

// OpenDir opens the folder at a resolved path.
func OpenDir(path string) (Dir, error) { return descend(path, false) }

// MakeDir is OpenDir, but creates the folders that are missing.
func MakeDir(path string) (Dir, error) { return descend(path, true) }

func descend(path string, create bool) (Dir, error) {
	fd, err := Dir(unix.AT_FDCWD).open("/", passThrough|unix.O_DIRECTORY, 0)
	if err != nil {
		return Dir(fd), err
	}
	return Dir(fd).Descend(path, create)
}

// Descend opens the folder at a path below d, and takes d over: the caller closes only the result.
func (d Dir) Descend(path string, create bool) (dir Dir, err error) {
	var fd int
	dir = d
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || err != nil {
			continue
		}
		fd, err = dir.open(name, passThrough|unix.O_DIRECTORY, 0)
		if create && errors.Is(err, fs.ErrNotExist) {
			if err = unix.Mkdirat(int(dir), name, 0o777); err == nil || errors.Is(err, fs.ErrExist) {
				fd, err = dir.open(name, passThrough|unix.O_DIRECTORY, 0)
			}
		}
		dir.Close()
		dir = Dir(fd)
	}
	return dir, err
}

// Open opens the regular file at a resolved path for reading.
func Open(path string) (*os.File, error) {
	dir, err := OpenDir(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Open(filepath.Base(path))
}

// ReadFile returns up to limit bytes of the regular file at a resolved path.
func ReadFile(path string, limit int64) ([]byte, error) {
	file, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

// OpenFolder opens the folder at a resolved path, to be listed.
func OpenFolder(path string) (*os.File, error) {
	dir, err := OpenDir(path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Folder(".")
}

// Close closes the folder.
func (d Dir) Close() { _ = unix.Close(int(d)) }

// Stat describes an entry; for a link, the link itself.
func (d Dir) Stat(name string) (stat unix.Stat_t, err error) {
	err = unix.Fstatat(int(d), name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	return stat, err
}

// Open opens a regular file for reading. It looks before it opens, since
// merely opening a device or a pipe can have effects.
func (d Dir) Open(name string) (*os.File, error) {
	switch stat, err := d.Stat(name); {
	case err != nil:
		return nil, err
	case Kind(stat) == unix.S_IFDIR:
		return nil, unix.EISDIR
	case Kind(stat) == unix.S_IFLNK:
		return nil, unix.ELOOP
	case Kind(stat) != unix.S_IFREG:
		return nil, ErrNotRegular
	}
	file, err := d.OpenListed(name)
	if err != nil {
		return nil, err
	}
	// A pipe that was swapped in just now must not be waited on, and package os
	// would wait. It has no length, which is the cheapest way to tell.
	if _, err := unix.Seek(int(file), 0, 0); err != nil {
		file.Close()
		return nil, ErrNotRegular
	}
	return os.NewFile(uintptr(file), name), nil
}

// OpenListed opens an entry that a listing has shown to be a regular file. It
// costs one system call, and its reads never wait.
func (d Dir) OpenListed(name string) (File, error) {
	fd, err := d.open(name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	return File(fd), err
}

// Create makes a new file.
func (d Dir) Create(name string, mode uint32) (*os.File, error) {
	fd, err := d.open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, mode)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// Folder opens a subfolder, or with "." the folder itself, to be listed, locked or flushed.
func (d Dir) Folder(name string) (*os.File, error) {
	fd, err := d.open(name, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// Readlink returns the text of a link.
func (d Dir) Readlink(name string) (string, error) {
	var target [unix.PathMax]byte
	n, err := unix.Readlinkat(int(d), name, target[:])
	return string(target[:max(n, 0)]), err
}

// Flush puts the folder's entries on the disk where the file system can. It follows a change
// that has happened either way, so it reports no failure.
func (d Dir) Flush() {
	if folder, err := d.Folder("."); err == nil {
		_ = folder.Sync()
		folder.Close()
	}
}

func (d Dir) open(name string, flags int, mode uint32) (int, error) {
	for {
		fd, err := unix.Openat(int(d), name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, mode)
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// Kind returns the type bits of a mode, such as unix.S_IFDIR.
func Kind(stat unix.Stat_t) uint32 { return Mode(stat) & unix.S_IFMT }

// Mode returns a mode in the same width on every system.
func Mode(stat unix.Stat_t) uint32 { return uint32(stat.Mode) } //nolint:unconvert // It has 16 bits on macOS.
