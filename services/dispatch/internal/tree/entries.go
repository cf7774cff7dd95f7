package tree

import (
	"crypto/sha1"
	"encoding/binary"
	"path/filepath"

	"github.com/reins/reins/services/dispatch/internal/history/objects"
)

// An IndexEntry is what git's index has for a path. Its Stage is 0 unless the path has a conflict.
type IndexEntry struct {
	// Path starts at the repository's top.
	Path  string
	ID    objects.ID
	Mode  uint32
	Stage int
	Flags Flags
	// Size and the times, in nanoseconds, are those of the file when git last found it unchanged.
	Size              uint32
	Changed, Modified int64
}

// Flags are what a user has told git about a path. The values are the index's own, with its extended flags above the others.
type Flags uint32

// The flags.
const (
	AssumeUnchanged Flags = 0x8000
	IntentToAdd     Flags = 0x2000 << 16
	SkipWorktree    Flags = 0x4000 << 16
)

// Entries returns those of a SHA-1 repository's index in order, or nil if that cannot be read.
func Entries(gitDir string) []IndexEntry {
	index := readUpTo(filepath.Join(gitDir, "index"), maxIndexBytes)
	// Counting first is cheaper than growing: 100,000 entries would leave 34 MiB of garbage.
	count := 0
	if !readIndex(index, sha1.Size, func(_, _, _ []byte) { count++ }) {
		return nil
	}
	entries := make([]IndexEntry, 0, count)
	readIndex(index, sha1.Size, func(name, stat, idAndFlags []byte) {
		flags := Flags(binary.BigEndian.Uint16(idAndFlags[sha1.Size:]))
		if extended := idAndFlags[sha1.Size+2:]; len(extended) > 0 {
			flags |= Flags(binary.BigEndian.Uint16(extended)) << 16
		}
		word := func(i int) uint32 { return binary.BigEndian.Uint32(stat[4*i:]) }
		entries = append(entries, IndexEntry{
			Path: string(name), ID: objects.ID(idAndFlags), Mode: word(modeAt / 4), Size: word(9),
			Stage: int(flags >> 12 & 3), Flags: flags & (AssumeUnchanged | IntentToAdd | SkipWorktree),
			Changed: int64(word(0))*1e9 + int64(word(1)), Modified: int64(word(2))*1e9 + int64(word(3)),
		})
	})
	return entries
}
