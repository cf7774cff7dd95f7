package egress

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"
)

const (
	// patience is how long a client may say nothing between requests.
	patience = time.Minute
	// lingering is how long one side of a tunnel may go on after the other has finished.
	lingering = 30 * time.Second
	// maxHeaderBytes also bounds what placeholders can grow to, and the work of a mask.
	maxHeaderBytes = 64 << 10
)

// ServeConn serves one client of the proxy, and returns when its connection is closed.
func (g *Guard) ServeConn(conn net.Conn) {
	serve(conn, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodConnect:
			g.tunnel(w, r)
		case r.URL.IsAbs():
			g.forward(w, r)
		default:
			http.Error(w, "This is the sandbox's proxy; it takes CONNECT and absolute URLs.", http.StatusBadRequest)
		}
	})
}

// quiet is a log that discards everything, since the proxy reports each failure to its client.
func quiet() *log.Logger { return log.New(io.Discard, "", 0) }

func serve(conn net.Conn, handler http.HandlerFunc) {
	server := &http.Server{ReadHeaderTimeout: patience, IdleTimeout: patience, MaxHeaderBytes: maxHeaderBytes, ErrorLog: quiet(), Handler: handler}
	_ = server.Serve(&oneClient{Conn: conn, closed: make(chan struct{})})
}

func (g *Guard) forward(w http.ResponseWriter, r *http.Request) {
	proxy := &httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
		Transport:    transport{guard: g, raw: true},
		ErrorLog:     quiet(),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { fail(w, err) },
	}
	proxy.ServeHTTP(w, r)
}

func fail(w http.ResponseWriter, err error) {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		http.Error(w, "Reins blocked "+refusal.Host+": "+refusal.Error(), http.StatusForbidden)
		return
	}
	http.Error(w, err.Error(), http.StatusBadGateway)
}

func (g *Guard) tunnel(w http.ResponseWriter, r *http.Request) {
	route, err := g.Check(r.Context(), &url.URL{Scheme: "https", Host: r.Host})
	if err != nil {
		fail(w, err)
		return
	}
	if _, secrets := g.Secrets.forHost(route.host); len(secrets) > 0 && g.Secrets.Authority != nil {
		if near := establish(w); near != nil {
			g.intercept(near, route)
		}
		return
	}
	far, err := route.dial(r.Context())
	if err != nil {
		fail(w, err)
		return
	}
	if near := establish(w); near != nil {
		Join(near, far)
	} else {
		_ = far.Close()
	}
}

// establish answers a CONNECT, and returns the client's connection, or nil if it is gone.
func establish(w http.ResponseWriter) *bufferedConn {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil
	}
	_, _ = io.WriteString(conn, "HTTP/1.1 200 Connection established\r\n\r\n") // the next read fails too
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	return &bufferedConn{conn, bufio.NewReader(io.MultiReader(bytes.NewReader(early), conn))}
}

// intercept is the far end of a tunnel to a secret's host, so that each request in it can be
// given the secret. Some clients send plain HTTP through a tunnel too.
func (g *Guard) intercept(near *bufferedConn, route Route) {
	defer near.Close()
	const tlsHandshake = 22
	_ = near.SetReadDeadline(time.Now().Add(patience))
	first, err := near.reader.Peek(1)
	if err != nil {
		return
	}
	scheme, conn := "http", net.Conn(near)
	if first[0] == tlsHandshake {
		scheme, conn = "https", tls.Server(near, &tls.Config{
			NextProtos:     []string{"http/1.1"},
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return g.Secrets.Authority.issue(route.host) },
		})
	}
	serve(conn, func(w http.ResponseWriter, r *http.Request) {
		r.URL.Scheme, r.URL.Opaque, r.URL.Host = scheme, "", net.JoinHostPort(route.host, route.port)
		g.forward(w, r)
	})
}

// Join copies between two connections until both have finished, and closes them.
func Join(near, far net.Conn) {
	defer near.Close()
	defer far.Close()
	var wg sync.WaitGroup
	wg.Go(func() { relay(far, near) })
	relay(near, far)
	wg.Wait()
}

// relay copies one direction of a tunnel, and passes its end on.
func relay(to net.Conn, from io.Reader) {
	_, err := io.Copy(to, from)
	if closeWrite(to) != nil || err != nil {
		_ = to.Close()
	}
	_ = to.SetDeadline(time.Now().Add(lingering))
}

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// oneClient is a listener that accepts itself once, and ends when it is closed.
type oneClient struct {
	net.Conn
	accepted bool
	closing  sync.Once
	closed   chan struct{}
}

func (c *oneClient) Accept() (net.Conn, error) {
	if !c.accepted {
		c.accepted = true
		return c, nil
	}
	<-c.closed
	return nil, net.ErrClosed
}

func (c *oneClient) Addr() net.Addr { return c.LocalAddr() }

func (c *oneClient) CloseWrite() error { return closeWrite(c.Conn) }

func (c *oneClient) Close() error {
	defer c.closing.Do(func() { close(c.closed) })
	return c.Conn.Close()
}
