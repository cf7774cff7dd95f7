package objects

import (
	"bytes"
	"crypto/sha1"
	"encoding/binary"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strings"

	"golang.org/x/sys/unix"
)

// The layout of version 2; see gitformat-pack.
const (
	indexHeader = "\xfftOc\x00\x00\x00\x02"
	firstID     = len(indexHeader) + 256*4
	// minMapped keeps the many small indexes from using up the process's memory maps.
	minMapped = 256 << 10
)

// A packIndex knows which objects a pack has.
type packIndex struct {
	data   []byte
	count  int
	mapped bool
	size   int64
}

// readIndex returns nil unless the pack and its index are both there, and belong together.
func readIndex(base string) *packIndex {
	file, err := os.Open(base + ".idx")
	if err != nil {
		return nil
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.Size() < int64(firstID+2*sha1.Size) {
		return nil
	}
	p := &packIndex{mapped: info.Size() >= minMapped, size: info.Size()}
	if p.mapped {
		p.data, err = unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	} else {
		p.data = make([]byte, info.Size())
		_, err = io.ReadFull(file, p.data)
	}
	if err != nil {
		return nil
	}
	p.count = int(binary.BigEndian.Uint32(p.data[firstID-4:]))
	if string(p.data[:len(indexHeader)]) != indexHeader || firstID+p.count*sha1.Size > len(p.data) || !p.describes(base+".pack") {
		p.close()
		return nil
	}
	if strings.HasPrefix(filepath.Base(base), untrustedPrefix) {
		p.close()
		return &packIndex{size: p.size}
	}
	return p
}

func (p *packIndex) describes(pack string) bool {
	file, err := os.Open(pack)
	if err != nil {
		return false
	}
	defer file.Close()
	var stat unix.Stat_t
	var sum ID
	if unix.Fstat(int(file.Fd()), &stat) != nil {
		return false
	}
	if stat.Nlink == 1 {
		p.size += stat.Size
	}
	_, err = file.ReadAt(sum[:], stat.Size-sha1.Size)
	return err == nil && sum == ID(p.data[len(p.data)-2*sha1.Size:])
}

func (p *packIndex) id(i int) []byte { return p.data[firstID+i*sha1.Size:][:sha1.Size] }

// through returns how many ids start with a byte up to first.
func (p *packIndex) through(first int) int {
	if first < 0 || p.count == 0 {
		return 0
	}
	return min(int(binary.BigEndian.Uint32(p.data[len(indexHeader)+4*first:])), p.count)
}

func (p *packIndex) has(id ID) bool {
	start, end := p.through(int(id[0])-1), p.through(int(id[0]))
	_, found := sort.Find(max(end-start, 0), func(i int) int { return bytes.Compare(id[:], p.id(start+i)) })
	return found
}

func (p *packIndex) close() {
	if p.mapped {
		_ = unix.Munmap(p.data)
	}
}

func encodeIndex(objects map[ID]location, pack ID) []byte {
	ids := slices.SortedFunc(maps.Keys(objects), func(a, b ID) int { return bytes.Compare(a[:], b[:]) })
	out, through := append(make([]byte, 0, firstID+28*len(ids)+2*sha1.Size), indexHeader...), 0
	for first := range 256 {
		for through < len(ids) && int(ids[through][0]) <= first {
			through++
		}
		out = binary.BigEndian.AppendUint32(out, uint32(through))
	}
	var crcs, offsets, farOffsets []byte
	for _, id := range ids {
		at := objects[id]
		near := uint32(at.offset)
		if at.offset > math.MaxInt32 {
			near, farOffsets = 1<<31|uint32(len(farOffsets)/8), binary.BigEndian.AppendUint64(farOffsets, uint64(at.offset))
		}
		out, crcs, offsets = append(out, id[:]...), binary.BigEndian.AppendUint32(crcs, at.crc), binary.BigEndian.AppendUint32(offsets, near)
	}
	out = append(out, slices.Concat(crcs, offsets, farOffsets, pack[:])...)
	sum := sha1.Sum(out)
	return append(out, sum[:]...)
}
