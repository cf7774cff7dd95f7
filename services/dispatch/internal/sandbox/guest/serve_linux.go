package guest

import (
	"errors"
	"runtime"
	"syscall"
	"unsafe"
)

// control is the socket to the server. When it closes, the sandbox ends.
const control = 3

func init() {
	if role, ok := syscall.Getenv(Marker); !ok {
		return
	} else if role == Join {
		syscall.Exit(int(join()))
	}
	// This also makes the runtime start later threads from one that is not confined.
	runtime.LockOSThread()
	const closeOnExec, usualTimerSlack = 1 << 2, 50_000
	_ = prctl(syscall.PR_SET_TIMERSLACK, usualTimerSlack)
	_, _, _ = syscall.RawSyscall(sysCloseRange, control, uintptr(^uint32(0)), closeOnExec)
	syscall.CloseOnExec(control)
	if err := run(); err != nil {
		reply(&Reply{News: Failed, Text: err.Error()})
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

func run() error {
	s := &server{commands: map[int]*command{}, survived: map[uint32]bool{}}
	entries, err := Receive(&s.plan, readControl)
	if err != nil {
		return err
	}
	ready := Reply{News: Ready, ID: outerPID(), Grouped: enterGroups(entries)}
	for _, m := range s.plan.Mounts {
		if m.Op == OpTmpfs {
			s.inMemory = append(s.inMemory, m.Path)
		}
	}
	handed, err := s.setUp()
	if err != nil {
		return err
	}
	reply(&ready, handed...)
	for _, fd := range handed {
		closeFD(fd)
	}
	defer s.removeForbidden()
	defer s.killAll()
	return s.serve()
}

// server runs commands on the confined thread.
type server struct {
	plan      Plan
	null      int
	commands  map[int]*command // by process id, until they are reaped
	survived  map[uint32]bool  // the commands that have ended and left processes running
	lingering bool             // there is a child, be it a command or an orphan
	waiting   int              // the process id of the only child, while that waits for its work
	measured  int64            // when the limits were last checked, in nanoseconds

	inMemory       []string // where a tmpfs is mounted
	measurements   int
	held, reported map[uint32]uint64 // bytes by command; see [footprint]
}

type command struct {
	id     uint32
	pidfd  int
	cause  Cause
	detail string
}

func (s *server) serve() error {
	for {
		if s.wait() {
			var r Request
			fds, err := Receive(&r, readControl)
			if err != nil {
				return nil // the server is done with this sandbox, or gone
			}
			if err := s.handle(&r, fds); err != nil {
				return err
			}
		}
		s.reap()
		if s.waiting == 0 {
			s.enforceLimits()
		}
		if !s.lingering {
			s.reportMemory(nil)
		}
	}
}

// wait sleeps until there is something to do, and reports whether that includes a request. An
// orphan has no pidfd, but its SIGCHLD interrupts the sleep.
func (s *server) wait() bool {
	type pollFD struct {
		fd              int32
		events, revents int16
	}
	const readable = 1
	fds := append(make([]pollFD, 0, 8), pollFD{fd: control, events: readable})
	for _, c := range s.commands {
		fds = append(fds, pollFD{fd: int32(c.pidfd), events: readable})
	}
	var timeout *syscall.Timespec
	if s.lingering && s.waiting == 0 {
		timeout = new(syscall.NsecToTimespec(measureInterval))
	}
	_, _, _ = syscall.Syscall6(syscall.SYS_PPOLL, uintptr(unsafe.Pointer(&fds[0])), uintptr(len(fds)), uintptr(unsafe.Pointer(timeout)), 0, 0, 0)
	return fds[0].revents != 0
}

func (s *server) handle(r *Request, fds []int) error {
	switch r.Verb {
	case Start:
		if len(fds) < 2 || len(fds) != len(r.Numbers) {
			return errors.New("a command came without its descriptors")
		}
		s.endWaiting()
		s.start(r, fds)
	case Resume:
		s.waiting, s.measured = 0, now()
	case Terminate:
		s.signal(r.ID, syscall.SIGTERM)
	case Kill:
		s.killUntilGone(func() bool { return s.signal(r.ID, syscall.SIGKILL) })
		s.reportEmptied(func(id uint32) bool { return id == r.ID })
		reply(&Reply{News: Killed, ID: r.ID, Lingering: s.lingering})
	case Shield:
		s.plan.Forbidden = r.Forbidden
		done := make(chan error)
		go func() { done <- apply(r.Mounts) }() // on a thread that may still mount
		return <-done
	case Open:
		s.open(r)
	}
	return nil
}

// endWaiting ends a command that still waits, since the server has started another in its place.
func (s *server) endWaiting() {
	if s.waiting == 0 {
		return
	}
	_ = syscall.Kill(s.waiting, syscall.SIGKILL)
	for s.waiting != 0 {
		const byPID, exitedLeaveAsIs = 1, syscall.WEXITED | syscall.WNOWAIT
		_, _, _ = syscall.Syscall6(syscall.SYS_WAITID, byPID, uintptr(s.waiting), 0, exitedLeaveAsIs, 0, 0)
		s.reap()
	}
}

// open makes a socket for the server, which cannot enter the sandbox's network itself.
func (s *server) open(r *Request) {
	family := syscall.AF_INET
	if r.IPv6 {
		family = syscall.AF_INET6
	}
	fd, err := syscall.Socket(family, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		reply(&Reply{News: Opened, ID: r.ID, Lingering: s.lingering, Text: err.Error()})
		return
	}
	reply(&Reply{News: Opened, ID: r.ID, Lingering: s.lingering}, fd)
	closeFD(fd)
}

func (s *server) start(r *Request, fds []int) {
	c := &command{id: r.ID}
	env := overlay(s.plan.Env, r.Env)
	files := []uintptr{uintptr(s.null)}
	for i, number := range r.Numbers {
		for len(files) <= number {
			files = append(files, ^uintptr(0)) // closed
		}
		files[number] = uintptr(fds[i])
	}
	setMark(mark(s.plan.Family, r.ID))
	if r.MaxFile >= 0 {
		defer limitFiles(uint64(r.MaxFile))()
	}
	pid, err := syscall.ForkExec(lookPath(r.Args[0], env), r.Args, &syscall.ProcAttr{
		Dir:   r.Dir,
		Env:   env,
		Files: files,
		Sys:   &syscall.SysProcAttr{Setsid: true, PidFD: &c.pidfd},
	})
	if err == nil {
		if !s.lingering {
			s.measured = now()
		}
		if r.Waits && !s.lingering {
			s.waiting = pid
		}
		s.commands[pid], s.lingering = c, true
	} else { // told as a shell would tell it
		const cannotRun = 127 << 8
		_, _ = syscall.Write(fds[1], []byte("cannot run "+r.Args[0]+" in "+r.Dir+": "+err.Error()+"\n"))
		reply(&Reply{News: Exited, ID: r.ID, Status: cannotRun, Lingering: s.lingering})
	}
	for _, fd := range fds {
		closeFD(fd)
	}
}

// reap collects every child that has ended, and reports those that were commands.
func (s *server) reap() {
	var ended []Reply
	orphans := false
	for {
		var status syscall.WaitStatus
		var usage syscall.Rusage
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WALL, &usage)
		if pid <= 0 {
			s.lingering = !errors.Is(err, syscall.ECHILD)
			break
		}
		if pid == s.waiting {
			s.waiting = 0
		}
		if c := s.commands[pid]; c != nil {
			ended = append(ended, Reply{News: Exited, ID: c.id, Status: uint32(status), Cause: c.cause, Text: c.detail, Written: uint64(usage.Oublock) * 512})
			delete(s.commands, pid)
			closeFD(c.pidfd)
		} else {
			orphans = true
		}
	}
	// The last of a command's survivors to end is always an orphan.
	if orphans && len(s.survived) > 0 {
		alive := map[uint32]bool{}
		for _, m := range members(s.plan.Family, false) {
			alive[m.id] = true
		}
		s.reportEmptied(func(id uint32) bool { return !alive[id] })
	}
	if len(ended) == 0 {
		return
	}
	file := s.enforceForbidden()
	for _, r := range ended {
		r.Lingering, r.Survivors = s.lingering, s.lingering && s.signal(r.ID, 0)
		if file != "" {
			r.Cause, r.Text = ForbiddenFile, file
		}
		if r.Survivors {
			s.survived[r.ID] = true
		}
		reply(&r)
	}
}

func (s *server) reportEmptied(emptied func(id uint32) bool) {
	for id := range s.survived {
		if emptied(id) {
			delete(s.survived, id)
			reply(&Reply{News: Emptied, ID: id, Lingering: s.lingering})
		}
	}
}

// overlay returns base with the variables of extra added or replaced.
func overlay(base, extra []string) []string {
	if len(extra) == 0 {
		return base
	}
	env := make([]string, 0, len(base)+len(extra))
	for _, entry := range base {
		name, _ := cut(entry, '=')
		if _, replaced := lookup(extra, name); !replaced {
			env = append(env, entry)
		}
	}
	return append(env, extra...)
}

func lookup(env []string, name string) (string, bool) {
	for _, entry := range env {
		if key, value := cut(entry, '='); key == name {
			return value, true
		}
	}
	return "", false
}

func lookPath(program string, env []string) string {
	const executable = 1
	if first, _ := cut(program, '/'); first != program {
		return program
	}
	for rest, _ := lookup(env, "PATH"); rest != ""; {
		var dir string
		if dir, rest = cut(rest, ':'); dir != "" && dir[0] == '/' && syscall.Access(dir+"/"+program, executable) == nil {
			return dir + "/" + program
		}
	}
	return "/usr/bin/" + program // never a file of that name in the workspace
}

func cut(s string, separator byte) (before, after string) {
	for i := range len(s) {
		if s[i] == separator {
			return s[:i], s[i+1:]
		}
	}
	return s, ""
}

func readControl(p, oob []byte) (n, oobn int, err error) {
	for {
		n, oobn, _, _, err = syscall.Recvmsg(control, p, oob, syscall.MSG_CMSG_CLOEXEC)
		if !errors.Is(err, syscall.EINTR) {
			return n, oobn, err
		}
	}
}

// reply ignores a failure: the next read finds the server gone.
func reply(r *Reply, fds ...int) {
	_ = Send(r, fds, func(p, oob []byte) (int, error) {
		return syscall.SendmsgN(control, p, oob, nil, syscall.MSG_NOSIGNAL)
	})
}
