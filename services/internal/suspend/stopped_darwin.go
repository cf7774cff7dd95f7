package suspend

import "golang.org/x/sys/unix"

// Stopped reports whether a process has been stopped by a signal or a debugger.
func Stopped(pid int) bool {
	const stopped = 4 // SSTOP in sys/proc.h
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	return err == nil && info.Proc.P_stat == stopped
}
