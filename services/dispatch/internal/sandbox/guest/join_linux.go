package guest

import (
	"syscall"
	"unsafe"
)

// Namespaces are those that a guest has to itself. The network is not among them.
const Namespaces = syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWIPC

// Capabilities has a bit for each that a guest needs in its user namespace: CAP_DAC_OVERRIDE,
// CAP_NET_ADMIN and CAP_SYS_ADMIN.
const Capabilities = 1<<1 | 1<<12 | 1<<21

// JoinHelpers is how many processes come and go before a guest that joins a network. Each is a
// child of the server in the guest's process group, and its exit code is an error number.
const JoinHelpers = 2

// network is the descriptor of the namespace to join.
const network = 4

// join starts a guest in a network namespace that another guest made.
//
// Without privileges, the only way into that namespace is through the user namespace that owns
// it. The kernel lets no process with several threads enter one, and every Go program has several,
// so a bare copy of this thread does it.
func join() syscall.Errno {
	const getOwner = 0xb701 // NS_GET_USERNS
	owner, _, errno := syscall.RawSyscall(syscall.SYS_IOCTL, network, getOwner, 0)
	if errno != 0 {
		return errno
	}
	syscall.CloseOnExec(network)
	env := overlay(syscall.Environ(), []string{Marker + "=" + Serve})
	envp, _ := syscall.SlicePtrFromStrings(env) // it came from the kernel, so it has no NUL
	return forkInto(owner, cString("/proc/self/exe"), &[]*byte{cString(Name), nil}[0], &envp[0])
}

// forkInto returns only in the caller. The copies have no runtime, so they must neither allocate
// nor grow the stack.
//
//go:nosplit
//go:norace
func forkInto(owner uintptr, program *byte, argv, envp **byte) syscall.Errno {
	const (
		asSibling             = syscall.CLONE_PARENT | uintptr(syscall.SIGCHLD)
		prAmbient, raiseOneOf = 47, 2
	)
	header := [2]uint32{capabilitiesVersion}
	sets := [6]uint32{Capabilities, Capabilities, Capabilities}

	pid, _, errno := syscall.RawSyscall(syscall.SYS_CLONE, asSibling, 0, 0)
	if pid != 0 || errno != 0 {
		return errno
	}
	if _, _, errno = syscall.RawSyscall(sysSetns, owner, syscall.CLONE_NEWUSER, 0); errno == 0 {
		_, _, errno = syscall.RawSyscall(sysSetns, network, syscall.CLONE_NEWNET, 0)
	}
	if errno == 0 {
		pid, _, errno = syscall.RawSyscall(syscall.SYS_CLONE, asSibling|Namespaces, 0, 0)
	}
	if errno == 0 && pid == 0 {
		// Only ambient capabilities outlast the exec. If one is missing, the guest's set-up says so.
		_, _, _ = syscall.RawSyscall(syscall.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&sets)), 0)
		for capability := range uintptr(32) {
			if Capabilities>>capability&uint32(1) != 0 {
				_, _, _ = syscall.RawSyscall6(syscall.SYS_PRCTL, prAmbient, raiseOneOf, capability, 0, 0, 0)
			}
		}
		_, _, errno = syscall.RawSyscall(syscall.SYS_EXECVE, uintptr(unsafe.Pointer(program)), uintptr(unsafe.Pointer(argv)), uintptr(unsafe.Pointer(envp)))
	}
	for {
		_, _, _ = syscall.RawSyscall(syscall.SYS_EXIT_GROUP, uintptr(errno), 0, 0)
	}
}
