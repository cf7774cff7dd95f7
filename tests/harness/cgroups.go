package harness

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// OwnCgroup returns the folder of the version 1 cgroup that the test runs in, or "" if the controller is not mounted so.
func OwnCgroup(controller string) string {
	text, _ := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(text)) {
		if parts := strings.SplitN(strings.TrimSpace(line), ":", 3); len(parts) == 3 && strings.Contains(","+parts[1]+",", ","+controller+",") {
			return filepath.Join("/sys/fs/cgroup", controller, parts[2])
		}
	}
	return ""
}

// Cgroups returns those that the server with a process id has made beneath the test's own.
func Cgroups(pid int) (folders []string) {
	for _, controller := range []string{"cpu", "memory"} {
		if own := OwnCgroup(controller); own != "" {
			found, _ := filepath.Glob(fmt.Sprintf("%s/reins-dispatch-%d-*", own, pid))
			folders = append(folders, found...)
		}
	}
	return folders
}

// RemoveCgroup removes a cgroup and those beneath it, once their processes have died.
func RemoveCgroup(folder string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if entry.IsDir() {
			RemoveCgroup(filepath.Join(folder, entry.Name()))
		}
	}
	for began := time.Now(); errors.Is(syscall.Rmdir(folder), syscall.EBUSY) && time.Since(began) < 10*time.Second; {
		time.Sleep(5 * time.Millisecond)
	}
}
