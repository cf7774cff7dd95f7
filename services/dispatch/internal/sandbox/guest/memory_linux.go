package guest

import (
	"strconv"
	"syscall"
	"unsafe"
)

const (
	// memoryUnit is what reports are rounded up to, so that small changes cause none.
	memoryUnit = 1 << 20
	// descriptorsEvery is how many measurements share one search of the descriptors, which costs more.
	descriptorsEvery = 5
)

// A footprint is the memory of one command that the kernel cannot drop.
type footprint struct {
	private uint64
	// mapped is the shared memory that it has mapped, and held the files in memory that it has
	// open. They are mostly the same pages.
	mapped, held uint64
}

func (f footprint) bytes() uint64 { return f.private + max(f.mapped, f.held) }

// measure returns the footprint of each command.
func (s *server) measure(all []member) map[uint32]footprint {
	if s.measurements++; s.measurements%descriptorsEvery == 0 {
		s.held = heldMemory(all)
	}
	prints, sharers := map[uint32]footprint{}, map[uint32][]member{}
	mapped := map[int]uint64{}
	for _, m := range all {
		status, f := readProc(m.pid, "status"), prints[m.id]
		if mapped[m.pid] = kibibytes(status, "RssShmem:"); mapped[m.pid] > memoryUnit {
			sharers[m.id] = append(sharers[m.id], m)
		}
		prints[m.id] = footprint{f.private + kibibytes(status, "RssAnon:"), f.mapped + mapped[m.pid], s.held[m.id]}
	}
	// The workers of a database all map the same pages, which must count once.
	for id, members := range sharers {
		for i := 0; i < len(members) && len(members) > 1; i++ {
			pid, f := members[i].pid, prints[id]
			part := kibibytes(readProc(pid, "smaps_rollup"), "Pss_Shmem:")
			if part == 0 { // It has ended, or does not let itself be looked into.
				part = kibibytes(readProc(pid, "status"), "RssShmem:")
			}
			f.mapped += part - mapped[pid]
			prints[id] = f
		}
	}
	return prints
}

// heldMemory adds up, for each command, the files of memfd_create that it has open.
func heldMemory(all []member) map[uint32]uint64 {
	const prefix = "/memfd:"
	held, seen := map[uint32]uint64{}, map[uint64]bool{}
	for _, m := range all {
		dir := "/proc/" + strconv.Itoa(m.pid) + "/fd/"
		eachName(dir, func(fd string) {
			var target [len(prefix)]byte
			var st syscall.Stat_t
			if _, err := syscall.Readlink(dir+fd, target[:]); err == nil && string(target[:]) == prefix && syscall.Stat(dir+fd, &st) == nil && !seen[st.Ino] {
				held[m.id], seen[st.Ino] = held[m.id]+uint64(st.Blocks)*512, true
			}
		})
	}
	return held
}

// unowned returns the memory that the sandbox keeps whether or not a process uses it: the files of
// each tmpfs, and System V's segments.
func (s *server) unowned() (bytes uint64) {
	if !s.plan.Isolated {
		return 0
	}
	for _, path := range s.inMemory {
		var fs syscall.Statfs_t
		if syscall.Statfs(path, &fs) == nil {
			bytes += (fs.Blocks - fs.Bfree) * uint64(fs.Bsize)
		}
	}
	const shmInfo = 14
	var info struct{ segments, total, resident, swapped, _, _ uint64 }
	_, _, _ = syscall.RawSyscall(syscall.SYS_SHMCTL, 0, shmInfo, uintptr(unsafe.Pointer(&info)))
	return bytes + info.resident*uint64(syscall.Getpagesize())
}

// reportMemory tells the server what has changed.
func (s *server) reportMemory(prints map[uint32]footprint) {
	now, unowned := map[uint32]uint64{}, s.unowned()
	for id, f := range prints {
		now[id], unowned = f.bytes(), unowned-min(unowned, f.mapped)
	}
	if unowned > 0 {
		now[0] += unowned
	}
	r, changed := Reply{News: Measured, Lingering: s.lingering}, len(now) != len(s.reported)
	for id, bytes := range now {
		now[id] = (bytes + memoryUnit - 1) / memoryUnit * memoryUnit
		r.Memory, changed = append(r.Memory, Use{id, now[id]}), changed || now[id] != s.reported[id]
	}
	if s.reported = now; changed {
		reply(&r)
	}
}

// procBuffer holds one file of /proc at a time. Only the confined thread reads them.
var procBuffer [4096]byte

func readProc(pid int, name string) []byte {
	fd, err := syscall.Open("/proc/"+strconv.Itoa(pid)+"/"+name, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer closeFD(fd)
	n, _ := syscall.Read(fd, procBuffer[:])
	return procBuffer[:max(n, 0)]
}

// kibibytes returns, in bytes, the figure on the line that starts with key.
func kibibytes(text []byte, key string) (n uint64) {
	for i := 0; i+len(key) < len(text); i++ {
		if text[i] != '\n' || string(text[i+1:i+1+len(key)]) != key {
			continue
		}
		for i += 1 + len(key); i < len(text) && text[i] != '\n'; i++ {
			if '0' <= text[i] && text[i] <= '9' {
				n = n*10 + uint64(text[i]-'0')
			}
		}
		break
	}
	return n << 10
}
