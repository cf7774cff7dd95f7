package guest

import "syscall"

const (
	sysSetns   = syscall.SYS_SETNS
	sysSeccomp = syscall.SYS_SECCOMP
)
