package suspend

import (
	"bytes"
	"fmt"
	"os"
)

// Stopped reports whether a process has been stopped by a signal or a debugger.
func Stopped(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// The state follows the program's name, which is in parentheses and may hold more of them.
	state := stat[bytes.LastIndexByte(stat, ')')+1:]
	return bytes.HasPrefix(state, []byte(" T")) || bytes.HasPrefix(state, []byte(" t"))
}
