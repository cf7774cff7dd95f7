package workspace

import (
	"os"

	"golang.org/x/sys/unix"
)

// flushVolume flushes the whole file system that holds dir, and reports whether it could.
func flushVolume(dir string) bool {
	file, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer file.Close()
	var fs unix.Statfs_t
	// FUSE answers without telling its server.
	return unix.Fstatfs(int(file.Fd()), &fs) == nil && fs.Type != unix.FUSE_SUPER_MAGIC && unix.Syncfs(int(file.Fd())) == nil
}
