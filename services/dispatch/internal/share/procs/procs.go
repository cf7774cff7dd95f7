// Package procs looks at the processes of sandboxes, from outside. Where there is no /proc, it finds none.
package procs

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

func path(pid int, rest string) string { return "/proc/" + strconv.Itoa(pid) + "/" + rest }

func read(pid int, name string) string {
	data, _ := os.ReadFile(path(pid, name)) // A process may end at any time.
	return string(data)
}

func list(pid int, folder string) []string {
	dir, err := os.Open(path(pid, folder))
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	return names
}

// Beneath lists the descendants of a process, parents first. Its cost follows their number, and
// not that of the machine's processes.
func Beneath(root int) []int {
	pids, seen := []int{root}, map[int]bool{root: true}
	for i := 0; i < len(pids); i++ {
		for _, thread := range list(pids[i], "task") {
			for child := range strings.FieldsSeq(read(pids[i], "task/"+thread+"/children")) {
				if pid, _ := strconv.Atoi(child); !seen[pid] {
					pids, seen[pid] = append(pids, pid), true
				}
			}
		}
	}
	return pids[1:]
}

// Written returns the bytes that a process and its ended children have written to files. The
// kernel does not count those that go to a tmpfs apart from pipes and sockets, so with
// inMemory all of these count.
func Written(pid int, inMemory bool) int64 {
	key := "\nwrite_bytes: "
	if inMemory {
		key = "\nwchar: "
	}
	_, rest, _ := strings.Cut(read(pid, "io"), key)
	number, _, _ := strings.Cut(rest, "\n")
	written, _ := strconv.ParseInt(number, 10, 64)
	return written
}

// WritesAFile reports whether a process has a regular file open for writing.
func WritesAFile(pid int) bool {
	return slices.ContainsFunc(list(pid, "fd"), func(fd string) bool {
		link, err := os.Lstat(path(pid, "fd/"+fd)) // Its mode says how the file was opened.
		if err != nil || link.Mode()&0o200 == 0 {
			return false
		}
		file, err := os.Stat(path(pid, "fd/"+fd))
		return err == nil && file.Mode().IsRegular()
	})
}

// Unlinked returns the space of the deleted files that processes hold open, which no walk finds.
func Unlinked(pids []int) (bytes int64) {
	seen := map[uint64]bool{}
	for _, pid := range pids {
		for _, fd := range list(pid, "fd") {
			target, _ := os.Readlink(path(pid, "fd/"+fd))
			inMemory := strings.HasPrefix(target, "/memfd:") || strings.HasPrefix(target, "/dev/shm/")
			var stat syscall.Stat_t
			if strings.HasSuffix(target, " (deleted)") && !inMemory && syscall.Stat(path(pid, "fd/"+fd), &stat) == nil && stat.Nlink == 0 && !seen[stat.Ino] {
				bytes, seen[stat.Ino] = bytes+stat.Blocks*512, true
			}
		}
	}
	return bytes
}

// A Thread is one that runs, or waits for a processor.
type Thread struct{ ID, Process, Session, Nice int }

// Runnable lists such threads of some processes.
func Runnable(pids []int) (threads []Thread) {
	const state, session, nice = 0, 3, 16 // among the fields after the name
	for _, pid := range pids {
		for _, name := range list(pid, "task") {
			stat := read(pid, "task/"+name+"/stat")
			if fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:]); len(fields) > nice && fields[state] == "R" {
				t := Thread{Process: pid}
				t.ID, _ = strconv.Atoi(name)
				t.Session, _ = strconv.Atoi(fields[session])
				t.Nice, _ = strconv.Atoi(fields[nice])
				threads = append(threads, t)
			}
		}
	}
	return threads
}

// Renice lowers the thread's priority, and never raises it.
func (t Thread) Renice(nice int) {
	if nice > t.Nice {
		_ = syscall.Setpriority(syscall.PRIO_PROCESS, t.ID, nice)
	}
}

// ReniceSession sets the priority of the thread's session. Outside any cgroup for processors, a
// kernel with autogroups shares between sessions first, and a thread's own priority counts only
// within its session. It lets ordinary users make ten such changes a second.
func (t Thread) ReniceSession(nice int) {
	if now := read(t.Process, "autogroup"); now != "" && !strings.HasSuffix(now, " nice "+strconv.Itoa(nice)+"\n") {
		_ = os.WriteFile(path(t.Process, "autogroup"), []byte(strconv.Itoa(nice)), 0)
	}
}
