package tree

import (
	"crypto/sha1"
	"encoding/binary"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// An Inode is what git's index notes of a file that a copy cannot keep: the seconds and
// nanoseconds of its last change, its number, owner and group. Git ignores its device.
type Inode [5]uint32

// inodeAt is where each part lies in the stat data of an entry.
var inodeAt = [len(Inode{})]int{0, 4, 20, 28, 32}

// InodeOf cuts each part to 32 bits, as git does.
func InodeOf(stat *unix.Stat_t) Inode {
	return Inode{uint32(stat.Ctim.Sec), uint32(stat.Ctim.Nsec), uint32(stat.Ino), stat.Uid, stat.Gid}
}

// WithInodes returns a SHA-1 repository's index with some inodes replaced. It is nil if
// that changes nothing, or if the index cannot be read or is damaged.
func WithInodes(gitDir string, replacements map[Inode]Inode) []byte {
	index, changed := readUpTo(filepath.Join(gitDir, "index"), maxIndexBytes), false
	end := len(index) - sha1.Size
	// Under index.skipHash the sum is zero.
	if end < 0 || [sha1.Size]byte(index[end:]) != [sha1.Size]byte{} && [sha1.Size]byte(index[end:]) != sha1.Sum(index[:end]) {
		return nil
	}
	if !readIndex(index, sha1.Size, func(_, stat, _ []byte) {
		var old Inode
		for i, at := range inodeAt {
			old[i] = binary.BigEndian.Uint32(stat[at:])
		}
		if now, found := replacements[old]; found {
			changed = true
			for i, at := range inodeAt {
				binary.BigEndian.PutUint32(stat[at:], now[i])
			}
		}
	}) || !changed {
		return nil
	}
	sum := sha1.Sum(index[:end])
	return append(index[:end], sum[:]...)
}
