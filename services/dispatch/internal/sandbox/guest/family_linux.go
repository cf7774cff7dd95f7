package guest

import (
	"strconv"
	"syscall"
	"unsafe"
)

// A process group does not hold a command together: daemons leave it. So each command is started
// with a mark in RLIMIT_LOCKS, a limit that Linux has long ignored and that survives fork, exec,
// setsid and the loss of a parent. The upper half names the guest and the lower half the command.

func mark(family, id uint32) uint64 { return uint64(family)<<32 | uint64(id) }

func setMark(value uint64) {
	// A finite hard limit refuses this, and then only the process group is left to go by.
	_ = syscall.Setrlimit(rlimitLocks, &syscall.Rlimit{Cur: value, Max: ^uint64(0)})
}

// member is a process, and the command that it descends from.
type member struct {
	pid int
	id  uint32
}

// members lists the processes that a guest's commands started. With everyone set, as it is in a
// PID namespace, those that shed their mark are listed too, under command 0.
func members(family uint32, everyone bool) (found []member) {
	self := syscall.Getpid()
	eachName("/proc", func(name string) {
		if name[0] > '9' {
			return
		}
		if pid, err := strconv.Atoi(name); err == nil && pid != self {
			if id, marked, alive := CommandOf(pid, family); marked || alive && everyone {
				found = append(found, member{pid, id})
			}
		}
	})
	return found
}

// CommandOf returns the command that a process descends from, or 0 if it lacks the family's mark.
func CommandOf(pid int, family uint32) (id uint32, marked, alive bool) {
	var limit syscall.Rlimit
	_, _, errno := syscall.RawSyscall6(syscall.SYS_PRLIMIT64, uintptr(pid), rlimitLocks, 0, uintptr(unsafe.Pointer(&limit)), 0, 0)
	if errno != 0 || uint32(limit.Cur>>32) != family {
		return 0, false, errno == 0
	}
	return uint32(limit.Cur), true, true
}

// eachName visits the entries of a folder.
func eachName(path string, visit func(name string)) {
	dir, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_DIRECTORY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer closeFD(dir)
	var names []string
	var buf [4096]byte
	for {
		n, err := syscall.ReadDirent(dir, buf[:])
		if err != nil || n == 0 {
			return
		}
		_, _, names = syscall.ParseDirent(buf[:n], -1, names[:0])
		for _, name := range names {
			visit(name)
		}
	}
}

// KillFamily kills what is left of a guest that died without a PID namespace to take it along.
func KillFamily(family uint32) {
	const sweeps = 3 // a process may fork between being listed and being killed
	for range sweeps {
		for _, m := range members(family, false) {
			_ = syscall.Kill(m.pid, syscall.SIGKILL)
		}
	}
}
