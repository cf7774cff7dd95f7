// Package journal is the file in which dispatch keeps one session's work on files:
// what it changed, what its model has read, and its checkpoints.
//
// Each record is its length and its checksum, four bytes each, and then its encoding.
package journal

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
)

// A Record is never changed once it has been appended.
type Record = internalv1.JournalRecord

const (
	frameBytes = 8
	// maxRecent bounds the records in memory. Beside many sessions on one workspace, each call of theirs may add one.
	maxRecent = 32
)

// State is what the records so far add up to.
type State struct {
	// Number is that of the last record with edits.
	Number uint64
	// Checkpoint is the last record with one, or nil.
	Checkpoint *Record
	// Edited says that there have been edits since.
	Edited  bool
	Writing bool
	Offset  uint64
	// Last is the last record, or nil.
	Last *Record
}

// A Journal is safe for concurrent use. A session may move between processes, so
// it reads what another has appended before each use.
type Journal struct {
	path string

	mu    sync.Mutex
	size  int64
	state State
	seen  map[string]objects.ID
	// recent has the numbered records after trimmed.
	recent  []*Record
	trimmed uint64
	// unwritten records wait for the disk to take them.
	unwritten []byte
}

// New returns the journal at a path. It touches nothing.
func New(path string) *Journal { return &Journal{path: path, seen: map[string]objects.ID{}} }

// Read returns the records of a journal, up to any damage.
func Read(path string) []*Record {
	data, _ := os.ReadFile(path)
	records, _ := decode(data)
	return records
}

func decode(data []byte) (records []*Record, size int) {
	for rest := data; len(rest) >= frameBytes; rest = data[size:] {
		end, record := frameBytes+int(binary.BigEndian.Uint32(rest)), &Record{}
		if end == frameBytes || end > len(rest) || crc32.ChecksumIEEE(rest[frameBytes:end]) != binary.BigEndian.Uint32(rest[4:]) ||
			proto.Unmarshal(rest[frameBytes:end], record) != nil {
			break
		}
		records, size = append(records, record), size+end
	}
	return records, size
}

// catchUp needs the lock.
func (j *Journal) catchUp() {
	if info, err := os.Stat(j.path); err != nil || info.Size() <= j.size {
		return
	}
	file, err := os.Open(j.path)
	if err != nil {
		return
	}
	defer file.Close()
	data, _ := io.ReadAll(io.NewSectionReader(file, j.size, 1<<62))
	records, size := decode(data)
	j.size += int64(size)
	for _, record := range records {
		j.apply(record)
	}
}

func (j *Journal) apply(r *Record) {
	s := &j.state
	s.Last, s.Writing, s.Offset = r, r.Writing, r.Offset
	if r.Number > s.Number {
		s.Number, s.Edited, j.recent = r.Number, s.Edited || len(r.Edits) > 0, append(j.recent, r)
	}
	if len(j.recent) > maxRecent {
		j.trimmed, j.recent = j.recent[0].Number, slices.Delete(j.recent, 0, 1)
	}
	if r.Checkpoint != nil {
		s.Checkpoint, s.Edited = r, false
	}
	if delete(j.seen, string(r.SeenPath)); len(r.SeenId) == len(objects.ID{}) {
		j.seen[string(r.SeenPath)] = objects.ID(r.SeenId)
	}
	for _, edit := range r.Edits {
		id, read := j.seen[string(edit.Path)]
		if !r.Known || !read || edit.Shared || string(id[:]) != string(edit.Before.GetId()) {
			continue
		}
		if delete(j.seen, string(edit.Path)); len(edit.After.GetId()) == len(id) {
			j.seen[string(edit.Path)] = objects.ID(edit.After.Id)
		}
	}
}

// State returns where the journal stands.
func (j *Journal) State() State {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.catchUp()
	return j.state
}

// Append adds the record that fill makes of one that changes nothing. With an
// error it counts all the same, and is written with a later one if the disk allows.
func (j *Journal) Append(fill func(*Record)) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.catchUp()
	s := j.state
	record := &Record{Time: time.Now().UnixNano(), TurnId: s.Last.GetTurnId(), Seq: s.Last.GetSeq(), Writing: s.Writing, Offset: s.Offset}
	if fill(record); len(record.Edits) > 0 || record.Incomplete || record.Undo != nil {
		record.Number = max(record.Number, s.Number) + 1
	}
	j.add(record)
	return j.write()
}

func (j *Journal) add(record *Record) {
	j.apply(record)
	data, _ := proto.Marshal(record) // Its strings have come through gRPC.
	j.unwritten = binary.BigEndian.AppendUint32(j.unwritten, uint32(len(data)))
	j.unwritten = append(binary.BigEndian.AppendUint32(j.unwritten, crc32.ChecksumIEEE(data)), data...)
}

// write goes over whatever a crash has left of a record.
func (j *Journal) write() error {
	file, err := os.OpenFile(j.path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if end, _ := file.Seek(0, io.SeekEnd); end > j.size {
		err = file.Truncate(j.size)
	} else if end < j.size { // It has been deleted, and what follows must say so.
		j.size, j.unwritten = end, nil
		gap := proto.CloneOf(j.state.Last)
		gap.AfterGap, gap.Number = true, j.state.Number
		j.add(gap)
	}
	if _, failure := file.WriteAt(j.unwritten, j.size); cmp.Or(err, failure) != nil {
		return cmp.Or(err, failure)
	}
	j.size, j.unwritten = j.size+int64(len(j.unwritten)), nil
	return nil
}

// Inherit starts an empty journal with another's records.
func (j *Journal) Inherit(records []*Record) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.catchUp(); j.state.Last != nil || len(records) == 0 {
		return nil
	}
	for _, record := range records {
		// A request's id is unique only within its session.
		if record.Writing = false; record.Undo != nil {
			record.Undo.RequestId = ""
		}
		j.add(record)
	}
	return cmp.Or(j.write(), j.Sync())
}

// Sync puts the journal on the disk.
func (j *Journal) Sync() error {
	folder := make(chan error, 1)
	go func() { folder <- objects.Flush(filepath.Dir(j.path)) }()
	return cmp.Or(objects.Flush(j.path), <-folder)
}

// All returns every record.
func (j *Journal) All() []*Record {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.all()
}

func (j *Journal) all() []*Record {
	unwritten, _ := decode(j.unwritten)
	return append(Read(j.path), unwritten...)
}

// After returns the numbered records after a cursor. Those up to it leave memory.
func (j *Journal) After(cursor uint64) []*Record {
	j.mu.Lock()
	defer j.mu.Unlock()
	covered := func(r *Record) bool { return r.Number <= cursor }
	if j.catchUp(); cursor < j.trimmed {
		return slices.DeleteFunc(j.all(), covered)
	}
	j.recent, j.trimmed = slices.DeleteFunc(j.recent, covered), cursor
	return slices.Clone(j.recent)
}

// Seen returns the id of a file as the model last knew it.
func (j *Journal) Seen(path string) (id objects.ID, known bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.catchUp()
	id, known = j.seen[path]
	return id, known
}

// Touch notes that the process which writes the journal is alive.
func (j *Journal) Touch() { _ = os.Chtimes(j.path, time.Time{}, time.Now()) }

// Touched returns the time of the last record or Touch.
func (j *Journal) Touched() (at time.Time) {
	if info, err := os.Stat(j.path); err == nil {
		at = info.ModTime()
	}
	return at
}
