package capability

import "golang.org/x/sys/unix"

func (p *process) unread() bool {
	var waiting int
	if pipe, err := p.stdin.SyscallConn(); err == nil {
		_ = pipe.Control(func(fd uintptr) { waiting, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
	}
	return waiting > 0
}
