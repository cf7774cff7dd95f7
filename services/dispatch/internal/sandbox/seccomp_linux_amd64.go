package sandbox

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

// Later architectures have these calls only in their "at" form.

func legacyCreations() []creation {
	return []creation{
		{call: unix.SYS_OPEN, dir: noArg, path: 0, flags: 1},
		{call: unix.SYS_CREAT, dir: noArg, path: 0},
		{call: unix.SYS_MKDIR, dir: noArg, path: 0},
		{call: unix.SYS_MKNOD, dir: noArg, path: 0},
		{call: unix.SYS_LINK, dir: noArg, path: 1},
		{call: unix.SYS_SYMLINK, dir: noArg, path: 1},
		{call: unix.SYS_RENAME, dir: noArg, path: 1},
	}
}

func legacyMetadataCalls() []uint32 {
	return []uint32{unix.SYS_CHMOD, unix.SYS_CHOWN, unix.SYS_LCHOWN, unix.SYS_UTIME, unix.SYS_UTIMES, unix.SYS_FUTIMESAT}
}

func legacyOwnerCalls() []uint32 { return []uint32{unix.SYS_CHOWN, unix.SYS_LCHOWN} }
