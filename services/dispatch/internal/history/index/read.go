package index

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/zlib"
	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/tree"
)

const (
	// maxInMemory is the largest file that is read in one piece.
	maxInMemory = 1 << 20
	// maxIgnoredBytes is how much of what git ignores one look stores, the smallest files first.
	maxIgnoredBytes = 256 << 20
	// batch is how many files of one folder a worker takes at a time.
	batch     = 64
	looseMode = unix.S_IFREG | 0o444
	linkMode  = unix.S_IFLNK | 0o777
)

// readAll gives each unread file its id, and stores what may be held. Packs come first, since they
// may have the files' content, and loose objects last, since most of them are these files.
func (l *look) readAll() {
	l.workers.Wait()
	var packs, files, loose [][]unread
	for _, part := range l.distinct() {
		_, isLoose := LooseObject(part[0].path)
		switch f := part[0].folder; {
		case f.zone == Git && isLoose:
			loose = append(loose, part)
		case f.zone == Git && strings.HasSuffix(f.path, "/objects/pack"):
			packs = append(packs, part)
		default:
			files = append(files, part)
		}
	}
	sourceFits, maxIgnored := l.budget(files)
	wanted := func(e, before *entry) bool {
		switch {
		case e.size > l.Limits.FileBytes:
			return false
		// What is held stays so, or a command could have it ignored and then destroy it.
		case before.Held:
			return true
		case e.zone == Ignored:
			return e.size <= maxIgnored
		}
		return e.zone != Dependencies && sourceFits
	}
	for _, parts := range [][][]unread{packs, files, loose} {
		var next atomic.Int64
		read := func() {
			for i := next.Add(1); i <= int64(len(parts)) && l.ctx.Err() == nil; i = next.Add(1) {
				l.readSome(parts[i-1], wanted)
			}
		}
		for range min(len(parts)-1, cap(l.busy)) {
			l.workers.Go(read)
		}
		read()
		l.workers.Wait()
	}
}

// distinct returns the unread files in batches. Of one that both a walk and an event have found, it keeps the first mention.
func (l *look) distinct() (parts [][]unread) {
	seen := map[place]bool{}
	for _, part := range l.unread {
		if !l.adding {
			part = slices.DeleteFunc(part, func(file unread) bool {
				e, again := file.folder.entry(file.name), seen[file.place]
				seen[file.place] = true
				return again || e == nil || e.folder != nil
			})
		}
		parts = slices.AppendSeq(parts, slices.Chunk(part, batch))
	}
	return parts
}

// budget says whether there is room for the source files, and up to which size for the ignored ones.
func (l *look) budget(parts [][]unread) (sourceFits bool, maxIgnored int64) {
	var source int64
	var ignored []int64
	for _, part := range parts {
		for _, file := range part {
			e := file.folder.entry(file.name)
			if _, known := l.known[e.stamp]; e.zone == Ignored && e.size <= l.Limits.IgnoredBytes {
				ignored = append(ignored, e.size)
			} else if !known && (e.zone == Source || e.zone == Git) && e.size <= l.Limits.FileBytes {
				source += e.size
			}
		}
	}
	if source > l.Limits.Bytes {
		l.Unheld += source
	}
	slices.Sort(ignored)
	room := min(maxIgnoredBytes, l.Limits.Bytes)
	for _, size := range ignored {
		if room -= size; room < 0 {
			return source <= l.Limits.Bytes, size - 1
		}
	}
	return source <= l.Limits.Bytes, l.Limits.IgnoredBytes
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// readSome reads files of one folder.
func (l *look) readSome(files []unread, wanted func(now, before *entry) bool) {
	r := reading{look: l, folder: files[0].folder, dir: -1, buffer: buffers.Get().(*bytes.Buffer)}
	for _, file := range files {
		e := r.folder.entry(file.name)
		stamp := e.stamp
		err := r.read(e, file.path, file.before, wanted)
		l.mu.Lock()
		if l.unsaved, r.reads = l.unsaved+r.reads, 0; e.zone == Source && file.before.stamp != stamp {
			l.Touches++
		}
		if errors.Is(err, objects.ErrLost) {
			l.failure = err
		}
		if e.hashed && !e.Held {
			l.withheld[file.place] = true
		}
		l.mu.Unlock()
		if errors.Is(err, objects.ErrChanged) {
			l.set.Mark(file.folder, file.name)
		}
		// An id of another sort for the same file is no change.
		relabelled := stamp != 0 && file.before.stamp == stamp && file.before.hashed != e.hashed
		l.report(r.folder, file.path, file.before, e, file.quiet || relabelled)
	}
	if r.dir >= 0 {
		r.dir.Close()
	}
	if r.buffer.Cap() <= 2*maxInMemory {
		buffers.Put(r.buffer)
	}
}

type reading struct {
	*look
	folder *folder
	dir    nofollow.Dir // opened when it is first needed
	buffer *bytes.Buffer
	reads  int
}

func (r *reading) open() (err error) {
	if r.dir < 0 {
		r.dir, err = nofollow.OpenDir(r.folder.path)
	}
	return err
}

// read leaves an entry as it is if its content is not wanted or cannot be read.
func (r *reading) read(e *entry, path string, before *entry, wanted func(now, before *entry) bool) error {
	if id, is := Pack(path); is && e.zone == Git && !e.IsLink() && r.MayHold(path) {
		if err := r.adopt(e, id); !errors.Is(err, objects.ErrChanged) {
			return err
		}
	} else if id, is := LooseObject(path); is && e.zone == Git && !e.IsLink() {
		has := !before.Exists() && r.Store.Has(id)
		if room := has || r.MayHold(path) && r.Store.Size() <= r.Limits.Bytes; has || !room || r.copyLoose(e, id) {
			e.Version, e.hashed = Version{Mode: looseMode, ID: id, Held: room}, true
			return nil
		}
		stat, _ := r.dir.Stat(e.name)
		e.size, e.hashed, e.ID = stat.Size, false, objects.ID{}
	}
	if !wanted(e, before) {
		return nil
	}
	hold := r.MayHold(path)
	if id, known := r.known[e.stamp]; known && (!hold || r.Store.Has(id)) {
		e.ID, e.hashed, e.Held = id, true, hold
		return nil
	}
	id, err := r.content(e, path, before, hold)
	if err == nil || errors.Is(err, objects.ErrLost) && id != (objects.ID{}) {
		e.ID, e.hashed, e.Held = id, true, hold && err == nil
	}
	return err
}

func (r *reading) content(e *entry, path string, before *entry, hold bool) (id objects.ID, err error) {
	if err := r.open(); err != nil {
		return id, err
	}
	r.reads += 1 + int(e.size>>16)
	r.buffer.Reset()
	isGitIndex := e.zone == Git && e.name == "index"
	if e.IsLink() {
		target, err := r.dir.Readlink(e.name)
		if err != nil || int64(len(target)) != e.size {
			return id, objects.ErrChanged
		}
		r.buffer.WriteString(target)
	} else {
		file, err := r.dir.OpenListed(e.name)
		if err != nil {
			return id, err
		}
		defer file.Close()
		if e.size > maxInMemory && !isGitIndex {
			return r.stream(file, e.size, hold)
		}
		// A file that grows is taken as it was when its size was read. An event follows.
		r.buffer.Grow(int(e.size))
		content := r.buffer.AvailableBuffer()[:e.size]
		if _, err := io.ReadFull(file, content); err != nil {
			return id, objects.ErrChanged
		}
		r.buffer.Write(content)
	}
	if isGitIndex && r.stagesTheSame(path) && before.Held {
		return before.ID, nil
	}
	if id = objects.Sum(objects.Blob, r.buffer.Bytes()); hold {
		err = r.Store.Put(id, objects.Blob, r.buffer.Bytes())
	}
	return id, err
}

// stagesTheSame reports whether the git index in the buffer differs from the last only in its times.
func (r *reading) stagesTheSame(path string) bool {
	digest := tree.Staged(r.buffer.Bytes())
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.staged[path]
	r.staged[path] = digest
	return digest != 0 && digest == before
}

// stream reads a large file once for its id, and again if it has to be stored.
func (r *reading) stream(file nofollow.File, size int64, hold bool) (id objects.ID, err error) {
	h := objects.NewHash(objects.Blob, size)
	if _, err := io.CopyN(h, file, size); err != nil {
		return id, objects.ErrChanged
	}
	if id = objects.ID(h.Sum(nil)); !hold || r.Store.Has(id) {
		return id, nil
	}
	if _, err := unix.Seek(int(file), 0, io.SeekStart); err != nil {
		return objects.ID{}, err
	}
	stored, err := r.Store.PutStream(objects.Blob, size, file)
	if err != nil {
		return id, err
	}
	return stored, nil
}

func (r *reading) adopt(e *entry, id objects.ID) error {
	var file *os.File
	err := r.open()
	if err == nil {
		file, err = r.dir.Open(e.name)
	}
	if err != nil {
		return err
	}
	defer file.Close()
	switch err = r.Store.Adopt(id, int(r.dir), e.name, file, e.size, r.Limits.Bytes, r.Store.New && r.adding && len(r.followed) == 0); {
	case err == nil:
		e.ID, e.Held = id, true
	case errors.Is(err, objects.ErrNoRoom):
		r.mu.Lock()
		defer r.mu.Unlock()
		r.Unheld += e.size
	}
	return err
}

// copyLoose stores a loose object, and reports whether it is the one that its name says.
func (r *reading) copyLoose(e *entry, id objects.ID) bool {
	if r.open() != nil {
		return false
	}
	file, err := r.dir.OpenListed(e.name)
	if err != nil {
		return false
	}
	defer file.Close()
	u := unzippers.Get().(*unzipper)
	defer unzippers.Put(u)
	content, err := u.open(file)
	if err != nil {
		return false
	}
	var kind objects.Kind
	var size int64
	header, _ := content.ReadSlice(0)
	if _, err := fmt.Sscanf(string(header), "%s %d\x00", &kind, &size); err != nil || size < 0 || size > r.Limits.FileBytes ||
		!slices.Contains([]objects.Kind{objects.Blob, objects.Tree, objects.Commit, objects.Tag}, kind) {
		return false
	}
	if size > maxInMemory {
		stored, err := r.Store.PutStream(kind, size, content)
		return err == nil && stored == id
	}
	r.buffer.Reset()
	_, err = io.CopyN(r.buffer, content, size)
	return err == nil && objects.Sum(kind, r.buffer.Bytes()) == id && r.Store.Put(id, kind, r.buffer.Bytes()) == nil
}

// An unzipper is reused, because making one costs more than a small object does.
type unzipper struct {
	packed, plain *bufio.Reader
	zlib          io.ReadCloser
}

var unzippers = sync.Pool{New: func() any { return &unzipper{packed: bufio.NewReader(nil), plain: bufio.NewReader(nil)} }}

func (u *unzipper) open(file io.Reader) (_ *bufio.Reader, err error) {
	if u.packed.Reset(file); u.zlib == nil {
		u.zlib, err = zlib.NewReader(u.packed)
	} else {
		err = u.zlib.(zlib.Resetter).Reset(u.packed, nil)
	}
	u.plain.Reset(u.zlib)
	return u.plain, err
}

// settled reports whether the clock that stamps files has moved on since a file's last change.
// Until then, a second write of the same size could leave the same times.
func (l *look) settled(stat *unix.Stat_t) bool {
	changed := stat.Ctim.Nano()
	if stat.Ctim.Nsec == 0 { // This file system counts in seconds, or pairs of them.
		changed += int64(2 * time.Second)
	}
	return changed < l.started
}
