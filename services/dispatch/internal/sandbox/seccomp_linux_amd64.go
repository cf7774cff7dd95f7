package sandbox

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

// Later architectures have these calls only in their "at" form.

func legacyPathCalls() []pathCall {
	first, second := pathArg{noArg, 0}, pathArg{noArg, 1}
	return []pathCall{
		{number: unix.SYS_OPEN, name: first, opens: true, flags: 1},
		{number: unix.SYS_CREAT, name: first, opens: true},
		{number: unix.SYS_MKDIR, name: first},
		{number: unix.SYS_MKNOD, name: first},
		{number: unix.SYS_SYMLINK, name: second},
		{number: unix.SYS_LINK, name: second, source: &first},
		{number: unix.SYS_RENAME, name: second, source: &first},
	}
}

func legacyMetadataCalls() []uint32 {
	return []uint32{unix.SYS_CHMOD, unix.SYS_CHOWN, unix.SYS_LCHOWN, unix.SYS_UTIME, unix.SYS_UTIMES, unix.SYS_FUTIMESAT}
}

func legacyOwnerCalls() []uint32 { return []uint32{unix.SYS_CHOWN, unix.SYS_LCHOWN} }
