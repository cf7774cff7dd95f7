package history

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/zlib"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/dispatch/internal/history/index"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
)

// parallelWrites lets flushes overlap, and so share the file system's commits.
const parallelWrites = 16

// errTouched says that someone has changed a path since the index last looked.
var errTouched = errors.New("it has been changed")

// A restorer turns paths from what they hold into something else. Each file is
// replaced in one step, so a crash leaves the one or the other.
type restorer struct {
	// content writes out what a change's path is to hold.
	content func(to io.Writer, c index.Change) error
	// untouched reports whether an entry is still what the change starts from.
	untouched func(dir nofollow.Dir, path string) bool

	mu       sync.Mutex
	failures map[string]error
	folders  map[string]bool // whose entries have changed
}

// stored returns the content function for versions that the history holds.
func (h *History) stored(reader *objects.Reader) func(io.Writer, index.Change) error {
	return func(to io.Writer, c index.Change) error {
		if id, is := index.Pack(c.Path); is && id == c.After.ID {
			return h.store.CopyAdopted(to, id, filepath.Ext(c.Path))
		}
		if id, is := index.LooseObject(c.Path); !is || id != c.After.ID || to == io.Discard {
			return reader.Copy(c.After.ID, func(objects.Kind, int64) io.Writer { return to })
		}
		packed := compressors.Get().(*zlib.Writer)
		defer compressors.Put(packed)
		packed.Reset(to)
		return cmp.Or(reader.Copy(c.After.ID, func(kind objects.Kind, size int64) io.Writer {
			_, _ = io.WriteString(packed, string(kind)+" "+strconv.FormatInt(size, 10)+"\x00") // Close reports a failure.
			return packed
		}), packed.Close())
	}
}

var compressors = sync.Pool{New: func() any { return zlib.NewWriter(nil) }}

// verify reads all the content that the changes need, so that none is made unless all can be.
func (r *restorer) verify(changes []index.Change) error {
	for _, c := range changes {
		if c.After.Exists() && !c.After.IsFolder() {
			if err := r.content(io.Discard, c); err != nil {
				return err
			}
		}
	}
	return nil
}

// apply makes the changes, and returns why some paths are as they were.
func (r *restorer) apply(changes []index.Change) map[string]error {
	r.failures, r.folders = map[string]error{}, map[string]bool{}
	changes = slices.Concat(changes, readOnlyFolders(changes))
	slices.SortFunc(changes, func(a, b index.Change) int { return strings.Compare(a.Path, b.Path) })
	// A folder may have been closed to its owner, and must be open until all in it is done.
	for _, c := range changes {
		if c.Before.IsFolder() {
			r.in(c, false, func(dir nofollow.Dir, name string) error { return chmodFolder(dir, name, c.Before.Mode|0o700) })
		}
	}
	// What is in the way goes first, and all else that is to go goes last: a crash in
	// between then leaves both halves of a move, and not neither.
	r.remove(changes, func(c index.Change) bool { return inTheWay(changes, c) })
	for _, c := range changes {
		if c.After.IsFolder() && !c.Before.IsFolder() {
			r.in(c, true, func(dir nofollow.Dir, name string) error {
				err := unix.Mkdirat(int(dir), name, 0o700)
				if owner, failure := dir.Stat("."); cmp.Or(err, failure) == nil {
					giveTo(dir, name, &owner)
				}
				return ignore(err, fs.ErrExist)
			})
		}
	}
	// A repository's objects come before the refs that name them.
	for _, objectsOnly := range []bool{true, false} {
		var writes errgroup.Group
		writes.SetLimit(parallelWrites)
		for _, c := range changes {
			if c.After.Exists() && !c.After.IsFolder() && isObject(c) == objectsOnly && r.failed(c.Path) == nil {
				writes.Go(func() error {
					r.in(c, true, func(dir nofollow.Dir, name string) error { return r.write(dir, name, c) })
					return nil
				})
			}
		}
		_ = writes.Wait()
	}
	r.remove(changes, func(c index.Change) bool { return !c.After.Exists() && !inTheWay(changes, c) })
	for _, c := range slices.Backward(changes) {
		if want := cmp.Or(c.After.Mode, c.Before.Mode); want&unix.S_IFMT == unix.S_IFDIR && (c.After.IsFolder() || r.failed(c.Path) != nil) {
			r.in(c, false, func(dir nofollow.Dir, name string) error { return chmodFolder(dir, name, want) })
		}
	}
	var flushes errgroup.Group
	flushes.SetLimit(parallelWrites)
	for folder := range r.folders {
		flushes.Go(func() error {
			if dir, err := nofollow.OpenDir(folder); err == nil { // The changes have removed some.
				dir.Flush()
				dir.Close()
			}
			return nil
		})
	}
	_ = flushes.Wait()
	return r.failures
}

// readOnlyFolders returns a change that is none for each other folder that has to be opened for the changes in it.
func readOnlyFolders(changes []index.Change) (folders []index.Change) {
	seen := map[string]bool{}
	for _, c := range changes {
		seen[c.Path] = true
	}
	for _, c := range changes {
		for path := filepath.Dir(c.Path); !seen[path]; path = filepath.Dir(path) {
			var stat unix.Stat_t
			if seen[path] = true; unix.Lstat(path, &stat) != nil {
				continue
			}
			if v := (index.Version{Mode: nofollow.Mode(stat)}); v.IsFolder() && v.Mode&0o200 == 0 && int(stat.Uid) == os.Geteuid() {
				folders = append(folders, index.Change{Path: path, Before: v, After: v})
			}
			break
		}
	}
	return folders
}

// isHalfway reports whether apply leaves a path so for a moment, on the way from one version to another.
func isHalfway(now, from, to index.Version) bool {
	if !now.Exists() {
		return from.Exists() && to.Exists() && from.IsFolder() != to.IsFolder()
	} else if from.IsFolder() {
		return now.Mode == from.Mode|0o700
	}
	return to.IsFolder() && now.Mode&^unix.S_ISGID == unix.S_IFDIR|0o700
}

// holds reports whether an entry is what a change starts from. Its times also move when
// another name of the same file is replaced, so then its content decides.
func (r *restorer) holds(dir nofollow.Dir, name string, c index.Change) bool {
	if r.untouched(dir, c.Path) {
		return true
	}
	stat, err := dir.Stat(name)
	if err != nil || nofollow.Mode(stat) != c.Before.Mode {
		return false
	}
	sum := objects.NewHash(objects.Blob, stat.Size)
	if c.Before.IsLink() {
		target, _ := dir.Readlink(name)
		sum.Write([]byte(target))
	} else if file, err := dir.Open(name); err == nil {
		_, _ = io.Copy(sum, file) // Less content has another id.
		file.Close()
	}
	return objects.ID(sum.Sum(nil)) == c.Before.ID
}

// inTheWay reports whether a path is, or lies in, one that turns from a folder into a file or back.
func inTheWay(changes []index.Change, c index.Change) bool {
	for path := c.Path; len(path) > 1; path = filepath.Dir(path) {
		i, found := slices.BinarySearchFunc(changes, path, func(c index.Change, path string) int { return strings.Compare(c.Path, path) })
		if !found {
			return false
		} else if at := changes[i]; at.Before.Exists() && at.After.Exists() {
			return at.Before.IsFolder() != at.After.IsFolder()
		}
	}
	return false
}

func (r *restorer) remove(changes []index.Change, which func(index.Change) bool) {
	for _, c := range slices.Backward(changes) {
		if !c.Before.Exists() || !which(c) {
			continue
		}
		r.in(c, false, func(dir nofollow.Dir, name string) error {
			if c.Before.IsFolder() {
				return unix.Unlinkat(int(dir), name, unix.AT_REMOVEDIR)
			} else if !r.holds(dir, name, c) {
				return errTouched
			}
			return unix.Unlinkat(int(dir), name, 0)
		})
	}
}

func (r *restorer) failed(path string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failures[path]
}

// in runs an operation in the folder that holds a path, to which it follows no link.
func (r *restorer) in(c index.Change, create bool, operation func(dir nofollow.Dir, name string) error) {
	open, folder := nofollow.OpenDir, filepath.Dir(c.Path)
	if create {
		open = nofollow.MakeDir
	}
	dir, err := open(folder)
	if err == nil {
		err = operation(dir, filepath.Base(c.Path))
		dir.Close()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.folders[folder] = true; err != nil && r.failures[c.Path] == nil {
		r.failures[c.Path] = err
	}
}

func (r *restorer) write(dir nofollow.Dir, name string, c index.Change) error {
	// The name is the same at each try, so a repeat clears what a crash has left.
	sum := sha256.Sum256([]byte(name))
	temp := index.TempPrefix + hex.EncodeToString(sum[:13])
	_ = unix.Unlinkat(int(dir), temp, 0)
	defer func() { _ = unix.Unlinkat(int(dir), temp, 0) }()
	// A file keeps its owner, and a new one gets that of its folder. The history does not know
	// whose a file was, so only one that already runs as its owner or group goes on doing so.
	owner, err := dir.Stat(name)
	if err != nil || nofollow.Kind(owner) == unix.S_IFDIR {
		owner, _ = dir.Stat(".")
		owner.Mode = 0
	}
	if err := r.create(dir, temp, c, &owner); err != nil {
		return err
	}
	if _, err := dir.Stat(name); (err == nil || !c.Before.IsFolder()) && !r.holds(dir, name, c) {
		return errTouched
	}
	return unix.Renameat(int(dir), temp, int(dir), name)
}

func (r *restorer) create(dir nofollow.Dir, name string, c index.Change, owner *unix.Stat_t) error {
	if c.After.IsLink() {
		var target bytes.Buffer
		if err := r.content(&target, c); err != nil {
			return err
		}
		defer giveTo(dir, name, owner)
		return unix.Symlinkat(target.String(), int(dir), name)
	}
	file, err := dir.Create(name, 0o600)
	if err != nil {
		return err
	}
	const runsAs = unix.S_ISUID | unix.S_ISGID
	mode := c.After.Mode & 0o7777 &^ runsAs
	if file.Chown(int(owner.Uid), int(owner.Gid)) == nil {
		mode |= c.After.Mode & uint32(owner.Mode) & runsAs //nolint:unconvert // It is narrower on macOS.
	}
	return cmp.Or(r.content(file, c), unix.Fchmod(int(file.Fd()), mode), file.Sync(), file.Close())
}

// giveTo gives an entry another's owner and group. Only root can give one away, and others need not.
func giveTo(dir nofollow.Dir, name string, owner *unix.Stat_t) {
	_ = unix.Fchownat(int(dir), name, int(owner.Uid), int(owner.Gid), unix.AT_SYMLINK_NOFOLLOW)
}

// chmodFolder goes by a descriptor, since a link may have been put in the folder's place.
func chmodFolder(dir nofollow.Dir, name string, mode uint32) error {
	if stat, err := dir.Stat(name); err != nil || nofollow.Mode(stat) == mode {
		return err
	}
	folder, err := dir.Folder(name)
	if errors.Is(err, fs.ErrPermission) {
		return unix.Fchmodat(int(dir), name, mode&0o7777, unix.AT_SYMLINK_NOFOLLOW)
	} else if err != nil {
		return err
	}
	defer folder.Close()
	return unix.Fchmod(int(folder.Fd()), mode&0o7777)
}

func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}
