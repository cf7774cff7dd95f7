package sandbox

import (
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"
)

// rule decides a system call when all of its tests hold. The first rule that applies wins, and a
// call that none applies to is allowed.
type rule struct {
	call   uint32
	action uint32
	tests  []test
}

// test holds when one half of an argument, masked, has a value. The halves are numbered from the
// lower one of the first argument.
type test struct{ half, mask, value uint32 }

func equals(arg, value uint32) test { return test{2 * arg, ^uint32(0), value} }

func has(arg, bits uint32) test { return test{2 * arg, bits, bits} }

// below tests all of an argument against a power of two.
func below(arg, power uint32) []test { return []test{{2 * arg, -power, 0}, {2*arg + 1, ^uint32(0), 0}} }

func socketType(kind uint32) test { return test{2, 0xf, kind} }

const (
	allow   = unix.SECCOMP_RET_ALLOW
	deny    = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	absent  = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS) // programs fall back to an older call
	pause   = unix.SECCOMP_RET_USER_NOTIF                  // to the server
	pretend = unix.SECCOMP_RET_ERRNO
)

func when(call, action uint32, tests ...test) rule { return rule{call, action, tests} }

func always(action uint32, calls ...uint32) []rule {
	rules := make([]rule, len(calls))
	for i, call := range calls {
		rules[i] = when(call, action)
	}
	return rules
}

// commonRules keep commands away from the parts of the kernel that no namespace divides, or that
// would let them build namespaces of their own.
func commonRules() []rule {
	return slices.Concat(
		always(deny,
			unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_SETNS,
			unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT, unix.SYS_FSOPEN, unix.SYS_FSPICK, unix.SYS_MOUNT_SETATTR,
			unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG,
			unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY),
		// A filter cannot see into the arguments of these.
		always(absent, unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP),
		[]rule{
			when(unix.SYS_CLONE, deny, has(0, unix.CLONE_NEWUSER)),
			when(unix.SYS_UNSHARE, deny, has(0, unix.CLONE_NEWUSER)),
			when(unix.SYS_IOCTL, deny, equals(1, unix.TIOCSTI)),
			when(unix.SYS_SOCKET, allow, equals(0, unix.AF_UNIX)),
			when(unix.SYS_SOCKET, allow, equals(0, unix.AF_INET)),
			when(unix.SYS_SOCKET, allow, equals(0, unix.AF_INET6)),
			when(unix.SYS_SOCKET, allow, equals(0, unix.AF_NETLINK), equals(2, unix.NETLINK_ROUTE)),
			when(unix.SYS_SOCKET, unix.SECCOMP_RET_ERRNO|uint32(unix.EAFNOSUPPORT)),
		},
	)
}

// sharedDiskRules keep a command from taking a whole disk in an instant, before anyone can look. A
// program that is told that the file system cannot set space aside writes the file instead.
func sharedDiskRules() []rule {
	const (
		most        = 32 << 20
		unsupported = unix.SECCOMP_RET_ERRNO | uint32(unix.EOPNOTSUPP)
		// The older way to ask: FS_IOC_RESVSP, FS_IOC_RESVSP64 and FS_IOC_ZERO_RANGE.
		reserve, reserve64, zeroRange = 0x40305828, 0x4030582a, 0x40305839
	)
	return []rule{
		when(unix.SYS_FALLOCATE, allow, has(1, unix.FALLOC_FL_PUNCH_HOLE)),
		when(unix.SYS_FALLOCATE, allow, below(3, most)...),
		when(unix.SYS_FALLOCATE, unsupported),
		when(unix.SYS_IOCTL, unsupported, equals(1, reserve)),
		when(unix.SYS_IOCTL, unsupported, equals(1, reserve64)),
		when(unix.SYS_IOCTL, unsupported, equals(1, zeroRange)),
	}
}

// sharedHostRules stand in, as far as a filter can, for the namespaces that the Landlock tier lacks.
func sharedHostRules(readOnly bool) []rule {
	rules := slices.Concat(
		always(deny, unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV,
			unix.SYS_MSGCTL, unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL, unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK),
		always(deny, unix.SYS_SOCKET, unix.SYS_CONNECT, unix.SYS_BIND, unix.SYS_LISTEN),
		[]rule{
			// One end of a datagram pair could send to any socket by its name.
			when(unix.SYS_SOCKETPAIR, allow, equals(0, unix.AF_UNIX), socketType(unix.SOCK_STREAM)),
			when(unix.SYS_SOCKETPAIR, allow, equals(0, unix.AF_UNIX), socketType(unix.SOCK_SEQPACKET)),
			when(unix.SYS_SOCKETPAIR, deny),
			when(unix.SYS_KILL, deny, equals(0, ^uint32(0))), // every process of the user
		},
	)
	if readOnly { // Landlock has no say over modes, owners, times and attributes
		rules = slices.Concat(rules,
			[]rule{when(unix.SYS_UTIMENSAT, pretend, equals(1, 0))}, // touch, on a file that it has opened
			always(deny, legacyMetadataCalls()...),
			always(deny, unix.SYS_UTIMENSAT, unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2, unix.SYS_FCHOWN, unix.SYS_FCHOWNAT,
				unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_SETXATTRAT,
				unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR, unix.SYS_REMOVEXATTRAT))
	}
	return rules
}

// compile turns rules into a classic BPF program. The calls of any other instruction set, such as
// i386 and x32 on amd64, have other numbers and are all refused.
//
// go-seccomp-bpf cannot express these rules. It has no test of a masked value, which a socket's type
// needs, and it compares all 64 bits of an argument of which the kernel reads 32, so a stray upper
// bit would get a call past a denial.
func compile(rules []rule) string {
	const (
		callOffset, archOffset, argsOffset = 0, 4, 16
		x32                                = 0x40000000

		load   = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
		and    = unix.BPF_ALU | unix.BPF_AND | unix.BPF_K
		ifEq   = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
		ifGe   = unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K
		answer = unix.BPF_RET | unix.BPF_K
	)
	program := []unix.SockFilter{
		{Code: load, K: archOffset},
		{Code: ifEq, K: auditArch, Jf: 2},
		{Code: load, K: callOffset},
		{Code: ifGe, K: x32, Jf: 1},
		{Code: answer, K: absent},
	}
	for _, r := range rules {
		if len(r.tests) == 0 {
			program = append(program, unix.SockFilter{Code: ifEq, K: r.call, Jf: 1}, unix.SockFilter{Code: answer, K: r.action})
			continue
		}
		program = append(program, unix.SockFilter{Code: ifEq, K: r.call, Jf: uint8(3*len(r.tests) + 2)})
		for i, t := range r.tests {
			program = append(program,
				unix.SockFilter{Code: load, K: argsOffset + 4*t.half},
				unix.SockFilter{Code: and, K: t.mask},
				unix.SockFilter{Code: ifEq, K: t.value, Jf: uint8(3*(len(r.tests)-1-i) + 1)})
		}
		program = append(program, unix.SockFilter{Code: answer, K: r.action}, unix.SockFilter{Code: load, K: callOffset})
	}
	code, _ := binary.Append(nil, binary.NativeEndian, append(program, unix.SockFilter{Code: answer, K: allow}))
	return string(code)
}
