package tree

import (
	"crypto/sha1"
	"encoding/binary"
	"encoding/hex"
	"path/filepath"
)

// An IndexEntry is what git's index has for a path. Its Stage is 0 unless the path has a conflict.
type IndexEntry struct {
	Path, ID string
	Mode     uint32
	Stage    int
}

// Entries returns those of a SHA-1 repository's index, or nil if that cannot be read.
func Entries(gitDir string) []IndexEntry {
	entries := []IndexEntry{}
	if !readIndex(readUpTo(filepath.Join(gitDir, "index"), maxIndexBytes), sha1.Size, func(name, mode, idAndFlags []byte) {
		entries = append(entries, IndexEntry{string(name), hex.EncodeToString(idAndFlags[:sha1.Size]), binary.BigEndian.Uint32(mode), int(idAndFlags[sha1.Size] >> 4 & 3)})
	}) {
		return nil
	}
	return entries
}
