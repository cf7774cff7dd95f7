package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/dispatch/internal/sandbox/guest"
)

// link is the server's hold on a guest process.
type link struct {
	group int // the process group of the guest, which no command is in
	left  int // how many of its processes have yet to be reaped, at most
	conn  *net.UnixConn
}

// launch starts a guest, which then waits for its plan. An isolated one joins the network
// namespace that is given, or else makes one.
func launch(isolated bool, network *os.File) (*link, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(pair[1])
	ours := os.NewFile(uintptr(pair[0]), "sandbox")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, err
	}
	l := &link{conn: conn.(*net.UnixConn), left: 1}

	const closed = ^uintptr(0) // the runtime opens /dev/null in its place
	attr := &syscall.ProcAttr{
		Dir:   "/",
		Env:   []string{guest.Marker + "=" + guest.Serve, "GOMAXPROCS=1", "GOGC=25"},
		Files: []uintptr{closed, closed, closed, uintptr(pair[1])},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	}
	if network != nil {
		l.left += guest.JoinHelpers
		attr.Env[0], attr.Files = guest.Marker+"="+guest.Join, append(attr.Files, network.Fd())
	} else if isolated {
		// Go would copy the server's page tables for a new user namespace, so that it can write the
		// child's id maps before the exec. The guest writes its own, and can borrow the memory.
		attr.Sys.Cloneflags = unix.CLONE_VM | unix.CLONE_VFORK | guest.Namespaces | unix.CLONE_NEWNET
		for capability := range uintptr(unix.CAP_LAST_CAP) {
			if guest.Capabilities>>capability&uint64(1) != 0 {
				attr.Sys.AmbientCaps = append(attr.Sys.AmbientCaps, capability)
			}
		}
	}
	// The kernel frees network namespaces late, so a burst of sandboxes can meet its limit.
	for delay := 5 * time.Millisecond; ; delay *= 2 {
		l.group, err = startWithLateTimers(attr)
		if !errors.Is(err, unix.ENOSPC) || delay > 100*time.Millisecond {
			break
		}
		time.Sleep(delay)
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("start its first process: %w", err)
	}
	for l.left > 1 {
		l.left--
		if status, err := l.reap(); err != nil || status != 0 {
			l.abandon()
			return nil, fmt.Errorf("join the session's loopback: %w", cmp.Or(err, error(unix.Errno(status.ExitStatus()))))
		}
	}
	return l, nil
}

// reap waits for one process of the guest's group.
func (l *link) reap() (status unix.WaitStatus, err error) {
	for {
		if _, err = unix.Wait4(-l.group, &status, 0, nil); !errors.Is(err, unix.EINTR) {
			return status, err
		}
	}
}

// startWithLateTimers starts the guest with timers that may fire very late. Go's monitor thread polls at
// 20 µs for a while each time a program wakes, which for a guest would cost more than the fork it
// woke for. The guest gives its own thread, and so its commands, ordinary timers again.
func startWithLateTimers(attr *syscall.ProcAttr) (pid int, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(50*time.Millisecond), 0, 0, 0)
	pid, err = syscall.ForkExec("/proc/self/exe", []string{guest.Name}, attr)
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 0, 0, 0, 0) // back to the thread's default
	return pid, err
}

// build sends the plan and the entries of cgroups, and returns the descriptors that the guest hands back.
func (l *link) build(plan *guest.Plan, entries ...int) (reply guest.Reply, fds []int, err error) {
	if err := l.send(plan, entries...); err != nil {
		return reply, nil, err
	}
	fds, err = l.receive(&reply)
	if err == nil && reply.News != guest.Ready {
		err = errors.New(reply.Text)
	}
	return reply, fds, err
}

func (l *link) send(m guest.Message, fds ...int) error {
	return guest.Send(m, fds, func(p, oob []byte) (int, error) {
		n, _, err := l.conn.WriteMsgUnix(p, oob, nil)
		return n, err
	})
}

func (l *link) receive(reply *guest.Reply) ([]int, error) {
	return guest.Receive(reply, func(p, oob []byte) (int, int, error) {
		n, oobn, _, _, err := l.conn.ReadMsgUnix(p, oob)
		return n, oobn, err
	})
}

// abandon kills the guest, if it is still there, and reaps it in the background: taking its
// namespaces apart keeps the kernel waiting for milliseconds.
func (l *link) abandon() {
	_ = l.conn.Close()
	_ = unix.Kill(-l.group, unix.SIGKILL)
	go func() {
		for range l.left {
			_, _ = l.reap()
		}
	}()
}
