package guest

import (
	"errors"
	"syscall"
	"unsafe"
)

// What package syscall lacks. These calls have the same numbers on every supported architecture.
const (
	sysOpenTree        = 428
	sysMoveMount       = 429
	sysCloseRange      = 436
	sysOpenat2         = 437
	sysMountSetattr    = 442
	sysLandlockCreate  = 444
	sysLandlockAddRule = 445
	sysLandlockEnforce = 446

	oPath       = 0x200000
	atEmptyPath = 0x1000
	atRecursive = 0x8000

	attrReadOnly = 0x1
	attrNoSetuid = 0x2
	attrNoDevice = 0x4

	rlimitProcesses = 6
	rlimitLocks     = 10

	capabilitiesVersion = 0x20080522
)

// failure gives an error the step that met it, or returns nil for no error.
func failure(step string, err error) error {
	if err == nil {
		return nil
	}
	return errors.New(step + ": " + err.Error())
}

func check(errno syscall.Errno) error {
	if errno != 0 {
		return errno
	}
	return nil
}

func cString(s string) *byte { return &append([]byte(s), 0)[0] }

func closeFD(fd int) { _ = syscall.Close(fd) }

func prctl(option, value uintptr) error {
	_, _, errno := syscall.RawSyscall6(syscall.SYS_PRCTL, option, value, 0, 0, 0, 0)
	return check(errno)
}

// locate opens an absolute path without following any symbolic link, so that a command in
// another sandbox cannot redirect a mount by swapping a folder for one.
func locate(path string, flags uint64) (int, error) {
	const resolveNoSymlinks = 0x4
	how := struct{ flags, mode, resolve uint64 }{oPath | syscall.O_CLOEXEC | flags, 0, resolveNoSymlinks}
	fd, _, errno := syscall.RawSyscall6(sysOpenat2, 0, uintptr(unsafe.Pointer(cString(path))),
		uintptr(unsafe.Pointer(&how)), unsafe.Sizeof(how), 0, 0)
	return int(fd), check(errno)
}

func isDir(fd int) bool {
	var st syscall.Stat_t
	return syscall.Fstat(fd, &st) == nil && st.Mode&syscall.S_IFMT == syscall.S_IFDIR
}

func restrictMount(fd int, attrs uint64, flags uintptr) error {
	attr := struct{ set, clear, propagation, userns uint64 }{set: attrs}
	_, _, errno := syscall.RawSyscall6(sysMountSetattr, uintptr(fd), uintptr(unsafe.Pointer(cString(""))),
		atEmptyPath|flags, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	return check(errno)
}

// bind shows the tree at source on target, with attrs set before it can be seen.
func bind(source, target int, attrs uint64) error {
	const (
		openTreeClone = 0x1
		bothEmptyPath = 0x44
	)
	empty := cString("")
	tree, _, errno := syscall.RawSyscall(sysOpenTree, uintptr(source), uintptr(unsafe.Pointer(empty)),
		openTreeClone|syscall.O_CLOEXEC|atEmptyPath|atRecursive)
	if errno != 0 {
		return errno
	}
	defer closeFD(int(tree))
	if err := restrictMount(int(tree), attrs, atRecursive); err != nil {
		return err
	}
	_, _, errno = syscall.RawSyscall6(sysMoveMount, tree, uintptr(unsafe.Pointer(empty)),
		uintptr(target), uintptr(unsafe.Pointer(empty)), bothEmptyPath, 0)
	return check(errno)
}

func writeFile(path, content string, flags int, mode uint32) error {
	fd, err := syscall.Open(path, syscall.O_WRONLY|syscall.O_CLOEXEC|flags, mode)
	if err == nil {
		_, err = syscall.Write(fd, []byte(content))
		closeFD(fd)
	}
	return failure("write "+path, err)
}

// parent returns the folder that holds an absolute path, and the path's last element.
func parent(path string) (dir, name string) {
	i := len(path) - 1
	for i > 0 && path[i] != '/' {
		i--
	}
	return path[:max(i, 1)], path[i+1:]
}
