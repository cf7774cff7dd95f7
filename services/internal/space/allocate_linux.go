package space

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Allocate makes a file that is from bytes long take up to bytes on the disk.
func Allocate(file *os.File, from, to int64) error {
	if err := unix.Fallocate(int(file.Fd()), 0, from, to-from); !errors.Is(err, unix.EOPNOTSUPP) {
		return err
	}
	return fill(file, from, to)
}
