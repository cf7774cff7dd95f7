package history

import "golang.org/x/sys/unix"

// These locks belong to the open file, not to the process.
const getLock, setLock = unix.F_OFD_GETLK, unix.F_OFD_SETLK
