package guest

import (
	"errors"
	"syscall"
	"unsafe"
)

// measureInterval is how often running commands are measured, in nanoseconds. Most commands end
// before the first look. RLIMIT_AS and RLIMIT_DATA would cost nothing, but they count address
// space, which sanitizers and virtual machines reserve by the terabyte, and only per process.
const measureInterval = 100e6

func now() int64 {
	const monotonic = 1
	var t syscall.Timespec
	_, _, _ = syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, monotonic, uintptr(unsafe.Pointer(&t)), 0)
	return t.Nano()
}

// enforceLimits kills the commands that have passed a limit.
func (s *server) enforceLimits() {
	if now()-s.measured < measureInterval {
		return
	}
	s.measured = now()
	s.enforceForbidden()
	if !s.lingering || s.plan.MaxProcesses == 0 && s.plan.MaxMemory == 0 {
		return
	}
	all, processes := members(s.plan.Family, s.plan.Isolated), map[uint32]uint64{}
	for _, m := range all {
		processes[m.id]++
	}
	prints := s.measure(all)
	s.reportMemory(prints)
	for id, f := range prints {
		switch {
		case s.plan.MaxProcesses > 0 && processes[id] > s.plan.MaxProcesses:
			s.killForCause(id, TooManyProcesses)
		case s.plan.MaxMemory > 0 && f.bytes() > s.plan.MaxMemory:
			s.killForCause(id, TooMuchMemory)
		}
	}
}

func (s *server) killForCause(id uint32, cause Cause) {
	for _, c := range s.commands {
		if c.id == id {
			c.cause = cause
		}
	}
	s.killUntilGone(func() bool { return s.signal(id, syscall.SIGKILL) })
}

// enforceForbidden removes a forbidden file that has appeared, ends whatever might write it
// again, and returns its name. A mount cannot protect a name that does not exist yet.
func (s *server) enforceForbidden() string {
	file := s.removeForbidden()
	if file != "" {
		for _, c := range s.commands {
			c.cause, c.detail = ForbiddenFile, file
		}
		s.killAll()
		s.removeForbidden()
	}
	return file
}

func (s *server) removeForbidden() (removed string) {
	for _, file := range s.plan.Forbidden {
		var st syscall.Stat_t
		if errors.Is(syscall.Lstat(file, &st), syscall.ENOENT) {
			continue
		}
		err := syscall.Unlink(file)
		if dir, _ := parent(file); errors.Is(err, syscall.EACCES) && syscall.Stat(dir, &st) == nil {
			_ = syscall.Chmod(dir, st.Mode|0o700)
			err = syscall.Unlink(file)
		}
		if err == nil {
			removed = file
		}
	}
	return removed
}

// signal signals all that a command started, and reports whether there was anything.
func (s *server) signal(id uint32, signal syscall.Signal) (found bool) {
	group := 0
	for pid, c := range s.commands {
		if c.id == id && syscall.Kill(-pid, signal) == nil {
			group, found = pid, true
		}
	}
	for _, m := range members(s.plan.Family, s.plan.Isolated) {
		if m.id != id {
			continue
		}
		found = true
		// Many programs take a second SIGTERM as an order to skip their clean-up.
		if pgid, _ := syscall.Getpgid(m.pid); pgid != group {
			_ = syscall.Kill(m.pid, signal)
		}
	}
	return found
}

func (s *server) killAll() {
	s.killUntilGone(func() bool {
		if !s.lingering {
			return false
		}
		if s.plan.Isolated && syscall.Getpid() == 1 {
			_ = syscall.Kill(-1, syscall.SIGKILL) // all of this PID namespace, and nothing else
			return true
		}
		for pid := range s.commands {
			_ = syscall.Kill(-pid, syscall.SIGKILL)
		}
		KillFamily(s.plan.Family)
		return true
	})
}

// killUntilGone calls kill until it finds nothing left. It gives up on a process that is stuck in the
// kernel, which will die when it comes out.
func (s *server) killUntilGone(kill func() bool) {
	const patience = 5e9
	pause := syscall.NsecToTimespec(1e6)
	for start := now(); kill() && now()-start < patience; s.reap() {
		_ = syscall.Nanosleep(&pause, nil)
	}
}
