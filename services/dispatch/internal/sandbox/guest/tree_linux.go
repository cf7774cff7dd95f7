package guest

import (
	"errors"
	"strconv"
	"syscall"
)

// buildTree replaces the root with an empty one and fills it as the plan says.
func buildTree(p *Plan) error {
	if err := enterEmptyRoot(); err != nil {
		return failure("make a private root", err)
	}
	if p.OwnPIDMax {
		// Root is exempt from RLIMIT_NPROC. The kernel does not reuse the lowest 300 numbers.
		_ = writeFile(HostRoot+"/proc/sys/kernel/pid_max", strconv.FormatUint(p.MaxTasks+300, 10), 0, 0)
	}
	if err := apply(p.Mounts); err != nil {
		return err
	}
	err := errors.Join(syscall.Unmount(HostRoot, syscall.MNT_DETACH), syscall.Rmdir(HostRoot), seal("/"))
	return failure("leave the host's root", err)
}

func enterEmptyRoot() error {
	// Any folder serves as the first mount point: the pivot uncovers it again.
	const stage = "/dev"
	if err := syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := syscall.Mount("tmpfs", stage, "tmpfs", syscall.MS_NOSUID|syscall.MS_NODEV, "mode=755"); err != nil {
		return err
	}
	if err := syscall.Mkdir(stage+HostRoot, 0o700); err != nil {
		return err
	}
	if err := syscall.PivotRoot(stage, stage+HostRoot); err != nil {
		return err
	}
	if err := syscall.Chdir("/"); err != nil {
		return err
	}
	return errors.Join(makePoint(BlankDir, true), writeFile(BlankFile, "", syscall.O_CREAT, 0))
}

func apply(mounts []Mount) error {
	for _, m := range mounts {
		if err := m.apply(); err != nil {
			return failure("mount "+m.Path, err)
		}
	}
	return nil
}

func (m Mount) apply() error {
	const inert = syscall.MS_NOSUID | syscall.MS_NODEV
	dir, _ := parent(m.Path)
	switch m.Op {
	case OpReadOnly:
		return m.show(attrReadOnly | attrNoSetuid | attrNoDevice)
	case OpWritable:
		return m.show(attrNoSetuid | attrNoDevice)
	case OpDevice: // read-only stops chmod, not writes to the device
		return m.show(attrReadOnly | attrNoSetuid)
	case OpTmpfs:
		return m.mount("tmpfs", inert)
	case OpProc: // read-only, or a server that runs as root would hand out the kernel's settings
		return m.mount("proc", inert|syscall.MS_NOEXEC|syscall.MS_RDONLY)
	case OpTerminals:
		return m.mount("devpts", syscall.MS_NOSUID|syscall.MS_NOEXEC)
	case OpOverlay:
		_ = m.mount("overlay", inert) // the plain folder beneath is only slower
		return nil
	case OpLink:
		if err := errors.Join(makePoint(dir, true), syscall.Symlink(m.Source, m.Path)); !errors.Is(err, syscall.EEXIST) {
			return err
		}
		return nil
	case OpFile:
		mode := uint32(0o644)
		if len(m.Source) > 2 && m.Source[:2] == "#!" {
			mode = 0o755
		}
		return errors.Join(makePoint(dir, true), writeFile(m.Path, m.Source, syscall.O_CREAT|syscall.O_EXCL, mode))
	case OpFolder:
		return makePoint(m.Path, true)
	case OpSeal:
		return seal(m.Path)
	case OpPin, OpFreeze, OpMask:
		return m.shield()
	}
	return syscall.EINVAL
}

func (m Mount) show(attrs uint64) error {
	source, err := locate(HostRoot+m.Source, 0)
	if errors.Is(err, syscall.ENOENT) && m.Op != OpWritable {
		return nil // a toolchain was removed after the server had found it
	} else if err != nil {
		return err
	}
	defer closeFD(source)
	target, err := point(m.Path, isDir(source))
	if err != nil {
		return err
	}
	defer closeFD(target)
	return bind(source, target, attrs)
}

func (m Mount) mount(kind string, flags uintptr) error {
	if err := makePoint(m.Path, true); err != nil {
		return err
	}
	return syscall.Mount(kind, m.Path, kind, flags, m.Source)
}

func (m Mount) shield() error {
	target, err := locate(m.Path, syscall.O_NOFOLLOW)
	if errors.Is(err, syscall.ENOENT) {
		return nil
	} else if err != nil {
		return err
	}
	defer closeFD(target)
	if m.Op == OpPin {
		return bind(target, target, attrNoSetuid)
	}
	source := target
	if m.Op == OpMask {
		blank := BlankFile
		if isDir(target) {
			blank = BlankDir
		}
		if source, err = locate(blank, 0); err != nil {
			return err
		}
		defer closeFD(source)
	}
	return bind(source, target, attrReadOnly)
}

func seal(path string) error {
	fd, err := locate(path, 0)
	if err != nil {
		return err
	}
	defer closeFD(fd)
	return restrictMount(fd, attrReadOnly, 0)
}

// point opens a mount point, which it first creates if need be.
func point(path string, dir bool) (int, error) {
	if fd, err := locate(path, 0); err == nil {
		return fd, nil
	}
	above, name := parent(path)
	at, err := point(above, true)
	if err != nil {
		return 0, err
	}
	defer closeFD(at)
	if dir {
		err = syscall.Mkdirat(at, name, 0o755)
	} else {
		err = syscall.Mknodat(at, name, syscall.S_IFREG|0o644, 0)
	}
	// Two sandboxes of one session may both be making this point in its /tmp.
	if err != nil && !errors.Is(err, syscall.EEXIST) {
		return 0, err
	}
	return locate(path, 0)
}

func makePoint(path string, dir bool) error {
	fd, err := point(path, dir)
	if err == nil {
		closeFD(fd)
	}
	return err
}
