// Package copier copies a workspace's files, and makes the copy work at its new path.
//
// The source may change at any moment, so it is read one name at a time and no link
// is followed. The copy lies where no agent can reach it yet.
package copier

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/tree"
	"github.com/reins/reins/services/dispatch/internal/workspace/budget"
	"github.com/reins/reins/services/internal/fault"
)

// maxPath bounds the depth, and with it the open descriptors.
const maxPath = 2048

// A Copy takes files, folders and links with their modes and times. Names that share a
// file in the source share one in the copy, and nothing is shared between the two. Pipes,
// sockets and the setuid and setgid bits of files are left behind.
type Copy struct {
	// From is a resolved path. To is made if need be, and has none of the files yet.
	From, To string
	// Skip leaves out a path, relative to From, with all beneath it. It may be nil.
	Skip   func(name string) bool
	Budget *budget.Budget
}

// Run copies on all cores. An error about one file is a *fs.PathError with its relative path.
func (c Copy) Run(ctx context.Context) error {
	from, err := nofollow.OpenDir(c.From)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := nofollow.OpenDir(nofollow.Resolve(filepath.Dir(c.To)))
	if err != nil {
		return err
	}
	defer to.Close()
	r := &run{Copy: c, shared: map[inode]string{}}
	if _, err := from.Stat(".git"); err == nil {
		r.copies = map[tree.Inode]tree.Inode{}
	}
	r.workers, r.ctx = errgroup.WithContext(ctx)
	// More than the cores, since some of them wait for the disk.
	r.workers.SetLimit(min(2*runtime.GOMAXPROCS(0), 16))
	r.workers.Go(func() error { return r.folder(from, ".", to, filepath.Base(c.To), ".") })
	if err := r.workers.Wait(); err != nil {
		return err
	}
	if err := r.pointIndexAtCopies(); err != nil {
		return err
	}
	// Only now, because writing in a folder needs its permission and changes its time.
	for _, f := range slices.Backward(r.folders) {
		name := filepath.Join(c.To, f.path)
		if err := errors.Join(unix.Chmod(name, f.mode), unix.UtimesNano(name, f.times)); err != nil {
			return failed(f.path, err)
		}
	}
	return nil
}

type inode struct{ device, number uint64 }

type folder struct {
	path  string
	mode  uint32
	times []unix.Timespec
}

type run struct {
	Copy
	ctx     context.Context
	workers *errgroup.Group

	mu      sync.Mutex
	folders []folder         // each after its parent
	shared  map[inode]string // where the first name of a file with several went
	// copies has each source's copy, and is nil unless they are a repository's files.
	copies map[tree.Inode]tree.Inode
}

// folder copies one folder, whose path in the workspace is at.
func (r *run) folder(parent nofollow.Dir, name string, target nofollow.Dir, targetName, at string) error {
	source, dest, err := r.enter(parent, name, target, targetName, at)
	if err != nil {
		return failed(at, err)
	}
	return r.fill(source, dest, at)
}

func (r *run) enter(parent nofollow.Dir, name string, target nofollow.Dir, targetName, at string) (source, dest *os.File, err error) {
	if source, err = parent.Folder(name); err != nil {
		return nil, nil, err
	}
	var stat unix.Stat_t
	if err = unix.Fstat(int(source.Fd()), &stat); err == nil {
		if err = unix.Mkdirat(int(target), targetName, 0o700); errors.Is(err, fs.ErrExist) {
			err = nil
		}
	}
	if err == nil {
		dest, err = target.Folder(targetName)
	}
	if err != nil {
		source.Close()
		return nil, nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.folders = append(r.folders, folder{at, nofollow.Mode(stat) & 0o7777, times(stat)})
	return source, dest, nil
}

// fill closes both folders. It gives a subfolder away whenever a worker is free.
func (r *run) fill(source, dest *os.File, at string) error {
	defer source.Close()
	defer dest.Close()
	from, to := nofollow.Dir(source.Fd()), nofollow.Dir(dest.Fd())
	entries, err := source.ReadDir(-1)
	if err != nil {
		return failed(at, err)
	}
	for _, entry := range entries {
		if r.ctx.Err() != nil {
			return context.Cause(r.ctx)
		}
		name := path.Join(at, entry.Name())
		if r.Skip != nil && r.Skip(name) {
			continue
		}
		if len(name) > maxPath {
			return fault.New(fault.LimitExceeded, "%.80q… has a path longer than %d bytes; move it or delete it", name, maxPath)
		}
		switch entry.Type() {
		case fs.ModeDir:
			err = r.subfolder(from, to, entry.Name(), name)
		case fs.ModeSymlink:
			err = r.link(from, to, entry.Name())
		case 0:
			err = r.file(from, to, entry.Name(), name)
		}
		// What was deleted since the listing is simply not in the copy.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return failed(name, err)
		}
	}
	return nil
}

func (r *run) subfolder(from, to nofollow.Dir, name, at string) error {
	if err := r.spend(0); err != nil {
		return err
	}
	source, dest, err := r.enter(from, name, to, name, at)
	if err != nil {
		return err
	}
	if fill := func() error { return r.fill(source, dest, at) }; !r.workers.TryGo(fill) {
		return fill()
	}
	return nil
}

func (r *run) link(from, to nofollow.Dir, name string) error {
	stat, err := from.Stat(name)
	if err != nil {
		return err
	}
	target, err := from.Readlink(name)
	if err == nil {
		err = r.spend(0)
	}
	if err == nil {
		err = unix.Symlinkat(target, int(to), name)
	}
	if err != nil {
		return err
	}
	return unix.UtimesNanoAt(int(to), name, times(stat), unix.AT_SYMLINK_NOFOLLOW)
}

func (r *run) file(from, to nofollow.Dir, name, at string) error {
	source, err := from.OpenListed(name)
	if err != nil {
		return err
	}
	defer source.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(int(source), &stat); err != nil || nofollow.Kind(stat) != unix.S_IFREG {
		return err
	}
	dest, linked, err := r.create(to, name, at, stat)
	if linked || err != nil {
		return err
	}
	if err = r.spend(stat.Size); err == nil {
		err = r.content(dest, source, stat.Size)
	}
	if err == nil {
		err = unix.Fchmod(dest, nofollow.Mode(stat)&0o777)
	}
	// A network file system reports a failed write only now.
	if err := errors.Join(err, unix.Close(dest)); err != nil {
		return err
	}
	if r.copies != nil {
		defer r.noteCopy(source, to, name)
	}
	return unix.UtimesNanoAt(int(to), name, times(stat), unix.AT_SYMLINK_NOFOLLOW)
}

// create makes an empty file, or another name for the copy that the same file already has.
func (r *run) create(to nofollow.Dir, name, at string, stat unix.Stat_t) (fd int, linked bool, err error) {
	if stat.Nlink > 1 {
		r.mu.Lock()
		defer r.mu.Unlock()
		id := inode{uint64(stat.Dev), stat.Ino} //nolint:unconvert // It has 32 bits on macOS.
		if first, ok := r.shared[id]; ok {
			return -1, true, errors.Join(r.Budget.File(0), unix.Linkat(unix.AT_FDCWD, filepath.Join(r.To, first), int(to), name, 0))
		}
		r.shared[id] = at
	}
	fd, err = unix.Openat(int(to), name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	return fd, false, err
}

func (r *run) spend(size int64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.Budget.File(size)
}

// content copies up to size bytes: within the kernel, which shares blocks where
// the file system can, and else through memory.
func (r *run) content(dest int, source nofollow.File, size int64) error {
	var buffer []byte
	for size > 0 && r.ctx.Err() == nil {
		var n int
		var err error
		if buffer != nil {
			if n, err = unix.Read(int(source), buffer[:min(size, int64(len(buffer)))]); n > 0 {
				err = writeAll(dest, buffer[:n])
			}
		} else if n, err = copyRange(dest, int(source), int(min(size, 64<<20))); n <= 0 {
			// Kernels refuse in many ways, and a real failure will come again.
			buffer = make([]byte, min(size, 256<<10))
			continue
		}
		if n == 0 || err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
		size -= int64(max(n, 0))
	}
	return context.Cause(r.ctx)
}

func writeAll(fd int, data []byte) error {
	for len(data) > 0 {
		n, err := unix.Write(fd, data)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
		data = data[max(n, 0):]
	}
	return nil
}

func times(stat unix.Stat_t) []unix.Timespec { return []unix.Timespec{stat.Atim, stat.Mtim} }

// failed names the path of a system call's error, unless one beneath it is named already.
func failed(name string, err error) error {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		if named, ok := errors.AsType[*fs.PathError](err); ok && named.Op == "copy" {
			return err
		}
		return &fs.PathError{Op: "copy", Path: name, Err: errno}
	}
	return err
}
