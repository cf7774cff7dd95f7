package ledger

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// measureBarred has du count a folder that a command has closed in part, and changes no mode. As
// root of a user namespace of its own, du can read all of this user's files.
func measureBarred(ctx context.Context, path string) (bytes int64) {
	cmd := exec.CommandContext(ctx, "du", "-s", "-k", path)
	cmd.Env, cmd.SysProcAttr = []string{}, &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	out, _ := cmd.Output() // It prints its sum even if a file has vanished meanwhile.
	_, _ = fmt.Sscan(string(out), &bytes)
	return bytes << 10
}
