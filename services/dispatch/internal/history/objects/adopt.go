package objects

import (
	"cmp"
	"crypto/sha1"
	"errors"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	adoptedPrefix                    = "kept-"
	untrustedPrefix, untrustedFolder = "later-", "later"
	// maxCopied is the largest pack that is copied. A larger one gets a second name instead, which
	// survives its deletion but not a write to it. Git never writes to a pack.
	maxCopied = 64 << 20
)

// ErrNoRoom says that a pack would have to be copied, and is too large for that.
var ErrNoRoom = errors.New("there is no room for it")

// Adopt keeps a pack of a workspace's repository, or its index. The caller has opened file, which is
// called name in the open folder, and id is the one in that name. Adopt returns ErrChanged if the
// store already has a different file of that name.
//
// The objects of a trusted pack need not be stored again. A pack that a command may have made is
// not trusted, since it could list objects that it lacks.
func (s *Store) Adopt(id ID, folder int, name string, file *os.File, size, room int64, trusted bool) error {
	base := s.adoptedName(id, trusted)
	kept := s.path(base + filepath.Ext(name))
	if info, err := os.Stat(kept); err == nil && info.Size() == size {
		return nil
	} else if err == nil {
		return ErrChanged
	}
	if err := os.MkdirAll(filepath.Dir(kept), 0o700); err != nil {
		return errors.Join(ErrLost, err)
	}
	if size <= maxCopied || filepath.Ext(name) != ".pack" || !link(folder, name, file, kept) {
		if size > room {
			return ErrNoRoom
		} else if err := s.copyIn(file, size, kept); err != nil {
			return err
		}
	}
	s.mu.Lock()
	s.note(base)
	s.mu.Unlock()
	return Flush(filepath.Dir(kept))
}

// adoptedName is that of a trusted pack also if the pack was trusted when it was first adopted.
func (s *Store) adoptedName(id ID, trusted bool) string {
	if _, err := os.Stat(s.path(adoptedPrefix + id.String() + ".pack")); err == nil || trusted {
		return adoptedPrefix + id.String()
	}
	return untrustedPrefix + id.String()
}

// link checks that the name has not been given to another file since it was opened.
func link(folder int, name string, file *os.File, to string) bool {
	if unix.Linkat(folder, name, unix.AT_FDCWD, to, 0) != nil {
		return false
	}
	opened, _ := file.Stat()
	if linked, _ := os.Lstat(to); !os.SameFile(opened, linked) {
		os.Remove(to)
		return false
	}
	return true
}

func (s *Store) copyIn(file *os.File, size int64, to string) error {
	temp, err := os.CreateTemp(s.path(""), tempPrefix)
	if err != nil {
		return errors.Join(ErrLost, err)
	}
	defer os.Remove(temp.Name())
	defer temp.Close()
	if _, err := io.CopyN(temp, file, size); errors.Is(err, io.EOF) {
		return ErrChanged
	} else if err = cmp.Or(err, temp.Sync()); err != nil {
		return errors.Join(ErrLost, err)
	}
	return os.Rename(temp.Name(), to)
}

// CopyAdopted writes out what Adopt kept, and checks it against the sum at its end.
func (s *Store) CopyAdopted(to io.Writer, id ID, extension string) error {
	file, err := os.Open(s.path(s.adoptedName(id, false) + extension))
	if err != nil {
		return ErrDamaged
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	h := sha1.New()
	var sum ID
	if _, err := io.CopyN(io.MultiWriter(to, h), file, info.Size()-sha1.Size); err != nil {
		return err
	}
	if _, err := io.ReadFull(file, sum[:]); err != nil || sum != ID(h.Sum(nil)) {
		return ErrDamaged
	}
	_, err = to.Write(sum[:])
	return err
}
