package sandbox

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
)

// holders returns the sandboxes in which a process has the client's end of a connection open. A
// password in the proxy's address would be simpler, but programs write that address into files
// which the session's other sandboxes can read, and a database's client has no place for one.
func holders(members []*member, conn net.Conn) []*member {
	client, server := conn.RemoteAddr().(*net.TCPAddr).AddrPort(), conn.LocalAddr().(*net.TCPAddr).AddrPort()
	// The kernel's listing can skip a row while other sockets come and go.
	for range 3 {
		for _, m := range members {
			if inode := socketInode(m.proc, client, server); inode != "" {
				return slices.DeleteFunc(members, func(m *member) bool { return !holds(m.proc, "socket:["+inode+"]") })
			}
		}
	}
	return nil
}

// socketInode finds a socket by its two ends, and returns "" if there is none. An IPv6 socket can
// be connected to an IPv4 address, as Java's are.
func socketInode(proc *os.Root, local, remote netip.AddrPort) string {
	for _, table := range []string{"tcp", "tcp6"} {
		if table == "tcp" && !local.Addr().Is4() {
			continue
		}
		text, _ := proc.ReadFile("1/net/" + table)
		_, row, _ := strings.Cut(string(text), fmt.Sprintf(": %s %s ", tableAddress(local, table), tableAddress(remote, table)))
		row, _, _ = strings.Cut(row, "\n")
		const inodeColumn = 6 // after the state, queues, timer, retries, owner and probes
		if fields := strings.Fields(row); len(fields) > inodeColumn {
			return fields[inodeColumn]
		}
	}
	return ""
}

// tableAddress spells an address as /proc/net/tcp and tcp6 do.
func tableAddress(address netip.AddrPort, table string) string {
	whole := address.Addr().As16()
	ip, text := whole[:], ""
	if table == "tcp" {
		ip = ip[12:]
	}
	for word := range slices.Chunk(ip, 4) {
		text += fmt.Sprintf("%08X", binary.NativeEndian.Uint32(word))
	}
	return fmt.Sprintf("%s:%04X", text, address.Port())
}

// holds reports whether any process has a descriptor that /proc shows as target.
func holds(proc *os.Root, target string) bool {
	return slices.ContainsFunc(names(proc), func(pid string) bool {
		if pid[0] > '9' || pid == "1" {
			return false
		}
		fds, err := proc.OpenRoot(pid + "/fd")
		if err != nil {
			return false
		}
		defer fds.Close()
		return slices.ContainsFunc(names(fds), func(fd string) bool {
			link, _ := fds.Readlink(fd)
			return link == target
		})
	})
}

func names(dir *os.Root) []string {
	file, err := dir.Open(".")
	if err != nil {
		return nil
	}
	defer file.Close()
	names, _ := file.Readdirnames(0)
	return names
}
