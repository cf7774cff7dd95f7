package tree

import (
	"crypto/sha1"
	"encoding/binary"
	"encoding/hex"
	"path/filepath"
	"regexp"
)

// An IndexEntry is what git's index has for a path. Its Stage is 0 unless the path has a conflict.
type IndexEntry struct {
	Path, ID string
	Mode     uint32
	Stage    int
	Flags    Flags
}

// Flags are what a user has told git about a path. The values are the index's own, with its extended flags above the others.
type Flags uint32

// The flags.
const (
	AssumeUnchanged Flags = 0x8000
	IntentToAdd     Flags = 0x2000 << 16
	SkipWorktree    Flags = 0x4000 << 16
)

// Entries returns those of a SHA-1 repository's index, or nil if that cannot be read.
func Entries(gitDir string) []IndexEntry {
	entries := []IndexEntry{}
	if !readIndex(readUpTo(filepath.Join(gitDir, "index"), maxIndexBytes), sha1.Size, func(name, stat, idAndFlags []byte) {
		flags := Flags(binary.BigEndian.Uint16(idAndFlags[sha1.Size:]))
		if extended := idAndFlags[sha1.Size+2:]; len(extended) > 0 {
			flags |= Flags(binary.BigEndian.Uint16(extended)) << 16
		}
		entries = append(entries, IndexEntry{
			string(name), hex.EncodeToString(idAndFlags[:sha1.Size]), binary.BigEndian.Uint32(stat[modeAt:]), int(flags >> 12 & 3), flags & (AssumeUnchanged | IntentToAdd | SkipWorktree),
		})
	}) {
		return nil
	}
	return entries
}

var submodulePath = regexp.MustCompile(`(?im)^[ \t]*path[ \t]*=[ \t]*"?(.*?)"?[ \t\r]*$`)

// Submodules returns the paths that the .gitmodules in a folder declares.
func Submodules(top string) (paths []string) {
	const maxBytes = 1 << 20
	for _, match := range submodulePath.FindAllSubmatch(readUpTo(filepath.Join(top, ".gitmodules"), maxBytes), -1) {
		paths = append(paths, string(match[1]))
	}
	return paths
}
