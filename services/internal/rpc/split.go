package rpc

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

const (
	// greetingTimeout is how long a new connection may take to say what it is.
	greetingTimeout = 10 * time.Second
	// maxGreetingBytes has room for a request's headers, and for the body that may follow them unasked.
	maxGreetingBytes = 4 * maxHeaderBytes
)

// A splitter gives each connection of one port either to gRPC's own transport, which is the faster, or to net/http.
type splitter struct {
	tls         *tls.Config // nil for plain text
	native, web *queue
}

func newSplitter(listener net.Listener, secure *tls.Config) *splitter {
	s := &splitter{native: newQueue(listener), web: newQueue(listener)}
	if secure != nil {
		s.tls = &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			hello.Conn.(*replayed).offered = hello.SupportedProtos
			return secure.GetConfigForClient(hello)
		}}
	}
	return s
}

// run returns when the listener is closed, and drops the connections that have yet to say what they are.
func (s *splitter) run(listener net.Listener) {
	open, cancel := context.WithCancel(context.Background())
	defer cancel()
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // Such as too many open files, which passes.
			time.Sleep(50 * time.Millisecond)
			continue
		}
		go func() {
			keep := context.AfterFunc(open, func() { conn.Close() })
			_ = conn.SetDeadline(time.Now().Add(greetingTimeout))
			greeted, to := s.greet(conn)
			if !keep() || to == nil || conn.SetDeadline(time.Time{}) != nil || !to.add(greeted) {
				conn.Close()
			}
		}()
	}
}

// greet returns the connection as its server is to read it, and that server's queue, or nil.
func (s *splitter) greet(conn net.Conn) (net.Conn, *queue) {
	if s.tls != nil {
		raw := &replayed{Conn: conn}
		secured := tls.Server(raw, s.tls)
		if err := secured.Handshake(); err != nil {
			if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && !strings.HasPrefix(http2.ClientPreface, string(plain.RecordHeader[:])) {
				_, _ = io.WriteString(conn, "HTTP/1.0 400 Bad Request\r\n\r\nThis port speaks TLS; use https://.\n")
			}
			return nil, nil
		}
		// Browsers open connections long before they use them, so their first request can't be waited for.
		if slices.Contains(raw.offered, "http/1.1") {
			return secured, s.web
		}
		conn = secured
	}
	var seen bytes.Buffer
	isNative, err := speaksGRPC(conn, &seen)
	greeted := &replayed{Conn: conn, again: seen.Bytes()}
	switch {
	case err != nil:
		return nil, nil
	case isNative:
		return greeted, s.native
	}
	return greeted, s.web
}

// speaksGRPC reads up to the first request's content type, and leaves in seen what the real server must read again.
func speaksGRPC(conn io.ReadWriter, seen *bytes.Buffer) (bool, error) {
	from, preface := io.TeeReader(io.LimitReader(conn, maxGreetingBytes), seen), make([]byte, len(http2.ClientPreface))
	// A request of HTTP/1 can be shorter than the preface.
	const start = len("PRI ")
	if _, err := io.ReadFull(from, preface[:start]); err != nil || string(preface[:start]) != http2.ClientPreface[:start] {
		return false, err
	}
	if _, err := io.ReadFull(from, preface[start:]); err != nil {
		return false, err
	}
	frames := http2.NewFramer(conn, from)
	frames.ReadMetaHeaders, frames.MaxHeaderListSize = hpack.NewDecoder(4096, nil), maxHeaderBytes
	frames.SetMaxReadFrameSize(maxHeaderBytes)
	// A gRPC client sends no request until it has had settings. The real ones follow.
	err := frames.WriteSettings()
	var asked, acknowledged bool
	for err == nil && (!asked || !acknowledged) {
		before := seen.Len()
		var frame http2.Frame
		frame, err = frames.ReadFrame()
		switch frame := frame.(type) {
		case *http2.SettingsFrame:
			if frame.IsAck() { // net/http hangs up on the answer to settings that it has not sent.
				acknowledged = true
				seen.Truncate(before)
			}
		case *http2.MetaHeadersFrame:
			if !asked && slices.ContainsFunc(frame.Fields, isNativeType) {
				return true, nil
			}
			asked = true
		case *http2.PingFrame:
			if !asked {
				return true, nil
			}
		}
	}
	// Only gRPC's clients connect and then stay idle.
	if !asked && errors.Is(err, os.ErrDeadlineExceeded) {
		return true, nil
	}
	return false, err
}

func isNativeType(field hpack.HeaderField) bool {
	return field.Name == "content-type" && strings.HasPrefix(field.Value, "application/grpc") && !strings.HasPrefix(field.Value, "application/grpc-web")
}

// replayed is a connection from which some bytes have been read already.
type replayed struct {
	net.Conn
	again []byte
	// offered has the protocols that the client named in its TLS handshake.
	offered []string
}

func (c *replayed) Read(p []byte) (int, error) {
	if len(c.again) == 0 {
		c.again = nil
		return c.Conn.Read(p)
	}
	n := copy(p, c.again)
	c.again = c.again[n:]
	return n, nil
}

// handshaken tells gRPC of the TLS handshake that the splitter has made.
type handshaken struct {
	credentials.TransportCredentials
}

func newHandshaken() handshaken { return handshaken{insecure.NewCredentials()} }

func (h handshaken) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	if secured, ok := conn.(*replayed).Conn.(*tls.Conn); ok {
		return conn, credentials.TLSInfo{State: secured.ConnectionState(), CommonAuthInfo: credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity}}, nil
	}
	return h.TransportCredentials.ServerHandshake(conn)
}

// A queue is one server's side of a shared listener. Closing it closes that listener too.
type queue struct {
	net.Listener
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newQueue(shared net.Listener) *queue {
	return &queue{Listener: shared, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (q *queue) add(conn net.Conn) bool {
	select {
	case q.conns <- conn:
		return true
	case <-q.closed:
		return false
	}
}

func (q *queue) Accept() (net.Conn, error) {
	select {
	case conn := <-q.conns:
		return conn, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

func (q *queue) Close() error {
	q.once.Do(func() { close(q.closed) })
	_ = q.Listener.Close() // The other queue may have been first.
	return nil
}
