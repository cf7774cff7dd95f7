package notify

import (
	"encoding/binary"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A write through a memory map is reported only by the close that follows it.
	events = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO | unix.IN_MODIFY | unix.IN_CLOSE_WRITE |
		unix.IN_ATTRIB | unix.IN_ONLYDIR | unix.IN_EXCL_UNLINK
	// pause lets events gather, so that a busy folder wakes the reader seldom.
	pause = 20 * time.Millisecond
)

var queue struct {
	mu      sync.Mutex
	file    *os.File // nil while nothing is watched
	fd      int
	watches map[int32][]*Watch
	buffer  []byte
}

// most leaves half of the user's allowance to their editor and their other programs.
var most = sync.OnceValue(func() int {
	text, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_watches")
	allowed, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return max(allowed, 8192) / 2
})

// Trusted reports whether every change to an open folder passes through this kernel.
func Trusted(folder int) bool {
	const lustre, gpfs, vboxsf, gfs2 = 0x0bd00bd0, 0x47504653, 0x786f4256, 0x01161970
	var fs unix.Statfs_t
	return unix.Fstatfs(folder, &fs) == nil && !slices.Contains([]int64{
		unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC, unix.V9FS_MAGIC,
		unix.CEPH_SUPER_MAGIC, unix.AFS_FS_MAGIC, unix.AFS_SUPER_MAGIC, unix.OCFS2_SUPER_MAGIC, lustre, gpfs, vboxsf, gfs2,
	}, fs.Type)
}

// Watch starts to watch an open folder. It returns nil past the kernel's limits.
func (s *Set[K]) Watch(key K, folder int) *Watch {
	queue.mu.Lock()
	defer queue.mu.Unlock()
	if queue.file == nil {
		fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
		if err != nil {
			return nil
		}
		queue.file, queue.fd, queue.watches, queue.buffer = os.NewFile(uintptr(fd), "inotify"), fd, map[int32][]*Watch{}, make([]byte, 32<<10)
		go read(queue.file)
	}
	if len(queue.watches) >= most() {
		return nil
	}
	// By its descriptor, since its path may lead elsewhere by now.
	id, err := unix.InotifyAddWatch(queue.fd, "/proc/self/fd/"+strconv.Itoa(folder), events)
	if err != nil {
		return nil
	}
	w := s.watch(key)
	w.id = int32(id)
	queue.watches[w.id] = append(queue.watches[w.id], w)
	return w
}

// Close ends a watch, which may be nil.
func (w *Watch) Close() {
	if w == nil {
		return
	}
	queue.mu.Lock()
	defer queue.mu.Unlock()
	if queue.watches[w.id] = slices.DeleteFunc(queue.watches[w.id], func(other *Watch) bool { return other == w }); len(queue.watches[w.id]) > 0 {
		return
	}
	_, _ = unix.InotifyRmWatch(queue.fd, uint32(w.id))
	if delete(queue.watches, w.id); len(queue.watches) == 0 {
		go queue.file.Close() // The kernel takes milliseconds over it.
		queue.file = nil
	}
}

// read keeps the kernel's queue from overflowing between calls of Take.
func read(file *os.File) {
	raw, err := file.SyscallConn()
	for err == nil {
		err = raw.Read(func(fd uintptr) bool {
			waiting, _ := unix.IoctlGetInt(int(fd), unix.TIOCINQ)
			return waiting > 0
		})
		drain()
		time.Sleep(pause)
	}
}

func drain() {
	queue.mu.Lock()
	defer queue.mu.Unlock()
	for queue.file != nil {
		n, err := unix.Read(queue.fd, queue.buffer)
		if err != nil {
			return
		}
		for rest := queue.buffer[:n]; len(rest) > 0; {
			id, mask := int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[4:])
			end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(rest[12:]))
			deliver(id, mask, unix.ByteSliceToString(rest[unix.SizeofInotifyEvent:end]))
			rest = rest[end:]
		}
		// A writer that never rests must not keep the reader for ever.
		if n < len(queue.buffer)-unix.SizeofInotifyEvent-unix.NAME_MAX-1 {
			return
		}
	}
}

func deliver(id int32, mask uint32, name string) {
	if mask&unix.IN_Q_OVERFLOW != 0 {
		for _, watches := range queue.watches {
			for _, w := range watches {
				w.lose()
			}
		}
	}
	// A folder's own attributes are reported to the folder above it too.
	if name == "" && mask&unix.IN_ATTRIB != 0 {
		return
	}
	for _, w := range queue.watches[id] {
		w.tell(name)
	}
}
