package guest

import (
	"strconv"
	"syscall"
	"unsafe"
)

// enterGroups moves the calling thread, and so every command, into the cgroups whose entries are given.
func enterGroups(entries []int) bool {
	entered := len(entries) > 0
	for _, fd := range entries {
		if _, err := syscall.Write(fd, []byte("0")); err != nil {
			entered = false
		}
		closeFD(fd)
	}
	return entered
}

// outerPID returns the id that the server knows this process by. It needs the host's /proc.
func outerPID() uint32 {
	var buf [16]byte
	n, _ := syscall.Readlink("/proc/self", buf[:])
	pid, _ := strconv.Atoi(string(buf[:max(n, 0)]))
	return uint32(pid)
}

// limitFiles bounds the files of the commands that are started until undo is called. It also blocks
// the signal for a longer one, so that the write fails as on a full disk, and git removes its locks.
func limitFiles(length uint64) (undo func()) {
	const block, set = 0, 2
	mask := func(how uintptr, signals uint64) (before uint64) {
		_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGPROCMASK, how, uintptr(unsafe.Pointer(&signals)), uintptr(unsafe.Pointer(&before)), 8, 0, 0)
		return before
	}
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit) != nil || limit.Cur < length {
		return func() {}
	}
	_ = syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: length, Max: limit.Max})
	signals := mask(block, 1<<(syscall.SIGXFSZ-1))
	return func() {
		_ = syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit)
		mask(set, signals)
	}
}
