package objects

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"sync"

	"github.com/klauspost/compress/zlib"
	"golang.org/x/sync/errgroup"
)

const (
	packHeader = "PACK\x00\x00\x00\x02\x00\x00\x00\x00"
	ownPrefix  = "pack-"
	tempPrefix = "tmp_"
	// Compressing a small object takes several times as long as reading and hashing it.
	minCompressed = 4 << 10
)

// ErrChanged says that content ended before the size that was given for it.
var ErrChanged = errors.New("it changed while it was read")

// A draft is a pack that is still being written; see gitformat-pack.
type draft struct {
	file    *os.File
	out     *bufio.Writer
	size    int64
	crc     uint32 // of the object that is being written
	objects map[ID]location
}

type location struct {
	offset int64
	crc    uint32
}

func (d *draft) has(id ID) bool {
	if d == nil {
		return false
	}
	_, found := d.objects[id]
	return found
}

func (d *draft) Write(p []byte) (int, error) {
	d.size, d.crc = d.size+int64(len(p)), crc32.Update(d.crc, crc32.IEEETable, p)
	return d.out.Write(p)
}

func (d *draft) discard() {
	if d != nil {
		d.file.Close()
		os.Remove(d.file.Name())
	}
}

var compressors = map[int]*sync.Pool{zlib.NoCompression: {}, zlib.BestSpeed: {}}

// encode writes an object as a pack has it.
func encode(to io.Writer, kind Kind, size int64, content io.Reader) error {
	first := byte(size & 15)
	switch kind {
	case Commit:
		first |= 1 << 4
	case Tree:
		first |= 2 << 4
	case Blob:
		first |= 3 << 4
	case Tag:
		first |= 4 << 4
	}
	header := []byte{first}
	if size > 15 {
		header = binary.AppendUvarint([]byte{first | 0x80}, uint64(size>>4))
	}
	level := zlib.BestSpeed
	if size < minCompressed {
		level = zlib.NoCompression
	}
	compressor, _ := compressors[level].Get().(*zlib.Writer)
	if compressor == nil {
		compressor, _ = zlib.NewWriterLevel(nil, level) // The level is valid.
	}
	defer compressors[level].Put(compressor)
	compressor.Reset(to)
	if _, err := to.Write(header); err != nil {
		return err
	}
	n, err := io.Copy(compressor, content)
	if err == nil && n != size {
		err = ErrChanged
	}
	return cmp.Or(err, compressor.Close())
}

// Put stores an object whose id is known, unless it is stored already.
func (s *Store) Put(id ID, kind Kind, content []byte) error {
	if s.Has(id) {
		return nil
	}
	if len(content) < minCompressed { // Storing it takes too little time to do outside the lock.
		return s.add(func(to io.Writer) (ID, error) {
			return id, encode(to, kind, int64(len(content)), bytes.NewReader(content))
		})
	}
	encoded := &bytes.Buffer{}
	if err := encode(encoded, kind, int64(len(content)), bytes.NewReader(content)); err != nil {
		return err
	}
	return s.add(func(to io.Writer) (ID, error) {
		_, err := encoded.WriteTo(to)
		return id, err
	})
}

// PutStream stores an object that is too large for memory.
func (s *Store) PutStream(kind Kind, size int64, content io.Reader) (id ID, err error) {
	err = s.add(func(to io.Writer) (ID, error) {
		h := NewHash(kind, size)
		err := encode(to, kind, size, io.TeeReader(io.LimitReader(content, size), h))
		id = ID(h.Sum(nil))
		return id, err
	})
	return id, err
}

// add appends one object to the draft. If the draft cannot be written, all of it is lost.
func (s *Store) add(write func(io.Writer) (ID, error)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draft == nil {
		file, err := os.CreateTemp(s.path(""), tempPrefix)
		if err != nil {
			return errors.Join(ErrLost, err, s.create())
		}
		s.draft = &draft{file: file, out: bufio.NewWriterSize(file, 16<<10), objects: map[ID]location{}}
		_, _ = io.WriteString(s.draft, packHeader) // It fits the buffer.
	}
	d := s.draft
	start := d.size
	d.crc = 0
	id, err := write(d)
	if err == nil && !d.has(id) {
		d.objects[id] = location{start, d.crc}
		return nil
	}
	d.size = start
	failure := cmp.Or(d.out.Flush(), d.file.Truncate(start))
	if _, seek := d.file.Seek(start, io.SeekStart); cmp.Or(failure, seek) != nil {
		d.discard()
		s.draft = nil
		return errors.Join(ErrLost, failure, seek)
	}
	return err
}

// ErrLost marks a failure of the store itself, after which Has may be false of objects that were put.
var ErrLost = errors.New("the store cannot be written")

// Seal returns when all that was put before the call is on the disk.
func (s *Store) Seal() error {
	s.sealing.Lock()
	defer s.sealing.Unlock()
	s.mu.Lock()
	d := s.draft
	s.draft, s.sealed = nil, d
	s.mu.Unlock()
	if d == nil {
		return nil
	}
	defer d.discard()
	name, err := s.finish(d)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sealed = nil; err != nil {
		return errors.Join(ErrLost, err)
	}
	s.note(name)
	return nil
}

// note lists a pack that has just been added. It needs the lock.
func (s *Store) note(name string) {
	if s.packs[name] == nil {
		if pack := readIndex(s.path(name)); pack != nil {
			s.packs[name] = pack
		}
	}
}

func (s *Store) finish(d *draft) (name string, err error) {
	if err := d.out.Flush(); err != nil {
		return "", err
	}
	if _, err := d.file.WriteAt(binary.BigEndian.AppendUint32(nil, uint32(len(d.objects))), int64(len(packHeader)-4)); err != nil {
		return "", err
	}
	h := sha1.New()
	if _, err := io.Copy(h, io.NewSectionReader(d.file, 0, d.size)); err != nil {
		return "", err
	}
	sum := ID(h.Sum(nil))
	index, err := os.CreateTemp(s.path(""), tempPrefix)
	if err != nil {
		return "", err
	}
	defer os.Remove(index.Name())
	defer index.Close()
	var writes errgroup.Group // Flushes that overlap share a commit of the file system's journal.
	for file, rest := range map[*os.File][]byte{d.file: sum[:], index: encodeIndex(d.objects, sum)} {
		writes.Go(func() error {
			_, err := file.Write(rest)
			return cmp.Or(err, file.Sync())
		})
	}
	if err := writes.Wait(); err != nil {
		return "", err
	}
	name = ownPrefix + sum.String()
	return name, cmp.Or(os.Rename(d.file.Name(), s.path(name+".pack")), os.Rename(index.Name(), s.path(name+".idx")), Flush(s.path("")))
}
