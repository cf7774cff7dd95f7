package command

import (
	"os"
	"slices"
	"sync"

	"github.com/reins/reins/services/internal/space"
)

// maxSaved is how much of one command's output is kept on disk for paging.
const maxSaved = 32 << 20

// output takes any amount of a command's output in bounded space: its start and its end in
// memory, and once it outgrows that, its first maxSaved bytes in a file.
type output struct {
	window int // how much of each end is in memory
	// dir returns the folder for the file, and the room that there is for it.
	dir func() (string, int64)

	mu    sync.Mutex
	total int64
	head  []byte // nil while tail holds everything
	tail  []byte // while the command runs, from one to two windows
	path  string
	file  *os.File // open while the command runs
	saved int64
	most  int64         // that may be saved
	grown chan struct{} // closed by the next write; nil while nobody waits for one
}

func newOutput(window int, dir func() (string, int64)) *output {
	return &output{window: window, dir: dir}
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.save(o.total, p)
	o.tail, o.total = append(o.tail, p...), o.total+int64(len(p))
	if o.grown != nil {
		close(o.grown)
		o.grown = nil
	}
	if len(o.tail) > 2*o.window {
		o.spill()
		o.tail = append(o.tail[:0], o.tail[len(o.tail)-o.window:]...)
	}
	return len(p), nil
}

// spill starts the file, once. If that fails, only the middle of the output is lost.
func (o *output) spill() {
	if o.head != nil {
		return
	}
	o.head = slices.Clone(o.tail[:min(o.window, len(o.tail))])
	dir, room := o.dir()
	if o.most = min(maxSaved, room); o.most <= 0 {
		return
	}
	_ = os.MkdirAll(dir, 0o700)
	if file, err := os.CreateTemp(dir, ""); err == nil {
		o.file, o.path = file, file.Name()
		o.save(0, o.tail)
	}
}

func (o *output) save(offset int64, p []byte) {
	if o.file != nil && offset == o.saved && offset < o.most {
		n, _ := o.file.Write(p[:min(int64(len(p)), o.most-offset)])
		o.saved += int64(n)
	}
}

// kept says how much of the start there is to read.
func (o *output) kept() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return space.Show(max(o.saved, int64(len(o.head))))
}

// shelve follows the last write. An idle session should hold no descriptor and little memory.
func (o *output) shelve() {
	const tooSmallForAFile = 2 << 10
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.total > tooSmallForAFile {
		o.spill()
	}
	if o.file == nil {
		return
	}
	_ = o.file.Close()
	o.file, o.tail = nil, slices.Clone(o.tail[max(0, len(o.tail)-o.window):])
	if o.saved == o.total {
		o.head, o.tail = []byte{}, nil
	}
}

// discard follows shelve.
func (o *output) discard() {
	if o.path != "" {
		_ = os.Remove(o.path)
	}
}

func (o *output) size() int64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.total
}

// beyond returns a channel that is closed once there is more output than size.
func (o *output) beyond(size int64) <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.total > size {
		already := make(chan struct{})
		close(already)
		return already
	}
	if o.grown == nil {
		o.grown = make(chan struct{})
	}
	return o.grown
}

// next is read, but passes over what was not kept. It also returns where the text starts.
func (o *output) next(offset int64, n int) (text string, start int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if text = o.at(offset, n); text != "" || offset >= o.total {
		return text, offset
	}
	start = o.total - int64(len(o.tail))
	return o.at(start, n), start
}

// last returns up to a window of the final bytes from an offset on, and the offset at which they end.
func (o *output) last(from int64, n int) (string, int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.at(max(from, o.total-int64(n)), n), o.total
}

// read returns up to n bytes from an offset, and nothing if they were not kept.
func (o *output) read(offset int64, n int) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.at(offset, n)
}

func (o *output) at(offset int64, n int) string {
	var kept []byte
	switch tailStart := o.total - int64(len(o.tail)); {
	case offset >= tailStart:
		kept = o.tail[min(offset, o.total)-tailStart:]
	case offset < o.saved:
		if file, err := os.Open(o.path); err == nil {
			defer file.Close()
			kept = make([]byte, n)
			n, _ = file.ReadAt(kept, offset)
		}
	case offset < int64(len(o.head)):
		kept = o.head[offset:]
	}
	return string(kept[:min(n, len(kept))])
}
