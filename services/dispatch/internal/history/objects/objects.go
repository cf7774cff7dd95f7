// Package objects is a bare git repository that holds only objects.
//
// Writing is on the path of every step, so packs are written here. Reading and
// repacking are left to git. What is read is checked against its id.
package objects

import (
	"cmp"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"hash"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

// An ID names an object by its content, as git does.
type ID [sha1.Size]byte

func (id ID) String() string { return hex.EncodeToString(id[:]) }

// ParseID undoes String.
func ParseID(text string) (id ID, ok bool) {
	if len(text) != 2*len(id) {
		return id, false
	}
	_, err := hex.Decode(id[:], []byte(text))
	return id, err == nil
}

// A Kind is one of git's four types of object.
type Kind string

// The kinds.
const (
	Commit Kind = "commit"
	Tree   Kind = "tree"
	Blob   Kind = "blob"
	Tag    Kind = "tag"
)

// NewHash returns the hash that gives an object's id once its content is written to it.
func NewHash(kind Kind, size int64) hash.Hash {
	h := sha1.New()
	h.Write(appendHeader(nil, kind, size))
	return h
}

func appendHeader(to []byte, kind Kind, size int64) []byte {
	return append(strconv.AppendInt(append(append(to, kind...), ' '), size, 10), 0)
}

// Sum returns an object's id.
func Sum(kind Kind, content []byte) ID {
	var id ID
	var header [32]byte
	h := sha1.New() // Unlike that of NewHash, this one stays on the stack.
	h.Write(appendHeader(header[:0], kind, int64(len(content))))
	h.Write(content)
	h.Sum(id[:0])
	return id
}

// A Store may be open in several processes. Each adds packs of its own.
type Store struct {
	// New says that it had nothing when it was opened.
	New bool
	dir string
	// guest says that someone else makes and deletes the repository.
	guest bool

	// sealing is held while a draft becomes a pack.
	sealing sync.Mutex
	mu      sync.RWMutex
	packs   map[string]*packIndex // by name, without the extension
	draft   *draft
	sealed  *draft // on its way to the disk
}

// Open creates the repository if need be. The Store is of use even with an error,
// though nothing may be written to it.
func Open(dir string) (*Store, error) { return open(&Store{dir: dir}) }

// OpenExisting is Open for a repository that must stay gone once it has been deleted.
func OpenExisting(dir string) (*Store, error) { return open(&Store{dir: dir, guest: true}) }

func open(s *Store) (*Store, error) {
	err := s.create()
	s.load()
	s.New = len(s.packs) == 0
	return s, err
}

func (s *Store) create() error {
	if s.guest {
		if err := os.Mkdir(s.path(""), 0o700); !os.IsExist(err) {
			return err
		}
		return nil
	}
	if _, err := os.Stat(filepath.Join(s.dir, "HEAD")); err == nil {
		return os.MkdirAll(s.path(""), 0o700)
	}
	return errors.Join(os.MkdirAll(s.path(""), 0o700), os.MkdirAll(filepath.Join(s.dir, "refs"), 0o700),
		os.WriteFile(filepath.Join(s.dir, "HEAD"), []byte("ref: refs/heads/main\n"), 0o600))
}

// path keeps the packs that are not trusted where git finds them only if it is told to.
func (s *Store) path(name string) string {
	if strings.HasPrefix(name, untrustedPrefix) {
		return filepath.Join(s.dir, untrustedFolder, "pack", name)
	}
	return filepath.Join(s.dir, "objects", "pack", name)
}

func (s *Store) files() []os.DirEntry {
	trusted, _ := os.ReadDir(s.path(""))
	untrusted, _ := os.ReadDir(filepath.Dir(s.path(untrustedPrefix)))
	return append(trusted, untrusted...)
}

// load brings the list of packs up to date with the disk.
func (s *Store) load() {
	entries := s.files()
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.packs
	s.packs = map[string]*packIndex{}
	for _, entry := range entries {
		name, isIndex := strings.CutSuffix(entry.Name(), ".idx")
		if !isIndex {
			s.removeIfAbandoned(entry)
			continue
		}
		if pack := before[name]; pack != nil {
			s.packs[name] = pack
			delete(before, name)
		} else if pack := readIndex(s.path(name)); pack != nil {
			s.packs[name] = pack
		}
	}
	for _, gone := range before {
		gone.close()
	}
}

// removeIfAbandoned deletes what a process that died was still writing.
func (s *Store) removeIfAbandoned(entry os.DirEntry) {
	if !strings.HasPrefix(entry.Name(), tempPrefix) {
		return
	}
	if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > 24*time.Hour {
		os.Remove(s.path(entry.Name()))
	}
}

// Has reports whether an object is stored, or will be by the next Seal.
func (s *Store) Has(id ID) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.has(id)
}

func (s *Store) has(id ID) bool {
	if s.draft.has(id) || s.sealed.has(id) {
		return true
	}
	for _, pack := range s.packs {
		if pack.has(id) {
			return true
		}
	}
	return false
}

// Size is the disk space of the packs. One that is a second name for a pack of the workspace's takes none.
func (s *Store) Size() (size int64) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, pack := range s.packs {
		size += pack.size
	}
	if s.draft != nil {
		size += s.draft.size
	}
	return size
}

// Close drops what has not been sealed.
func (s *Store) Close() {
	s.sealing.Lock()
	defer s.sealing.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, pack := range s.packs {
		pack.close()
	}
	s.draft.discard()
	s.packs, s.draft = map[string]*packIndex{}, nil
}

// Flush puts a file, or a folder's entries, on the disk.
func Flush(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}

// ReplaceFile leaves the old content of a file or the new, after a failed write or a power failure too.
// The new content waits in the file draft, which must be in the same folder and have no other writer.
func ReplaceFile(path, draft string, content []byte) error {
	if err := cmp.Or(os.WriteFile(draft, content, 0o600), Flush(draft)); err != nil {
		return err
	}
	return cmp.Or(os.Rename(draft, path), Flush(filepath.Dir(path)))
}
