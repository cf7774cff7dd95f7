package sandbox

import (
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
	pid  int
	conn *net.UnixConn
}

// launch starts a guest, which then waits for its plan.
func launch(isolated bool) (*link, error) {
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
	l := &link{conn: conn.(*net.UnixConn)}

	const closed = ^uintptr(0) // the runtime opens /dev/null in its place
	attr := &syscall.ProcAttr{
		Dir:   "/",
		Env:   []string{guest.Marker + "=1", "GOMAXPROCS=1", "GOGC=25"},
		Files: []uintptr{closed, closed, closed, uintptr(pair[1])},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	}
	if isolated {
		// Go would copy the server's page tables for a new user namespace, so that it can write the
		// child's id maps before the exec. The guest writes its own, and can borrow the memory.
		attr.Sys.Cloneflags = unix.CLONE_VM | unix.CLONE_VFORK |
			unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWNET
		attr.Sys.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_DAC_OVERRIDE}
	}
	// The kernel frees network namespaces late, so a burst of sandboxes can meet its limit.
	for delay := 5 * time.Millisecond; ; delay *= 2 {
		l.pid, err = startWithLateTimers(attr)
		if !errors.Is(err, unix.ENOSPC) || delay > 100*time.Millisecond {
			break
		}
		time.Sleep(delay)
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("start its first process: %w", err)
	}
	return l, nil
}

// startWithLateTimers starts the guest with timers that may fire very late. Go's monitor thread polls at
// 20 µs for a while each time a program wakes, which for a guest would cost more than the fork it
// woke for. The guest gives its own thread, and so its commands, ordinary timers again.
func startWithLateTimers(attr *syscall.ProcAttr) (pid int, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(50*time.Millisecond), 0, 0, 0)
	pid, err = syscall.ForkExec("/proc/self/exe", []string{"reins-sandbox"}, attr)
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 0, 0, 0, 0) // back to the thread's default
	return pid, err
}

// build sends the plan, and returns the descriptors that the guest hands back.
func (l *link) build(plan *guest.Plan) ([]int, error) {
	var reply guest.Reply
	if err := l.send(plan); err != nil {
		return nil, err
	}
	fds, err := l.receive(&reply)
	if err == nil && reply.News != guest.Ready {
		err = errors.New(reply.Text)
	}
	return fds, err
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
	_ = unix.Kill(l.pid, unix.SIGKILL)
	go func() {
		for {
			if _, err := unix.Wait4(l.pid, nil, 0, nil); !errors.Is(err, unix.EINTR) {
				return
			}
		}
	}()
}
