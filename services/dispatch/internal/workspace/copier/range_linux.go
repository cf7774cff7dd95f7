package copier

import "golang.org/x/sys/unix"

func copyRange(dest, source, size int) (int, error) {
	return unix.CopyFileRange(source, nil, dest, nil, size, 0)
}
