package files

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/dispatch/internal/history/index"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
)

// maxEditBytes bounds the files that are held in memory whole.
const maxEditBytes = 16 << 20

// A slot is a name in an open folder, and the file that was found there.
type slot struct {
	dir    nofollow.Dir
	name   string
	folder *os.File // holds the lock
	exists bool
	stat   unix.Stat_t
	// content is the file's, unless it is too large.
	content  string
	tooLarge bool
}

// openSlot locks a resolved path, and reads the regular file there, if there is one.
func openSlot(ctx context.Context, path string, openDir func(string) (nofollow.Dir, error)) (*slot, error) {
	dir, err := openDir(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	s := &slot{dir: dir, name: filepath.Base(path)}
	if err := s.lock(ctx); err != nil {
		s.close()
		return nil, err
	}
	if err := s.load(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.close()
		return nil, err
	}
	return s, nil
}

// lock makes the changes in one folder take turns, whichever session or process
// asks. It locks the folder because each change replaces the file.
func (s *slot) lock(ctx context.Context) (err error) {
	if s.folder, err = s.dir.Folder("."); err != nil {
		return err
	}
	const patience = 30 * time.Second
	for deadline := time.Now().Add(patience); ctx.Err() == nil; time.Sleep(time.Millisecond) {
		if err := unix.Flock(int(s.folder.Fd()), unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			return nil // Where the file system has no locks, store still looks for a change before it renames.
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("another program holds a lock on the folder of %s, so it is left as it is; try again when that has ended", s.name)
		}
	}
	return ctx.Err()
}

func (s *slot) close() {
	if s.folder != nil {
		_ = unix.Flock(int(s.folder.Fd()), unix.LOCK_UN) // A fork may hold a copy for a moment.
		s.folder.Close()
	}
	s.dir.Close()
}

func (s *slot) load() error {
	file, err := s.dir.Open(s.name)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := unix.Fstat(int(file.Fd()), &s.stat); err != nil {
		return err
	}
	if s.exists, s.tooLarge = true, s.stat.Size > maxEditBytes; s.tooLarge {
		return nil
	}
	var content strings.Builder
	content.Grow(int(s.stat.Size))
	_, err = io.Copy(&content, io.LimitReader(file, maxEditBytes+1))
	s.content, s.tooLarge = content.String(), content.Len() > maxEditBytes
	return err
}

// store puts content in the slot in one step: a reader, or a crash, finds the old
// file or the new one and never a part. It has take run that step.
func (s *slot) store(content string, take func(step func() error) error) error {
	temp, err := s.stage(content, s)
	if err != nil {
		return err
	}
	if err := take(func() error {
		if s.changed() {
			return changedMeanwhile(s.name)
		}
		return unix.Renameat(int(s.dir), temp, int(s.dir), s.name)
	}); err != nil {
		_ = unix.Unlinkat(int(s.dir), temp, 0)
		return err
	}
	s.dir.Flush()
	return nil
}

func changedMeanwhile(name string) error {
	return fmt.Errorf("something else changed %s during the write, so it is left as it is; read it again", name)
}

// stage writes content beside the slot, with the mode and attributes of the file
// in another, and returns its temporary name once it is on the disk.
func (s *slot) stage(content string, like *slot) (temp string, _ error) {
	if s.exists {
		// A rename would replace a read-only file just as well.
		if err := unix.Faccessat(int(s.dir), s.name, unix.W_OK, 0); err != nil {
			return "", err
		}
	}
	mode := uint32(0o666)
	if like.exists {
		mode = 0o600
	}
	temp = index.TempPrefix + rand.Text()
	file, err := s.dir.Create(temp, mode)
	if err != nil {
		return "", err
	}
	if err := errors.Join(like.fill(file, content), file.Close()); err != nil {
		_ = unix.Unlinkat(int(s.dir), temp, 0)
		return "", err
	}
	return temp, nil
}

func (s *slot) fill(file *os.File, content string) error {
	if _, err := file.WriteString(content); err != nil {
		return err
	}
	if s.exists {
		// Only root can keep another's ownership. The mode comes second, since a
		// change of owner clears its set-id bits.
		mode := nofollow.Mode(s.stat) & 0o7777
		if file.Chown(int(s.stat.Uid), int(s.stat.Gid)) != nil {
			_ = file.Chown(-1, int(s.stat.Gid))
			mode &^= unix.S_ISUID | unix.S_ISGID
		}
		s.copyAttributes(file)
		if err := unix.Fchmod(int(file.Fd()), mode); err != nil {
			return err
		}
	}
	return file.Sync()
}

// copyAttributes carries over what extended attributes it may, access lists among
// them. Capabilities stay behind, as they do with any write.
func (s *slot) copyAttributes(to *os.File) {
	from, err := s.dir.OpenListed(s.name)
	if err != nil {
		return
	}
	defer from.Close()
	const most = 64 << 10 // Linux's limit for the list, and for a value
	buffer := make([]byte, most)
	n, _ := unix.Flistxattr(int(from), buffer)
	for name := range strings.SplitSeq(string(buffer[:max(n, 0)]), "\x00") {
		if n, err := unix.Fgetxattr(int(from), name, buffer); err == nil && name != "security.capability" {
			_ = unix.Fsetxattr(int(to.Fd()), name, buffer[:n], 0)
		}
	}
}

// linkNote says what a store does to other names of the file. Writing through
// them would not be atomic, and could reach paths that policy has not judged.
func (s *slot) linkNote() string {
	if s.stat.Nlink > 1 {
		return " Its other hard links keep the old content."
	}
	return ""
}

func (s *slot) changed() bool {
	now, err := s.dir.Stat(s.name)
	return s.exists != (err == nil) || now.Ino != s.stat.Ino || now.Size != s.stat.Size || now.Ctim != s.stat.Ctim
}
