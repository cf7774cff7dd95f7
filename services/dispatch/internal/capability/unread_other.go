//go:build !linux

package capability

// Only Linux tells the writer of a pipe how much of it is unread.
func (*process) unread() bool { return false }
