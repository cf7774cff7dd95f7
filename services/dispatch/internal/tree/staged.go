package tree

import (
	"encoding/binary"
	"path/filepath"
)

// A StagedFile is an entry of git's index.
type StagedFile struct {
	// Name starts at the repository's top.
	Name string
	ID   [20]byte
	Mode uint32
	// Size and the times, in nanoseconds, are those of the file when git last found it unchanged.
	Size              uint32
	Changed, Modified int64
	// Conflicted marks one side of a merge, and Trusted a file that git was told not to look at.
	Conflicted, Trusted bool
}

// StagedFiles returns the entries of an index of SHA-1 ids in order, or false if it can't be read as one.
func StagedFiles(gitDir string) (files []StagedFile, ok bool) {
	const stageBits, assumeValid, skipWorktree = 0x30, 0x80, 0x40
	ok = readIndex(readUpTo(filepath.Join(gitDir, "index"), maxIndexBytes), 20, func(name, stat, idAndFlags []byte) {
		word := func(i int) uint32 { return binary.BigEndian.Uint32(stat[4*i:]) }
		flags := idAndFlags[20:]
		files = append(files, StagedFile{
			Name: string(name), ID: [20]byte(idAndFlags), Mode: word(6), Size: word(9),
			Changed: int64(word(0))*1e9 + int64(word(1)), Modified: int64(word(2))*1e9 + int64(word(3)),
			Conflicted: flags[0]&stageBits != 0, Trusted: flags[0]&assumeValid != 0 || len(flags) > 2 && flags[2]&skipWorktree != 0,
		})
	})
	return files, ok
}
