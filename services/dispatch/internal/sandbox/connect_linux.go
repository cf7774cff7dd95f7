package sandbox

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// connector gives the Landlock tier its way to the proxy and the host's ports. Landlock can limit a connection's
// port but not its address, so no connect is ever made by a command: when one names either,
// the server swaps the caller's socket for one that it has connected itself.
type connector struct {
	spec Spec
	open chan struct{}
}

func newConnector(spec Spec) *connector {
	return &connector{spec: spec, open: make(chan struct{}, maxConnections)}
}

func connectRules() []rule {
	return []rule{
		when(unix.SYS_SOCKET, allow, equals(0, unix.AF_INET), socketType(unix.SOCK_STREAM), equals(2, 0)),
		when(unix.SYS_SOCKET, allow, equals(0, unix.AF_INET), socketType(unix.SOCK_STREAM), equals(2, unix.IPPROTO_TCP)),
		when(unix.SYS_CONNECT, pause),
		// TCP Fast Open connects without connect.
		when(unix.SYS_SENDTO, deny, has(3, unix.MSG_FASTOPEN)),
		when(unix.SYS_SENDMSG, deny, has(2, unix.MSG_FASTOPEN)),
		when(unix.SYS_SENDMMSG, deny, has(3, unix.MSG_FASTOPEN)),
	}
}

func (s *connector) connect(listener uintptr, r *pausedCall) answer {
	var buf [8]byte // the family, port and address of a sockaddr_in
	if len(r.memory(1, buf[:])) < len(buf) || binary.NativeEndian.Uint16(buf[:]) != unix.AF_INET {
		return answer{errno: unix.ENETUNREACH}
	}
	port := binary.BigEndian.Uint16(buf[2:])
	if [4]byte(buf[4:]) != [4]byte{127, 0, 0, 1} || port != proxyPort && !slices.Contains(s.spec.HostPorts, port) {
		return answer{errno: unix.ENETUNREACH}
	}
	select {
	case s.open <- struct{}{}:
	default:
		return answer{errno: unix.ECONNREFUSED}
	}
	ours, err := swapSocket(listener, r)
	if err != nil {
		<-s.open
		return answer{errno: unix.ECONNREFUSED}
	}
	go func() {
		s.spec.serve(port, ours)
		<-s.open
	}()
	return answer{}
}

// swapSocket puts one end of a new connection in place of the caller's socket, with the same
// flags, and returns the other end.
func swapSocket(listener uintptr, r *pausedCall) (net.Conn, error) {
	info, err := os.ReadFile(r.proc(fmt.Sprint("fdinfo/", uint32(r.args[0]))))
	if err != nil {
		return nil, err
	}
	var flags uint32
	_, field, _ := strings.Cut(string(info), "flags:")
	if _, err := fmt.Sscanf(field, "%o", &flags); err != nil {
		return nil, err
	}
	ours, theirs, err := tcpPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	raw, _ := theirs.SyscallConn()
	_ = raw.Control(func(fd uintptr) {
		request := struct {
			id                            uint64
			flags, from, to, targetsFlags uint32
		}{r.id, unix.SECCOMP_ADDFD_FLAG_SETFD, uint32(fd), uint32(r.args[0]), flags & unix.O_CLOEXEC}
		err = errors.Join(unix.SetNonblock(int(fd), flags&unix.O_NONBLOCK != 0), ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_ADDFD, &request))
	})
	if err != nil {
		_ = ours.Close()
		return nil, err
	}
	return ours, nil
}

// tcpPair returns both ends of a loopback connection. No port stays open for other users to find.
func tcpPair() (net.Conn, *net.TCPConn, error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	client, err := net.DialTCP("tcp4", nil, listener.Addr().(*net.TCPAddr))
	if err != nil {
		return nil, nil, err
	}
	for {
		server, err := listener.Accept()
		if err != nil {
			return nil, nil, errors.Join(err, client.Close())
		} else if server.RemoteAddr().String() == client.LocalAddr().String() {
			return server, client, nil
		}
		_ = server.Close()
	}
}
