package tree

import (
	"bytes"
	"encoding/binary"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
)

const maxIndexBytes = 256 << 20

// indexHashes are the sizes of SHA-1 and SHA-256.
var indexHashes = [...]int{20, 32}

// Tracked returns, in order, the paths from a repository's top that its index
// lists. It reads the index itself, since running git would cost a sandbox, and
// takes one that it can't read for empty.
func Tracked(gitDir string) (names []string) {
	index := readUpTo(filepath.Join(gitDir, "index"), maxIndexBytes)
	for _, hashBytes := range indexHashes {
		if names = nil; readIndex(index, hashBytes, func(name, _, _ []byte) { names = append(names, string(name)) }) {
			return slices.Compact(names) // A conflict has several entries.
		}
	}
	return nil
}

// Lists reports whether names, which are in order and start at top, have a file or, if
// its path ends in a slash, anything in a folder.
func Lists(names []string, top, path string) bool {
	name := strings.TrimPrefix(path, withSlash(top))
	i, found := slices.BinarySearch(names, name)
	return found || i < len(names) && strings.HasSuffix(name, "/") && strings.HasPrefix(names[i], name)
}

// modeAt is where the mode lies in the stat data of an entry.
const modeAt = 24

// Staged returns a digest of what an index stages, or 0 if it is malformed. It leaves
// out the times of the files, which even "git status" rewrites.
func Staged(index []byte) uint64 {
	for _, hashBytes := range indexHashes {
		digest := xxhash.New()
		if readIndex(index, hashBytes, func(name, stat, idAndFlags []byte) {
			for _, part := range [...][]byte{name, stat[modeAt : modeAt+4], idAndFlags} {
				_, _ = digest.Write(part)
			}
		}) {
			return digest.Sum64()
		}
	}
	return 0
}

// readIndex visits the entries of an index of version 2, 3 or 4 (see gitformat-index),
// and returns false if it is malformed for that size of hash.
func readIndex(index []byte, hashBytes int, visit func(name, stat, idAndFlags []byte)) bool {
	const header, statBytes, extended, lengthMask = 12, 40, 0x4000, 0xfff
	if len(index) < header || string(index[:4]) != "DIRC" {
		return false
	}
	compressed, rest, previous, total := index[7] == 4, index[header:], []byte(nil), 0
	for range binary.BigEndian.Uint32(index[8:]) {
		at := statBytes + hashBytes + 2
		if len(rest) < at+5 {
			return false
		}
		flags, kept := binary.BigEndian.Uint16(rest[at-2:]), 0
		if flags&extended != 0 {
			at += 2
		}
		idAndFlags := rest[statBytes:at]
		if compressed { // The name starts with how much of the previous one to drop.
			drop := int(rest[at] & 0x7f)
			if at++; rest[at-1]&0x80 != 0 {
				drop, at = (drop+1)<<7|int(rest[at]), at+1
			}
			kept = len(previous) - drop
		}
		length := bytes.IndexByte(rest[at:], 0)
		if total += kept + length; kept < 0 || length < 0 || min(kept+length, lengthMask) != int(flags&lengthMask) || total > maxIndexBytes {
			return false
		}
		previous = append(previous[:kept], rest[at:at+length]...)
		visit(previous, rest[:statBytes], idAndFlags)
		if at += length + 1; !compressed {
			at = (at + 7) &^ 7
		}
		rest = rest[min(at, len(rest)):]
	}
	return true
}
