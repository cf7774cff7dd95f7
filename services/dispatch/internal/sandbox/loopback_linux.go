package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/internal/config"
)

const (
	proxyPort      = config.ProxyPort
	maxConnections = 256 // to one of the server's ports from one session, since each takes descriptors from the server
)

// loopback is the network namespace that a session's sandboxes share, so that a server which a job
// runs under one profile can be reached under the next. It ends with the last of them.
//
// The server listens in it too, for the proxy and for the host's ports. Those listeners are shared,
// but their authority is not: a connection is served as the sandbox that made it.
type loopback struct {
	users int // guarded by the mutex of loopbacks

	// building is held while a sandbox is built, since the first makes the namespace.
	building  sync.Mutex
	namespace *os.File

	downloads atomic.Uint64 // counts the connections to the proxy that could reach a host

	mu        sync.Mutex
	members   []*member
	shared    bool // it has had two members at once, so a connection's origin must be looked up
	listeners map[uint16][]net.Listener
}

// member is a sandbox on a loopback.
type member struct {
	box  *box
	spec Spec
	proc *os.Root // the sandbox's /proc
}

// loopbacks holds the loopback of each session, and of each of its services.
type loopbacks struct {
	mu    sync.Mutex
	inUse map[loopbackKey]*loopback
}

type loopbackKey struct{ tenant, session, service string }

func (all *loopbacks) acquire(key loopbackKey) (n *loopback, release func()) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if n = all.inUse[key]; n == nil {
		n = &loopback{listeners: map[uint16][]net.Listener{}}
		all.inUse[key] = n
	}
	n.users++
	return n, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if n.users--; n.users == 0 {
			delete(all.inUse, key)
			_ = n.namespace.Close()
		}
	}
}

// serve hands on a connection that a command of the sandbox has made to the server.
func (s Spec) serve(port uint16, conn net.Conn) {
	switch {
	case port == proxyPort:
		s.Proxy(conn)
	case slices.Contains(s.HostPorts, port):
		s.HostPort(port, conn)
	default: // the port is open for another of the session's sandboxes
		_ = conn.Close()
	}
}

// ports returns those on which the server answers the sandbox.
func (m *member) ports() []uint16 { return append([]uint16{proxyPort}, m.spec.HostPorts...) }

// add opens the ports that a sandbox needs. remove must follow, even after an error.
func (n *loopback) add(m *member) error {
	n.mu.Lock()
	n.members = append(n.members, m)
	n.shared = n.shared || len(n.members) > 1
	n.mu.Unlock()
	for _, port := range m.ports() {
		for _, ip := range loopbackIPs() {
			if ip.Is6() && port == proxyPort {
				continue // the environment names it by its IPv4 address
			}
			if err := n.listen(m, netip.AddrPortFrom(ip, port)); errors.Is(err, unix.EADDRINUSE) {
				return fmt.Errorf("port %d leads to the host, but one of the session's jobs listens on it; stop that job", port)
			} else if err != nil && ip.Is4() { // the kernel may have no IPv6
				return fmt.Errorf("listen on port %d: %w", port, err)
			}
		}
	}
	return nil
}

func loopbackIPs() []netip.Addr {
	return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
}

func (n *loopback) listen(m *member, address netip.AddrPort) error {
	n.mu.Lock()
	open := slices.ContainsFunc(n.listeners[address.Port()], func(l net.Listener) bool { return l.Addr().String() == address.String() })
	n.mu.Unlock()
	if open {
		return nil
	}
	socket, err := m.box.socket(address.Addr())
	if err != nil {
		return err
	}
	defer socket.Close()
	n.mu.Lock()
	defer n.mu.Unlock()
	fd := int(socket.Fd())
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) // for the connections of an earlier listener
	if err := unix.Bind(fd, sockaddr(address)); err != nil {
		return err
	}
	if err := unix.Listen(fd, unix.SOMAXCONN); err != nil {
		return err
	}
	listener, err := net.FileListener(socket)
	if err == nil {
		n.listeners[address.Port()] = append(n.listeners[address.Port()], listener)
		go n.serve(listener, address.Port())
	}
	return err
}

// remove closes the ports that no other sandbox needs.
func (n *loopback) remove(m *member) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.members = slices.DeleteFunc(n.members, func(other *member) bool { return other == m })
	n.shared = true // a connection of its own may still be waiting to be served
	for port, listeners := range n.listeners {
		if !slices.ContainsFunc(n.members, func(other *member) bool { return slices.Contains(other.ports(), port) }) {
			for _, listener := range listeners {
				_ = listener.Close()
			}
			delete(n.listeners, port)
		}
	}
	_ = m.proc.Close()
}

func (n *loopback) serve(listener net.Listener, port uint16) {
	open := make(chan struct{}, maxConnections)
	for {
		open <- struct{}{}
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		go func() {
			defer func() { <-open }()
			if err != nil { // out of descriptors, for now
				time.Sleep(time.Second)
			} else if m := n.origin(conn); m != nil {
				if port == proxyPort && len(m.spec.Hosts) > 0 {
					n.downloads.Add(1)
				}
				m.spec.serve(port, conn)
			} else {
				_ = conn.Close()
			}
		}()
	}
}

// origin returns the sandbox that made a connection, or nil if that is in doubt.
func (n *loopback) origin(conn net.Conn) *member {
	n.mu.Lock()
	members, shared := slices.Clone(n.members), n.shared
	n.mu.Unlock()
	if shared {
		members = holders(members, conn)
	}
	if len(members) != 1 {
		return nil
	}
	return members[0]
}

func (h *host) dial(ctx context.Context, tenant, session string, port uint16) (net.Conn, error) {
	n, release := h.loopbacks.acquire(loopbackKey{tenant: tenant, session: session})
	defer release()
	n.mu.Lock()
	members, ours := slices.Clone(n.members), n.listeners[port] != nil
	n.mu.Unlock()
	if ours {
		return nil, fmt.Errorf("port %d of the session is served by Reins itself, and not by a job", port)
	}
	failure := ErrNoLoopback
	for _, ip := range loopbackIPs() {
		for _, m := range members {
			socket, err := m.box.socket(ip)
			if err != nil {
				continue // that sandbox has just ended
			}
			conn, err := connect(ctx, socket, netip.AddrPortFrom(ip, port))
			if err == nil {
				return conn, nil
			} else if ip.Is4() {
				failure = fmt.Errorf("connect to port %d of the session: %w", port, err)
			}
			break
		}
	}
	return nil, failure
}

// connect closes the socket.
func connect(ctx context.Context, socket *os.File, address netip.AddrPort) (net.Conn, error) {
	defer socket.Close()
	// On a loopback only a listener with a full queue keeps a caller waiting.
	fd, slice := int(socket.Fd()), unix.NsecToTimeval(int64(100*time.Millisecond))
	_ = unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &slice)
	for ctx.Err() == nil {
		switch err := unix.Connect(fd, sockaddr(address)); {
		case err == nil, errors.Is(err, unix.EISCONN):
			return net.FileConn(socket)
		case !errors.Is(err, unix.EINPROGRESS) && !errors.Is(err, unix.EALREADY) && !errors.Is(err, unix.EINTR):
			return nil, err
		}
	}
	return nil, ctx.Err()
}

func sockaddr(address netip.AddrPort) unix.Sockaddr {
	if address.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
	}
	return &unix.SockaddrInet6{Addr: address.Addr().As16(), Port: int(address.Port())}
}
