package sandbox

import (
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// pausedCall is a system call that a filter has paused for the server to answer. Its layout is the
// kernel's struct seccomp_notif.
type pausedCall struct {
	id      uint64
	pid, _  uint32
	call, _ uint32
	_       uint64
	args    [6]uint64
}

// answer answers a pausedCall: the call goes ahead, or returns errno without being made.
type answer struct {
	proceed bool
	errno   unix.Errno
}

// supervise answers a filter's paused calls until the sandbox ends.
func (b *box) supervise(listener int, judge func(listener uintptr, r *pausedCall) answer) {
	// Calls come in bursts, during which this thread waits for the next one itself. From Linux 6.6
	// the kernel then switches straight between it and the caller.
	const burstMilliseconds = 2
	_ = unix.IoctlSetInt(listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	_ = unix.SetNonblock(listener, true) // so that the runtime's poller takes it
	file := os.NewFile(uintptr(listener), "seccomp")
	b.cleanups = append(b.cleanups, func() { _ = file.Close() })
	raw, _ := file.SyscallConn()
	go raw.Read(func(fd uintptr) (done bool) { //nolint:errcheck // it ends when the file is closed
		// Receiving would block, whatever the descriptor's flags.
		for events := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}; ; {
			if _, err := unix.Poll(events, burstMilliseconds); err != nil {
				continue
			} else if events[0].Revents&unix.POLLIN == 0 {
				return events[0].Revents != 0
			}
			var r pausedCall
			if ioctl(fd, unix.SECCOMP_IOCTL_NOTIF_RECV, &r) == nil {
				r.resume(fd, judge(fd, &r))
			}
		}
	})
}

func (r *pausedCall) resume(listener uintptr, a answer) {
	response := struct {
		id    uint64
		value int64
		errno int32
		flags uint32
	}{id: r.id, errno: -int32(a.errno)}
	if a.proceed {
		response.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	}
	_ = ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, &response) // fails if the caller was killed
}

// memory reads what an argument points to, as far as it is mapped.
func (r *pausedCall) memory(arg int, buf []byte) []byte {
	local, remote := unix.Iovec{Base: &buf[0]}, unix.RemoteIovec{Base: uintptr(r.args[arg]), Len: len(buf)}
	local.SetLen(len(buf))
	n, _ := unix.ProcessVMReadv(int(r.pid), []unix.Iovec{local}, []unix.RemoteIovec{remote}, 0)
	return buf[:max(n, 0)]
}

func (r *pausedCall) proc(name string) string { return fmt.Sprintf("/proc/%d/%s", r.pid, name) }

func ioctl[T any](fd, request uintptr, arg *T) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(unsafe.Pointer(arg))); errno != 0 {
		return errno
	}
	return nil
}
