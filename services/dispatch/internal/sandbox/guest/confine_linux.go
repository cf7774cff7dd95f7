package guest

import (
	"errors"
	"syscall"
	"unsafe"
)

// setUp makes the sandbox that the plan describes, and returns the descriptors for the server.
func (s *server) setUp() (handed []int, err error) {
	const prSetChildSubreaper = 36
	p := &s.plan
	// When memory runs out, the kernel should take a command before it takes the server.
	// Kubernetes may have put the server itself far forward.
	adjustment := "500"
	if own := readProc(int(outerPID()), "oom_score_adj"); len(own) > 0 && own[0] > '0' {
		adjustment = "1000"
	}
	_ = writeFile("/proc/self/oom_score_adj", adjustment, 0, 0)
	if p.Isolated {
		if err := isolate(p); err != nil {
			return nil, err
		}
		for _, path := range []string{"/proc", "/proc/self/ns/net"} {
			fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
			if err != nil {
				return nil, failure(path, err)
			}
			handed = append(handed, fd)
		}
	}
	// The sandbox's own, because the host's would let a command that runs as root change its mode.
	if s.null, err = syscall.Open("/dev/null", syscall.O_RDONLY|syscall.O_CLOEXEC, 0); err != nil {
		return nil, failure("/dev/null", err)
	}
	if err := errors.Join(prctl(prSetChildSubreaper, 1), prctl(syscall.PR_SET_DUMPABLE, 0)); err != nil {
		return nil, failure("prctl", err)
	}
	if p.Filter == "" {
		return handed, nil
	}
	if err := confine(p); err != nil {
		return nil, err
	}
	if p.Supervised != "" {
		// With the second flag, from Linux 5.19, a signal no longer interrupts a call that is being judged.
		const newListener, waitKillable = 1 << 3, 1 << 5
		for _, flags := range []uintptr{newListener | waitKillable, newListener} {
			if listener, err := loadFilter(p.Supervised, flags); err == nil {
				return append(handed, listener), nil
			}
		}
	}
	_, err = loadFilter(p.Filter, 0)
	return handed, err
}

// isolate furnishes the new namespaces.
func isolate(p *Plan) error {
	for _, file := range [][2]string{{"uid_map", p.UIDMap}, {"setgroups", "deny"}, {"gid_map", p.GIDMap}} {
		if err := writeFile("/proc/self/"+file[0], file[1], 0, 0); err != nil {
			return err
		}
	}
	if err := buildTree(p); err != nil {
		return err
	}
	var tasks syscall.Rlimit
	if syscall.Getrlimit(rlimitProcesses, &tasks) == nil && p.MaxTasks > 0 && p.MaxTasks < tasks.Cur {
		if err := syscall.Setrlimit(rlimitProcesses, &syscall.Rlimit{Cur: p.MaxTasks, Max: p.MaxTasks}); err != nil {
			return failure("limit processes", err)
		}
	}
	dropSignalHandlers()
	if !p.NewNetwork {
		return nil
	}
	return failure("bring up loopback", bringUpLoopback())
}

// dropSignalHandlers undoes the handlers with which Go would exit. The kernel gives PID 1 only
// the signals that it has a handler for.
func dropSignalHandlers() {
	var byDefault [4]uint64
	for _, signal := range []syscall.Signal{
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGILL, syscall.SIGTRAP, syscall.SIGABRT,
		syscall.SIGBUS, syscall.SIGFPE, syscall.SIGSEGV, syscall.SIGTERM, syscall.SIGSTKFLT, syscall.SIGSYS,
	} {
		_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(&byDefault)), 0, 8, 0, 0)
	}
}

func bringUpLoopback() error {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer closeFD(fd)
	request := struct {
		name  [16]byte
		flags uint16
		_     [22]byte
	}{name: [16]byte{'l', 'o'}, flags: syscall.IFF_UP | syscall.IFF_LOOPBACK | syscall.IFF_RUNNING}
	_, _, errno := syscall.RawSyscall(syscall.SYS_IOCTL, uintptr(fd), syscall.SIOCSIFFLAGS, uintptr(unsafe.Pointer(&request)))
	return check(errno)
}

// confine puts the calling thread, and so every command, behind Landlock with no capabilities.
func confine(p *Plan) error {
	const prSetNoNewPrivs = 38
	if err := prctl(prSetNoNewPrivs, 1); err != nil {
		return failure("no_new_privs", err)
	}
	if err := p.Landlock.enforce(); err != nil {
		return failure("Landlock", err)
	}
	// Under no_new_privs an empty permitted set stays empty, even when root executes a program.
	header := struct{ version, pid uint32 }{version: capabilitiesVersion}
	var none [6]uint32
	_, _, errno := syscall.RawSyscall(syscall.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&none)), 0)
	return failure("drop capabilities", check(errno))
}

func loadFilter(filter string, flags uintptr) (listener int, err error) {
	const setModeFilter = 1
	code := []byte(filter)
	program := struct {
		length uint16
		code   *byte
	}{uint16(len(code) / int(unsafe.Sizeof(syscall.SockFilter{}))), &code[0]}
	fd, _, errno := syscall.RawSyscall(sysSeccomp, setModeFilter, flags, uintptr(unsafe.Pointer(&program)))
	return int(fd), failure("seccomp", check(errno))
}

func (l Landlock) enforce() error {
	if l.Handled == 0 {
		return nil
	}
	attr := [3]uint64{l.Handled, 0, l.Scoped}
	ruleset, _, errno := syscall.RawSyscall(sysLandlockCreate, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return errno
	}
	defer closeFD(int(ruleset))
	for _, rule := range l.Rules {
		if err := rule.addTo(ruleset); err != nil {
			return failure(rule.Path, err)
		}
	}
	_, _, errno = syscall.RawSyscall(sysLandlockEnforce, ruleset, 0, 0)
	return check(errno)
}

func (r Rule) addTo(ruleset uintptr) error {
	const (
		pathBeneath = 1
		fileRights  = 0x1c007 // execute, write, read, truncate, ioctl, connect
	)
	fd, err := locate(r.Path, 0)
	if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.EACCES) {
		return nil // nothing there to grant
	} else if err != nil {
		return err
	}
	defer closeFD(fd)
	attr := struct {
		access uint64
		fd     int32
	}{r.Access, int32(fd)}
	if !isDir(fd) {
		attr.access &= fileRights
	}
	if attr.access == 0 {
		return nil
	}
	_, _, errno := syscall.RawSyscall6(sysLandlockAddRule, ruleset, pathBeneath, uintptr(unsafe.Pointer(&attr)), 0, 0, 0)
	return check(errno)
}
