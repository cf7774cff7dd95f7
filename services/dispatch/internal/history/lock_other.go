//go:build !linux

package history

import "golang.org/x/sys/unix"

const getLock, setLock = unix.F_GETLK, unix.F_SETLK
